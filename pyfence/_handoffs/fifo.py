"""The single-producer, single-consumer FIFO."""

from __future__ import annotations

import gc
import os
from _thread import RLock, get_ident
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager
from itertools import pairwise
from typing import TYPE_CHECKING, Any, NoReturn, Self
from weakref import WeakSet, WeakValueDictionary

from .._core.backend import NAME, RECHECK_NS, accelerate, ffi, lib
from .._core.errors import LayoutError, MessageTooLarge
from .._core.forward import define
from .._core.handle import Lease
from .._core.hook import StandIn
from .._core.memory import Memory, count_of, snapshot, whole_number
from .._core.timeout import Deadline
from .._core.views import Lender, c_address
from .layout import Layout
from .rows import Rows

if TYPE_CHECKING:
    from .._core.types import Buffer, Integer

_OK, _TIMEOUT = lib.PYFENCE_OK, lib.PYFENCE_TIMEOUT
_MAX_CAPACITY = 1 << 48
_PIN = ffi.typeof("pyfence_pin *")
_SHORT_BATCH = ffi.typeof("pyfence_short_batch *")
_put_one, _copy_short = lib._pyfence_guarded_put_one, lib._pyfence_guarded_copy_short
_consume_short = lib._pyfence_guarded_consume_short
# get() first waits inside the call that copies, as each call lets go of the GIL. A shorter wait
# would cost a slow stream a second wake-up for each message. A fast path has waited already.
_FIRST_WAIT_NS = 0 if NAME == "direct" else RECHECK_NS
# A wait behind the caller's own pins allows for another thread or task to drop them.
_HANDED_ON_S, _PIN_RECHECK_NS = 1.0, 20_000_000
_PINNED = (
    "an array or view from an earlier reserve() or borrow() still pins its slot, and the ring has "
    "come round to it; delete it, copy it before the block ends, or use a larger capacity"
)


class _Guards:
    """The C handles by address, so that all Fifo objects on one mapping share locks and pins."""

    def __init__(self) -> None:
        self._by_address: WeakValueDictionary[int, Any] = WeakValueDictionary()
        self._users: WeakSet[Lender] = WeakSet()
        self._lock = RLock()
        if hasattr(os, "register_at_fork"):
            os.register_at_fork(after_in_child=self._forget)

    def share(self, address: int, fresh: Any) -> Any:
        with self._lock:
            known = self._by_address.get(address)
            if known is not None:
                known.several = True  # with the GIL held: see try_lock() in _c/direct/fifo.c
                if lib._pyfence_guarded_reuse(known, fresh):
                    return known
            return self.replace(address, fresh)

    def add_user(self, fifo: Lender) -> None:
        with self._lock:
            self._users.add(fifo)

    def users_of(self, guarded: Any) -> list[Lender]:
        with self._lock:
            return [each for each in self._users if (held := each._lease) and held.state is guarded]

    def check_unpinned(self, address: int) -> None:
        known = self._by_address.get(address)
        if known is not None and (known.producer.oldest or known.consumer.oldest):
            raise BufferError(
                "a view of the Fifo that is there now is still alive; delete it first"
            )

    def replace(self, address: int, fresh: Any) -> Any:
        self._by_address[address] = fresh
        return fresh

    def _forget(self) -> None:
        self._lock = RLock()
        for guarded in self._by_address.values():
            lib._pyfence_guarded_forget(guarded)


_guards = _Guards()


def _ends_batch_early(error: BaseException, sent: int) -> bool:
    """A timeout does, after the first message. Any other exception goes on, with the count."""
    error.sent = sent  # type: ignore[attr-defined]
    return sent > 0 and isinstance(error, TimeoutError)


