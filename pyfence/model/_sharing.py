"""Notices threads that talk through Python objects, which the search cannot follow.

A thread can reach what its function closes over, the globals that it names, and from these the
attributes that its code mentions, or all of them if it computes names. Whatever two threads can
reach, neither may change; and they may not both reach an object in which a change would not show.
"""

import abc
import collections
import contextlib
import contextvars
import ctypes
import functools
import gc
import io
import itertools
import operator
import random
import socket
import struct
import sys
import threading
import types
import weakref
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

from pyfence._core.hook import StandIn

from ._aliases import Replacement
from ._source import is_user_file
from ._state import IMMUTABLE_TYPE, Inert, attributes_of, is_ours, mentions, native_base, picture

ABSENT = object()

_LEAVES = (int, float, complex, str, bytes, range, type(None), Inert, StandIn, Replacement)
_SEQUENCES = (list, tuple, collections.deque)
_CACHE = type(functools.cache(print))
_HOLDERS = (types.GeneratorType, types.MethodWrapperType, _CACHE)
# A thread that was run alone would block on these, or pass them without any ordering.
_BLOCKING = frozenset(
    "_thread.lock _thread.RLock _queue.SimpleQueue queue.Queue threading.Condition threading.Event "
    "threading.Semaphore threading.Barrier multiprocessing.synchronize.SemLock "
    "multiprocessing.synchronize.Condition multiprocessing.synchronize.Event "
    "multiprocessing.queues.Queue multiprocessing.queues.SimpleQueue "
    "multiprocessing.connection._ConnectionBase multiprocessing.managers.BaseProxy".split()
)
# Classes written in C whose instances cannot carry anything from one thread to another, or are
# watched in some other way.
_HARMLESS: tuple[type, ...] = (
    types.SimpleNamespace, types.ModuleType, types.CellType, types.MappingProxyType, BaseException,
    types.FrameType, types.TracebackType, threading.local, contextvars.ContextVar, struct.Struct,
    property, classmethod, slice, io.IOBase, socket.socket, types.MemberDescriptorType,
    types.GetSetDescriptorType, type(vars(collections.namedtuple("Pair", "a"))["a"]),
    type({}.keys()), type({}.values()), type({}.items()), type(vars(abc.ABC)["_abc_impl"]),
)  # fmt: skip
# What the instances of these packages keep to themselves is no part of a protocol.
_TOOLS = frozenset(
    "builtins logging enum pathlib tempfile typing types unittest _pytest numpy pyfence".split()
)
_EVERY_GLOBAL = frozenset({"globals", "eval", "exec", "__globals__", "f_globals"})

_Step = Callable[[Any], Any]


class Route(NamedTuple):
    """How to get from a thread's function to an object, in any run of the scenario."""

    name: str
    steps: tuple[_Step, ...]

    def follow(self, function: Callable[[], Any]) -> Any:
        value: Any = function
        try:
            for step in self.steps:
                value = step(value)
        except (LookupError, AttributeError, ValueError):  # a record kept across runs
            return ABSENT
        return value


class Globals(NamedTuple):
    namespace: dict[str, Any]
    is_users: bool = True


class Reach:
    """All that a thread can get at, by identity, and the names that its code mentions."""

    def __init__(self) -> None:
        self.found: dict[int, tuple[Any, Route]] = {}
        self.names: set[str] = set()
        self.computes = False  # whether it may use any attribute

    def uses_all_of(self, value: Any) -> bool:
        if isinstance(value, Globals):
            is_module = id(sys.modules.get(value.namespace.get("__name__", ""))) in self.found
            is_open = not _EVERY_GLOBAL.isdisjoint(self.names) or (self.computes and is_module)
            return value.is_users and is_open
        kind = value if isinstance(value, type) else type(value)
        if _is_user_class(kind) or kind in (types.SimpleNamespace, types.FunctionType):
            return self.computes
        return kind is not value and kind.__module__.partition(".")[0] not in _TOOLS


def _namespace(value: Any) -> Any:
    if isinstance(value, Globals):
        return value.namespace
    return vars(value) if isinstance(value, type) else attributes_of(value)


