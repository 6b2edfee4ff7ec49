"""What every channel does: sending, receiving, waiting and closing."""

from __future__ import annotations

import copyreg
import pickle
import select
from _thread import get_ident
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from copy import deepcopy
from errno import EPIPE
from functools import partial
from importlib import import_module
from math import inf
from types import BuiltinFunctionType
from typing import TYPE_CHECKING, Any, ClassVar, NoReturn, Self

from .._core.backend import fast, ffi, lib
from .._core.errors import MessageTooLarge, PeerDied
from .._core.handle import Handle, Lease
from .._core.memory import count_of
from .._core.timeout import Deadline, seconds_of
from .._core.views import Owner
from .._shm.errors import error_for
from .._shm.file import Description, describe
from . import arrays, opening, pickling
from .messages import UNPIN, Spans, view_at
from .opening import LARGEST, RECEIVES, SENDS, Channel
from .shared_arrays import Carrying
from .watching import Watch

if TYPE_CHECKING:
    from .._core.types import Buffer
    from .event_loop import Turns

OK: int = lib.PYFENCE_OK
TIMEOUT: int = lib.PYFENCE_TIMEOUT
AGAIN: int = lib._PYFENCE_AGAIN
GONE = (lib.PYFENCE_SHUTDOWN, lib.PYFENCE_PEER_DIED)
LONG_COPY = 256 << 10  # as in the fast paths, a copy this long lets other threads run

Step = Callable[[Any], int]  # takes a pyfence_channel_wait
Convert = Callable[[memoryview | bytes], Any]  # takes a message

_MOST_INLINE: int = lib._PYFENCE_CHANNEL_MOST_INLINE
_TOO_SMALL: int = lib.PYFENCE_TOO_SMALL
_WAIT, _NULL, _new = ffi.typeof("pyfence_channel_wait *"), ffi.NULL, ffi.new
_ENDLESS = ffi.new(_WAIT, (lib.PYFENCE_FOREVER,))[0]  # quicker to copy than to fill in
_poll_step, try_send = lib._pyfence_channel_poll_step, lib._pyfence_channel_try_send

# Room for a short message, a view of that, and room for its length. A call takes one for itself, so
# threads and signal handlers share none.
_spare_rooms: list[tuple[Any, Any, Any]] = []


def _new_room() -> tuple[Any, Any, Any]:
    buffer = ffi.new("char[]", _MOST_INLINE)
    return buffer, ffi.buffer(buffer), ffi.new("uint64_t *")


def lenient(timeout: float | None) -> float | None:
    """To multiprocessing, a negative timeout is none at all."""
    return 0 if isinstance(timeout, (int, float)) and timeout < 0 else timeout


def _new_wait(seconds: float) -> Any:
    return _new(_WAIT, (int(seconds * 1e9),) if seconds < 1e9 else _ENDLESS)


