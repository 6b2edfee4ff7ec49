"""One writer, and readers that each get every message."""

from __future__ import annotations

from typing import TYPE_CHECKING, Self

from .._core.backend import lib
from .._core.forward import define
from .._core.memory import in_range
from . import forking, opening
from .opening import DEFAULT_CAPACITY, Channel, ring_capacity
from .two_sided import Stream, accelerate_stream

if TYPE_CHECKING:
    from .._core.types import Integer
    from .shared_arrays import Carrying


class Broadcast(Stream):
    """The writer that create() returns, or a reader that attach() does.

    Each message is written once, and the slowest reader sets the pace. A reader that dies or closes
    no longer counts. The calls are those of a Connection.
    """

    __module__ = "pyfence"
    __slots__ = ()

    _KIND = "Broadcast"

    def __init__(self) -> None:
        raise TypeError("call Broadcast.create(readers=...) or Broadcast.attach(name)")

    def _start(self, channel: Channel) -> None:
        super()._start(channel)
        forking.register(self)

    @classmethod
    def create(
        cls, name: str | None = None, *, readers: Integer, capacity: Integer = DEFAULT_CAPACITY
    ) -> Self:
        """Make a broadcast and return its writer. Messages wait for `readers` readers to attach."""
        readers = in_range(readers, "readers", 1, lib._PYFENCE_CHANNEL_MOST_READERS)
        ring = ring_capacity(capacity)
        return cls._on(opening.create(name, cls._KIND, readers=readers, ring=ring))

    @classmethod
    def attach(cls, name: str, timeout: float | None = 0) -> Self:
        """Become the next reader, from the first message on.

        Raises FileNotFoundError after `timeout` seconds, or ConnectionRefusedError if all the
        readers have come already.
        """
        return cls._attach(name, timeout)

    def _receivers_of(self, message: Carrying) -> int:
        return int(self._call(lib._pyfence_broadcast_readers_left))

    @property
    def readers(self) -> int:
        """The number given to create()."""
        return int(self._info.settings.readers)

    @property
    def index(self) -> int | None:
        """Which reader this is, from 0 in the order of attaching. None for the writer."""
        return self._info.role - 1 if self._info.role else None

    @property
    def dropped(self) -> tuple[int, ...]:
        """The indexes of the readers that have died."""
        died = lib._pyfence_broadcast_reader_died
        return tuple(index for index in range(self.readers) if self._call(died, index))


accelerate_stream(Broadcast)
define(globals())
