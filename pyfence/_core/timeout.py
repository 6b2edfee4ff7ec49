"""Timeouts. A wait returns to Python at intervals, to serve Ctrl-C and close().

The clock is perf_counter: on Windows before Python 3.13, monotonic moves in steps of 15.6 ms.
"""

from __future__ import annotations

import os
from time import perf_counter_ns, sleep

from .order import refuse_order

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator

_FOREVER = 1 << 62
HANDED_ON_S = 1.0  # how long a wait allows for another thread or task to drop a pin in its way


def _recheck_ns() -> int:
    text = os.environ.get("PYFENCE_RECHECK_MS", "").strip() or "50"
    if not (text.isascii() and text.isdigit()):
        raise ImportError(
            f"PYFENCE_RECHECK_MS is {text!r}; set it to whole milliseconds, or to 0 for no re-check"
        )
    return min(int(text) * 1_000_000, _FOREVER) or _FOREVER


RECHECK_NS = _recheck_ns()


class Deadline:
    """The end of a wait that starts now."""

    __slots__ = ("_end", "_start", "seconds")

    def __init__(self, timeout: float | None) -> None:
        if timeout is None:
            seconds = float("inf")
        elif isinstance(timeout, bool) or not hasattr(timeout, "__float__"):
            raise TypeError(
                f"timeout is {timeout!r}; pass a number of seconds, or None to wait for ever"
            )
        elif not timeout >= 0:
            raise ValueError(
                f"timeout is {timeout!r}; pass 0 or more seconds, or None to wait for ever"
            )
        else:
            refuse_order(timeout, "timeout")
            seconds = float(min(timeout, _FOREVER))
        self.seconds = seconds
        self._start = perf_counter_ns()
        self._end = self._start + int(min(seconds * 1e9, _FOREVER))

    def next_ns(self) -> int:
        """How long the next part of the wait may take: 0 once the time is over."""
        return max(0, min(self._end - perf_counter_ns(), RECHECK_NS))

    def attempts(self, pause: float = 1e-3, longest: float = 0.03) -> Iterator[None]:
        """Yields at once, and again after growing pauses until the time is over."""
        yield
        while left := self.next_ns():
            sleep(min(pause, left / 1e9))
            pause = min(2 * pause, longest)
            yield

    def waited(self) -> float:
        """The seconds since the wait began."""
        return (perf_counter_ns() - self._start) / 1e9

    def error(self, what: str) -> TimeoutError:
        return TimeoutError(f"{what} within {self.seconds:g} s")
