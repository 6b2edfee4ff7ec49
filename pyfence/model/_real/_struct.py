"""The struct module on modelled memory, with the accesses that CPython's makes."""

import functools
import re
import struct
import sys
from collections.abc import Iterator
from typing import Any, NamedTuple

from .._aliases import INSTANCES, MODELS
from .._tears import transfer
from .._view import Buffer, View

_NATIVE = "@=" + {"little": "<", "big": ">!"}[sys.byteorder]
_SINGLY = 4  # a longer run of one code is one access, which tears between its items


class _Field(NamedTuple):
    start: int
    end: int
    loads: int  # how many bytes are read in one step; 0 for a string, which is copied
    stores: int
    code: str  # for the report


@functools.lru_cache(maxsize=256)
def _fields(layout: str) -> list[_Field]:
    order = layout[0] if layout[:1] in tuple("@=<>!") else "@"
    fields, so_far = [], order
    for digits, code in re.findall(r"(\d*)([^\d\s])", layout.removeprefix(order)):
        so_far += digits + code
        end, number = struct.calcsize(so_far), int(digits or 1)
        size = struct.calcsize(order + code)
        start = end - number * size
        if code == "x" or not number:
            continue
        if code in "sp":
            fields.append(_Field(start, end, 0, 0, ""))
            continue
        # With a byte order given, only what is a C type of this machine is moved whole, and even
        # then a float is packed byte by byte.
        whole = order in _NATIVE and size == struct.calcsize(code) <= 8 and code != "e"
        loads = size if whole else 1
        stores = loads if order == "@" or code not in "fd" else 1
        step = size if number <= _SINGLY else end - start
        for at in range(start, end, step):
            fields.append(_Field(at, at + step, loads, stores, order + code))
    return fields


def _bytes_of(buffer: Buffer) -> View:
    view = buffer._as_view()
    if not view.contiguous:
        raise BufferError("the buffer is not contiguous")
    return view


def _start(view: View, offset: int, size: int) -> int | None:
    """Where in the block `size` bytes at `offset` begin, if they are within `view`."""
    first = range(offset).stop + (view.nbytes if offset < 0 else 0)
    return view._offsets.start + first if 0 <= first <= view.nbytes - size else None


class Struct(struct.Struct):
    """A real one, to all but modelled memory."""

    __slots__ = ()

    def pack_into(self, buffer: Any, offset: Any, *values: Any) -> None:
        if not isinstance(buffer, Buffer):
            return super().pack_into(buffer, offset, *values)
        view = _bytes_of(buffer)
        if view.readonly:
            raise TypeError("argument must be read-write bytes-like object")
        if (start := _start(view, offset, self.size)) is None:
            return super().pack_into(bytearray(view.nbytes), offset, *values)  # for its error
        untouched = b"\xff" * self.size
        data = bytearray(untouched)
        try:
            super().pack_into(data, 0, *values)
        except Exception:
            if data != untouched:  # the target is cleared before a bad value is noticed
                self._store(view, start, bytes(data))
            raise
        self._store(view, start, bytes(data))

    def _store(self, view: View, start: int, data: bytes) -> None:
        if data:
            transfer(view._block, start, start + len(data), bytes(len(data)), verb="clear")
        for begin, end, _, item, code in _fields(self.format):
            transfer(view._block, start + begin, start + end, data[begin:end], item=item, code=code)

    def unpack_from(self, buffer: Any, offset: Any = 0) -> tuple[Any, ...]:
        if not isinstance(buffer, Buffer):
            return super().unpack_from(buffer, offset)
        view = _bytes_of(buffer)
        if (start := _start(view, offset, self.size)) is None:
            return super().unpack_from(bytes(view.nbytes), offset)  # for its error
        data = bytearray(self.size)
        for begin, end, item, _, code in _fields(self.format):
            data[begin:end] = transfer(
                view._block, start + begin, start + end, item=item, code=code
            )
        return super().unpack(data)

    def unpack(self, buffer: Any) -> tuple[Any, ...]:
        if not isinstance(buffer, Buffer):
            return super().unpack(buffer)
        if (nbytes := _bytes_of(buffer).nbytes) != self.size:
            return super().unpack(bytes(nbytes))  # for its error
        return self.unpack_from(buffer)

    def iter_unpack(self, buffer: Any) -> Iterator[tuple[Any, ...]]:
        if not isinstance(buffer, Buffer):
            return super().iter_unpack(buffer)
        nbytes = _bytes_of(buffer).nbytes
        super().iter_unpack(bytes(nbytes))  # for its error
        return (self.unpack_from(buffer, offset) for offset in range(0, nbytes, self.size))


def _function(name: str) -> Any:
    return lambda layout, /, *rest, **more: getattr(Struct(layout), name)(*rest, **more)


MODELS["struct"] = {
    name: _function(name) for name in ("pack_into", "unpack", "unpack_from", "iter_unpack")
} | {"Struct": Struct}
INSTANCES[struct.Struct] = lambda real: Struct(real.format)
