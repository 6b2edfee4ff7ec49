"""Compiles the library so that it calls a function for each access, fence and copy: see route.h."""

import os
import subprocess
from collections.abc import Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from checks.orderings import sites

SITES = sites.find()

# Unoptimised, so that the accesses are those that the source makes, in its order.
FLAGS = ["-std=gnu99", "-O0", "-fno-builtin", "-include", str(Path(__file__).with_name("route.h"))]
FLAGS += ["-fsanitize=thread", "--param=tsan-instrument-func-entry-exit=0"]


def gcc(folder: Path) -> list[str]:
    """The command for any file that goes with the library in this folder."""
    return ["gcc", "-g", "-fPIC", "-Wall", "-Wextra", "-Werror", f"-I{folder / 'src'}"]


def compile_library(folder: Path, but: Sequence[str], also: Iterable[Path] = ()) -> list[Path]:
    """The object files of a switchable copy in `folder`, but for the files that match a pattern."""
    sites.switchable_copy(SITES, folder / "src")
    sources = [path for path in sites.library_in(folder / "src") if not any(map(path.match, but))]

    def compile_(source: Path) -> Path:
        output = folder / f"{source.parent.name}-{source.stem}.o"
        subprocess.run([*gcc(folder), *FLAGS, "-c", source, "-o", output], check=True)
        return output

    with ThreadPoolExecutor(os.cpu_count()) as pool:
        return list(pool.map(compile_, [*sources, *also]))
