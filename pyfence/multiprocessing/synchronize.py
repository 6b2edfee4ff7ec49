"""pyfence's locks, with the arguments of multiprocessing.synchronize's."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from .._core.backend import accelerate, lib
from .._sync import barrier, condition, event, semaphore
from .._sync import lock as locks

if TYPE_CHECKING:
    from .._core.types import Integer

__all__ = ["Barrier", "BoundedSemaphore", "Condition", "Event", "Lock", "RLock", "Semaphore"]

SEM_VALUE_MAX: int = lib.PYFENCE_MOST_PERMITS


class _SemLock:
    """What the standard Queue and Condition ask of the locks that a context gives them."""

    _call: Callable[..., Any]
    _look: Callable[..., Any]

    @property
    def _semlock(self) -> _SemLock:
        return self

    def _get_value(self) -> int:
        return int(self._call(lib._pyfence_gate_free_count))

    def _is_zero(self) -> bool:
        return not self._call(lib._pyfence_gate_free_count)

    def _is_mine(self) -> bool:
        return bool(self._look(False).mine)

    def _count(self) -> int:
        return int(self._look(False).depth)


class Lock(locks.Lock, _SemLock):
    def __init__(self, *, ctx: object = None) -> None:
        super().__init__()


class RLock(locks.RLock, _SemLock):
    def __init__(self, *, ctx: object = None) -> None:
        super().__init__()


class Semaphore(semaphore.Semaphore, _SemLock):
    def __init__(self, value: Integer = 1, *, ctx: object = None) -> None:
        super().__init__(value)


class BoundedSemaphore(semaphore.BoundedSemaphore, Semaphore):
    def __init__(self, value: Integer = 1, *, ctx: object = None) -> None:
        super().__init__(value)


class Event(event.Event):
    def __init__(self, *, ctx: object = None) -> None:
        super().__init__()


class Condition(condition.Condition):
    def __init__(self, lock: locks.Lock | locks.RLock | None = None, *, ctx: object = None) -> None:
        super().__init__(lock)


class Barrier(barrier.Barrier):
    def __init__(
        self,
        parties: Integer,
        action: Callable[[], object] | None = None,
        timeout: float | None = None,
        *,
        ctx: object = None,
    ) -> None:
        super().__init__(parties, action, timeout)


accelerate(Semaphore, "sync", "_is_zero")
