"""Objects to messages and back. A message is a plain pickle of protocol 5.

The direct backend writes and reads the pickles of small built-in values itself: see pickles.c.
"""

from __future__ import annotations

import copyreg
import pickle
import re
import sys
from collections.abc import Callable
from multiprocessing.reduction import ForkingPickler
from pickle import PickleBuffer, Pickler
from types import SimpleNamespace
from typing import Any

from .._core.backend import ffi, lib
from . import arrays, payloads
from .shared_arrays import Carrying, noting
from .tensors import Reducers

_LARGE = lib._PYFENCE_WORTH_HUGE_PAGES
_NEWLINE = re.compile(b"\n")
REGISTERED = copyreg.dispatch_table
FORKING: dict[type, Any] = ForkingPickler._extra_reducers  # type: ignore[attr-defined]
_SMALL = 16384  # after a longer pickle the memo is large, and slow to clear ever after


class _Writer:
    """A pickler with multiprocessing's reducers. Making one costs more than most pickles do."""

    __slots__ = ("forking", "memories", "numpy", "pickler", "pieces", "registered", "written_to")

    def __init__(self) -> None:
        self.registered, self.forking = dict(REGISTERED), dict(FORKING)
        self.pieces: list[Any] = []
        self.pickler = Pickler(SimpleNamespace(write=self.pieces.append), 5)
        self.numpy = sys.modules.get("numpy")
        self.written_to: set[PickleBuffer] = set()  # whose users have no read-only form
        self.memories: list[Any] = []  # of the shared arrays in the message
        table = arrays.reducers() | noting(self.memories) | self.registered | self.forking
        torch = sys.modules.get("torch")  # importing it adds to FORKING
        if getattr(torch, "Tensor", None) in table:
            table = Reducers(table, torch, self.written_to)
        self.pickler.dispatch_table = table


_idle: list[_Writer] = []


def dumps(obj: object) -> tuple[Any, ...]:
    """The pickle, in pieces. A large buffer is a piece of its own, and has not been copied."""
    try:
        writer = _idle.pop()
    except IndexError:
        writer = _Writer()
    if (
        writer.forking != FORKING
        or writer.registered != REGISTERED
        or writer.numpy is not sys.modules.get("numpy")
    ):
        writer = _Writer()
    try:
        writer.pickler.dump(obj)
    except BaseException:
        for memory in writer.memories:
            memory.expect_receivers(-1)
        raise
    if len(writer.pieces) == 1:
        pieces: tuple[Any, ...] = (writer.pieces.pop(),)
        length = len(pieces[0])
    else:
        pieces = tuple(payloads.linked(writer.pieces, writer.written_to))
        length = sum([len(p) for p in pieces if type(p) is bytes])
        writer.pieces.clear()
    if writer.memories:
        pieces = Carrying(pieces)
        pieces.memories = writer.memories.copy()
        writer.memories.clear()
    if length <= _SMALL:
        writer.pickler.clear_memo()
        writer.written_to.clear()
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
        if not arrays.KNOWN and "numpy" in sys.modules:
            arrays.reducers()


def loads_in_place(message: memoryview | bytes) -> Any:
    """Large arrays and tensors are views of the message."""
    try:
        if isinstance(message, bytes) or not payloads.has_links(message):
            return loads(message)
        text, buffers = payloads.split(message)
        return pickle.loads(text, buffers=buffers)
    finally:
        message, buffers = b"", []  # likewise


def loader(copy: bool) -> Callable[[memoryview | bytes], Any]:
    return loads if copy else loads_in_place
