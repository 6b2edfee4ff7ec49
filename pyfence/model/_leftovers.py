"""Puts back what a loop changes outside the scenario, such as a module's count of polls.

Otherwise a loop that has been run alone for thousands of turns would leave every later run with a
count that no real execution begins with.
"""

import collections
import functools
import types
from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

from ._sharing import ABSENT, Globals, Reach, changes, watcher_of


class _Entry(NamedTuple):
    name: str
    value: Any
    look: Callable[[], Any]
    first: Any  # what `look` gave before any thread had run


class Leftovers:
    def __init__(self, reaches: Iterable[Reach]) -> None:
        self._entries = []
        for reach in reaches:
            for value, route in reach.found.values():
                if (watcher := watcher_of(value, [reach])) is not None:
                    look = functools.partial(watcher, value)
                    self._entries.append(_Entry(route.name, value, look, look()))
        self._before: list[Any] = []
        self._changing: dict[tuple[int, Any], _Entry] = {}
        self.is_new = False  # whether something has been found that earlier runs did not put back

    def compare(self, is_first: bool, is_long: bool) -> None:
        """Call now and then while a loop is run alone. A short one may only be keeping a record."""
        now = [entry.look() for entry in self._entries]
        for number, entry in enumerate(() if is_first else self._entries):
            for key in changes(self._before[number], now[number]):
                counts = _is_count(self._before[number], now[number], key)
                if (is_long or counts) and (number, key) not in self._changing:
                    self._changing[number, key] = entry
                    self.is_new = True
        self._before = now

    def put_back(self) -> None:
        for (_, key), (_, value, _, first) in self._changing.items():
            if key is not None:
                _assign(value, key, first.get(key, ABSENT))
            elif type(value) in (list, set, collections.deque, bytearray):
                value.clear()
                (value.update if type(value) is set else value.extend)(first)

    def stale(self) -> str | None:
        """After the scenario has been called: the name of what neither it nor `put_back` resets."""
        for (_, key), entry in self._changing.items():
            if key is None and changes(entry.first, entry.look()):
                return entry.name
        return None


def _is_count(before: Any, now: Any, key: Any) -> bool:
    """Whether what has changed is a number, or a list of them such as `tries = [0]`."""
    if key is not None:
        return type(now.get(key)) in (int, float, bool)
    return type(now) is list and len(now) == len(before) and {*map(type, now)} <= {int, float}


def _assign(owner: Any, key: Any, value: Any) -> None:
    if isinstance(owner, Globals):
        owner = owner.namespace
    if isinstance(owner, dict) and value is not ABSENT:
        owner[key] = value
    elif isinstance(owner, dict):
        owner.pop(key, None)
    elif value is not ABSENT:
        setattr(owner, key, value)
    elif isinstance(owner, types.CellType) or key in getattr(owner, "__dict__", ()):
        delattr(owner, key)
