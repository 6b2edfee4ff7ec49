"""Atomic access to the items of an array."""

from __future__ import annotations

from .._core.backend import accelerate
from .._core.forward import define
from .._core.hook import StandIn
from .._core.memory import Memory
from .._core.order import SEQ_CST, Order, checked_order
from .scalar import SCALARS, scalar_of
from .words import HOT, Words, position

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any, Self

    from .._core.types import Buffer, Index, Indices, Values
    from .bulk import Updates


class AtomicArray(Words["Any"]):
    """The items of a contiguous buffer, as atomics of the type that its format names.

    Each method is that of AtomicU64 and its kin, with an index first. The index counts items in C
    order, whatever the shape, or is a tuple with one entry for each axis. A negative one counts
    from the end. add_at() and its kin make many updates in one call.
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
            self._cover(memory, scalar, memory.nbytes // scalar.size, memory.shape)
        except (TypeError, ValueError):
            memory.release()
            raise

    def __len__(self) -> int:
        return self._length

    def _axes(self, index: Any) -> tuple[tuple[int, ...], tuple[Any, ...]]:
        """The shape that an index counts in, and its entry for each axis."""
        if not isinstance(index, tuple):
            return (self._length,), (index,)
        if len(index) != len(self._shape):
            raise IndexError(
                f"a tuple needs an entry for each axis of shape {self._shape}, and this has "
                f"{len(index)}; for flat indexes, pass no tuple"
            )
        return (self._shape, index) if index else ((1,), (0,))

    def _at(self, index: Index) -> int:
        if not isinstance(index, tuple):
            return position(index, self._length)
        flat = 0
        for axis, (extent, entry) in enumerate(zip(*self._axes(index), strict=True)):
            flat = flat * extent + position(entry, extent, axis)
        return flat

    @classmethod
    def _within(
        cls,
        buffer: memoryview,
        offset: int,
        name: str,
        length: int,
        shape: tuple[int, ...] | None = None,
    ) -> Self:
        scalar = SCALARS[name]
        self = super().__new__(cls)
        memory = Memory.place(buffer, offset, length * scalar.size, scalar.size, cls.__name__)
        self._cover(memory, scalar, length, (length,) if shape is None else shape)
        return self

    def _reopen(self) -> tuple[Callable[..., Self], tuple[Any, ...]]:
        shape = [] if len(self._shape) == 1 else [self._shape]  # pyfence 0.1.0 takes none
        return type(self)._within, (self._scalar.name, self._length, *shape)

    def _updates(self, operation: str, order: Order, address: int) -> Updates:
        from .bulk import Updates

        self._operand(0, operation)  # which refuses a read-only buffer, or a float's bits
        addresses = range(address, address + self._length * self._scalar.size)
        return Updates(self._scalar, operation, checked_order(order, operation), addresses)

    def _update_at(self, indices: Any, operation: str, values: Any, order: Order) -> None:
        with self._updates(operation, order, self._leased().memory.address) as updates:
            updates.take(*self._axes(indices), values)
            updates.apply(self._counted)

    def load(self, index: Index, order: Order = SEQ_CST) -> Any:
        """Return the value. `order` is RELAXED, ACQUIRE or SEQ_CST."""
        return self._load(self._at(index), order)

    def store(self, index: Index, value: Any, order: Order = SEQ_CST) -> None:
        """Set the value. `order` is RELAXED, RELEASE or SEQ_CST."""
        self._update(self._at(index), "store", value, order)

    def exchange(self, index: Index, value: Any, order: Order = SEQ_CST) -> Any:
        """Set the value. Returns the old one."""
        return self._update(self._at(index), "exchange", value, order)

    def compare_exchange(
        self, index: Index, expected: Any, desired: Any, order: Order = SEQ_CST
    ) -> tuple[bool, Any]:
        """Store `desired` if the value is `expected`. Returns (whether it did, the value seen).

        It never fails spuriously. Floats compare by their bits. A failure is a load, with the
        acquire half of `order`.
        """
        return self._swap(self._at(index), expected, desired, order)

    def fetch_add(self, index: Index, value: Any, order: Order = SEQ_CST) -> Any:
        """Add `value`; integers wrap. Returns the old value."""
        return self._update(self._at(index), "fetch_add", value, order)

    def fetch_sub(self, index: Index, value: Any, order: Order = SEQ_CST) -> Any:
        """Subtract `value`; integers wrap. Returns the old value."""
        return self._update(self._at(index), "fetch_sub", value, order)

    def fetch_and(self, index: Index, value: Any, order: Order = SEQ_CST) -> Any:
        """Keep the bits that are set in `value`. Returns the old value."""
        return self._update(self._at(index), "fetch_and", value, order)

    def fetch_or(self, index: Index, value: Any, order: Order = SEQ_CST) -> Any:
        """Set the bits that are set in `value`. Returns the old value."""
        return self._update(self._at(index), "fetch_or", value, order)

    def fetch_xor(self, index: Index, value: Any, order: Order = SEQ_CST) -> Any:
        """Flip the bits that are set in `value`. Returns the old value."""
        return self._update(self._at(index), "fetch_xor", value, order)

    def fetch_min(self, index: Index, value: Any, order: Order = SEQ_CST) -> Any:
        """Keep the smaller of the two; a NaN loses to a number. Returns the old value."""
        return self._update(self._at(index), "fetch_min", value, order)

    def fetch_max(self, index: Index, value: Any, order: Order = SEQ_CST) -> Any:
        """Keep the larger of the two; a NaN loses to a number. Returns the old value."""
        return self._update(self._at(index), "fetch_max", value, order)

    def add_at(self, indices: Indices, values: Values, order: Order = SEQ_CST) -> None:
        """Like fetch_add() for each index, repeats included, in C and without the GIL.

        `indices` are flat, or a tuple with one array for each axis. `values` broadcast to them. A
        bad index or value is refused before anything changes. The updates come in any order, and
        those of one item may be combined, so a float's rounding can differ.
        """
        self._update_at(indices, "fetch_add", values, order)

    def min_at(self, indices: Indices, values: Values, order: Order = SEQ_CST) -> None:
        """Like add_at(), for fetch_min()."""
        self._update_at(indices, "fetch_min", values, order)

    def max_at(self, indices: Indices, values: Values, order: Order = SEQ_CST) -> None:
        """Like add_at(), for fetch_max()."""
        self._update_at(indices, "fetch_max", values, order)

    def and_at(self, indices: Indices, values: Values, order: Order = SEQ_CST) -> None:
        """Like add_at(), for fetch_and()."""
        self._update_at(indices, "fetch_and", values, order)

    def or_at(self, indices: Indices, values: Values, order: Order = SEQ_CST) -> None:
        """Like add_at(), for fetch_or()."""
        self._update_at(indices, "fetch_or", values, order)

    def xor_at(self, indices: Indices, values: Values, order: Order = SEQ_CST) -> None:
        """Like add_at(), for fetch_xor()."""
        self._update_at(indices, "fetch_xor", values, order)

    def wait(
        self, index: Index, old: Any, timeout: float | None = None, order: Order = SEQ_CST
    ) -> Any:
        """Sleep until the value is not `old`, and return the first other value seen.

        Whoever changes it calls notify_one() or notify_all(), from any process. For 32-bit and
        64-bit words. Raises TimeoutError after `timeout` seconds.
        """
        return self._await(self._at(index), old, timeout, order)

    def notify_one(self, index: Index) -> None:
        """Wake one of those in wait() on this word."""
        self._notify(self._at(index), "notify_one")

    def notify_all(self, index: Index) -> None:
        """Wake all of those in wait() on this word."""
        self._notify(self._at(index), "notify_all")


accelerate(AtomicArray, "array", HOT)
accelerate(AtomicArray, "bulk", "add_at min_at max_at and_at or_at xor_at")
define(globals())
