"""Takes a picture of all that some code can get at, to compare a later state with this one.

Two pictures may differ although the states are the same, which costs only time. They must not be
equal when the states differ, so there is no picture of anything that is not known to show all of
its state: a file, say, or a function of an extension module.
"""

import array
import collections
import contextlib
import dis
import enum
import functools
import gc
import itertools
import random
import re
import struct
import sys
import types
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from pyfence._core.hook import StandIn

from ._aliases import MODELS, real_of
from ._source import is_user_file

IMMUTABLE_TYPE = 1 << 8  # the flag of a class that is written in C

_PLAIN = frozenset({int, str, bytes, range, type(None), types.CodeType})
_NUMBERS = (bool, int, float, complex, str, bytes)
_SEQUENCES = (list, tuple, set, frozenset, collections.deque)
# These hold nothing but references to other objects.
_HOLDERS: tuple[type, ...] = (
    types.CellType, types.MethodWrapperType, types.MappingProxyType, functools.partial, slice,
    property, staticmethod, classmethod, type({}.keys()), type({}.values()), type({}.items()),
)  # fmt: skip
_CONSTANTS = (
    enum.Enum, struct.Struct, re.Pattern, types.TracebackType, types.MemberDescriptorType,
    types.GetSetDescriptorType, type(vars(collections.namedtuple("Pair", "a"))["a"]),
)  # fmt: skip
# The modules whose C code acts on its arguments alone, and whose Python code is worth following.
_PURE_MODULES = frozenset(
    "builtins math cmath _struct itertools collections _collections functools _functools "
    "_operator operator binascii zlib _bisect _heapq array types contextlib enum".split()
)
_PURE_CALLS = frozenset({"sched_yield", "getpid", "get_ident", "exit"})
_IMPURE_CALLS = frozenset({"open", "input", "breakpoint", "id"})
# Code that mentions one of these can get at attributes or variables that it does not mention.
_COMPUTED = frozenset(
    "getattr setattr hasattr delattr vars globals locals eval exec attrgetter methodcaller "
    "__dict__ __globals__ __getattribute__ __setattr__ __import__ f_locals f_globals".split()
)
_MAKERS = frozenset({"__init__", "__new__", "__post_init__"})
_NOT_IMPLICIT = _MAKERS | {"__del__", "__reduce__", "__reduce_ex__", "__annotate_func__"}
_MAX_OBJECTS = 20_000
_UNBOUND = object()


class Inert:
    """Base of the checker's own objects, which hold no state of a thread."""

    __slots__ = ()


class _Same:
    """Equal only to a picture of the very same object."""

    __slots__ = ("value",)

    def __init__(self, value: object) -> None:
        self.value = value

    def __eq__(self, other: object) -> bool:
        return isinstance(other, _Same) and other.value is self.value


class _Hidden(Exception):
    """There is state that cannot be seen."""


class Mentions(NamedTuple):
    """The names in some code."""

    globals: tuple[str, ...]
    names: frozenset[str]  # of globals and of attributes
    computes: bool  # whether it may use others too
    imports: bool


def mentions_of(instructions: Sequence[dis.Instruction]) -> Mentions:
    """The names in `instructions`, and in the functions that they define."""
    found, names, imports = set[str](), set[str](), False
    for i, each in enumerate(instructions):
        if isinstance(each.argval, types.CodeType):
            inner = mentions(each.argval)
            found.update(inner.globals)
            names |= inner.names
            imports |= inner.imports
        elif each.opname == "LOAD_GLOBAL" and (name := _spelt(each.argval, instructions, i + 1)):
            names.add(name)
        elif each.opcode in dis.hasname and not each.argval.startswith("@py"):  # pytest's asserts
            names.add(each.argval)
            imports |= "IMPORT" in each.opname
            if "ATTR" not in each.opname and "METHOD" not in each.opname:
                found.add(each.argval)
    return Mentions(tuple(sorted(found)), frozenset(names), bool(names & _COMPUTED), imports)


def _spelt(function: str, instructions: Sequence[dis.Instruction], start: int) -> str | None:
    """The attribute, if a call such as `getattr(a.b, "name")` has its arguments from `start` on."""
    if function not in ("getattr", "setattr", "hasattr", "delattr"):
        return None
    rest = [each for each in instructions[start : start + 8] if each.opname != "LOAD_ATTR"]
    if len(rest) < 3 or rest[1].opname != "LOAD_CONST" or not isinstance(rest[1].argval, str):
        return None
    after = itertools.takewhile(lambda each: "CALL" not in each.opname, rest[2:])
    is_plain = all(each.opname.startswith("LOAD_") for each in (rest[0], *after))
    is_whole = is_plain and not isinstance(rest[0].argval, tuple)
    return rest[1].argval if is_whole and rest[1].argval not in _COMPUTED else None


