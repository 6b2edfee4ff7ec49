"""The `with` blocks of reserve() and borrow()."""

from __future__ import annotations

from _thread import get_ident
from typing import Any

from .._core.views import release_view

_REUSED = "this block is open already; call reserve() or borrow() again"


class Loan:
    __slots__ = ("_end", "_timeout", "_view")

    def __init__(self, end: Any, timeout: float | None) -> None:
        self._end = end
        self._timeout = timeout
        self._view: memoryview | None = None

    def __enter__(self) -> memoryview:
        if self._view is not None:
            raise RuntimeError(_REUSED)
        self._view = view = memoryview(self._end._take(self._timeout))
        return view

    def __exit__(self, *exception: object) -> None:
        release_view(self._view)
        self._view = None


class Reservation:
    __slots__ = ("_address", "_end", "_owner", "_thread", "_timeout", "_view", "most", "size")

    def __init__(self, end: Any, size: int, timeout: float | None) -> None:
        self._end = end
        self._timeout = timeout
        self._view: memoryview | None = None
        self.most = self.size = size

    def __enter__(self) -> memoryview:
        end, thread = self._end, get_ident()
        if self._view is not None:
            raise RuntimeError(_REUSED)
        if thread in end._reserving:  # trim() could not tell them apart
            raise RuntimeError("this thread has a reserve() open; leave its block first")
        view: memoryview
        view, self._address = end._reserve(self.most, self._timeout)
        self._view, self._thread, self.size = view, thread, self.most
        self._owner: Any = view.obj
        end._reserving[thread] = self
        return view

    def __exit__(self, kind: type[BaseException] | None, *exception: object) -> None:
        end = self._end
        try:
            end._reserving.pop(self._thread, None)
            if kind is None and self._address:
                end._publish(self._address, self.size, self._timeout)
            elif kind is None:
                end._send_pieces((memoryview(self._owner)[: self.size],), self._timeout)
        finally:
            release_view(self._view)
            self._view = self._owner = None
