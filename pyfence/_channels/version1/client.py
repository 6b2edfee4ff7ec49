"""What a handle does in every kind of channel: waiting, locking lanes, and clearing up."""

from __future__ import annotations

import errno
from _thread import RLock
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial
from typing import Any, ClassVar, TypeVar

from ..._core.backend import lib
from ..._core.timeout import Deadline, nap, now
from ..._shm.descriptors import Descriptor
from . import locks
from .lane import LOCK, TIDY_AT, Lane, Record, lanes_of
from .shared import DEPARTURES, WRITABLE, Shared
from .writing import Writer, shared_clock

T = TypeVar("T")

_WATCH_NS = 10_000_000

# Held for each step of any client, which never sleeps for a message or for room, and across fork().
step_lock = RLock()


class Failure(Exception):
    """Its argument is a status of the C library."""


class Busy(Exception):
    """A live sender has the lane's lock."""


class Client:
    """A handle gets its seat when it is first used, and again in a forked child."""

    # Another sender's turn is not a full channel, so even a send that must not wait allows this.
    TURN_S: ClassVar[float] = 0.1

    incoming: Lane
    reader = 0

    def __init__(self, shared: Shared) -> None:
        self.shared = shared
        self.seat = 0
        self._seat_lock: Descriptor | None = None
        self._steps = 0  # more than one if a signal handler or a finaliser has come in
        self._writing = self._interrupted = self._closing = self.ended = False
        self._watch_at = self._departures = 0

    # What each kind fills in.

    def prepare(self) -> None:
        if not self.seat:
            self.seat, self._seat_lock = locks.take_seat(self.shared)

    def outgoing(self) -> Lane:
        raise NotImplementedError

    def write(self, writer: Writer, pieces: Sequence[Any] | None, size: int) -> bool:
        """Sends if there is room. Without pieces it only says whether there is."""
        raise NotImplementedError

    def head(self) -> tuple[Lane, Record]:
        raise NotImplementedError

    def check_peers(self) -> None:
        """Clears up after the dead. Raises Failure if nobody is left on the other side."""
        raise NotImplementedError

    def announce(self, lane: Lane) -> None:
        """Tells the receivers that the lane may have a new record."""
        self.shared.wake(lane.readable)

    def after_looking(self) -> None:
        """A message has been taken, or none has come."""

    def leave(self) -> None:
        """Tells the others that this process is done with the channel, and has not died in it."""

    def descriptors_closed(self) -> None:
        """Closes what the kind has opened."""

    # Steps and waits.

    def step(self, action: Callable[[], T]) -> T:
        with step_lock:
            if self._interrupted:
                raise Failure(lib.PYFENCE_STATE)
            self._steps += 1
            try:
                self.shared.check_tag()
                return action()
            finally:
                self._steps -= 1
                if self._closing and not self._steps:
                    self.end()

    def _until(self, event: int, deadline: Deadline, attempt: Callable[[], T | None]) -> T:
        while True:
            if not (part := deadline.next_ns()):
                self._watch_at = 0  # look at the peers before giving up
            if (result := self.step(attempt)) is not None:
                return result
            if not part:
                raise Failure(lib.PYFENCE_TIMEOUT)
            announced = self.shared.announce(event)
            if (result := self.step(attempt)) is not None:
                return result
            self.shared.sleep(event, announced, part)

    def watch(self) -> None:
        """Checks the peers if a handle has been closed, or some milliseconds have passed."""
        departures = self.shared.load(DEPARTURES)
        if departures != self._departures or now() >= self._watch_at:
            self._watch_at = 0
            self.check_peers()
            self._departures, self._watch_at = departures, now() + _WATCH_NS

    # Locks in shared memory hold a seat, so a survivor can take over those of the dead.

    def take_over(self, lock: int) -> bool:
        """Takes a lock that is free, a dead seat's, or left by this handle after an exception."""
        holder = self.shared.load(lock)
        free = holder in (0, self.seat) or not locks.is_seated(self.shared, holder)
        return free and self.shared.swap(lock, holder, self.seat)

    def drop_if_dead(self, hold: int) -> None:
        if self.shared.load(hold) and self.take_over(hold):
            self.shared.store(hold + 8, 0)
            self.shared.store(hold, 0)
            self.shared.wake_all()

    def _locked(self, lane: Lane, action: Callable[[Writer], T]) -> T:
        if self._writing:
            raise Busy
        writer, lock = Writer(lane), lane.at + LOCK
        try:
            self._writing = True
            if not self.shared.swap(lock, 0, self.seat):
                if not self.take_over(lock):
                    raise Busy
                self.recover(writer)
            result = action(writer)
            self.shared.store(lock, 0)
            return result
        except BaseException:
            if self.shared.load(lock) == self.seat:
                self.recover(writer)
                self.shared.store(lock, 0)
            raise
        finally:
            self._writing = False

    def recover(self, writer: Writer) -> None:
        writer.recover()
        self.announce(writer.lane)

    def look_after(self, lane: Lane) -> None:
        """Finishes what a killed sender left undone, and gives idle memory back."""
        due = 0 < lane.load(TIDY_AT) <= shared_clock()
        if due or lane.load(LOCK):
            with suppress(Busy):
                self._locked(lane, lambda writer: writer.tidy() if due else None)

    # Sending and receiving.

    def _try_send(self, pieces: Sequence[Any] | None, size: int) -> bool | None:
        if self._writing:
            raise RuntimeError(
                f"a signal handler or finaliser cannot send in the middle of a send on a "
                f"{self.shared.kind} that pyfence 0.1.0 made; send later, or upgrade its creator"
            )
        self.prepare()
        self.watch()
        lane, write = self.outgoing(), partial(self.write, pieces=pieces, size=size)
        try:
            return self._locked(lane, write) or None
        except OSError as error:
            if error.errno != errno.ENOSPC:
                raise
        for each in lanes_of(self.shared):
            if not each.load(LOCK):
                with suppress(Busy):
                    self._locked(each, partial(Writer.tidy, at_once=True))
        return self._locked(lane, write) or None

    def send(self, pieces: Sequence[Any] | None, size: int, deadline: Deadline) -> None:
        """Without pieces it only waits for room."""
        turn = None
        while True:
            try:
                self._until(self.writable(), deadline, partial(self._try_send, pieces, size))
            except Busy:  # nobody wakes those who wait for the lock
                turn = turn or Deadline(self.TURN_S)
                if not deadline.next_ns() and not turn.next_ns():
                    raise Failure(lib.PYFENCE_TIMEOUT) from None
                nap(min(1e-4 + turn.waited() / 8, 0.01))
            else:
                return

    def writable(self) -> int:
        return WRITABLE

    def _try_peek(self) -> tuple[Lane, Record] | None:
        self.prepare()
        if (head := self.head())[1].data:
            return head
        try:
            self.watch()
        except Failure:
            if (head := self.head())[1].data:  # what was sent just before the end
                return head
            raise
        self.after_looking()
        return None

    def _try_take(self) -> bytes | None:
        while head := self._try_peek():
            lane, record = head
            data = self.shared.bytes[record.data : record.data + record.size]
            if lane.advance(self.reader, record):
                self.after_looking()
                return data
        return None

    def peek(self, deadline: Deadline) -> None:
        self._until(self.incoming.readable, deadline, self._try_peek)

    def take(self, deadline: Deadline) -> bytes:
        return self._until(self.incoming.readable, deadline, self._try_take)

    # The end of a handle.

    def interrupt(self) -> None:
        self._interrupted = True
        self.shared.wake_all()

    def close(self) -> None:
        """In the middle of this thread's own step, it ends with that."""
        with step_lock:
            self._interrupted = self._closing = True
            if not self._steps:
                self.end()

    def end(self) -> None:
        """With no step under way. It may be repeated."""
        self._interrupted = True
        if not self.ended:
            self.leave()
            self.forget_seat()
            self.descriptors_closed()
            self.shared.add(DEPARTURES, 1)
            self.shared.wake_all()
            lib._pyfence_segment_release_name(self.shared.file.pointer)
            self.ended = True

    def forget_seat(self) -> None:
        self.seat = self._watch_at = 0
        if self._seat_lock:
            self._seat_lock.close()
