"""Semaphores whose borrowed permits come back."""

from __future__ import annotations

from typing import TYPE_CHECKING, Self

from .._core.backend import accelerate, lib
from .._core.forward import define
from .._core.memory import in_range
from .base import GATE_CALLS, Gate

if TYPE_CHECKING:
    from .._core.types import Integer


def _permits(value: Integer) -> int:
    return in_range(value, "value", 0, lib.PYFENCE_MOST_PERMITS)


class Semaphore(Gate):
    """A count of permits between processes and threads, used as multiprocessing's is.

    A permit that was taken by `with` comes back if its process dies. One that was taken by
    acquire() does not, since it may stand for an item.
    """

    __module__ = "pyfence"
    __slots__ = ()

    _KIND = "Semaphore"
    _ACQUIRE, _ENTER = lib._PYFENCE_WAIT_PERMIT, lib._PYFENCE_WAIT_BORROW

    def __init__(self, value: Integer = 1) -> None:
        self._place(_permits(value))

    @classmethod
    def create(cls, name: str | None = None, value: Integer = 1) -> Self:
        """Make one for other programs to attach to. Raises FileExistsError if the name is held."""
        return cls._create(name, _permits(value))

    def _refuse_permit(self) -> None:
        raise ValueError(
            f"the {self._KIND} has all its {self._leased().state.setting} permits, so it was "
            "released too many times"
        )

    def _not_released(self, status: int) -> None:
        if status == lib.PYFENCE_STATE:
            self._refuse_permit()

    _not_exited = _not_released

    def get_value(self) -> int:
        """How many permits are free."""
        return int(self._look().value)

    def _summary(self) -> str:
        return f"{self.get_value()} free"


class BoundedSemaphore(Semaphore):
    """A Semaphore whose release() raises ValueError rather than exceed the first `value`."""

    __module__ = "pyfence"
    __slots__ = ()
    _KIND = "BoundedSemaphore"


accelerate(BoundedSemaphore, "sync", GATE_CALLS)  # first, so that it inherits no fast path
accelerate(Semaphore, "sync", GATE_CALLS)
define(globals())
