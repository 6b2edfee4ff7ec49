"""File descriptors on their way to another process."""

from __future__ import annotations

import os
from collections.abc import Callable
from multiprocessing import reduction
from typing import Any
from weakref import WeakValueDictionary


class Descriptor:
    """Owns a file descriptor."""

    __slots__ = ("__weakref__", "_open")

    def __init__(self, number: int) -> None:
        self._open = [number]

    def fileno(self) -> int:
        """The number, or -1 once it is closed."""
        return max(self._open, default=-1)

    def detach(self) -> int:
        """The number, which the caller must now close."""
        return self._open.pop()

    def close(self, _close: Callable[[int], None] = os.close) -> None:
        try:
            _close(self._open.pop())
        except (IndexError, OSError):
            pass

    __del__ = close


class Borrowed:
    """A descriptor that C owns. It arrives as a Descriptor, which owns a duplicate."""

    __slots__ = ("__weakref__", "_number")

    def __init__(self, number: int) -> None:
        self._number = number

    def fileno(self) -> int:
        return self._number

    def close(self) -> None:
        """That is for C to do."""

    def __reduce__(self) -> tuple[Any, ...]:
        return _receive, (reduction.DupFd(self._number),)

    def __deepcopy__(self, memo: object) -> Descriptor:
        return Descriptor(os.dup(self._number))


_borrowed: WeakValueDictionary[int, Borrowed] = WeakValueDictionary()


def borrow(number: int) -> Any:
    """None for -1. Handles share descriptors, and `spawn` refuses one that it is given twice, so
    each number has one object, which a pickle holds once."""
    return None if number < 0 else _borrowed.setdefault(number, Borrowed(number))


def duplicates(*passed: Descriptor | None) -> list[int]:
    """For a C call that takes ownership. None gives -1, and one that stands twice one number."""
    copies = {each: Descriptor(os.dup(each.fileno())) for each in set(passed) if each}
    numbers = {each: copy.detach() for each, copy in copies.items()}
    return [numbers[each] if each else -1 for each in passed]


def close_all(*passed: Descriptor | None) -> None:
    """For those that keep a name or an end open, which must not wait for the collector."""
    for each in filter(None, passed):
        each.close()


def _receive(passed: Any) -> Descriptor:
    descriptor = Descriptor(passed.detach())
    os.set_inheritable(descriptor.fileno(), False)
    return descriptor


_receive.__module__ = "pyfence._segment_system"  # where every version of pyfence finds it
