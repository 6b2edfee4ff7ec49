"""The calls that a Connection, a Broadcast and a Latest have in common."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from contextlib import AbstractContextManager
from functools import partial
from multiprocessing import BufferTooShort
from operator import itemgetter
from typing import TYPE_CHECKING, Any, Self

from .._core.backend import accelerate, ffi, lib
from .._core.errors import PeerDied
from .._core.memory import Memory, count_of, whole_number
from .._core.views import Lender
from .._shm.descriptors import borrow
from . import opening
from .end import GONE, TIMEOUT, End, lenient
from .messages import UNPIN, flat, view_at
from .opening import LARGEST, RECEIVES, SENDS
from .pickling import dumps, loader, loads

if TYPE_CHECKING:
    from .._core.types import Buffer, Integer


class Stream(End, Lender):
    """One end of a channel that has two sides. Where multiprocessing has an error, it is that."""

    __slots__ = ()

    _unpin = UNPIN

    def _closed_error(self) -> Exception:
        return OSError("handle is closed")

    @property
    def readable(self) -> bool:
        """Whether this end can receive."""
        return bool(self._uses & RECEIVES)

    @property
    def writable(self) -> bool:
        """Whether this end can send."""
        return bool(self._uses & SENDS)

    def send(self, obj: object, timeout: float | None = None) -> None:
        """Pickle an object and send it, waiting up to `timeout` seconds for room.

        Raises TimeoutError, or BrokenPipeError once the other end is gone.
        """
        self._ready(SENDS)
        self._send_pieces(dumps(obj), timeout)

    def send_bytes(
        self,
        buf: Buffer,
        offset: Integer = 0,
        size: Integer | None = None,
        timeout: float | None = None,
    ) -> None:
        """Send the bytes of a buffer, or `size` of them from `offset` on."""
        if type(buf) is bytes and type(offset) is int and not offset and size is None:
            return self._send_pieces((buf,), timeout)
        self._ready(SENDS)
        with flat(buf, offset, size) as part:
            self._send_pieces((part,), timeout)

    async def asend(self, obj: object) -> None:
        """Like send(), for asyncio. If it is cancelled, nothing has been sent."""
        self._ready(SENDS)
        await self._asend_pieces(dumps(obj))

    async def asend_bytes(
        self, buf: Buffer, offset: Integer = 0, size: Integer | None = None
    ) -> None:
        """Like send_bytes(), for asyncio. If it is cancelled, nothing has been sent."""
        self._ready(SENDS)
        with flat(buf, offset, size) as part:
            await self._asend_pieces((part,))

    def send_many(self, objects: Iterable[object], timeout: float | None = None) -> int:
        """Send each object in order. Returns the number sent.

        That is all of them unless the time runs out; if it does before the first, TimeoutError.
        Any exception has the count as `.sent`.
        """
        return self._send_many(self.send, objects, timeout, True)

    def send_bytes_many(self, messages: Iterable[Buffer], timeout: float | None = None) -> int:
        """Like send_many(), for buffers."""
        return self._send_many(self.send_bytes, messages, timeout, False)

    def reserve(
        self, nbytes: Integer, timeout: float | None = None
    ) -> AbstractContextManager[memoryview]:
        """A `with` block that gives a view of `nbytes`, to write a message in place.

        It is sent when the block ends without an exception. An array made from the view keeps
        the memory for as long as it lives, so it never shows or alters another message.
        """
        if (size := count_of(nbytes, "nbytes")) > LARGEST:
            raise self._problem(lib.PYFENCE_TOO_LARGE, SENDS)
        return self._block(size, timeout)

    def _reserve(self, pin: int, size: int, timeout: float | None) -> None:
        self._ready(SENDS)
        if self._reserving():  # trim() could not tell the blocks of two tasks apart
            raise RuntimeError("this thread has a reserve() open; leave its block first")
        wait_for = self._waiter(SENDS, timeout, size)
        step = partial(self._call, lib._pyfence_channel_reserve_step, view_at(pin), size)
        self._check(wait_for(step), SENDS, timeout)

    def _finish(self, pin: int, size: int | None, viewed: bool, timeout: float | None) -> None:
        def step(wait: Any) -> Any:
            return self._counted(lib._pyfence_channel_publish_step, (view_at(pin), size, wait))

        if size is not None:
            self._check(self._waiter(SENDS, timeout, size)(step), SENDS, timeout)

    def recv(self, timeout: float | None = None, *, copy: bool = True) -> Any:
        """Return the next object, waiting up to `timeout` seconds for one.

        Raises TimeoutError. Once all is received and the other end is gone, raises EOFError, which
        is PeerDied if that end was not closed. With `copy=False`, the object's arrays and tensors
        of 64 KiB or more are views of shared memory.
        """
        return loader(copy)(self._take(timeout))

    async def arecv(self, *, copy: bool = True) -> Any:
        """Like recv(), for asyncio. If it is cancelled, nothing has been received."""
        return loader(copy)(await self._atake())

    def recv_bytes(self, maxlength: Integer | None = None, timeout: float | None = None) -> bytes:
        """Return the next message. One longer than `maxlength` ends all reading, with OSError."""
        if maxlength is None:
            return bytes(self._take(timeout))
        self._check_maxlength(maxlength)
        return self._at_most(maxlength, self._take(timeout))

    async def arecv_bytes(self, maxlength: Integer | None = None) -> bytes:
        """Like recv_bytes(), for asyncio. If it is cancelled, nothing has been received."""
        self._check_maxlength(maxlength)
        return self._at_most(maxlength, await self._atake())

    def _check_maxlength(self, maxlength: Integer | None) -> None:
        self._ready(RECEIVES)
        if maxlength is not None and whole_number(maxlength, "maxlength") < 0:
            raise ValueError("negative maxlength")

    def _at_most(self, maxlength: Integer | None, data: memoryview | bytes) -> bytes:
        if maxlength is None or len(data) <= whole_number(maxlength, "maxlength"):
            return bytes(data)
        del data  # or the traceback would keep its memory
        if self.writable:
            self._uses = SENDS
            self._call(lib._pyfence_channel_forbid, RECEIVES)
        else:
            self.close()
        raise OSError("bad message length")

    def recv_bytes_into(
        self, buf: Buffer, offset: Integer = 0, timeout: float | None = None
    ) -> int:
        """Copy the next message into a buffer at `offset`, and return its length.

        If it does not fit, multiprocessing.BufferTooShort has it as its first argument.
        """
        self._ready(RECEIVES)
        with Memory.of(buf, write=True) as into:
            if (offset := whole_number(offset, "offset")) < 0:
                raise ValueError("negative offset")
            if offset > into.nbytes:
                raise ValueError("offset too large")
            data = self._take(timeout)
            if len(data) > into.nbytes - offset:
                data = bytes(data)
                raise BufferTooShort(data)
            ffi.memmove(into.pointer + offset, data, len(data))
            return len(data)

    def recv_many(
        self, limit: Integer, timeout: float | None = None, *, copy: bool = True
    ) -> list[Any]:
        """Return from 1 to `limit` objects. It waits for the first one only.

        Any exception has the objects taken before it as `.received`.
        """
        return self._receive_many(whole_number(limit, "limit"), timeout, loader(copy))

    def recv_bytes_many(self, limit: Integer, timeout: float | None = None) -> list[bytes]:
        """Like recv_many(), for messages as bytes."""
        return self._receive_many(whole_number(limit, "limit"), timeout, bytes)

    def borrow(self, timeout: float | None = None) -> AbstractContextManager[memoryview]:
        """A `with` block that gives the next message as a read-only view.

        The block consumes the message, however it ends. A large one is not copied, and an array
        made from the view keeps it for as long as the array lives.
        """
        return self._block(None, timeout)

    def _borrow(self, pin: int, timeout: float | None) -> None:
        self._ready(RECEIVES)
        wait_for = self._waiter(RECEIVES, timeout)
        while (status := self._call(lib._pyfence_channel_try_borrow, view_at(pin))) in (
            TIMEOUT,
            *GONE,
        ):
            self._check(wait_for(self._poll_step), RECEIVES, timeout)
        self._check(status, RECEIVES)

    def poll(self, timeout: float | None = 0.0) -> bool:
        """Whether receiving would return or raise at once. Waits up to `timeout` seconds."""
        return self._poll(lenient(timeout))

    def fileno(self) -> int:
        """A descriptor that is readable while poll() is true, for wait() and selectors.

        Only wait on it. From the first call on, emptying the channel costs system calls.
        """
        return self._fileno()

    def __iter__(self) -> Iterator[Any]:
        """The objects, until the other end is closed. PeerDied is raised."""
        # Not a generator, which after Ctrl-C would look as if the stream had ended.
        return map(itemgetter(0), iter(self._next, None))

    def _next(self) -> list[Any] | None:
        try:
            return [self.recv()]
        except EOFError as error:
            if error.args != self._problem(lib.PYFENCE_SHUTDOWN, RECEIVES).args:
                raise  # PeerDied, or from unpickling
            return None

    def __aiter__(self) -> Self:
        """The objects, until the other end is closed. PeerDied is raised."""
        return self

    async def __anext__(self) -> Any:
        try:
            taken = [await self._atake()]
        except PeerDied:
            raise
        except EOFError:
            raise StopAsyncIteration from None
        return loads(taken.pop())

    def __getstate__(self) -> Any:
        info = self._info
        return self._file.export(self._counted), info.role, self._uses, *map(borrow, info.doorbell)

    def __setstate__(self, state: Any) -> None:
        self._start(opening.imported(*state))
        self._check(self._call(lib._pyfence_channel_prepare), self._uses)


def accelerate_stream(cls: type[Stream]) -> None:
    accelerate(cls, "channel send", "send send_bytes _send_pieces _offer reserve")
    accelerate(
        cls, "channel receive", "recv recv_bytes recv_bytes_into borrow poll _poll _take _gather"
    )
