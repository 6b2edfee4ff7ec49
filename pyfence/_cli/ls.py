"""List this user's segments and channels, the processes that hold them, and how full they are."""

import argparse
import os
from collections import defaultdict
from contextlib import suppress
from typing import Any

from .._core.backend import lib
from .._core.errors import LayoutError


def _describe(path: str) -> dict[str, Any]:
    from .. import _segment_names as names
    from .._channels.core import backlog, open_channel
    from .._segment_file import File, read_header

    memory = names.open_file(path, os.O_NOCTTY)
    entry: dict[str, Any] = dict.fromkeys(("name", "kind", "messages", "unread", "limit"))
    entry["memory"] = os.fstat(memory.fileno()).st_blocks * 512
    entry["alive"] = path.startswith("/proc/") or names.is_held(memory)
    with suppress(LayoutError):  # half made, or of another version
        header = read_header(memory)
        entry["name"], entry["kind"] = header.name, header.kind
        if header.kind != "Segment":
            file = File(header, memory, None, None)
            channel = open_channel(file)
            settings = lib._pyfence_channel_settings_of(channel)
            entry["messages"], entry["unread"], _ = backlog(channel, header.kind)
            entry["limit"] = {
                "messages": settings.maxsize or None,
                "bytes": (settings.capacity if header.kind == "Queue" else settings.ring) or None,
            }
    return entry


def run(args: argparse.Namespace) -> dict[str, Any]:
    from .. import _segment_names as names
    from .. import _segment_system as system
    from .._segment_file import MEMFD

    system.require_support()
    places: dict[tuple[int, int], str] = {}
    holders: defaultdict[tuple[int, int], set[int]] = defaultdict(set)
    named = [(0, path, path) for path in names.paths()]
    for pid, path, target in [*named, *system.open_files()]:
        if target.startswith(MEMFD) or f"/pyfence-{os.geteuid()}/" in target:
            with suppress(OSError):
                found = os.stat(path)
                if found.st_uid == os.geteuid() and (not pid or target.startswith(MEMFD)):
                    places.setdefault((found.st_dev, found.st_ino), path)
                holders[found.st_dev, found.st_ino] |= {pid} - {0}
    segments = []
    for identity, path in places.items():
        with suppress(OSError):  # it has just gone
            segments.append(_describe(path) | {"holders": sorted(holders[identity])})
    return {"segments": sorted(segments, key=lambda entry: entry["name"] or "")}


def _size(nbytes: int) -> str:
    power = min(max(nbytes.bit_length() - 1, 0) // 10, 4)
    return f"{nbytes / 1024**power:.4g} {('B', 'KiB', 'MiB', 'GiB', 'TiB')[power]}"


def _waiting(entry: dict[str, Any]) -> str:
    if entry["limit"] is None:
        return "-"
    most, room = entry["limit"]["messages"], entry["limit"]["bytes"]
    messages = f"{entry['messages']}{f' of {most}' if most else ''}"
    return f"{messages}, {_size(entry['unread'])}{f' of {_size(room)}' if room else ''}"


def render(report: dict[str, Any]) -> str:
    if not report["segments"]:
        return "No segments."
    rows = [("NAME", "KIND", "MEMORY", "MESSAGES", "HOLDERS")]
    for entry in report["segments"]:
        name = entry["name"] or "?"
        holders = " ".join(map(str, entry["holders"])) or "unknown"
        rows.append(
            (
                name if name.isprintable() else ascii(name),
                entry["kind"] or "?",
                _size(entry["memory"]),
                _waiting(entry),
                holders if entry["alive"] else "none: run `pyfence clean`",
            )
        )
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return "\n".join("  ".join(map(str.ljust, row, widths)).rstrip() for row in rows)
