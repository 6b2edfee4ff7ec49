"""The arguments of add_at() and its kin, checked and broadcast for _c/bulk.c."""

from __future__ import annotations

import math
from array import array
from collections.abc import Sequence
from itertools import zip_longest
from typing import Any, NamedTuple, NoReturn, Self

from .._core.backend import ffi, lib
from .._core.memory import first_item, foundations_of, release_all, view_of
from .scalar import SCALARS, Scalar, scalar_of
from .words import position

_OPERATIONS = ("fetch_add", "fetch_min", "fetch_max", "fetch_and", "fetch_or", "fetch_xor")
_NUMBERS = {scalar: number for number, scalar in enumerate(SCALARS.values())}
_MOST = 1 << 62
_PART: int = lib._PYFENCE_BULK_PART


class _Operand(NamedTuple):
    address: int
    scalar: Scalar
    shape: tuple[int, ...]
    strides: tuple[int, ...]

    def overlaps(self, addresses: range) -> bool:
        spans = [(n - 1) * step for n, step in zip(self.shape, self.strides, strict=True)]
        first = self.address + sum(span for span in spans if span < 0)
        end = first + sum(map(abs, spans)) + self.scalar.size
        return first < addresses.stop and addresses.start < end

    def axes(self, shape: Sequence[int]) -> tuple[list[int], list[int]]:
        """Its shape and strides once it is broadcast to `shape`, in as few axes as will do."""
        extents, strides = [1], [0]
        own = zip(self.shape[::-1], self.strides[::-1], strict=True)
        for extent, (has, stride) in zip_longest(shape[::-1], own, fillvalue=(1, 0)):
            assert isinstance(extent, int)
            stride = stride if has > 1 else 0
            if extents[0] == 1:
                extents[0], strides[0] = extent, stride
            elif extent == 1 or stride == extents[0] * strides[0]:
                extents[0] *= extent
            else:
                extents.insert(0, extent)
                strides.insert(0, stride)
        return extents, strides


def _broadcast(shapes: Sequence[tuple[int, ...]]) -> tuple[int, ...] | None:
    axes = [set(sizes) - {1} for sizes in zip_longest(*(s[::-1] for s in shapes), fillvalue=1)]
    if any(len(sizes) > 1 for sizes in axes):
        return None
    return tuple(max(sizes, default=1) for sizes in reversed(axes))


