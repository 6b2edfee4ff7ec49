"""The C stress test on other architectures and systems: run where that can be done, else built.

qemu keeps its host's memory order, so these runs prove the arithmetic, the byte order, the word
size and the system calls. They do not prove the fences: see checks/orderings for that.
"""

import platform
import re
import sys

import pytest

from checks.common import ROOT, SOURCES, STRICT, library_sources, run
from checks.wine import find_wine

PROGRAM = [
    *library_sources(),
    *sorted(SOURCES.glob("selftest/*.c")),
    ROOT / "checks/stress_main.c",
]
FLAGS = ["-std=c99", "-O2", *STRICT, "-Wvla"]  # MSVC has no variable-length arrays
ZIG = [sys.executable, "-m", "ziglang", "cc", "-g0"]
HOST = platform.machine()


def assert_passes(architecture, *command, **env):
    output = run(*command, "--seconds", 2, timeout=120, **env)
    first, *workloads, last = output.splitlines()
    assert (first.split(",")[0], last) == (architecture, "passed"), output
    assert workloads and all(re.match(r".* [1-9]\d* .*\bok$", line) for line in workloads), output


@pytest.mark.parametrize(
    "architecture, triple, qemu",
    [
        ("aarch64", "aarch64-linux-gnu", "qemu-aarch64 -cpu neoverse-n1"),
        ("armv7", "arm-linux-gnueabihf", "qemu-arm"),
        ("riscv64", "riscv64-linux-gnu", "qemu-riscv64"),
        ("ppc64", "powerpc64le-linux-gnu", "qemu-ppc64le"),
        ("s390x", "s390x-linux-gnu", "qemu-s390x"),
        ("x86", "i686-linux-gnu", "qemu-i386"),
    ],
)
def test_linux_under_qemu(tmp_path, architecture, triple, qemu):
    run(f"{triple}-gcc", *FLAGS, "-static", "-pthread", *PROGRAM, "-o", tmp_path / "stress")
    assert_passes(architecture, *qemu.split(), tmp_path / "stress")
    if architecture == "aarch64":  # and without LSE atomics
        assert_passes(architecture, "qemu-aarch64", "-cpu", "cortex-a53", tmp_path / "stress")


def test_linux_with_musl(tmp_path):
    run("musl-gcc", *FLAGS, "-static", *PROGRAM, "-o", tmp_path / "stress")
    assert_passes(HOST, tmp_path / "stress")


def test_windows_under_wine(tmp_path):
    program = tmp_path / "stress.exe"
    if HOST == "x86_64":
        run("x86_64-w64-mingw32-gcc", *FLAGS, *PROGRAM, "-o", program, "-lsynchronization")
    else:  # Wine runs the host's architecture, and Debian has no MinGW for Arm
        library = "-lapi-ms-win-core-synch-l1-2-0"
        run(*ZIG, "-target", "aarch64-windows-gnu", *FLAGS, *PROGRAM, "-o", program, library)
    wine, env = find_wine(tmp_path / "wine")
    try:
        assert_passes(HOST, wine, program, **env)
    finally:
        run(wine.with_name("wineserver64"), "--wait", timeout=60, **env)
        run("rm", "-rf", env["WINEPREFIX"])  # 700 MB


@pytest.mark.parametrize(
    "target, machine",
    [("aarch64-macos", "mach-o arm64"), ("x86_64-macos", "mach-o 64-bit x86-64")],
)
def test_it_links_for_macos(tmp_path, target, machine):
    run(*ZIG, "-target", target, *FLAGS, *PROGRAM, "-o", tmp_path / "stress")
    assert machine in run("llvm-objdump-16", "--section-headers", tmp_path / "stress")


def test_it_compiles_for_windows_on_arm(tmp_path):
    for source in PROGRAM:
        run(*ZIG, "-target", "aarch64-windows-gnu", *FLAGS, "-c", source, "-o", tmp_path / "a.obj")
    assert "coff-arm64" in run("llvm-objdump-16", "--section-headers", tmp_path / "a.obj")
