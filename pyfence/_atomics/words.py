"""Atomic operations through cffi, for one word or an array of them."""

from __future__ import annotations

from .._core.backend import ffi
from .._core.handle import Handle
from .._core.memory import whole_number
from .._core.order import checked_order
from .._core.timeout import Deadline
from .scalar import SCALARS

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any, Generic, TypeVar

    from .._core.memory import Memory
    from .._core.order import Order
    from .scalar import Scalar

    T = TypeVar("T")
else:
    T = None

    class Generic:
        """Stands in for typing's, which is slow to import."""

        __slots__ = ()

        def __class_getitem__(cls, item):
            return cls


HOT = (
    "load store exchange compare_exchange "
    "fetch_add fetch_sub fetch_and fetch_or fetch_xor fetch_min fetch_max"
)


def position(index: Any, extent: int, axis: int | None = None) -> int:
    """An index that may count from the end, as one that does not."""
    number = whole_number(index, "index")
    if not -extent <= number < extent:
        where = "" if axis is None else f" on axis {axis}"
        raise IndexError(f"index {number} is out of range for {extent} items{where}")
    return number % extent


class Words(Handle, Generic[T]):
    """The base of the atomics. Its methods take an index that has been checked."""

    __slots__ = ("_length", "_readonly", "_scalar", "_shape")

    def _cover(
        self, memory: Memory, scalar: Scalar, length: int = 1, shape: tuple[int, ...] = ()
    ) -> None:
        words = ffi.cast(f"{scalar.ctype} *", memory.address)
        self._adopt(memory, words, length, list(SCALARS).index(scalar.name), shape)
        self._scalar = scalar
        self._length, self._shape = length, shape
        self._readonly = memory.readonly

    def _on_word(self, index: int, scalar: Scalar, operation: str, *arguments: Any) -> Any:
        word = ffi.cast(f"{scalar.ctype} *", self._leased().state + index)
        return self._counted(scalar.function(operation), (word, *arguments))

    def _load(self, index: int, order: Order) -> T:
        value: T = self._on_word(index, self._scalar, "load", checked_order(order, "load"))
        return value

    def _operand(self, value: Any, operation: str) -> int | float:
        if self._readonly:
            raise TypeError(
                f"the buffer is read-only, so {operation} cannot write; only load works"
            )
        return self._scalar.operand(value, operation)

    def _update(self, index: int, operation: str, value: Any, order: Order) -> T:
        operand = self._operand(value, operation)
        order = checked_order(order, operation)
        old: T = self._on_word(index, self._scalar, operation, operand, order)
        return old

    def _swap(self, index: int, expected: Any, desired: Any, order: Order) -> tuple[bool, T]:
        operation = "compare_exchange"
        seen = ffi.new(f"{self._scalar.ctype} *", self._operand(expected, operation))
        operand = self._operand(desired, operation)
        order = checked_order(order, operation)
        return self._on_word(index, self._scalar, operation, seen, operand, order), seen[0]

    def _await(self, index: int, old: Any, timeout: float | None, order: Order) -> T:
        unsigned = self._scalar.waitable()
        bits = self._scalar.reinterpret(self._scalar.operand(old, "wait"), unsigned)
        order = checked_order(order, "wait")
        deadline = Deadline(timeout)
        seen = ffi.new(f"{unsigned.ctype} *")
        while self._on_word(index, unsigned, "wait", bits, seen, part := deadline.next_ns(), order):
            if not part:
                raise deadline.error(f"the value did not change from {old}")
        value: T = unsigned.reinterpret(seen[0], self._scalar)
        return value

    def _notify(self, index: int, operation: str) -> None:
        self._on_word(index, self._scalar.waitable(), operation)
