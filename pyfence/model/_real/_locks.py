"""Locks, semaphores, events, conditions and barriers of threading and multiprocessing.

Taking a lock acquires and giving it up releases: neither is a full fence. The standard library's
events are read and written under a mutex, so there every call does both.
"""

import itertools
import multiprocessing.synchronize  # noqa: F401
import threading
from collections.abc import Callable
from typing import Any

from .._aliases import MODELS
from .._ops import ACQ_REL, ACQUIRE, RELAXED, RELEASE
from .._view import refuse
from ._handle import Thing


def _take(free: int) -> list[tuple[int, bool]]:
    return [(free - 1, True)] if free else []


def _give(free: int, number: int, most: float) -> list[tuple[int, bool]]:
    return [(free + number, True) if free + number <= most else (free, False)]


def _timeout(block: bool, timeout: float | None) -> float | None:
    return timeout if block else 0


class _Semaphore(Thing):
    """multiprocessing's, which is the system's."""

    _too_many: type[Exception] = ValueError
    _mutex = 0  # the order that it has for being kept under one
    _bounded = False

    def _build(self, value: int = 1) -> None:
        if value < 0:
            raise ValueError("semaphore initial value must be >= 0")
        self._free = self._word("free", value)
        self._most = value if self._bounded else float("inf")

    def _acquire(self, timeout: float | None) -> bool:
        order, newest = ACQUIRE | self._mutex, bool(self._mutex)
        return self._free.update("acquire", order, _take, timeout=timeout, newest=newest) is True

    def acquire(self, block: bool = True, timeout: float | None = None) -> bool:
        return self._acquire(_timeout(block, timeout))

    def release(self, n: int = 1) -> None:
        if not self._free.update("release", RELEASE | self._mutex, _give, n, self._most):
            raise self._too_many("semaphore or lock released too many times")

    def get_value(self) -> int:
        return int(self._free.load("look at", RELAXED))

    def locked(self) -> bool:
        return not self.get_value()

    def __enter__(self) -> Any:
        return self._acquire(None)

    def __exit__(self, *_: object) -> None:
        self.release()


class _BoundedSemaphore(_Semaphore):
    _bounded = True


class _Lock(_BoundedSemaphore):
    _recursive = False

    def _build(self, poison: bool = True) -> None:  # type: ignore[override]
        super()._build(1)
        self._depths: dict[int | None, int] = {}  # of each thread that holds it

    def _depth(self) -> int:
        return self._depths.get(self._world.thread, 0)

    def _acquire(self, timeout: float | None) -> bool:
        if not (self._recursive and self._depth()) and not super()._acquire(timeout):
            return False
        self._depths[self._world.thread] = self._depth() + 1 if self._recursive else 1
        return True

    def release(self) -> None:  # type: ignore[override]
        depth = self._depths.pop(self._world.thread, 0)
        if depth > 1:
            self._depths[self._world.thread] = depth - 1
        elif self._recursive and not depth:
            raise self._too_many("cannot release un-acquired lock")
        else:
            super().release()


class RLock(_Lock):
    _recursive, _too_many = True, AssertionError


class _ThreadLock(_Lock):
    _too_many = RuntimeError

    def acquire(self, blocking: bool = True, timeout: float = -1) -> bool:  # type: ignore[override]
        threading.Lock().acquire(blocking, timeout)  # for its errors
        return self._acquire(_timeout(blocking, None if timeout == -1 else timeout))


class _ThreadRLock(_ThreadLock):
    _recursive = True


class _ThreadSemaphore(_Semaphore):
    _mutex = ACQ_REL

    def acquire(self, blocking: bool = True, timeout: float | None = None) -> bool:
        if not blocking and timeout is not None:
            raise ValueError("can't specify timeout for non-blocking acquire")
        return self._acquire(_timeout(blocking, timeout))


class _ThreadBoundedSemaphore(_ThreadSemaphore):
    _bounded = True


def _put_flag(_: bool, value: bool) -> list[tuple[bool, None]]:
    return [(value, None)]


def _is_set(flag: bool) -> list[tuple[bool, bool]]:
    return [(flag, True)] if flag else []


class _Event(Thing):
    """A waiter that is slow to wake may miss a `set` that a `clear` follows."""

    _mutex = ACQ_REL

    def _build(self) -> None:
        self._flag = self._word("flag", False)

    def set(self) -> None:
        self._flag.update("set", RELEASE | self._mutex, _put_flag, True)

    def clear(self) -> None:
        self._flag.update("clear", RELAXED | self._mutex, _put_flag, False)

    def is_set(self) -> bool:
        return self.wait(0)

    def wait(self, timeout: float | None = None) -> bool:
        verb = "test" if timeout == 0 else "wait for"
        if self._mutex:
            found = self._flag.update(verb, ACQ_REL, _is_set, timeout=timeout, newest=True)
            return found is True
        return self._flag.load(verb, ACQUIRE) or self._flag.not_yet(timeout, None) is True


_Sleepers = tuple[int | None, ...]


def _without(sleepers: _Sleepers, *threads: int | None) -> _Sleepers:
    return tuple(each for each in sleepers if each not in threads)


def _member(sleepers: _Sleepers, thread: int, joins: bool) -> list[tuple[_Sleepers, None]]:
    return [(_without(sleepers, thread) + (thread,) * joins, None)]