class End(Handle):
    """The base of Connection, Queue, Broadcast and Latest."""

    __slots__ = ("_file", "_info", "_turns", "_uses")

    _KIND: ClassVar[str]
    _ONE_RECEIVER: ClassVar[bool] = False  # for each message, who may then write to it

    _file: Description
    _info: Any  # the pyfence_channel_info
    _turns: dict[tuple[int, int], Turns]  # by thread and use
    _uses: int  # SENDS and RECEIVES

    @classmethod
    def _on(cls, channel: Channel) -> Self:
        self = cls.__new__(cls)
        self._start(channel)
        return self

    def _start(self, channel: Channel) -> None:
        info = opening.describe(channel.pointer)
        channel.readonly = not self._ONE_RECEIVER
        self._adopt(channel, channel.pointer)  # type: ignore[arg-type]
        self._info, self._file, self._uses = info, describe(info.segment), info.uses
        self._turns = {}

    @classmethod
    def _attach(cls, name: str, timeout: float | None) -> Self:
        deadline = Deadline(timeout)
        joined = opening.attach(name, cls._KIND, deadline)
        if joined is not None:
            return cls._on(joined)
        old: Self = import_module(f"{__package__}.version1").attach(cls, name, deadline.left())
        return old

    @property
    def name(self) -> str:
        """What attach() takes. An anonymous channel has an invented one."""
        return self._file.name

    def _interrupt(self, lease: Lease) -> None:
        lib.pyfence_channel_interrupt(lease.state)
        for turns in list(self._turns.values()):
            turns.wake_from_any_thread()

    def __reduce__(self) -> tuple[Any, ...]:
        return copyreg.__newobj__, (type(self),), self.__getstate__()  # type: ignore[attr-defined]

    def __copy__(self) -> Self:
        """Another handle on the same end."""
        return deepcopy(self)

    def __repr__(self) -> str:
        state = "closed" if self.closed else repr(self.name)
        return f"<pyfence.{type(self).__name__} {state}>"

    # Errors.

    def _late(self, use: int, deadline: Deadline) -> Exception:
        return deadline.error("there was no room" if use == SENDS else "no message came")

    def _is_late(self, error: BaseException, use: int) -> bool:
        return type(error) is TimeoutError

    def _ready(self, use: int) -> None:
        if getattr(self, "_lease", None) is None:
            raise self._closed_error()
        if not self._uses & use:
            raise OSError(f"connection is {'read' if use == SENDS else 'write'}-only")

    def _problem(self, status: int, use: int, timeout: float | None = None) -> Exception:
        if status == TIMEOUT:
            return self._late(use, Deadline(timeout))
        if status == lib.PYFENCE_PEER_DIED:
            return PeerDied(EPIPE, f"the process at the other end of the {self._KIND} died")
        if status == lib.PYFENCE_SHUTDOWN:
            text = f"the other end of the {self._KIND} is closed"
            return BrokenPipeError(EPIPE, text) if use == SENDS else EOFError(text)
        if status == lib.PYFENCE_STATE:
            self._ready(use)
            return self._closed_error()
        if status == lib._PYFENCE_DROPPED:
            return OSError(
                f"this end of the {self._KIND} was closed, or dropped when another process died "
                "using it; give each process an end of its own"
            )
        if status == lib.PYFENCE_TOO_LARGE:
            return MessageTooLarge(f"a message may have {LARGEST} bytes at most; split it")
        if status == lib.PYFENCE_INVALID:
            return RuntimeError("this reservation belongs to the parent process, which sends it")
        return error_for(status, self._KIND)

    def _check(self, status: int, use: int, timeout: float | None = None) -> None:
        if status:
            raise self._problem(status, use, timeout)

    def _fail(self, status: int, use: int, timeout: float | None, errno: int) -> NoReturn:
        """For a fast path that has waited, and so cannot leave the call to its twin."""
        ffi.errno = errno
        raise self._problem(status, use, timeout)

    # Waiting.

    def _steps(self, use: int, wait: Any, step: Step) -> int:
        """Makes the steps of a wait. Python serves signals between them."""
        try:
            while (status := step(wait)) == AGAIN:
                pass
        except BaseException:
            with suppress(OSError, ValueError):  # it is closed
                self._call(lib._pyfence_channel_abandon, use, wait)
            raise
        return status

    def _waiter(self, use: int, timeout: float | None, size: int = 0) -> Callable[[Step], int]:
        """A function that waits for a step to succeed. All calls of it share the timeout."""
        seconds = inf if timeout is None else seconds_of(timeout)
        if type(select.select) is BuiltinFunctionType or not seconds:
            return partial(self._steps, use, _new_wait(seconds))
        return partial(self._steps_through_select, use, size, Deadline(timeout))

    def _steps_through_select(self, use: int, size: int, deadline: Deadline, step: Step) -> int:
        """A library such as gevent has replaced select(), to run other work meanwhile."""
        wait = _new_wait(0)
        with self._watching(use, size, wait) as watch:
            while (status := self._steps(use, wait, step)) == TIMEOUT:
                if not (part := deadline.next_ns()):
                    break
                with watch() as descriptor:
                    select.select([descriptor], [], [], min(part / 1e9, 1))
        return status

    def _watching(self, use: int, size: int = 0, wait: Any = None) -> Watch:
        return Watch(
            self._call, partial(self._check, use=use), size, wait if use == SENDS else None
        )

    def _my_turns(self, use: int) -> Turns:
        from .event_loop import Turns

        key = get_ident(), use
        turns = self._turns.get(key)
        if turns is None or not turns.is_current():
            turns = self._turns[key] = Turns()
        return turns

    def _fileno(self) -> int:
        self._ready(RECEIVES)
        number = ffi.new("int *")
        self._check(self._call(lib.pyfence_channel_fileno, number), RECEIVES)
        return int(number[0])

    # Sending.

    def _send_step(self, spans: Spans) -> Step:
        return partial(self._call, spans.step, spans.array, len(spans.array))

    def _receivers_of(self, message: Carrying) -> int:
        """For how many this process must keep the shared arrays in a message."""
        return 1

    def _send_pieces(self, pieces: Sequence[Buffer], timeout: float | None = None) -> None:
        """Send these flat buffers of bytes as one message."""
        if type(pieces) is Carrying:
            with pieces.sending(self._receivers_of(pieces)) as plain:
                return self._send_pieces(plain, timeout)
        if timeout is not None:
            seconds_of(timeout)  # a bad one is refused even if there is no need to wait
        if len(pieces) == 1 and type(data := pieces[0]) is bytes:
            if (size := len(data)) < LONG_COPY and not self._call(try_send, data, size):
                return
        self._send_in_steps(pieces, timeout)

    def _send_in_steps(self, pieces: Sequence[Buffer], timeout: float | None) -> None:
        with Spans(pieces) as spans:
            status = self._waiter(SENDS, timeout, spans.nbytes)(self._send_step(spans))
        self._check(status, SENDS, timeout)

    async def _asend_pieces(self, pieces: Sequence[Buffer]) -> None:
        if type(pieces) is Carrying:
            with pieces.sending(self._receivers_of(pieces)) as plain:
                return await self._asend_pieces(plain)
        async with self._my_turns(SENDS) as turns:
            try:
                return self._send_pieces(pieces, 0)
            except Exception as error:
                if not self._is_late(error, SENDS):
                    raise
            wait = _new_wait(0)
            try:
                with Spans(pieces) as spans, self._watching(SENDS, spans.nbytes, wait) as watch:
                    while (status := self._steps(SENDS, wait, self._send_step(spans))) == TIMEOUT:
                        await turns.readable(watch())
            finally:  # a handle has one watch for room, so other threads' tasks must renew it
                for (_, use), others in list(self._turns.items()):
                    if use == SENDS and others is not turns:
                        others.wake_from_any_thread()
            self._check(status, SENDS)

    def _offer(self, items: tuple[Any, ...], first: int, pickled: bool) -> int:
        """Send, from `first` on, what is quick to send. Returns how far that went."""
        return first

    def _send_many(
        self, send: Callable[..., None], items: Iterable[Any], timeout: float | None, pickled: bool
    ) -> int:
        if isinstance(items, bytes | bytearray | memoryview | str):
            raise TypeError(f"a batch is a list of messages, not one {type(items).__name__}")
        deadline, sent = Deadline(timeout), 0
        self._ready(SENDS)

        def in_time(item: Any) -> bool:
            try:
                send(item, timeout=deadline.left())
            except Exception as error:
                if sent and timeout is not None and self._is_late(error, SENDS):
                    return False
                raise
            return True

        try:
            # If `send` is no fast path, it may be a subclass's, which must see each item.
            if type(items) in (list, tuple) and isinstance(send, BuiltinFunctionType):
                batch = tuple(items)
                while (sent := self._offer(batch, sent, pickled)) < len(batch):
                    if not in_time(batch[sent]):
                        break
                    sent += 1
            else:
                for item in items:  # each as it is drawn, for an iterator may refill its buffer
                    if not in_time(item):
                        break
                    sent += 1
        except BaseException as error:
            error.sent = sent  # type: ignore[attr-defined]
            raise
        return sent

    # Receiving.

    def _poll_step(self, wait: Any) -> Any:
        return self._call(_poll_step, wait)

    def _poll(self, timeout: float | None = 0.0) -> bool:
        """Whether receiving would return or raise at once."""
        self._ready(RECEIVES)
        status = self._waiter(RECEIVES, timeout)(self._poll_step)
        if status not in (TIMEOUT, *GONE):
            self._check(status, RECEIVES)
        return status != TIMEOUT

    def _try_take(self, attempt: Any = lib._pyfence_channel_try_recv) -> memoryview | bytes | None:
        try:
            buffer, view, size = room = _spare_rooms.pop()
        except IndexError:
            buffer, view, size = room = _new_room()
        data: memoryview | bytes | None = None
        status = self._call(attempt, buffer, _MOST_INLINE, size, _NULL)
        if status == _TOO_SMALL:
            owner = Owner(UNPIN)
            pin = view_at(owner.address)
            status = self._call(attempt, buffer, _MOST_INLINE, size, pin)
            if status == OK and pin.data:  # or a short one has come instead
                data = owner.view(not self._ONE_RECEIVER)
        if status == OK and data is None:
            data = view[: size[0]]
        _spare_rooms.append(room)
        if status > TIMEOUT and status not in GONE:
            raise self._problem(status, RECEIVES)
        return data

    def _take(self, timeout: float | None = None) -> memoryview | bytes:
        """Take the next message: in place, if it has a block of its own."""
        if timeout is not None:
            self._ready(RECEIVES)
            seconds_of(timeout)  # a bad one must not cost a message
        wait_for = None
        while (data := self._try_take()) is None:
            wait_for = wait_for or self._waiter(RECEIVES, timeout)
            if status := wait_for(self._poll_step):
                raise self._problem(status, RECEIVES, timeout)
        return data

    async def _atake(self) -> memoryview | bytes:
        async with self._my_turns(RECEIVES) as turns:
            while True:
                if not (self._poll(0) or turns.wait_briefly(self._poll)):
                    await turns.readable(self._watching(RECEIVES)())
                    continue
                try:
                    return self._take(0)
                except Exception as error:
                    if not self._is_late(error, RECEIVES):  # or another receiver was first
                        raise

    def _gather(self, received: list[Any], limit: int, convert: Convert) -> None:
        """Append the messages that are there now, until `received` has `limit`."""
        wait_for = self._waiter(RECEIVES, 0)
        while len(received) < limit:
            if (data := self._try_take()) is not None:
                received.append(convert(data))
            elif wait_for(self._poll_step):
                return

    def _receive_many(self, limit: int, timeout: float | None, convert: Convert) -> list[Any]:
        limit = count_of(limit, "limit", 1)
        seconds_of(timeout)  # which checks it
        received: list[Any] = []
        try:
            self._ready(RECEIVES)
            self._gather(received, limit, convert)
            if not received:
                received.append(convert(self._take(timeout)))
                self._gather(received, limit, convert)
        except BaseException as error:
            error.received = received  # type: ignore[attr-defined]
            raise
        return received


def _introduce(*helpers: object) -> None:
    """Give the fast paths what they call and look at."""


fast("channel receive", _introduce)(
    select, pickle.loads, pickling.loads, arrays.KNOWN, pickling.REGISTERED, pickling.FORKING
)
