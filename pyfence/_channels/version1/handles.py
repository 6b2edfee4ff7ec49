"""The public classes, with a client in place of the C library. They pickle as in pyfence 0.1.0.

These handles are never bound to C, so each fast path hands its calls to the Python method.
"""

from __future__ import annotations

import errno
import os
from _thread import get_ident
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from functools import partial
from typing import TYPE_CHECKING, Any, ClassVar, TypeVar

from ..._core.backend import lib
from ..._core.handle import Lease
from ..._core.memory import count_of, whole_number
from ..._core.timeout import Deadline
from ..._segment_file import File as import_file
from ..._segment_file import Header
from ..._shm.descriptors import Descriptor, borrow
from ..._shm.file import File
from .. import queue
from ..broadcast import Broadcast
from ..connection import Connection
from ..end import GONE, TIMEOUT, Convert, End
from ..messages import Strided
from ..opening import LARGEST, RECEIVES, SENDS
from ..two_sided import Stream
from ..watching import Watch
from .blocks import Block
from .broadcast import BroadcastClient
from .client import Client, Failure
from .lifetime import lease_on
from .pipe import PipeClient
from .queue import QueueClient
from .shared import Shared

if TYPE_CHECKING:
    from ..._core.types import Integer

T = TypeVar("T")


class OldEnd(End):
    __slots__ = ()

    _public: ClassVar[type[End]]  # the class that the program asked for

    @classmethod
    def _on(cls, channel: Any) -> Any:
        return cls._public._on(channel)

    @property
    def _client(self) -> Any:
        return self._leased().memory

    def _interrupt(self, lease: Lease) -> None:
        lease.memory.interrupt()
        for turns in list(self._turns.values()):
            turns.wake_from_any_thread()

    def _release(self, lease: Lease) -> None:
        lease.memory.close()

    def _run(self, use: int, timeout: float | None, call: Callable[[Deadline], T]) -> T:
        try:
            return call(Deadline(timeout))
        except Failure as failure:
            status = failure.args[0]
        raise self._problem(status, use, timeout)

    def _step(self, action: Callable[[], T]) -> T:
        client: Client = self._client
        return self._run(self._uses, 0, lambda _: client.step(action))

    def _send(self, pieces: Sequence[Any] | None, size: int, timeout: float | None) -> None:
        self._ready(SENDS)
        if size > LARGEST:
            raise self._problem(lib.PYFENCE_TOO_LARGE, SENDS)
        self._run(SENDS, timeout, partial(self._client.send, pieces, size))

    def _send_pieces(self, pieces: Sequence[Any], timeout: float | None = None) -> None:
        pieces = [piece.packed() if type(piece) is Strided else piece for piece in pieces]
        self._send(pieces, sum(map(len, pieces)), timeout)

    def _take(self, timeout: float | None = None) -> bytes:
        self._ready(RECEIVES)
        client: Client = self._client
        return self._run(RECEIVES, timeout, client.take)

    def _poll(self, timeout: float | None = 0.0) -> bool:
        self._ready(RECEIVES)
        try:
            self._client.peek(Deadline(timeout))
        except Failure as failure:
            if (status := failure.args[0]) not in (TIMEOUT, *GONE):
                raise self._problem(status, RECEIVES) from None
            return bool(status != TIMEOUT)
        return True

    def _gather(self, received: list[Any], limit: int, convert: Convert) -> None:
        while len(received) < limit:
            try:
                data = self._client.take(Deadline(0))
            except Failure:
                return
            received.append(convert(data))

    def _fileno(self) -> int:
        self._ready(RECEIVES)
        raise OSError(
            errno.ENOTSUP,
            f"a {self._KIND} that pyfence 0.1.0 made has no descriptor; upgrade its creator",
        )

    async def _retry(self, use: int, attempt: Callable[[], T]) -> T:
        """For the waits that have no descriptor."""
        from asyncio import sleep

        pause = 0.0005
        async with self._my_turns(use):
            while True:
                try:
                    return attempt()
                except Exception as error:
                    if not self._is_late(error, use):
                        raise
                await sleep(pause)
                pause = min(2 * pause, 0.03)

    async def _asend_pieces(self, pieces: Sequence[Any]) -> None:
        await self._retry(SENDS, partial(self._send_pieces, pieces, 0))

    async def _atake(self) -> memoryview | bytes:
        return await self._retry(RECEIVES, partial(self._take, 0))


class OldQueue(OldEnd, queue.Queue[Any]):
    __slots__ = ()

    def qsize(self) -> int:
        return int(self._step(self._client.measure)[0])

    def full(self) -> bool:
        return bool(self._step(self._client.measure)[1])

    def __reduce__(self) -> tuple[Any, ...]:
        return queue._load, (self._public, self._client.shared.file)


