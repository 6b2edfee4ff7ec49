"""The calls that a Connection and a Broadcast have in common."""

from __future__ import annotations

from _thread import get_ident
from collections.abc import Iterable, Iterator
from contextlib import AbstractContextManager
from multiprocessing import BufferTooShort
from operator import itemgetter
from typing import TYPE_CHECKING, Any, Self

from .._core.backend import REFCOUNTED, accelerate, ffi, lib
from .._core.errors import PeerDied
from .._core.memory import Memory, count_of, whole_number
from . import opening
from .blocks import Loan, Reservation
from .end import End, lenient
from .messages import flat, memory_of, new_view
from .opening import LARGEST, RECEIVES, SENDS, Channel
from .pickling import dumps, loads

if TYPE_CHECKING:
    from .._core.types import Buffer, Integer


class Stream(End):
    """One end of a channel that has two sides. Where multiprocessing has an error, it is that."""

    __slots__ = ("_reserving",)

    def _start(self, channel: Channel) -> None:
        super()._start(channel)
        self._reserving: dict[int, Reservation] = {}  # by thread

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
        self._ready(SENDS)
        if type(buf) is bytes and type(offset) is int and not offset and size is None:
            return self._send_pieces((buf,), timeout)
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
        if type(nbytes) is not int or nbytes < 0:
            nbytes = count_of(nbytes, "nbytes")
        return Reservation(self, nbytes, timeout)

    def _reserve(self, size: int, timeout: float | None = None) -> tuple[memoryview, int]:
        """Memory to fill, and the address of its pyfence_channel_view if it has one."""
        self._ready(SENDS)
        if size > LARGEST:
            raise self._problem(lib.PYFENCE_TOO_LARGE, SENDS)
        if not REFCOUNTED:  # the collector would release a view too late
            return memoryview(bytearray(size)), 0
        view, wait_for = new_view(), self._waiter(SENDS, timeout, size)
        self._check(wait_for(lib._pyfence_channel_reserve_step, view, size), SENDS, timeout)
        return memory_of(view), int(ffi.cast("uintptr_t", view))

    def _publish(self, address: int, size: int, timeout: float | None = None) -> None:
        """Send `size` bytes of a reservation."""
        view, wait_for = ffi.cast("pyfence_channel_view *", address), self._waiter(SENDS, timeout, size)
        self._check(wait_for(_publish_step, view, size), SENDS, timeout)

    def trim(self, nbytes: Integer) -> None:
        """Inside a reserve() block: send only the first `nbytes`."""
        size, reservation = count_of(nbytes, "nbytes"), self._reserving.get(get_ident())
        if reservation is None:
            raise RuntimeError("there is nothing to trim; call trim() inside a reserve() block")
        if size > reservation.most:
            raise ValueError(f"cannot trim to {size} bytes: only {reservation.most} are reserved")
        reservation.size = size

    def recv(self, timeout: float | None = None) -> Any:
        """Return the next object, waiting up to `timeout` seconds for one.

        Raises TimeoutError. Once all is received and the other end is gone, raises EOFError, which
        is PeerDied if that end was not closed.
        """
        return loads(self._take(timeout))

    async def arecv(self) -> Any:
        """Like recv(), for asyncio. If it is cancelled, nothing has been received."""
        return loads(await self._atake())

    def recv_bytes(self, maxlength: Integer | None = None, timeout: float | None = None) -> bytes:
        """Return the next message. One longer than `maxlength` ends all reading, with OSError."""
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

    def recv_many(self, limit: Integer, timeout: float | None = None) -> list[Any]:
        """Return from 1 to `limit` objects. It waits for the first one only.

        Any exception has the objects taken before it as `.received`.
        """
        return self._receive_many(whole_number(limit, "limit"), timeout, True)

    def recv_bytes_many(self, limit: Integer, timeout: float | None = None) -> list[bytes]:
        """Like recv_many(), for messages as bytes."""
        return self._receive_many(whole_number(limit, "limit"), timeout, False)

    def borrow(self, timeout: float | None = None) -> AbstractContextManager[memoryview]:
        """A `with` block that gives the next message as a read-only view.

        The block consumes the message, however it ends. A large one is not copied, and an array
        made from the view keeps it for as long as the array lives.
        """
        return Loan(self, timeout)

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
        return self._call(opening.export)

    def __setstate__(self, state: Any) -> None:
        self._start(opening.imported(*state))
        self._check(self._call(lib._pyfence_channel_prepare), self._uses)


def _publish_step(channel: Any, *arguments: Any) -> int:
    return int(lib._pyfence_channel_publish_step(*arguments))


def accelerate_stream(cls: type[Stream]) -> None:
    accelerate(cls, "channel send", "send send_bytes _send_pieces _offer _reserve _publish")
    accelerate(cls, "channel receive", "recv recv_bytes recv_bytes_into poll _poll _take _gather")
