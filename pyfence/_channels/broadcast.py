"""One writer, and readers that each get every message."""

from __future__ import annotations

import errno
from typing import TYPE_CHECKING, Self

from .._core.backend import accelerate, lib
from .._core.memory import in_range, whole_number
from .._segment_file import File
from .core import DEFAULT_CAPACITY, MOST, RECEIVES, SENDS, Core, make_file, ring_for
from .stream import HOT, Stream

if TYPE_CHECKING:
    from .._core.types import Integer


class Broadcast(Stream):
    """The writer that create() returns, or a reader that attach() does.

    Each message is written once, and the slowest reader sets the pace. A reader that dies or closes
    no longer counts. The calls are those of a Connection.
    """

    __module__ = "pyfence"
    __slots__ = ()

    def __init__(self) -> None:
        raise TypeError("call Broadcast.create(readers=...) or Broadcast.attach(name)")

    @classmethod
    def create(
        cls, name: str | None = None, *, readers: Integer, capacity: Integer = DEFAULT_CAPACITY
    ) -> Self:
        """Make a broadcast and return its writer. Messages wait for `readers` readers to attach."""
        readers = in_range(readers, "readers", 1, MOST)
        capacity = whole_number(capacity, "capacity")
        core = Core(make_file(name, "Broadcast", readers=readers, ring=ring_for(capacity)))
        core.claim(range(1))
        return cls._on(core, SENDS)

    @classmethod
    def attach(cls, name: str, timeout: float | None = 0) -> Self:
        """Become the next reader, from the first message on.

        Raises FileNotFoundError after `timeout` seconds, or ConnectionRefusedError if all the
        readers have come already.
        """
        core = Core(File.attach(name, "Broadcast", timeout))
        readers = core.readers
        if not core.claim(range(1, readers + 1)):
            core.close()
            raise ConnectionRefusedError(
                errno.ECONNREFUSED,
                f"all {readers} readers of {name!r} have attached; create it with more",
            )
        return cls._on(core, RECEIVES)

    @property
    def readers(self) -> int:
        """The number given to create()."""
        return self._core.readers

    @property
    def index(self) -> int | None:
        """Which reader this is, from 0 in the order of attaching. None for the writer."""
        return self._core.role - 1 if self._core.role else None

    @property
    def dropped(self) -> tuple[int, ...]:
        """The indexes of the readers that have died."""
        fate, died = lib._pyfence_channel_fate, lib._PYFENCE_ROLE_DIED
        return tuple(i for i in range(self.readers) if self._call(fate, i + 1) == died)

    def _dropped(self) -> bool:
        ended = (lib._PYFENCE_ROLE_CLOSED, lib._PYFENCE_ROLE_DIED)
        return self._call(lib._pyfence_channel_fate, self._core.role) in ended


accelerate(Broadcast, "channel", HOT)
