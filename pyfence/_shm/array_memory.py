"""The segment under a SharedArray and its views. docs/layouts.md has its header."""

from __future__ import annotations

import errno
import os
from collections.abc import Callable
from multiprocessing.context import get_spawning_popen
from struct import Struct
from typing import Any, Self
from weakref import WeakValueDictionary, ref

from .._core.backend import ffi, lib
from .._core.errors import LayoutError
from .._core.handle import locators
from .._core.timeout import Deadline
from .._core.views import owned_view
from . import in_flight, names
from .file import File, candidates, find_again, open_with
from .lost import LostSharedArray, pool_is_receiving

_MAGIC, _VERSION = b"PFSA", 1
_HEADER = Struct("=4sIQQ")  # magic, version, where the items start, length of the description
_COUNTS_AT, _COUNTS = 128, 240
_DESCRIPTION_AT = _COUNTS_AT + 8 * _COUNTS
_PAGE = 4096

_open: WeakValueDictionary[tuple[int, int], ArrayMemory] = WeakValueDictionary()


def is_array(file: File) -> bool:
    return (
        file.kind == "Segment"
        and lib.pyfence_segment_size(file.pointer) >= _PAGE
        and ffi.buffer(lib.pyfence_segment_data(file.pointer), len(_MAGIC))[:] == _MAGIC
    )


class ArrayMemory:
    """Every view in this process holds one of these, which holds the file and the name."""

    __slots__ = ("__weakref__", "_counts", "_owner", "addresses", "description", "file")

    def __init__(self, file: File) -> None:
        if not is_array(file):
            raise LayoutError(f"{file.name!r} is not a SharedArray; use {file.kind}.attach()")
        data = ffi.cast("char *", lib.pyfence_segment_data(file.pointer))
        size = lib.pyfence_segment_size(file.pointer)
        _, version, start, length = _HEADER.unpack(ffi.buffer(data, _HEADER.size))
        if version != _VERSION:
            raise LayoutError(
                "the SharedArray has another layout version; use one pyfence on both sides"
            )
        if not _DESCRIPTION_AT + length <= start <= size:
            raise corrupt()
        address = int(ffi.cast("uintptr_t", data))
        self.file = file
        self.addresses = range(address + start, address + size)
        self.description: bytes = ffi.unpack(data + _DESCRIPTION_AT, length)
        self._counts = ffi.cast("uint64_t *", data + _COUNTS_AT)
        self._owner: Callable[[], Any] = lambda: None

    @classmethod
    def create(cls, name: str | None, description: bytes, nbytes: int) -> ArrayMemory:
        encoded = names.encode_new(name)
        start = -(-(_DESCRIPTION_AT + len(description)) // _PAGE) * _PAGE
        header = _HEADER.pack(_MAGIC, _VERSION, start, len(description))
        first = header.ljust(_DESCRIPTION_AT, b"\0") + description
        size = min(start + max(nbytes, 1), 1 << 62)  # an empty array has an address too
        in_flight.sweep()
        make = lib._pyfence_segment_make_with
        return _adopt(open_with(make, encoded, size, first, len(first), name=name))

    @classmethod
    def attach(cls, name: str, timeout: float | None) -> ArrayMemory:
        file = next(candidates(name, "Segment", Deadline(timeout)))
        try:
            return _adopt(file)
        except LayoutError:
            file.close()  # or the traceback would hold the name
            raise

    @property
    def buf(self) -> memoryview:
        """The items. All views have one owner, by which the checker knows that they are one."""
        if (owner := self._owner()) is None:
            self.file.expose()
            owner = owned_view(self.addresses.start, len(self.addresses), self).obj
            self._owner = ref(owner)
        return memoryview(owner).cast("B")

    def expect_receivers(self, more: int) -> None:
        """Stay open in this process until so many more, or fewer, have loaded a pickle from it."""
        if more > 0:
            in_flight.count_up(self, self.file, self._counts + _own_count(), more)
        for _ in range(-more):
            in_flight.count_down(self._counts + _own_count())

    def __reduce__(self) -> tuple[Any, ...]:
        if get_spawning_popen() is not None:  # a descriptor goes along
            return _adopt, (self.file,)
        self.expect_receivers(1)
        return _receive, (self.file.name, self.file.description.identity, _own_count())

    def __deepcopy__(self, memo: object) -> Self:
        return self


def memory_of(link: Any) -> ArrayMemory | None:
    """What an array is a view of, if that is shared."""
    while (base := getattr(link, "obj" if type(link) is memoryview else "base", None)) is not None:
        link = base
    return next((it for it in getattr(link, "keep", ()) if type(it) is ArrayMemory), None)


class Named:
    """What a SharedArray has beyond an ndarray."""

    __slots__ = ()

    @property
    def name(self) -> str:
        """What attach() takes. An anonymous array has an invented one."""
        if (memory := memory_of(self)) is None:
            raise AttributeError("this is a private copy of a SharedArray, and has no name")
        return memory.file.name


def corrupt() -> LayoutError:
    return LayoutError(
        "the SharedArray's header is corrupt; check what else writes to it, and create it anew"
    )


def _own_count() -> int:
    """Senders that share a count only keep the memory for longer."""
    return os.getpid() % _COUNTS


def _adopt(file: File) -> ArrayMemory:
    return _open.setdefault(file.description.identity, ArrayMemory(file))


def _open_again(name: str, identity: tuple[int, int]) -> ArrayMemory:
    memory = _open.get(identity)
    if memory is None or memory.file.name != name:  # a dead file's inode may be used again
        try:
            memory = _adopt(find_again(name, "Segment", identity))
        except FileNotFoundError:
            raise FileNotFoundError(
                errno.ENOENT,
                f"the SharedArray {name!r} in this message is gone, since no process holds it any "
                "more; receive it before its sender exits, or make it in a longer-lived process",
            ) from None
    return memory


def _receive(name: str, identity: tuple[int, int], count: int) -> ArrayMemory | LostSharedArray:
    try:
        memory = _open_again(name, identity)
    except OSError as error:
        if pool_is_receiving():
            return LostSharedArray(error)
        raise
    in_flight.count_down(memory._counts + count % _COUNTS)
    if count == _own_count():  # so that a name which this process has sent is free once dropped
        in_flight.sweep()
    return memory


def _locate(address: int) -> tuple[ArrayMemory, int] | None:
    for weak in _open.valuerefs():
        if (memory := weak()) and address in memory.addresses:
            return memory, address - memory.addresses.start
    return None


locators.append(_locate)
