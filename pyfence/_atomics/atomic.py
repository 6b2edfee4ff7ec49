"""Atomic words, on their own storage or in a caller's buffer."""

from __future__ import annotations

import sys

from .._core import hook
from .._core.backend import accelerate
from .._core.handle import Word
from .._core.hook import StandIn
from .._core.memory import Memory, whole_number
from .._core.order import ACQUIRE, RELAXED, RELEASE, SEQ_CST, Order
from .scalar import SCALARS, Scalar
from .words import HOT, Words

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any, ClassVar, Generic, Self, TypeVar

    from .._core.types import Buffer, Integer, Real

    T = TypeVar("T", bound=float)  # what a load gives
    V = TypeVar("V", bound=Real)  # what a store takes
else:
    from .words import Generic

    T = V = None


class Atomic(Words[T], Word, Generic[T, V]):
    """The methods of AtomicU64 and its kin."""

    # A usual call, with ints and a fitting order, goes straight to C, for a fifth of the cost. cffi
    # refuses an int that is out of range before it calls. That and all else is left to Words.
    __slots__ = ("_c_load", "_c_store", "_c_updates", "_c_word", "_plain_load")

    _type: ClassVar[Scalar]

    def __init__(self, value: V | int = 0) -> None:
        self._cover_word(Memory.allocate(self._type.size))
        # Not a store(): the model checker refuses those on memory that it cannot follow.
        self._c_word[0] = self._type.operand(value)

    @classmethod
    def nbytes(cls) -> int:
        """The size of the word, which is also the alignment that it needs."""
        return cls._type.size

    @classmethod
    def shared(cls, value: V | int = 0) -> Self:
        """A word that can be passed to other processes, as a multiprocessing.Value can."""
        from .._sync import shared_word  # it stands on this layer, and is slow to import

        first = cls._type.operand(value)
        self = cls.from_buffer(*shared_word())
        self._c_word[0] = first
        return self

    @classmethod
    def from_buffer(cls, buffer: Buffer, offset: Integer = 0) -> Self:
        """The word at `offset` bytes into a contiguous buffer, whose value it keeps.

        The buffer stays alive and cannot be resized until close(). A read-only one can only load.
        """
        if isinstance(buffer, StandIn):
            stand_in: Self = buffer._open(cls, "from_buffer", whole_number(offset, "offset"))
            return stand_in
        size = cls._type.size
        return cls._on(Memory.place(buffer, offset, size, size, cls.__name__, write=False))

    @classmethod
    def from_address(cls, address: Integer, owner: object) -> Self:
        """The word at a raw address, such as pinned memory. `owner` is kept alive until close().

        Nothing can check that the address is mapped: a wrong one crashes the process.
        """
        address, size = whole_number(address, "address"), cls._type.size
        if not 0 < address <= 2 * sys.maxsize or address % size:
            raise ValueError(
                f"{address:#x} is not the address of a {size}-byte aligned word, "
                f"which {cls.__name__} needs"
            )
        return cls._on(Memory(address, size, [(owner,)]))

    @classmethod
    def _on(cls, memory: Memory) -> Self:
        self = cls.__new__(cls)
        self._cover_word(memory)
        return self

    def _cover_word(self, memory: Memory) -> None:
        self._cover(memory, self._type, 1)
        self._c_word: Any = self._lease.state  # type: ignore[union-attr]
        self._plain_load = self._c_word, SEQ_CST
        self._c_updates = {} if memory.readonly else self._type.on_ints()
        self._c_load: Any = self._type.function("load")
        self._c_store: Any = self._c_updates.get("store")

    def _modify(self, operation: str, value: Any, order: Order) -> T:
        if type(value) is int and type(order) is Order and self._c_updates and hook.checker is None:
            try:
                old: T = self._counted(self._c_updates[operation], (self._c_word, value, order))
                return old
            except OverflowError:
                pass
        return self._update(0, operation, value, order)

    @property
    def address(self) -> int:
        """Where the word is, for C code or a device."""
        return int(self._leased().memory.address)

    def _reopen(self) -> tuple[Callable[..., Self], tuple[Any, ...]]:
        return type(self).from_buffer, ()

    def __repr__(self) -> str:
        lease = getattr(self, "_lease", None)
        if lease is None:
            return super().__repr__()
        # Not a load(), which the model checker would take for a step of the program.
        value = self._counted(self._type.function("load"), (lease.state, RELAXED))
        return f"<pyfence.{type(self).__name__} {value} on {lease.memory.address:#x}>"

    def load(self, order: Order = SEQ_CST) -> T:
        """Return the value. `order` is RELAXED, ACQUIRE or SEQ_CST."""
        if self._c_load is not None and hook.checker is None:
            if order is SEQ_CST:
                return self._counted(self._c_load, self._plain_load)  # type: ignore[no-any-return]
            if order is ACQUIRE or order is RELAXED:
                return self._counted(self._c_load, (self._c_word, order))  # type: ignore
        return self._load(0, order)

    def store(self, value: V, order: Order = SEQ_CST) -> None:
        """Set the value. `order` is RELAXED, RELEASE or SEQ_CST."""
        if order is SEQ_CST or order is RELEASE or order is RELAXED:
            if type(value) is int and hook.checker is None:
                try:
                    return self._counted(self._c_store, (self._c_word, value, order))  # type: ignore
                except (OverflowError, TypeError):  # or there is no function to call
                    pass
        self._update(0, "store", value, order)

    def exchange(self, value: V, order: Order = SEQ_CST) -> T:
        """Set the value. Returns the old one."""
        return self._modify("exchange", value, order)

    def compare_exchange(self, expected: V, desired: V, order: Order = SEQ_CST) -> tuple[bool, T]:
        """Store `desired` if the value is `expected`. Returns (whether it did, the value seen).

        It never fails spuriously. Floats compare by their bits. A failure is a load, with the
        acquire half of `order`.
        """
        if type(expected) is int and type(desired) is int and type(order) is Order:
            if self._c_updates and hook.checker is None:
                try:
                    seen = self._counted(
                        self._c_updates["swap"], (self._c_word, expected, desired, order)
                    )
                    return seen == expected, seen
                except OverflowError:
                    pass
        return self._swap(0, expected, desired, order)

    def fetch_add(self, value: V, order: Order = SEQ_CST) -> T:
        """Add `value`; integers wrap. Returns the old value."""
        return self._modify("fetch_add", value, order)

    def fetch_sub(self, value: V, order: Order = SEQ_CST) -> T:
        """Subtract `value`; integers wrap. Returns the old value."""
        return self._modify("fetch_sub", value, order)

    def fetch_and(self, value: V, order: Order = SEQ_CST) -> T:
        """Keep the bits that are set in `value`. Returns the old value."""
        return self._modify("fetch_and", value, order)

    def fetch_or(self, value: V, order: Order = SEQ_CST) -> T:
        """Set the bits that are set in `value`. Returns the old value."""
        return self._modify("fetch_or", value, order)

    def fetch_xor(self, value: V, order: Order = SEQ_CST) -> T:
        """Flip the bits that are set in `value`. Returns the old value."""
        return self._modify("fetch_xor", value, order)

    def fetch_min(self, value: V, order: Order = SEQ_CST) -> T:
        """Keep the smaller of the two; a NaN loses to a number. Returns the old value."""
        return self._modify("fetch_min", value, order)

    def fetch_max(self, value: V, order: Order = SEQ_CST) -> T:
        """Keep the larger of the two; a NaN loses to a number. Returns the old value."""
        return self._modify("fetch_max", value, order)

    def wait(self, old: V, timeout: float | None = None, order: Order = SEQ_CST) -> T:
        """Sleep until the value is not `old`, and return the first other value seen.

        Whoever changes it calls notify_one() or notify_all(), from any process. For 32-bit and
        64-bit words. Raises TimeoutError after `timeout` seconds.
        """
        return self._await(0, old, timeout, order)

    def notify_one(self) -> None:
        """Wake one of those in wait() on this word."""
        self._notify(0, "notify_one")

    def notify_all(self) -> None:
        """Wake all of those in wait() on this word."""
        self._notify(0, "notify_all")


