"""Tells C which ends of a Broadcast or a Latest a forked Process is being given.

Under `spawn`, pickling says so. Under `fork` the child gets a copy of every end, and only
multiprocessing's own frame says which Process is starting. No other module looks into that.
"""

from __future__ import annotations

import gc
import os
import sys
from collections.abc import Callable, Sequence
from contextlib import suppress
from heapq import heappop, heappush
from types import FrameType, FunctionType, ModuleType
from weakref import ref

from .._core.backend import lib
from .end import End

# Through these everything can be reached. Pickling does not go into them either.
_GLOBAL = (type, ModuleType, FrameType)
_PLAIN = frozenset({int, float, str, bytes, bool, type(None)})
_MOST_LOOKED_AT = 10_000  # or start() would take seconds for a Process with much data

_ends: dict[int, ref[End]] = {}


def register(end: End) -> None:
    key, ends = id(end), _ends
    ends[key] = ref(end, lambda _: ends.pop(key, None))


def starting_process() -> object:
    """The Process for which this thread is calling fork(), or None."""
    frame: FrameType | None = sys._getframe()
    while frame and frame.f_globals.get("__name__") != "multiprocessing.popen_fork":
        frame = frame.f_back
    # A child runs inside the frame that forked it, where `pid` has been set.
    if frame is None or hasattr(frame.f_locals.get("self"), "pid"):
        return None
    return frame.f_locals.get("process_obj")


def _parts(thing: object) -> Sequence[object]:
    if type(thing) is FunctionType:  # but not its globals
        return thing.__closure__, thing.__defaults__, thing.__kwdefaults__, thing.__dict__
    return () if issubclass(type(thing), _GLOBAL) else gc.get_referents(thing)


def _items(thing: object) -> Sequence[object]:
    return gc.get_referents(thing) if type(thing) in (list, tuple, dict) else ()


def _out_of_reach(
    start: object, parts: Callable[[object], Sequence[object]], ends: list[End]
) -> set[int]:
    """The ids of those ends that `start` does not lead to."""
    seen: dict[int, object] = {}
    wanted, left = set(map(id, ends)), _MOST_LOOKED_AT
    pending: list[tuple[int, int, Sequence[object]]] = [(1, 0, [start])]
    while pending and wanted and left:
        things = heappop(pending)[2][:left]  # the fewest first, so that a data set comes last
        left -= len(things)
        for thing in things:
            if type(thing) not in _PLAIN and id(thing) not in seen:
                seen[id(thing)] = thing
                wanted.discard(id(thing))
                if inside := parts(thing):
                    heappush(pending, (len(inside), len(seen), inside))
    return wanted


def not_plainly_given(process: object, ends: list[End]) -> set[int]:
    """The ids of those that are not its arguments or attributes, nor in plain containers there."""
    return _out_of_reach(vars(process), _items, ends)


def _plan() -> None:
    ends = [end for weak in _ends.copy().values() if (end := weak()) is not None and not end.closed]
    if ends and (process := starting_process()) is not None:
        # An end inside another object may only happen to be there, as with a bound method's self.
        wrapped = not_plainly_given(process, ends)
        withheld = _out_of_reach(process, _parts, [end for end in ends if id(end) in wrapped])
        for end in ends:
            plan = lib._PYFENCE_PLAN_OFFER if id(end) in wrapped else lib._PYFENCE_PLAN_GIVE
            if id(end) in withheld:
                plan = lib._PYFENCE_PLAN_WITHHOLD
            with suppress(OSError):  # another thread has closed it
                end._call(lib._pyfence_channel_plan_fork, plan)


if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=_plan)
