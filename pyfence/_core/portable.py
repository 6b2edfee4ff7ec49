"""The twin of _c/direct/handle.c, for interpreters other than CPython."""

from __future__ import annotations

import os
from _thread import get_ident
from collections.abc import Callable
from typing import Any


class Base:
    __slots__ = ("_callers", "_refusing")

    _closed_error: Callable[[], Exception]
    _leased: Callable[[], Any]

    def _bind(
        self, state: int, length: int, scalar: int, writable: bool, shape: tuple[int, ...], /
    ) -> None:
        self._callers: list[tuple[int, int]] = []
        self._refusing = False

    def _refuse_calls(self) -> None:
        self._refusing = True

    def _in_use(self) -> bool:
        """A call of this thread is one that a signal handler has interrupted outside C."""
        callers = list(getattr(self, "_callers", ()))
        return any(pid == os.getpid() and thread != get_ident() for pid, thread in callers)

    def _counted(self, function: Callable[..., Any], arguments: tuple[Any, ...], /) -> Any:
        caller = os.getpid(), get_ident()
        try:
            self._callers.append(caller)
            if self._refusing:
                raise self._closed_error()
            return function(*arguments)
        finally:
            self._callers.remove(caller)

    def _call(self, function: Callable[..., Any], /, *arguments: Any) -> Any:
        return self._counted(function, (self._leased().state, *arguments))

    def _call_into(self, result: list[Any], function: Callable[..., Any], /) -> None:
        def call(state: Any) -> None:
            result[0] = function(state)

        self._call(call)
