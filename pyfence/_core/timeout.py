"""Timeouts. A wait returns to Python at intervals, to serve Ctrl-C and close().

The clock and the pauses are those of the C library, since programs replace parts of `time`.
"""

from __future__ import annotations

import time

from .backend import FOREVER_NS, RECHECK_NS, lib, now
from .order import refuse_order

__all__ = ["RECHECK_NS", "Deadline", "let_greenlets_run", "nap", "now", "seconds_of"]

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator

_INFINITY = float("inf")


def let_greenlets_run(seconds: float = 1e-3) -> bool:
    """Pauses if gevent or eventlet has made time.sleep() switch tasks. Returns whether it has."""
    green = str(getattr(time.sleep, "__module__", "")).startswith(("gevent", "eventlet"))
    if green:
        time.sleep(seconds)
    return green


def nap(seconds: float) -> None:
    """A pause that is short enough for Ctrl-C to wait."""
    if not let_greenlets_run(seconds):
        lib._pyfence_os_nap(int(seconds * 1e9))


def seconds_of(timeout: float | None) -> float:
    """Checks a timeout. None is infinity."""
    if timeout is None:
        return _INFINITY
    if type(timeout) is not float and type(timeout) is not int:
        if isinstance(timeout, bool) or not hasattr(timeout, "__float__"):
            raise TypeError(
                f"timeout is {timeout!r}; pass a number of seconds, or None to wait for ever"
            )
        refuse_order(timeout, "timeout")
    if not timeout >= 0:
        raise ValueError(
            f"timeout is {timeout!r}; pass 0 or more seconds, or None to wait for ever"
        )
    return float(FOREVER_NS if timeout > FOREVER_NS else timeout)


class Deadline:
    """The end of a wait that starts now."""

    __slots__ = ("_end", "_part_end", "_start", "collected", "seconds")

    def __init__(self, timeout: float | None) -> None:
        self.seconds = seconds = seconds_of(timeout)
        self.collected = -1  # the oldest generation of garbage that this wait has collected
        self._part_end = FOREVER_NS
        self._start = now()
        self._end = self._start + (int(ns) if (ns := seconds * 1e9) < FOREVER_NS else FOREVER_NS)

    def next_ns(self) -> int:
        """How long the next part of the wait may take: 0 once the time is over."""
        if self._part_end <= (at := now()) < self._end and let_greenlets_run():
            at = now()
        left = self._end - at
        part = RECHECK_NS if left > RECHECK_NS else max(0, left)
        self._part_end = at + part
        return part

    def left(self) -> float | None:
        """The rest of the time, as a timeout."""
        return None if self.seconds >= FOREVER_NS else max(0, self._end - now()) / 1e9

    def attempts(self, pause: float = 1e-3, longest: float = 0.03) -> Iterator[None]:
        """Yields at once, and again after growing pauses until the time is over."""
        yield
        while left := self.next_ns():
            nap(min(pause, left / 1e9))
            pause = min(2 * pause, longest)
            yield

    def waited(self) -> float:
        """The seconds since the wait began."""
        return (now() - self._start) / 1e9

    def error(self, what: str) -> TimeoutError:
        return TimeoutError(f"{what} within {self.seconds:g} s")