def _wake(all: _Sleepers, gone: _Sleepers, n: int, in_order: bool) -> list[tuple[_Sleepers, None]]:
    sleepers = _without(all, *gone)
    if in_order or n >= len(sleepers):
        return [(sleepers[n:], None)]
    return [(left, None) for left in itertools.combinations(sleepers, len(sleepers) - n)]


def _woken(sleepers: _Sleepers, thread: int) -> list[tuple[_Sleepers, bool]]:
    return [] if thread in sleepers else [(sleepers, True)]


class _Condition(Thing):
    _lock_type: type[_Lock] = RLock
    _not_held: type[Exception] = AssertionError
    _in_order = False  # whether notify() wakes those that have waited longest

    def _build(self, lock: Any = None) -> None:
        if lock is None:
            lock = object.__new__(self._lock_type)._begin((*self._serial, "lock"), ())
        elif not isinstance(lock, _Lock):
            refuse("this condition's lock was made outside the scenario; make it inside")
        self._lock, self._sleepers = lock, self._word("sleepers", ())
        self._gone = self._word("gone", ())  # the sleepers whose time has run out

    def acquire(self, *arguments: Any, **keywords: Any) -> Any:
        return self._lock.acquire(*arguments, **keywords)

    def release(self) -> None:
        self._lock.release()

    def __enter__(self) -> Any:
        return self._lock.__enter__()

    def __exit__(self, *_: object) -> None:
        self._lock.release()

    def _held(self) -> int:
        if not (depth := self._lock._depth()):
            raise self._not_held("the condition's lock is not held")
        return int(depth)

    def wait(self, timeout: float | None = None) -> bool:
        depth, thread = self._held(), self._world.thread
        self._gone.update("begin to wait on", ACQUIRE, _member, thread, False)
        self._sleepers.update("go to sleep on", ACQUIRE, _member, thread, True)
        for _ in range(depth):
            self._lock.release()
        woken = self._sleepers.update("wake up on", ACQUIRE, _woken, thread, timeout=timeout)
        for _ in range(depth):
            self._lock._acquire(None)
        if woken is not True:
            self._gone.update("time out on", ACQUIRE, _member, thread, True)
        return woken is True

    def wait_for(self, predicate: Callable[[], Any], timeout: float | None = None) -> Any:
        late = False
        while not (result := predicate()):
            # Looking once more makes this the read on which an unhandled timeout is judged.
            again = "wake up on", ACQUIRE, _woken, self._world.thread
            if late and self._sleepers.update(*again, timeout=timeout) is not True:
                break
            late = not self.wait(timeout)
        return result

    def notify(self, n: int = 1) -> None:
        self._held()
        gone = self._gone.load("look at", ACQUIRE)
        self._sleepers.update("notify", ACQ_REL, _wake, gone, n, self._in_order)

    def notify_all(self) -> None:
        self.notify(1 << 30)


class _ThreadCondition(_Condition):
    _lock_type, _not_held, _in_order = _ThreadRLock, RuntimeError, True


# A barrier's state: how many wait, which round this is, and the rounds that were broken.
_Round = tuple[int, int, frozenset[int]]


def _arrive(state: _Round, parties: int) -> list[tuple[_Round, _Round]]:
    waiting, number, broken = state
    if number in broken:
        return [(state, state)]
    return [((waiting + 1, number, broken), state)] if waiting < parties else []


def _next_round(state: _Round, breaks: bool, goes_on: bool) -> list[tuple[_Round, None]]:
    _, number, broken = state
    return [((0, number + goes_on, broken | {number} if breaks else broken), None)]


def _passed(state: _Round, number: int) -> list[tuple[_Round, bool]]:
    return [(state, number not in state[2])] if state[1] > number or number in state[2] else []


class _Barrier(Thing):
    """Its timeouts never run out: one that would break it for all is reported as a hang."""

    def _build(self, parties: int, action: Any = None, timeout: float | None = None) -> None:
        self.parties, self._action = parties, action
        self._round = self._word("round", (0, 0, frozenset()))

    def wait(self, timeout: float | None = None) -> int:
        index, number, broken = self._round.update("arrive at", ACQ_REL, _arrive, self.parties)
        if number in broken:
            raise threading.BrokenBarrierError
        if index + 1 == self.parties:
            try:
                self._action and self._action()
            except Exception:
                self.abort()
                raise
            self._round.update("open", ACQ_REL, _next_round, False, True)
        elif not self._round.update("pass", ACQ_REL, _passed, number):
            raise threading.BrokenBarrierError
        return int(index)

    def abort(self) -> None:
        self._round.update("abort", ACQ_REL, _next_round, True, False)

    def reset(self) -> None:
        self._round.update("reset", ACQ_REL, _next_round, True, True)

    @property
    def n_waiting(self) -> int:
        return int(self._round.newest("look at", ACQ_REL)[0])

    @property
    def broken(self) -> bool:
        _, number, broken = self._round.newest("look at", ACQ_REL)
        return number in broken


_PROCESSES = {
    "Lock": _Lock,
    "RLock": RLock,
    "Semaphore": _Semaphore,
    "BoundedSemaphore": _BoundedSemaphore,
    "Event": _Event,
    "Condition": _Condition,
    "Barrier": _Barrier,
}
MODELS["multiprocessing.synchronize"] = _PROCESSES
MODELS["threading"] = _PROCESSES | {
    "Lock": _ThreadLock,
    "RLock": _ThreadRLock,
    "Semaphore": _ThreadSemaphore,
    "BoundedSemaphore": _ThreadBoundedSemaphore,
    "Condition": _ThreadCondition,
}
