"""Pipe, and the Connection at each end of one."""

from __future__ import annotations

import os
from typing import TYPE_CHECKING, Self

from .._core.backend import lib
from .._core.forward import define
from .._shm.errors import check
from . import opening
from .opening import DEFAULT_CAPACITY, Channel, ring_capacity
from .two_sided import Stream, accelerate_stream

if TYPE_CHECKING:
    from .._core.types import Integer


class Connection(Stream):
    """One end of a pipe in shared memory, with the interface of multiprocessing's Connection.

    Pipe() makes a pair. Unrelated programs meet through create() and attach().
    """

    __module__ = "pyfence"
    __slots__ = ("_watched_by",)

    _KIND = "Connection"
    _ONE_RECEIVER = True

    def __init__(self) -> None:
        raise TypeError("call Pipe(), Connection.create(name) or Connection.attach(name)")

    @classmethod
    def create(cls, name: str, *, capacity: Integer = DEFAULT_CAPACITY) -> Self:
        """Make a two-way pipe and return one end. The first attach() gets the other.

        What is sent before then waits for it. Raises FileExistsError if the name is in use.
        """
        if name is None:
            raise TypeError("a Connection needs a name; for an anonymous pair, call Pipe()")
        return cls._on(opening.create(name, cls._KIND, ring=ring_capacity(capacity)))

    @classmethod
    def attach(cls, name: str, timeout: float | None = 0) -> Self:
        """Take the other end of what create() made, waiting up to `timeout` seconds for that.

        Raises FileNotFoundError, or ConnectionRefusedError if the end has been taken.
        """
        return cls._attach(name, timeout)

    def _fileno(self) -> int:
        """As in multiprocessing, an end that only sends has one too."""
        # wait() asks every time, and a call of C would hand the GIL to another thread.
        if self.readable and getattr(self, "_watched_by", None) != os.getpid():
            super()._fileno()
            self._watched_by = os.getpid()
        self._leased()
        return int(self._info.doorbell[0])


accelerate_stream(Connection)


def Pipe(
    duplex: bool = True, capacity: Integer = DEFAULT_CAPACITY
) -> tuple[Connection, Connection]:
    """Two connected ends, as from multiprocessing.Pipe().

    If not `duplex`, the first only receives and the second only sends. A sender waits when about
    `capacity` bytes are unread. A message may be larger.
    """
    ring = ring_capacity(capacity)
    status, ends = Channel.made_by(lib.pyfence_pipe_create, bool(duplex), ring, count=2)
    check(status, "Pipe")
    return Connection._on(ends[0]), Connection._on(ends[1])


Pipe.__module__ = "pyfence"
define(globals())
