"""PyInstaller finds all of pyfence by itself."""

from pathlib import Path

import pytest

from checks import wheels
from checks.common import run

pytestmark = pytest.mark.timeout(600)


def test_a_program_freezes_with_no_flags(site, tmp_path):
    # An environment of its own, or PyInstaller would spend a minute on numpy and the like.
    python = wheels.venv(tmp_path / "env", "cffi", "pyinstaller==6.22.3")
    program = Path(__file__).parent / "programs/frozen.py"
    run(python, "-m", "PyInstaller", program, cwd=tmp_path, PYTHONPATH=site)
    for backend in ["direct", "cffi"]:
        output = run(tmp_path / "dist/frozen/frozen", cwd=tmp_path, PYFENCE_BACKEND=backend)
        assert output.split() == [backend, "True"]
