"""Cross-builds a Linux wheel, and runs the tests and `pyfence stress` from it under qemu.

    python -m checks.cross_wheel [--arch aarch64] [--no-test] [PYTEST ARGUMENTS]

It runs on Debian 12, and needs qemu-user and the architecture's GCC from there, and build, cffi,
setuptools and auditwheel from PyPI. The wheel goes to wheelhouse/, all else to build/cross/.
"""

import argparse
import compileall
import os
import platform
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

from checks import wheels
from checks.common import ROOT, run

DEBIAN_NAMES = {"aarch64": "arm64", "x86_64": "amd64"}
CPUS = {"aarch64": "neoverse-n1", "x86_64": "max"}  # Arm's "max" emulates SVE, slowly
FOREIGN = "x86_64" if platform.machine() == "aarch64" else "aarch64"

# Debian 12's Python and C library.
PYTHON, GLIBC_MINOR = "3.11", 36
PACKAGES = ["python3", "libpython3-dev", "python3-venv", "libstdc++6"]

PLUGINS = ["qemu_fork", "few_examples"]
# These test what is written in Python, which is the same everywhere and slow under qemu.
LEFT_OUT = [
    "tests/model",
    "tests/channels/test_like_multiprocessing.py",
    "tests/multiprocessing/test_mp_like_the_standard.py",
]


def make_sysroot(arch: str, folder: Path) -> Path:
    """Unpacks Debian's Python for `arch`, leaving the system as it is. Returns the interpreter."""
    sysroot, apt = folder / "sysroot", folder / "apt"
    python = sysroot / "usr/bin/python-under-qemu"
    if python.exists():
        return python
    (apt / "lists/partial").mkdir(parents=True, exist_ok=True)
    (apt / "archives/partial").mkdir(parents=True, exist_ok=True)
    (apt / "status").touch()
    # Debian's containers have a hook that would delete the downloads of any other apt-get.
    (apt / "conf").write_text("#clear APT::Update::Post-Invoke;\n")
    settings = {
        "APT::Architecture": DEBIAN_NAMES[arch],
        "APT::Architectures::": DEBIAN_NAMES[arch],
        "APT::Sandbox::User": "root",
        "Dir::State::Lists": apt / "lists",
        "Dir::State::status": apt / "status",
        "Dir::Cache": apt,
    }
    apt_get = ["apt-get", "-qq", "-c", apt / "conf"]
    apt_get += [f"-o{name}={value}" for name, value in settings.items()]
    run(*apt_get, "update")
    run(*apt_get, "install", "--download-only", "--no-install-recommends", *PACKAGES)
    for package in (apt / "archives").glob("*.deb"):
        run("dpkg-deb", "--extract", package, sysroot)
    shutil.rmtree(apt)
    for link in sysroot.glob("lib*/ld-*"):  # an absolute link would lead out of the sysroot
        if link.is_symlink() and (target := link.readlink()).is_absolute():
            link.unlink()
            link.symlink_to(sysroot / target.relative_to("/"))

    compileall.compile_dir(sysroot / f"usr/lib/python{PYTHON}", quiet=2)  # far slower under qemu

    # As sys.executable, this lets Python start Python where the kernel cannot run foreign programs.
    real = sysroot / f"usr/bin/python{PYTHON}"
    python.write_text(
        f'#!/bin/sh\nexec qemu-{arch} -cpu {CPUS[arch]} -L {shlex.quote(str(sysroot))} -0 "$0" '
        f'{shlex.quote(str(real))} "$@"\n'
    )
    python.chmod(0o755)
    return python


def build(arch: str, folder: Path) -> Path:
    compiler, include = f"{arch}-linux-gnu-gcc", folder / "sysroot/usr/include"
    shutil.rmtree(folder / "work", ignore_errors=True)
    _, wheel = wheels.build(
        folder / "work",
        sys.executable,
        "--no-isolation",  # which would fetch cffi for the wrong architecture
        CC=compiler,
        AR=f"{arch}-linux-gnu-ar",
        LDSHARED=f"{compiler} -shared",
        CFLAGS=shlex.join(["-O2", f"-I{include}/python{PYTHON}", "-idirafter", str(include)]),
        _PYTHON_HOST_PLATFORM=f"linux-{arch}",
    )
    return wheels.repair(wheel)


def install(arch: str, python: Path, wheel: Path, venv: Path) -> Path:
    run(python, "-m", "venv", "--clear", "--without-pip", venv)
    tags = ["manylinux2014", *(f"manylinux_2_{minor}" for minor in range(17, GLIBC_MINOR + 1))]
    run(
        *[sys.executable, "-m", "pip", "install", "--only-binary=:all:"],
        *[f"--python-version={PYTHON}", *(f"--platform={tag}_{arch}" for tag in tags)],
        f"--target={venv}/lib/python{PYTHON}/site-packages",
        f"{wheel}[test]",
    )
    return venv / "bin/python"


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0], allow_abbrev=False)
    parser.add_argument("--arch", choices=DEBIAN_NAMES, default=FOREIGN)
    parser.add_argument("--no-test", action="store_true", help="only build the wheel")
    options, pytest_arguments = parser.parse_known_args()
    folder = ROOT / "build/cross" / options.arch

    python = make_sysroot(options.arch, folder)
    wheel = build(options.arch, folder)
    (ROOT / "wheelhouse").mkdir(exist_ok=True)
    print("built", shutil.copy(wheel, ROOT / "wheelhouse"), flush=True)
    if options.no_test:
        return 0

    os.environ.update(wheels.CACHE_BYTECODE)
    python = install(options.arch, python, wheel, folder / "venv")
    for command in [["info"], ["stress", "--seconds", "4"]]:
        subprocess.run([python, "-m", "pyfence", *command], cwd=folder, check=True, timeout=300)
    suite = wheels.copy_suite(folder / "work/suite")
    for plugin in PLUGINS:
        shutil.copy(ROOT / f"checks/{plugin}.py", suite)
    command = [python, *wheels.PYTEST, *(f"-p{plugin}" for plugin in PLUGINS)]
    command += ["-m", "not slow and not one_backend", *(f"--ignore={path}" for path in LEFT_OUT)]
    return subprocess.call([*command, *pytest_arguments], cwd=suite)


if __name__ == "__main__":
    sys.exit(main())