@functools.lru_cache(maxsize=256)
def _is_user_class(kind: type) -> bool:
    """By its module: a dataclass or a decorator puts the library's functions in a user's class."""
    if kind.__flags__ & IMMUTABLE_TYPE or native_base(kind) is kind:
        return False
    members = list(vars(kind).values())  # a look at one may load a declared class
    functions = (each for each in members if isinstance(each, types.FunctionType))
    files = [each.__code__.co_filename for each in functions]
    module = getattr(sys.modules.get(kind.__module__), "__file__", None)
    return module is None or is_user_file(module) or all(map(is_user_file, files))


def _is_blocking(kind: type) -> bool:
    return any(f"{base.__module__}.{base.__name__}" in _BLOCKING for base in kind.__mro__)


def _attribute(name: str) -> _Step:
    return lambda value: _namespace(value)[name]


def _item(position: int) -> _Step:
    return lambda container: _items(container)[position]


def _items(value: Any) -> list[Any]:
    if isinstance(value, dict):
        return [*dict.values(value), *dict.keys(value)]
    return list(value) if isinstance(value, set | frozenset) else gc.get_referents(value)


def _links(value: Any, name: str, reach: Reach) -> Iterator[tuple[str, _Step]]:
    """The ways onward from `value`."""
    if isinstance(value, types.FunctionType):
        yield from _function_links(value, name, reach)
    elif isinstance(value, Globals):
        everything = reach.uses_all_of(value)
        for key in sorted(value.namespace if everything else reach.names & value.namespace.keys()):
            member = value.namespace[key]
            is_data = not callable(member) and key != "modules"
            if not key.startswith("__") and (value.is_users or is_data):
                yield key, _attribute(key)
    elif isinstance(value, types.CellType):
        if gc.get_referents(value):
            yield name, operator.attrgetter("cell_contents")
    elif isinstance(value, types.MethodType | types.BuiltinMethodType):
        if not isinstance(value.__self__, types.ModuleType):
            yield "self" if isinstance(value, types.MethodType) else name, lambda m: m.__self__
        yield name, lambda m: getattr(m, "__func__", None)
    elif isinstance(value, functools.partial):
        for part in ("func", "args", "keywords"):
            yield f"{name}.{part}", operator.attrgetter(part)
    elif isinstance(value, staticmethod | classmethod):
        yield name, operator.attrgetter("__func__")
    elif isinstance(value, property):
        yield name, operator.attrgetter("fget")
        yield name, operator.attrgetter("fset")
    elif isinstance(value, weakref.ref):
        yield name, operator.call
    elif isinstance(value, (*_SEQUENCES, dict, set, frozenset)):
        yield from _item_links(value, name)
        if _is_user_class(type(value)):
            yield from _members(value, name, reach)
    elif isinstance(value, types.ModuleType):
        if value.__name__.partition(".")[0] != "pyfence":
            file = vars(value).get("__file__") or ""
            is_users = is_user_file(file) if file else vars(value).get("__spec__") is None
            yield name, lambda module: Globals(module.__dict__, is_users)
    elif isinstance(value, _HOLDERS):
        for i, held in enumerate(_items(value)):
            if not isinstance(held, type | types.FrameType):
                yield name, _item(i)
    elif not _is_blocking(type(value)) and (not isinstance(value, type) or _is_user_class(value)):
        yield from _members(value, name, reach)


def _function_links(function: Any, name: str, reach: Reach) -> Iterator[tuple[str, _Step]]:
    code = function.__code__
    for i, free in enumerate(code.co_freevars):
        yield free, lambda f, i=i: f.__closure__[i]  # type: ignore[misc]
    if is_user_file(code.co_filename):
        used = mentions(code)
        reach.names |= used.names
        reach.computes |= used.computes
        yield "", lambda f: Globals(f.__globals__)
        for module in sorted(used.names & sys.modules.keys()) if used.imports else ():
            yield module, lambda _, module=module: sys.modules[module]  # type: ignore[misc]
        yield f"a default of {code.co_name}", operator.attrgetter("__defaults__")
        yield f"a default of {code.co_name}", operator.attrgetter("__kwdefaults__")
        yield name, operator.attrgetter("__dict__")


def _stored_item(key: Any, container: Any) -> Any:
    return dict.get(container, key, ABSENT) if isinstance(container, dict) else container[key]


