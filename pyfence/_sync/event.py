"""A flag that processes can wait for."""

from __future__ import annotations

from typing import Any, Self

from .._core.backend import accelerate, ffi, lib
from .._core.forward import define
from .base import Sync, nanoseconds, new_wait


class Event(Sync):
    """A flag between processes and threads, used as multiprocessing's is.

    No call takes a lock, so a killed process leaves it working, and a signal handler may set it.
    """

    __module__ = "pyfence"
    __slots__ = ()
    _KIND = "Event"

    def __init__(self) -> None:
        self._place()

    @classmethod
    def create(cls, name: str | None = None) -> Self:
        """Make one for other programs to attach to. Raises FileExistsError if the name is held."""
        return cls._create(name)

    def _as_event(self, function: Any) -> Any:
        return self._counted(function, (ffi.cast("pyfence_event *", self._leased().state),))

    def set(self) -> None:
        """Set the flag. That ends every wait that has begun, even if clear() follows at once."""
        self._as_event(lib.pyfence_event_set)

    def clear(self) -> None:
        """Clear the flag."""
        self._as_event(lib.pyfence_event_clear)

    def is_set(self) -> bool:
        """Whether the flag is set."""
        return bool(self._as_event(lib.pyfence_event_is_set))

    def wait(self, timeout: float | None = None) -> bool:
        """Wait until the flag is set. Returns False if `timeout` seconds pass first."""
        return self._finish(new_wait(lib._PYFENCE_WAIT_EVENT, nanoseconds(timeout)))

    def _summary(self) -> str:
        return "set" if self.is_set() else "clear"


accelerate(Event, "sync", "set clear is_set wait")
define(globals())
