"""The split barrier."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Self

from .._core.backend import accelerate, ffi, lib
from .._core.forward import define
from .._core.hook import StandIn
from .._core.memory import Memory, in_range, whole_number
from .._core.timeout import Deadline, seconds_of
from .layout import Layout

if TYPE_CHECKING:
    from .._core.types import Buffer, Integer

_MAX_TX = (1 << lib.PYFENCE_MBARRIER_TX_BITS) - 1
_NO_TOKEN = 2


def _count(count: Integer) -> int:
    return in_range(count, "count", 1, lib.PYFENCE_MBARRIER_MAX_COUNT)


def _bytes(nbytes: Integer) -> int:
    return in_range(nbytes, "nbytes", 0, _MAX_TX)


def _token(token: Integer) -> int:
    if whole_number(token, "token") not in (0, 1):
        raise ValueError(f"{token} is not a token; pass what arrive() returned")
    return whole_number(token, "token")


class MBarrier(Layout):
    """A reusable barrier at which arriving and waiting are separate calls.

    A phase completes once `count` arrivals have come and all expected bytes ("transactions") are
    complete. Whoever sees that sees all that was written before each arrival. MBarrier(count) has
    its own storage, for threads; create() and attach() put one in shared memory.
    """

    __module__ = "pyfence"
    __slots__ = ()

    def __init__(self, count: Integer) -> None:
        self._create(Memory.allocate(self.nbytes()), _count(count))

    @staticmethod
    def nbytes() -> int:
        """The room in a buffer that an MBarrier needs."""
        return int(lib.PYFENCE_MBARRIER_NBYTES)

    @classmethod
    def create(cls, buffer: Buffer, offset: Integer = 0, *, count: Integer) -> Self:
        """Make a barrier at `offset` in a buffer, that expects `count` arrivals in each phase."""
        count = _count(count)
        if isinstance(buffer, StandIn):
            stand_in: Self = buffer._open(
                cls, "create", whole_number(offset, "offset"), count=count
            )
            return stand_in
        return cls._place(buffer, offset, cls.nbytes(), lambda new, at: new._create(at, count))

    @classmethod
    def _least_nbytes(cls) -> int:
        return cls.nbytes()

    def _create(self, memory: Memory, count: int) -> None:
        self._check(self._set_up(memory, "pyfence_mbarrier *", lib.pyfence_mbarrier_create, count))

    def _attach(self, memory: Memory) -> int:
        return self._set_up(memory, "pyfence_mbarrier *", lib.pyfence_mbarrier_attach)

    def _problem(self, status: int) -> Exception:
        if status == lib.PYFENCE_SHUTDOWN:
            return ValueError("the MBarrier was ended by inval(); create a new one")
        if status == lib.PYFENCE_STATE:
            return ValueError(
                "that is more arrivals than are pending in this phase; wait for the phase to "
                "complete, or create the MBarrier with a larger count"
            )
        if status == lib.PYFENCE_INVALID:
            return ValueError(
                f"the transaction count would pass ±{_MAX_TX} bytes; complete some first"
            )
        return super()._problem(status)

    def _arrive(self, function: Callable[..., int], amount: int) -> int:
        token = ffi.new("unsigned *")
        self._check(self._call(function, amount, token))
        return int(token[0])

    def arrive(self, count: Integer = 1) -> int:
        """Arrive `count` times without waiting. Returns a token for wait()."""
        return self._arrive(lib.pyfence_mbarrier_arrive, _count(count))

    def arrive_drop(self, count: Integer = 1) -> int:
        """Arrive, and leave: later phases expect `count` arrivals fewer. Returns a token."""
        return self._arrive(lib.pyfence_mbarrier_arrive_drop, _count(count))

    def arrive_expect_tx(self, nbytes: Integer) -> int:
        """expect_tx() and arrive() in one step. Returns a token."""
        return self._arrive(lib.pyfence_mbarrier_arrive_expect_tx, _bytes(nbytes))

    def expect_tx(self, nbytes: Integer) -> None:
        """Make this phase also wait for `nbytes` more of complete_tx()."""
        self._check(self._call(lib.pyfence_mbarrier_expect_tx, _bytes(nbytes)))

    def complete_tx(self, nbytes: Integer) -> None:
        """Report `nbytes` as written. It may come before the expect_tx() that it answers."""
        self._check(self._call(lib.pyfence_mbarrier_complete_tx, _bytes(nbytes)))

    def wait(self, token: Integer, timeout: float | None = None) -> None:
        """Wait until the phase in which `token` was given has completed.

        A token is good for that phase and the next. After a TimeoutError, wait again with it.
        """
        seconds_of(timeout)  # a bad one is refused even if there is no need to wait
        if not self.test_wait(token):
            self._keep_waiting(_token(token), timeout)

    def _keep_waiting(self, token: int, timeout: float | None) -> None:
        deadline = Deadline(timeout)
        status = self._wait(deadline, lib._pyfence_mbarrier_keep_waiting, token)
        if status == lib.PYFENCE_TIMEOUT:
            arrivals, nbytes = ffi.new("uint32_t *"), ffi.new("int64_t *")
            self._call(lib._pyfence_mbarrier_outstanding, arrivals, nbytes)
            late = deadline.error("the MBarrier's phase did not complete")
            raise TimeoutError(
                f"{late} (arrivals pending: {arrivals[0]}, transaction bytes: {nbytes[0]})"
            )
        self._check(status)

    def test_wait(self, token: Integer) -> bool:
        """Whether wait(token) would return at once."""
        status = self._call(lib.pyfence_mbarrier_wait, _token(token), 0)
        if status == lib.PYFENCE_TIMEOUT:
            return False
        self._check(status)
        return True

    def wait_parity(self, parity: Integer, timeout: float | None = None) -> None:
        """Wait for a phase without having arrived: 0 for the first, then 1, 0 and so on."""
        self.wait(in_range(parity, "parity", 0, 1), timeout)

    def arrive_and_wait(self, timeout: float | None = None) -> None:
        """arrive() and then wait().

        If the wait raises, the arrival stands: go on with wait() on the exception's `.token`.
        """
        seconds_of(timeout)  # a bad timeout must not cost an arrival
        token = ffi.new("unsigned *", _NO_TOKEN)
        try:
            self._check(self._call(lib.pyfence_mbarrier_arrive, 1, token))
            self._keep_waiting(token[0], timeout)
        except BaseException as error:
            if token[0] != _NO_TOKEN:
                error.token = token[0]  # type: ignore[attr-defined]
            raise

    def inval(self) -> None:
        """End the barrier for every handle. Those who wait, and later calls, get a ValueError."""
        self._check(self._call(lib.pyfence_mbarrier_inval))


accelerate(MBarrier, "mbarrier", "arrive wait wait_parity test_wait arrive_and_wait")
define(globals())
