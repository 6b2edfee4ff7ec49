"""Shared memory that lives as long as any process holds it."""

from __future__ import annotations

import os
import sys
from typing import TYPE_CHECKING, Any, Self
from weakref import ref

from ._core.backend import ffi, lib
from ._core.handle import locators
from ._core.memory import count_of
from ._core.views import owned_view
from ._segment_file import START, File, Header
from ._segment_system import anchor_for

if TYPE_CHECKING:
    from ._core.types import Integer

# By the address of each mapping: its file, and the owner of its views.
_mapped: dict[int, tuple[File, ref[Any]]] = {}


def _forget(address: int, mapped: dict[int, Any] = _mapped) -> None:
    mapped.pop(address, None)


class Segment:
    """Zeroed shared memory that only this user can open. Call create() or attach().

    It lives while any process holds it, and no longer. It can be passed to a child, as can a Fifo,
    MBarrier, Signal or atomic that is placed on its `buf`.
    """

    __module__ = "pyfence"
    __slots__ = ("__weakref__", "_header", "_open")

    _header: Header
    _open: tuple[File, Any] | None

    def __init__(self) -> None:
        raise TypeError("call Segment.create(size=...) or Segment.attach(name)")

    @classmethod
    def _on(cls, file: File, owner: Any = None) -> Self:
        if owner is None:
            pointer = file.map(_forget)
            owner = owned_view(pointer + START, file.header.size, anchor_for(pointer)).obj
            _mapped[int(ffi.cast("uintptr_t", pointer))] = file, ref(owner)
        self = cls.__new__(cls)
        self._header = file.header
        self._open = file, owner
        return self

    @classmethod
    def create(cls, name: str | None = None, size: Integer | None = None) -> Self:
        """Make a segment of `size` bytes, with all its memory reserved.

        Raises FileExistsError if a running process holds the name, and OSError if there is no room.
        """
        if size is None:
            raise TypeError("the first argument is the name, and size is missing; pass size=nbytes")
        nbytes = count_of(size, "size", 1)

        def reserve(file: File) -> None:
            file.require(nbytes)
            os.ftruncate(file.fileno(), START + nbytes)
            if lib._pyfence_file_commit(file.fileno(), 0, START + nbytes):
                raise file.failure(nbytes)
            if sys.platform == "darwin":  # only writing reserves space there
                for done in range(0, nbytes, 1 << 20):
                    os.pwrite(file.fileno(), bytes(min(1 << 20, nbytes - done)), START + done)

        return cls._on(File.create(name, "Segment", nbytes, reserve))

    @classmethod
    def attach(cls, name: str, timeout: float | None = 0) -> Self:
        """Open a segment by its name. Raises FileNotFoundError after `timeout` seconds."""
        return cls._on(File.attach(name, "Segment", timeout))

    def _opened(self) -> tuple[File, Any]:
        opened = self._open
        if opened is None:
            raise ValueError("this Segment is closed; make or attach a new one")
        return opened

    @property
    def buf(self) -> memoryview:
        """A view of the memory. It stays valid after close(), as does whatever is made from it."""
        return memoryview(self._opened()[1]).cast("B")

    @property
    def name(self) -> str:
        """What attach() takes. An anonymous segment has an invented one."""
        return self._header.name

    @property
    def size(self) -> int:
        """The length of `buf` in bytes."""
        return self._header.size

    @property
    def closed(self) -> bool:
        """Whether close() has been called."""
        return self._open is None

    def close(self) -> None:
        """Let go of the segment. The last holder to do so frees its name."""
        opened, self._open = self._open, None
        if opened:
            opened[0].give_up_name()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def __reduce__(self) -> tuple[Any, ...]:
        return _load, (self._opened()[0],)

    def __copy__(self) -> Self:
        """Another handle, which holds the name by itself."""
        return self._on(self._opened()[0].dup())

    def __repr__(self) -> str:
        state = "closed" if self.closed else f"{self.size} bytes"
        return f"<pyfence.Segment {self.name!r}, {state}>"


def _load(file: File) -> Segment:
    """Objects that were pickled together share one mapping again."""
    owners = (owner() for mapped, owner in _mapped.copy().values() if mapped is file)
    return Segment._on(file, next(owners, None))


def locate(address: int) -> tuple[Segment, int] | None:
    """The segment whose `buf` has this address, and the offset in it."""
    for start, (file, owner) in _mapped.copy().items():
        if 0 <= address - start - START < file.header.size:
            return Segment._on(file, owner()), address - start - START
    return None


locators.append(locate)
