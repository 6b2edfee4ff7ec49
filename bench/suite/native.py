"""Builds bench/native/ against the C library, and runs its contenders."""

import hashlib
import json
import os
import shlex
import subprocess
from concurrent.futures import ThreadPoolExecutor
from contextlib import nullcontext
from functools import cache
from pathlib import Path

from checks.common import library_sources

from . import BENCH, BUILD, MIB, ROOT
from .crew import PATIENCE
from .row import Contender, Failure, Sample

CC, CXX = os.environ.get("CC", "cc"), os.environ.get("CXX", "c++")
FLAGS = ["-O2", "-DNDEBUG", "-pthread", *shlex.split(os.environ.get("CFLAGS", ""))]


def output(*command: object, timeout: float = PATIENCE, **environment: str) -> str:
    words = list(map(str, command))
    try:
        done = subprocess.run(
            words, capture_output=True, text=True, timeout=timeout, env=os.environ | environment
        )
    except (OSError, subprocess.TimeoutExpired) as error:
        raise Failure(str(error)) from None
    if done.returncode:
        raise Failure(f"{shlex.join(words)} failed:\n{done.stdout}{done.stderr}")
    return done.stdout


def compiled(source: Path, *flags: str, suffix: str = ".o") -> Path:
    """Compiles again only if the source, a header or a flag has changed."""
    command = [CXX if source.suffix == ".cpp" else CC, *FLAGS, f"-I{ROOT / 'src'}", *flags]
    own = BENCH.glob("native/*.hpp") if BENCH in source.parents else ROOT.glob("src/*/*.h")
    inputs = [source, *sorted([*ROOT.glob("src/*.h"), *own])]
    digest = hashlib.sha256(b"".join([repr(command).encode(), *map(Path.read_bytes, inputs)]))
    name = f"{source.parent.name}-{source.stem}"
    target = BUILD / "objects" / f"{name}.{digest.hexdigest()[:16]}{suffix}"
    if not target.exists():
        target.parent.mkdir(parents=True, exist_ok=True)
        for stale in target.parent.glob(f"{name}.*"):
            stale.unlink()
        output(*command, source, "-o", target, timeout=300)
    return target


@cache
def program() -> Path:
    sources = [BENCH / "native/main.cpp", *library_sources()]
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        objects = list(pool.map(lambda source: compiled(source, "-c"), sources))
    output(CXX, *FLAGS, *objects, "-o", BUILD / "native")
    return BUILD / "native"


def native(
    name: str, workload: str, subject: str, size: int, ring: int = MIB, count: int | None = None
) -> Contender:
    """For a barrier or a lock, `size` is the number of parties."""

    def trial(operations: int) -> Sample:
        return Sample(**json.loads(output(program(), workload, subject, size, ring, operations)))

    return Contender(name, lambda: nullcontext(trial), count)