class Updates:
    """A pyfence_bulk. It holds the operands until the end of a `with` block."""

    __slots__ = ("_addresses", "_held", "_operation", "_scalar", "_shape", "c", "count")

    def __init__(self, scalar: Scalar, operation: str, order: int, addresses: range) -> None:
        """`addresses` are those of the array."""
        self._scalar, self._operation, self._addresses = scalar, operation, addresses
        self._held: list[Any] = []
        self.c = c = ffi.new("pyfence_bulk *")
        c.items, c.scalar = ffi.cast("void *", addresses.start), _NUMBERS[scalar]
        c.operation, c.order = _OPERATIONS.index(operation), order

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        release_all(self._held)

    def take(self, shape: tuple[int, ...], indices: Any, values: Any) -> None:
        """`indices` has an entry for each axis of `shape`."""
        self._shape = shape
        indexes = [self._indexes(each, axis) for axis, each in enumerate(indices)]
        operands = [*indexes, self._values(values)]
        shapes = [each.shape for each in operands]
        if (whole := _broadcast(shapes[:-1])) is None:
            raise IndexError(f"indices of shapes {shapes[:-1]} do not broadcast together")
        if _broadcast([whole, shapes[-1]]) != whole:
            raise ValueError(
                f"values of shape {shapes[-1]} do not broadcast to the indices' shape {whole}; "
                "pass one value, or one for each index"
            )
        self.count = math.prod(whole)
        if self.count > _MOST:
            raise ValueError(f"the indices make {self.count} updates; pass {_MOST} at most")
        *described, self.c.values = [self._described(each, whole) for each in operands]
        self.c.ndim, self.c.shape = len(shape), self._new("uint64_t[]", shape)
        self.c.indexes = self._new("pyfence_bulk_operand[]", described)

    def _new(self, ctype: str, items: Sequence[Any]) -> Any:
        self._held.append(made := ffi.new(ctype, items))
        return made

    def _described(self, operand: _Operand, shape: tuple[int, ...]) -> tuple[Any, ...]:
        extents, strides = operand.axes(shape)
        axes = self._new("uint64_t[]", extents), self._new("int64_t[]", strides)
        return ffi.cast("char *", operand.address), _NUMBERS[operand.scalar], len(extents), *axes

    def _position(self, index: Any, axis: int) -> int:
        return position(index, self._shape[axis], axis if len(self._shape) > 1 else None)

    def _indexes(self, given: Any, axis: int) -> _Operand:
        view = self._view(given, "indices")
        if view is not None and view.format == "?":
            _refuse_mask()
        if view is None:
            one = not isinstance(given, Sequence)
            numbers = [given] if one else _flat(given, "indices")
            if bool in map(type, numbers):
                _refuse_mask()
            return self._packed([self._position(n, axis) for n in numbers], SCALARS["u64"], one)
        operand = self._operand(given, view, "indices")
        if operand.scalar.kind == "f" and view.nbytes:
            raise TypeError("indices must be integers, not floats; convert them with astype()")
        return operand

    def _values(self, given: Any) -> _Operand:
        scalar, operation = self._scalar, self._operation
        view = self._view(given, "values")
        if view is None:
            one = not isinstance(given, Sequence)
            numbers = [given] if one else _flat(given, "values")
            return self._packed([scalar.operand(n, operation) for n in numbers], scalar, one)
        operand = self._operand(given, view, "values")
        if operand.scalar.kind == "f" != scalar.kind and view.nbytes:
            raise TypeError(
                f"values for {scalar.name} must be integers; convert them with astype()"
            )
        return operand

    def _view(self, given: Any, name: str) -> memoryview | None:
        """None unless it is a buffer, or can give one as a tensor can."""
        if type(given) in (int, float, list):
            return None
        try:
            memoryview(given).release()
        except TypeError:
            if not hasattr(given, "__array__"):
                return None
            given = given.__array__()
        self._held.append(view := view_of(given, name))
        self._held += foundations_of(view)
        return view

    def _operand(self, given: Any, view: memoryview, name: str) -> _Operand:
        try:
            scalar = SCALARS["u8"] if view.format == "?" else scalar_of(view.format)
        except TypeError:
            raise TypeError(
                f"{name} have the format {view.format!r}, and not that of integers, float32 or "
                "float64 in this machine's byte order; convert them with astype()"
            ) from None
        address = int(ffi.cast("uintptr_t", first_item(given, view, name))) if view.nbytes else 0
        operand = _Operand(address, scalar, view.shape or (), view.strides or ())
        if not view.nbytes or not operand.overlaps(self._addresses):
            return operand
        # The updates would change it while it is read.
        self._held.append(copy := memoryview(view.tobytes()).cast(scalar.code, operand.shape))
        return self._operand(copy, copy, name)

    def _packed(self, numbers: list[Any], scalar: Scalar, one: bool) -> _Operand:
        self._held.append(items := array(scalar.code, numbers))
        axes = ((), ()) if one else ((len(items),), (scalar.size,))
        return _Operand(items.buffer_info()[0], scalar, *axes)

    def _refuse(self) -> NoReturn:
        """With the error that a single call has for the same number."""
        c = self.c
        source = list(SCALARS.values())[(c.values if c.axis < 0 else c.indexes[c.axis]).scalar]
        number = getattr(c.number, source.kind)
        if c.axis < 0:
            self._scalar.operand(number, self._operation)
        self._position(number, c.axis)
        raise AssertionError(f"C has refused {number}")

    def _each_part(self, call: Any, function: Any) -> None:
        for first in range(0, self.count, _PART):
            if not call(function, (self.c, first, min(self.count - first, _PART))):
                self._refuse()

    def apply(self, call: Any) -> None:
        """`call` makes a C call, if the array is still open."""
        if self.count > _PART:
            self._each_part(call, lib._pyfence_bulk_check)
        self._each_part(call, lib._pyfence_bulk_apply)

    def listed(self) -> list[tuple[int, int | float]]:
        """Each flat index with its value, for the checker."""
        pairs = []
        for first in range(self.count):
            if not lib._pyfence_bulk_check(self.c, first, 1):
                self._refuse()
            pairs.append((self.c.index, getattr(self.c.number, self._scalar.kind)))
        return pairs


def _flat(given: Sequence[Any], name: str) -> list[Any]:
    numbers = list(given)
    if numbers and (isinstance(numbers[0], list | tuple) or getattr(numbers[0], "shape", None)):
        raise TypeError(
            f"{name} are nested; pass an array, or for the indices of each axis a tuple of them"
        )
    return numbers


def _refuse_mask() -> NoReturn:
    raise TypeError("indices must be integers, not booleans; for a mask, pass np.nonzero(mask)")
