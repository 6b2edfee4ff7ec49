"""CMake's shared library exports the functions of the public headers, and nothing else."""

import json
import re
from pathlib import Path

import pytest
import ziglang

from checks import wheels
from checks.common import ROOT, SOURCES, run

pytestmark = pytest.mark.timeout(600)

CMAKE = wheels.TOOLS / "cmake"
LIBC = Path(ziglang.__file__).parent / "lib/libc"  # has macOS's headers and libSystem.tbd


@pytest.fixture(scope="module")
def declared():
    """As a compiler reads the headers, and not as cmake/exports.cmake does."""
    includes = "".join(f'#include "{header}"\n' for header in SOURCES.glob("*.h"))
    command = ["clang-16", "-fsyntax-only", "-Xclang", "-ast-dump=json", "-xc", "-"]
    names = {
        node["name"]
        for node in json.loads(run(*command, stdin=includes))["inner"]
        if node["kind"] == "FunctionDecl" and node.get("storageClass") != "static"
    }
    ours = {name for name in names if name.startswith("pyfence_")}
    assert {"pyfence_mb", "pyfence_fifo_put"} <= ours
    return ours


def build(folder, *definitions):
    options = [
        f"-D{each}" for each in ["BUILD_SHARED_LIBS=ON", "CMAKE_BUILD_TYPE=None", *definitions]
    ]
    folder /= "a path, with spaces"
    run(CMAKE, "-S", ROOT, "-B", folder, "-Werror=dev", *options)
    run(CMAKE, "--build", folder)
    return folder


def test_elf(declared, tmp_path):
    library = build(tmp_path) / "libpyfence.so"
    assert set(run("llvm-nm-16", "-j", "--dynamic", "--defined-only", library).split()) == declared


def test_mach_o(declared, tmp_path):
    folder = build(
        tmp_path,
        "CMAKE_SYSTEM_NAME=Darwin",
        "CMAKE_C_COMPILER=clang-16",
        "CMAKE_C_COMPILER_TARGET=arm64-apple-macos11",
        "CMAKE_INSTALL_NAME_TOOL=llvm-install-name-tool-16",
        f"CMAKE_C_FLAGS=-isystem {LIBC}/include/any-macos-any",
        *(f"CMAKE_{kind}_LINKER_FLAGS=-fuse-ld=lld -L{LIBC}/darwin" for kind in ["EXE", "SHARED"]),
    )
    table = run("llvm-objdump-16", "--macho", "--exports-trie", folder / "libpyfence.dylib")
    assert set(re.findall(r"^0x\w+ +_(\S+)", table, re.M)) == declared


def test_windows(declared, tmp_path):
    folder = build(tmp_path, "CMAKE_SYSTEM_NAME=Windows", "CMAKE_C_COMPILER=x86_64-w64-mingw32-gcc")
    table = run("llvm-readobj-16", "--coff-exports", folder / "libpyfence.dll")
    assert set(re.findall(r"Name: (\S+)", table)) == declared
