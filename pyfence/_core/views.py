"""Views of raw memory that keep other objects alive."""

import ctypes
from functools import lru_cache
from typing import Any

from .backend import ffi


@lru_cache(maxsize=256)
def _array_type(size: int) -> Any:
    return ctypes.c_ubyte * size


def owned_view(pointer: Any, size: int, *keep: object) -> memoryview:
    """A writable view whose owner, `.obj`, holds `keep` for as long as the bytes can be read.

    A cffi destructor would not do: the collector runs it before the `__del__` methods in the same
    cycle, which can still reach the view. Attributes are cleared after those.
    """
    owner = _array_type(size).from_address(int(ffi.cast("uintptr_t", pointer)))
    owner.keep = keep
    return memoryview(owner).cast("B")


def release_view(view: memoryview | None) -> None:
    try:
        if view is not None:
            view.release()
    except BufferError:
        pass  # whoever has the export keeps the owner, and so the pin