@functools.lru_cache(maxsize=4096)
def mentions(code: types.CodeType) -> Mentions:
    return mentions_of(list(dis.get_instructions(code)))


def is_ours(value: Any) -> bool:
    """Whether a function or a class is pyfence's, whose calls the checker follows or refuses."""
    return str(value.__module__).partition(".")[0] == "pyfence"


def _is_pure(value: Any) -> bool:
    return value.__module__ in _PURE_MODULES


class _Walk:
    """Attributes are followed only if some code that has been met mentions them."""

    def __init__(self, strict: bool) -> None:
        self.flat: list[Any] = []
        self.todo: list[Any] = []
        self._strict = strict
        self._names = {"__getattr__"}
        self._seen: dict[int, tuple[int, object]] = {}
        self._classes: set[type] = set()
        self._namespaces: list[tuple[Mapping[str, Any], set[str]]] = []

    def code(self, used: Mentions, namespace: dict[str, Any], builtins: dict[str, Any]) -> None:
        if used.computes or used.imports:
            self._hidden(None)
        self._names |= used.names
        self.todo += [namespace.get(name, builtins.get(name)) for name in used.globals]

    def finish(self) -> list[Any]:
        flat, todo, seen = self.flat, self.todo, self._seen
        while todo:
            while todo:
                value = todo.pop()
                if type(value) in _PLAIN:
                    flat.append(value)
                elif id(value) in seen:
                    flat.append((seen[id(value)][0],))
                elif len(seen) > _MAX_OBJECTS:
                    self._hidden(None)
                else:
                    seen[id(value)] = len(seen), value
                    waiting = len(todo)
                    flat.append((self._look_into(real_of(value)), len(todo) - waiting))
            for number, (namespace, done) in enumerate(self._namespaces):
                for name in sorted((namespace.keys() & self._names) - done):
                    done.add(name)
                    flat.append((number, name))
                    todo.append(namespace[name])
        return flat

    def _hidden(self, value: object) -> Any:
        if self._strict:
            raise _Hidden
        return _Same(type(value))

    def _look_into(self, value: Any) -> Any:
        """Returns what `value` holds by itself, and adds the objects that it refers to."""
        kind = type(value)  # not isinstance, since a stand-in pretends to be what it stands for
        if issubclass(kind, Inert) or kind is object or issubclass(kind, _CONSTANTS):
            return _Same(value)
        if issubclass(kind, StandIn):
            self.todo += attributes_of(value).values()
            return kind
        if kind is types.FunctionType:
            return self._function(value)
        if kind is types.MethodType:
            self.todo += value.__self__, value.__func__
            return kind
        if kind is types.BuiltinFunctionType:
            return self._builtin(value)
        if kind in (types.MethodDescriptorType, types.WrapperDescriptorType):
            return _Same(value)  # it has the state of the object that it is called on
        if issubclass(kind, types.ModuleType):
            self._namespaces.append((vars(value), set()))
            return _Same(value)
        if issubclass(kind, type):
            return self._callable_class(value)
        if kind is types.GeneratorType:
            if sys.version_info >= (3, 15) and value.gi_suspended:
                return self._hidden(value)  # a loop there may keep its index where nothing shows it
            frame = value.gi_frame  # a suspended generator's referents include its value stack
            self.todo += [each for each in gc.get_referents(value) if each is not frame]
            return frame and frame.f_lasti
        if kind in _HOLDERS:
            self.todo += gc.get_referents(value)
            return kind
        self._namespaces.append((attributes_of(value), set()))
        return kind, self._native(value, self._class(kind))

    def _function(self, function: types.FunctionType) -> Any:
        if is_ours(function):
            pass
        elif not is_user_file(function.__code__.co_filename) and not _is_pure(function):
            return self._hidden(None)
        else:
            self.code(mentions(function.__code__), function.__globals__, function.__builtins__)
            self.todo += function.__defaults__, function.__kwdefaults__
            self.todo += function.__closure__ or ()
            self._namespaces.append((vars(function), set()))
        return function.__code__

    def _builtin(self, function: Any) -> Any:
        name, module, owner = function.__name__, function.__module__, function.__self__
        if is_ours(function):
            return _Same(function)
        if owner is not None and not issubclass(type(owner), types.ModuleType):
            self.todo.append(owner)
            return name
        pure = _is_pure(function) and name not in _IMPURE_CALLS and name not in _COMPUTED
        is_clock = module == "time" and name in MODELS["time"]
        return _Same(function) if pure or is_clock or name in _PURE_CALLS else self._hidden(None)

    def _callable_class(self, kind: type) -> Any:
        if not is_ours(kind):
            native = self._class(kind)
            self.todo += [vars(base)[n] for base in kind.__mro__ for n in _implicit(base)[1]]
            self._class(type(kind))
            if not _is_pure(native) or native.__name__ in _COMPUTED:
                self._hidden(None)
        return _Same(kind)

    def _class(self, kind: type) -> type:
        """Adds what the classes of an instance hold. Returns the first that is written in C."""
        for base in kind.__mro__:
            if not base.__flags__ & IMMUTABLE_TYPE and base not in self._classes:
                self._classes.add(base)
                self._namespaces.append((vars(base), set()))
                self.todo += [vars(base)[name] for name in _implicit(base)[0]]
        return native_base(kind)

    def _native(self, value: Any, native: Any) -> Any:
        """The part of an instance that is kept in C."""
        if native in (object, types.SimpleNamespace):
            return None
        if native in _NUMBERS or native in (itertools.count, itertools.repeat):
            self.todo += gc.get_referents(value) if native is itertools.repeat else ()
            return native.__repr__(value)
        if issubclass(native, dict):
            self.todo += *native.keys(value), *native.values(value)
            self.todo.append(getattr(value, "default_factory", None) if native is not dict else 0)
        elif issubclass(native, _SEQUENCES):
            self.todo += native.__iter__(value)
        elif issubclass(native, BaseException):
            held = gc.get_referents(value)
            self.todo += [each for each in held if type(each) is not types.TracebackType]
        elif isinstance(value, random.Random) and not isinstance(value, random.SystemRandom):
            return hash(value.getstate())
        elif native.__module__ == "builtins" and isinstance(value, Iterator):
            try:
                self.todo += value.__reduce__()[1:]
            except TypeError:
                return self._hidden(value)
        else:
            if native in (bytearray, memoryview, array.array) or native.__module__ == "numpy":
                with contextlib.suppress(TypeError, ValueError), memoryview(value) as view:
                    if "O" not in view.format:
                        return view.tobytes()
            return self._hidden(value)
        return None


