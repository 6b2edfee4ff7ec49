"""List this user's segments, channels and locks, their state, and the processes that hold them."""

import argparse
import glob
import os
from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from importlib import import_module
from typing import Any

from .._core.errors import LayoutError

_MEMFD = "/memfd:pyfence-"


def _open_files() -> Iterator[tuple[int, str, str]]:
    """Each descriptor that Linux lets us see: its process, its path and what it links to."""
    for path in glob.iglob("/proc/[0-9]*/fd/*"):
        with suppress(OSError):
            yield int(path.split("/")[2]), path, os.readlink(path)


def _backlog(file: Any, path: str) -> dict[str, Any]:
    from .._channels import opening

    if (channel := opening.inspect(file)) is None:
        old: dict[str, Any] = import_module("pyfence._channels.version1").backlog(path)
        return old
    settings = opening.describe(channel.pointer)[0].settings
    messages, unread, _ = opening.backlog(lambda f, *rest: f(channel.pointer, *rest))
    room = settings.capacity if file.kind == "Queue" else settings.ring
    limit = {"messages": settings.maxsize or None, "bytes": room or None}
    return {"messages": messages, "unread": unread, "limit": limit}


def _describe(path: str) -> dict[str, Any]:
    from .._shm.array_memory import is_array
    from .._shm.file import CHANNEL_KINDS, SYNC_KINDS, inspect
    from .._sync.arena import Arena

    entry: dict[str, Any] = dict.fromkeys(("name", "kind", "messages", "unread", "limit", "state"))
    entry["memory"] = os.stat(path).st_blocks * 512
    file, entry["alive"] = inspect(path)
    if file:  # or it is half made, or of another version
        entry["name"], entry["kind"] = file.name, "SharedArray" if is_array(file) else file.kind
        with suppress(LayoutError):
            if file.kind in CHANNEL_KINDS:
                entry |= _backlog(file, path)
            elif file.kind in SYNC_KINDS:
                kind = getattr(import_module("pyfence"), file.kind)
                entry["state"] = kind._on(Arena(file))._summary()
    return entry


def run(args: argparse.Namespace) -> dict[str, Any]:
    from .._shm import names

    places: dict[tuple[int, int], str] = {}
    holders: defaultdict[tuple[int, int], set[int]] = defaultdict(set)
    named = [(0, path, path) for path in names.paths()]
    for pid, path, target in [*named, *_open_files()]:
        if target.startswith(_MEMFD) or f"/pyfence-{os.geteuid()}/" in target:
            with suppress(OSError):
                found = os.stat(path)
                if found.st_uid == os.geteuid() and (not pid or target.startswith(_MEMFD)):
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


def _state(entry: dict[str, Any]) -> str:
    if entry["limit"] is None:
        return entry["state"] or "-"
    most, room = entry["limit"]["messages"], entry["limit"]["bytes"]
    messages = f"{entry['messages']}{f' of {most}' if most else ''}"
    return f"{messages}, {_size(entry['unread'])}{f' of {_size(room)}' if room else ''}"


def render(report: dict[str, Any]) -> str:
    if not report["segments"]:
        return "No segments."
    rows = [("NAME", "KIND", "MEMORY", "STATE", "HOLDERS")]
    for entry in report["segments"]:
        name = entry["name"] or "?"
        holders = " ".join(map(str, entry["holders"])) or "unknown"
        rows.append(
            (
                name if name.isprintable() else ascii(name),
                entry["kind"] or "?",
                _size(entry["memory"]),
                _state(entry),
                holders if entry["alive"] else "none: run `pyfence clean`",
            )
        )
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return "\n".join("  ".join(map(str.ljust, row, widths)).rstrip() for row in rows)
