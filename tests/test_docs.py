"""Every Python example in the manual runs, and every link leads somewhere."""

import re
import sys
import textwrap
from pathlib import Path

import pytest
from support import python

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]


def examples():
    for page in PAGES:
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


@pytest.mark.one_backend
def test_the_mpi_page_quotes_the_example_that_ci_runs():
    page = (ROOT / "docs/mpi.md").read_text(encoding="utf-8")
    example = (ROOT / "examples/mpi_allreduce.py").read_text(encoding="utf-8")
    blocks = re.findall(r"(?ms)^```py\n(.*?)^```", page)
    excerpts = [excerpt for block in blocks for excerpt in block.split("...\n")]
    assert excerpts
    assert [text for text in excerpts if textwrap.indent(text, "    ") not in example] == []


def prose(page):
    return re.sub(r"(?ms)^```.*?^```", "", page.read_text(encoding="utf-8"))


def anchors(page):
    headings = re.findall(r"(?m)^#+ (.*)", prose(page))
    return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}


@pytest.mark.one_backend
def test_every_link_leads_to_a_file_and_a_heading():
    broken = []
    for page in [*PAGES, *ROOT.glob("bench/*.md")]:
        for path, anchor in re.findall(r"\]\(([^)#:]*)#?([\w-]*)\)", prose(page)):
            target = (page.parent / path if path else page).resolve()
            if not (ROOT / target.relative_to(ROOT.resolve()).parts[0]).exists():
                continue  # a wheel is tested without the package's sources and the benchmarks
            if not target.exists() or (anchor and anchor not in anchors(target)):
                broken.append(f"{page.name}: {path}#{anchor}")
    assert broken == []
