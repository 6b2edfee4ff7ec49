"""numpy arrays on modelled memory. This module is imported only if the code under test uses numpy.

The real numpy does every operation, on a shadow: an array of the same geometry in private memory.
A result that lies in that memory is a view. What is read is loaded into the shadow first, and what
is written is found by doing the operation on zeros and on ones.
"""

import functools
import math
import operator
import weakref
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import numpy.ctypeslib
from numpy.lib.mixins import NDArrayOperatorsMixin

from .._aliases import MODELS
from .._memory import bytes_of
from .._run import Block
from .._tears import transfer
from .._view import Buffer, View, refuse
from ._files import block_of
from ._world import constant, world

_GEOMETRY = frozenset("shape dtype ndim size itemsize nbytes strides flags device".split())
# These make a view if they can, and then read nothing.
_VIEWING = frozenset(
    "T mT real imag view reshape ravel transpose swapaxes moveaxis rollaxis squeeze expand_dims "
    "diagonal flip fliplr flipud split array_split hsplit vsplit atleast_1d atleast_2d atleast_3d "
    "broadcast_to sliding_window_view getfield astype array asarray asanyarray ascontiguousarray "
    "as_array require unstack".split()
)
_NOT_READING = frozenset(
    "shape ndim size zeros_like ones_like empty_like full_like result_type shares_memory "
    "may_share_memory iscomplexobj isrealobj".split()
)
_WRITING = frozenset("copyto put putmask place put_along_axis fill_diagonal fill setfield".split())
_REORDERING = frozenset({"sort", "partition"})  # as methods
_MAX_RUNS = 64  # a read of more separate parts than this reads the gaps too


def _address(array: Any) -> int:
    address: int = array.__array_interface__["data"][0]
    return address


