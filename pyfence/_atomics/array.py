"""Atomic access to the items of an array."""

from __future__ import annotations

from .._core.backend import accelerate
from .._core.hook import StandIn
from .._core.memory import Memory, whole_number
from .._core.order import SEQ_CST, Order
from .scalar import SCALARS, scalar_of
from .words import HOT, Words

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any, Self

    from .._core.types import Buffer, Integer


class AtomicArray(Words["Any"]):
    """The items of a contiguous buffer, as atomics of the type that its format names.

    Each method is that of AtomicU64 and its kin, with an index first. The index counts items in C
    order, whatever the shape, and from the end if it is negative.
    """

    __module__ = "pyfence"
    __slots__ = ()

    def __new__(cls, buffer: Buffer) -> Self:
        if isinstance(buffer, StandIn):
            stand_in: Self = buffer._open(cls, "AtomicArray", 0)
            return stand_in
        return super().__new__(cls)

    def __init__(self, buffer: Buffer) -> None:
        memory = Memory.of(buffer)
        try:
            scalar = scalar_of(memory.format)
            if memory.nbytes and memory.address % scalar.size:
                raise ValueError(
                    f"the buffer's items are not {scalar.size}-byte aligned, which atomics need; "
                    f"start it at a multiple of {scalar.size}"
                )
            self._cover(memory, scalar, memory.nbytes // scalar.size)
        except (TypeError, ValueError):
            memory.release()
            raise

    def __len__(self) -> int:
        return self._length

    def _at(self, index: Integer) -> int:
        index = whole_number(index, "index")
        if not -self._length <= index < self._length:
            raise IndexError(f"index {index} is out of range for {self._length} items")
        return index % self._length

    @classmethod
    def _within(cls, buffer: memoryview, offset: int, name: str, length: int) -> Self:
        scalar = SCALARS[name]
        self = super().__new__(cls)
        memory = Memory.place(buffer, offset, length * scalar.size, scalar.size, cls.__name__)
        self._cover(memory, scalar, length)
        return self

    def _reopen(self) -> tuple[Callable[..., Self], tuple[Any, ...]]:
        return type(self)._within, (self._scalar.name, self._length)

    def load(self, index: Integer, order: Order = SEQ_CST) -> Any:
        """Return the value. `order` is RELAXED, ACQUIRE or SEQ_CST."""
        return self._load(self._at(index), order)

    def store(self, index: Integer, value: Any, order: Order = SEQ_CST) -> None:
        """Set the value. `order` is RELAXED, RELEASE or SEQ_CST."""
        self._update(self._at(index), "store", value, order)

    def exchange(self, index: Integer, value: Any, order: Order = SEQ_CST) -> Any:
        """Set the value. Returns the old one."""
        return self._update(self._at(index), "exchange", value, order)

    def compare_exchange(
        self, index: Integer, expected: Any, desired: Any, order: Order = SEQ_CST
    ) -> tuple[bool, Any]:
        """Store `desired` if the value is `expected`. Returns (whether it did, the value seen).

        It never fails spuriously. Floats compare by their bits. A failure is a load, with the
        acquire half of `order`.
        """
        return self._swap(self._at(index), expected, desired, order)

    def fetch_add(self, index: Integer, value: Any, order: Order = SEQ_CST) -> Any:
        """Add `value`; integers wrap. Returns the old value."""
        return self._update(self._at(index), "fetch_add", value, order)

    def fetch_sub(self, index: Integer, value: Any, order: Order = SEQ_CST) -> Any:
        """Subtract `value`; integers wrap. Returns the old value."""
        return self._update(self._at(index), "fetch_sub", value, order)

    def fetch_and(self, index: Integer, value: Any, order: Order = SEQ_CST) -> Any:
        """Keep the bits that are set in `value`. Returns the old value."""
        return self._update(self._at(index), "fetch_and", value, order)

    def fetch_or(self, index: Integer, value: Any, order: Order = SEQ_CST) -> Any:
        """Set the bits that are set in `value`. Returns the old value."""
        return self._update(self._at(index), "fetch_or", value, order)

    def fetch_xor(self, index: Integer, value: Any, order: Order = SEQ_CST) -> Any:
        """Flip the bits that are set in `value`. Returns the old value."""
        return self._update(self._at(index), "fetch_xor", value, order)

    def fetch_min(self, index: Integer, value: Any, order: Order = SEQ_CST) -> Any:
        """Keep the smaller of the two; a NaN loses to a number. Returns the old value."""
        return self._update(self._at(index), "fetch_min", value, order)

    def fetch_max(self, index: Integer, value: Any, order: Order = SEQ_CST) -> Any:
        """Keep the larger of the two; a NaN loses to a number. Returns the old value."""
        return self._update(self._at(index), "fetch_max", value, order)

    def wait(
        self, index: Integer, old: Any, timeout: float | None = None, order: Order = SEQ_CST
    ) -> Any:
        """Sleep until the value is not `old`, and return the first other value seen.

        Whoever changes it calls notify_one() or notify_all(), from any process. For 32-bit and
        64-bit words. Raises TimeoutError after `timeout` seconds.
        """
        return self._await(self._at(index), old, timeout, order)

    def notify_one(self, index: Integer) -> None:
        """Wake one of those in wait() on this word."""
        self._notify(self._at(index), "notify_one")

    def notify_all(self, index: Integer) -> None:
        """Wake all of those in wait() on this word."""
        self._notify(self._at(index), "notify_all")


accelerate(AtomicArray, "array", HOT)
