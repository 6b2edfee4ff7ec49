"""A message's bytes: a caller's buffers on their way to C, and views of C's memory."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any, Self

from .._core.backend import ffi
from .._core.memory import foundations_of, view_of, whole_number
from .._core.views import c_address

if TYPE_CHECKING:
    from .._core.types import Buffer, Integer

UNPIN = c_address("pyfence_channel_release")


@contextmanager
def flat(buf: Buffer, offset: Integer = 0, size: Integer | None = None) -> Iterator[memoryview]:
    """The bytes that send_bytes() sends, with multiprocessing's errors."""
    with view_of(buf, "the message") as view:
        if (offset := whole_number(offset, "offset")) < 0:
            raise ValueError("offset is negative")
        if view.nbytes < offset:
            raise ValueError("buffer length < offset")
        size = view.nbytes - offset if size is None else whole_number(size, "size")
        if size < 0:
            raise ValueError("size is negative")
        if offset + size > view.nbytes:
            raise ValueError("buffer length < offset + size")
        whole = view.cast("B") if view.c_contiguous and size else memoryview(view.tobytes())
        with whole, whole[offset : offset + size] as part:
            yield part


class Spans:
    """Holds flat buffers in place during a `with` block, as an `array` of pyfence_span."""

    __slots__ = ("_below", "_held", "array", "nbytes")

    def __init__(self, pieces: Sequence[Any]) -> None:
        self._below = [foundations_of(piece) for piece in pieces if type(piece) is memoryview]
        self._held = [ffi.from_buffer(piece) for piece in pieces]
        self.array = ffi.new("pyfence_span[]", [(data, len(data)) for data in self._held])
        self.nbytes = sum(map(len, self._held))

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self._below.clear()
        for data in self._held:
            ffi.release(data)


def view_at(pin: int) -> Any:
    return ffi.cast("pyfence_channel_view *", pin)
