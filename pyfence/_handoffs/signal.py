"""Put-with-signal: data, and then a flag."""

from __future__ import annotations

from typing import TYPE_CHECKING, Literal, Self

from .._atomics.scalar import SCALARS
from .._core.backend import accelerate, fast, ffi, lib
from .._core.forward import define
from .._core.handle import Word
from .._core.hook import StandIn
from .._core.memory import Memory, view_of, whole_number
from .._core.timeout import Deadline
from .layout import Layout

if TYPE_CHECKING:
    from .._core.types import Buffer, Integer

Comparison = Literal["==", "!=", ">", ">=", "<", "<="]
Op = Literal["set", "add"]

_U64 = SCALARS["u64"]
_OPS = {"set": lib.PYFENCE_SIGNAL_SET, "add": lib.PYFENCE_SIGNAL_ADD}
_COMPARISONS = {
    "==": lib.PYFENCE_CMP_EQ,
    "!=": lib.PYFENCE_CMP_NE,
    ">": lib.PYFENCE_CMP_GT,
    ">=": lib.PYFENCE_CMP_GE,
    "<": lib.PYFENCE_CMP_LT,
    "<=": lib.PYFENCE_CMP_LE,
}


def _choice(value: object, name: str, choices: dict[str, int]) -> int:
    if isinstance(value, str) and value in choices:
        return choices[value]
    error = ValueError if isinstance(value, str) else TypeError
    raise error(f"{name} is {value!r}; use one of {', '.join(map(repr, choices))}")


def checked_update(value: Integer, op: str) -> tuple[int, int]:
    """A signal's operand and operation, as C takes them."""
    code = _choice(op, "op", _OPS)
    return int(_U64.operand(value, "fetch_add" if op == "add" else "set")), code


def checked_condition(comparison: str, value: Integer) -> tuple[int, int]:
    """A comparison and its operand, as C takes them."""
    return _choice(comparison, "comparison", _COMPARISONS), int(_U64.operand(value, "wait_until"))


class Signal(Layout, Word):
    """An unsigned 64-bit flag, starting at 0. Whoever sees an update sees what was written before.

    Signal() has its own storage, for threads; create() and attach() put one in shared memory.
    """

    __module__ = "pyfence"
    __slots__ = ()

    def __init__(self, *, sleep: bool = True) -> None:
        self._create(Memory.allocate(self.nbytes()), sleep)

    @staticmethod
    def nbytes() -> int:
        """The room in a buffer that a Signal needs."""
        return int(lib.PYFENCE_SIGNAL_NBYTES)

    @classmethod
    def create(cls, buffer: Buffer, offset: Integer = 0, *, sleep: bool = True) -> Self:
        """Make a Signal at `offset` in a buffer.

        Use sleep=False if a GPU will update it: a GPU cannot wake a sleeper, so waits must poll.
        """
        if isinstance(buffer, StandIn):
            stand_in: Self = buffer._open(
                cls, "create", whole_number(offset, "offset"), sleep=sleep
            )
            return stand_in
        return cls._place(buffer, offset, cls.nbytes(), lambda new, at: new._create(at, sleep))

    @classmethod
    def _least_nbytes(cls) -> int:
        return cls.nbytes()

    def _create(self, memory: Memory, sleep: bool) -> None:
        flags = 0 if sleep else lib.PYFENCE_POLL
        self._check(self._set_up(memory, "pyfence_signal *", lib.pyfence_signal_create, flags))

    def _attach(self, memory: Memory) -> int:
        return self._set_up(memory, "pyfence_signal *", lib.pyfence_signal_attach)

    @property
    def address(self) -> int:
        """Where the 64-bit value is, for C code or a device."""
        return int(ffi.cast("uintptr_t", self._call(lib.pyfence_signal_address)))

    def load(self) -> int:
        """Return the value. It is an acquire: data put before that value can now be read."""
        value = ffi.new("uint64_t *")
        self._check(self._call(lib.pyfence_signal_load, value))
        return int(value[0])

    def set(self, value: Integer) -> None:
        """Set the value, publishing all that was written before, and wake those who wait."""
        self._check(self._call(lib.pyfence_signal_update, *checked_update(value, "set")))

    def add(self, value: Integer) -> None:
        """Like set(), but add to the value, which wraps. Use this with several writers."""
        self._check(self._call(lib.pyfence_signal_update, *checked_update(value, "add")))

    def wait_until(
        self, comparison: Comparison, value: Integer, timeout: float | None = None
    ) -> int:
        """Wait until `signal <comparison> value`, and return the value that satisfied it.

        The comparison is one of == != > >= < <=. Raises TimeoutError after `timeout` seconds.
        """
        condition = checked_condition(comparison, value)
        deadline = Deadline(timeout)
        seen = ffi.new("uint64_t *")
        status = self._wait(deadline, lib.pyfence_signal_wait_until, *condition, seen)
        if status == lib.PYFENCE_TIMEOUT:
            raise deadline.error(f"the Signal, now {seen[0]}, did not become {comparison} {value}")
        self._check(status)
        return int(seen[0])


def _contiguous(buffer: Buffer, name: str) -> Memory:
    view = view_of(buffer, name, write=name == "dest")
    return Memory._of_view(view, name, "use CopyEngine.put_signal(), which takes any strides")


def put_signal(dest: Buffer, src: Buffer, signal: Signal, value: Integer, op: Op = "set") -> None:
    """Copy `src` to `dest`, and then set `signal` to `value` or, with op="add", add to it.

    Whoever sees the update sees the data. The buffers are contiguous and equally long, and `dest`
    overlaps neither `src` nor the signal; otherwise nothing is written.
    """
    if isinstance(signal, StandIn):
        signal._put(dest, src, checked_update(value, op)[0], op)
        return
    if not isinstance(signal, Signal):
        raise TypeError(f"signal is {type(signal).__name__}; pass a pyfence.Signal")
    update = checked_update(value, op)
    with _contiguous(dest, "dest") as to, _contiguous(src, "src") as source:
        if to.nbytes != source.nbytes:
            raise ValueError(
                f"dest has {to.nbytes} bytes and src has {source.nbytes}; slice them to one size"
            )
        put = lib.pyfence_signal_put
        status = signal._call(put, to.pointer, source.pointer, to.nbytes, *update)
        if status == lib.PYFENCE_INVALID:
            if abs(to.address - source.address) < to.nbytes:
                raise ValueError("dest and src overlap; copy src first, or use separate memory")
            raise ValueError("the signal lies inside dest; place it outside")
        signal._check(status)


accelerate(Signal, "signal", "load set add wait_until")
put_signal = fast("signal", put_signal)
define(globals())
