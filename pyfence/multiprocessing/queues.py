"""multiprocessing's three queues, on pyfence's channels."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial
from queue import Empty, Full
from types import GenericAlias, SimpleNamespace
from typing import TYPE_CHECKING, Any, Generic, NamedTuple, TypeVar

from .._atomics.atomic import AtomicI64
from .._channels import queue as _queue
from .._channels.connection import Connection, Pipe
from .._channels.end import AGAIN, LONG_COPY, TIMEOUT, End, Step, lenient, try_send
from .._channels.messages import Spans, flat
from .._channels.opening import SENDS
from .._channels.pickling import dumps
from .._channels.shared_arrays import Carrying
from .._core.backend import lib
from .._core.timeout import seconds_of
from .._sync.condition import Condition
from .._sync.lock import Lock

if TYPE_CHECKING:
    import typing_extensions

    from .._channels.opening import Channel
    from .._core.types import Buffer, Integer

    T = typing_extensions.TypeVar("T", default=Any)
else:
    T = TypeVar("T")

__all__ = ["Empty", "Full", "JoinableQueue", "Queue", "SimpleQueue"]

_RECHECK = 1.0  # seconds


class _Side(NamedTuple):
    """Stands for an end of the pipe in a standard queue, which programs wait on."""

    queue: Queue[Any]

    @property
    def closed(self) -> bool:
        return self.queue.closed

    def fileno(self) -> int:
        return self.queue.fileno()

    def poll(self, timeout: float | None = 0.0) -> bool:
        return self.queue._poll(lenient(timeout))

    def close(self) -> None:
        """The other side must go on working, and they are one handle."""


class Queue(_queue.Queue[T]):
    """pyfence.Queue, with the arguments of multiprocessing.queues.Queue."""

    def __init__(self, maxsize: Integer = 0, *, ctx: object = None) -> None:
        super().__init__(maxsize)
        self._maxsize = maxsize if int(maxsize) > 0 else 2**31 - 1

    @classmethod
    def _on(cls, channel: Channel) -> Any:
        channel.release()
        raise TypeError("only a pyfence.Queue has a name; use its create() and attach()")

    @property
    def _reader(self) -> _Side:
        return _Side(self)

    _writer = _reader

    def __getstate__(self) -> Any:
        return super().__getstate__(), self._maxsize

    def __setstate__(self, state: Any) -> None:
        queue, self._maxsize = state
        super().__setstate__(queue)


class JoinableQueue(Queue[T]):
    """A Queue that counts the objects for which task_done() has not been called."""

    def __init__(self, maxsize: Integer = 0, *, ctx: object = None) -> None:
        super().__init__(maxsize)
        self._unfinished = AtomicI64.shared(0)
        self._finished = Condition(Lock(poison=False))  # it guards no data

    def __getstate__(self) -> Any:
        return super().__getstate__(), self._unfinished, self._finished

    def __setstate__(self, state: Any) -> None:
        queue, self._unfinished, self._finished = state
        super().__setstate__(queue)

    def put(self, obj: T, block: bool = True, timeout: float | None = None) -> None:
        """Like Queue.put(). The object is unfinished until a task_done()."""
        if timeout is not None or self._as_task(self._is_refused, obj):
            self._ready(SENDS)
            self._send_pieces(dumps(obj), lenient(timeout) if block else 0)

    def _is_refused(self, obj: T) -> bool:
        return not self._offer((obj,), 0, True)

    def put_bytes(self, buf: Buffer, block: bool = True, timeout: float | None = None) -> None:
        """Like put(), for the bytes of a buffer."""
        self._ready(SENDS)
        with flat(buf) as data:
            self._send_pieces((data,), lenient(timeout) if block else 0)

    def _send_pieces(self, pieces: Sequence[Buffer], timeout: float | None = None) -> None:
        if type(pieces) is Carrying:
            return End._send_pieces(self, pieces, timeout)  # which comes back with plain ones
        seconds_of(timeout)
        if len(pieces) == 1 and type(data := pieces[0]) is bytes and len(data) < LONG_COPY:
            if not self._as_task(self._call, try_send, data, len(data)):
                return
        self._send_in_steps(pieces, timeout)

    def _send_step(self, spans: Spans) -> Step:
        return partial(self._send_once_there_is_room, super()._send_step(spans), spans.nbytes)

    def _send_once_there_is_room(self, send: Step, size: int, wait: Any) -> int:
        """A producer may be killed while it waits, so it has counted nothing then."""
        status: int = self._call(lib._pyfence_channel_room_step, size, wait)
        if status:
            return status
        timeout_ns, wait.timeout_ns = wait.timeout_ns, 0
        status = self._as_task(send, wait)
        wait.timeout_ns = timeout_ns
        return AGAIN if status == TIMEOUT and timeout_ns else status

    def _as_task(self, send: Callable[..., int], *arguments: Any) -> int:
        status = AGAIN
        self._unfinished.fetch_add(1)  # first, for a consumer may be done before send() returns
        try:
            status = send(*arguments)
        finally:
            if status:
                self._finish_task()
        return status

    def _finish_task(self) -> bool:
        while (count := self._unfinished.load()) > 0:
            if self._unfinished.compare_exchange(count, count - 1)[0]:
                break
        if count == 1:
            with self._finished:
                self._finished.notify_all()
        return count > 0

    def task_done(self) -> None:
        """Say that the work on one object that get() returned is over."""
        if not self._finish_task():
            raise ValueError("task_done() called too many times")

    def join(self) -> None:
        """Wait until task_done() has been called for every object that has been put."""
        with self._finished:
            # The last consumer may be killed between counting and notifying.
            while self._unfinished.load() and not self._finished.wait(_RECHECK):
                pass


class _Discarding(NamedTuple):
    """The reader of a pool's tasks once that is being terminated. Workers still read too, so a
    message that poll() has only seen might be gone before recv()."""

    reader: Connection

    def poll(self) -> bool:
        try:
            self.reader._take(0)
        except TimeoutError:
            return False
        return True

    def recv(self) -> None:
        pass


class SimpleQueue(Generic[T]):
    """A one-way Pipe whose ends any processes may use at once. Pools are made of these."""

    # Not a Queue, whose descriptor becomes readable only a moment after a put. An executor that
    # saw a worker's exit before its last result would take that for a crash.

    def __init__(self, *, ctx: object = None) -> None:
        self._reader, self._writer = Pipe(duplex=False)

    def __class_getitem__(cls, item: object) -> GenericAlias:
        return GenericAlias(cls, item)

    def put(self, obj: T) -> None:
        """Pickle an object into the queue. It waits while about 256 KiB are unread."""
        self._writer.send(obj)

    def get(self) -> T:
        """Remove and return the oldest object."""
        obj: T = self._reader.recv()
        return obj

    def empty(self) -> bool:
        """Whether get() would wait."""
        return not self._reader.poll()

    def close(self) -> None:
        """Let go of the queue. Other processes are not affected."""
        self._reader.close()
        self._writer.close()

    @property
    def _rlock(self) -> SimpleNamespace:
        """Pool.terminate() takes this lock for good, and then empties the queue."""
        return SimpleNamespace(acquire=partial(setattr, self, "_reader", _Discarding(self._reader)))
