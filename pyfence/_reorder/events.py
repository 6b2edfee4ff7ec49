"""Turns the interpreter's events on and off. They are on only while a mapping is followed."""

from __future__ import annotations

import _signal  # type: ignore[import-not-found]  # signal would import enum
import _thread
import os
import sys

from .. import _reordering

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any

_monitoring: Any = getattr(sys, "monitoring", None)
_TOOL = 4  # one of the two numbers that are not set aside
_CALLBACKS = {
    "LINE": _reordering.on_line,
    "JUMP": _reordering.on_jump,
    "CALL": _reordering.on_call,
    **dict.fromkeys(["PY_START", "PY_RESUME", "PY_THROW"], _reordering.on_enter),
    **dict.fromkeys(["PY_RETURN", "PY_YIELD", "PY_UNWIND"], _reordering.on_leave),
    "EXCEPTION_HANDLED": _reordering.on_raise,
}


def start(everywhere: bool = False) -> None:
    _reordering.expect_set_up()
    _turn_on(everywhere)


def _turn_on(everywhere: bool) -> None:
    if not _reordering.followed:
        return
    if _monitoring:
        _monitoring.set_events(_TOOL, sum(getattr(_monitoring.events, it) for it in _CALLBACKS))
    elif sys.gettrace() is None:
        _reordering.set_trace(True, everywhere)
    else:
        _reordering.text_number(
            b"a process was left alone while a debugger or coverage traced it; "
            b"turn that off, or use Python 3.12 or later",
            True,
        )


def stop(for_a_while: bool) -> bool:
    """Returns whether it has. After a while, SIGURG starts them again."""
    if for_a_while and _signal.getsignal(_signal.SIGURG) is not _after_a_while:
        return False
    if not _monitoring:
        _reordering.set_trace(False)
    elif for_a_while and len(sys._current_frames()) > 1:
        return False  # they would stop in all threads, whose calls must be known afterwards
    else:
        _monitoring.set_events(_TOOL, 0)
    return True


def _after_a_while(*unused: object) -> None:
    _turn_on(everywhere=False)


class _InThread:
    """What a new thread runs."""

    def __init__(self, function: Callable[..., Any]) -> None:
        self._function = function

    def __call__(self, /, *args: Any, **keywords: Any) -> Any:
        start()
        return self._function(*args, **keywords)

    def __repr__(self) -> str:
        return repr(self._function)


def _following(start_thread: Callable[..., Any]) -> Callable[..., Any]:
    def start_followed_thread(function: Any, /, *args: Any, **keywords: Any) -> Any:
        start()
        return start_thread(
            _InThread(function) if callable(function) else function, *args, **keywords
        )

    return start_followed_thread


def set_up() -> None:
    if _monitoring:
        _monitoring.use_tool_id(_TOOL, "pyfence reorder")
        for name, callback in _CALLBACKS.items():
            _monitoring.register_callback(_TOOL, getattr(_monitoring.events, name), callback)
    _signal.signal(_signal.SIGURG, _after_a_while)
    _signal.siginterrupt(_signal.SIGURG, False)
    os.register_at_fork(after_in_child=start)
    for module in (_thread, sys.modules.get("threading")):
        for name in ("start_new_thread", "start_joinable_thread"):
            for spelling in filter(lambda it: hasattr(module, it), (name, f"_{name}")):
                setattr(module, spelling, _following(getattr(module, spelling)))
