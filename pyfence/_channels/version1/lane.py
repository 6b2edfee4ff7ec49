"""A lane's fields, and reading its records."""

from __future__ import annotations

from typing import NamedTuple

from ..._core.errors import LayoutError
from .shared import FIRST_LANE, LANE_SIZE, LANES, ONES, READABLE, READER_SIZE, WRITABLE, Shared

# From the start of a lane, of a reader, and of an area. A hold is a seat and then a cursor.
LOCK, WRITE, LIMIT, ENTERED, COUNT, BYTES, CLAIM_AT, CLAIM_BYTES = range(0, 64, 8)
COUNT_BEFORE, BYTES_BEFORE, SPILLS = 64, 72, 80
ROLE, BELL, TIDY_AT, STARVED_AT, STARVED_BY, HOLD = range(128, 176, 8)
CURSOR, READER_HOLD, READER_ROLE, DOORBELL, SETTLING = 0, 8, 24, 32, 40
OFFSET, COMMITTED, UNTIL, USED_AT = range(0, 32, 8)

MESSAGE, TRIMMED, SKIP, WRAP, JUMP = b"MTSWJ"
RINGS, SPILL_SIZES, AREAS, GRAIN, STAMP_STEP = 32, 24, 128, 65536, 1024
DROPPED = ONES


class Record(NamedTuple):
    cursor: int
    next: int
    data: int = 0  # the file offset of its message, if it has one
    size: int = 0
    stamp: int = 0
    count_before: int = 0
    bytes_before: int = 0


def position_of(cursor: int) -> int:
    return cursor >> 2 & ~7


def span(size: int) -> int:
    """The bytes that a record with this payload takes."""
    return size + 15 & ~7


class Lane:
    def __init__(self, shared: Shared, index: int) -> None:
        self.shared, self.at = shared, FIRST_LANE + index * shared.stride
        side = 4 * index if shared.kind == "Connection" else 0
        self.readable, self.writable = READABLE + side, WRITABLE + side
        self.prefix = 24 if shared.kind == "Queue" else 8

    def load(self, field: int) -> int:
        return self.shared.load(self.at + field)

    def store(self, field: int, value: int) -> None:
        self.shared.store(self.at + field, value)

    def reader(self, index: int) -> int:
        return self.at + LANE_SIZE + index * READER_SIZE

    def area(self, index: int) -> int:
        return self.at + 256 + 32 * index

    def size_of(self, area: int) -> int:
        return self.shared.ring << area if area < RINGS else GRAIN << (area - RINGS) % SPILL_SIZES

    def find(self, area: int) -> int:
        """The file offset of an area, which is now mapped."""
        offset = self.shared.load(self.area(area) + OFFSET)
        if not offset or offset % GRAIN:
            raise self.shared.corrupt()
        self.shared.reach(offset + self.size_of(area))
        return offset

    def after_jump(self, cursor: int, ring: int) -> int:
        return ((position_of(cursor) | self.size_of(ring) - 1) + 1) << 2 | ring

    def read(self, cursor: int) -> Record | None:
        """Whatever the memory holds, a message that is returned lies inside the mapping."""
        load, ring, position = self.shared.load, cursor % RINGS, position_of(cursor)
        if not cursor and not load(self.area(0) + OFFSET):
            return None
        base, lap = self.find(ring), self.size_of(ring)
        if not (header := load(base + position % lap)):
            return None
        if header == WRAP:
            position, header = (position | lap - 1) + 1, load(base)
        size, kind = divmod(header, 256)
        if kind == JUMP and size < RINGS:
            return Record(cursor, self.after_jump(cursor, size))
        if kind not in (MESSAGE, TRIMMED, SKIP) or position % lap + span(size) + 8 > lap:
            raise self.shared.corrupt()
        at, following = base + position % lap, (position + span(size)) << 2 | ring
        if kind == SKIP:
            return Record(cursor, following)
        used = load(at + span(size) - 8) if kind == TRIMMED else size
        if not self.prefix <= used <= size:
            raise self.shared.corrupt()
        stamp, *before = map(load, range(at + 8, at + 8 + self.prefix, 8))
        data, size, spill = at + 8 + self.prefix, used - self.prefix, stamp % STAMP_STEP
        if spill:
            if not RINGS <= spill < AREAS or size != 8:
                raise self.shared.corrupt()
            size, data = load(data), self.find(spill)
            if size > self.size_of(spill):
                raise self.shared.corrupt()
        return Record(cursor, following, data, size, stamp - spill, *before)

    def head(self, reader: int = 0) -> Record:
        """A reader's next message. If it has no `data`, its cursor is where that will be."""
        load, word = self.shared.load, self.reader(reader) + CURSOR
        while (cursor := load(word)) != DROPPED:
            # If the cursor has moved, what was read may have been overwritten.
            try:
                record = self.read(cursor)
            except LayoutError:
                if load(word) == cursor:
                    raise
                continue
            if load(word) != cursor:
                continue
            if record is None or record.data:
                return record or Record(cursor, cursor)
            if cursor > self.load(WRITE):
                raise self.shared.corrupt()
            self.advance(reader, record)
        return Record(DROPPED, DROPPED)

    def advance(self, reader: int, record: Record) -> bool:
        """Takes a record, unless another receiver has."""
        taken = self.shared.swap(self.reader(reader) + CURSOR, record.cursor, record.next)
        if taken:
            self.shared.wake(self.writable)
        return taken

    def unread(self) -> list[int]:
        """The sizes of what the slowest reader has yet to take. It may move meanwhile."""
        write, sizes = self.load(WRITE), []
        cursor = min(self.shared.load(self.reader(i) + CURSOR) for i in range(self.shared.readers))
        for _ in range(self.shared.ring // 16):
            if cursor >= write or not (record := self.read(cursor)):
                break
            sizes += [record.size] if record.data else []
            cursor = record.next
        return sizes


def lanes_of(shared: Shared) -> list[Lane]:
    """Those that have been used."""
    return [Lane(shared, index) for index in range(min(shared.load(LANES), shared.most_lanes))]
