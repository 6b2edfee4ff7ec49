"""Owning a handle of the C library."""

import ctypes
from collections.abc import Callable
from typing import Any
from weakref import ref

from .._core.backend import REFCOUNTED, ffi

_kept: dict[ref[Any], object] = {}
if REFCOUNTED:
    ctypes.pythonapi.Py_IncRef(ctypes.py_object(_kept))  # not even shutdown may collect it


def anchor_for(thing: object, anchor: Any = None) -> Any:
    """An object that keeps `thing` alive, out of the cycle collector's sight.

    The collector finalises a whole cycle in no order, while its `__del__` methods can still use
    `thing`. It clears references only after that. An `anchor` that is given must be plain cdata.
    """
    anchor = ffi.new("char *") if anchor is None else anchor
    _kept[ref(anchor, _kept.pop)] = thing
    return anchor


class Owner:
    """Calls `free`, a C function, once neither this object nor its `pointer` is in use."""

    __slots__ = ("_finaliser", "pointer")

    def __init__(self, pointer: Any, free: Callable[[Any], None]) -> None:
        kind = ffi.typeof(pointer)
        self._finaliser = ffi.gc(pointer, free)
        self.pointer = anchor_for(self._finaliser, ffi.cast(kind, pointer))

    def detach(self) -> Any:
        """The pointer, which the caller must now free."""
        ffi.gc(self._finaliser, None)
        return self.pointer
