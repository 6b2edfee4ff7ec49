"""Gives the code under test other functions and classes than the real ones, however it got them.

A module such as `struct` is not changed: for the length of a check it has a class that answers
`struct.pack_into` differently, and only to the code under test. An alias that was taken earlier, as
by `from struct import pack_into`, is swapped when code that names it is first run. Other threads
can meet such a replacement, so it passes their calls on to the real thing.
"""

import builtins
import contextlib
import dis
import functools
import importlib
import os
import sys
import threading
import types
from collections.abc import Callable, Iterator
from typing import Any

from ._source import entry_frame, is_user_file, offset_of

# By the name of a module and of its attribute: what the code under test gets in its place.
MODELS: dict[str, dict[str, Any]] = {}
# By a class and the name of a method: what is called in its place, on subclasses too.
METHODS: dict[tuple[type, str], Callable[..., Any]] = {}
# By a class: what makes a replacement for one of its instances.
INSTANCES: dict[type, Callable[[Any], Any]] = {}
# By a base class: given a subclass that the code under test can get at, the members to add to it.
SUBCLASSES: dict[type, Callable[[type, frozenset[str]], dict[str, Any]]] = {}
# By the name of a package that is imported only if the code does: the module that models it.
OPTIONAL: dict[str, str] = {}

# These parts of libraries only pass the user's calls on.
_FORWARDERS = tuple(
    os.path.normpath(f"{file}.py")
    for file in (
        "multiprocessing/context",
        "multiprocessing/shared_memory",
        "numpy/lib/format",
        "numpy/lib/_format_impl",
    )
)
_LIBRARIES = sys.stdlib_module_names | {"numpy", "pyfence", "pytest", "_pytest"}
_IMPLICIT = frozenset({"__init__", "__new__", "__call__", "__enter__", "__func__"})
_MAX_DEPTH, _MAX_ITEMS = 6, 256
_ABSENT = object()


class _Local(threading.local):
    base: types.FrameType | None = None  # the call that began this thread's check


_local = _Local()
_lock = threading.RLock()
_checks = 0
_undo = contextlib.ExitStack()
_entered: dict[int, types.CodeType] = {}
_modules: set[str] = set()
_by_real: dict[int, "Replacement"] = {}


def _in_check(frame: types.FrameType | None) -> bool:
    """What a module makes while it is imported outlives the check, and so must be real."""
    if (base := _local.base) is None:
        return False
    while frame is not None and frame is not base:
        if frame.f_code.co_filename == "<frozen importlib._bootstrap>":
            return False
        frame = frame.f_back
    return True


def _under_test(frame: types.FrameType | None) -> bool:
    if _local.base is None or frame is None:
        return False
    file = frame.f_code.co_filename
    return (is_user_file(file) or file.endswith(_FORWARDERS)) and _in_check(frame)


class Replacement(type):
    """A model of a function or a class to the code under test, and the real one to all other."""

    _pair: tuple[Any, Any]  # real, model

    def __new__(cls, name: str, bases: tuple[type, ...], body: dict[str, Any], **more: Any) -> Any:
        if not bases:
            return super().__new__(cls, name, bases, body)
        real = tuple(map(real_of, bases))  # a class statement, which derives from the real one
        return types.new_class(name, real, more, lambda namespace: namespace.update(body))

    def __call__(cls, *arguments: Any, **keywords: Any) -> Any:
        return cls._pair[_in_check(sys._getframe())](*arguments, **keywords)

    def __getattribute__(cls, name: str) -> Any:
        pair = type.__getattribute__(cls, "_pair")
        if name == "_pair":
            return pair
        if name.startswith("__") and name != "__new__":
            with contextlib.suppress(AttributeError):
                return type.__getattribute__(cls, name)
        elif hasattr(pair[1], name) and _under_test(sys._getframe().f_back):
            return getattr(pair[1], name)
        return getattr(pair[0], name)

    def __getitem__(cls, parameters: Any) -> Any:
        return types.GenericAlias(cls, parameters)

    def __instancecheck__(cls, instance: Any) -> bool:
        real, model = cls._pair
        return (isinstance(model, type) and isinstance(instance, model)) or isinstance(
            instance, real
        )

    def __subclasscheck__(cls, subclass: Any) -> bool:
        return issubclass(real_of(subclass), cls._pair[0])

    def __eq__(cls, other: object) -> bool:
        return real_of(other) is cls._pair[0]

    __hash__ = type.__hash__  # or a cache would give the real class what it knows of this one


