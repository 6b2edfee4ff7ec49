"""Watches a running thread, line by line where it must, for what its accesses do not show."""

import sys
import time
from types import FrameType
from typing import TYPE_CHECKING, Any

from . import _aliases
from ._loops import Head, loops_of
from ._source import is_user_file
from ._state import globals_of, picture

if TYPE_CHECKING:
    from ._run import Run

_IDLE_SECONDS = 1.0
_UNBOUND = object()


class _Visit:
    """A thread's state at a loop head."""

    __slots__ = ("depth", "idle_state", "place", "position", "since", "state")

    def __init__(self, head: Head, position: int, state: list[Any]) -> None:
        self.place, self.depth = head.place, head.depth
        self.position = position  # how many accesses it had made
        self.state = self.idle_state = state
        self.since = 0.0  # when `idle_state` was taken, if it goes round without making any


class Watch:
    """The trace function of one run."""

    def __init__(self, run: "Run", every_line: bool) -> None:
        self._run = run
        self._every_line = every_line

    def __call__(self, frame: FrameType, event: str, argument: Any) -> Any:
        code = frame.f_code
        if not is_user_file(code.co_filename) or self._run.paused:
            return None
        if _aliases.is_new(code):
            self._run.enter(frame)
        if code.co_filename == "<string>" and "_tuple_new" in code.co_names:  # a named tuple's
            return None
        run, loops, every_line = self._run, loops_of(code), self._every_line
        frame.f_trace_lines = every_line or loops is not None
        visits: list[_Visit] = []

        def trace(frame: FrameType, event: str, argument: Any) -> Any:
            if run.stopped:
                return None
            if event == "exception":
                run.notice(argument[1], argument[2])
            elif event == "line":
                if every_line:
                    run.check_sharing()
                if loops is not None:
                    untouched = loops.untouched.get(frame.f_lasti, 0)
                    while visits and visits[-1].depth > untouched:
                        visits.pop()
                    if (head := loops.heads.get(frame.f_lasti)) is not None:
                        self._arrive(frame, head, visits)
            return trace

        return trace

    def _arrive(self, frame: FrameType, head: Head, visits: list[_Visit]) -> None:
        run = self._run
        position = len(run.log)
        if position < run.last_write:  # a replay, and a write is still to come
            return
        if visits and visits[0].position < run.last_write:
            visits[:] = [visit for visit in visits if visit.position >= run.last_write]
        here = [visit for visit in visits if visit.place == head.place]
        if here and here[-1].position == position:
            self._idle(frame, head, here[-1])
            return
        state = _state_of(frame, head)
        if position >= len(run.script):
            for visit in reversed(here):
                if visit.state == state:
                    run.wait(position - visit.position)
        visits.append(_Visit(head, position, state))

    def _idle(self, frame: FrameType, head: Head, visit: _Visit) -> None:
        """The loop went round without an access: it computes, or it waits for the impossible."""
        now = time.monotonic()
        if not visit.since:
            visit.since = now
        elif now - visit.since > _IDLE_SECONDS:
            self._run.tick()
            state = _state_of(frame, head)
            if state == visit.idle_state:
                self._run.refuse(
                    "this loop goes round without touching model.Memory, so no other thread can "
                    "end it; if it waits for a variable, keep that variable in the Memory, and "
                    "if for a clock, use time.sleep, since clocks stand still in a check"
                )
            visit.since, visit.idle_state = now, state


def _state_of(frame: FrameType, head: Head) -> list[Any]:
    variables = frame.f_locals
    live = [variables.get(name, _UNBOUND) for name in head.live]
    return picture(live + globals_of(frame.f_code, frame.f_globals))


def evict(base: FrameType | None, error: type[BaseException]) -> None:
    """Raise `error` at the next line of the user's frames: one of them keeps swallowing it."""

    def trace(frame: FrameType, event: str, argument: Any) -> Any:
        if event == "line":
            raise error
        return trace

    sys.settrace(lambda *_: None)
    frame: FrameType | None = sys._getframe()
    while frame is not None and frame is not base:
        if is_user_file(frame.f_code.co_filename):
            frame.f_trace, frame.f_trace_lines = trace, True
        frame = frame.f_back
