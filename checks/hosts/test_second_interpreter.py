"""pyfence serves the first interpreter that imports it. Another is refused, and does no harm."""

import sys
from pathlib import Path

import pytest

from checks import wheels
from checks.common import run

pytestmark = pytest.mark.timeout(600)

PROGRAM = Path(__file__).parent / "programs/interpreters.py"
TAKEN = "refused: pyfence serves one interpreter in a process"
OWN_GIL = "refused: module pyfence._direct does not support loading in subinterpreters"


def assert_each_order(python, own_gil, **env):
    first_wins = ["imported", "works", TAKEN, "works"]
    expected = {
        ("main", "shared"): first_wins,
        ("shared", "main"): first_wins,
        ("shared", "shared"): first_wins,
    }
    if own_gil:
        expected["main", "isolated"] = ["imported", "works", OWN_GIL, "works"]
        expected["isolated", "main"] = [OWN_GIL, "imported", "works", "works"]
    for backend in ["direct", "cffi"]:
        for order, lines in expected.items():
            output = run(python, "-X", "dev", PROGRAM, *order, PYFENCE_BACKEND=backend, **env)
            assert [line.split(",")[0] for line in output.splitlines()] == lines, (backend, order)


def test_an_interpreter_that_cannot_load_cffi_leaves_pyfence_to_the_next(site):
    """Free-threaded Python refuses cffi to every interpreter but the main one."""
    code = f"""if True:
        import runpy, sys
        sys.argv[1:] = "main", "shared"
        sys.modules["_cffi_backend"] = None
        runpy.run_path({str(PROGRAM)!r})
    """
    refusal, *rest = run(sys.executable, "-c", code, cwd=site, PYTHONPATH=site).splitlines()
    assert refusal.startswith("refused: import of _cffi_backend")
    assert rest == ["imported", "works"]


@pytest.mark.parametrize("version", ["3.11", "3.12", "3.13"])
def test_whichever_imports_first_keeps_working(site, version, tmp_path):
    python = wheels.conda(tmp_path / "env", f"python={version}", "cffi") / "python"
    assert_each_order(python, version != "3.11", PYTHONPATH=site)
