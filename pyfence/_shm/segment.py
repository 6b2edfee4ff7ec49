"""Shared memory that lives as long as any process holds it."""

from __future__ import annotations

from copy import deepcopy
from typing import TYPE_CHECKING, Any, Self
from weakref import ref

from .._core.backend import ffi, lib
from .._core.forward import define
from .._core.handle import locators
from .._core.memory import count_of
from .._core.timeout import Deadline
from .._core.views import owned_view
from . import names
from .file import File, candidates, open_with

if TYPE_CHECKING:
    from .._core.types import Integer

# The addresses of each file that a Segment or a view still uses.
_mapped: dict[ref[File], range] = {}


class Segment:
    """Zeroed shared memory that only this user can open. Call create() or attach().

    It lives while any process holds it, and no longer. It can be passed to a child, as can a Fifo,
    MBarrier, Signal or atomic that is placed on its `buf`.
    """

    __module__ = "pyfence"
    __slots__ = ("__weakref__", "_name", "_open", "_size")

    _name: str
    _open: tuple[File, Any] | None  # and the owner of the views
    _size: int

    def __init__(self) -> None:
        raise TypeError("call Segment.create(size=...) or Segment.attach(name)")

    @classmethod
    def _on(cls, file: File) -> Self:
        data, size = lib.pyfence_segment_data(file.pointer), lib.pyfence_segment_size(file.pointer)
        address = int(ffi.cast("uintptr_t", data))
        _mapped.setdefault(ref(file, _mapped.pop), range(address, address + size))
        file.expose()
        self = cls.__new__(cls)
        self._name, self._size = file.name, size
        self._open = file, owned_view(data, size, file).obj
        return self

    @classmethod
    def create(cls, name: str | None = None, size: Integer | None = None) -> Self:
        """Make a segment of `size` bytes, with all its memory reserved.

        Raises FileExistsError if a running process holds the name, and OSError if there is no room.
        """
        if size is None:
            raise TypeError("the first argument is the name, and size is missing; pass size=nbytes")
        nbytes = min(count_of(size, "size", 1), 1 << 62)
        return cls._on(
            open_with(lib._pyfence_segment_make, names.encode_new(name), nbytes, name=name)
        )

    @classmethod
    def attach(cls, name: str, timeout: float | None = 0) -> Self:
        """Open a segment by its name. Raises FileNotFoundError after `timeout` seconds."""
        return cls._on(next(candidates(name, "Segment", Deadline(timeout))))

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
        return self._name

    @property
    def size(self) -> int:
        """The length of `buf` in bytes."""
        return self._size

    @property
    def closed(self) -> bool:
        """Whether close() has been called."""
        return self._open is None

    def close(self) -> None:
        """Let go of the segment. The last holder to do so frees its name."""
        opened, self._open = self._open, None
        if opened:
            lib._pyfence_segment_release_name(opened[0].pointer)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def __reduce__(self) -> tuple[Any, ...]:
        return load, (self._opened()[0],)

    def __copy__(self) -> Self:
        """Another handle, which holds the name by itself."""
        return self._on(deepcopy(self._opened()[0]))

    def __repr__(self) -> str:
        state = "closed" if self.closed else f"{self.size} bytes"
        return f"<pyfence.Segment {self.name!r}, {state}>"


def load(file: File) -> Segment:
    return Segment._on(file)


load.__module__, load.__qualname__ = "pyfence._segment", "_load"  # as every version has it


def _locate(address: int) -> tuple[Segment, int] | None:
    """A segment whose `buf` has this address, and the offset in it."""
    for weak, addresses in _mapped.copy().items():
        if address in addresses and (file := weak()):
            return Segment._on(file), address - addresses.start
    return None


locators.append(_locate)
define(globals())
