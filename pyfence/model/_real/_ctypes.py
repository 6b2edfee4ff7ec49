"""ctypes objects on modelled memory: `RawArray`, `Value` and their kin, and `from_buffer`.

The real ctypes converts every value, on a private object of the same type.
"""

import ctypes
import multiprocessing
from collections.abc import Iterator
from multiprocessing import sharedctypes
from typing import Any

from .._aliases import MODELS, SUBCLASSES
from .._memory import bytes_of
from .._tears import transfer
from .._view import Buffer, View, refuse
from ._locks import RLock
from ._world import Constant, constant, world

_TEXT = (ctypes.c_char, ctypes.c_wchar)


def _is_number(kind: Any) -> bool:
    return bool(issubclass(kind, ctypes._SimpleCData) and kind._type_ not in "zZPO")


def _is_text(kind: Any) -> bool:
    return issubclass(kind, ctypes.Array) and kind._type_ in _TEXT


class _Object(Buffer):
    """An instance of `kind` at the start of a view of bytes."""

    __slots__ = ("_bytes", "_class")
    _bytes: View
    _class: Constant
    __class__ = property(lambda self: self._kind)

    def __init__(self, kind: Any, view: View, offset: int = 0) -> None:
        if not (
            _is_number(kind) or issubclass(kind, ctypes.Array | ctypes.Structure | ctypes.Union)
        ):
            refuse(f"a {kind.__name__} in shared memory cannot be followed; keep an offset there")
        object.__setattr__(self, "_class", constant(kind))
        object.__setattr__(self, "_bytes", view[offset : offset + ctypes.sizeof(kind)])

    @property
    def _kind(self) -> Any:
        return self._class.value

    def _as_view(self) -> View:
        with memoryview(self._kind()) as real:
            code, shape = real.format.lstrip("<>"), real.shape
        if len(code) == 1 and code not in "ug" and self._bytes.nbytes:
            return self._bytes.cast(code, shape or None)
        return self._bytes._as_view()

    def _detached(self) -> Any:
        return self._kind.from_buffer_copy(self._bytes.tobytes())

    def _move(self, data: bytes | None = None) -> bytes:
        view = self._bytes
        start, size = view._offsets.start, view.nbytes
        if _is_number(self._kind) and size <= 8:
            return transfer(view._block, start, start + size, data, item=size)
        if data is None:
            return view.tobytes()
        view[: len(data)] = data
        return b""

    def _get(self) -> Any:
        """What ctypes gives for this as an item or a field."""
        return self.value if _is_number(self._kind) else self

    def _set(self, value: Any) -> None:
        if isinstance(value, _Object):
            value = value._detached()
        self._move(bytes((self._kind * 1)(value)))

    # Arrays.

    def __len__(self) -> int:
        return len(self._kind())

    def __bool__(self) -> bool:
        return any(self._move()) if _is_number(self._kind) else True

    def _at(self, index: int) -> "_Object":
        item = self._kind._type_
        return _Object(item, self._bytes, range(self._kind._length_)[index] * ctypes.sizeof(item))

    def _run(self, places: range) -> tuple[Any, int, int, int] | None:
        """The block, bounds and item size of a slice of numbers that has no gaps."""
        if places.step != 1 or not places or not _is_number(self._kind._type_):
            return None
        size, base = ctypes.sizeof(self._kind._type_), self._bytes._offsets.start
        return self._bytes._block, base + places.start * size, base + places.stop * size, size

    def __getitem__(self, key: Any) -> Any:
        if not isinstance(key, slice):
            return self._at(key)._get()
        item, places = self._kind._type_, range(self._kind._length_)[key]
        if (run := self._run(places)) is not None:
            data = transfer(*run[:3], item=run[3])
            return (item * len(places)).from_buffer_copy(data)[:]
        values = [self[i] for i in places]
        return (item * len(values))(*values)[:] if item in _TEXT else values

    def __setitem__(self, key: Any, value: Any) -> None:
        if not isinstance(key, slice):
            return self._at(key)._set(value)
        places = range(self._kind._length_)[key]
        if len(value) != len(places):
            raise ValueError("Can only assign sequence of same size")
        if (run := self._run(places)) is not None:
            data = bytes((self._kind._type_ * len(places))(*value))
            transfer(*run[:3], data, item=run[3])
        else:
            for i, each in zip(places, value, strict=True):
                self[i] = each

    def _items(self) -> Iterator[Any]:
        return (self[i] for i in range(self._kind._length_))

    # Values and fields.

    def _field(self, name: str) -> "_Object | None":
        for base in self._kind.__mro__:
            for field, kind, *bits in vars(base).get("_fields_", ()):
                if field == name and bits:
                    refuse(f"the bit field `{name}` cannot be followed; use a whole integer")
                if field == name:
                    return _Object(kind, self._bytes, getattr(self._kind, name).offset)
        return None

    def _member(self, name: str) -> Any:
        return next((vars(b)[name] for b in self._kind.__mro__ if name in vars(b)), None)

    def __getattr__(self, name: str) -> Any:
        if (field := self._field(name)) is not None:
            return field.value if _is_text(field._kind) else field._get()
        member = self._member(name)
        if isinstance(member, property) or (callable(member) and hasattr(member, "__code__")):
            return member.__get__(self)
        if name in ("value", "raw") and member is not None:
            return getattr(self._kind.from_buffer_copy(self._move()), name)
        if name.startswith("__") or member is None:
            raise AttributeError(f"{self._kind.__name__!r} object has no attribute {name!r}")
        return getattr(self._kind, name)

    def __setattr__(self, name: str, value: Any) -> None:
        member = self._member(name)
        if (field := self._field(name)) is not None:
            field.__setattr__("value", value) if _is_text(field._kind) else field._set(value)
        elif isinstance(member, property):
            member.__set__(self, value)
        elif name in ("value", "raw") and member is not None:
            setattr(private := self._kind(), name, value)
            data = bytes(private)
            if _is_text(self._kind):  # as much as it is long, and a value's terminator
                data = data[: (len(value) + (name == "value")) * ctypes.sizeof(self._kind._type_)]
            self._move(data)
        else:
            refuse(f"`{name}` is no field of this {self._kind.__name__}; keep it somewhere else")


