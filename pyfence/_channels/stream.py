"""The calls that a Connection and a Broadcast have in common."""

from __future__ import annotations

from _thread import get_ident
from collections.abc import Iterable, Iterator
from contextlib import AbstractContextManager
from multiprocessing import BufferTooShort
from operator import itemgetter
from time import monotonic, sleep
from typing import TYPE_CHECKING, Any

from .._core.backend import ffi, lib
from .._core.memory import Memory, count_of, view_of, whole_number
from .._core.timeout import Deadline
from .._segment_file import File
from .._segment_system import Descriptor
from .core import LARGEST, RECEIVES, SENDS, Core
from .end import TIMEOUT, End
from .pickling import dumps
from .pins import Loan, Reservation, reserve

if TYPE_CHECKING:
    from .._core.types import Buffer, Integer

HOT = """send recv send_bytes recv_bytes recv_bytes_into poll
    _send_pieces _offer _gather _borrow _reserve _finish"""

_LONGEST_PIN_S = 5.0  # a receiver that keeps a pin for longer may keep it for ever


class Stream(End):
    """One end of a channel that has two sides. Where multiprocessing has an error, it is that."""

    __slots__ = ("_reserving",)

    def _start(self, core: Core, may: int) -> None:
        super()._start(core, may)
        self._reserving: dict[int, Reservation] = {}

    def _closed_error(self) -> Exception:
        return OSError("handle is closed")

    def _check_not_reserving(self) -> None:
        if get_ident() in self._reserving:
            raise RuntimeError("this thread has a reserve() open; leave its block before sending")

    def _feed(self, deadline: Deadline) -> None:
        """Memory that earlier messages are about to give back is worth waiting for."""
        end = monotonic() + _LONGEST_PIN_S
        while True:
            unread = self._call(lib._pyfence_channel_unread)
            lent = self._call(lib._pyfence_channel_lent) and monotonic() < end
            try:
                return super()._feed(deadline)
            except OSError:
                if not unread and not lent:
                    raise
            if not deadline.next_ns():
                raise self._late(SENDS, deadline)
            sleep(0.01)
            if unread:
                return  # to the send, which notices if the receiver has died

    @property
    def readable(self) -> bool:
        """Whether this end can receive."""
        return bool(self._may & RECEIVES)

    @property
    def writable(self) -> bool:
        """Whether this end can send."""
        return bool(self._may & SENDS)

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
        with view_of(buf, "the message") as view:
            if (offset := whole_number(offset, "offset")) < 0:
                raise ValueError("offset is negative")
            if view.nbytes < offset:
                raise ValueError("buffer length < offset")
            size = view.nbytes - offset if size is None else whole_number(size, "size")
            if size < 0:
                raise ValueError("size is negative")
            if offset + size > view.nbytes:
                raise ValueError("buffer length < offset + size")
            flat = view.cast("B") if view.c_contiguous and size else memoryview(view.tobytes())
            with flat, flat[offset : offset + size] as part:
                self._send_pieces((part,), timeout)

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

        It is sent when the block ends without an exception. An array made from the view pins the
        message for as long as it lives, so it never shows or alters another.
        """
        if type(nbytes) is not int or nbytes < 0:
            nbytes = count_of(nbytes, "nbytes")
        return Reservation(self, nbytes, timeout)

    def _reserve(self, size: int, timeout: float | None = None) -> memoryview | None:
        """Open a reservation, if it can be pinned."""
        if size > LARGEST:
            raise self._problem(lib.PYFENCE_TOO_LARGE, SENDS)
        return reserve(self, size, Deadline(timeout))

    def _finish(self, size: int) -> None:
        """Send `size` bytes of this thread's reservation."""
        if self._call(lib._pyfence_channel_finish, get_ident(), True, size):
            raise RuntimeError("this reservation belongs to the parent process, which sends it")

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
        return self._receive_object(timeout)

    def recv_bytes(self, maxlength: Integer | None = None, timeout: float | None = None) -> bytes:
        """Return the next message. One longer than `maxlength` ends all reading, with OSError."""
        self._ready(RECEIVES)
        if maxlength is not None and whole_number(maxlength, "maxlength") < 0:
            raise ValueError("negative maxlength")
        deadline = Deadline(timeout)
        while True:
            message = self._await(deadline)
            if maxlength is not None and message.size > maxlength:
                if self.writable:
                    self._may = SENDS
                    self._core.forbid(RECEIVES)
                else:
                    self.close()
                raise OSError("bad message length")
            if (data := self._copy(message)) is not None:
                return data

    def recv_bytes_into(
        self, buf: Buffer, offset: Integer = 0, timeout: float | None = None
    ) -> int:
        """Copy the next message into a buffer at `offset`, and return its length.

        If it does not fit, multiprocessing.BufferTooShort has it as its first argument.
        """
        self._ready(RECEIVES)
        deadline = Deadline(timeout)
        with Memory.of(buf, write=True) as into:
            if (offset := whole_number(offset, "offset")) < 0:
                raise ValueError("negative offset")
            if offset > into.nbytes:
                raise ValueError("offset too large")
            while True:
                message = self._await(deadline)
                if message.size <= into.nbytes - offset:
                    if self._call(_move_and_consume, message, into.pointer + offset):
                        return int(message.size)
                elif (data := self._copy(message)) is not None:
                    raise BufferTooShort(data)

    def recv_many(self, limit: Integer, timeout: float | None = None) -> list[Any]:
        """Return from 1 to `limit` objects. It waits for the first one only.

        Any exception has the objects taken before it as `.received`.
        """
        return self._receive_many(whole_number(limit, "limit"), timeout, True)

    def recv_bytes_many(self, limit: Integer, timeout: float | None = None) -> list[bytes]:
        """Like recv_many(), for messages as bytes."""
        return self._receive_many(whole_number(limit, "limit"), timeout, False)

    def borrow(self, timeout: float | None = None) -> AbstractContextManager[memoryview]:
        """A `with` block that gives the next message as a read-only view, without a copy.

        The block consumes the message, however it ends. An array made from the view pins the
        message for as long as it lives, so its bytes never change.
        """
        self._lends = True
        return Loan(self, timeout)

    def poll(self, timeout: float | None = 0.0) -> bool:
        """Whether receiving would return or raise at once. Waits up to `timeout` seconds."""
        return self._look(Deadline(lenient(timeout)), ffi.new("pyfence_message *")) != TIMEOUT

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

    def __reduce__(self) -> tuple[Any, ...]:
        if self.closed:
            raise self._closed_error()
        return _load, (type(self), self._may, *self._core.passed())


def _move_and_consume(channel: Any, message: Any, into: Any) -> bool:
    ffi.memmove(into, message.data, message.size)
    return bool(lib._pyfence_channel_consume(channel, message))


def lenient(timeout: float | None) -> float | None:
    """To multiprocessing, a negative timeout is none at all."""
    return 0 if isinstance(timeout, int | float) and timeout < 0 else timeout


def _load(
    cls: type[Stream],
    may: int,
    file: tuple[Any, ...],
    role: int,
    socket: Descriptor | None,
    keep: Descriptor,
) -> Stream:
    self = cls._on(Core(File(*file), role, socket, keep), may)
    self._core.prepare(may)
    return self
