"""However pyfence is installed, it runs, and it says what it runs."""

import json
import platform
import subprocess
import zipfile

import pytest

from checks import wheels
from checks.common import run
from checks.instructions.targets import BY_NAME, disassemble
from checks.instructions.test_fences import bodies, statement_of

pytestmark = pytest.mark.timeout(600)


@pytest.fixture
def git_url(tmp_path):
    clone = wheels.copy_checkout(tmp_path / "clone")
    git = ["git", "-C", clone, "-c", "user.name=check", "-c", "user.email=check@example.invalid"]
    for command in [["init"], ["add", "."], ["commit", "--no-verify", "-m", "The working tree"]]:
        run(*git, *command)
    return f"git+{clone.as_uri()}"


@pytest.mark.parametrize("source", ["git_url", "wheel"])  # the wheel was built from the sdist
def test_stress_runs_when_installed_from(source, request, tmp_path):
    command = wheels.venv(tmp_path / "env", request.getfixturevalue(source)).with_name("pyfence")
    assert json.loads(run(command, "stress", "--seconds", 2, "--json", cwd=tmp_path))["ok"]
    assert str(tmp_path / "env") in run(command, "config", cwd=tmp_path)


def test_importing_in_a_checkout_that_is_not_built_says_how_to_build(wheel, tmp_path):
    python, checkout = wheels.venv(tmp_path / "env", wheel), wheels.copy_checkout(tmp_path / "src")
    result = subprocess.run([python, "-c", "import pyfence"], cwd=checkout, capture_output=True)
    assert result.returncode == 1
    assert b"dev.py setup" in result.stderr.splitlines()[-1]


def test_pyfence_info_agrees_with_the_machine_code_in_the_wheel(wheel, tmp_path):
    command = wheels.venv(tmp_path / "env", wheel).with_name("pyfence")
    reported = json.loads(run(command, "info", "--json", cwd=tmp_path))["fences"]
    statements = {
        name: statement_of(text.replace("compiler barrier", "").replace("%", "%%"))
        for name, text in reported.items()
    }
    described = bodies(BY_NAME[f"gcc-{platform.machine()}"], statements)
    functions = disassemble(zipfile.ZipFile(wheel).extract("pyfence/_direct.abi3.so", tmp_path))
    assert len(described) == 13
    for name, instructions in described.items():
        code = functions.get(f"pyfence_{name}") or functions[f"pyfence_{name}_fence"]
        body = code[: [line[:3] for line in code].index("ret")]
        assert [line for line in body if line not in ("endbr64", "bti c")] == instructions, name
