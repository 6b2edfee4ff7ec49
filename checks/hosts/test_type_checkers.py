"""Valid code passes mypy and pyright against the wheel, and mistakes do not."""

import json
import shutil
import sys
from pathlib import Path

import pytest

from checks.common import run

pytestmark = pytest.mark.timeout(600)

PROGRAM = Path(__file__).parent / "programs/typed.py"


@pytest.mark.parametrize("backend", ["direct", "cffi"])
def test_the_program_runs(site, backend):
    output = run(sys.executable, "-W", "error", PROGRAM, PYTHONPATH=site, PYFENCE_BACKEND=backend)
    assert output.split() == ["atomics", "hand_offs", "channels", "queues"]


def test_mypy(site, tmp_path):
    command = [sys.executable, "-m", "mypy", "--strict", "--python-version=3.11"]
    output = run(*command, shutil.copy(PROGRAM, tmp_path), cwd=tmp_path, PYTHONPATH=site)
    assert output == "Success: no issues found in 1 source file\n"


# numpy's stubs make an array a buffer only from 3.12 on.
@pytest.mark.parametrize("version", ["3.11", "3.13"])
def test_pyright(site, version, tmp_path):
    shutil.copy(PROGRAM, tmp_path)
    settings = {
        "typeCheckingMode": "strict",
        "pythonVersion": version,
        "reportUnnecessaryTypeIgnoreComment": True,
    }
    (tmp_path / "pyrightconfig.json").write_text(json.dumps(settings))
    command = [sys.executable, "-m", "pyright", "--outputjson", "--pythonpath", sys.executable]
    summary = json.loads(run(*command, cwd=tmp_path, PYTHONPATH=site))["summary"]
    assert (summary["filesAnalyzed"], summary["errorCount"], summary["warningCount"]) == (1, 0, 0)
