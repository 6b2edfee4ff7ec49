"""Remove the named segments and channels that no running process holds."""

import argparse
import os
from contextlib import suppress
from typing import Any

from .._core.errors import LayoutError


def run(args: argparse.Namespace) -> dict[str, Any]:
    from .. import _segment_names as names
    from .._segment_file import read_header
    from .._segment_system import require_support

    require_support()
    removed = []
    for path in names.paths():
        with suppress(FileNotFoundError):
            file, name = names.open_file(path), None
            with suppress(LayoutError):
                name = read_header(file).name
            memory = os.fstat(file.fileno()).st_blocks * 512
            if names.reclaim(path):
                removed.append({"name": name, "memory": memory})
    return {"removed": removed}


def render(report: dict[str, Any]) -> str:
    lines = [
        f"Removed {repr(entry['name']) if entry['name'] else 'an unfinished segment'} "
        f"({entry['memory']} bytes)."
        for entry in report["removed"]
    ]
    return "\n".join(lines) or "Nothing to remove."
