"""Owning a handle of the C library."""

import ctypes
from collections.abc import Callable
from functools import partial
from itertools import repeat
from typing import Any, ClassVar, Self
from weakref import ref

from .._core.backend import REFCOUNTED, ffi

_kept: dict[object, tuple[ref[Any], object]] = {}
if REFCOUNTED:
    ctypes.pythonapi.Py_IncRef(ctypes.py_object(_kept))  # not even shutdown may collect it


class OwnedPointer:
    """Calls `_FREE`, a C function, once neither this object nor its `pointer` is in use.

    The collector finalises a whole cycle in no order, while its `__del__` methods can still use the
    handle. It clears references only after that. So the finaliser is kept out of its sight, until
    the plain `pointer` goes.
    """

    __slots__ = ("_finaliser", "pointer")

    _TYPE: ClassVar[str]
    _FREE: ClassVar[Any]

    @classmethod
    def made_by(
        cls, function: Callable[..., int], *arguments: Any, count: int = 1
    ) -> tuple[int, list[Self]]:
        """The status of a C call, and the handles that it has set its first arguments to."""
        places = ffi.new(f"{cls._TYPE} *[]", count)
        # Lazy and all in C, so that Ctrl-C cannot come between a handle and its finaliser.
        finalisers = map(ffi.gc, filter(None, places), repeat(cls._FREE))
        try:
            status = function(*[places + i for i in range(count)], *arguments)
        except BaseException:
            list(finalisers)  # which frees them
            raise
        return status, [cls(finaliser) for finaliser in list(finalisers)]

    def __init__(self, finaliser: Any) -> None:
        self._finaliser = finaliser
        self.pointer = ffi.cast(ffi.typeof(finaliser), finaliser)
        key = object()  # pointers compare by address, and a freed one's is soon used again
        _kept[key] = ref(self.pointer, partial(_kept.pop, key)), self._finaliser

    def detach(self) -> Any:
        """The pointer, which the caller must now free."""
        ffi.gc(self._finaliser, None)
        return self.pointer
