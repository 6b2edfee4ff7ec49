"""multiprocessing's three queues, on pyfence's."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import suppress
from queue import Empty, Full
from types import SimpleNamespace
from typing import TYPE_CHECKING, Any, NamedTuple, TypeVar

from .. import _channels, _sync
from .._atomics.atomic import AtomicI64
from .._channels.end import lenient
from .._channels.pickling import dumps
from ._parent import RECHECK, Parent

if TYPE_CHECKING:
    import typing_extensions

    from .._channels.opening import Channel
    from .._core.types import Buffer, Integer

    T = typing_extensions.TypeVar("T", default=Any)
else:
    T = TypeVar("T")

__all__ = ["Empty", "Full", "JoinableQueue", "Queue", "SimpleQueue"]

# The standard SimpleQueue is a pipe of 64 KiB, and that is all that keeps Pool.imap() from drawing
# an endless iterator into memory. Whatever fits there fits here, with its larger headers.
_SIMPLE_CAPACITY = 512 << 10
_DISCARD_EVERY = 0.02  # seconds


class _Side(NamedTuple):
    """Stands for an end of the pipe in a standard queue, which pools use and programs wait on."""

    queue: _Base[Any]

    @property
    def closed(self) -> bool:
        return self.queue.closed

    def fileno(self) -> int:
        return self.queue.fileno()

    def poll(self, timeout: float | None = 0.0) -> bool:
        return self.queue._poll_side(timeout)

    def recv(self) -> Any:
        return self.queue.get()

    def send(self, obj: object) -> None:
        self.queue.put(obj)

    def close(self) -> None:
        self.queue._close_side()


class _Base(_channels.Queue[T]):
    @classmethod
    def _on(cls, channel: Channel) -> Any:
        channel.release()
        raise TypeError("only a pyfence.Queue has a name; use its create() and attach()")

    @property
    def _reader(self) -> _Side:
        return _Side(self)

    _writer = _reader

    def _poll_side(self, timeout: float | None) -> bool:
        return self._poll(lenient(timeout))

    def _close_side(self) -> None:
        """The other side must go on working, and they are one handle."""


class Queue(_Base[T]):
    """pyfence.Queue, with the arguments of multiprocessing.queues.Queue."""

    def __init__(self, maxsize: Integer = 0, *, ctx: object = None) -> None:
        super().__init__(maxsize)
        self._maxsize = maxsize if int(maxsize) > 0 else 2**31 - 1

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
        self._finished = _sync.Condition(_sync.Lock(poison=False))  # it guards no data

    def __getstate__(self) -> Any:
        return super().__getstate__(), self._unfinished, self._finished

    def __setstate__(self, state: Any) -> None:
        queue, self._unfinished, self._finished = state
        super().__setstate__(queue)

    def _put_task(self, put: Callable[..., None], *arguments: Any) -> None:
        self._unfinished.fetch_add(1)  # first, for a consumer may be done before put() returns
        try:
            put(self, *arguments)
        except BaseException:
            self._finish_task()
            raise

    def put(self, obj: T, block: bool = True, timeout: float | None = None) -> None:
        """Like Queue.put(). The object is unfinished until a task_done()."""
        self._put_task(_Base.put, obj, block, timeout)

    def put_bytes(self, buf: Buffer, block: bool = True, timeout: float | None = None) -> None:
        """Like put(), for the bytes of a buffer."""
        self._put_task(_Base.put_bytes, buf, block, timeout)

    async def aput(self, obj: T) -> None:
        """Like put(), for asyncio."""
        self._unfinished.fetch_add(1)
        try:
            await super().aput(obj)
        except BaseException:
            self._finish_task()
            raise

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
            while self._unfinished.load() and not self._finished.wait(RECHECK):
                pass


class SimpleQueue(_Base[T]):
    """A queue whose put() waits while half a MiB is unread. Pools are made of these."""

    _parent: Parent | None = None  # in a pool's worker
    _abandoned = False  # in the process that is terminating that pool

    def __init__(self, *, ctx: object = None) -> None:
        super().__init__(capacity=_SIMPLE_CAPACITY)

    def _closed_error(self) -> Exception:
        return OSError("handle is closed")

    def get(self, block: bool = True, timeout: float | None = None, *, copy: bool = True) -> T:
        """Remove and return the oldest object."""
        if not copy:
            return _Base.get(self, block, timeout, copy=False)
        if self._parent is None or timeout is not None or not block:
            return _Base.get(self, block, timeout)
        while not self._parent.gone():
            try:
                return _Base.get(self, True, RECHECK)
            except Empty:
                pass
        raise EOFError("the process that made the pool has ended")

    def put(self, obj: T, block: bool = True, timeout: float | None = None) -> None:
        """Pickle an object into the queue."""
        if (self._parent is None and not self._abandoned) or timeout is not None or not block:
            return _Base.put(self, obj, block, timeout)
        if self._offer((obj,), 0, True):
            return
        pieces = dumps(obj)
        while True:
            try:
                return self._send_pieces(pieces, _DISCARD_EVERY if self._abandoned else RECHECK)
            except Full:
                if self._parent is None:
                    self._discard()
                elif self._parent.gone():
                    return

    def _close_side(self) -> None:
        """A pool's worker closes the ends that it does not use, so that its pipes break when the
        pool's process ends. A queue never breaks, so the worker watches that process."""
        self._parent = Parent()

    @property
    def _rlock(self) -> SimpleNamespace:
        """Pool.terminate() takes this lock for good, and then empties the queue."""
        return SimpleNamespace(acquire=self._abandon)

    def _abandon(self) -> None:
        """From now on this process discards what is in the queue, and never waits for it."""
        self._abandoned = True

    def _discard(self) -> None:
        with suppress(Empty):
            for _ in range(self.qsize()):
                self._take(0)

    def _poll_side(self, timeout: float | None) -> bool:
        if not self._abandoned:
            return super()._poll_side(timeout)
        self._discard()
        return False  # a worker might take the message before recv() does
