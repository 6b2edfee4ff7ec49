"""The twin of _c/direct/views.c, for interpreters other than CPython. Its views are of copies."""

from __future__ import annotations

from _thread import get_ident
from contextlib import suppress
from typing import Any

from .backend import ffi

_reservations: list[_Block] = []  # the open ones, oldest first


class Owner:
    """A pin, which ends with view(), with unpin() or when it is collected."""

    def __init__(self, unpin: int) -> None:
        self._pin = ffi.gc(ffi.new("uint64_t[12]"), ffi.cast("void (*)(void *)", unpin))
        self.address = int(ffi.cast("uintptr_t", self._pin))

    def message(self) -> Any:
        span = ffi.cast("pyfence_span *", self._pin)
        return ffi.buffer(span.data, span.size)

    def unpin(self) -> None:
        ffi.release(self._pin)

    def view(self, readonly: bool) -> memoryview:
        copy = bytearray(self.message())
        self.unpin()
        return memoryview(copy).toreadonly() if readonly else memoryview(copy)


class _Block:
    def __init__(self, handle: Any, most: int | None, timeout: Any, unpin: int, keeps: bool):
        self.handle, self.most, self.size = handle, most, most
        self._timeout, self._unpin, self._keeps = timeout, unpin, keeps
        self._view: memoryview | None = None

    def __enter__(self) -> memoryview:
        if self._view is not None:
            raise RuntimeError("this block is open already; call reserve() or borrow() again")
        self._lease = self.handle._leased() if self._keeps else None
        self._owner = Owner(self._unpin)
        if self.most is None:
            self.handle._borrow(self._owner.address, self._timeout)
            self._view = self._owner.view(True)
        else:
            self.handle._reserve(self._owner.address, self.most, self._timeout)
            self.thread, self.size, self._copy = get_ident(), self.most, bytearray(self.most)
            self._view = memoryview(self._copy)
            _reservations.append(self)
        return self._view

    def __exit__(self, kind: type[BaseException] | None, *exception: object) -> None:
        view, self._view = self._view, None
        if view is None:
            raise RuntimeError("this block is not open")
        with suppress(BufferError):
            view.release()
        if self.most is None:
            return
        try:
            _reservations.remove(self)
            self._owner.message()[:] = self._copy
            size = self.size if kind is None else None
            self.handle._finish(self._owner.address, size, False, self._timeout)
        finally:
            self._owner.unpin()


make_block = _Block


def trim(handle: object, size: int) -> int | None:
    for block in reversed(_reservations.copy()):
        if block.handle is handle and block.thread == get_ident() and block.most is not None:
            if size <= block.most:
                block.size = size
            return block.most
    return None
