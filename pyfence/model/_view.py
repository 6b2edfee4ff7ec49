"""A memoryview of a block, and the accesses that it makes."""

import dis
import math
import mmap
import struct
import sys
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any, NoReturn, Self, SupportsIndex

from pyfence._core.hook import StandIn

from ._aliases import MODELS
from ._errors import Unsupported
from ._run import NO_BUFFER, Block, current
from ._source import offset_of, span_at
from ._tears import transfer

if TYPE_CHECKING:
    from typing import type_check_only

_AMBIGUOUS = "it is not known if items or bytes are wanted here; call tolist() or tobytes()"


class Buffer(StandIn):
    """Stands for an object that exports a buffer."""

    __slots__ = ()

    def _as_view(self) -> "View":
        """What `memoryview(self)` gives."""
        raise NotImplementedError

    def _detached(self) -> Any:
        """What it holds now, as an ordinary value."""
        return bytes(self)

    def _by_reference(self) -> Any:
        """If a channel passes it by reference, what `__reduce__` would return for that."""
        return None

    def __bytes__(self) -> bytes:
        return self._as_view().tobytes()

    def __array__(self, *arguments: Any, **keywords: Any) -> Any:
        if "numpy" not in MODELS:
            refuse(NO_BUFFER)
        return MODELS["numpy"]["asarray"](self).__array__(*arguments, **keywords)

    def _items(self) -> Iterator[Any]:
        raise NotImplementedError

    def _copied_by(self, instruction: str, text: str) -> bool:
        """Whether the code that iterates over it takes all its bytes at once."""
        return False

    def __iter__(self) -> Iterator[Any]:
        # A bytearray would copy a real buffer's bytes, and falls back on iterating over this one.
        caller = sys._getframe(1)
        code, offset = caller.f_code, offset_of(caller)
        if (instruction := dis.opname[code.co_code[offset]]) != "GET_ITER":
            text = span_at(code, offset).text()
            if text.startswith("bytearray(") or self._copied_by(instruction, text):
                return iter(bytes(self))
            if not text and "bytearray" in code.co_names and self._as_view().format != "B":
                refuse(_AMBIGUOUS)
        return self._items()

    def _open(self, cls: type, verb: str, offset: int, **keywords: Any) -> Any:
        return self._as_view()._open(cls, verb, offset, **keywords)


