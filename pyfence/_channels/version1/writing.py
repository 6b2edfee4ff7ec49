"""What the holder of a lane's lock does: finding room, publishing, tidying and recovering.

The stores come in the order that recover() relies on, here and in pyfence 0.1.0.
"""

from __future__ import annotations

import os
import sys
import time
from collections.abc import Sequence
from typing import Any, NamedTuple

from ..._atomics.fences import mb
from . import lane as fields
from .lane import AREAS, COMMITTED, GRAIN, OFFSET, RINGS, UNTIL, WRITE, Lane, position_of, span
from .shared import FILE_END, ONES

_IDLE_NS = 1_000_000_000  # memory that goes unused for this long is given back
_COMMIT_AHEAD = 1 << 18
_SPILLS = 4
_SPILL_BUDGET = 32 << 20  # a lane that does not grow takes more unread bytes only as one message


def shared_clock() -> int:
    darwin = sys.platform == "darwin"
    return time.clock_gettime_ns(time.CLOCK_MONOTONIC_RAW if darwin else time.CLOCK_MONOTONIC)


class Tail(NamedTuple):
    write: int
    read: int  # the slowest cursor
    held: int  # the oldest hold of a receiver, or `read`
    first: int  # all before this may be overwritten


class Slot(NamedTuple):
    cursor: int
    start: int  # the position of its record
    room: int  # the record's payload
    spill: int


