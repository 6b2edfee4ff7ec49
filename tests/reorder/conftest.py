import json
import textwrap
from importlib.util import find_spec
from pathlib import Path

import pytest
from support import PATIENCE

from pyfence._cli import main

PROGRAMS = Path(__file__).with_name("programs")


@pytest.fixture
def command(capfd, tmp_path, monkeypatch):
    """Runs `pyfence reorder` on code, or on a file of programs/. Returns status, stdout, stderr."""
    if find_spec("pyfence._reordering") is None:
        pytest.skip("needs Linux on x86-64, and the GIL")
    monkeypatch.chdir(tmp_path)

    def run(program, *arguments, options=()):
        script = PROGRAMS / program if program.endswith(".py") else tmp_path / "script.py"
        if script.parent != PROGRAMS:
            script.write_text(textwrap.dedent(program).lstrip())
        status = main(["reorder", "--timeout", str(PATIENCE), *options, str(script), *arguments])
        return status, *capfd.readouterr()

    return run


@pytest.fixture
def passing(command):
    """The same, for a program that must pass. Returns the report, with its "output"."""

    def run(program, *arguments):
        status, report, output = command(program, *arguments, options=["--json"])
        assert status == 0, output + report
        return {**json.loads(report), "output": output}

    return run
