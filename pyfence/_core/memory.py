"""Checks a caller's buffer, and holds it so that it can neither move nor go away."""

from __future__ import annotations

import sys

from .backend import REFCOUNTED, ffi, lib
from .order import refuse_order

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any, Self

    from .types import Buffer, Integer

CACHE_LINES = 128


def whole_number(value: Any, name: str) -> int:
    if type(value) is int:
        return value
    refuse_order(value, name)
    if not hasattr(type(value), "__index__"):
        placing = hasattr(value, "__len__") and not isinstance(value, str)
        remedy = "; to use a buffer, call from_buffer() or create()" if placing else ""
        raise TypeError(f"{name} must be an integer, not {type(value).__name__}{remedy}")
    return range(value).stop


def count_of(value: Any, name: str, least: int = 0) -> int:
    """`value` as an integer that is `least` or more."""
    number = whole_number(value, name)
    if number < least:
        raise ValueError(f"{name} is {number}; it must be {least} or more")
    return number


def in_range(value: Any, name: str, least: int, most: int) -> int:
    number = whole_number(value, name)
    if not least <= number <= most:
        raise ValueError(f"{name} is {number}; it must be from {least} to {most}")
    return number


def view_of(buffer: Any, name: str, write: bool = False) -> memoryview:
    """A memoryview of plain data, of any shape."""
    try:
        view = memoryview(buffer)
    except TypeError:
        remedy = (
            "encode it first"
            if isinstance(buffer, str) and not write
            else "pass its .buf"
            if hasattr(buffer, "buf")
            else "pass its .get_obj()"
            if hasattr(buffer, "get_obj")
            else "pass a bytearray, mmap, memoryview or numpy array"
        )
        raise TypeError(f"{name} is {type(buffer).__name__}, not a buffer; {remedy}") from None
    # In a structure's format, what stands between colons is a field's name.
    if "O" in view.format and "O" in "".join(view.format.split(":")[::2]):
        view.release()
        raise TypeError(f"{name} holds Python objects; use an array of numbers or bytes")
    if write and view.readonly:
        view.release()
        raise TypeError(f"{name} is read-only; pass a writable buffer, such as a bytearray or mmap")
    if not view.c_contiguous:
        foundations_of(view)  # a caller may copy it at once
    return view


def foundations_of(view: memoryview) -> list[memoryview]:
    """An export of whatever a numpy array was made from, which numpy itself may not hold."""
    numpy = sys.modules.get("numpy")
    # Another buffer's `base` may be anything, such as a pointer in a ctypes structure.
    based = getattr(numpy, "ndarray", ()), getattr(numpy, "generic", ())
    held: list[memoryview] = []
    link: Any = view
    loose = False  # whether some link may keep the next without an export
    try:
        for _ in range(64):
            if type(link) is memoryview:
                link = link.obj
            elif isinstance(link, based):
                link, loose = link.base, True
            elif not loose or link is None:
                break
            else:
                try:
                    held = [memoryview(link)]
                    link, loose = held[0].obj, False
                except (TypeError, BufferError):  # as_strided() puts a plain object in between
                    link = getattr(link, "base", None)
    except ValueError:
        raise ValueError("the memory under this array is closed; do not use the array") from None
    return held


def first_item(buffer: Any, view: memoryview, name: str) -> Any:
    """A pointer to it, whatever the strides. The view must not be empty."""
    if view.c_contiguous:
        return ffi.from_buffer(view)
    if REFCOUNTED and not view.suboffsets:
        return lib._pyfence_buffer_address(id(view))
    if hasattr(buffer, "__array_interface__"):
        return ffi.cast("void *", buffer.__array_interface__["data"][0])
    raise ValueError(f"{name} has gaps and does not tell its address; pass a numpy array")


def release_all(held: list[Any]) -> None:
    """Empties the list and releases its views now, whichever thread's turn it is to free them.

    Several threads may do so at once.
    """
    while held:
        try:
            each = held.pop()
        except IndexError:
            return
        if type(each) is memoryview:
            each.release()