def _grain(dtype: Any) -> int:
    """How many bytes numpy moves in one step; 0 if it copies them as memcpy does."""
    if dtype.names:
        parts = [n for kind, at, *_ in dtype.fields.values() for n in (_grain(kind.base), at)]
        return math.gcd(dtype.itemsize, 8, *parts)
    return 0 if dtype.kind in "SUV" else min(dtype.itemsize // (1 + (dtype.kind == "c")), 8)


def _runs(marked: Any, first: int) -> list[tuple[int, int]]:
    edges = np.flatnonzero(np.diff(marked, prepend=False, append=False)) + first
    return list(zip(edges[::2].tolist(), edges[1::2].tolist(), strict=True))


class _SharedShadow(np.ndarray[Any, Any]):
    """numpy passes this class on to a view exactly where it would pass a SharedArray's on."""

    origin: Any = None

    def __array_finalize__(self, source: Any) -> None:
        self.origin = getattr(source, "origin", None)


_UNSURE = "unsure"  # the origin of a view that may or may not be a SharedArray


class _Shadows:
    """The private memory of one operation."""

    def __init__(self) -> None:
        self._memory: dict[Block, Any] = {}
        self._origin: Any = None  # of the views that are plain arrays

    def memory(self, block: Block) -> Any:
        if block not in self._memory:
            self._memory[block] = np.zeros(len(block.data), np.uint8)
        return self._memory[block]

    def of(self, array: "Array") -> Any:
        memory = self.memory(array._block)
        shadow = np.ndarray(array._shape, array._dtype, memory, array._start, array._strides)
        shadow.flags.writeable = array._writeable
        return shadow

    def viewed(self, array: "Array") -> Any:
        """The shadow for an operation whose result counts only if it is a view."""
        shadow = self.of(array)
        if array._origin is not None:
            shadow = shadow.view(_SharedShadow)
            shadow.origin = array._origin
        return shadow

    def loaded(self, array: "Array", runs: list[tuple[int, int]] | None = None) -> Any:
        runs = array._parts() if runs is None else runs
        if len(runs) > _MAX_RUNS:
            runs = [(runs[0][0], runs[-1][1])]
        for start, end in runs:
            data = array._transfer(start, end)
            self.memory(array._block)[start:end] = np.frombuffer(data, np.uint8)
        if array._origin is not None:
            self._origin = _UNSURE
        return self.of(array)

    def view(self, result: Any) -> Any:
        """`result`, with each array in it that lies in the shadows' memory modelled again."""
        if type(result) in (tuple, list):
            return type(result)(map(self.view, result))
        if isinstance(result, np.ndarray) and result.size:
            for block, memory in self._memory.items():
                if 0 <= (start := _address(result) - _address(memory)) < len(memory):
                    if type(result) not in (np.ndarray, _SharedShadow):
                        refuse("a subclass of ndarray cannot be followed; use a plain array")
                    return Array(block, start, result, getattr(result, "origin", self._origin))
        if isinstance(result, np.flatiter | np.nditer):
            refuse("numpy's iterators cannot be followed; index the array")
        return result


def _mapped(value: Any, function: Callable[["Array"], Any]) -> Any:
    """`value`, with `function` applied to each modelled array in it."""
    if isinstance(value, Buffer):
        return function(_array_of(value))
    if type(value) in (tuple, list):
        return type(value)([_mapped(each, function) for each in value])
    if type(value) is dict:
        return {key: _mapped(each, function) for key, each in value.items()}
    return value


def _has_view(result: Any) -> bool:
    return any(map(_has_view, result)) if type(result) in (tuple, list) else type(result) is Array


def _copied(value: Any) -> Any:
    return _mapped(value, lambda array: array._detached())


def _call(name: str, function: Any, arguments: tuple[Any, ...], keywords: dict[str, Any]) -> Any:
    shadows = _Shadows()
    if name in _NOT_READING:
        return function(*_mapped(arguments[:2], shadows.of), *arguments[2:], **_copied(keywords))
    if name in _VIEWING and arguments and isinstance(arguments[0], Buffer):
        arguments, keywords = (arguments[0], *_copied(arguments[1:])), _copied(keywords)
        try:
            result = shadows.view(function(*_mapped(arguments, shadows.viewed), **keywords))
        except ValueError:  # zeros may not convert
            result = None
        if _has_view(result):
            return result
    if name in _WRITING and arguments and isinstance(arguments[0], Array):
        rest, keywords = _copied(arguments[1:]), _copied(keywords)
        return arguments[0]._write(lambda shadow: function(shadow, *rest, **keywords))
    out = keywords.get("out")
    if _has_view(out):
        assert out is not None
        if type(out) is tuple and len(out) > 1:
            refuse("several outputs in modelled memory cannot be followed; assign them in turn")
        target = out[0] if type(out) is tuple else out
        arguments, keywords = _copied(arguments), _copied(keywords | {"out": None})
        target._write(lambda shadow: function(*arguments, **keywords | {"out": shadow}))
        return target

    def read(array: Array) -> Any:
        shadow = shadows.loaded(array)
        shadow.flags.writeable = False
        return shadow[()] if array._record else shadow

    try:
        return shadows.view(function(*_mapped(arguments, read), **_mapped(keywords, read)))
    except ValueError as error:
        if "read-only" in str(error):
            refuse(f"`{name}` writes in a way that cannot be followed; assign its result instead")
        raise


def _method(name: str) -> Any:
    def method(self: "Array", *arguments: Any, **keywords: Any) -> Any:
        def real(shadow: Any, *arguments: Any, **keywords: Any) -> Any:
            return getattr(shadow, name)(*arguments, **keywords)

        if name in _REORDERING:
            real(copy := self._detached(), *arguments, **keywords)
            return self.__setitem__(..., copy)
        return _call(name, real, (self, *arguments), keywords)

    return method


class Array(Buffer, NDArrayOperatorsMixin):
    """No ndarray, since C code would then read its memory unseen."""

    __slots__ = (
        "_block",
        "_origin",
        "_record",
        "_shape",
        "_start",
        "_strides",
        "_type",
        "_writeable",
    )
    __class__ = property(lambda self: np.void if self._record else np.ndarray)
    __hash__ = None  # type: ignore[assignment]

    def __init__(self, block: Block, start: int, like: Any, origin: Any = None) -> None:
        """A SharedArray's `origin` is a function that makes its views, and its first argument."""
        if like.dtype.hasobject:
            refuse("Python objects in shared memory cannot be followed; use numbers or bytes")
        self._block, self._start, self._type = block, start, constant(like.dtype, like.dtype.char)
        self._shape, self._strides, self._writeable = like.shape, like.strides, like.flags.writeable
        self._record = False  # an item of a structured array, which is a view too
        self._origin = origin

    @property
    def _dtype(self) -> Any:
        return self._type.value

    # Accesses.

    def _transfer(self, start: int, end: int, data: bytes | None = None) -> bytes:
        dtype = self._dtype
        code = dtype.char if dtype.char in "?bBhHiIlLqQfd" and dtype.isnative else ""
        return transfer(self._block, start, end, data, item=_grain(dtype), code=code)

    def _bounds(self) -> tuple[int, int]:
        spans = [(n - 1) * step for n, step in zip(self._shape, self._strides, strict=True)]
        first = self._start + sum(span for span in spans if span < 0)
        return first, first + sum(map(abs, spans)) + self._dtype.itemsize

    def _parts(self, key: Any = ...) -> list[tuple[int, int]]:
        """The runs of bytes that `self[key]` has."""
        if not math.prod(self._shape):
            return []
        (first, end), size = self._bounds(), self._dtype.itemsize
        if key is ... and self._shadow().flags.forc:
            return [(first, end)]
        places = np.indices(self._shape, sparse=True)
        offsets = np.broadcast_to(sum(map(operator.mul, places, self._strides)), self._shape)
        marked = np.zeros(end - first, bool)
        marked[np.ravel(offsets[key])[:, None] + (self._start - first + np.arange(size))] = True
        return _runs(marked, first)

    def _shadow(self) -> Any:
        return _Shadows().of(self)

    def _detached(self) -> Any:
        copy = _Shadows().loaded(self).copy("K")
        return copy[()] if self._record else copy

    def _write(self, operation: Callable[[Any], Any]) -> None:
        (first, end), shadows = self._bounds(), _Shadows()
        memory = shadows.memory(self._block)[first:end]
        operation(shadows.of(self))
        data = memory.copy()
        memory[:] = 255
        operation(shadows.of(self))
        for start, stop in _runs(data == memory, first) if math.prod(self._shape) else ():
            self._transfer(start, stop, data[start - first : stop - first].tobytes())

    def _select(self, key: Any) -> tuple["Array | None", bool]:
        """The view that `key` selects, if it is one, and whether numpy gives a scalar for it."""
        shadows = _Shadows()
        shadow = shadows.viewed(self)
        result = shadow[key]
        scalar = isinstance(result, np.generic)
        if scalar:
            result = shadow[(*key, ...) if type(key) is tuple else (key, ...)]
        view = shadows.view(result)
        return view if type(view) is Array else None, scalar

    def _key(self, key: Any) -> Any:
        return self._dtype.names[key] if self._record and isinstance(key, int) else _copied(key)

    def __getitem__(self, key: Any) -> Any:
        key = self._key(key)
        view, scalar = self._select(key)
        if view is None:
            empty = not np.size(self._shadow()[key])
            return _Shadows().loaded(self, [] if empty else self._parts(key))[key]
        if scalar or (self._record and not view._shape):
            if not view._dtype.names:
                return view._detached()[()]
            view._record = True
        return view

    def __setitem__(self, key: Any, value: Any) -> None:
        key = self._key(key)
        view, scalar = self._select(key)
        if type(value) is Array and view is not None and _place(view) == _place(value):
            return  # as `a[1:] += 1` ends
        value = _copied(value)
        if view is None:
            self._write(lambda shadow: operator.setitem(shadow, key, value))
        else:
            view._write(lambda shadow: operator.setitem(shadow, () if scalar else ..., value))

    def __len__(self) -> int:
        return len(self._dtype.names if self._record else self._shadow())

    def _items(self) -> Iterator[Any]:
        return (self[i] for i in range(len(self)))

    # numpy's protocols.

    def __array_ufunc__(self, ufunc: Any, method: str, *inputs: Any, **keywords: Any) -> Any:
        if method == "at" and isinstance(inputs[0], Array):
            target, (key, *operands) = inputs[0], _copied(inputs[1:])
            shadow = _Shadows().loaded(target, target._parts(key))
            ufunc.at(shadow, key, *operands)
            return target.__setitem__(key, shadow[key])
        return _call("a ufunc", getattr(ufunc, method), inputs, keywords)

    def __array_function__(self, function: Any, _: Any, arguments: Any, keywords: Any) -> Any:
        return _call(function.__name__, function, arguments, keywords)

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Any:
        """Whoever asks gets a copy. If it wanted a view, it must be done with it at once."""
        result = np.array(self._detached(), dtype)
        if not copy and result.dtype == self._dtype and (run := self._block.run) is not None:
            result.flags.writeable = False
            log, length = run.log, len(run.log)
            settle = world().require(
                lambda: run.log is log and len(log) == length,
                "this call keeps a view of modelled memory that cannot be followed; give it a copy",
            )
            weakref.finalize(result, settle)
        return result

    def _as_view(self) -> View:
        shadow, (first, end) = self._shadow(), self._bounds()
        if not shadow.flags.c_contiguous:
            refuse("the buffer of an array with gaps cannot be followed; index the array")
        view = bytes_of(self._block, first, end if shadow.size else first, not self._writeable)
        code = memoryview(shadow).format
        return view.cast(code, self._shape or None) if code in "?bBhHiIlLqQfd" else view

    def __bytes__(self) -> bytes:
        return bytes(self._detached().tobytes())

    def __reduce_ex__(self, protocol: Any) -> Any:
        return self._detached().__reduce_ex__(min(protocol, 4))

    def _by_reference(self) -> Any:
        if self._origin is None or self._record:
            return None
        if self._origin == _UNSURE:
            refuse("it is not known if this view is a SharedArray; make it by indexing one")
        function, place = self._origin
        geometry = self._shape, self._dtype, self._strides, self._writeable
        return function, (place, self._start, *geometry)

    def setflags(self, write: bool | None = None, **_: Any) -> None:
        self._writeable = self._writeable if write is None else write

    def __getattr__(self, name: str) -> Any:
        if name in _GEOMETRY:
            return getattr(self._shadow(), name)
        if name in ("T", "mT", "real", "imag"):
            return _call(name, operator.attrgetter(name), (self,), {})
        if name == "name" and self._by_reference():
            return self._origin[1][0]
        if name == "base":
            return bytes_of(self._block)
        if name == "data":
            return self._as_view()
        if name == "flat" and self._shadow().flags.c_contiguous:
            return self.reshape(-1)
        if name.startswith("_") or not hasattr(np.ndarray, name):
            raise AttributeError(f"'numpy.ndarray' object has no attribute {name!r}")
        if not callable(getattr(np.ndarray, name)):
            refuse(f"`{name}` of an array in modelled memory cannot be followed; index the array")
        return functools.partial(_method(name), self)

    def __setattr__(self, name: str, value: Any) -> None:
        if name in ("shape", "dtype"):
            like = self._shadow().reshape(value) if name == "shape" else self._shadow().view(value)
            Array.__init__(self, self._block, self._start, like, self._origin)
        else:
            object.__setattr__(self, name, value)

    def __repr__(self) -> str:
        return f"<array of shape {self._shape} and dtype {self._dtype} in modelled memory>"


Array.__name__ = "ndarray Memory"  # for Python's errors, by which a raw access is noticed
for _name in "bool int float complex index contains eq ne str format copy deepcopy".split():
    setattr(Array, f"__{_name}__", _method(f"__{_name}__"))


def shared_view(
    block: Block, start: int, shape: Any, dtype: Any, strides: Any, writeable: bool, origin: Any
) -> Array:
    like = np.ndarray(shape, dtype, _Shadows().memory(block), start, strides)
    like.flags.writeable = writeable
    return Array(block, start, like, origin)


def _place(array: Array) -> tuple[Any, ...]:
    return array._block, array._start, array._shape, array._strides, array._dtype


def _over(buffer: Buffer, make: Callable[[Any], Any]) -> Any:
    """The array that `make` gives, on the bytes of `buffer`."""
    view, shadows = buffer._as_view(), _Shadows()
    if not view.contiguous:
        raise BufferError("the buffer is not contiguous")
    memory = shadows.memory(view._block)[view._offsets.start :][: view.nbytes]
    memory.flags.writeable = not view.readonly
    return shadows.view(make(memory))


def _array_of(buffer: Buffer) -> Any:
    if type(buffer) is Array:
        return buffer
    if hasattr(buffer.__class__, "from_buffer"):  # ctypes
        like = np.asarray(memoryview(buffer.__class__()))  # type: ignore[arg-type]
        return _over(buffer, lambda memory: np.ndarray(like.shape, like.dtype, memory))
    view, shadows = buffer._as_view(), _Shadows()
    place = shadows.memory(view._block), view._offsets.start, view.strides
    like = np.ndarray(view.shape, view.format, *place)
    like.flags.writeable = not view.readonly
    return Array(view._block, view._offsets.start, like)


def _ndarray(shape: Any, dtype: Any = float, buffer: Any = None, *rest: Any, **more: Any) -> Any:
    if not isinstance(buffer, Buffer):
        return np.ndarray(shape, dtype, buffer, *rest, **more)
    return _over(buffer, lambda memory: np.ndarray(shape, dtype, memory, *rest, **more))


def _frombuffer(buffer: Any, *rest: Any, **more: Any) -> Any:
    if not isinstance(buffer, Buffer):
        return np.frombuffer(buffer, *rest, **more)
    return _over(buffer, lambda memory: np.frombuffer(memory, *rest, **more))


def _memmap(filename: Any, dtype: Any = np.uint8, mode: Any = "r+", *rest: Any, **more: Any) -> Any:
    real = np.memmap(filename, dtype, mode, *rest, **more)
    if real.mode == "c" or real.filename is None:
        refuse("only a shared mapping of a named file can be followed; use mmap.mmap")
    path, start, like = real.filename, real.offset, np.empty_like(real, subok=False)
    like.flags.writeable = real.flags.writeable
    del real  # Windows may not say which file a path leads to while it is mapped
    with open(path, "rb") as file:
        return Array(block_of(file.fileno()), start, like)


def _converter(function: Any) -> Any:
    return lambda *arguments, **keywords: _call(function.__name__, function, arguments, keywords)


MODELS["numpy"] = {
    name: _converter(getattr(np, name))
    for name in ("array", "asarray", "asanyarray", "ascontiguousarray", "require")
} | {"ndarray": _ndarray, "frombuffer": _frombuffer, "memmap": _memmap}
MODELS["numpy.ctypeslib"] = {"as_array": _converter(numpy.ctypeslib.as_array)}