@functools.lru_cache(maxsize=256)
def native_base(kind: type) -> type:
    """The first of a class's bases that is written in C."""
    return next(
        base
        for base in kind.__mro__
        if base.__flags__ & IMMUTABLE_TYPE
        or isinstance(vars(base).get("__new__"), types.BuiltinFunctionType)
    )


@functools.lru_cache(maxsize=256)
def _implicit(kind: type) -> tuple[list[str], list[str]]:
    """The methods that Python calls unasked: on an instance, and to make one."""
    methods = [
        name
        for name, member in vars(kind).items()
        if name.startswith("__") and type(member) in (types.FunctionType, staticmethod)
    ]
    return [n for n in methods if n not in _NOT_IMPLICIT], [n for n in methods if n in _MAKERS]


def picture(values: Iterable[Any], strict: bool = True) -> list[Any] | None:
    """A flat description of `values` and of all that they lead to; None if some is hidden.

    Unless `strict`, what is hidden is left out.
    """
    walk = _Walk(strict)
    walk.todo += values
    try:
        return walk.finish()
    except _Hidden:
        return None


def picture_of(
    frame: types.FrameType, variables: Iterable[str], used: Mentions, strict: bool = True
) -> list[Any] | None:
    """The picture of all that the code with these variables and names can get at in `frame`."""
    walk, values = _Walk(strict), frame.f_locals
    walk.todo += [values.get(name, _UNBOUND) for name in variables]
    try:
        walk.code(used, frame.f_globals, frame.f_builtins)
        return walk.finish()
    except _Hidden:
        return None


def attributes_of(value: Any) -> dict[str, Any]:
    """An instance's attributes, whether in its dictionary or in slots."""
    try:
        found = dict(object.__getattribute__(value, "__dict__"))
    except AttributeError:
        found = {}
    kind: type = type(value)
    for name, slot in _slots(kind):
        try:
            found[name] = slot.__get__(value)
        except AttributeError:
            pass
    return found


@functools.lru_cache(maxsize=256)
def _slots(kind: type) -> list[tuple[str, types.MemberDescriptorType]]:
    return [
        (name, member)
        for base in kind.__mro__
        if "__slots__" in vars(base)
        for name, member in vars(base).items()
        if type(member) is types.MemberDescriptorType
    ]