class View(Buffer):
    """The items of one format at `_offsets` in a block."""

    __slots__ = ("_block", "_copies", "_offsets", "_shape", "format", "itemsize", "readonly")
    __hash__ = None  # type: ignore[assignment]
    __class__ = property(lambda _: memoryview)

    def _cover(self, block: Block, offsets: range, code: str, readonly: bool) -> None:
        self._block, self._offsets, self.readonly = block, offsets, readonly
        self.format, self.itemsize = code, struct.calcsize(code)
        self._copies = False  # whether a slice is read at once, as an mmap's is
        self._shape: tuple[int, ...] | None = None  # unless it has one dimension

    def _blank(self) -> Self:
        raise NotImplementedError

    def _view(self, offsets: range, code: str, shape: tuple[int, ...] | None = None) -> Self:
        view = self._blank()
        view._cover(self._block, offsets, code, self.readonly)
        view._shape = shape
        return view

    def _as_view(self) -> Self:
        return self._view(self._offsets, self.format, self._shape)

    # Accesses.

    def _item(self, start: int, data: bytes | None = None) -> bytes:
        size = self.itemsize
        return transfer(self._block, start, start + size, data, item=size, code=self.format)

    def _copy(self, data: bytes | None = None) -> bytes:
        if len(self._offsets) == 1:
            return self._item(self._offsets[0], data)
        start = self._offsets[0]
        return transfer(self._block, start, start + self.nbytes, data, grain=self.itemsize)

    def _offset(self, index: Any) -> int:
        if self._shape is not None or type(index) is tuple:
            places = _typed(struct.pack(f"{len(self._offsets)}Q", *self._offsets), "Q", self.shape)
            offset: int = places[index]
            return offset
        try:
            return self._offsets[index]  # type: ignore[no-any-return]
        except IndexError:
            raise IndexError(
                f"index {index} is outside the {len(self)} items of this Memory"
            ) from None

    def _slice(self, key: slice) -> Self:
        if self._shape is None:
            return self._view(self._offsets[key], self.format)
        rows, row = range(len(self))[key], math.prod(self._shape[1:])
        if rows.step != 1:
            refuse("a memoryview of several dimensions is sliced with a step; use a numpy array")
        offsets = self._offsets[rows.start * row : rows.stop * row]
        return self._view(offsets, self.format, (len(rows), *self._shape[1:]))

    def __getitem__(self, key: SupportsIndex | slice | tuple[int, ...]) -> Any:
        if isinstance(key, slice):
            view = self._slice(key)
            return view.tobytes() if self._copies else view
        return struct.unpack(self.format, self._item(self._offset(key)))[0]

    def __setitem__(self, key: SupportsIndex | slice | tuple[int, ...], value: Any) -> None:
        if self.readonly:
            raise TypeError("cannot modify read-only memory")
        if not isinstance(key, slice):
            item = _typed(bytearray(self.itemsize), self.format)
            item[0] = value
            self._item(self._offset(key), item.tobytes())
            return
        view, source = self._slice(key), as_view(value)
        if source.nbytes != view.nbytes or not (self._copies or _alike(source, view)):
            raise (IndexError if self._copies else ValueError)(
                f"cannot assign {source.nbytes} bytes of format {source.format!r} to a slice of "
                f"{view.nbytes} bytes of format {view.format!r}"
            )
        view._write(source.tobytes())

    def _write(self, data: bytes) -> None:
        if self.contiguous and data:
            self._copy(data)
        else:
            for i, start in enumerate(self._offsets):
                self._item(start, data[i * self.itemsize : (i + 1) * self.itemsize])

    def tobytes(self) -> bytes:
        """Read all of it."""
        if self.contiguous and self._offsets:
            return self._copy()
        return b"".join([self._item(start) for start in self._offsets])

    __bytes__ = tobytes

    def tolist(self) -> list[Any]:
        """Read all of it, as numbers."""
        return _typed(self.tobytes(), self.format, self._shape).tolist()

    def hex(self, *separator: Any) -> str:
        """Read all of it, as hexadecimal digits."""
        return self.tobytes().hex(*separator)

    def _items(self) -> Iterator[Any]:
        return (self[i] for i in range(len(self)))

    def _copied_by(self, instruction: str, text: str) -> bool:
        copies = instruction in ("STORE_SUBSCR", "STORE_SLICE") or ".extend(" in text
        if copies and self.format != "B":
            refuse(_AMBIGUOUS)
        return copies

    def __eq__(self, other: Any) -> bool:
        try:
            other = as_view(other)
        except TypeError:
            return NotImplemented
        return bool(self.shape == other.shape and self.tolist() == other.tolist())

    def __radd__(self, other: bytes) -> bytes:
        return other + self.tobytes() if type(other) is bytes else NotImplemented

    # Shape.

    def __len__(self) -> int:
        return self.shape[0] if self.shape else 1

    @property
    def nbytes(self) -> int:
        return len(self._offsets) * self.itemsize

    @property
    def shape(self) -> tuple[int, ...]:
        return (len(self._offsets),) if self._shape is None else self._shape

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @property
    def strides(self) -> tuple[int, ...]:
        return tuple(self._offsets.step * math.prod(self.shape[i + 1 :]) for i in range(self.ndim))

    @property
    def contiguous(self) -> bool:
        return self._offsets.step == self.itemsize or len(self._offsets) <= 1

    c_contiguous = contiguous

    def cast(self, format: str, shape: Any = None) -> Self:
        """A view with items of another struct format. An aligned item is never seen torn."""
        if not self.contiguous:
            raise TypeError("only a contiguous Memory can be cast")
        size = _typed(bytes(8 * self.itemsize), self.format).cast(format).itemsize  # type: ignore[call-overload]
        if self.nbytes % size:
            raise TypeError(f"{self.nbytes} bytes are not a whole number of {format!r} items")
        if shape is not None and math.prod(shape) * size != self.nbytes:
            raise TypeError(f"{self.nbytes} bytes are not {shape} items of format {format!r}")
        start = self._offsets.start
        shape = None if shape is None or len(shape) == 1 else tuple(shape)
        return self._view(range(start, start + self.nbytes, size), format.removeprefix("@"), shape)

    def toreadonly(self) -> Self:
        """A view that cannot be written through."""
        view = self._as_view()
        view.readonly = True
        return view

    def release(self) -> None:
        """Does nothing: there is no export to give up."""

    close = release

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        pass

    def __repr__(self) -> str:
        start = self._offsets.start
        return f"<model.Memory [{start}:{start + self.nbytes}] of format {self.format!r}>"

    # What cannot be followed.

    if TYPE_CHECKING:  # so that it can be passed where a buffer is expected

        @type_check_only
        def __buffer__(self, flags: int, /) -> memoryview: ...

    def __getattr__(self, name: str) -> NoReturn:
        if not name.startswith("_") and (hasattr(mmap.mmap, name) or hasattr(memoryview, name)):
            refuse(f"model.Memory has no `{name}`; index or slice it instead")
        raise AttributeError(f"'Memory' object has no attribute {name!r}")


def _typed(data: bytes | bytearray, code: str, shape: Any = None) -> "memoryview[Any]":
    return memoryview(data).cast(code, *[shape][: shape is not None])  # type: ignore[call-overload,no-any-return]


def _alike(one: Any, other: View) -> bool:
    return bool(one.format.removeprefix("@") == other.format and one.shape == other.shape)


def as_view(value: Any) -> Any:
    """`memoryview(value)`, whether that is modelled or real."""
    return value._as_view() if isinstance(value, Buffer) else memoryview(value)


def refuse(reason: str) -> NoReturn:
    if (run := current()) is not None:
        run.refuse(reason)
    raise Unsupported(reason)
