"""One handle's part in a channel: its descriptors, its seat and its role."""

from __future__ import annotations

import errno
import multiprocessing
import os
import sys
from contextlib import suppress
from typing import Any
from weakref import WeakSet

from .. import _segment_system as system
from .._core.backend import ffi, lib
from .._core.errors import LayoutError
from .._core.memory import whole_number
from .._segment_file import KINDS, START, File
from .._segment_system import Descriptor

SENDS: int = lib._PYFENCE_SENDS
RECEIVES: int = lib._PYFENCE_RECEIVES
MOST: int = lib._PYFENCE_CHANNEL_MOST
LARGEST: int = 1 << lib._PYFENCE_CHANNEL_SIZE_BITS
DEFAULT_CAPACITY = 1 << 18

_cores: WeakSet[Core] = WeakSet()


def ring_for(capacity: int) -> int:
    capacity = whole_number(capacity, "capacity")
    if not 1 <= capacity <= 1 << 31:
        raise ValueError(f"capacity is {capacity}; it must be from 1 to 2**31 bytes")
    return max(1 << (capacity - 1).bit_length(), int(lib._PYFENCE_CHANNEL_MIN_RING))


def corrupt(kind: str, status: int = lib.PYFENCE_CORRUPT) -> LayoutError:
    if status == lib.PYFENCE_WRONG_VERSION:
        return LayoutError(f"the {kind} has another layout version; use one pyfence on both sides")
    return LayoutError(
        f"the {kind}'s shared memory is corrupt; check what else writes to it, and create it anew"
    )


def make_file(name: str | None, kind: str, senders: int = 1, **fields: int) -> File:
    """A new channel. `fields` are those of pyfence_channel_settings."""
    settings = ffi.new("pyfence_channel_settings *", {"readers": 1, **fields})
    settings.kind = KINDS.index(kind)
    size = lib._pyfence_channel_nbytes(settings)

    def fill(file: File) -> None:
        file.require(nbytes := senders * settings.ring)
        os.ftruncate(file.fileno(), START + size)
        start = file.map()
        if lib._pyfence_channel_format(start + START, size, file.fileno(), settings, senders):
            raise file.failure(nbytes)

    return File.create(name, kind, size, fill)


def open_channel(file: File) -> Any:
    """The C handle, which keeps all its mappings as long as it lives."""
    opened, start, free = ffi.new("pyfence_channel **"), file.map(), lib._pyfence_channel_free
    status = lib._pyfence_channel_open(opened, start + START, file.header.size, file.fileno())
    if status:
        raise corrupt(file.header.kind, status)
    freer = ffi.gc(opened[0], lambda channel, start=start: free(channel))
    channel = system.anchor_for(freer, opened[0])
    if lib._pyfence_channel_settings_of(channel).kind != KINDS.index(file.header.kind):
        raise corrupt(file.header.kind)
    return channel


def backlog(channel: Any, kind: str) -> tuple[int, int, bool]:
    """The messages that wait, their bytes, and whether a queue is full."""
    count, nbytes, full = ffi.new("uint64_t *"), ffi.new("uint64_t *"), ffi.new("bool *")
    status = lib._pyfence_channel_backlog(channel, count, nbytes, full)
    if status == lib.PYFENCE_SYSTEM:
        raise system.last_error()
    if status or count[0] >> 63:
        raise corrupt(kind)
    return count[0], nbytes[0], full[0]


