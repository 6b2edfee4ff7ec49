"""find_package(pyfence) works from the wheel."""

import sys

import pytest

from checks import wheels
from checks.common import ROOT, run
from pyfence import __version__

pytestmark = pytest.mark.timeout(600)

CMAKE = wheels.TOOLS / "cmake"
MAJOR = int(__version__.split(".")[0])


def test_the_example_builds_with_the_directory_that_config_prints(site, tmp_path):
    folder = run(sys.executable, "-m", "pyfence", "config", "--cmakedir", cwd=site).rstrip("\n")
    assert folder.startswith(str(site))
    run(CMAKE, ROOT / "examples/cpp_cmake", "-Werror=dev", f"-Dpyfence_DIR={folder}", cwd=tmp_path)
    run(CMAKE, "--build", tmp_path)
    assert run(tmp_path / "flag") == "data = 42\n"
    assert run(tmp_path / "lines").splitlines()[-1] == "line 1000"


def test_versions_are_matched_with_the_site_folder_as_a_prefix(site, tmp_path):
    found = {
        "": 1,
        f"{MAJOR}": 1,
        f"{__version__} EXACT": 1,
        f"{MAJOR}...{__version__}": 1,
        f"{MAJOR}...<{MAJOR + 1}": 1,
        f"{MAJOR}...<{__version__}": 0,
        f"{MAJOR}.999": 0,
        f"{MAJOR + 1}": 0,
    }
    lines = ["cmake_minimum_required(VERSION 3.21)", "project(user C)"]
    for request in found:
        lines.append(f"find_package(pyfence {request} QUIET)")
        lines.append('file(APPEND "${PROJECT_BINARY_DIR}/found" "${pyfence_FOUND}")')
    (tmp_path / "CMakeLists.txt").write_text("\n".join(lines))
    run(CMAKE, "-B", "build", "-Werror=dev", f"-DCMAKE_PREFIX_PATH={site}", cwd=tmp_path)
    assert dict(zip(found, map(int, (tmp_path / "build/found").read_text()), strict=True)) == found
