"""What all objects in memory share: holding it, calling C on it, closing and pickling."""

from __future__ import annotations

import sys

from . import hook
from .backend import Base, ffi, lib
from .timeout import nap

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any, Self

    from .memory import Memory
    from .timeout import Deadline

# Each maps an address to a picklable object that has a `buf` and the offset in that, or to None.
# The module that makes such objects adds its function, so that handles in them can be pickled.
locators: list[Callable[[int], tuple[Any, int] | None]] = []


class Lease:
    """A handle's C state, and what keeps the memory under it."""

    __slots__ = ("memory", "state")

    def __init__(self, memory: Any, state: Any) -> None:
        self.memory = memory
        self.state = state


class Handle(Base):
    """An object's hold on its memory.

    The base class counts the calls in flight, those of the fast paths and those through cffi
    alike. No Python code runs during one, so neither Ctrl-C nor a signal handler can come between
    a call and its count. Its _call() calls a C function with the state as first argument.
    """

    __slots__ = ("__weakref__", "_lease", "_unreleased")

    _lease: Lease | None

    def _adopt(
        self,
        memory: Memory,
        state: Any,
        length: int = 0,
        scalar: int = 0,
        shape: tuple[int, ...] = (),
    ) -> None:
        """Starts to use `memory` through `state`, a pointer to the C handle or to the word."""
        if hasattr(self, "_lease"):
            raise RuntimeError(f"this {type(self).__name__} is set up already; make a new one")
        address = int(ffi.cast("uintptr_t", state))
        self._lease = Lease(memory, state)
        self._unreleased = [self._lease]  # whichever close() pops it has it alone
        self._bind(address, length, scalar, not memory.readonly, shape)

    def _closed_error(self) -> Exception:
        return ValueError(f"this {type(self).__name__} is closed; make or attach a new one")

    def _leased(self) -> Lease:
        """The lease. C may use it only in _call() or _counted(), since close() may end it."""
        if hook.checker is not None:
            hook.checker.touch(self)
        lease: Lease | None = getattr(self, "_lease", None)
        if lease is None:
            raise self._closed_error()
        return lease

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

        A thread that waits on this handle gets an error, as does any later call. A copy that
        another thread has begun is waited for. After Ctrl-C here, call close() again.
        """
        if not getattr(self, "_unreleased", None) and not self._in_use():
            return
        self._lease = None
        self._refuse_calls()
        if lease := self._take_lease():
            try:
                self._interrupt(lease)
            finally:
                self._unreleased.append(lease)
        pause = 5e-5
        while self._in_use():
            if sys.is_finalizing():
                return  # a daemon thread's call never returns now
            nap(pause)
            pause = min(2 * pause, 2e-3)
        if lease := self._take_lease():
            self._release(lease)

    def _take_lease(self) -> Lease | None:
        try:
            return self._unreleased.pop()
        except IndexError:
            return None

    def _interrupt(self, lease: Lease) -> None:
        """Hurries the calls in flight. Each ends by itself within one re-check or one copy."""

    def _release(self, lease: Lease) -> None:
        """Called once, with no call in flight.

        Dropping the lease would not do: a traceback may have it, and without the GIL only the
        thread that made an object frees it.
        """
        lease.memory.release()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def _reopen(self) -> tuple[Callable[..., Self], tuple[Any, ...]]:
        """A function of a buffer and an offset that opens this object, and its other arguments."""
        raise NotImplementedError

    def __reduce__(self) -> tuple[Any, ...]:
        address: int = self._leased().memory.address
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