class Fifo(Layout, Lender):
    """Messages of any length from one producer to one consumer, with the ordering built in.

    Fifo(capacity) has its own storage, for threads. Between processes, one side calls
    Fifo.create() on shared memory and the other Fifo.attach(). Threads of one process may share an
    end. A Fifo does not notice if its peer dies; Pipe does.
    """

    __module__ = "pyfence"
    __slots__ = ("_capacity", "_max_message")

    _unpin = c_address("_pyfence_guarded_unpin")
    _pins_keep_lease = True

    def __init__(self, capacity: Integer = 1 << 20, *, sleep: bool = True) -> None:
        nbytes = self.nbytes(capacity)
        self._create(Memory.allocate(nbytes), nbytes, sleep)

    @staticmethod
    def nbytes(capacity: Integer) -> int:
        """The room in a buffer that a Fifo of this capacity needs."""
        capacity = whole_number(capacity, "capacity")
        least = lib.PYFENCE_FIFO_MIN_CAPACITY
        if not least <= capacity <= _MAX_CAPACITY:
            raise ValueError(f"capacity is {capacity}; it must be from {least} to 2**48 bytes")
        return int(lib.pyfence_fifo_nbytes(capacity + -capacity % 8))

    @classmethod
    def create(
        cls,
        buffer: Buffer,
        offset: Integer = 0,
        *,
        capacity: Integer | None = None,
        sleep: bool = True,
    ) -> Self:
        """Make an empty Fifo at `offset` in a buffer; by default it takes all that follows.

        With sleep=False waiters poll, which saves each call its wake-up fence.
        """
        if isinstance(buffer, StandIn):
            stand_in: Self = buffer._open(
                cls, "create", whole_number(offset, "offset"), capacity=capacity, sleep=sleep
            )
            return stand_in
        least = cls._least_nbytes() if capacity is None else cls.nbytes(capacity)

        def create(self: Self, memory: Memory) -> None:
            self._create(memory, memory.nbytes if capacity is None else least, sleep)

        return cls._place(buffer, offset, least, create)

    @classmethod
    def _least_nbytes(cls) -> int:
        return cls.nbytes(lib.PYFENCE_FIFO_MIN_CAPACITY)

    def _create(self, memory: Memory, nbytes: int, sleep: bool) -> None:
        _guards.check_unpinned(memory.address)
        guarded = ffi.new("pyfence_guarded *")
        fifo = ffi.addressof(guarded, "fifo")
        flags = 0 if sleep else lib.PYFENCE_POLL
        self._check(lib.pyfence_fifo_create(fifo, memory.pointer, nbytes, flags))
        self._use(memory, _guards.replace(memory.address, guarded))

    def _attach(self, memory: Memory) -> int:
        guarded = ffi.new("pyfence_guarded *")
        fifo = ffi.addressof(guarded, "fifo")
        status: int = lib.pyfence_fifo_attach(fifo, memory.pointer, memory.nbytes)
        if status == _OK:
            self._use(memory, _guards.share(memory.address, guarded))
        elif status == lib.PYFENCE_FOREIGN:
            fixed = ffi.new("pyfence_fixed_fifo *")
            if lib.pyfence_fixed_fifo_attach(fixed, memory.pointer, memory.nbytes) == _OK:
                raise LayoutError(
                    "the buffer holds a FIFO of fixed-size records, which Fifo cannot use; create "
                    "it with pyfence_fifo_create() in C, or use pyfence.lib's functions on it"
                )
        return status

    def _use(self, memory: Memory, guarded: Any) -> None:
        fifo = ffi.addressof(guarded, "fifo")
        self._adopt(memory, guarded, lib.pyfence_fifo_max_message(fifo))
        self._capacity: int = lib.pyfence_fifo_capacity(fifo)
        self._max_message: int = lib.pyfence_fifo_max_message(fifo)
        _guards.add_user(self)

    def _twins(self) -> Iterable[Lender]:
        return _guards.users_of(self._leased().state)

    def _release(self, lease: Lease) -> None:
        if not lib._pyfence_guarded_viewed(lease.state):  # or the last view frees the memory
            super()._release(lease)

    @property
    def capacity(self) -> int:
        """The size of the ring in bytes. A message takes 8 more than its length, rounded to 8."""
        return self._capacity

    @property
    def max_message(self) -> int:
        """The longest message: a quarter of the capacity."""
        return self._max_message

    def put(self, data: Buffer, timeout: float | None = None) -> None:
        """Send the bytes of a contiguous buffer, waiting up to `timeout` seconds for room.

        Raises TimeoutError, MessageTooLarge, or BrokenPipeError after shutdown().
        """
        deadline = None if timeout is None else Deadline(timeout)
        if type(data) is not bytes or self._call(_put_one, data, len(data)):
            self._send([data], ffi.new("uint64_t *"), deadline or Deadline(None))

    def try_put(self, data: Buffer) -> bool:
        """Send if there is room now. Returns whether it did."""
        if type(data) is bytes and not self._call(_put_one, data, len(data)):
            return True
        sent = ffi.new("uint64_t *")
        self._send([data], sent, None)
        return bool(sent[0])

    def put_many(self, messages: Iterable[Buffer], timeout: float | None = None) -> int:
        """Send the messages in order, faster than one by one. Returns the number sent.

        That is all of them unless the time runs out; if it does before the first, TimeoutError.
        A bad message is refused before any is sent. Any exception has the count as `.sent`.
        """
        if isinstance(messages, bytes | bytearray | memoryview | str):
            raise TypeError("put_many() takes a list of messages; use put() for a single one")
        if not isinstance(messages, list | tuple):
            messages = [snapshot(message) for message in messages]
        return self._put_from(tuple(messages), 0, timeout)

    def _put_from(self, messages: Sequence[Buffer], first: int, timeout: float | None) -> int:
        sent = ffi.new("uint64_t *")
        try:
            self._send(messages[first:], sent, Deadline(timeout))
        except BaseException as error:
            if not _ends_batch_early(error, first + sent[0]):
                raise
        return first + int(sent[0])

    def put_rows(self, array: Buffer, timeout: float | None = None) -> int:
        """Send each `array[i]` as one message, with no object made for it. Returns the number sent.

        The array may have any strides. Timeouts and `.sent` are as in put_many().
        """
        return self._put_rows_from(array, 0, timeout)

    def _put_rows_from(self, array: Buffer, first: int, timeout: float | None) -> int:
        progress = ffi.new("pyfence_rows *", {"done": first})
        try:
            deadline = Deadline(timeout)
            with Rows(array, "array", progress) as rows:
                self._leased()
                while progress.done < progress.count:
                    self._check_size(rows.size)
                    if status := self._call(lib._pyfence_rows_put, progress):
                        self._await_room(status, rows.size, rows.has_gaps, deadline)
        except BaseException as error:
            if not _ends_batch_early(error, progress.done):
                raise
        return int(progress.done)

    def _send(self, messages: Sequence[Buffer], sent: Any, deadline: Deadline | None) -> None:
        """Counts in `sent`. With no deadline it stops, without an error, where it would wait."""
        spans = ffi.new("pyfence_span[]", len(messages))
        held = []
        try:
            for span, message in zip(spans, messages, strict=True):
                if type(message) is bytes:
                    span.data, span.size = ffi.from_buffer(message), len(message)
                else:
                    held.append(memory := Memory.of_data(message, "the message"))
                    span.data, span.size = memory.pointer, memory.nbytes
                self._check_size(span.size)
            while status := self._call(lib._pyfence_guarded_put, spans, len(messages), sent):
                if not self._await_room(status, spans[sent[0]].size, False, deadline):
                    break
        finally:
            for memory in held:
                memory.release()

    def _check_size(self, size: int) -> int:
        if size > self._max_message:
            raise MessageTooLarge(
                f"a message of {size} bytes is longer than this Fifo's max_message of "
                f"{self._max_message}; use a capacity of at least {4 * size}, or a Pipe"
            )
        return size

    def _await_room(
        self, status: int, size: int, reserving: bool, deadline: Deadline | None
    ) -> bool:
        """After a try that gave `status`: waits a while and returns True, or raises."""
        if status not in (_TIMEOUT, lib.PYFENCE_STATE):
            raise self._put_problem(status)
        part = deadline.next_ns() if deadline else 0
        why = self._why(deadline, lib._pyfence_guarded_why_full, size, reserving)
        if why == lib.PYFENCE_STATE:
            raise RuntimeError("this thread has a reserve() open; leave its block before sending")
        if deadline is None:
            return False
        if not part:
            raise deadline.error(f"the Fifo had no room for {size} bytes")
        part = min(part, _PIN_RECHECK_NS) if why else part
        self._call(lib._pyfence_guarded_wait_room, size, reserving, part)
        return True

    def _why(self, deadline: Deadline | None, ask: Callable[..., int], *arguments: Any) -> int:
        """Raises if the caller is about to wait for nothing but its own pins."""
        why: int = self._call(ask, get_ident(), *arguments)
        if why != lib.PYFENCE_INVALID or deadline is None:
            return why
        # A pin may be garbage in a cycle. Only the young generations are cheap to collect.
        waited, limit = deadline.waited(), min(deadline.seconds, _HANDED_ON_S)
        generation = 2 if waited >= limit / 10 else 1
        if deadline.seconds and deadline.collected < generation:
            deadline.collected = generation
            gc.collect(generation)
            why = self._call(ask, get_ident(), *arguments)
        if why == lib.PYFENCE_INVALID and waited >= limit:
            raise BufferError(_PINNED)
        return why

    def _put_problem(self, status: int) -> Exception:
        if status == lib.PYFENCE_SHUTDOWN:
            return BrokenPipeError("the Fifo is shut down, and takes no more messages")
        return self._problem(status)

    def reserve(
        self, nbytes: Integer, timeout: float | None = None
    ) -> AbstractContextManager[memoryview]:
        """A `with` block that gives a view of `nbytes` in the ring, to write a message in place.

        It is sent when the block ends without an exception. An array made from the view pins the
        slot for as long as it lives, so it never shows or alters another message.
        """
        size = self._check_size(count_of(nbytes, "nbytes"))
        Deadline(timeout)
        return self._block(size, timeout)

    def _reserve(self, pin: int, size: int, timeout: float | None) -> None:
        deadline, reserve = Deadline(timeout), lib._pyfence_guarded_reserve
        while status := self._call(reserve, ffi.cast(_PIN, pin), get_ident(), size):
            self._await_room(status, size, True, deadline)

    def _finish(self, pin: int, size: int | None, viewed: bool, timeout: float | None) -> None:
        publish = size is not None and not self.closed
        status = lib._pyfence_guarded_finish(ffi.cast(_PIN, pin), publish, size or 0, viewed)
        if size is not None and not publish:
            raise ValueError("the Fifo was closed inside reserve(), so the message was not sent")
        if publish and status:
            self._refuse_reservation(status)

    def _refuse_reservation(self, status: int) -> NoReturn:
        if status == lib.PYFENCE_STATE:
            raise RuntimeError("this reservation belongs to the parent process, which sends it")
        raise self._put_problem(status)

    def get(self, timeout: float | None = None) -> bytes:
        """Return the next message, waiting up to `timeout` seconds for one.

        Raises TimeoutError, or EOFError once the Fifo is shut down and drained.
        """
        deadline, first_ns = None, _FIRST_WAIT_NS
        if timeout is not None:  # most of it is for _receive(), which sees to the caller's pins
            deadline = Deadline(timeout)
            first_ns = min(first_ns, int(deadline.seconds * 1e9 / 16))
        message = self._take_short(first_ns)
        return self._receive(1, deadline or Deadline(None))[0] if message is None else message

    def try_get(self) -> bytes | None:
        """Return the next message, or None if there is none now. Raises EOFError like get()."""
        message = self._take_short(0)
        return next(iter(self._receive(1, None)), None) if message is None else message

    def _take_short(self, timeout_ns: int) -> bytes | None:
        """The usual case of _receive(): one short message, which comes soon."""
        one = ffi.new(_SHORT_BATCH)
        if (size := self._call(_copy_short, one, timeout_ns)) < 0:
            return None
        message: bytes = ffi.unpack(one.bytes, size)
        return None if self._call(_consume_short, one) else message

    def get_many(self, limit: Integer, timeout: float | None = None) -> list[bytes]:
        """Return from 1 to `limit` messages. It waits for the first one only."""
        limit = count_of(limit, "limit", 1)
        return self._receive(min(limit, _MAX_CAPACITY), Deadline(timeout))

    def _receive(self, limit: int, deadline: Deadline | None) -> list[bytes]:
        """Consuming comes last, so that Ctrl-C on the way loses nothing."""
        room, most = 1024, min(limit, 64)
        while True:
            copies, offsets = ffi.new("char[]", room), ffi.new("uint64_t[]", most + 1)
            batch = ffi.new("pyfence_batch *", [copies, offsets, room, most])
            status = self._call(lib._pyfence_guarded_copy, batch, limit)
            if status == _OK:
                found, ends = ffi.buffer(copies), ffi.unpack(offsets, batch.count + 1)
                messages = [found[start:end] for start, end in pairwise(ends)]
                if self._call(lib._pyfence_guarded_consume, batch) == _OK:
                    return messages
            elif status == lib.PYFENCE_TOO_SMALL:
                room, most, limit = batch.size, batch.count, batch.count
            elif deadline is not None:
                self._await_message(status, deadline)
            elif status == _TIMEOUT:
                return []
            else:
                raise self._get_problem(status)

    def get_into(self, buffer: Buffer, timeout: float | None = None) -> int:
        """Copy the next message to the start of a writable buffer, and return its length.

        If the buffer is too short the message stays, and MessageTooLarge is raised.
        """
        deadline = Deadline(timeout)
        size = ffi.new("uint64_t *")
        with Memory.of(buffer, write=True) as into:
            while status := self._call(lib._pyfence_guarded_get, into.pointer, into.nbytes, size):
                if status == lib.PYFENCE_TOO_SMALL:
                    raise MessageTooLarge(
                        f"the buffer is too short: it has {into.nbytes} bytes and the message has "
                        f"{size[0]}; the message stays, so try again with a longer one"
                    )
                self._await_message(status, deadline)
        return int(size[0])

    def get_rows(self, out: Buffer, timeout: float | None = None) -> int:
        """Copy one message into each `out[i]`, and return how many. It waits for the first only.

        It stops before a message that has not a row's length. If that is the first, the message
        stays, and ValueError is raised.
        """
        deadline = Deadline(timeout)
        progress, batch = ffi.new("pyfence_rows *"), ffi.new("pyfence_batch *")
        while True:
            with Rows(out, "out", progress, write=True) as rows:
                self._leased()
                if not progress.count:
                    return 0
                while status := self._call(lib._pyfence_rows_fill, progress, batch):
                    if status == lib.PYFENCE_TOO_SMALL:
                        raise ValueError(
                            f"the next message has {progress.found} bytes and a row of out has "
                            f"{rows.size}; the message stays, so take it with get()"
                        )
                    self._await_message(status, deadline)
            # Consuming comes last, so that Ctrl-C on the way loses nothing.
            filled: int = progress.done
            if self._call(lib._pyfence_guarded_consume, batch) == _OK:
                return filled

    def borrow(self, timeout: float | None = None) -> AbstractContextManager[memoryview]:
        """A `with` block that gives the next message as a read-only view in the ring.

        The block consumes the message, however it ends. An array made from the view pins the slot
        for as long as it lives, so its bytes never change.
        """
        Deadline(timeout)
        return self._block(None, timeout)

    def _borrow(self, pin: int, timeout: float | None) -> None:
        deadline = Deadline(timeout)
        while status := self._call(lib._pyfence_guarded_borrow, ffi.cast(_PIN, pin), get_ident()):
            self._await_message(status, deadline)

    def _await_message(self, status: int, deadline: Deadline) -> None:
        """After a try that gave `status`: waits a while, or raises."""
        if status != _TIMEOUT:
            raise self._get_problem(status)
        part = deadline.next_ns()
        why = self._why(deadline, lib._pyfence_guarded_why_empty)
        if not part:
            raise deadline.error("no message came")
        self._call(lib._pyfence_guarded_wait_message, min(part, _PIN_RECHECK_NS) if why else part)

    def _get_problem(self, status: int) -> Exception:
        if status == lib.PYFENCE_SHUTDOWN:
            return EOFError("the Fifo is shut down, and has no more messages")
        return self._problem(status)

    def __iter__(self) -> Iterator[bytes]:
        """The messages, until the Fifo is shut down and drained."""
        return _Messages(self)

    def shutdown(self) -> None:
        """End the stream for every handle: puts fail, and get() drains, then raises EOFError."""
        self._check(self._call(lib._pyfence_guarded_shutdown))


class _Messages:
    """Not a generator, which after Ctrl-C would look as if the stream had ended."""

    def __init__(self, fifo: Fifo) -> None:
        self._fifo = fifo

    def __iter__(self) -> Self:
        return self

    def __next__(self) -> bytes:
        try:
            return self._fifo.get()
        except EOFError:
            raise StopIteration from None


accelerate(Fifo, "fifo", "put try_put put_many put_rows reserve")
accelerate(Fifo, "fifo", "get try_get get_many get_into get_rows borrow")
define(globals())
