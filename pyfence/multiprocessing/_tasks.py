"""The queue that takes a Pool's tasks to its workers."""

from __future__ import annotations

import pickle
from multiprocessing.pool import mapstar, starmapstar  # type: ignore[attr-defined]
from types import FunctionType
from typing import Any

from .queues import SimpleQueue

_MAPPERS = (None, mapstar, starmapstar)


class Tasks(SimpleQueue[Any]):
    """Looking functions up by name would be most of the cost of a small task. So each side does
    that once for a job, and the rest of such a task is plain data, which pickles quickly."""

    _job: object = None  # the last that had a plain function; with that, and its pickle
    _function: Any = None
    _pickled = b""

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
        self.put(task)

    def get(self, block: bool = True, timeout: float | None = None, *, copy: bool = True) -> Any:
        if (task := SimpleQueue.get(self, block, timeout, copy=copy)) is None:
            return None
        job, index, mapper, function, pickled, args, kwds = task
        if pickled is not None:
            if job != self._job or pickled != self._pickled:
                self._job, self._function, self._pickled = job, pickle.loads(pickled), pickled
            function = self._function
        if mapper:
            return job, index, _MAPPERS[mapper], ((function, args),), kwds
        return job, index, function, args, kwds
