"""Forward declarations: public classes that exist at import, and get their bodies on first use.

CPython specialises `pyfence.wmb()` only in a plain module with no __getattr__, so every public name
has to exist once the package is imported. Most classes need modules that take ten times as long to
import as the package may. So declare() makes the class itself, with its final instance layout and a
_Forward for each member. Reading a member imports the module that has the class statement, whose
last line, define(globals()), moves the bases and members into the declared class.

That leaves an ordinary class, which was never replaced and has no metaclass of ours.
"""

from __future__ import annotations

import os
import sys
from _thread import RLock

from .backend import TWINS, fast

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any

# By name: the declared class or function, and the module to import for its definition.
_declared: dict[str, tuple[Any, str]] = {}
# By name: each definition so far. Ctrl-C during an import makes the module run again.
_bodies: dict[str, list[Any]] = {}

# A fork waits for this, as the child could never finish another thread's import.
_loading = RLock()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(
        before=_loading.acquire, after_in_parent=_loading.release, after_in_child=_loading.release
    )


def load(module: str) -> Any:
    """Imports a module of the package.

    Meanwhile another thread may import any other, as by unpickling. Python locks a module before
    its package, so a layer's __init__.py must not import its modules, or the two could deadlock.
    """
    with _loading:
        __import__(f"pyfence.{module}")
    return sys.modules[f"pyfence.{module}"]


def definition(name: str) -> Any:
    """What a declared function calls, or the members of a declared class as a dict."""
    declared, module = _declared[name]
    if name not in _bodies or isinstance(declared, type):  # a class is filled in step by step
        load(module)
    if name not in _bodies:
        raise ImportError(
            f"pyfence.{name} is used while this thread is loading it, as by a signal handler; "
            "use it once before the handler is installed"
        )
    return _bodies[name][-1]


class _Forward:
    """Stands for a member, also to mock.patch() and inspect, which read the class's __dict__."""

    __slots__ = ("_forward_to",)

    def __init__(self, owner: str, name: str) -> None:
        self._forward_to = owner, name

    def __get__(self, instance: object, cls: type | None = None) -> Any:
        owner, name = self._forward_to
        declared = _declared[owner][0]
        try:
            body = definition(owner)
        except TypeError:
            if cls and name == "__init_subclass__":  # its bases may clash with the defined ones
                cls.__bases__ = (declared,)
            raise
        if vars(declared).get(name) is self:  # a patch has put it back
            _install(declared, name, body)
        if name not in body:
            return getattr(super(declared, cls if instance is None else instance), name)
        bind = getattr(type(body[name]), "__get__", None)
        return bind(body[name], instance, cls) if bind else body[name]

    def __getattribute__(self, attribute: str) -> Any:
        owner, name = object.__getattribute__(self, "_forward_to")
        if attribute in ("_forward_to", "__get__"):
            return object.__getattribute__(self, attribute)
        members = definition(owner), *map(vars, _declared[owner][0].__mro__[1:])
        return getattr(next(each[name] for each in members if name in each), attribute)

    def __call__(self, *arguments: Any, **keywords: Any) -> Any:
        return self.__get__(None, _declared[self._forward_to[0]][0])(*arguments, **keywords)


def declare(module: str, name: str, base: type, members: str, slots: str = "") -> Any:
    """The class `name`, which `module` defines. `members` and `slots` are words.

    `base` must add the same slots to the same class as the definition's bases do.
    """
    body: dict[str, Any] = {each: _Forward(name, each) for each in (*members.split(), "__doc__")}
    body |= {"__module__": "pyfence", "__slots__": tuple(slots.split())}
    _declared[name] = type(base)(name, (base,), body), module
    return _declared[name][0]


def declare_function(module: str, function: Callable[..., Any]) -> Any:
    """`function` takes the place of the one in `module`, which it calls through definition()."""
    function.__module__ = "pyfence"
    _declared[function.__name__] = function, module
    return function


def end_declarations() -> None:
    """From now on, to derive from a declared class is to use it."""
    for name, (declared, _) in _declared.items():
        if isinstance(declared, type):
            declared.__init_subclass__ = _Forward(name, "__init_subclass__")  # type: ignore


def _install(cls: type, name: str, body: dict[str, Any]) -> None:
    if name in body:
        setattr(cls, name, body[name])
    elif name in vars(cls):
        delattr(cls, name)


def _moved(member: Any, source: type, cls: type) -> Any:
    """A member of `source`, as one of `cls`."""
    if type(member).__name__ == "method_descriptor" and member in TWINS:
        group, twin = TWINS[member]
        return fast(group, _moved(twin, source, cls), cls)
    parts = [getattr(member, part, None) for part in ("__func__", "__wrapped__", "fget", "fset")]
    for function in member, *parts:
        for name, cell in zip(
            getattr(getattr(function, "__code__", None), "co_freevars", ()),
            getattr(function, "__closure__", None) or (),
            strict=True,
        ):
            if name == "__class__" and cell.cell_contents is source:  # which super() reads
                cell.cell_contents = cls
    return member


def _fill(cls: Any, source: Any, bases: tuple[type, ...]) -> None:
    name, slots = cls.__name__, cls.__slots__
    try:
        if sorted(source.__slots__) != sorted(slots):
            raise TypeError(f"it has the slots {source.__slots__}")
        if bases != cls.__bases__:
            cls.__bases__ = bases
    except TypeError as error:
        raise TypeError(f"pyfence.{name} does not fit its declaration: {error}") from None
    if type(source) is not type(cls):
        cls.__class__ = type(source)
    body = {key: _moved(it, source, cls) for key, it in vars(source).items() if key not in slots}
    earlier = _bodies.setdefault(name, [])
    earlier.append(body)
    # Other threads wait at each _Forward that is left, so those go last.
    present = dict(vars(cls))
    for key in sorted(body.keys() | present.keys(), key=present.__contains__):
        old = present.get(key)
        ours = type(old) is _Forward or any(key in each and each[key] is old for each in earlier)
        if key not in present or ours:  # or else the program has patched it
            _install(cls, key, body)


def define(namespace: dict[str, Any]) -> None:
    """Ends a module: what it has defined becomes what was declared, there as everywhere."""
    __import__("pyfence._declarations")  # another thread may still be importing the package
    sources = {
        name: it
        for name, it in namespace.items()
        if name in _declared
        and it is not _declared[name][0]
        and it.__module__.startswith("pyfence")
    }
    declared = {source: _declared[name][0] for name, source in sources.items()}
    namespace.update({name: declared[source] for name, source in sources.items()})
    for name, source in sources.items():
        if isinstance(source, type):
            _fill(declared[source], source, tuple(declared.get(b, b) for b in source.__bases__))
        else:
            _bodies[name] = [source]
