"""Watches a running thread, line by line where it must, for what its accesses do not show."""

import sys
import time
from collections.abc import Callable
from types import FrameType, TracebackType
from typing import Any, NamedTuple, NoReturn, Protocol

from . import _loops
from ._source import frames_above, is_user_file
from ._state import mentions, picture_of

_IDLE_SECONDS = 1.0
_IDLE_LINES = 4096  # between two looks at the real clock
_NO_WAY_OUT = (
    "this loop goes round without touching model.Memory, so no other thread can end it; if it "
    "waits for a variable, a file or the like, keep that variable in the Memory"
)


class Moment(NamedTuple):
    epoch: int  # changes with all that a picture does not show: a write, or the time
    accesses: int
    readings: int  # of a clock
    beats: object  # what a detour has written


class Watched(Protocol):
    """What a watch needs of a run."""

    stopped: bool

    def entered(self, frame: FrameType) -> bool: ...
    def moment(self) -> Moment | None: ...
    def progress(self) -> int: ...
    def came_round(self, since: Moment) -> None: ...
    def raised(self, error: BaseException, trace: TracebackType | None) -> None: ...
    def check_sharing(self) -> None: ...
    def tick(self) -> None: ...
    def refuse(self, reason: str) -> NoReturn: ...


class _Visit(NamedTuple):
    """A thread's state at a loop head."""

    head: _loops.Head
    moment: Moment
    state: list[Any] | None


class Watch:
    """The trace function of one run."""

    def __init__(self, run: Watched, every_line: bool) -> None:
        self._run = run
        self._every_line = every_line
        self._lines = 0
        self._idle_since = -1, 0.0  # the thread's progress, and the time
        self._idle_states: list[tuple[int, Any]] = []
        # The loop whose head was the last line, for a second copy of its test on the same line.
        self._frame: FrameType | None = None
        self._visits: list[_Visit] = []

    def __call__(self, frame: FrameType, event: str, argument: Any) -> Any:
        if self._frame is not None and frame.f_back is self._frame:
            self._called_from(self._frame)
        code = frame.f_code
        if not is_user_file(code.co_filename) or not self._run.entered(frame):
            return None
        if code.co_filename == "<string>" and "_tuple_new" in code.co_names:  # a named tuple's
            return None
        heads = _loops.loops_of(code) if _loops.TESTED else {}
        frame.f_trace_lines = self._every_line or bool(heads) or not _loops.TESTED
        return self._tracer(heads)

    def _tracer(self, heads: dict[int, _loops.Head]) -> Callable[..., Any]:
        run, every_line = self._run, self._every_line
        visits: list[_Visit] = []

        def trace(frame: FrameType, event: str, argument: Any) -> Any:
            if run.stopped:
                return None
            if event == "exception":
                run.raised(argument[1], argument[2])
            elif event == "line":
                if every_line:
                    run.check_sharing()
                offset = frame.f_lasti
                while visits and offset not in visits[-1].head.body:
                    visits.pop()
                if self._frame is frame:
                    self._frame = None
                if (head := heads.get(offset)) is not None:
                    self._arrive(frame, head, visits)
                    if head.unannounced and offset not in head.unannounced:
                        self._frame, self._visits = frame, visits
                self._lines += 1
                if self._lines > _IDLE_LINES and (head is not None or not _loops.TESTED):
                    self._check_idle(frame)
            return trace

        return trace

    def _called_from(self, frame: FrameType) -> None:
        if self._visits and frame.f_lasti in (head := self._visits[-1].head).unannounced:
            self._frame = None
            self._arrive(frame, head, self._visits)

    def _arrive(self, frame: FrameType, head: _loops.Head, visits: list[_Visit]) -> None:
        if (now := self._run.moment()) is None:
            return
        if visits and visits[0].moment.epoch != now.epoch:
            visits.clear()
        here = [visit for visit in visits if visit.head is head]
        if here and here[-1].moment.accesses == now.accesses:
            return
        hidden = here and here[-1].state is None  # then it will hardly be plain now
        state = None if hidden else picture_of(frame, head.variables, head.mentions)
        if state is not None:
            for visit in reversed(here):
                if visit.state == state and visit.moment.beats == now.beats:
                    self._run.came_round(visit.moment)
        visits.append(_Visit(head, now, state))

    def _check_idle(self, frame: FrameType) -> None:
        """A loop that goes round without an access computes, or it waits for the impossible."""
        self._lines = 0
        self._run.tick()
        progress, now = self._run.progress(), time.monotonic()
        if progress != self._idle_since[0]:
            self._idle_since, self._idle_states = (progress, now), []
        elif now - self._idle_since[1] > _IDLE_SECONDS:
            self._idle_since = progress, now
            used = mentions(frame.f_code)
            state = frame.f_lasti, picture_of(frame, list(frame.f_locals), used, strict=False)
            if state in self._idle_states:
                self._run.refuse(_NO_WAY_OUT)
            self._idle_states = [*self._idle_states[-8:], state]


def evict(base: FrameType | None, error: type[BaseException]) -> None:
    """Raise `error` at the next line of the user's frames: one of them keeps swallowing it."""

    def trace(frame: FrameType, event: str, argument: Any) -> Any:
        if event == "line":
            raise error
        return trace

    sys.settrace(lambda *_: None)
    for frame in frames_above(base):
        frame.f_trace, frame.f_trace_lines = trace, True
