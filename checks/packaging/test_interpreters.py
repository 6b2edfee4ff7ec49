"""The tests pass from an installed wheel on the newest and on a free-threaded CPython.

checks/cross_wheel.py runs them from a wheel on the oldest.
"""

import platform
import subprocess
import zipfile

import pytest

from checks import wheels
from checks.common import run

pytestmark = pytest.mark.timeout(2400)

NEWEST = {"x86_64": "python=3.15=*_cp315", "aarch64": "python=3.14=*_cp314"}[platform.machine()]
FREE_THREADED = "python-freethreading=3.14"


def run_suite(python, folder, *options):
    suite = wheels.copy_suite(folder / "suite")
    command = [python, *wheels.PYTEST, "-m", "not slow", *options]
    print(run(*command, cwd=suite, timeout=2400, **wheels.CACHE_BYTECODE))


def test_the_free_threaded_build(tmp_path):
    python = wheels.conda(tmp_path / "env", FREE_THREADED, "pip") / "python"
    wheels.install(python, "build")
    _, wheel = wheels.build(tmp_path, python)
    assert "-cp314-cp314t-" in wheel.name
    wheels.install(python, f"{wheels.repair(wheel)}[test]")
    code = "import sys; from pyfence import *; print(sys._is_gil_enabled(), info()['backend'])"
    for backend in ["direct", "cffi"]:
        output = run(python, "-c", code, cwd=tmp_path, PYFENCE_BACKEND=backend)
        assert output.split() == ["False", backend]
    # An import that turns the GIL on says so in this warning.
    run_suite(python, tmp_path, "-W", "error:The global interpreter lock:RuntimeWarning")


def test_free_threaded_python_refuses_an_abi3_build_instead_of_crashing(wheel, tmp_path):
    python = wheels.conda(tmp_path / "env", FREE_THREADED) / "python"
    zipfile.ZipFile(wheel).extractall(tmp_path / "site")
    command = [python, "-c", "import pyfence"]
    result = subprocess.run(command, cwd=tmp_path / "site", capture_output=True, text=True)
    assert result.returncode == 1
    assert "built for a Python with the GIL" in result.stderr.splitlines()[-1]


def test_the_abi3_wheel_on_the_newest_python(wheel, tmp_path):
    python = wheels.conda(tmp_path / "env", NEWEST, "pip") / "python"
    wheels.install(python, f"{wheel}[test]")
    run_suite(python, tmp_path)
