"""A queue has a lane for each sender, and stamps that order the messages of all lanes."""

from __future__ import annotations

import errno
from collections.abc import Sequence
from typing import Any

from . import lane as fields
from .client import Client
from .lane import STAMP_STEP, Lane, Record, lanes_of
from .shared import LANES, MOST, ONES, STAMPS, Shared
from .writing import Writer

OVERHEAD = 32  # what a message weighs beyond its size


def _is_before(stamp: int, other: int) -> bool:
    return bool((stamp - other & ONES) >> 63)


def totals(shared: Shared) -> tuple[int, int]:
    """The number and the weight of the messages, with those that are being put."""
    count = weight = 0
    for lane in lanes_of(shared):
        claim_at, claim_bytes = lane.load(fields.CLAIM_AT), lane.load(fields.CLAIM_BYTES)
        if (head := lane.head()).data:
            count += lane.load(fields.COUNT) - head.count_before & ONES
            weight += lane.load(fields.BYTES) - head.bytes_before & ONES
        elif claim_at == head.cursor + 1:
            count, weight = count + 1, weight + claim_bytes
    if count >> 63:
        raise shared.corrupt()
    return count, weight


class QueueClient(Client):
    TURN_S = 10.0  # a turn is one copy, never a reservation

    def __init__(self, shared: Shared) -> None:
        super().__init__(shared)
        self.incoming = Lane(shared, 0)
        self._own: Lane | None = None

    def outgoing(self) -> Lane:
        self._own = self._own or self._take_lane()
        return self._own

    def _take_lane(self) -> Lane:
        shared = self.shared
        for index in range(MOST):
            lane = Lane(shared, index)
            while (used := shared.load(LANES)) <= index:
                shared.commit(lane.at, shared.stride)
                shared.swap(LANES, used, index + 1)
            if self.take_over(lane.at + fields.ROLE):
                return lane
        raise OSError(
            errno.EUSERS,
            f"{MOST} handles have put to this Queue and are still open, which is the limit; "
            "close some, or use several queues",
        )

    def forget_seat(self) -> None:
        super().forget_seat()
        self._own = None

    def _is_full(self, size: int) -> bool:
        """An empty queue takes a message of any size."""
        maxsize, capacity = self.shared.maxsize, self.shared.capacity
        count, weight = totals(self.shared) if maxsize or capacity else (0, 0)
        return 0 < maxsize <= count or (count > 0 and 0 < capacity < weight + size + OVERHEAD)

    def write(self, writer: Writer, pieces: Sequence[Any] | None, size: int) -> bool:
        """A stamp is drawn only if nobody else has drawn one since the queue had room."""
        shared, weight = self.shared, size + OVERHEAD
        if self._is_full(size) or not (slot := writer.place(size, grows=True)):
            return False
        writer.fill(slot, pieces or (), size)
        cost = (weight if shared.capacity else 1) * STAMP_STEP
        if not shared.maxsize and not shared.capacity:
            before, stamp = writer.claim(slot, weight), shared.add(STAMPS, cost)
        else:
            while True:
                stamp = shared.load(STAMPS)
                if self._is_full(size):
                    return False
                before = writer.claim(slot, weight)
                if shared.swap(STAMPS, stamp, stamp + cost):
                    break
                writer.retract()
        writer.publish(slot, stamp & -STAMP_STEP, *before)
        self.announce(writer.lane)
        return True

    def head(self) -> tuple[Lane, Record]:
        """The lowest stamp, if it was drawn before the scan began.

        Otherwise a lane that seemed empty may have been given an earlier one a moment later.
        """
        seen = None
        while True:
            bound, best = self.shared.load(STAMPS), (self.incoming, Record(0, 0))
            for lane in lanes_of(self.shared):
                head = lane.head()
                if head.data and (not best[1].data or _is_before(head.stamp, best[1].stamp)):
                    best = lane, head
            if not best[1].data or _is_before(best[1].stamp, bound):
                return best
            if best[1].stamp == seen:
                raise self.shared.corrupt()  # a stamp that was never drawn
            seen = best[1].stamp

    def check_peers(self) -> None:
        for lane in lanes_of(self.shared):
            self.look_after(lane)
            self.drop_if_dead(lane.reader(0) + fields.READER_HOLD)

    def measure(self) -> tuple[int, bool]:
        """The number of messages, and whether the queue is full."""
        self.prepare()
        self.check_peers()
        return totals(self.shared)[0], self._is_full(0)
