"""Describes a caller's array to the C that sends or fills its rows."""

from __future__ import annotations

from math import prod

from .._core.backend import ffi, lib
from .._core.memory import first_item, foundations_of, release_all, view_of

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any, Self


def _view_of_any_dtype(array: Any, name: str, write: bool) -> memoryview:
    """numpy exports no buffer of times, or of strings that it keeps elsewhere."""
    try:
        return view_of(array, name, write)
    except ValueError:
        dtype = getattr(array, "dtype", None)
        if not hasattr(dtype, "hasobject"):
            raise
    if array.dtype.hasobject:
        raise TypeError(f"{name} holds Python objects; use an array of numbers or bytes")
    return view_of(array.view(f"V{array.itemsize}"), name, write)


class Rows:
    """Holds an array in place until the end of its `with` block, and fills in a pyfence_rows."""

    __slots__ = ("_held", "has_gaps", "size")

    def __init__(self, array: Any, name: str, rows: Any, write: bool = False) -> None:
        view = _view_of_any_dtype(array, name, write)
        self._held: list[Any] = [view]
        try:
            self._describe(array, view, name, rows, write)
        except BaseException:
            release_all(self._held)
            raise

    def _describe(self, array: Any, view: memoryview, name: str, rows: Any, write: bool) -> None:
        if not view.shape or not view.strides:
            raise ValueError(f"{name} has no axes, so no rows; use reshape(1) for a single item")
        if write and view.nbytes and _overlaps_itself(view.itemsize, view.shape, view.strides):
            raise ValueError(f"the items of {name} overlap one another; give each its own memory")
        (count, *shape), (stride, *strides) = view.shape, view.strides
        axes = ffi.new("uint64_t[]", shape), ffi.new("int64_t[]", strides)
        self._held += *foundations_of(view), axes
        first = first_item(array, view, name) if view.nbytes else axes[0]
        address = ffi.cast("void *", first)  # an export of cffi's would outlive the block
        self.size: int = view.itemsize * prod(shape)
        rows.first = address, view.itemsize, len(shape), *axes
        rows.stride, rows.count = stride if self.size else 0, count
        self.has_gaps: bool = not lib._pyfence_rows_are_packed(rows)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        release_all(self._held)


def _overlaps_itself(itemsize: int, shape: tuple[int, ...], strides: tuple[int, ...]) -> bool:
    """Whether the items along the axes of the shortest steps have more bytes than they span."""
    nbytes = span = itemsize
    for step, length in sorted(zip(map(abs, strides), shape, strict=True)):
        nbytes, span = nbytes * length, span + (length - 1) * step
        if nbytes > span:
            return True
    return False