def _item_links(value: Any, name: str) -> Iterator[tuple[str, _Step]]:
    if isinstance(value, _SEQUENCES):
        pairs: Any = enumerate(value)
    elif isinstance(value, dict) and all(
        type(key) in (int, str, bytes) for key in dict.keys(value)
    ):
        pairs = dict.items(value)
    else:  # a key may be another object in each run
        for i, item in enumerate(_items(value)):
            if not issubclass(type(item), _LEAVES):
                yield f"an item of {name}", _item(i)
        return
    for key, item in pairs:
        if not issubclass(type(item), _LEAVES):
            yield f"{name}[{key!r}]", functools.partial(_stored_item, key)


def _members(value: Any, name: str, reach: Reach) -> Iterator[tuple[str, _Step]]:
    """The ways onward through the attributes of an instance or a class."""
    is_class, everything = isinstance(value, type), reach.uses_all_of(value)
    for key, member in _namespace(value).items():
        if is_class and key.startswith("__") and key not in reach.names:
            if isinstance(member, types.FunctionType) and key != "__init__":
                yield f"{name}.{key}", _attribute(key)
        elif key in reach.names:
            yield f"{name}.{key}", _attribute(key)
        elif everything:
            yield name if key.startswith("_") else f"{name}.{key}", _attribute(key)
    if is_class:
        yield name, lambda kind: kind.__mro__[1:]
    yield type(value).__name__, type
    kind: type = type(value)
    if not is_class and (not _is_user_class(kind) or native_base(kind) is not object):
        for key in ("obj", "base", "buf", "_objects"):  # the storage of a view or a segment
            with contextlib.suppress(AttributeError, ValueError):
                if hasattr(kind, key) and getattr(value, key) is not None:
                    yield name, operator.attrgetter(key)


def _identity(value: Any) -> int:
    return id(value.namespace if isinstance(value, Globals) else value)


def reach(function: Any) -> Reach:
    result = Reach()
    while True:
        known = len(result.names), len(result.found)
        found: dict[int, tuple[Any, Route]] = {}
        todo = collections.deque([(function, Route("the thread", ()))])
        while todo:
            value, route = todo.popleft()
            is_jitter = value is random.random.__self__  # type: ignore[attr-defined]
            if issubclass(type(value), _LEAVES) or is_jitter or _identity(value) in found:
                continue
            found[_identity(value)] = value, route
            links = list(_links(value, route.name, result))
            if isinstance(value, type) and _is_user_class(value) and route.steps[-1:] != (type,):
                links += [(route.name, _attribute(k)) for k in vars(value) if k == "__init__"]
            todo += [(step(value), Route(name, (*route.steps, step))) for name, step in links]
        result.found = found
        if (len(result.names), len(found)) == known:
            return result


def watcher_of(value: Any, users: Sequence[Reach]) -> Callable[[Any], Any] | None:
    """A function that gives what `users` could see in such an object; None if that is nothing.

    A dictionary or a list in its answer is compared item by item, by identity.
    """
    names = set[str]().union(*(each.names for each in users))
    everything = any(each.uses_all_of(value) for each in users)

    def attributes(each: Any) -> dict[str, Any]:
        members = _namespace(each)
        if everything:
            return {key: member for key, member in members.items() if not key.startswith("__")}
        return {name: members[name] for name in names if name in members}

    def data(each: Globals) -> dict[str, Any]:
        """Not what a library imports or defines when first asked for it."""
        members = attributes(each).items()
        return {k: v for k, v in members if not (callable(v) or isinstance(v, types.ModuleType))}

    has_state = _is_user_class(value if isinstance(value, type) else type(value))
    if isinstance(value, Globals):
        return attributes if value.is_users else data
    if isinstance(value, types.CellType):
        return lambda cell: dict(zip(["cell_contents"], gc.get_referents(cell), strict=False))
    if isinstance(value, dict):  # a subclass's own methods may access modelled memory
        return (lambda each: dict(dict.items(each)) | attributes(each)) if has_state else dict
    if isinstance(value, list | set | collections.deque):
        return (lambda each: [*each, *attributes(each).values()]) if has_state else list
    if isinstance(value, io.BytesIO | io.StringIO):
        return lambda stream: () if stream.closed else (stream.getvalue(), stream.tell())
    if isinstance(value, tuple | frozenset | types.ModuleType | io.IOBase):
        return None
    if isinstance(value, _CACHE):
        return _mutable_results
    if callable(value) and not has_state:
        return None
    if isinstance(value, Iterator | random.Random):
        return lambda each: (picture([each], strict=False), _unless_plain(each))
    try:
        memoryview(value).release()
    except (TypeError, ValueError, BufferError):
        return attributes
    return lambda buffer: memoryview(buffer).tobytes()