def feed(channel: Any, file: File) -> None:
    """Lets C have the memory that it has asked for, or raises OSError."""
    wanted = lib._pyfence_channel_wanted(channel)
    try:
        free = file.require(wanted)
    except OSError:
        lib._pyfence_channel_shrink(channel)
        free = file.require(wanted)
    lib._pyfence_channel_allow(channel, wanted + min((free - wanted) // 64, 16 << 20))


class Core:
    """A handle that has not been used yet only keeps its role, like any copy in another process.

    First use gives it a seat, by which the others can tell when this very process has gone.
    """

    readonly = False

    def __init__(
        self,
        file: File,
        role: int = 0,
        socket: Descriptor | None = None,
        keep: Descriptor | None = None,
    ) -> None:
        self._ended = True  # for __del__, should opening fail
        self.file = file
        self.kind = file.header.kind
        self.socket = socket
        self.uses = 0
        self._keep = keep
        self._seat: Descriptor | None = None
        self._taken = self._inherited = False
        self.channel = open_channel(file)
        self.readers: int = lib._pyfence_channel_settings_of(self.channel).readers
        self._play(role)
        self._ended = False
        with system.fork_lock:
            _cores.add(self)

    def _play(self, role: int) -> None:
        if role > self.readers:
            raise corrupt(self.kind)
        self.role = role
        lib._pyfence_channel_play(self.channel, role, self.socket.fileno() if self.socket else -1)

    def _check(self, status: int) -> None:
        if status == lib.PYFENCE_SYSTEM:
            raise system.last_error()
        if status == lib._PYFENCE_BUSY:
            raise OSError(
                errno.EUSERS,
                f"{MOST} handles have put to this Queue and are still open, which is the limit; "
                "close some, or use several queues",
            )
        if status == lib.PYFENCE_STATE:
            raise self.given_up()
        if status:
            raise corrupt(self.kind)

    def given_up(self) -> OSError:
        return OSError(
            f"this end of the {self.kind} was closed, or dropped when another process died using "
            "it; give each process an end of its own"
        )

    def claim(self, roles: range) -> bool:
        """Keeps the first of these roles that nobody has had yet."""
        keep = self.file.reopen()
        for role in roles:
            self._play(role)
            status = lib._pyfence_channel_keep(self.channel, keep.fileno(), True)
            if status != lib.PYFENCE_STATE:
                self._check(status)
                with system.fork_lock:
                    self._keep = keep
                    self._disown_strangers()
                return True
        return False

    def prepare(self, use: int) -> None:
        with system.fork_lock:
            if self._ended or self.uses & use == use:
                return
            if self._seat is None:
                seat = self.file.reopen(private=True)
                self._check(lib._pyfence_channel_sit(self.channel, seat.fileno()))
                self._seat = seat
            if use == SENDS if self.kind == "Queue" else not self._taken:
                self._check(lib._pyfence_channel_take(self.channel))
                if self._keep:
                    self._keep.close()
                self._keep, self._taken, self._inherited = None, True, False
                self._disown_strangers()
            lib._pyfence_channel_permit(self.channel, self.uses | use)
            self.uses |= use

    def interrupt(self) -> None:
        with system.fork_lock:
            if not self._ended:
                lib._pyfence_channel_interrupt(self.channel)

    def forbid(self, use: int) -> None:
        with system.fork_lock:
            self.uses &= ~use
            if not self._ended:
                lib._pyfence_channel_permit(self.channel, self.uses)

    def _disown_strangers(self) -> None:
        """A forked reader must not keep the writer or the other readers of its broadcast alive."""
        if self.kind != "Broadcast":
            return
        ours = _given_to(multiprocessing.current_process())
        for core in _all_cores():
            if core._inherited and core.file.header == self.file.header and core not in ours:
                core.leave()

    def passed(self) -> tuple[Any, ...]:
        """The arguments for a copy in another process, which keep the role on the way."""
        with system.fork_lock:
            if self._keep is None:
                keep = self.file.reopen()
                self._check(lib._pyfence_channel_keep(self.channel, keep.fileno(), False))
                self._keep = keep
        return self.file.passed(), self.role, self.socket, self._keep

    def leave(self) -> None:
        """Tells the others that this process is done with the role, and has not died in it."""
        keep, self._keep, self._inherited = self._keep, None, False
        if self._ended or self.kind == "Queue" or not (keep or self._taken):
            return
        lock = self._seat or Descriptor(-1)
        with suppress(OSError):
            lock = self._seat or self.file.reopen()
        lib._pyfence_channel_leaving(self.channel, lock.fileno())
        if keep:
            keep.close()
        lib._pyfence_channel_leave(self.channel, lock.fileno())

    def _end(self) -> None:
        if self._ended:
            return
        lib._pyfence_channel_interrupt(self.channel)
        lib._pyfence_channel_privatise(self.channel)
        self.leave()
        self._ended, self.uses = True, 0
        for descriptor in (self._seat, self.socket):
            if descriptor:
                descriptor.close()
        lib._pyfence_channel_left(self.channel)
        self.file.close()
        self.channel = None  # it is unmapped once pins and calls in flight let go too

    def close(self) -> None:
        with system.fork_lock:
            self._end()

    def __del__(self) -> None:
        # No lock: the collector may have come in under one that a forking thread is waiting for.
        if not _exited:
            self._end()


def _all_cores() -> list[Core]:
    with system.fork_lock:
        return [core for core in _cores if not core._ended]


def _given_to(process: object) -> list[Core]:
    """The broadcasts among a Process's arguments and attributes, and in plain containers there."""
    found, seen = [], set()
    pending: list[Any] = [getattr(process, "__dict__", None)]
    while pending:
        each = pending.pop()
        if type(each).__name__ == "Broadcast" and hasattr(each, "_core"):
            found.append(each._core)
        elif type(each) in (list, tuple, dict) and id(each) not in seen:
            seen.add(id(each))
            pending += each.values() if type(each) is dict else each
    return found


def _forking() -> None:
    """Passes on a used end of a broadcast as pickling does, so that the parent may close it.

    Only the caller's frame says which Process is starting. Other children must not keep that end.
    """
    used = [core for core in _all_cores() if core.kind == "Broadcast" and core._taken]
    caller = sys._getframe().f_back
    if used and caller and caller.f_globals.get("__name__") == "multiprocessing.popen_fork":
        for core in _given_to(caller.f_locals.get("process_obj")):
            if core in used:
                core.passed()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=_forking)

_exited = False


@system.after_fork
def _forked() -> None:
    for core in _all_cores():
        lib._pyfence_channel_forked(core.channel)
        core._seat, core.uses, core._taken, core._inherited = None, 0, False, True


@system.at_exit
def _leave_all() -> None:
    global _exited
    _exited = True
    with system.fork_lock:
        for core in _all_cores():
            core.leave()
