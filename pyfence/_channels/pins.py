"""Views of messages in place, and the `with` blocks of reserve() and borrow().

A message stays pinned until the owner of its views is finalised, as in _fifo_views.py. Where it
cannot be pinned, the view is of a copy: without reference counts, and while another handle has pins
on the same end.
"""

from __future__ import annotations

from _thread import get_ident
from functools import partial
from typing import TYPE_CHECKING, Any, Literal

from .._core.backend import REFCOUNTED, ffi, lib
from .._core.timeout import Deadline
from .._core.views import owned_view, release_view
from .._segment_system import anchor_for
from .core import SENDS

if TYPE_CHECKING:
    from .stream import Stream

_REUSED = "this block is open already; call reserve() or borrow() again"


def _new_pin(channel: Any) -> Any:
    """It keeps the channel mapped. Its finaliser is all C, so that Ctrl-C cannot cut it short."""
    pin = ffi.new("pyfence_channel_pin *")
    return ffi.gc(pin, partial(lib._pyfence_channel_unpin, channel, pin))


def _view(pin: Any) -> memoryview:
    return owned_view(pin.data, pin.size, anchor_for(pin))


def borrow(channel: Any, message: Any) -> memoryview | Literal[False] | None:
    """Takes a message in place. None if another receiver was first, False if it needs a copy."""
    if not REFCOUNTED:
        return False
    pin = _new_pin(channel)
    if status := lib._pyfence_channel_borrow(channel, message, pin):
        return False if status == lib.PYFENCE_INVALID else None
    return _view(pin).toreadonly()


def reserve(stream: Stream, size: int, deadline: Deadline) -> memoryview | None:
    stream._ready(SENDS)
    pin = stream._call(_new_pin)
    try:
        if REFCOUNTED and stream._write(
            deadline, lib._pyfence_channel_reserve, size, get_ident(), ffi.cast("void *", pin)
        ):
            return _view(pin)
        return None
    finally:
        del pin  # or a traceback would keep the reservation


class Loan:
    __slots__ = ("_stream", "_timeout", "_view")

    def __init__(self, stream: Stream, timeout: float | None) -> None:
        self._stream = stream
        self._timeout = timeout
        self._view: memoryview | None = None

    def __enter__(self) -> memoryview:
        if self._view is not None:
            raise RuntimeError(_REUSED)
        self._view = view = memoryview(self._stream._borrow(self._timeout))
        return view

    def __exit__(self, *exception: object) -> None:
        release_view(self._view)
        self._view = None


class Reservation:
    __slots__ = ("_owner", "_stream", "_timeout", "_view", "most", "size")

    def __init__(self, stream: Stream, size: int, timeout: float | None) -> None:
        self._stream = stream
        self._timeout = timeout
        self._view: memoryview | None = None
        self.most = self.size = size

    def __enter__(self) -> memoryview:
        stream = self._stream
        if self._view is not None:
            raise RuntimeError(_REUSED)
        if stream._reserving:
            stream._check_not_reserving()
        self.size = self.most
        view = stream._reserve(self.size, self._timeout)
        self._view = view = memoryview(bytearray(self.size)) if view is None else view
        self._owner: Any = view.obj
        stream._reserving[get_ident()] = self
        return view

    def __exit__(self, kind: type[BaseException] | None, *exception: object) -> None:
        stream, sent = self._stream, False
        try:
            stream._reserving.pop(get_ident(), None)
            if kind is None and type(self._owner) is bytearray:
                stream._send_pieces((memoryview(self._owner)[: self.size],), self._timeout)
            elif kind is None:
                stream._finish(self.size)
                sent = True
        finally:
            release_view(self._view)
            self._view = self._owner = None
            # The reservation has gone with the owner, unless a view can still write to it.
            if not sent and not stream.closed:
                stream._call(lib._pyfence_channel_finish, get_ident(), False, 0)