class Memory:
    """Contiguous bytes at a known address, valid while this object lives.

    As a context manager it lets go at the end of the block. That matters when the block raises,
    since a traceback keeps local variables, and so would keep an mmap from closing.
    """

    __slots__ = ("_keep", "address", "format", "nbytes", "private", "readonly", "shape")

    def __init__(self, address: int, nbytes: int, keep: list[Any]) -> None:
        self.address = address
        self.nbytes = nbytes
        self.format = "B"
        self.shape: tuple[int, ...] = ()  # of the caller's buffer
        self.readonly = False
        self.private = False
        self._keep = keep

    @classmethod
    def of(cls, buffer: Buffer, name: str = "the buffer", write: bool = False) -> Self:
        """Holds a buffer in place."""
        return cls._of_view(
            view_of(buffer, name, write), name, "pass the array that it is a view of"
        )

    @classmethod
    def of_data(cls, buffer: Buffer, name: str) -> Self:
        """Holds data that will only be read: the bytes that ``bytes(buffer)`` would give."""
        view = view_of(buffer, name)
        if view.f_contiguous and not view.c_contiguous:
            view = memoryview(view.tobytes())
        return cls._of_view(view, name, "copy it with numpy.ascontiguousarray()")

    @classmethod
    def _of_view(cls, view: memoryview, name: str, remedy: str) -> Self:
        if view.nbytes and not view.c_contiguous:
            view.release()
            raise ValueError(f"{name} is not contiguous in C order; {remedy}")
        address = int(ffi.cast("uintptr_t", ffi.from_buffer(view if view.nbytes else b"")))
        memory = cls(address, view.nbytes, [view, *foundations_of(view)])
        memory.format, memory.shape = view.format, view.shape or ()
        memory.readonly = view.readonly
        return memory

    @classmethod
    def allocate(cls, nbytes: int) -> Self:
        """Zeroed memory that shares its cache lines with nothing."""
        try:
            block = ffi.new("char[]", nbytes + 2 * CACHE_LINES)
        except (MemoryError, OverflowError):
            raise MemoryError(f"cannot allocate {nbytes} bytes; ask for less") from None
        address = int(ffi.cast("uintptr_t", block))
        memory = cls(address + -address % CACHE_LINES, nbytes, [block])
        memory.private = True
        return memory

    @classmethod
    def place(
        cls, buffer: Buffer, offset: Integer, nbytes: int, align: int, user: str, write: bool = True
    ) -> Self:
        """Holds a buffer from `offset` on, having checked that `user` can live there."""
        offset = count_of(offset, "offset")
        memory = cls.of(buffer, write=write)
        try:
            check_place(memory.address, memory.nbytes, offset, nbytes, align, user)
        except ValueError:
            memory.release()
            raise
        memory.address += offset
        memory.nbytes -= offset
        return memory

    @property
    def pointer(self) -> Any:
        return ffi.cast("char *", self.address)

    def holds(self) -> list[Any]:
        """What keeps the same bytes until release_all(), whatever becomes of this object."""
        return [memoryview(it) if type(it) is memoryview else it for it in self._keep.copy()]

    def release(self) -> None:
        release_all(self._keep)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.release()


def check_place(address: int, size: int, offset: int, nbytes: int, align: int, user: str) -> None:
    """Raises unless `nbytes` fit, aligned, at `offset` in `size` bytes that start at `address`."""
    if offset + nbytes > size:
        raise ValueError(
            f"the buffer is too short: it has {size} bytes, and {user} needs {nbytes} at offset "
            f"{offset}; use one of at least {offset + nbytes}"
        )
    past = (address + offset) % align
    if past:
        choices = [n for n in (offset - past, offset - past + align) if n >= 0]
        where = " in this buffer" if address % align else ""
        raise ValueError(
            f"offset {offset} is not {align}-byte aligned{where}, which {user} needs; "
            f"use {' or '.join(map(str, choices))}"
        )


def snapshot(message: Buffer) -> bytes:
    """The message as it is now, for the iterator that gave it may refill its buffer."""
    if type(message) is bytes:
        return message
    with Memory.of_data(message, "the message") as memory:
        copy: bytes = ffi.unpack(memory.pointer, memory.nbytes)
        return copy
