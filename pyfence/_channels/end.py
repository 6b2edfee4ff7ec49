"""What every channel does: sending, receiving, waiting and closing."""

from __future__ import annotations

import gc
from _thread import _count
from collections.abc import Callable, Iterable, Sequence
from copy import deepcopy
from errno import EPIPE
from time import monotonic, sleep
from typing import TYPE_CHECKING, Any, Literal, Self

from .. import _segment_system as system
from .._core.backend import ffi, lib
from .._core.errors import MessageTooLarge, PeerDied
from .._core.handle import Handle, Lease
from .._core.memory import count_of, foundations_of
from .._core.timeout import HANDED_ON_S, Deadline
from .core import LARGEST, RECEIVES, SENDS, Core, corrupt, feed
from .pickling import loads
from .pins import borrow

if TYPE_CHECKING:
    from typing_extensions import Buffer

OK: int = lib.PYFENCE_OK
TIMEOUT: int = lib.PYFENCE_TIMEOUT
BUSY: int = lib._PYFENCE_BUSY
GONE = (lib.PYFENCE_SHUTDOWN, lib._PYFENCE_PEER_DIED)

# Another sender's turn is not a full channel, so even a send that must not wait allows this long.
# In a queue a turn is one copy; elsewhere it may be a reservation, which can stay open for ever.
_TURN_S = {"Queue": 10.0, "Connection": 0.1, "Broadcast": 0.1}
_PINNED = (
    "an array or view from an earlier reserve() or borrow() still pins its message, and the "
    "channel has come round to it; delete it, or copy it before the block ends"
)


def _copy_and_consume(channel: Any, message: Any) -> bytes | None:
    data: bytes = ffi.buffer(message.data, message.size)[:]
    return data if lib._pyfence_channel_consume(channel, message) else None


