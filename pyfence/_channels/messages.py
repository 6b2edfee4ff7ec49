"""A message's bytes: a caller's buffers on their way to C, and views of C's memory."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from math import prod
from typing import TYPE_CHECKING, Any, Self

from .._core.backend import ffi, lib
from .._core.memory import foundations_of, view_of, whole_number
from .._core.views import c_address

if TYPE_CHECKING:
    from .._core.types import Buffer, Integer

UNPIN = c_address("_pyfence_channel_unpin")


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


class Strided:
    """A piece of a message that has gaps where it lies now. Its items are sent in C order."""

    __slots__ = ("_keep", "_nbytes", "fields")

    def __init__(
        self, at: int, itemsize: int, shape: Sequence[int], strides: Sequence[int], keep: object
    ) -> None:
        self._keep, self._nbytes = keep, itemsize * prod(shape)
        axes = ffi.new("uint64_t[]", tuple(shape)), ffi.new("int64_t[]", tuple(strides))
        self.fields = ffi.cast("void *", at), itemsize, len(shape), *axes  # of a pyfence_view

    def __len__(self) -> int:
        return self._nbytes

    def packed(self) -> bytearray:
        items = bytearray(self._nbytes)
        lib._pyfence_strided_pack(ffi.from_buffer(items), ffi.new("pyfence_view *", self.fields))
        return items


class Spans:
    """Holds flat buffers in place during a `with` block, as the `array` that `step` sends."""

    __slots__ = ("_below", "_held", "array", "nbytes", "step")

    def __init__(self, pieces: Sequence[Any]) -> None:
        self._below = [foundations_of(piece) for piece in pieces if type(piece) is memoryview]
        self._held = [ffi.from_buffer(piece) for piece in pieces if type(piece) is not Strided]
        spans = [(data, len(data)) for data in self._held]
        if len(spans) == len(pieces):
            self.step, self.array = lib._pyfence_channel_send_step, ffi.new("pyfence_span[]", spans)
        else:
            views = [it.fields if type(it) is Strided else spans.pop(0) for it in pieces]
            self.step, self.array = lib._pyfence_channel_pack_step, ffi.new("pyfence_view[]", views)
        self.nbytes = sum(map(len, pieces))

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self._below.clear()
        for data in self._held:
            ffi.release(data)


def view_at(pin: int) -> Any:
    return ffi.cast("pyfence_channel_view *", pin)
