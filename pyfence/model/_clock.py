"""Gives the code under test clocks that the checker sets, and sleeps that return at once.

Otherwise every replay would sit through the sleeps of a polling loop, and whether a deadline had
passed would depend on the machine's load. Other threads and the standard library keep real time.
"""

import contextlib
import datetime
import functools
import os
import threading
import time
from collections.abc import Callable, Iterator
from typing import Any

from ._aliases import MODELS
from ._run import current

_CLOCKS = ("monotonic", "perf_counter", "time", "process_time", "thread_time", "clock_gettime")


class _Local(threading.local):
    origins: dict[Any, Any] | None = None  # what each real clock said when it was first read


_local = _Local()


def _read(clock: Callable[..., Any], *arguments: Any) -> tuple[Any, float]:
    """Where a clock began, and the seconds that have passed since."""
    run, origins = current(), _local.origins
    if run is None or origins is None:
        return clock(*arguments), 0.0
    if (clock, arguments) not in origins:
        origins[clock, arguments] = clock(*arguments)
    return origins[clock, arguments], run.read_clock()


def _counter(clock: Callable[..., Any], *arguments: Any) -> Any:
    origin, seconds = _read(clock, *arguments)
    return origin + (round(seconds * 1e9) if isinstance(origin, int) else seconds)


def _calendar(real: Callable[..., Any], seconds: float | None = None) -> Any:
    return real(_counter(time.time) if seconds is None else seconds)


def _times() -> Any:
    origin, seconds = _read(os.times)
    return os.times_result([each + seconds for each in origin])


def _sleep(seconds: float, /) -> None:
    if not seconds >= 0:
        time.sleep(seconds)  # for its error
    if (run := current()) is not None:
        run.sleep()


def _now(tz: datetime.tzinfo | None = None) -> datetime.datetime:
    return datetime.datetime.fromtimestamp(_counter(time.time), tz)


class _Datetime:
    def __new__(cls, *arguments: Any, **keywords: Any) -> Any:
        return datetime.datetime(*arguments, **keywords)

    @staticmethod
    def now(tz: datetime.tzinfo | None = None) -> datetime.datetime:
        return _now(tz)

    @staticmethod
    def today() -> datetime.datetime:
        return _now()

    @staticmethod
    def utcnow() -> datetime.datetime:
        return _now(datetime.UTC).replace(tzinfo=None)


MODELS["time"] = {
    name: functools.partial(model, getattr(time, name))
    for model, names in (
        (_counter, [*_CLOCKS, *(f"{clock}_ns" for clock in _CLOCKS)]),
        (_calendar, ["gmtime", "localtime", "ctime"]),
    )
    for name in names
    if hasattr(time, name)
} | {"sleep": _sleep}
MODELS["timeit"] = {"default_timer": MODELS["time"]["perf_counter"]}
MODELS["datetime"] = {"datetime": _Datetime}
MODELS.setdefault("os", {})["times"] = _times


@contextlib.contextmanager
def stopped() -> Iterator[None]:
    """For the length of a check."""
    _local.origins = {}
    try:
        yield
    finally:
        _local.origins = None