class End(Handle):
    """The base of Connection, Queue and Broadcast."""

    __slots__ = ("_anchor", "_core", "_lends", "_may")

    _core: Core
    _lends: bool  # otherwise a pin is one that ends when its object is unpickled
    _may: int  # SENDS and RECEIVES

    @classmethod
    def _on(cls, core: Core, may: int) -> Self:
        self = cls.__new__(cls)
        self._start(core, may)
        return self

    def _start(self, core: Core, may: int) -> None:
        self._adopt(core, core.channel)  # type: ignore[arg-type]
        self._core, self._may, self._lends = core, may, False
        self._anchor = system.anchor_for(core)

    @property
    def name(self) -> str:
        """What attach() takes. An anonymous channel has an invented one."""
        return self._core.file.header.name

    def close(self) -> None:
        """Close this handle, and no other. A thread that waits on it gets an error."""
        if not self.closed:
            self._core.interrupt()
            try:
                super().close()
            finally:
                self._core.close()

    def __copy__(self) -> Self:
        """Another handle, with descriptors of its own."""
        return deepcopy(self)

    def __repr__(self) -> str:
        state = "closed" if self.closed else repr(self.name)
        return f"<pyfence.{type(self).__name__} {state}>"

    def _closed_error(self) -> Exception:
        raise NotImplementedError

    def _late(self, use: int, deadline: Deadline) -> Exception:
        return deadline.error("there was no room" if use == SENDS else "no message came")

    def _leased(self) -> Lease:
        if self.closed:
            raise self._closed_error()
        return super()._leased()

    def _ready(self, use: int) -> None:
        if self.closed:
            raise self._closed_error()
        if not self._may & use:
            raise OSError(f"connection is {'read' if use == SENDS else 'write'}-only")
        if not self._core.uses & use:
            self._core.prepare(use)

    def _problem(self, status: int, use: int) -> Exception:
        kind = self._core.kind
        if status == lib._PYFENCE_PEER_DIED:
            return PeerDied(EPIPE, f"the process at the other end of the {kind} died")
        if status == lib.PYFENCE_SHUTDOWN:
            text = f"the other end of the {kind} is closed"
            return BrokenPipeError(EPIPE, text) if use == SENDS else EOFError(text)
        if status == lib.PYFENCE_STATE:
            return self._core.given_up() if self._dropped() else self._closed_error()
        if status == lib.PYFENCE_TOO_LARGE:
            return MessageTooLarge(f"a message may have {LARGEST} bytes at most; split it")
        return system.last_error() if status == lib.PYFENCE_SYSTEM else corrupt(kind)

    def _dropped(self) -> bool:
        return False

    def _check_not_reserving(self) -> None:
        """Raises if this thread is the sender that it would wait for."""

    def _write(self, deadline: Deadline, function: Callable[..., int], *arguments: Any) -> bool:
        """Calls C to send or reserve, until it can. False if it cannot pin."""
        turn_ends, collected = None, False
        while True:
            self._ready(SENDS)
            part = deadline.next_ns()
            status: int = self._call(function, *arguments, part)
            if status in (OK, lib.PYFENCE_INVALID):
                return status == OK
            if status == BUSY:
                self._check_not_reserving()
                turn_ends = turn_ends or monotonic() + _TURN_S[self._core.kind]
                if not part and monotonic() > turn_ends:
                    raise self._late(SENDS, deadline)
                sleep(0.0001)
            elif status == lib._PYFENCE_HUNGRY:
                self._feed(deadline)
            elif status == lib._PYFENCE_PINNED:
                if collected:
                    raise BufferError(_PINNED)
                if part and _count() and deadline.waited() < HANDED_ON_S:
                    sleep(0.001)
                else:
                    gc.collect()  # a pin may be garbage in a cycle
                    collected = True
            elif status == lib.PYFENCE_SYSTEM:
                raise self._core.file.failure(self._call(lib._pyfence_channel_wanted))
            elif status != TIMEOUT:
                raise self._problem(status, SENDS)
            elif not part:
                raise self._late(SENDS, deadline)

    def _feed(self, deadline: Deadline) -> None:
        self._call(feed, self._core.file)

    def _send_pieces(self, pieces: Sequence[Buffer], timeout: float | None = None) -> None:
        """Send these flat buffers of bytes as one message."""
        deadline = Deadline(timeout)
        below = [foundations_of(piece) for piece in pieces if type(piece) is memoryview]
        held = [ffi.from_buffer(piece) for piece in pieces]
        try:
            spans = ffi.new("pyfence_span[]", [(data, len(data)) for data in held])
            self._write(deadline, lib._pyfence_channel_send, spans, len(held))
        finally:
            below.clear()
            for data in held:
                ffi.release(data)

    def _look(self, deadline: Deadline, message: Any) -> int:
        """Waits for a message without taking it. Returns OK, TIMEOUT or one of GONE."""
        while True:
            self._ready(RECEIVES)
            part = deadline.next_ns()
            status: int = self._call(lib._pyfence_channel_peek, message, part)
            if status == OK or status in GONE:
                return status
            if status != TIMEOUT:
                raise self._problem(status, RECEIVES)
            if not part:
                return status
            self._check_not_starving(deadline, bool(_count()))

    def _check_not_starving(self, deadline: Deadline, has_company: bool) -> None:
        if not self._lends or (has_company and deadline.waited() < HANDED_ON_S):
            return
        if self._call(lib._pyfence_channel_starves):
            gc.collect()
            if self._call(lib._pyfence_channel_starves):
                raise BufferError(_PINNED)

    def _await(self, deadline: Deadline) -> Any:
        """The next message. Its bytes may be torn until it has been consumed."""
        message = ffi.new("pyfence_message *")
        if (status := self._look(deadline, message)) == TIMEOUT:
            raise self._late(RECEIVES, deadline)
        if status:
            raise self._problem(status, RECEIVES)
        return message

    def _copy(self, message: Any) -> bytes | None:
        """Takes the message, unless another receiver is first."""
        data: bytes | None = self._call(_copy_and_consume, message)
        return data

    def _borrow(self, timeout: float | None = None) -> memoryview | bytes:
        """Take the next message, in place if it can be pinned."""
        return self._receive(Deadline(timeout), 0)

    def _receive(self, deadline: Deadline, in_place: int) -> memoryview | bytes:
        """Takes the next message: from the size `in_place` on, as a view if it can be pinned."""
        while True:
            message = self._await(deadline)
            data: memoryview | bytes | Literal[False] | None = False
            if message.size >= in_place:
                data = self._call(borrow, message)
            if data is False:
                data = self._copy(message)
            if data is not None:
                return data

    def _receive_object(self, timeout: float | None) -> Any:
        data = self._receive(Deadline(timeout), lib._PYFENCE_CHANNEL_IN_PLACE)
        try:
            return loads(data)
        finally:
            del data  # or a traceback would keep the pin

    def _offer(self, items: tuple[Any, ...], first: int, pickled: bool) -> int:
        """Send, from `first` on, what is quick to send. Returns how far that went."""
        return first

    def _send_many(
        self, send: Callable[..., None], items: Iterable[Any], timeout: float | None, pickled: bool
    ) -> int:
        if isinstance(items, bytes | bytearray | memoryview | str):
            raise TypeError(f"a batch is a list of messages, not one {type(items).__name__}")
        deadline = Deadline(timeout)
        self._ready(SENDS)
        sent, end = 0, monotonic() + deadline.seconds

        def send_next(item: Any) -> int:
            send(item, timeout=None if timeout is None else max(0, end - monotonic()))
            return sent + 1

        try:
            if type(items) in (list, tuple):
                batch = tuple(items)
                while (sent := self._offer(batch, sent, pickled)) < len(batch):
                    sent = send_next(batch[sent])
            else:
                for item in items:  # each as it is drawn, for an iterator may refill its buffer
                    sent = send_next(item)
        except BaseException as error:
            if not (sent and type(error) is type(self._late(SENDS, deadline))):
                error.sent = sent  # type: ignore[attr-defined]
                raise
        return sent

    def _gather(self, received: list[Any], limit: int, pickled: bool) -> None:
        """Append the messages that are there now, until `received` has `limit`."""
        message = ffi.new("pyfence_message *")
        while len(received) < limit and not self._call(lib._pyfence_channel_try_peek, message):
            if (data := self._copy(message)) is not None:
                received.append(loads(data) if pickled else data)

    def _receive_many(self, limit: int, timeout: float | None, pickled: bool) -> list[Any]:
        limit = count_of(limit, "limit", 1)
        deadline = Deadline(timeout)
        received: list[Any] = []
        try:
            self._gather(received, limit, pickled)
            while not received:
                self._await(deadline)
                self._gather(received, limit, pickled)
        except BaseException as error:
            error.received = received  # type: ignore[attr-defined]
            raise
        return received
