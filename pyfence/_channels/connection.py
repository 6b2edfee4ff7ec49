"""Pipe, and the Connection at each end of one."""

from __future__ import annotations

import errno
import socket
from contextlib import suppress
from typing import TYPE_CHECKING, Any, Self

from .. import _segment_system as system
from .._core.backend import accelerate, lib
from .._core.memory import whole_number
from .._core.timeout import Deadline
from .._segment_file import File
from .._segment_system import Descriptor
from . import handover
from .core import DEFAULT_CAPACITY, RECEIVES, SENDS, Core, make_file, ring_for
from .pickling import dumps
from .stream import HOT, Stream

if TYPE_CHECKING:
    from .._core.types import Integer


def _socket_pair(private: bool = False) -> tuple[Descriptor, Descriptor]:
    with system.fork_lock:
        first, second = socket.socketpair()
        return Descriptor(first.detach()), Descriptor(second.detach(), private)


class Connection(Stream):
    """One end of a pipe in shared memory, with the interface of multiprocessing's Connection.

    Pipe() makes a pair. Unrelated programs meet through create() and attach().
    """

    __module__ = "pyfence"
    __slots__ = ("_reading", "_turns")

    def __init__(self) -> None:
        raise TypeError("call Pipe(), Connection.create(name) or Connection.attach(name)")

    @classmethod
    def _end(cls, file: File, role: int, its_socket: Descriptor, may: int) -> Self:
        core = Core(file, role, its_socket)
        core.claim(range(role, role + 1))
        return cls._on(core, may)

    @classmethod
    def create(cls, name: str, *, capacity: Integer = DEFAULT_CAPACITY) -> Self:
        """Make a two-way pipe and return one end. The first attach() gets the other.

        What is sent before then waits for it. Raises FileExistsError if the name is in use.
        """
        if name is None:
            raise TypeError("a Connection needs a name; for an anonymous pair, call Pipe()")
        capacity = whole_number(capacity, "capacity")
        file = make_file(name, "Connection", 2, ring=ring_for(capacity))
        try:
            ours, theirs = _socket_pair(private=True)
            self = cls._end(file, 0, ours, SENDS | RECEIVES)
            handover.offer(str(file.path), theirs)
        except BaseException:
            file.close()
            raise
        return self

    @classmethod
    def attach(cls, name: str, timeout: float | None = 0) -> Self:
        """Take the other end of what create() made, waiting up to `timeout` seconds for that.

        Raises FileNotFoundError, or ConnectionRefusedError if the end has been taken.
        """
        deadline = Deadline(timeout)
        for _ in deadline.attempts():
            try:
                file = File.attach(name, "Connection")
            except FileNotFoundError:
                continue
            try:
                ours = file.path and handover.fetch(file.path, deadline.seconds - deadline.waited())
            except TimeoutError:
                file.close()
                raise TimeoutError(
                    f"the creator of the Connection {name!r} does not answer; it is stopped, or "
                    "holds the GIL"
                ) from None
            if ours:
                return cls._end(file, 1, ours, SENDS | RECEIVES)
            core = Core(file, 1)
            taken = lib._pyfence_channel_fate(core.channel, 1) != lib._PYFENCE_ROLE_VACANT
            core.close()
            if taken:
                raise ConnectionRefusedError(
                    errno.ECONNREFUSED,
                    f"the Connection {name!r} has both its ends already; create one for each peer, "
                    "or use a Queue",
                )
        raise File.missing(name, "Connection")

    def fileno(self) -> int:
        """A descriptor that is readable while poll() is true, for wait() and selectors.

        Only wait on it. From the first call on, emptying the pipe costs system calls.
        """
        if self.closed or self._may & RECEIVES:
            self._ready(RECEIVES)
            self._call(lib._pyfence_channel_use_doorbell)
        assert self._core.socket is not None
        return self._core.socket.fileno()

    def close(self) -> None:
        """Close this handle. The other end sees the end of the file when no handle is left."""
        if reading := getattr(self, "_reading", None):
            reading.abandon()
        super().close()

    async def asend(self, obj: object) -> None:
        """Like send(), for asyncio. If it is cancelled, nothing has been sent."""
        from asyncio import Lock, get_running_loop, sleep

        self._ready(SENDS)
        pieces, pause = dumps(obj), 0.0
        turns: tuple[object, Lock] | None = getattr(self, "_turns", None)
        if turns is None or turns[0] is not get_running_loop():
            self._turns = turns = get_running_loop(), Lock()
        async with turns[1]:  # or a later task would overtake one that pauses
            while not self._try_send(pieces):
                await sleep(pause)
                pause = min(2 * pause or 0.0005, 0.03)

    def _try_send(self, pieces: tuple[Any, ...]) -> bool:
        try:
            self._send_pieces(pieces, 0)
        except TimeoutError:
            return False
        return True

    async def arecv(self) -> Any:
        """Like recv(), for asyncio. If it is cancelled, nothing has been received."""
        from .readiness import Readiness

        deadline = Deadline(None)
        while not (received := self._try_receive()):
            self._check_not_starving(deadline, True)
            reading: Readiness | None = getattr(self, "_reading", None)
            self._reading = reading = Readiness.of(reading, self.fileno())
            await reading.wait()
        return received[0]

    def _try_receive(self) -> list[Any]:
        received: list[Any] = []
        self._gather(received, 1, True)
        if not received and self.poll(0):
            with suppress(TimeoutError):  # another receiver was first
                self._await(Deadline(0))
            self._gather(received, 1, True)
        return received


accelerate(Connection, "channel", HOT)


def Pipe(
    duplex: bool = True, capacity: Integer = DEFAULT_CAPACITY
) -> tuple[Connection, Connection]:
    """Two connected ends, as from multiprocessing.Pipe().

    If not `duplex`, the first only receives and the second only sends. A sender waits when about
    `capacity` bytes are unread. A message may be larger.
    """
    capacity = whole_number(capacity, "capacity")
    file = make_file(None, "Connection", 2 if duplex else 1, ring=ring_for(capacity))
    first, second = _socket_pair()
    return (
        Connection._end(file.dup(), 0, first, SENDS | RECEIVES if duplex else RECEIVES),
        Connection._end(file, 1, second, SENDS | RECEIVES if duplex else SENDS),
    )


Pipe.__module__ = "pyfence"
