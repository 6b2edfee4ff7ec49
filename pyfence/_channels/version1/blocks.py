"""The `with` blocks of reserve() and borrow(). Their views are of copies."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import suppress


class Block:
    """`begin` gives the bytes. `finish` gets them, and whether the block ended normally."""

    def __init__(
        self,
        begin: Callable[[], bytes | bytearray],
        finish: Callable[[bytes | bytearray, bool], None] = lambda data, normally: None,
    ) -> None:
        self._begin, self._finish = begin, finish
        self._open: tuple[bytes | bytearray, memoryview] | None = None

    def __enter__(self) -> memoryview:
        if self._open:
            raise RuntimeError("this block is open already; call reserve() or borrow() again")
        data = self._begin()
        self._open = data, memoryview(data)
        return self._open[1]

    def __exit__(self, kind: type[BaseException] | None, *exception: object) -> None:
        if not self._open:
            raise RuntimeError("this block is not open")
        (data, view), self._open = self._open, None
        with suppress(BufferError):  # something still uses it
            view.release()
        self._finish(data, kind is None)
