"""What the checks share."""

import os
import shlex
import subprocess
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
SOURCES = ROOT / "src"
STRICT = ["-Wall", "-Wextra", "-pedantic", "-Werror"]


def library_sources(src: Path = SOURCES) -> list[Path]:
    """The C files of the library, without the self-tests. `src` may be a copy of src/."""
    return sorted(path for path in src.rglob("*.c") if path.parent.name != "selftest")


def run(
    *command: object, stdin: str = "", cwd: Path | None = None, timeout: float = 600, **env: object
) -> str:
    """Runs a command that must succeed, with `env` added to its environment. Returns its output."""
    words = [str(word) for word in command]
    result = subprocess.run(
        words,
        input=stdin,
        cwd=cwd,
        env=os.environ | {name: str(value) for name, value in env.items()},
        timeout=timeout,
        capture_output=True,
        text=True,
    )
    if result.returncode != 0:
        output = result.stdout + result.stderr
        raise AssertionError(f"{shlex.join(words)} exited with {result.returncode}\n{output}")
    return result.stdout
