"""Objects to messages and back. A message is a plain pickle of protocol 5.

The direct backend writes and reads the pickles of small built-in values itself: see pickles.c.
"""

from __future__ import annotations

import copyreg
import pickle
import re
import sys
from multiprocessing.reduction import ForkingPickler
from pickle import PickleBuffer, Pickler
from types import SimpleNamespace
from typing import Any

from .._core.backend import ffi, lib
from .._core.memory import Memory
from .._core.views import owned_view

_LARGE = lib._PYFENCE_WORTH_HUGE_PAGES
_NEWLINE = re.compile(b"\n")
_REGISTERED = copyreg.dispatch_table
_FORKING: dict[type, Any] = ForkingPickler._extra_reducers  # type: ignore[attr-defined]
_SMALL = 16384  # after a longer pickle the memo is large, and slow to clear ever after


def _reduce_array(array: Any) -> Any:
    """numpy's own way pickles the dtype as an object, which costs more than 100 KiB of data."""
    dtype = array.dtype
    if dtype.isbuiltin == 1 and dtype.kind in "biufc" and array.size and array.flags.c_contiguous:
        reduced = type(array), (array.shape, dtype.str, PickleBuffer(array))
    else:
        reduced = array.__reduce_ex__(5)
    if array.flags.writeable or PickleBuffer not in map(type, reduced[1]):
        return reduced
    # A read-only buffer would arrive as bytes, and the receiver could never write to its own copy.
    arguments = tuple(_as_writable(a) if type(a) is PickleBuffer else a for a in reduced[1])
    return reduced[0], arguments, False, None, None, type(array).setflags


def _as_writable(buffer: PickleBuffer) -> PickleBuffer:
    """The same bytes, for the pickler to read."""
    memory = Memory.of(buffer.raw())
    return PickleBuffer(owned_view(memory.pointer, memory.nbytes, memory))


class _Writer:
    """A pickler with multiprocessing's reducers. Making one costs more than most pickles do."""

    __slots__ = ("forking", "numpy", "pickler", "pieces", "registered")

    def __init__(self) -> None:
        self.registered, self.forking = dict(_REGISTERED), dict(_FORKING)
        self.pieces: list[Any] = []
        self.pickler = Pickler(SimpleNamespace(write=self.pieces.append), 5)
        self.numpy = sys.modules.get("numpy")
        ndarray = getattr(self.numpy, "ndarray", None)
        arrays: dict[type, Any] = {ndarray: _reduce_array} if ndarray else {}
        self.pickler.dispatch_table = arrays | self.registered | self.forking


_idle: list[_Writer] = []


def dumps(obj: object) -> tuple[Any, ...]:
    """The pickle, in pieces. A large buffer is a piece of its own, and has not been copied."""
    try:
        writer = _idle.pop()
    except IndexError:
        writer = _Writer()
    if (
        writer.forking != _FORKING
        or writer.registered != _REGISTERED
        or writer.numpy is not sys.modules.get("numpy")
    ):
        writer = _Writer()
    writer.pickler.dump(obj)
    if len(writer.pieces) == 1:
        pieces: tuple[Any, ...] = (writer.pieces.pop(),)
        length = len(pieces[0])
    else:
        pieces = tuple([p if type(p) is bytes else PickleBuffer(p).raw() for p in writer.pieces])
        length = sum([len(p) for p in pieces if type(p) is bytes])
        writer.pieces.clear()
    if length <= _SMALL:
        writer.pickler.clear_memo()
        _idle.append(writer)
    return pieces


class _Reader:
    """A message as a file. Only through readinto() does pickle show the memory that it is about to
    fill, and faulting that in by small pages would cost more than the copy."""

    __slots__ = ("_at", "_data")

    def __init__(self, data: memoryview) -> None:
        self._data, self._at = data, 0

    def _take(self, size: int) -> memoryview:
        first, self._at = self._at, min(self._at + size, len(self._data))
        return self._data[first : self._at]

    def read(self, size: int) -> bytes:
        with self._take(size) as part:
            return part.tobytes()

    def readline(self) -> bytes:
        end = _NEWLINE.search(self._data, self._at)
        return self.read((end.end() if end else len(self._data)) - self._at)

    def readinto(self, fresh: memoryview) -> int:
        with self._take(len(fresh)) as part:
            lib._pyfence_os_expect_filling(ffi.from_buffer(fresh), len(part))
            fresh[: len(part)] = part
            return len(part)


def loads(message: memoryview | bytes) -> Any:
    try:
        # Older protocols have no frames, so they would read from a file opcode by opcode.
        if len(message) < _LARGE or message[:2] not in (b"\x80\x04", b"\x80\x05"):
            return pickle.loads(message)
        with memoryview(message) as data:
            return pickle.load(_Reader(data))
    finally:
        del message  # or a traceback would keep its pin
