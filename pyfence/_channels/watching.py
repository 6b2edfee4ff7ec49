"""The descriptors that an event loop waits on in place of a thread's sleep."""

from __future__ import annotations

import os
from collections.abc import Callable
from contextlib import suppress
from typing import Any, Self
from weakref import WeakSet

from .._core.backend import ffi, lib
from .._shm.descriptors import Descriptor


class Watched(Descriptor):
    """A duplicate for one wait, since the handle may close its own while a loop has it."""

    __slots__ = ()

    def __enter__(self) -> int:
        return self.fileno()

    def __exit__(self, *exception: object) -> None:
        self.close()


_watched: WeakSet[Watched] = WeakSet()


def _forked() -> None:
    """Or the child would keep an end open that it has closed."""
    for watched in list(_watched):
        watched.close()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_forked)


class Watch:
    """Each call gives a descriptor that becomes readable once a try is worth making.

    With a sender's `wait` it watches for `size` bytes of room, and keeps that sender's place in the
    line until the `with` block ends.
    """

    def __init__(
        self, call: Callable[..., Any], check: Callable[[int], None], size: int, wait: Any
    ) -> None:
        self._call, self._check, self._size, self._wait = call, check, size, wait

    def __call__(self) -> Watched:
        number = ffi.new("int *")
        if self._wait is None:
            status = self._call(lib._pyfence_channel_watch_messages, number)
        else:
            since = self._wait.since
            status = self._call(lib._pyfence_channel_watch_room, self._size, since, number)
        self._check(status)
        watched = Watched(os.dup(number[0]))
        _watched.add(watched)
        return watched

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        if self._wait is not None:
            with suppress(OSError, ValueError):  # it is closed
                self._call(lib._pyfence_channel_unwatch_room)