def real_of(value: Any) -> Any:
    return value._pair[0] if type(value) is Replacement else value


def _replacement(real: Any, model: Any) -> Replacement:
    if id(real) not in _by_real:
        name = getattr(real, "__name__", "replacement")
        _by_real[id(real)] = Replacement(name, (), {"_pair": (real, model)})
    return _by_real[id(real)]


def _wants_the_class(frame: Any) -> bool:
    """Whether the class that `frame` is fetching from a module would not do unless it is real."""
    code = frame.f_code.co_code
    steps = ((dis.opname[code[i]], code[i + 1]) for i in range(offset_of(frame), len(code), 2))
    steps = (step for step in steps if step[0] not in ("CACHE", "EXTENDED_ARG"))
    (this, _), (following, count) = next(steps), next(steps, ("", 0))
    if this not in ("LOAD_ATTR", "LOAD_METHOD", "IMPORT_FROM"):  # C code asks, such as pickle's
        return True
    # As in `type(a) is np.ndarray` and `a.view(np.ndarray)`.
    return following == "IS_OP" or (following in ("CALL", "PRECALL") and count > 0)


@functools.cache
def _module_class(base: Any, module: str) -> type:
    models = MODELS[module]

    def get(self: Any, name: str) -> Any:
        value = base.__getattribute__(self, name)
        if name in models and _under_test(caller := sys._getframe().f_back):
            passes_for_it = isinstance(value, type) and not isinstance(models[name], type)
            if not (passes_for_it and _wants_the_class(caller)):
                return _replacement(value, models[name])
        return value

    return type(base.__name__, (base,), {"__getattribute__": get, "__slots__": ()})


def _cover_modules(names: frozenset[str]) -> None:
    for package, model in OPTIONAL.items():
        if package in sys.modules or any(name.partition(".")[0] == package for name in names):
            with contextlib.suppress(ModuleNotFoundError):
                importlib.import_module(model)
    for name in MODELS.keys() - _modules:
        if (module := sys.modules.get(name)) is not None:
            _modules.add(name)
            for key in MODELS[name].keys() & vars(module).keys():
                _replacement(vars(module)[key], MODELS[name][key])
            if module is not builtins:
                _undo.callback(setattr, module, "__class__", type(module))
                kind: Any = type(module)
                module.__class__ = _module_class(kind, name)


def _cover_method(cls: type, name: str, model: Callable[..., Any]) -> None:
    original = vars(cls)[name]
    real = getattr(original, "__func__", original)

    @functools.wraps(real)
    def method(*arguments: Any, **keywords: Any) -> Any:
        return (model if _in_check(sys._getframe()) else real)(*arguments, **keywords)

    _undo.callback(setattr, cls, name, original)
    setattr(cls, name, classmethod(method) if isinstance(original, classmethod) else method)


def _put_back(owner: Any, key: Any, old: Any, new: Any) -> None:
    with contextlib.suppress(LookupError, ValueError):
        if isinstance(owner, dict | list):
            if owner[key] is new and old is _ABSENT:
                del owner[key]
            elif owner[key] is new:
                owner[key] = old
        elif (vars(owner)[key] if isinstance(owner, type) else getattr(owner, key)) is new:
            delattr(owner, key) if old is _ABSENT else setattr(owner, key, old)