class OldStream(OldEnd, Stream):
    __slots__ = ()

    def _at_most(self, maxlength: Integer | None, data: memoryview | bytes) -> bytes:
        if self.writable and maxlength is not None:
            if len(data) > whole_number(maxlength, "maxlength"):
                self._uses = SENDS
                raise OSError("bad message length")
        return super()._at_most(maxlength, data)

    def borrow(self, timeout: float | None = None) -> AbstractContextManager[memoryview]:
        return Block(partial(self._take, timeout))

    def reserve(
        self, nbytes: Integer, timeout: float | None = None
    ) -> AbstractContextManager[memoryview]:
        most, process = count_of(nbytes, "nbytes"), os.getpid()
        reserved: dict[int, list[int]] = self._client.reserved

        def begin() -> bytearray:
            if get_ident() in reserved:
                raise RuntimeError("this thread has a reserve() open; leave its block first")
            self._send(None, most, timeout)
            data = bytearray(most)
            reserved[get_ident()] = [most, most]
            return data

        def finish(data: bytes | bytearray, normally: bool) -> None:
            size = reserved.pop(get_ident(), [most, most])[1]
            if normally and os.getpid() != process:
                raise self._problem(lib.PYFENCE_INVALID, SENDS)
            if normally:
                self._send_pieces((memoryview(data)[:size],), timeout)

        return Block(begin, finish)

    def trim(self, nbytes: Integer) -> None:
        size, sizes = count_of(nbytes, "nbytes"), self._client.reserved.get(get_ident())
        if sizes is None:
            return super().trim(size)  # which raises
        if size > sizes[0]:
            raise ValueError(f"cannot trim to {size} bytes: only {sizes[0]} are reserved")
        sizes[1] = size

    def __reduce__(self) -> tuple[Any, ...]:
        client = self._client
        keep, file = borrow(self._step(client.pass_on).fileno()), client.shared.file
        memory, hold, path = file.description.export()
        header = Header(file.name, file.kind, lib.pyfence_segment_size(file.pointer))
        passed = header, memory, path and os.fsdecode(path), hold
        socket = borrow(client.socket.fileno()) if type(client) is PipeClient else None
        return load_stream, (self._public, self._uses, passed, client.role, socket, keep)


class OldConnection(OldStream, Connection):
    __slots__ = ()

    _atake = End._atake

    def _fileno(self) -> int:
        if self.readable:
            self._step(self._client.use_doorbell)
        return int(self._client.socket.fileno())

    def _watching(self, use: int, size: int = 0, wait: Any = None) -> Watch:
        def find_descriptor(function: object, number: Any) -> int:
            number[0] = self._fileno()
            return 0

        return Watch(find_descriptor, partial(self._check, use=use), 0, None)


class OldBroadcast(OldStream, Broadcast):
    __slots__ = ()

    @property
    def readers(self) -> int:
        return int(self._info[0])

    @property
    def index(self) -> int | None:
        return self._info[1] - 1 if self._info[1] else None

    @property
    def dropped(self) -> tuple[int, ...]:
        return tuple(self._step(self._client.dropped))


_OLD: dict[str, Any] = {"Queue": OldQueue, "Connection": OldConnection, "Broadcast": OldBroadcast}
_classes: dict[type, Any] = {}


def _class_for(public: Any) -> Any:
    """The methods of a program's own subclass come first."""
    if public in _classes:
        return _classes[public]
    old = _OLD[public._KIND]
    bases = (old,) if issubclass(old, public) else (public, old)
    fields = {"__slots__": (), "__module__": public.__module__, "_public": public}
    return _classes.setdefault(public, type(public)(public.__name__, bases, fields))


def handle_on(cls: type[End], client: Client, uses: int) -> Any:
    public: Any = getattr(cls, "_public", cls)
    self = (made := _class_for(public)).__new__(made)
    self._lease = lease_on(client, self)
    self._unreleased = [self._lease]
    self._file, self._uses, self._turns = client.shared.file.description, uses, {}
    self._info = client.shared.readers, getattr(client, "role", 0)
    return self


def load_queue(cls: type[End], file: File) -> Any:
    return handle_on(cls, QueueClient(Shared(file)), SENDS | RECEIVES)


def load_stream(
    cls: type[End],
    uses: int,
    file: tuple[Any, ...],
    role: int,
    socket: Descriptor | None,
    keep: Descriptor,
) -> Any:
    shared = Shared(import_file(*file))
    client = (
        PipeClient(shared, role, socket, keep) if socket else BroadcastClient(shared, role, keep)
    )
    self = handle_on(cls, client, uses)
    self._step(client.prepare)
    return self


load_stream.__module__, load_stream.__qualname__ = "pyfence._channels.stream", "_load"
