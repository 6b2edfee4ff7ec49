"""What segments need from the system: descriptors that close themselves, free memory, and exit."""

from __future__ import annotations

import atexit
import ctypes
import os
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import suppress
from multiprocessing import reduction, util
from typing import Any
from weakref import WeakSet, ref

from ._core.backend import REFCOUNTED, ffi

# Held across fork(), so that no child starts between opening a descriptor and noting it.
fork_lock = threading.RLock()

_private: WeakSet[Descriptor] = WeakSet()
_in_child: list[Callable[[], None]] = []
_at_exit: list[Callable[[], None]] = []


_kept: dict[ref[Any], object] = {}
if REFCOUNTED:
    ctypes.pythonapi.Py_IncRef(ctypes.py_object(_kept))  # not even shutdown may collect it


def anchor_for(thing: object, anchor: Any = None) -> Any:
    """An object that keeps `thing` alive, out of the cycle collector's sight.

    The collector finalises a whole cycle in no order, while its `__del__` methods can still use
    `thing`. It clears references only after that. An `anchor` that is given must be plain cdata.
    """
    anchor = ffi.new("char *") if anchor is None else anchor
    _kept[ref(anchor, _kept.pop)] = thing
    return anchor


def require_support() -> None:
    if sys.platform not in ("linux", "darwin"):
        raise NotImplementedError(
            f"Segment, Pipe, Queue and Broadcast need Linux or macOS, and this is {sys.platform}; "
            "use multiprocessing, or a Fifo on multiprocessing.shared_memory"
        )


def last_error() -> OSError:
    """What the latest C call of this thread left in errno."""
    return OSError(ffi.errno, os.strerror(ffi.errno))


class Descriptor:
    """Owns a file descriptor. A forked child closes one that is private."""

    __slots__ = ("__weakref__", "_open")

    def __init__(self, number: int, private: bool = False) -> None:
        self._open = [number]
        if private:
            _private.add(self)

    def fileno(self) -> int:
        """The number, or -1 once it is closed."""
        return max(self._open, default=-1)

    def dup(self) -> Descriptor:
        return Descriptor(os.dup(self.fileno()))

    def close(self, _close: Callable[[int], None] = os.close) -> None:
        try:
            _close(self._open.pop())
        except (IndexError, OSError):
            pass

    __del__ = close

    def __reduce__(self) -> tuple[Any, ...]:
        return _receive, (reduction.DupFd(self.fileno()),)


def _receive(passed: Any) -> Descriptor:
    descriptor = Descriptor(passed.detach())
    os.set_inheritable(descriptor.fileno(), False)
    return descriptor


def open_files(first: int | None = None) -> Iterator[tuple[int, str, str]]:
    """Each descriptor that Linux lets us see: its process, its path and what it links to."""
    with suppress(OSError):
        pids = [int(name) for name in os.listdir("/proc") if name.isdigit()]
        for pid in sorted(pids, key=lambda pid: pid != first):
            with suppress(OSError):
                for number in os.listdir(f"/proc/{pid}/fd"):
                    with suppress(OSError):
                        path = f"/proc/{pid}/fd/{number}"
                        yield pid, path, os.readlink(path)


def _numbers(path: str) -> dict[str, int]:
    with open(path, encoding="ascii") as file:
        return {words[0].rstrip(":"): int(words[1]) for words in map(str.split, file)}


def _number(path: str) -> int:
    with open(path, encoding="ascii") as file:
        return int(file.read())


def _memory_limits() -> Iterator[tuple[int, int]]:
    """The total and the available bytes of the machine, and of each control group above us."""
    with suppress(OSError, KeyError):
        machine = _numbers("/proc/meminfo")
        yield 1024 * machine["MemTotal"], 1024 * machine["MemAvailable"]
    with suppress(OSError), open("/proc/self/cgroup", encoding="utf-8") as file:
        for _, controller, group in (line.strip().split(":", 2) for line in file):
            if controller == "":
                root, limit, used, cache = "", "max", "current", ""
            elif controller == "memory":
                root, limit, used, cache = "/memory", "limit_in_bytes", "usage_in_bytes", "total_"
            else:
                continue
            steps = group.rstrip("/").split("/")
            for depth in range(len(steps)):
                stem = f"/sys/fs/cgroup{root}{'/'.join(steps[: depth + 1])}/memory."
                with suppress(OSError, ValueError, KeyError):
                    total, stat = _number(stem + limit), _numbers(stem + "stat")
                    cached = stat[cache + "inactive_file"] + stat[cache + "active_file"]
                    yield total, total - _number(stem + used) + cached


def free_bytes(number: int) -> int:
    """How much more a file can hold. Short of memory, Linux kills rather than refuses."""
    room = [max(0, free - min(total // 16, 256 << 20)) for total, free in _memory_limits()]
    system = os.fstatvfs(number)
    if system.f_blocks:
        room.append(system.f_bavail * system.f_frsize)
    return min(room, default=sys.maxsize)


def after_fork(function: Callable[[], None]) -> None:
    _in_child.append(function)


def at_exit(function: Callable[[], None]) -> None:
    """Like atexit.register(), but also in the children of multiprocessing."""
    _at_exit.append(function)


def _forked() -> None:
    fork_lock.release()
    for descriptor in list(_private):
        descriptor.close()
    for function in _in_child:
        function()


def _exiting() -> None:
    # Before Python 3.13, a child runs its finalisers first and waits for its threads second.
    if threading.current_thread() is threading.main_thread():
        getattr(threading, "_shutdown", lambda: None)()
    for function in reversed(_at_exit):
        function()


def _watch_for_exit(_: object = None) -> None:
    util.Finalize(None, _exiting, exitpriority=-100)


if hasattr(os, "register_at_fork"):
    os.register_at_fork(
        before=fork_lock.acquire, after_in_parent=fork_lock.release, after_in_child=_forked
    )
    atexit.register(_exiting)
    _watch_for_exit()
    util.register_after_fork(_watch_for_exit, _watch_for_exit)
