#!/usr/bin/env python3
"""Builds pyfence into .venv, and runs it from there.

usage: python3 dev.py COMMAND [ARGUMENTS]

  test [pytest arguments]    run the tests on both backends
  lint                       run ruff, mypy, stubtest, import-linter and clang-format
  setup                      only build and install
  stress, info, litmus, ...  run that pyfence command
"""

import hashlib
import os
import subprocess
import sys
import tempfile
import venv
from pathlib import Path

ROOT = Path(__file__).resolve().parent
VENV = ROOT / ".venv"
BIN = VENV / ("Scripts" if os.name == "nt" else "bin")
PYTHON = str(BIN / "python")
PIP = [PYTHON, "-m", "pip", "install", "--quiet", "--disable-pip-version-check"]


def run(*command: str) -> None:
    status = subprocess.call(command, cwd=ROOT)
    if status:
        sys.exit(status)


def once(name: str, inputs: list[Path], *command: str) -> None:
    """Runs the command unless it has run with these inputs as they are now."""
    stamp = VENV / f"{name}.stamp"
    digest = hashlib.sha256(b"\0".join(map(Path.read_bytes, sorted(inputs)))).hexdigest()
    if not stamp.exists() or stamp.read_text() != digest:
        print(f"Setting up .venv: {name} ...", file=sys.stderr, flush=True)
        run(*command)
        stamp.write_text(digest)


def c_files(*folders: str) -> list[Path]:
    found = (path for folder in folders for path in (ROOT / folder).rglob("*"))
    return [path for path in found if path.suffix in {".c", ".h", ".cpp", ".hpp", ".cu", ".cuh"}]


def setup(*extras: str) -> None:
    if sys.version_info < (3, 11):  # noqa: UP036
        sys.exit("pyfence needs Python 3.11 or later; run dev.py with a newer interpreter")
    import tomllib

    if not (VENV / "pyvenv.cfg").exists():
        venv.create(VENV, with_pip=True, symlinks=os.name != "nt")
    project = ROOT / "pyproject.toml"
    settings = tomllib.loads(project.read_text(encoding="utf-8"))
    once("build tools", [project], *PIP, *settings["build-system"]["requires"])
    for extra in extras:
        needs = settings["project"]["optional-dependencies"][extra]
        once(f"{extra} tools", [project], *PIP, *needs)
    build = [project, ROOT / "dev.py", ROOT / "setup.py", *(ROOT / "pyfence/_c").glob("*.py")]
    build += [*c_files("src", "pyfence/_c"), *(ROOT / "cmake/wheel").iterdir()]
    if not any(path.suffix in {".so", ".pyd"} for path in (ROOT / "pyfence").iterdir()):
        (VENV / "pyfence.stamp").unlink(missing_ok=True)
    # A plain entry on sys.path: type checkers and PyInstaller cannot follow an import hook.
    editable = ["--config-settings=editable_mode=compat", "--editable", str(ROOT)]
    once("pyfence", build, *PIP, "--no-build-isolation", *editable)


def test(arguments: list[str]) -> int:
    """Runs the backends side by side. The second one's output follows the first's."""
    setup("test")

    def start(backend: str, half: int, output: object) -> subprocess.Popen[bytes]:
        command = [PYTHON, "-m", "pytest", "-q", "-p", "no:cacheprovider"]
        command += ["-m", "not slow and not thorough", f"--half={half}", *arguments]
        # Hundreds of tests start an interpreter, and each would compile the package again.
        environment = {**os.environ, "PYFENCE_BACKEND": backend, "PYTHONDONTWRITEBYTECODE": ""}
        return subprocess.Popen(command, cwd=ROOT, env=environment, stdout=output, stderr=output)

    with tempfile.TemporaryFile("w+", errors="replace") as held_back:
        print("Backend: direct", flush=True)
        runs = [start("direct", 0, None), start("cffi", 1, held_back)]
        direct, cffi = (process.wait() for process in runs)
        held_back.seek(0)
        print(f"\nBackend: cffi\n{held_back.read()}", end="")
    nothing_selected = 5  # a failure only if it holds for both
    return direct if direct == cffi else max({direct, cffi} - {nothing_selected}, key=abs)


def lint() -> int:
    setup("test", "lint")
    sources = c_files("src", "pyfence/_c", "tests", "checks", "bench", "examples")
    stubtest = ["--allowlist=tests/stubtest-allowlist.txt", "--mypy-config-file=pyproject.toml"]
    checks = [
        [PYTHON, "-m", "ruff", "check", "--quiet"],
        [PYTHON, "-m", "ruff", "format", "--check", "--quiet"],
        [PYTHON, "-m", "mypy"],
        [PYTHON, "-m", "mypy.stubtest", *stubtest, "pyfence"],
        [str(BIN / "lint-imports"), "--no-cache"],
        [str(BIN / "clang-format"), "--dry-run", "--Werror", *map(str, sources)],
    ]
    return max(subprocess.call(check, cwd=ROOT) != 0 for check in checks)


def main(command: str = "--help", *arguments: str) -> int:
    if command in {"-h", "--help"}:
        print(__doc__)
        return 0
    if command == "test":
        return test(list(arguments))
    if command == "lint":
        return lint()
    if command == "setup":
        setup("test")
        return 0
    setup()
    return subprocess.call([PYTHON, "-m", "pyfence", command, *arguments])


if __name__ == "__main__":
    try:
        sys.exit(main(*sys.argv[1:]))
    except KeyboardInterrupt:
        sys.exit(130)
