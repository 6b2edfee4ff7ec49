"""The `with` blocks of Fifo.reserve() and Fifo.borrow().

A memoryview can be released while its slices live, and numpy may hold a view's owner without an
export. So only the owner's finaliser can tell that a slot is out of use, and it does the unpinning.
Without reference counts that would come too late, so there the views are of copies.
"""

from __future__ import annotations

from _thread import get_ident
from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING, Any
from weakref import ref

from .._core.backend import REFCOUNTED, ffi, lib
from .._core.timeout import Deadline
from .._core.views import owned_view, release_view

if TYPE_CHECKING:
    from .fifo import Fifo


class _Block:
    __slots__ = ("_anchor", "_fifo", "_guarded", "_owner", "_pin", "_timeout", "_unpin", "_view")

    def __init__(self, fifo: Fifo, timeout: float | None) -> None:
        self._fifo = fifo
        self._timeout = timeout
        self._anchor: Any = None

    def _take_slot(self, deadline: Deadline) -> None:
        """Waits for a slot and pins it."""
        raise NotImplementedError

    def _show(self, slot: memoryview) -> memoryview:
        """The view that the caller gets."""
        raise NotImplementedError

    def __enter__(self) -> memoryview:
        if self._anchor is not None:
            raise RuntimeError("this block is open already; call reserve() or borrow() again")
        self._pin = ffi.new("pyfence_pin *", [get_ident()])
        try:
            self._guarded = self._fifo._leased().state
            # The finaliser is C from end to end, so that Ctrl-C cannot cut it short.
            self._unpin: Any = partial(lib._pyfence_guarded_unpin, self._guarded, self._pin)
            self._anchor = ffi.gc(self._pin, self._unpin)
            self._take_slot(Deadline(self._timeout))
            self._view = self._show(self._slot())
        except BaseException:
            self._anchor = self._unpin = None
            raise
        return self._view

    def _pin_with(self, function: Callable[..., int], *arguments: int) -> int:
        """One try. The memory is held only if it succeeds, so that close() can end a wait."""
        self._unpin.memory = self._fifo._leased().memory
        status: int = self._fifo._call(function, self._pin, *arguments)
        if status:
            self._unpin.memory = None
        return status

    def _slot(self) -> memoryview:
        start = self._guarded.fifo.data + self._pin.offset
        view = owned_view(start, self._pin.size, self._anchor, self._unpin)
        self._owner = ref(view.obj)
        return view

    def _release_view(self) -> None:
        release_view(self._view)
        del self._view

    def _let_go(self) -> None:
        if not REFCOUNTED:
            ffi.release(self._anchor)
        self._anchor = self._unpin = None


class Loan(_Block):
    __slots__ = ()

    def _take_slot(self, deadline: Deadline) -> None:
        while status := self._pin_with(lib._pyfence_guarded_borrow):
            self._fifo._await_message(status, deadline)

    def _show(self, slot: memoryview) -> memoryview:
        return slot.toreadonly() if REFCOUNTED else memoryview(slot.tobytes())

    def __exit__(self, *exception: object) -> None:
        self._release_view()
        self._let_go()


class Reservation(_Block):
    __slots__ = ("_copy", "_size")

    def __init__(self, fifo: Fifo, size: int, timeout: float | None) -> None:
        super().__init__(fifo, timeout)
        self._size = size

    def _take_slot(self, deadline: Deadline) -> None:
        while status := self._pin_with(lib._pyfence_guarded_reserve, self._size):
            self._fifo._await_room(status, self._size, True, deadline)

    def _show(self, slot: memoryview) -> memoryview:
        if REFCOUNTED:
            return slot
        self._copy = bytearray(len(slot))
        return memoryview(self._copy)

    def __exit__(self, kind: type[BaseException] | None, *exception: object) -> None:
        try:
            self._release_view()
            if not REFCOUNTED:
                self._slot()[:] = self._copy[: self._pin.size]
            publish = kind is None and not self._fifo.closed
            viewed = REFCOUNTED and self._owner() is not None
            status = lib._pyfence_guarded_finish(self._guarded, self._pin, publish, viewed)
        finally:
            self._let_go()
        if kind is None:
            self._fifo._check_sent(publish, status)
