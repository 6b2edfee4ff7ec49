"""What all objects in memory share: holding it, calling C on it, closing and pickling."""

from __future__ import annotations

import os
import sys
from time import monotonic, sleep

from .. import _hook
from .backend import REFCOUNTED, Base, ffi, lib
from .memory import Memory

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any, Self

    from .timeout import Deadline

# A call in flight leaves within one re-check or one copy. Past this, close() stops waiting for it,
# and the memory is let go when it does leave.
_LONGEST_CALL_S = 5.0
_LONGEST_INHERITED_CALL_S = 0.25  # after fork(), it may be one of a thread that is gone

# Each maps an address to a picklable object that has a `buf` and the offset in that, or to None.
# The module that makes such objects adds its function, so that handles in them can be pickled.
locators: list[Callable[[int], tuple[Any, int] | None]] = []


class Lease:
    """Keeps an object's C state and memory alive. Each call in flight has a reference to it."""

    __slots__ = ("memory", "pid", "right_to_end", "state")

    def __init__(self, memory: Memory, state: Any) -> None:
        self.memory = memory
        self.state = state
        self.pid = os.getpid()
        self.right_to_end = [None]  # the first of several close() calls pops it

    def ticket(self, pointer: Any = None) -> Any:
        """The state, or another pointer, as an object that keeps this lease.

        Passed straight to C, it is gone when the call returns: before a signal handler runs, and
        before a traceback could keep it. Its destructor is C, which Ctrl-C cannot interrupt.
        """
        return ffi.gc(self.state if pointer is None else pointer, [self].count)


def _shared(holder: list[Any]) -> bool:
    """Whether anything but the list refers to its item, which it may hold several times."""
    alone = [object()] * len(holder)
    return sys.getrefcount(holder[0]) > sys.getrefcount(alone[0])


class Handle(Base):
    """An object's hold on its memory."""

    __slots__ = ("__weakref__", "_lease")

    _lease: Lease | None

    def _adopt(self, memory: Memory, state: Any, length: int = 0, scalar: int = 0) -> None:
        """Starts to use `memory` through `state`, a pointer to the C handle or to the word."""
        if hasattr(self, "_lease"):
            raise RuntimeError(f"this {type(self).__name__} is set up already; make a new one")
        lease = Lease(memory, state)
        self._bind(lease, int(ffi.cast("uintptr_t", state)), length, scalar, not memory.readonly)
        self._lease = lease

    def _leased(self) -> Lease:
        """The lease. Keep it out of any frame that may raise, or close() cannot let go."""
        if _hook.checker is not None:
            _hook.checker.touch(self)
        lease: Lease | None = getattr(self, "_lease", None)
        if lease is None:
            raise ValueError(f"this {type(self).__name__} is closed; make or attach a new one")
        return lease

    def _call(self, function: Callable[..., Any], *arguments: Any) -> Any:
        """Calls C with the state as first argument."""
        return function(self._leased().ticket(), *arguments)

    def _wait(self, deadline: Deadline, function: Callable[..., int], *arguments: Any) -> int:
        """Calls a C wait, whose last argument is its timeout, part by part. Returns its status."""
        while True:
            part = deadline.next_ns()
            status: int = self._call(function, *arguments, part)
            if status != lib.PYFENCE_TIMEOUT or not part:
                return status

    @property
    def closed(self) -> bool:
        """Whether close() has been called."""
        return getattr(self, "_lease", None) is None

    def close(self) -> None:
        """Let go of the buffer, once calls in flight have left. Other handles are not affected.

        A thread that waits on this handle gets a ValueError, as does any later call.
        """
        # One reference for each of the two that are dropped next. Without the GIL, a thread that
        # drops more than it has taken leaves the count too high until the lease's maker runs.
        held: list[Any] = [getattr(self, "_lease", None)] * 2
        if held[0] is None:
            return
        self._lease = None
        self._unbind()
        if not REFCOUNTED:
            return
        try:
            held[0].right_to_end.pop()
        except IndexError:
            held.clear()  # the first one waits for all other references to go
            return
        inherited = held[0].pid != os.getpid()
        end = monotonic() + (_LONGEST_INHERITED_CALL_S if inherited else _LONGEST_CALL_S)
        while _shared(held):
            if len(sys._current_frames()) == 1 or monotonic() > end:
                return
            sleep(0.0005)
        # Without the GIL, only the thread that made the memory's views could free them. A view of a
        # message, or a copy in progress, may still need them.
        held[0].memory, held = None, [held[0].memory]
        if type(held[0]) is Memory and not _shared(held):
            held[0].release()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def _reopen(self) -> tuple[Callable[..., Self], tuple[Any, ...]]:
        """A function of a buffer and an offset that opens this object, and its other arguments."""
        raise NotImplementedError

    def __reduce__(self) -> tuple[Any, ...]:
        address = self._leased().memory.address
        place = next(filter(None, (locate(address) for locate in locators)), None)
        if place is None:
            where = "its own storage" if self._leased().memory.private else "a plain buffer"
            raise TypeError(
                f"cannot pickle this {type(self).__name__} on {where}, since a copy would not be "
                "shared; place it in a Segment's .buf, or attach to the same memory on each side"
            )
        function, arguments = self._reopen()
        return _open_in_segment, (function, *place, *arguments)

    def __repr__(self) -> str:
        lease: Lease | None = getattr(self, "_lease", None)
        where = "closed" if lease is None else f"on {lease.memory.address:#x}"
        return f"<pyfence.{type(self).__name__} {where}>"


def _open_in_segment(function: Callable[..., Any], segment: Any, offset: int, *rest: Any) -> Any:
    return function(segment.buf, offset, *rest)


_open_in_segment.__module__ = "pyfence._handle"  # where every version of pyfence finds it


class Word(Handle):
    """An object that stands for a number, but must not be mistaken for it in a loop's test."""

    __slots__ = ()

    def __bool__(self) -> bool:
        raise TypeError(f"{type(self).__name__} has no truth value of its own; test its load()")

    def __eq__(self, other: object) -> bool:
        if isinstance(other, int | float):
            raise TypeError(f"{type(self).__name__} is not a number; compare its load()")
        return self is other

    __hash__ = Handle.__hash__
