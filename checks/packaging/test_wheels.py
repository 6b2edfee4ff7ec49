"""What is in a wheel, and which wheels the workflow builds."""

import json
import platform
import re
import sys
import zipfile

import pytest
import yaml

from checks import wheels
from checks.common import ROOT, SOURCES, run

pytestmark = pytest.mark.timeout(600)

PLATFORM_TAGS = {
    "linux-x86_64": ["manylinux_x86_64", "musllinux_x86_64"],
    "linux-aarch64": ["manylinux_aarch64", "musllinux_aarch64"],
    "macos-x86_64": ["macosx_x86_64"],
    "macos-arm64": ["macosx_arm64"],
    "windows-AMD64": ["win_amd64"],
    "windows-ARM64": ["win_arm64"],
}


def test_the_wheel_is_manylinux_and_needs_no_other_library(wheel):
    assert re.search(r"-cp311-abi3-manylinux", wheel.name)
    assert not [name for name in zipfile.ZipFile(wheel).namelist() if ".libs/" in name]


def test_the_wheel_keeps_to_the_stable_abi(wheel):
    report = json.loads(run(sys.executable, "-m", "abi3audit", "--strict", "--report", wheel))
    modules = report["specs"][str(wheel)]["wheel"]
    assert {module["name"] for module in modules} == {"_direct.abi3.so", "_selftest.abi3.so"}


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


@pytest.mark.parametrize("name", PLATFORM_TAGS)
def test_cibuildwheel_builds_abi3_and_free_threaded_wheels_for(name):
    system, arch = name.split("-")
    options = ["--print-build-identifiers", "--platform", system, "--archs", arch]
    assert set(run(sys.executable, "-m", "cibuildwheel", *options, cwd=ROOT).split()) == {
        f"{python}-{tag}"
        for python in ["cp311", "cp315", "cp314t", "cp315t"]
        for tag in PLATFORM_TAGS[name]
    }


def test_the_workflow_has_a_runner_for_each_platform_and_knows_the_arm_ones():
    workflow = yaml.safe_load((ROOT / ".github/workflows/wheels.yml").read_text())
    matrix = workflow["jobs"]["wheels"]["strategy"]["matrix"]["include"]
    assert {job["platform"]: job["arm"] for job in matrix} == {
        name: name.lower().endswith(("arm64", "aarch64")) for name in PLATFORM_TAGS
    }


def test_actionlint_accepts_the_workflows(tmp_path):
    tools = wheels.conda(tmp_path / "env", "--platform=linux-64", "actionlint")
    emulator = (
        [] if platform.machine() == "x86_64" else ["qemu-x86_64", "-L", "/usr/x86_64-linux-gnu"]
    )
    run(*emulator, tools / "actionlint", *ROOT.glob(".github/workflows/*.yml"))
