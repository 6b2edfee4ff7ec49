"""Runs the tests on CPython for Windows, under Wine. It needs an x86-64 machine and micromamba.

    python -m checks.wine [PYTEST ARGUMENTS]

setuptools cannot build for Windows from here, so zig compiles the modules. All goes to build/wine/.
"""

import contextlib
import os
import runpy
import shutil
import subprocess
import sys
import tomllib
from pathlib import Path

from checks import wheels
from checks.common import ROOT, library_sources, run

FOLDER = ROOT / "build/wine"
PYTHON = FOLDER / "python"
SITE = PYTHON / "Lib/site-packages"
# setup.py writes the CMake package, and does not run here.
TESTS = ["-m", "not slow", "--deselect=tests/cli/test_config.py::test_cmakedir", "-n2"]


def find_wine(prefix: Path) -> tuple[Path, dict[str, str]]:
    """Debian's Wine, which is not on the PATH, and an environment for it."""
    files = map(Path, run("dpkg", "-L", "wine64").split())
    program = next(file for file in files if file.match("wine/wine64"))
    no_downloads = "mscoree,mshtml="  # a new prefix would fetch these two
    return program, {
        "WINEPREFIX": str(prefix),
        "WINEDEBUG": "-all",
        "WINEDLLOVERRIDES": no_downloads,
    }


def install_python() -> None:
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    wheels.conda(PYTHON, "--platform=win-64", "python=3.11")
    run(
        *[sys.executable, "-m", "pip", *wheels.INSTALL, f"--target={SITE}"],
        *["--platform=win_amd64", "--python-version=3.11", "--only-binary=:all:"],
        *[*project["dependencies"], *project["optional-dependencies"]["test"]],
        "pytest-xdist",
        "colorama",  # pip judges pytest's markers by this machine
        "numpy<2",  # later ones call functions that Wine 8 lacks
    )


def install_pyfence() -> None:
    package = SITE / "pyfence"
    shutil.rmtree(package, ignore_errors=True)
    wheels.copy_checkout(SITE, "pyfence")
    layers = {path.parent.name for path in ROOT.glob("src/*/*.c")}
    private = shutil.ignore_patterns("*.c", *layers)
    shutil.copytree(ROOT / "src", package / "include/pyfence", ignore=private)

    with contextlib.chdir(ROOT):
        modules = runpy.run_path("pyfence/_c/modules.py")["modules"](cpython=True)
    for module in modules:
        run(
            *[sys.executable, "-m", "ziglang", "cc", "-target", "x86_64-windows-gnu", "-shared"],
            *["-O2", "-g0", "-fcommon", f"-I{PYTHON}/include", "-Isrc", "-I."],
            "-DPy_LIMITED_API=0x030B0000",
            *[f"-D{name}={value}" for name, value in module.macros.items()],
            *module.sources,
            *(library_sources() if module.has_library else []),
            PYTHON / "libs/python3.lib",
            *["-lapi-ms-win-core-synch-l1-2-0", "-o", package / f"{module.name}.pyd"],
            cwd=ROOT,
        )


def main() -> int:
    if not (SITE / "xdist").exists():
        install_python()
    install_pyfence()
    shutil.rmtree(FOLDER / "suite", ignore_errors=True)
    program, env = find_wine(FOLDER / "prefix")
    # Under Wine, Python cannot start with its output redirected to a file.
    done = subprocess.run(
        [program, PYTHON / "python.exe", *wheels.PYTEST, *TESTS, *sys.argv[1:]],
        cwd=wheels.copy_suite(FOLDER / "suite"),
        env=os.environ | env | wheels.CACHE_BYTECODE | {"WINEPATH": f"Z:{PYTHON}/Library/bin"},
        input=b"",
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        timeout=1200,
    )
    sys.stdout.buffer.write(done.stdout)
    return done.returncode


if __name__ == "__main__":
    sys.exit(main())
