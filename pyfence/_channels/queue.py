"""The queue with many producers and many consumers."""

from __future__ import annotations

from collections.abc import Iterable
from queue import Empty, Full
from types import GenericAlias
from typing import TYPE_CHECKING, Any, Generic, Self, TypeVar

from .._core.backend import accelerate, ffi
from .._core.memory import whole_number
from .._core.timeout import Deadline
from .._segment_file import File
from .core import LARGEST, RECEIVES, SENDS, Core, backlog, make_file
from .end import TIMEOUT, End
from .pickling import dumps
from .stream import lenient

if TYPE_CHECKING:
    import typing_extensions

    from .._core.types import Integer

    T = typing_extensions.TypeVar("T", default=Any)
else:
    T = TypeVar("T")

_FIRST_RING = 1 << 16


def _make(name: str | None, maxsize: Integer, capacity: Integer | None) -> Core:
    maxsize = min(max(whole_number(maxsize, "maxsize"), 0), LARGEST)
    if capacity is not None and whole_number(capacity, "capacity") < 1:
        raise ValueError(f"capacity is {capacity}; it must be 1 or more bytes, or None")
    bounds = {"maxsize": maxsize, "capacity": min(whole_number(capacity or 0, "capacity"), LARGEST)}
    return Core(make_file(name, "Queue", 1, ring=_FIRST_RING, **bounds))


class Queue(End, Generic[T]):
    """A queue in shared memory, with the interface of multiprocessing.Queue.

    A put waits while `maxsize` objects, or `capacity` bytes, are in the queue. With neither it
    never waits. A put that returns before another begins is received first. A killed process blocks
    no other, and costs only what it was putting or had taken.
    """

    __module__ = "pyfence"
    __slots__ = ()

    def __init__(self, maxsize: Integer = 0, capacity: Integer | None = None) -> None:
        self._start(_make(None, maxsize, capacity), SENDS | RECEIVES)

    @classmethod
    def create(
        cls, name: str | None = None, maxsize: Integer = 0, capacity: Integer | None = None
    ) -> Self:
        """Make a queue that other programs can attach to. Raises FileExistsError."""
        return cls._on(_make(name, maxsize, capacity), SENDS | RECEIVES)

    @classmethod
    def attach(cls, name: str, timeout: float | None = 0) -> Self:
        """Open a queue by its name. Raises FileNotFoundError after `timeout` seconds."""
        return cls._on(Core(File.attach(name, "Queue", timeout)), SENDS | RECEIVES)

    def __init_subclass__(cls, **options: Any) -> None:
        """A fast path would go round the put() or get() of a subclass."""
        super().__init_subclass__(**options)
        for name, plain in _PLAIN.items():
            if getattr(cls, name) is getattr(Queue, name):
                setattr(cls, name, plain)

    def __class_getitem__(cls, item: object) -> GenericAlias:
        return GenericAlias(cls, item)

    def _closed_error(self) -> Exception:
        return ValueError(f"Queue {self.name!r} is closed")

    def _late(self, use: int, deadline: Deadline) -> Exception:
        return Full() if use == SENDS else Empty()

    def put(self, obj: T, block: bool = True, timeout: float | None = None) -> None:
        """Pickle an object into the queue, or raise queue.Full after `timeout` seconds.

        Raises OSError when shared memory has run out.
        """
        self._ready(SENDS)
        self._send_pieces(dumps(obj), lenient(timeout) if block else 0)

    def put_nowait(self, obj: T) -> None:
        """Like put(obj, False)."""
        self.put(obj, False)

    def put_many(self, objects: Iterable[T], timeout: float | None = None) -> int:
        """Put each object in order. Returns the number put.

        That is all of them unless the time runs out; if it does before the first, queue.Full. Any
        exception has the count as `.sent`.
        """
        return self._send_many(self.put, objects, timeout, True)

    def get(self, block: bool = True, timeout: float | None = None) -> T:
        """Remove and return the oldest object, or raise queue.Empty after `timeout` seconds."""
        obj: T = self._receive_object(lenient(timeout) if block else 0)
        return obj

    def get_nowait(self) -> T:
        """Like get(False)."""
        return self.get(False)

    def get_many(self, limit: Integer, timeout: float | None = None) -> list[T]:
        """Return from 1 to `limit` objects. It waits for the first one only.

        Any exception has the objects taken before it as `.received`.
        """
        return self._receive_many(whole_number(limit, "limit"), timeout, True)

    def _backlog(self) -> tuple[int, int, bool]:
        self._ready(RECEIVES)
        measured: tuple[int, int, bool] = self._call(backlog, "Queue")
        return measured

    def qsize(self) -> int:
        """The number of objects in the queue, with those that are being put."""
        return self._backlog()[0]

    def empty(self) -> bool:
        """Whether get_nowait() would raise queue.Empty."""
        return self._look(Deadline(0), ffi.new("pyfence_message *")) == TIMEOUT

    def full(self) -> bool:
        """Whether `maxsize` or `capacity` has been reached."""
        return self._backlog()[2]

    def join_thread(self) -> None:
        """Does nothing: an object is in the queue when put() returns."""

    def cancel_join_thread(self) -> None:
        """Does nothing: there is no thread, and exiting never waits."""

    def __reduce__(self) -> tuple[Any, ...]:
        if self.closed:
            raise self._closed_error()
        return _load, (type(self), self._core.file)


def _load(cls: type[Queue], file: File) -> Queue:
    return cls._on(Core(file), SENDS | RECEIVES)


_PLAIN = {name: getattr(Queue, name) for name in ("put_nowait", "get_nowait", "_offer")}
accelerate(Queue, "channel", "put put_nowait get get_nowait _send_pieces _offer _gather")
