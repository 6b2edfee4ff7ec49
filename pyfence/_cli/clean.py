"""Remove the named segments and channels that no running process holds."""

import argparse
import os
from contextlib import suppress
from typing import Any

from .._core.backend import lib


def run(args: argparse.Namespace) -> dict[str, Any]:
    from .._shm import names
    from .._shm.file import inspect

    removed = []
    for path in names.paths():
        with suppress(FileNotFoundError):
            name = getattr(inspect(path)[0], "name", None)
            memory = os.stat(path).st_blocks * 512
            if lib._pyfence_names_reclaim(os.fsencode(path)):
                removed.append({"name": name, "memory": memory})
    return {"removed": removed}


def render(report: dict[str, Any]) -> str:
    lines = [
        f"Removed {repr(entry['name']) if entry['name'] else 'an unfinished segment'} "
        f"({entry['memory']} bytes)."
        for entry in report["removed"]
    ]
    return "\n".join(lines) or "Nothing to remove."
