"""The queues that take a Pool's tasks to its workers, and their results back.

With many workers a Queue is several times faster than a pipe that they all share. But it never
breaks, so a worker must look for itself whether the pool's process has ended.
"""

from __future__ import annotations

import os
import pickle
from contextlib import suppress
from functools import cache
from multiprocessing import parent_process
from multiprocessing.pool import mapstar, starmapstar  # type: ignore[attr-defined]
from queue import Empty, Full
from time import monotonic
from types import FunctionType
from typing import Any

from .._channels.pickling import dumps
from .._channels.queue import Queue

# This is all that keeps imap() from drawing an endless iterator into memory.
_CAPACITY = 512 << 10
_RECHECK, _DISCARD_EVERY = 1.0, 0.02  # seconds
_MAPPERS = (None, mapstar, starmapstar)


@cache
def _first_parent(pid: int) -> int:
    return os.getppid()


def _orphaned() -> bool:
    """For a worker. is_alive() alone would stay true while a sibling that was forked later runs."""
    parent = parent_process()
    assert parent is not None
    return os.getppid() != _first_parent(os.getpid()) or not parent.is_alive()


class _PoolQueue(Queue[Any]):
    _terminated = False

    def __init__(self) -> None:
        super().__init__(capacity=_CAPACITY)

    def terminate(self) -> None:
        """From now on, this process makes room for what it puts by discarding."""
        self._terminated = True
        with suppress(Empty):
            for _ in range(self.qsize()):
                self._take(0)

    def _put(self, obj: object, by_worker: bool) -> None:
        if self._offer((obj,), 0, True):
            return
        pieces = dumps(obj)
        while True:
            try:
                return self._send_pieces(pieces, _DISCARD_EVERY if self._terminated else _RECHECK)
            except Full:
                if by_worker and _orphaned():
                    return
                if self._terminated:
                    self.terminate()


class Results(_PoolQueue):
    def put(self, obj: Any, block: bool = True, timeout: float | None = None) -> None:
        self._put(obj, by_worker=obj is not None)


class Tasks(_PoolQueue):
    """Looking functions up by name would be most of the cost of a small task. So each side does
    that once for a job, and the rest of such a task is plain data, which pickles quickly."""

    _job: object = None  # the last that had a plain function; with that, and its pickle
    _function: Any = None
    _pickled = b""
    _due = 0.0  # when this worker next looks for the pool's process

    def put_task(self, task: Any) -> None:
        if task is not None:
            job, index, function, args, kwds = task
            if mapper := (function is mapstar) + 2 * (function is starmapstar):
                function, args = args[0]
            pickled = None
            if index and type(function) is FunctionType:  # most jobs have one task
                if job != self._job or function is not self._function:
                    self._job, self._function, self._pickled = job, function, pickle.dumps(function)
                function, pickled = None, self._pickled
            task = job, index, mapper, function, pickled, args, kwds
        self._put(task, by_worker=False)

    def get(self, *_: Any, **__: Any) -> Any:
        """The next task, or None if the worker is to end."""
        while True:
            if monotonic() >= self._due:
                if _orphaned():
                    return None
                self._due = monotonic() + _RECHECK
            try:
                task = Queue.get(self, True, _RECHECK)
                break
            except Empty:
                pass
        if task is None:
            return None
        job, index, mapper, function, pickled, args, kwds = task
        if pickled is not None:
            if job != self._job or pickled != self._pickled:
                self._job, self._function, self._pickled = job, pickle.loads(pickled), pickled
            function = self._function
        if mapper:
            return job, index, _MAPPERS[mapper], ((function, args),), kwds
        return job, index, function, args, kwds
