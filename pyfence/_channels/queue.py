"""The queue with many producers and many consumers."""

from __future__ import annotations

from collections.abc import Iterable
from importlib import import_module
from queue import Empty, Full
from types import GenericAlias
from typing import TYPE_CHECKING, Any, Generic, Self, TypeVar

from .._core.backend import accelerate
from .._core.forward import define
from .._core.memory import whole_number
from .._core.timeout import Deadline
from .._shm.file import received
from . import opening
from .end import End, lenient
from .messages import flat
from .opening import LARGEST, SENDS, Channel
from .pickling import dumps, loader

if TYPE_CHECKING:
    import typing_extensions

    from .._core.types import Buffer, Integer

    T = typing_extensions.TypeVar("T", default=Any)
else:
    T = TypeVar("T")


def _make(name: str | None, maxsize: Integer, capacity: Integer | None) -> Channel:
    maxsize = min(max(whole_number(maxsize, "maxsize"), 0), LARGEST)
    if capacity is not None and whole_number(capacity, "capacity") < 1:
        raise ValueError(f"capacity is {capacity}; it must be 1 or more bytes, or None")
    bounds = {"maxsize": maxsize, "capacity": min(whole_number(capacity or 0, "capacity"), LARGEST)}
    return opening.create(name, "Queue", **bounds)


class Queue(End, Generic[T]):
    """A queue in shared memory, with the interface of multiprocessing.Queue.

    A put waits while `maxsize` objects, or `capacity` bytes, are in the queue. With neither it
    never waits. A put that returns before another begins is received first. A killed process blocks
    no other, and costs only what it was putting or had taken.
    """

    __module__ = "pyfence"
    __slots__ = ()

    _KIND = "Queue"
    _ONE_RECEIVER = True

    def __init__(self, maxsize: Integer = 0, capacity: Integer | None = None) -> None:
        self._start(_make(None, maxsize, capacity))

    @classmethod
    def create(
        cls, name: str | None = None, maxsize: Integer = 0, capacity: Integer | None = None
    ) -> Self:
        """Make a queue that other programs can attach to. Raises FileExistsError."""
        return cls._on(_make(name, maxsize, capacity))

    @classmethod
    def attach(cls, name: str, timeout: float | None = 0) -> Self:
        """Open a queue by its name. Raises FileNotFoundError after `timeout` seconds."""
        return cls._attach(name, timeout)

    def __class_getitem__(cls, item: object) -> GenericAlias:
        return GenericAlias(cls, item)

    def _closed_error(self) -> Exception:
        return ValueError(f"Queue {self.name!r} is closed")

    def _late(self, use: int, deadline: Deadline) -> Exception:
        return Full() if use == SENDS else Empty()

    def _is_late(self, error: BaseException, use: int) -> bool:
        return type(error) is (Full if use == SENDS else Empty)

    def put(self, obj: T, block: bool = True, timeout: float | None = None) -> None:
        """Pickle an object into the queue, or raise queue.Full after `timeout` seconds.

        Raises OSError when shared memory has run out.
        """
        self._ready(SENDS)
        self._send_pieces(dumps(obj), lenient(timeout) if block else 0)

    def put_nowait(self, obj: T) -> None:
        """Like put(obj, False)."""
        self.put(obj, False)

    def put_bytes(self, buf: Buffer, block: bool = True, timeout: float | None = None) -> None:
        """Like put(), for the bytes of a buffer, which get_bytes() and C receive as they are."""
        self._ready(SENDS)
        with flat(buf) as data:
            self._send_pieces((data,), lenient(timeout) if block else 0)

    async def aput(self, obj: T) -> None:
        """Like put(), for asyncio. If it is cancelled, nothing has been put."""
        self._ready(SENDS)
        await self._asend_pieces(dumps(obj))

    def put_many(self, objects: Iterable[T], timeout: float | None = None) -> int:
        """Put each object in order. Returns the number put.

        That is all of them unless the time runs out; if it does before the first, queue.Full. Any
        exception has the count as `.sent`.
        """
        return self._send_many(self.put, objects, timeout, True)

    def get(self, block: bool = True, timeout: float | None = None, *, copy: bool = True) -> T:
        """Remove and return the oldest object, or raise queue.Empty after `timeout` seconds.

        With `copy=False`, its arrays and tensors of 64 KiB or more are views of shared memory.
        """
        obj: T = loader(copy)(self._take(lenient(timeout) if block else 0))
        return obj

    def get_nowait(self) -> T:
        """Like get(False)."""
        return self.get(False)

    def get_bytes(self, block: bool = True, timeout: float | None = None) -> bytes:
        """Like get(), but return the message as it is: what put_bytes() or C sent, or a pickle."""
        return bytes(self._take(lenient(timeout) if block else 0))

    async def aget(self, *, copy: bool = True) -> T:
        """Like get(), for asyncio. If it is cancelled, nothing has been removed."""
        obj: T = loader(copy)(await self._atake())
        return obj

    def get_many(
        self, limit: Integer, timeout: float | None = None, *, copy: bool = True
    ) -> list[T]:
        """Return from 1 to `limit` objects. It waits for the first one only.

        Any exception has the objects taken before it as `.received`.
        """
        return self._receive_many(whole_number(limit, "limit"), timeout, loader(copy))

    def fileno(self) -> int:
        """A descriptor that is readable while the queue is not empty, for wait() and selectors.

        Only wait on it. Another consumer may be first, so go on with get_nowait().
        """
        return self._fileno()

    def qsize(self) -> int:
        """The number of objects in the queue, with those that are being put."""
        return opening.backlog(self._call)[0]

    def empty(self) -> bool:
        """Whether get_nowait() would raise queue.Empty."""
        return not self._poll(0)

    def full(self) -> bool:
        """Whether `maxsize` or `capacity` has been reached."""
        return opening.backlog(self._call)[2]

    def join_thread(self) -> None:
        """Does nothing: an object is in the queue when put() returns."""

    def cancel_join_thread(self) -> None:
        """Does nothing: there is no thread, and exiting never waits."""

    def __getstate__(self) -> Any:
        self._leased()
        return self._file.passed(self._counted)

    def __setstate__(self, state: Any) -> None:
        self._start(opening.rejoin(received(state)))


def _load(cls: type[Queue], file: object) -> Any:
    """What the pickles of pyfence 0.1.0 call."""
    return import_module(f"{__package__}.version1").load_queue(cls, file)


accelerate(Queue, "channel send", "put put_nowait put_bytes _send_pieces _offer")
accelerate(Queue, "channel receive", "get get_nowait get_bytes _poll _take _gather")
define(globals())
