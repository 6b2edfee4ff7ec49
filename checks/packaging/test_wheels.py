"""What is in a wheel, and which wheels the workflow builds."""

import json
import platform
import re
import sys
import zipfile
from fnmatch import fnmatch

import pytest
import yaml

from checks import wheels
from checks.common import ROOT, SOURCES, run

pytestmark = pytest.mark.timeout(600)

WORKFLOW = yaml.safe_load((ROOT / ".github/workflows/wheels.yml").read_text())["jobs"]
MATRIX = WORKFLOW["wheels"]["strategy"]["matrix"]
TARGETS = {row["tag"]: row for row in MATRIX["include"] if "tag" in row}
SYSTEMS = {"ubuntu": "linux", "macos": "macos", "windows": "windows"}


def test_the_wheel_is_manylinux_and_needs_no_other_library(wheel):
    assert re.search(r"-cp311-abi3-manylinux", wheel.name)
    assert not [name for name in zipfile.ZipFile(wheel).namelist() if ".libs/" in name]


def test_the_wheel_keeps_to_the_stable_abi(wheel):
    report = json.loads(run(sys.executable, "-m", "abi3audit", "--strict", "--report", wheel))
    modules = report["specs"][str(wheel)]["wheel"]
    names = ["_direct", "_selftest", *["_reordering"] * ("x86_64" in wheel.name)]
    assert {module["name"] for module in modules} == {f"{name}.abi3.so" for name in names}


def test_the_wheel_holds_every_public_header_and_no_other_source(wheel):
    public = [*SOURCES.glob("*.h"), *SOURCES.glob("cuda/*.cuh")]
    shipped = {
        name for name in zipfile.ZipFile(wheel).namelist() if re.search(r"\.(c|h|cuh)$", name)
    }
    assert shipped == {f"pyfence/include/pyfence/{path.relative_to(SOURCES)}" for path in public}


def test_the_modules_export_nothing_that_could_clash(wheel, tmp_path):
    zipfile.ZipFile(wheel).extractall(tmp_path)
    for name, held in {"_direct": ["_cffi", "_direct"], "_selftest": ["_selftest"]}.items():
        symbols = run("nm", "-Dj", "--defined-only", tmp_path / f"pyfence/{name}.abi3.so")
        assert symbols.split() == [f"PyInit_{module}" for module in held]


def test_the_library_is_linked_into_one_module(wheel, tmp_path):
    zipfile.ZipFile(wheel).extractall(tmp_path)
    modules = tmp_path.glob("pyfence/*.so")
    holders = [path.name for path in modules if "pyfence_fifo_put" in run("nm", path).split()]
    assert holders == ["_direct.abi3.so"]


def test_the_static_library_keeps_to_its_prefix(wheel, tmp_path):
    archive = zipfile.ZipFile(wheel).extract("pyfence/libs/libpyfence.a", tmp_path)
    symbols = run("nm", "-gj", "--defined-only", archive).split()
    assert "pyfence_fifo_put" in symbols
    assert [name for name in symbols if not name.startswith("pyfence_")] == []


def identifiers(target, **env):
    """What cibuildwheel would build on this target's runner."""
    system = SYSTEMS[target["runner"].split("-")[0]]
    command = ["-m", "cibuildwheel", "--print-build-identifiers", "--platform", system]
    return run(sys.executable, *command, cwd=ROOT, CIBW_ARCHS=target["arch"], **env).split()


@pytest.mark.parametrize("tag", MATRIX["tag"])
def test_each_wheel_that_cibuildwheel_builds_has_a_job_of_its_own(tag):
    pythons = [
        name for name in MATRIX["python"] if {"python": name, "tag": tag} not in MATRIX["exclude"]
    ]
    built = identifiers(TARGETS[tag])
    assert {name.split("-")[1] for name in built} <= set(MATRIX["tag"])
    assert {name for name in built if name.endswith(tag)} == {f"{name}-{tag}" for name in pythons}


def test_the_newest_python_comes_after_the_one_whose_wheel_it_tests():
    [row] = [row for row in MATRIX["include"] if "built-by" in row]
    both = [f"{row[key]}-win_arm64" for key in ("built-by", "python")]
    assert identifiers(TARGETS["win_arm64"], CIBW_BUILD=" ".join(both)) == both


def test_each_runner_has_its_target_s_architecture_and_each_arm_system_is_stressed():
    arm = {tag for tag in TARGETS if tag.endswith(("arm64", "aarch64"))}
    runners = {
        tag for tag, row in TARGETS.items() if re.search(r"-arm$|^macos-\d+$", row["runner"])
    }
    assert runners == arm
    assert {tag for tag in TARGETS if "stress" in TARGETS[tag]} == arm - {"musllinux_aarch64"}


def test_a_tag_collects_every_distribution_though_a_wheel_has_failed():
    def artifacts(job, action):
        return [step["with"] for step in WORKFLOW[job]["steps"] if action in step.get("uses", "")]

    [download] = artifacts("collect", "download-artifact")
    uploads = artifacts("wheels", "upload-artifact") + artifacts("sdist", "upload-artifact")
    collected = [each["path"] for each in uploads if fnmatch(each["name"], download["pattern"])]
    assert collected == ["wheelhouse/*.whl", "dist/*.tar.gz"]
    assert WORKFLOW["wheels"]["strategy"]["fail-fast"] is False
    assert "!cancelled()" in WORKFLOW["collect"]["if"]  # the default is success()


def test_actionlint_accepts_the_workflows(tmp_path):
    tools = wheels.conda(tmp_path / "env", "--platform=linux-64", "actionlint")
    emulator = (
        [] if platform.machine() == "x86_64" else ["qemu-x86_64", "-L", "/usr/x86_64-linux-gnu"]
    )
    run(*emulator, tools / "actionlint", *ROOT.glob(".github/workflows/*.yml"))