class Writer:
    def __init__(self, lane: Lane) -> None:
        self.lane, self.shared, self.load = lane, lane.shared, lane.shared.load

    def tail(self) -> Tail:
        lane = self.lane
        write = read = held = lane.load(WRITE)
        for reader in map(lane.reader, range(self.shared.readers)):
            cursor = self.load(reader + fields.CURSOR)
            if write < cursor != fields.DROPPED:
                raise self.shared.corrupt()
            read = min(read, cursor)
            held = min(held, read, self.load(reader + fields.READER_HOLD + 8) - 1 & ONES)
        first = min(held, lane.load(fields.HOLD + 8) - 1 & ONES)
        # A receiver that sees what is now overwritten also sees that its cursor has moved. Pairs
        # with its second look at the cursor, as in Lane.head().
        mb()
        return Tail(write, read, held, first)

    def _is_free(self, area: int, tail: Tail) -> bool:
        return self.load(self.lane.area(area) + UNTIL) <= tail.first

    def _committed(self, area: int) -> int:
        return self.load(self.lane.area(area) + COMMITTED)

    def _commit(self, area: int, size: int, ahead: int = 0) -> None:
        at, whole, committed = self.lane.area(area), self.lane.size_of(area), self._committed(area)
        if size <= committed:
            return
        size = min(-(-(size + ahead) // GRAIN) * GRAIN, whole)
        self.shared.require(size - committed)
        if self.load(at + OFFSET):
            offset = self.lane.find(area)
        else:
            offset = self.shared.add(FILE_END, max(whole, GRAIN))
            if not 0 < offset < 1 << 62 or offset % GRAIN:
                raise self.shared.corrupt()
            os.pwrite(self.shared.number, b"\0", offset + whole - 1)  # which never shortens it
        self.shared.commit(offset + committed, size - committed)
        self.shared.store(at + OFFSET, offset)
        self.shared.store(at + COMMITTED, size)

    def _discard(self, area: int) -> None:
        if self._committed(area):
            self.shared.store(self.lane.area(area) + COMMITTED, 0)
            self.shared.discard(self.lane.find(area), self.lane.size_of(area))

    def _touch(self, area: int) -> None:
        self.shared.store(self.lane.area(area) + fields.USED_AT, now := shared_clock())
        self.shared.swap(self.lane.at + fields.TIDY_AT, 0, now + _IDLE_NS)

    def _word(self, ring: int, position: int) -> int:
        return self.lane.find(ring) + position % self.lane.size_of(ring)

    def _enter(self, cursor: int) -> None:
        self.lane.store(fields.ENTERED, position_of(cursor))
        self.lane.store(WRITE, cursor)

    def _jump(self, cursor: int, ring: int) -> None:
        old, to = cursor % RINGS, self.lane.after_jump(cursor, ring)
        self._commit(ring, 8)
        self.shared.store(self._word(ring, 0), 0)
        self.shared.store(self.lane.area(old) + UNTIL, to)
        self._touch(old)
        self.lane.store(fields.LIMIT, 0)
        self.shared.store(self._word(old, position_of(cursor)), ring << 8 | fields.JUMP)
        self._enter(to)

    def _choose_spill(self, tail: Tail, size: int, grows: bool) -> int | None:
        """The free spill that has the most memory already."""
        unread, free = 0, {}
        for spill in range(_SPILLS):
            area = self.lane.load(fields.SPILLS + 8 * spill) % AREAS
            if area and self.load(self.lane.area(area) + UNTIL) > tail.read:
                unread += self._committed(area)
            elif not area or self._is_free(area, tail):
                free[spill] = self._committed(area) if area else 0
        if not grows and unread and unread + size > _SPILL_BUDGET:
            return None
        return max(free, key=free.__getitem__, default=None)

    def _prepare_spill(self, spill: int, size: int) -> int:
        field, smallest = fields.SPILLS + 8 * spill, RINGS + spill * fields.SPILL_SIZES
        areas, area = range(smallest, smallest + fields.SPILL_SIZES), self.lane.load(field)
        if area and area not in areas:
            raise self.shared.corrupt()
        if not area or self.lane.size_of(area) < size:
            if area:
                self._discard(area)
            area = next(area for area in areas if self.lane.size_of(area) >= size)
            self.lane.store(field, area)
        self._touch(area)
        self._commit(area, size)
        return area

    def place(self, size: int, grows: bool = False) -> Slot | None:
        """Finds room for a message. A lane that `grows` jumps to a larger ring for that."""
        lane = self.lane
        while True:
            tail = self.tail()
            ring, start = tail.write % RINGS, position_of(tail.write)
            lap = lane.size_of(ring)
            spill = self._choose_spill(tail, size, grows) if size > lap // 4 else None
            inline = size if spill is None else 8
            needed = span(lane.prefix + inline) + 8
            if start % lap + needed > lap:
                start = (start | lap - 1) + 1
            base = max(position_of(tail.first), lane.load(fields.ENTERED))
            if inline <= lap // 4 and start + needed <= base + lap:
                self._commit(ring, start % lap + needed, _COMMIT_AHEAD)
                area = 0 if spill is None else self._prepare_spill(spill, size)
                return Slot(tail.write, start, lane.prefix + inline, area)
            larger = range(ring + 1, RINGS if grows else 0)
            fit = (r for r in larger if inline <= lane.size_of(r) // 4 and self._is_free(r, tail))
            if not (ring := next(fit, 0)):
                self.note_starvation(tail)
                return None
            self._jump(tail.write, ring)

    def note_starvation(self, tail: Tail) -> None:
        """Tells a receiver if only its own views leave no room."""
        if tail.read == tail.write and tail.first == tail.held:
            self.lane.store(fields.STARVED_BY, tail.held + 1)
            self.lane.store(fields.STARVED_AT, tail.write + 1)

    def fill(self, slot: Slot, pieces: Sequence[Any], size: int) -> None:
        at = self._word(slot.cursor % RINGS, slot.start) + 8 + self.lane.prefix
        if slot.spill:
            self.shared.store(at, size)
            at = self.lane.find(slot.spill)
        for piece in pieces:
            self.shared.bytes[at : at + len(piece)] = piece
            at += len(piece)

    def publish(self, slot: Slot, stamp: int = 0, *before: int) -> None:
        store, ring, position = self.shared.store, slot.cursor % RINGS, position_of(slot.cursor)
        at, header = self._word(ring, slot.start), slot.room << 8 | fields.MESSAGE
        written = (slot.start + span(slot.room)) << 2 | ring
        for index, word in enumerate((stamp | slot.spill, *before), 1):
            store(at + 8 * index, word)
        if slot.spill:
            store(self.lane.area(slot.spill) + UNTIL, written)
        store(at + span(slot.room), 0)
        store(at, header)
        if slot.start != position:
            store(self._word(ring, position), fields.WRAP)
        self.lane.store(WRITE, written)

    def claim(self, slot: Slot, weight: int) -> tuple[int, int]:
        """Counts a queue's message before it is published. Returns the counts without it."""
        lane = self.lane
        count, nbytes = lane.load(fields.COUNT), lane.load(fields.BYTES)
        lane.store(fields.COUNT_BEFORE, count)
        lane.store(fields.BYTES_BEFORE, nbytes)
        lane.store(fields.CLAIM_BYTES, weight)
        lane.store(fields.CLAIM_AT, slot.cursor + 1)
        lane.store(fields.COUNT, count + 1)
        lane.store(fields.BYTES, nbytes + weight)
        return count, nbytes

    def retract(self) -> None:
        lane = self.lane
        lane.store(fields.COUNT, lane.load(fields.COUNT_BEFORE))
        lane.store(fields.BYTES, lane.load(fields.BYTES_BEFORE))
        lane.store(fields.CLAIM_AT, 0)
        self.shared.wake(lane.writable)

    def tidy(self, at_once: bool = False) -> None:
        """Goes back to ring 0 after a burst, and gives back the memory of idle areas."""
        tail, now, due = self.tail(), shared_clock(), 0
        ring, unread = tail.write % RINGS, position_of(tail.write - tail.read)
        if ring and self._is_free(0, tail) and unread <= self.shared.ring // 4:
            self._jump(tail.write, 0)
        for area in filter(self._committed, range(1, AREAS)):
            idle = at_once or now - self.load(self.lane.area(area) + fields.USED_AT) >= _IDLE_NS
            if area != ring and idle and self._is_free(area, tail):
                self._discard(area)
            else:
                due = now + _IDLE_NS // 2
        self.lane.store(fields.TIDY_AT, due)

    def recover(self) -> None:
        """The last holder was killed or interrupted. It published one record or none."""
        lane = self.lane
        lane.store(fields.LIMIT, 0)
        if record := lane.read(write := lane.load(WRITE)):
            if record.next % RINGS != write % RINGS:
                self._enter(record.next)
            lane.store(WRITE, write := record.next)
        for area in map(lane.area, range(AREAS)):
            if self.load(area + UNTIL) > write:
                self.shared.store(area + UNTIL, 0)
        if lane.load(fields.CLAIM_AT) == write + 1:
            self.retract()
