"""The C keeps to its layers, and each rule for the C and for the Python can fail."""

import shutil
import sys
from pathlib import Path

import pytest

from checks.common import ROOT, SOURCES, run
from checks.layers import rules


def test_the_c_keeps_to_its_layers(tmp_path):
    assert rules.broken(SOURCES, tmp_path) == []


def calling(name, other):
    return f"void {other}(void); void {name}(void) {{ {other}(); }}"


WRONG_C = {
    "includes: os/a.h uses shm/b.h": {"os/a.h": '#include "../shm/b.h"', "shm/b.h": ""},
    "includes: a circle": {"shm/a.h": '#include "b.h"', "shm/b.h": '#include "a.h"'},
    "includes: new/a.h is in no layer": {"new/a.h": ""},
    "calls: os/a.c uses shm/b.c": {"os/a.c": calling("a", "b"), "shm/b.c": calling("b", "c")},
    "calls: a circle": {"shm/a.c": calling("a", "b"), "shm/b.c": calling("b", "a")},
    "wait/a.h tests __APPLE__": {"wait/a.h": "#if A && \\\n defined(__APPLE__)\n#endif"},
    "channel/a.h includes <unistd.h>": {"channel/a.h": "#include <errno.h>\n#include <unistd.h>"},
    "os/b.h includes <poll.h>": {"shm/a.h": '#include "../os/b.h"', "os/b.h": "#include <poll.h>"},
}


@pytest.mark.parametrize("problem", WRONG_C)
def test_wrong_c_is_reported(problem, tmp_path):
    for name, text in WRONG_C[problem].items():
        (tmp_path / "src" / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / "src" / name).write_text(text + "\n")
    [found] = rules.broken(tmp_path / "src", tmp_path)
    assert found.startswith(problem)


@pytest.mark.parametrize(
    ("contract", "file", "line"),
    [
        ("Layers", "_core/order.py", "from .._handoffs import fifo"),
        ("No circles", "_core/order.py", "from . import memory"),
        ("No layer imports the package", "_handoffs/fifo.py", "from .. import Error"),
    ],
)
def test_wrong_python_is_reported(contract, file, line, tmp_path):
    shutil.copytree(ROOT / "pyfence", tmp_path / "pyfence", ignore=shutil.ignore_patterns("*.so"))
    shutil.copy(ROOT / "pyproject.toml", tmp_path)
    command = [Path(sys.executable).with_name("lint-imports"), "--no-cache"]
    assert f"{contract} KEPT" in run(*command, cwd=tmp_path)
    with open(tmp_path / "pyfence" / file, "a") as source:
        print(line, file=source)
    with pytest.raises(AssertionError, match=f"{contract} BROKEN"):
        run(*command, cwd=tmp_path)