class AtomicU8(Atomic[int, "Integer"]):
    """An atomic 8-bit unsigned integer, on its own storage or, by from_buffer(), in yours."""

    __slots__ = ()
    _type = SCALARS["u8"]


class AtomicU16(Atomic[int, "Integer"]):
    """An atomic 16-bit unsigned integer, on its own storage or, by from_buffer(), in yours."""

    __slots__ = ()
    _type = SCALARS["u16"]


class AtomicU32(Atomic[int, "Integer"]):
    """An atomic 32-bit unsigned integer, on its own storage or, by from_buffer(), in yours."""

    __slots__ = ()
    _type = SCALARS["u32"]


class AtomicU64(Atomic[int, "Integer"]):
    """An atomic 64-bit unsigned integer, on its own storage or, by from_buffer(), in yours."""

    __slots__ = ()
    _type = SCALARS["u64"]


class AtomicI8(Atomic[int, "Integer"]):
    """An atomic 8-bit signed integer, on its own storage or, by from_buffer(), in yours."""

    __slots__ = ()
    _type = SCALARS["i8"]


class AtomicI16(Atomic[int, "Integer"]):
    """An atomic 16-bit signed integer, on its own storage or, by from_buffer(), in yours."""

    __slots__ = ()
    _type = SCALARS["i16"]


class AtomicI32(Atomic[int, "Integer"]):
    """An atomic 32-bit signed integer, on its own storage or, by from_buffer(), in yours."""

    __slots__ = ()
    _type = SCALARS["i32"]


class AtomicI64(Atomic[int, "Integer"]):
    """An atomic 64-bit signed integer, on its own storage or, by from_buffer(), in yours."""

    __slots__ = ()
    _type = SCALARS["i64"]


class AtomicF32(Atomic[float, "Real"]):
    """An atomic 32-bit float, on its own storage or, by from_buffer(), in yours."""

    __slots__ = ()
    _type = SCALARS["f32"]


class AtomicF64(Atomic[float, "Real"]):
    """An atomic 64-bit float, on its own storage or, by from_buffer(), in yours."""

    __slots__ = ()
    _type = SCALARS["f64"]


for _cls in Atomic.__subclasses__():
    _cls.__module__ = "pyfence"
    # What an integer's own fast paths leave goes to those of the floats, which take any type.
    accelerate(_cls, "atomic" if _cls._type.kind == "f" else _cls._type.name, HOT)