def _mutable_results(cached: Any) -> list[Any]:
    """A cache of values changes nothing; one that keeps an object for all callers does."""
    held = [each for each in gc.get_referents(cached) if each is not vars(cached)]
    results = [r for each in held for r in (each.values() if type(each) is dict else [each])]
    kinds: list[type] = [type(each) for each in results]
    is_mutable = [kind in (list, dict, set) or _is_user_class(kind) for kind in kinds]
    return list(itertools.compress(results, is_mutable))


def _unless_plain(iterator: Any) -> Any:
    """An iterator written in C may change without any sign, so it is taken to do so."""
    kind: type = type(iterator)
    is_plain = isinstance(iterator, types.GeneratorType) or picture([iterator]) is not None
    return None if is_plain or _is_user_class(kind) else object()


def changes(before: Any, now: Any) -> list[Any]:
    """The keys at which two answers of a watcher differ; None stands for the whole."""
    if isinstance(now, dict):
        if len(now) == len(before) and all(map(operator.is_, now.values(), before.values())):
            if now.keys() == before.keys():
                return []
        return [k for k in now | before if now.get(k, ABSENT) is not before.get(k, ABSENT)]
    if isinstance(now, list):
        return [] if len(now) == len(before) and all(map(operator.is_, now, before)) else [None]
    return [] if now == before else [None]


def _hides_state(value: Any) -> bool:
    """Whether it is an object of C code, with state that no watcher shows."""
    kind: type = type(value)
    if isinstance(value, ctypes.CDLL | ctypes._CFuncPtr):  # type: ignore[attr-defined]
        return True
    if isinstance(value, (*_HARMLESS, *_SEQUENCES, dict, set, Iterator, random.Random)):
        return False
    native: Any = native_base(kind)
    if native is object or callable(value) or is_ours(native) or native.__name__ == "FFI":
        return False
    try:
        memoryview(value).release()
    except (TypeError, ValueError, BufferError):
        is_a_value = native.__hash__ not in (None, object.__hash__)
        return not (is_a_value or native is memoryview)
    return False


class Shared:
    """The Python objects that one thread has in common with the others."""

    def __init__(self, reaches: Sequence[Reach], index: int) -> None:
        self.refusal: str | None = None
        self._watched: list[tuple[Route, Callable[[Any], Any]]] = []
        others = [each for i, each in enumerate(reaches) if i != index]
        for identity, (value, route) in reaches[index].found.items():
            if not (sharers := [each for each in others if identity in each.found]):
                continue
            kind = type(value)
            what = f"the threads share `{route.name}`, a {kind.__module__}.{kind.__name__}"
            if _is_blocking(kind):
                self.refusal = (
                    f"{what} that the checker cannot follow; make it inside the scenario, or use "
                    "an atomic or a Signal on a model.Memory"
                )
            elif _hides_state(value):
                self.refusal = self.refusal or (
                    f"{what}, whose state the checker cannot see; give each thread its own, and "
                    "keep shared state in a model.Memory"
                )
            elif (watcher := watcher_of(value, sharers)) is not None:
                self._watched.append((route, watcher))

    def watch(self, function: Callable[[], Any]) -> Callable[[], str | None]:
        """For one run of the thread: a function that names a shared object that has changed."""
        watched = []
        for route, watcher in self._watched:
            if (value := route.follow(function)) is not ABSENT:
                watched.append((route.name, watcher, value, watcher(value)))

        def changed() -> str | None:
            for name, watcher, value, before in watched:
                for key in changes(before, watcher(value)):
                    whole = key is None or isinstance(value, types.CellType | dict)
                    return name if whole else f"{name}.{key}".lstrip(".")
            return None

        return changed
