"""What the models of locks, channels and segments share: being named, attached and closed."""

import re
from typing import Any, NoReturn, Self

from pyfence._core.hook import StandIn

from .._ops import ACQ_REL, ACQUIRE
from .._view import refuse
from ._word import Word
from ._world import Serial, World, world

# What the real objects have, and their models do not.
_UNMODELLED = frozenset(
    "fileno asend arecv asend_bytes arecv_bytes aput aget queue mutex not_empty not_full "
    "all_tasks_done unfinished_tasks shutdown _semlock _reader _writer _handle".split()
)

_Entry = tuple[Any, int] | None  # what a name stands for, and how many hold it


def _create(entry: _Entry, thing: Any) -> list[tuple[_Entry, bool]]:
    return [((thing, 1), True) if entry is None else (entry, False)]


def _hold(entry: _Entry) -> list[tuple[_Entry, Any]]:
    return [] if entry is None else [((entry[0], entry[1] + 1), entry[0])]


def _let_go(entry: _Entry) -> list[tuple[_Entry, bool]]:
    return [(None if entry is None or entry[1] == 1 else (entry[0], entry[1] - 1), bool(entry))]


def count(number: int, by: int = 1) -> list[tuple[int, int]]:
    return [(number + by, number + by)]


class Name:
    """An entry in one of the system's directories of shared objects."""

    def __init__(self, here: World, directory: str, name: str) -> None:
        self._name = name
        self._word = Word(here, (directory, name), f"the name {name!r}", None)

    def _missing(self) -> FileNotFoundError:
        return FileNotFoundError(2, "the scenario has made nothing of this name", self._name)

    def create(self, thing: Any) -> None:
        if not self._word.update("create", ACQ_REL, _create, thing):
            raise FileExistsError(17, "File exists", self._name)

    def find(self) -> Any:
        if (entry := self._word.load("look up", ACQUIRE)) is None:
            raise self._missing()
        return entry[0]

    def hold(self, timeout: float | None) -> Any:
        return self._word.update("attach", ACQUIRE, _hold, timeout=timeout, error=self._missing())

    def let_go(self) -> None:
        if not self._word.update("give up", ACQ_REL, _let_go):
            raise self._missing()


def invented(serial: Serial) -> str:
    """Eight characters for the name of something anonymous."""
    maker, number = serial[:2]
    return f"{maker if isinstance(maker, int) else 255:02x}{number:06x}"


class Thing(StandIn):
    """An object that every run knows by its serial number, whichever thread has made it."""

    def __init__(self, *arguments: Any, **keywords: Any) -> None:
        keywords.pop("ctx", None)
        self._begin(world().serial(), arguments, tuple(keywords.items()))

    def _begin(self, serial: Serial, arguments: tuple[Any, ...], keywords: Any = ()) -> Self:
        self._world, self._serial = world(), serial
        self._recipe = serial, arguments, keywords
        self._label = self._world.label(self._kind())
        self._build(*arguments, **dict(keywords))
        return self

    @classmethod
    def _kind(cls) -> str:
        """For messages: "lock" for a _ThreadRLock."""
        return str(re.findall("[A-Z][a-z]+", cls.__name__)[-1]).lower()

    def _build(self, *arguments: Any, **keywords: Any) -> None:
        raise NotImplementedError

    def _word(self, part: object, initial: Any) -> Word:
        return Word(self._world, (self._serial, part), self._label, initial)

    def __reduce__(self) -> Any:
        refuse(f"this {self._label} cannot be followed through a pickle; give it to the thread")

    def __getattr__(self, name: str) -> NoReturn:
        if name in _UNMODELLED:
            refuse(f"`{name}` of a {self._kind()} cannot be followed; do without")
        raise AttributeError(f"the model of a {self._kind()} has no attribute {name!r}")


class Handle(Thing):
    """As after fork(), each thread that is given one has a copy, which it closes for itself."""

    _name: str | None = None

    def _begin(self, serial: Serial, arguments: tuple[Any, ...], keywords: Any = ()) -> Self:
        self._closers: set[int | None] = set()
        super()._begin(serial, arguments, keywords)
        self._world.wants_survey = True
        self._copies = self._world.serial()
        return self

    @property
    def closed(self) -> bool:
        return self._world.thread in self._closers or None in self._closers

    def _check_open(self, error: type[Exception] = ValueError) -> None:
        if self.closed:
            raise error("handle is closed")

    def close(self) -> None:
        if self.closed:
            return
        here = self._world
        self._closers.add(here.thread)
        holders = len(here.given[id(self)][1]) if id(self) in here.given else 1
        if holders > 1 and here.thread is not None:
            closed = Word(here, self._copies, self._label, 0)
            if closed.update("close a copy of", ACQ_REL, count) < holders:
                return
        self._end()
        if self._name is not None:
            Name(here, "pyfence", self._name).let_go()

    def _end(self) -> None:
        """Called as the last copy is closed."""


class Named(Handle):
    """One of pyfence's objects, with `create` and `attach`."""

    @classmethod
    def create(cls, name: str | None = None, *arguments: Any, **keywords: Any) -> Self:
        self = object.__new__(cls)._begin(world().serial(), arguments, tuple(keywords.items()))
        self._publish(name)
        return self

    def _publish(self, name: str | None) -> None:
        name = f"anonymous:{invented(self._serial)}" if name is None else name
        if not isinstance(name, str):
            raise TypeError(f"the first argument is the name, and must be a str, not {name!r}")
        Name(self._world, "pyfence", name).create((type(self), self._recipe))
        self._name = name

    @classmethod
    def attach(cls, name: str, timeout: float | None = 0) -> Self:
        kind, recipe = Name(world(), "pyfence", name).hold(timeout)
        if kind is not cls:
            refuse(f"{name!r} is not a {cls._kind()}; attach it as what it is")
        self = object.__new__(cls)._begin(*recipe)
        self._name = name
        return self

    @property
    def name(self) -> str:
        if self._name is None:
            refuse("an object that was made without create() has no name here; call create()")
        return self._name

    def __enter__(self) -> Any:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()
