"""numpy's arrays and scalars in a message. Nothing here imports numpy."""

from __future__ import annotations

import sys
from pickle import PickleBuffer
from typing import Any

from .._core.memory import Memory, foundations_of
from .._core.views import owned_view
from .messages import Strided
from .payloads import buffer_for

# What the fast paths know of numpy, as _c/direct/pickled_arrays.c describes it. It only grows.
KNOWN: dict[object, tuple[Any, ...] | None] = {}


def reducers() -> dict[type, Any]:
    """Also fills KNOWN, once the program has imported numpy."""
    numpy: Any = sys.modules.get("numpy")
    if not hasattr(numpy, "ndarray") or not hasattr(numpy, "dtype"):
        return {}
    for dtype in map(numpy.dtype, "?bBhHiIlLqQefdFD"):
        code = int.from_bytes(dtype.str.encode(), "little")
        entry = dtype, dtype.type, numpy.ndarray, code, dtype.itemsize
        for key in code, type(dtype), dtype.type:
            KNOWN.setdefault(key, entry)
    KNOWN.setdefault(numpy.ndarray, None)
    return {numpy.ndarray: _reduce}


def _reduce(array: Any) -> Any:
    """numpy's own way pickles the dtype as an object, which costs more than 100 KiB of data."""
    dtype = array.dtype
    plain = dtype.isbuiltin == 1 and dtype.kind in "biufc" and array.size
    if plain and not array.flags.forc:
        at, keep = array.__array_interface__["data"][0], (array, foundations_of(memoryview(array)))
        items = Strided(at, dtype.itemsize, array.shape, array.strides, keep)
        return type(array), (array.shape, dtype.str, buffer_for(items))
    if plain and array.flags.c_contiguous:
        reduced = type(array), (array.shape, dtype.str, PickleBuffer(array))
    else:
        reduced = array.__reduce_ex__(5)
    # numpy warns of a look at the flag of what broadcast_arrays() returns.
    if not any(type(it) is PickleBuffer and it.raw().readonly for it in reduced[1]):
        return reduced
    # A read-only buffer would arrive as bytes, and the receiver could never write to its own copy.
    arguments = tuple(_as_writable(a) if type(a) is PickleBuffer else a for a in reduced[1])
    return reduced[0], arguments, False, None, None, type(array).setflags


def _as_writable(buffer: PickleBuffer) -> PickleBuffer:
    """The same bytes, for the pickler to read."""
    memory = Memory.of(buffer.raw())
    return PickleBuffer(owned_view(memory.pointer, memory.nbytes, memory))
