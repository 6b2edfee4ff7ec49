"""The standard library's Pool, on pyfence's queues."""

from __future__ import annotations

from multiprocessing import pool as _standard
from multiprocessing.pool import (
    ApplyResult,
    AsyncResult,
    IMapIterator,
    IMapUnorderedIterator,
    MapResult,
    ThreadPool,
)
from typing import TYPE_CHECKING, Any

from ._pool_queues import Results, Tasks

__all__ = [
    "ApplyResult",
    "AsyncResult",
    "IMapIterator",
    "IMapUnorderedIterator",
    "MapResult",
    "Pool",
    "ThreadPool",
]


class Pool(_standard.Pool):
    """multiprocessing.pool.Pool, whose tasks and results go through pyfence's queues."""

    _change_notifier: Any

    def _setup_queues(self) -> None:
        self._inqueue, self._outqueue = Tasks(), Results()
        self._quick_put, self._quick_get = self._inqueue.put_task, self._outqueue.get

    def _get_sentinels(self) -> list[Any]:
        """What wakes the thread that replaces workers. A result need not: the last one is
        followed by a change notice."""
        return [self._change_notifier._reader]

    @staticmethod
    def _help_stuff_finish(inqueue: Tasks, *_: Any) -> None:
        inqueue.terminate()

    @classmethod
    def _terminate_pool(cls, tasks: Any, inqueue: Any, outqueue: Any, *rest: Any) -> None:
        outqueue.terminate()
        super()._terminate_pool(tasks, inqueue, outqueue, *rest)  # type: ignore[misc]


if not TYPE_CHECKING:

    def __getattr__(name: str) -> object:
        return getattr(_standard, name)