class _Walk:
    """Swaps the aliases that code which mentions `names` can get at."""

    def __init__(self, names: frozenset[str]) -> None:
        self._names = names | _IMPLICIT
        self._seen: set[int] = set()
        self.swapped = False

    def put(self, owner: Any, key: Any, old: Any, new: Any) -> None:
        if isinstance(owner, dict | list):
            owner[key] = new
        else:
            setattr(owner, key, new)
        _undo.callback(_put_back, owner, key, old, new)
        self.swapped = True

    def _swap(self, owner: Any, key: Any, old: Any, depth: int) -> None:
        if (new := self.replaced(old, depth + 1)) is not old:
            self.put(owner, key, old, new)

    def namespace(self, owner: Any, members: Any, depth: int) -> None:
        for name in self._names:
            if name in members:
                self._swap(owner, name, members[name], depth)

    def replaced(self, value: Any, depth: int = 0) -> Any:
        """What should stand in the place of `value`. What can be changed in place, is."""
        kind = type(value)
        if id(value) in _by_real:
            return _by_real[id(value)]
        if kind in INSTANCES:
            return INSTANCES[kind](value)
        if kind is types.BuiltinMethodType and type(value.__self__) in INSTANCES:
            return getattr(self.replaced(value.__self__), value.__name__)
        if depth > _MAX_DEPTH:
            return value
        if kind in (tuple, staticmethod, functools.partial):
            return self._rebuilt(value, depth + 1)
        if id(value) not in self._seen and kind is not Replacement:
            self._seen.add(id(value))
            self._look_into(value, depth)
        return value

    def _rebuilt(self, value: Any, depth: int) -> Any:
        if type(value) is tuple:
            parts = [self.replaced(each, depth) for each in value[:_MAX_ITEMS]]
            same = all(new is old for new, old in zip(parts, value, strict=False))
            return value if same else (*parts, *value[_MAX_ITEMS:])
        old = value.__func__ if type(value) is staticmethod else value.func
        if (new := self.replaced(old, depth)) is old:
            return value
        if type(value) is staticmethod:
            return staticmethod(new)
        return functools.partial(new, *value.args, **value.keywords)

    def _look_into(self, value: Any, depth: int) -> None:
        kind = type(value)
        if kind is types.FunctionType:
            self._swap(value, "__defaults__", value.__defaults__, depth)
            self.replaced(value.__kwdefaults__, depth + 1)
            for cell in value.__closure__ or ():
                with contextlib.suppress(ValueError):  # it is empty
                    self._swap(cell, "cell_contents", cell.cell_contents, depth)
        elif kind in (types.MethodType, classmethod):
            self.replaced(value.__func__, depth + 1)
            self.replaced(getattr(value, "__self__", None), depth + 1)
        elif kind is dict and "__spec__" in value:  # a module's, such as that of builtins
            return
        elif kind in (dict, list) and len(value) <= _MAX_ITEMS:
            for key, item in list(value.items() if kind is dict else enumerate(value)):
                self._swap(value, key, item, depth)
        elif issubclass(kind, types.ModuleType):
            if _is_users(value.__name__):
                self.namespace(vars(value), vars(value), depth)
            else:
                for name in self._names & vars(value).keys():
                    if issubclass(type(member := vars(value)[name]), type):
                        self.replaced(member, depth)
        elif issubclass(kind, type):
            for base in value.__mro__:
                if _is_users(base.__module__) and not base.__flags__ & 1 << 8:  # not immutable
                    self.namespace(base, vars(base), depth)
                if base in SUBCLASSES and base is not value:
                    for name, member in SUBCLASSES[base](value, self._names).items():
                        self.put(value, name, _ABSENT, member)
        elif _is_users(kind.__module__) or kind is types.SimpleNamespace:
            self.replaced(kind, depth)
            with contextlib.suppress(AttributeError):
                members = object.__getattribute__(value, "__dict__")
                self.namespace(members, members, depth)


def _is_users(module: object) -> bool:
    return str(module).partition(".")[0] not in _LIBRARIES


def is_new(code: types.CodeType) -> bool:
    return id(code) not in _entered


def enter(frame: types.FrameType) -> bool:
    """Call as the code under test enters a function that `is_new`. Says if anything was swapped."""
    code, namespace = frame.f_code, frame.f_globals
    if not is_user_file(code.co_filename) or not _in_check(frame):
        return False
    with _lock:
        _entered[id(code)] = code
        names = frozenset(code.co_names)
        _cover_modules(names)
        walk = _Walk(names)
        for name in (names & MODELS["builtins"].keys()) - namespace.keys():
            walk.put(namespace, name, _ABSENT, walk.replaced(getattr(builtins, name)))
        walk.namespace(namespace, namespace, 0)
        for value in list(frame.f_locals.values()):
            walk.replaced(value)
        return walk.swapped


@contextlib.contextmanager
def replaced(scenario: Callable[[], Any]) -> Iterator[None]:
    """For the length of a check. The last one to end puts everything back."""
    global _checks
    try:
        with _lock:
            _checks += 1
            if _checks == 1:
                for (cls, name), model in METHODS.items():
                    _cover_method(cls, name, model)
            _cover_modules(frozenset())
            _Walk(frozenset()).replaced(scenario)
        _local.base = entry_frame()
        yield
    finally:
        _local.base = None
        with _lock:
            _checks -= 1
            if not _checks:
                _undo.close()
                _entered.clear()
                _modules.clear()
