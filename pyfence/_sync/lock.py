"""Locks that tell of a dead holder."""

from __future__ import annotations

import os
from _thread import get_ident
from contextlib import AbstractContextManager
from typing import Any, Self

from .._core.backend import accelerate, ffi, lib
from .._core.forward import define
from .arena import Arena
from .base import GATE_CALLS, Gate, nanoseconds, new_wait


def this_thread() -> tuple[int, int]:
    return os.getpid(), get_ident()


class Mutex(Gate):
    """A lock, or a condition's handle on one."""

    __slots__ = ()

    _ACQUIRE = _ENTER = lib._PYFENCE_WAIT_LOCK

    # For each thread whose Condition.wait() did not get the lock back, the releases that it owes.
    _lost: dict[tuple[int, int], int]

    def _use(self, arena: Arena, sync: Any) -> None:
        super()._use(arena, sync)
        self._lost = {}

    def _as_lock(self, function: Any) -> int:
        status: int = self._counted(function, (ffi.cast("pyfence_lock *", self._leased().state),))
        return status

    def _is_recursive(self) -> bool:
        return bool(self._leased().state.kind == lib._PYFENCE_KIND_RLOCK)

    def _release_anyway(self) -> None:
        if self._as_lock(lib.pyfence_lock_release):
            if self._is_recursive():
                raise AssertionError("this thread does not hold the RLock; acquire it first")
            raise ValueError("the Lock is not held, so it was released too many times")

    def _was_lost(self) -> bool:
        owed = self._lost.pop(this_thread(), 0)
        if owed > 1:
            self._lost[this_thread()] = owed - 1
        return owed > 0

    def _not_released(self, status: int) -> None:
        if not self._was_lost():
            self._release_anyway()

    def _not_exited(self, status: int) -> None:
        """A forked child may leave a block that its parent has entered, and is still in."""
        if not self._was_lost():
            state = self._look(check=False)
            if state.depth or (state.value and not state.damaged):
                self._release_anyway()

    def recover(self, timeout: float | None = None) -> AbstractContextManager[bool]:
        """A `with` block that holds the lock though a holder has died in it, and gives whether so.

        Repair what the lock guards in it. Leaving it clears the mark, unless by an exception.
        Raises TimeoutError if the lock is not free within `timeout` seconds.
        """
        return _Recovery(self, nanoseconds(timeout))

    def _summary(self) -> str:
        state = self._look()
        if state.value:
            return "its holder died" if state.damaged else "free"
        if state.mine:
            return "held by this thread"
        return f"held by another {'thread' if state.depth else 'process'}"


class _Recovery:
    __slots__ = ("_lock", "_timeout_ns")

    def __init__(self, lock: Mutex, timeout_ns: int) -> None:
        self._lock, self._timeout_ns = lock, timeout_ns

    def __enter__(self) -> bool:
        wait = new_wait(lib._PYFENCE_WAIT_RECOVER, self._timeout_ns)
        if not self._lock._finish(wait):
            raise TimeoutError(f"the lock was not free within {self._timeout_ns / 1e9:g} s")
        died: bool = wait.result == 1
        return died

    def __exit__(self, kind: object, *_: object) -> None:
        if kind is None or self._lock._as_lock(lib.pyfence_lock_release_unrepaired):
            Gate.__exit__(self._lock)


class _Lock(Mutex):
    __slots__ = ()

    def __init__(self, poison: bool = True) -> None:
        self._place(bool(poison))

    @classmethod
    def create(cls, name: str | None = None, poison: bool = True) -> Self:
        """Make one for other programs to attach to. Raises FileExistsError if the name is held."""
        return cls._create(name, bool(poison))


class Lock(_Lock):
    """A lock between processes and threads, used as multiprocessing's is.

    If a process dies while it holds the lock, taking it raises OwnerDied until somebody has called
    recover() or release(). With `poison=False` it is simply released.
    """

    __module__ = "pyfence"
    __slots__ = ()
    _KIND = "Lock"


class RLock(_Lock):
    """A Lock that its thread may take again, and that only that thread may release."""

    __module__ = "pyfence"
    __slots__ = ()
    _KIND = "RLock"


accelerate(Lock, "sync", GATE_CALLS)
accelerate(RLock, "sync", GATE_CALLS)
define(globals())