_Object.__name__ = "ctypes Memory"  # for Python's errors, by which a raw access is noticed


def _from_buffer(kind: Any, source: Any, offset: int = 0) -> Any:
    if not isinstance(source, Buffer):
        return type(kind).from_buffer(kind, source, offset)
    view = source._as_view().cast("B")
    if view.readonly:
        raise TypeError("underlying buffer is not writable")
    if not 0 <= offset <= len(view) - ctypes.sizeof(kind):
        raise ValueError(f"{len(view)} bytes have no room for a {kind.__name__} at {offset}")
    return _Object(kind, view, offset)


def _from_buffer_copy(kind: Any, source: Any, offset: int = 0) -> Any:
    if isinstance(source, Buffer) and offset >= 0:
        source = source._as_view().cast("B")[offset : offset + ctypes.sizeof(kind)].tobytes()
        offset = 0
    return type(kind).from_buffer_copy(kind, source, offset)


def _class_methods(kind: type, names: frozenset[str]) -> dict[str, Any]:
    """The real ones belong to the metaclass, which cannot be changed."""
    methods = {"from_buffer": _from_buffer, "from_buffer_copy": _from_buffer_copy}
    missing = names.difference(*map(vars, kind.__mro__))
    return {name: classmethod(method) for name, method in methods.items() if name in missing}


def _shared(private: Any) -> _Object:
    here, data = world(), bytes(private)
    shared = _Object(type(private), bytes_of(here.block(here.serial(), len(data), None)))
    if any(data):
        shared._move(data)
    return shared


def _type(code: Any) -> Any:
    return sharedctypes.typecode_to_type.get(code, code)  # type: ignore[attr-defined]


def _raw_value(typecode_or_type: Any, *arguments: Any) -> _Object:
    return _shared(_type(typecode_or_type)(*arguments))


def _raw_array(typecode_or_type: Any, size_or_initializer: Any) -> _Object:
    if isinstance(size_or_initializer, int):
        return _shared((_type(typecode_or_type) * size_or_initializer)())
    return _shared((_type(typecode_or_type) * len(size_or_initializer))(*size_or_initializer))


def _synchronized(obj: Any, lock: Any = None, ctx: Any = None) -> Any:
    if lock in (True, None):
        lock = ctx.RLock() if ctx else RLock()
    wrapper = sharedctypes.synchronized(obj.__class__(), lock, multiprocessing.get_context("spawn"))
    return type(wrapper)(obj, lock)


def _guarded(make: Any) -> Any:
    def guarded(*arguments: Any, lock: Any = True, ctx: Any = None) -> Any:
        return make(*arguments) if lock is False else _synchronized(make(*arguments), lock, ctx)

    return guarded


def _sizeof(value: Any) -> int:
    return ctypes.sizeof(value._kind if isinstance(value, _Object) else value)


def _memmove(target: Any, source: Any, count: int) -> Any:
    if isinstance(source, _Object):
        source = source._bytes[:count].tobytes()
    if not isinstance(target, _Object):
        return ctypes.memmove(target, source, count)
    target._bytes[:count] = ctypes.string_at(source, count)


def _memset(target: Any, byte: int, count: int) -> Any:
    if not isinstance(target, _Object):
        return ctypes.memset(target, byte, count)
    target._bytes[:count] = bytes([byte & 255]) * count


def _by_address(function: Any) -> Any:
    def refusing(value: Any, *rest: Any) -> Any:
        if isinstance(value, Buffer):
            refuse("modelled memory has no address; index it, or read and assign its fields")
        return function(value, *rest)

    return refusing


MODELS["multiprocessing.sharedctypes"] = {
    "RawValue": _raw_value,
    "RawArray": _raw_array,
    "Value": _guarded(_raw_value),
    "Array": _guarded(_raw_array),
    "synchronized": _synchronized,
}
MODELS["ctypes"] = {
    name: _by_address(getattr(ctypes, name))
    for name in ("addressof", "byref", "pointer", "cast", "string_at")
} | {"sizeof": _sizeof, "memmove": _memmove, "memset": _memset}
for _base in (ctypes._SimpleCData, ctypes.Array, ctypes.Structure, ctypes.Union):
    SUBCLASSES[_base] = _class_methods
