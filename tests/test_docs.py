"""Every Python example in the manual runs."""

import re
import sys
from pathlib import Path

import pytest
from support import python

ROOT = Path(__file__).parent.parent


def examples():
    for page in [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]:
        text = page.read_text(encoding="utf-8")
        for block in re.finditer(r"^```python\n(.*?)^```", text, re.DOTALL | re.MULTILINE):
            line = text.count("\n", 0, block.start()) + 1
            yield pytest.param(block[1], id=f"{page.name}:{line}")


@pytest.mark.one_backend
@pytest.mark.parametrize("code", list(examples()))
def test_example_runs_without_a_warning(code):
    if sys.platform == "win32" and re.search(
        r"pf\.(Segment|SharedArray|Pipe|Queue|Broadcast|Latest|Lock|Sema|Conn)", code
    ):
        pytest.skip("Windows has no channels")
    if "import numba" in code:
        pytest.skip("checks/libraries runs it")
    assert python(code).stderr == ""
