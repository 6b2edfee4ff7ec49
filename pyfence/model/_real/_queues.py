"""The queues of queue, multiprocessing and pyfence."""

import multiprocessing.queues  # noqa: F401
import pickle
import queue
from collections.abc import Iterable
from typing import Any

from .._aliases import MODELS
from .._ops import ACQ_REL
from .._view import as_view
from ._channels import PIPE_BYTES, receive_many, send_many
from ._handle import Named, Thing, count
from ._line import Line, Message, Rules, dumps, pickled_later, unpickled
from ._word import BLOCKED


def _done(unfinished: int) -> list[tuple[int, bool]]:
    return [(max(unfinished - 1, 0), unfinished > 0)]


def _all_done(unfinished: int) -> list[tuple[int, None]]:
    return [] if unfinished else [(0, None)]


class _Base(Thing):
    def _open_line(self, rules: Rules) -> None:
        self._line = Line(self._world, self._serial, self._label, rules)

    def _pack(self, item: Any) -> bytes:
        return dumps(item)

    def _send(self, data: bytes, block: bool, timeout: float | None) -> None:
        self._line.put(data, timeout if block else 0, queue.Full())

    def _receive(self, block: bool, timeout: float | None) -> Any:
        return self._line.get(timeout if block else 0, queue.Empty())

    def put(self, obj: Any = None, block: bool = True, timeout: Any = None, **item: Any) -> None:
        self._send(self._pack(item.get("item", obj)), block, timeout)

    def get(self, block: bool = True, timeout: float | None = None) -> Any:
        return unpickled(self._world, self._receive(block, timeout))

    def put_nowait(self, obj: Any) -> None:
        self.put(obj, False)

    def get_nowait(self) -> Any:
        return self.get(False)

    def qsize(self) -> int:
        return self._line.waiting()

    def empty(self) -> bool:
        return self._line.get(0, None, takes=False) is BLOCKED

    def full(self) -> bool:
        return 0 < self._line.rules.maxsize <= self.qsize()


class _Joinable(_Base):
    def _open_line(self, rules: Rules) -> None:
        super()._open_line(rules)
        self._unfinished = self._word("unfinished", 0)

    def _send(self, data: bytes, block: bool, timeout: float | None) -> None:
        self._unfinished.update("count a task of", ACQ_REL, count)
        try:
            super()._send(data, block, timeout)
        except queue.Full:
            self.task_done()
            raise

    def task_done(self) -> None:
        if not self._unfinished.update("finish a task of", ACQ_REL, _done):
            raise ValueError("task_done() called too many times")

    def join(self) -> None:
        self._unfinished.update("join", ACQ_REL, _all_done)


class _ThreadSimpleQueue(_Base):
    _pick: Any = None

    def _build(self, maxsize: int = 0) -> None:
        self.maxsize = maxsize
        self._world.wants_survey = True
        self._open_line(Rules(mutex=True, maxsize=maxsize, pick=type(self)._pick))

    def _pack(self, item: Any) -> bytes:
        return pickled_later(self._world, item, by_reference=True)

    def get(self, block: bool = True, timeout: float | None = None) -> Any:
        item = super().get(block, timeout)
        reason = "this message is changed, and the thread that put it may see that; change a copy"
        pickled_later(self._world, item, by_reference=True, if_changed=reason)
        return item


class _ThreadQueue(_Joinable, _ThreadSimpleQueue):
    pass


class _LifoQueue(_ThreadQueue):
    @staticmethod
    def _pick(unread: tuple[Message, ...]) -> int:
        return len(unread) - 1


class _PriorityQueue(_ThreadQueue):
    @staticmethod
    def _pick(unread: tuple[Message, ...]) -> int:
        return min(range(len(unread)), key=lambda i: pickle.loads(unread[i].data))


class _ProcessQueue(_Base):
    def close(self) -> None:
        """Each process has a handle of its own, and what it has put stays."""

    join_thread = cancel_join_thread = close


class _SimpleQueue(_ProcessQueue):
    def _build(self) -> None:
        self._open_line(Rules(mutex=True, capacity=PIPE_BYTES))

    def _send(self, data: bytes, block: bool, timeout: float | None) -> None:
        self._line.stream(data)


class _Queue(_ProcessQueue):
    def _build(self, maxsize: int = 0) -> None:
        self._open_line(Rules(mutex=False, maxsize=maxsize, feeder=True))

    def _pack(self, item: Any) -> bytes:
        return pickled_later(self._world, item, by_reference=False)


class _JoinableQueue(_Joinable, _Queue):
    pass


class _PyfenceQueue(Named, _ProcessQueue):
    def _build(self, maxsize: int = 0, capacity: int | None = None) -> None:
        self._open_line(Rules(mutex=False, maxsize=maxsize, capacity=capacity or float("inf")))

    def _send(self, data: bytes, block: bool, timeout: float | None) -> None:
        self._check_open()
        super()._send(data, block, timeout)

    def _receive(self, block: bool, timeout: float | None) -> Any:
        self._check_open()
        return super()._receive(block, timeout)

    def put_bytes(self, buf: Any, block: bool = True, timeout: float | None = None) -> None:
        self._send(as_view(buf).tobytes(), block, timeout)

    def get_bytes(self, block: bool = True, timeout: float | None = None) -> Any:
        return self._receive(block, timeout)

    def put_many(self, objects: Iterable[Any], timeout: float | None = None) -> int:
        return send_many(lambda obj: self.put(obj, True, timeout), objects, queue.Full)

    def get(self, block: bool = True, timeout: float | None = None, *, copy: bool = True) -> Any:
        return super().get(block, timeout)

    def get_many(self, limit: int, timeout: float | None = None, *, copy: bool = True) -> list[Any]:
        return receive_many(lambda wait: self.get(True, wait), limit, timeout, queue.Empty)


MODELS["queue"] = {
    "Queue": _ThreadQueue,
    "LifoQueue": _LifoQueue,
    "PriorityQueue": _PriorityQueue,
    "SimpleQueue": _ThreadSimpleQueue,
}
MODELS["multiprocessing.queues"] = {
    "Queue": _Queue,
    "JoinableQueue": _JoinableQueue,
    "SimpleQueue": _SimpleQueue,
}
MODELS.setdefault("pyfence", {})["Queue"] = _PyfenceQueue
