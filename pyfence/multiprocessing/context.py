"""A context for each start method."""

# mypy: disable-error-code="override"

from __future__ import annotations

import multiprocessing
from collections.abc import Callable, Iterable
from multiprocessing import context as _standard
from multiprocessing.context import (
    AuthenticationError,
    BaseContext,
    BufferTooShort,
    ForkProcess,
    ForkServerProcess,
    Process,
    ProcessError,
    SpawnProcess,
    TimeoutError,
    assert_spawning,
    get_spawning_popen,
)
from multiprocessing.process import BaseProcess
from typing import TYPE_CHECKING, Any, ClassVar

from . import connection, queues, synchronize
from ._registering import PREFIX

if TYPE_CHECKING:
    from ._value_types import WithValues
    from .pool import Pool
else:
    WithValues = BaseContext

__all__ = [
    "AuthenticationError",
    "BaseContext",
    "BufferTooShort",
    "DefaultContext",
    "ForkContext",
    "ForkProcess",
    "ForkServerContext",
    "ForkServerProcess",
    "Process",
    "ProcessError",
    "SpawnContext",
    "SpawnProcess",
    "TimeoutError",
    "assert_spawning",
    "get_spawning_popen",
]


class _Context(WithValues):
    """Value, Array and Manager are inherited, and find their locks and processes here."""

    Process: ClassVar[type[BaseProcess]]

    def Pipe(self, duplex: bool = True) -> tuple[connection.Connection, connection.Connection]:
        return connection.Pipe(duplex)

    def Queue(self, maxsize: int = 0) -> queues.Queue[Any]:
        return queues.Queue(maxsize)

    def JoinableQueue(self, maxsize: int = 0) -> queues.JoinableQueue[Any]:
        return queues.JoinableQueue(maxsize)

    def SimpleQueue(self) -> queues.SimpleQueue[Any]:
        return queues.SimpleQueue()

    def Lock(self) -> synchronize.Lock:
        return synchronize.Lock()

    def RLock(self) -> synchronize.RLock:
        return synchronize.RLock()

    def Event(self) -> synchronize.Event:
        return synchronize.Event()

    def Semaphore(self, value: int = 1) -> synchronize.Semaphore:
        return synchronize.Semaphore(value)

    def BoundedSemaphore(self, value: int = 1) -> synchronize.BoundedSemaphore:
        return synchronize.BoundedSemaphore(value)

    def Condition(self, lock: Any = None) -> synchronize.Condition:
        return synchronize.Condition(lock)

    def Barrier(
        self, parties: int, action: Callable[[], object] | None = None, timeout: float | None = None
    ) -> synchronize.Barrier:
        return synchronize.Barrier(parties, action, timeout)

    def Pool(
        self,
        processes: int | None = None,
        initializer: Callable[..., object] | None = None,
        initargs: Iterable[Any] = (),
        maxtasksperchild: int | None = None,
    ) -> Pool:
        """A pool of processes, whose tasks and results go through pyfence's queues."""
        from .pool import Pool

        return Pool(processes, initializer, initargs, maxtasksperchild, self.get_context())

    def get_context(self, method: str | None = None) -> _Context:
        """The context of "fork", "spawn" or "forkserver"."""
        return self if method is None else _like(str(method).removeprefix(PREFIX))


# Each gives the standard name as its start method. Libraries compare it with "fork", and a child
# that has not called register() must know it.
class ForkContext(_Context, _standard.ForkContext):  # type: ignore[misc]
    pass


class SpawnContext(_Context, _standard.SpawnContext):  # type: ignore[misc]
    pass


class ForkServerContext(_Context, _standard.ForkServerContext):  # type: ignore[misc]
    pass


_CONTEXTS = {"fork": ForkContext(), "spawn": SpawnContext(), "forkserver": ForkServerContext()}


def _like(method: str | None) -> _Context:
    return _CONTEXTS[multiprocessing.get_context(method).get_start_method()]


class DefaultContext(_Context):
    """Follows the standard library's start method, so that a program has only one."""

    Process = Process

    def get_context(self, method: str | None = None) -> _Context:
        """The context of "fork", "spawn" or "forkserver", or else of the default start method."""
        return _like(None) if method is None else super().get_context(method)


_default_context = DefaultContext()
