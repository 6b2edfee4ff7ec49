"""What one call of the scenario has made, and how another call knows the same things again."""

import collections
import contextlib
import functools
import gc
import inspect
import os
import sys
import threading
import types
from collections.abc import Callable, Hashable, Iterator
from typing import Any

from pyfence._core.hook import StandIn

from .. import _aliases
from .._errors import Unsupported, Violation
from .._run import Block, Run, current
from .._source import shown_top, stack_above
from .._state import Inert

_MAX_OBJECTS = 5_000
_OPAQUE = (type, types.ModuleType, types.CodeType, types.FrameType, Inert, StandIn)

Serial = tuple[Hashable, ...]  # names a thing alike in every run: who made it, and as which


class Constant(Inert):
    """Holds a type, so that a loop is not taken to have hidden state in it."""

    def __init__(self, value: Any) -> None:
        self.value = value


@functools.lru_cache(maxsize=256)
def constant(value: Any, *_: Hashable) -> Constant:
    """The same for equal arguments."""
    return Constant(value)


class Check(Inert):
    """What lasts for the whole check."""

    def __init__(self) -> None:
        self.world: World | None = None
        self.refusal: str | None = None  # one that was found when no run could be stopped
        self.values: list[Any] = [None]  # those that words stand for
        self.numbers: dict[Any, int] = {}
        self.constants: dict[int, object] = {}
        self.names_files = False  # whether the threads are given the name of any

    def end_run(self) -> None:
        if self.world is not None:
            self.world.cleanup.close()


class World(Inert):
    def __init__(self, check: Check, run: Run | None) -> None:
        self.check, self.run = check, run
        self.cleanup = contextlib.ExitStack()
        self.blocks: dict[Hashable, Block] = {}
        self.files: dict[tuple[int, int], Block] = {}  # by device and inode
        self.on_c_call: Callable[[Any], None] | None = None
        self.wants_survey = False
        self.given: dict[int, tuple[Any, set[int]]] = {}  # what the threads begin with, and which
        self._made: collections.Counter[Hashable] = collections.Counter()

    @property
    def thread(self) -> int | None:
        return self.run.thread if self.run else None

    @property
    def setting_up(self) -> bool:
        return self.run is None or not self.run.threads

    def serial(self) -> Serial:
        maker = "scenario" if self.setting_up else self.thread
        return maker, self.count(maker)

    def count(self, key: Hashable) -> int:
        self._made[key] += 1
        return self._made[key]

    def label(self, kind: str) -> str:
        """A name for reports."""
        number = self.count(("label", kind))
        return kind if number == 1 else f"{kind}{number}"

    def block(self, key: Hashable, size: int, name: str | None) -> Block:
        """The block that `key` stands for, zeroed if it is new."""
        if key not in self.blocks:
            self.blocks[key] = Block(bytearray(size), name, (key, size))
        return self.blocks[key]

    def require(self, holds: Callable[[], bool], reason: str) -> Callable[..., None]:
        """Refuse the check unless `holds()` when the result is called, or else after this run."""
        stack, pending = stack_above(None), [holds]

        def settle(*_: object) -> None:
            if pending and not pending.pop()() and self.check.refusal is None:
                self.check.refusal = f"{shown_top(stack)}: {reason}"

        self.cleanup.callback(settle)
        return settle

    def survey(self, threads: Any) -> None:
        """Fill `given`, in an order that is the same in every run."""
        for thread, function in enumerate(threads):
            todo, seen = collections.deque([function]), set[int]()
            while todo and len(seen) < _MAX_OBJECTS:
                value = todo.popleft()
                if id(value) not in seen:
                    seen.add(id(value))
                    self.given.setdefault(id(value), (value, set()))[1].add(thread)
                    todo += _parts(value)


def _parts(value: Any) -> list[Any]:
    if isinstance(value, (*_OPAQUE, os.PathLike)):
        return []
    if isinstance(value, types.FunctionType):
        return [value.__closure__, value.__defaults__, value.__kwdefaults__]
    if isinstance(value, set | frozenset):  # their order may differ from run to run
        return []
    with contextlib.suppress(AttributeError):
        object.__getattribute__(value, "__dict__")  # Python makes it on demand
    return gc.get_referents(value)


def is_file(value: Any) -> bool:
    """Whether `value` is the path of a file or a folder, or an open file."""
    if isinstance(value, StandIn):
        return False
    if isinstance(value, str | os.PathLike):
        return os.path.exists(value)
    return hasattr(type(value), "fileno")


class _Local(threading.local):
    check: Check | None = None


_local = _Local()


def world() -> World:
    """That of the run in progress. The finalizers of earlier runs' objects get an empty one."""
    check = _local.check or Check()
    if check.world is None or check.world.run is not current():
        return World(check, None)
    return check.world


def _profile(function: Any) -> Callable[[], None]:
    """Set a profile function, and return what puts the earlier one back."""
    outer: Any = sys.getprofile()
    sys.setprofile(function)
    return getattr(outer, "enable", lambda: sys.setprofile(outer))  # cProfile's is no function


def _entering(here: World, function: Callable[..., Any], *arguments: Any) -> Any:
    """Call the scenario or at_end, with aliases swapped as the trace function does in a thread."""

    def profile(frame: types.FrameType, event: str, argument: Any) -> None:
        if event == "call" and _aliases.is_new(frame.f_code):
            _aliases.enter(frame)
        elif event == "c_call" and here.on_c_call is not None:
            here.on_c_call(argument)

    restore = _profile(profile)
    try:
        return function(*arguments)
    finally:
        restore()


def _watch_c_calls(here: World) -> None:
    """From now until the run ends."""

    def profile(frame: types.FrameType, event: str, argument: Any) -> None:
        if here.run is None or not here.run.active:
            restore()
        elif event == "c_call" and here.on_c_call is not None:
            here.on_c_call(argument)

    restore = _profile(profile)


def watch_c_calls(here: World, function: Callable[[Any], None]) -> None:
    if here.on_c_call is None:
        here.on_c_call = function
        if not here.setting_up:
            _watch_c_calls(here)


def _threads(scenario: Callable[[], Any]) -> Any:
    made = scenario()
    return tuple(made) if inspect.isgenerator(made) else made


def _set_up(check: Check, scenario: Callable[[], Any]) -> Any:
    run, first = current(), check.world is None
    assert run is not None
    check.end_run()
    if check.refusal is not None:
        raise Unsupported(check.refusal)
    here = check.world = World(check, run)
    made = _entering(here, _threads, scenario) if first else _threads(scenario)
    if isinstance(made, tuple | list) and (first or check.names_files or here.wants_survey):
        here.survey(made)
        check.names_files |= first and any(is_file(value) for value, _ in here.given.values())
    if run.at_end is not None:
        run.at_end = functools.partial(_entering, here, run.at_end)
    if here.on_c_call is not None:
        _watch_c_calls(here)
    return made


@contextlib.contextmanager
def modelled(scenario: Callable[[], Any]) -> Iterator[Callable[[], Any]]:
    """For the length of a check. Yields what to call in place of `scenario`."""
    check = _local.check = Check()
    try:
        with _aliases.replaced(scenario):
            try:
                yield lambda: _set_up(check, scenario)
            finally:
                check.end_run()
    except Violation:
        if check.refusal is None:
            raise
    finally:
        _local.check = None
    if check.refusal is not None:
        raise Unsupported(check.refusal)
