"""Owning a handle of the C library."""

import ctypes
from collections.abc import Callable
from functools import partial
from typing import Any
from weakref import ref

from .._core.backend import REFCOUNTED, ffi

_kept: dict[object, tuple[ref[Any], object]] = {}
if REFCOUNTED:
    ctypes.pythonapi.Py_IncRef(ctypes.py_object(_kept))  # not even shutdown may collect it


class OwnedPointer:
    """Calls `free`, a C function, once neither this object nor its `pointer` is in use.

    The collector finalises a whole cycle in no order, while its `__del__` methods can still use the
    handle. It clears references only after that. So the finaliser is kept out of its sight, until
    the plain `pointer` goes.
    """

    __slots__ = ("_finaliser", "pointer")

    def __init__(self, pointer: Any, free: Callable[[Any], None]) -> None:
        self._finaliser = ffi.gc(pointer, free)
        self.pointer = ffi.cast(ffi.typeof(pointer), pointer)
        key = object()  # pointers compare by address, and a freed one's is soon used again
        _kept[key] = ref(self.pointer, partial(_kept.pop, key)), self._finaliser

    def detach(self) -> Any:
        """The pointer, which the caller must now free."""
        ffi.gc(self._finaliser, None)
        return self.pointer
