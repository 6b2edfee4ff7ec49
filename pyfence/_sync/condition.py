"""Waiting for a change to what a lock guards."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Any, Self, TypeVar

from .._core.backend import accelerate, ffi, lib, now
from .._core.forward import define
from .._core.handle import Lease
from .._core.memory import whole_number
from .arena import Arena, place, reopen
from .base import AGAIN, GATE_CALLS, nanoseconds, new_wait
from .lock import Lock, Mutex, RLock, this_thread

if TYPE_CHECKING:
    from .._core.types import Integer

T = TypeVar("T")
_ALL = 1 << 32


class Condition(Mutex):
    """A condition variable between processes and threads, used as multiprocessing's is.

    `lock` is a Lock or RLock of pyfence, and by default a new RLock. A killed waiter neither blocks
    nor swallows a notification.
    """

    # As a handle it stands for the lock, so that `with` is as fast.
    __module__ = "pyfence"
    __slots__ = ("_home", "_lock", "_waiters")
    _KIND = "Condition"

    _home: Arena | None

    def __init__(self, lock: Lock | RLock | None = None) -> None:
        if not isinstance(lock, Lock | RLock | None):
            raise TypeError(
                f"lock is a {type(lock).__module__}.{type(lock).__name__}; pass a pyfence.Lock or "
                "pyfence.RLock"
            )
        self._join(*place(self._KIND, (lib._PYFENCE_KIND_CONDITION,)), lock or RLock())

    def _join(self, home: Arena, waiters: Any, lock: Mutex) -> None:
        self._use(*lock._opened())
        self._home, self._name, self._waiters = home, home.name, waiters
        self._lock, self._lost = lock, lock._lost

    @classmethod
    def _on(
        cls, arena: Arena, cell: int = lib._PYFENCE_NAMED_CELL, lock: Mutex | None = None
    ) -> Self:
        self = cls.__new__(cls)
        waiters = reopen(arena, cls._KIND, lib._PYFENCE_KIND_CONDITION, cell)
        self._join(arena, waiters, lock or RLock._on(arena, lib._PYFENCE_NAMED_LOCK_CELL))
        return self

    @classmethod
    def create(cls, name: str | None = None) -> Self:
        """Make one, with an RLock of its own, that other programs can attach to.

        Raises FileExistsError if the name is held.
        """
        return cls._create(name)

    def _identity(self) -> tuple[Any, ...]:
        self._opened()
        return self._home, self._waiters.cell, self._lock if self._name is None else None

    def _release(self, lease: Lease) -> None:
        """The lock that it was given stays open."""
        self._arena = self._home = None
        if self._name is not None:
            self._lock.close()

    def _error(self, status: int) -> Exception:
        if status == lib.PYFENCE_STATE:
            return AssertionError("this thread does not hold the lock; use `with condition:`")
        return super()._error(status)

    def wait(self, timeout: float | None = None) -> bool:
        """Release the lock, wait to be notified, and take it again. False after `timeout` seconds.

        Raises OwnerDied, without the lock, if a process dies in that. The enclosing `with` then
        releases nothing.
        """
        _home = self._home  # for a wait that close() ends
        self._opened()
        wait = new_wait(lib._PYFENCE_WAIT_CONDITION, nanoseconds(timeout), self._waiters)
        thread = this_thread()
        try:
            try:
                return self._finish(wait)
            finally:
                if wait.depth and wait.status == AGAIN:
                    self._finish(wait)
        finally:
            if wait.depth:
                self._lost[thread] = wait.depth

    def wait_for(self, predicate: Callable[[], T], timeout: float | None = None) -> T:
        """Wait until `predicate()` is true, or `timeout` seconds pass. Returns its last result."""
        end = None if timeout is None else now() + nanoseconds(timeout)
        while not (result := predicate()):
            left = None if end is None else (end - now()) / 1e9
            if left is not None and left <= 0:
                break
            self.wait(left)
        return result

    def notify(self, n: Integer = 1) -> None:
        """Wake the `n` that have waited longest."""
        count, lock = max(0, min(whole_number(n, "n"), _ALL)), self._leased().state
        if status := self._counted(lib._pyfence_condition_wake, (self._waiters, lock, count)):
            raise self._error(status)

    def notify_all(self) -> None:
        """Wake all that wait."""
        self.notify(_ALL)

    def _waiting(self) -> int:
        state = ffi.new("pyfence_sync_state *")
        self._counted(lib._pyfence_sync_look, (self._waiters, True, state))
        return int(state.waiting)

    def _summary(self) -> str:
        return f"{super()._summary()}, {self._waiting()} waiting"


accelerate(Condition, "sync", GATE_CALLS)
define(globals())
