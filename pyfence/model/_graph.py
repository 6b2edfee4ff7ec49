"""An execution as a graph of events, built and taken down one event at a time.

Events are numbered in the order added, which keeps each thread's program order, and a set of events
is an int with a bit for each. A read comes after the write that it reads, unless it is *late*: it
is then added as *pending*, without a source, and is given one afterwards (see `_late`). The choices
offered here keep every cell coherent with happens-before; `_axioms` checks the rest.
"""

import contextlib
import itertools
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from typing import Any, NamedTuple

from ._layout import Cell, Piece
from ._ops import ACQ_REL, ACQUIRE, FENCE, LOAD, LOADS, RELAXED, RELEASE, STORE, STORES, TOTAL
from ._source import Stack
from ._tree import Node


class Cursor(NamedTuple):
    """How far a thread has got."""

    node: Node
    step: int = 0  # which piece of the node's access is next
    got: bytes = b""  # what the earlier pieces read

    def data(self, cells: Piece) -> bytes:
        """What its store writes to `cells`."""
        access = self.node.access
        return access.data[cells[0].start - access.start : cells[-1].end - access.start]


class Write:
    """A value of one cell."""

    __slots__ = ("data", "event", "glued", "published", "readers", "touched")

    def __init__(self, event: "Event | None", data: bytes, published: int, glued: bool) -> None:
        self.event = event  # None for the initial value
        self.data = data
        self.published = published  # the events that acquiring this value synchronises with
        self.glued = glued  # a read-modify-write: nothing may come between it and its source
        self.touched = 0 if event is None else event.bit  # the events that wrote or read it
        self.readers: list[Event] = []


class Event:
    """A step of a thread, and the thread's view of the execution after it."""

    __slots__ = (
        "acquirable", "apart", "before_loads", "before_stores", "bit", "causes", "cells", "cursor",
        "fence", "hb", "id", "kind", "load_hb", "loaded", "order", "ordered", "own", "previous",
        "released", "sources", "start", "stored", "stores", "thread", "time", "value", "writes",
    )  # fmt: skip

    cursor: Cursor  # accesses only: where the thread was before this one
    start: "Event"  # and its last event before the first piece of this access
    time: int  # when it took effect, by the graph's clock

    def __init__(self, number: int, thread: int, previous: "Event | None") -> None:
        self.id = number
        self.thread = thread
        self.previous = previous
        self.kind = FENCE
        self.order = 0
        self.cells: Piece = ()
        self.sources: tuple[Write, ...] = ()
        self.writes: tuple[Write, ...] = ()
        self.value = b""
        self.fence: tuple[str, Stack] | None = None
        self.ordered = 0  # itself, and what orders and fences make take effect before it
        if previous is None:
            self.bit = 0
            self.own = 0  # the thread's events so far
            self.stores = 0  # those of them that wrote
            self.apart = 0  # those before its present run of accesses to one place
            self.causes = 0  # what it depends on by program order and reads-from
            self.hb = 0  # what happens before it
            self.load_hb = 0  # the same for loads, which rmb adds to
            self.acquirable = 0  # what an acquire fence would add
            self.released = 0  # what a relaxed store would publish
            self.loaded = self.stored = 0  # `ordered`, of all its reads and of all its writes
            self.before_loads = self.before_stores = 0  # what no later read, or write, may pass
        else:
            self.bit = bit = 1 << number
            self.own = previous.own | bit
            self.stores = previous.stores
            self.apart = previous.own
            self.causes = previous.causes | bit
            self.hb = previous.hb | bit
            self.load_hb = previous.load_hb | bit
            self.acquirable = previous.acquirable
            self.released = previous.released
            self.loaded, self.stored = previous.loaded, previous.stored
            self.before_loads, self.before_stores = previous.before_loads, previous.before_stores


def split(data: bytes, cells: Piece) -> list[bytes]:
    """The part of `data` that falls in each cell."""
    base = cells[0].start
    return [data[cell.start - base : cell.end - base] for cell in cells]


class Graph:
    def __init__(self, threads: int, initial: Callable[[int], bytes], strong: bool) -> None:
        self.events: list[Event] = []
        self.tips = [Event(-1, thread, None) for thread in range(threads)]
        self.history: dict[Cell, list[Write]] = {}  # each cell's writes, in coherence order
        self.readers: defaultdict[Cell, int] = defaultdict(int)
        self.accesses: defaultdict[Cell, int] = defaultdict(int)
        self.clock = 0  # never goes back
        self.late = 0
        self.fallible = 0  # the writes of compare-exchanges
        self.unsure = 0  # the reads that one of those orders, which it would not do if it failed
        self.pending = 0  # the late reads that have no source yet
        self.total = 0  # the seq_cst events
        self.fences = 0
        self.loads = 0  # plain reads, as opposed to read-modify-writes
        self._initial = initial
        self._at_least = ACQ_REL if strong else 0  # sc and x86 allow less than release-acquire

    def writes(self, cell: Cell) -> list[Write]:
        if cell not in self.history:
            data = self._initial(cell.block)[cell.start : cell.end]
            self.history[cell] = [Write(None, data, 0, False)]
        return self.history[cell]

    def newest(self, cells: Piece) -> bytes:
        return b"".join([self.writes(cell)[-1].data for cell in cells])

    def contents(self, block: int) -> bytearray:
        data = bytearray(self._initial(block))
        for cell, writes in self.history.items():
            if cell.block == block:
                data[cell.start : cell.end] = writes[-1].data
        return data

    # Choices.

    def _visible(self, cell: Cell, known: int) -> list[Write]:
        """The writes, newest first, that a thread which knows of some events has not passed."""
        visible = []
        for write in reversed(self.writes(cell)):
            visible.append(write)
            if write.touched & known:
                break
        return visible

    def view(self, thread: int, cursor: Cursor) -> Event:
        """The event that its next access follows. The pieces of a slice come in any order."""
        return self.tips[thread].start if cursor.step else self.tips[thread]

    def sources(self, view: Event, cells: Piece) -> Iterable[tuple[Write, ...]]:
        """What a read can read from, the newest first, if its thread has got as far as `view`."""
        known = view.load_hb
        if len(cells) == 1:
            return zip(self._visible(cells[0], known))
        choices = itertools.product(*[self._visible(cell, known) for cell in cells])
        return [choice for choice in choices if self._whole(cells, choice, choice)]

    def places(self, view: Event, cells: Piece) -> list[tuple[Write, ...]]:
        """What a store can come directly after, the newest first."""
        known = view.hb
        choices = itertools.product(*[self._visible(cell, known) for cell in cells])
        return [choice for choice in choices if self.can_follow(cells, choice)]

    def can_follow(self, cells: Piece, choice: tuple[Write, ...]) -> bool:
        for cell, write in zip(cells, choice, strict=True):
            writes = self.history[cell]
            if write is not writes[-1] and writes[writes.index(write) + 1].glued:
                return False
        if len(cells) == 1:
            return True
        return self._whole(cells, choice, [w for cell in cells for w in self.history[cell]])

    def _whole(self, cells: Piece, choice: tuple[Write, ...], among: Iterable[Write]) -> bool:
        """Whether `choice` is past all of each indivisible write in `among`, or none of it."""
        for write in among:
            if write.event is not None and len(write.event.cells) > 1:
                parts = dict(zip(write.event.cells, write.event.writes, strict=True))
                sides = {
                    self.history[cell].index(chosen) >= self.history[cell].index(parts[cell])
                    for cell, chosen in zip(cells, choice, strict=True)
                    if cell in parts
                }
                if len(sides) > 1:
                    return False
        return True

    def held_back(self, thread: int, sources: tuple[Write, ...]) -> bool:
        """Whether `thread` cannot see one of these writes yet, as it must follow a pending read."""
        writers = (write.event for write in sources)
        return any(
            each and each.thread != thread and each.ordered & self.pending for each in writers
        )

    def before_write(self, tip: Event, order: int, cells: Piece) -> int:
        """What takes effect before a write that comes after `tip`, whatever the values are."""
        before = (
            tip.before_stores | tip.loaded | tip.stored if order & RELEASE else tip.before_stores
        )
        for cell in cells:
            if mine := self.accesses[cell] & tip.own:
                before |= mine | self.events[mine.bit_length() - 1].ordered
        return before

    def closure(self, events: int) -> int:
        """The causes of `events`, which hold their own, together with those of their late reads."""
        done = 0
        while todo := events & self.late & ~done:
            done |= todo
            for read in self.among(todo):
                for source in read.sources:
                    events |= source.event.causes if source.event else 0
        return events

    # Building.

    def _append(self, thread: int, order: int) -> Event:
        event = self.tips[thread] = Event(len(self.events), thread, self.tips[thread])
        event.order = order
        event.time = self.clock = self.clock + 1
        self.events.append(event)
        if order & TOTAL:
            self.total |= event.bit
        return event

    def fence(self, thread: int, order: int) -> Event:
        event = self._append(thread, order)
        self.fences |= event.bit
        if order & ACQUIRE:
            event.hb |= event.acquirable
            event.before_stores |= event.loaded
        if order & (ACQUIRE | LOADS):
            event.load_hb |= event.acquirable
            event.before_loads |= event.loaded
        if order & RELEASE:
            event.released = event.hb
            event.before_stores |= event.loaded | event.stored
        if order & STORES:
            event.released |= event.stores
            event.before_stores |= event.stored
            self.unsure |= self.fallible & event.own & ~event.before_loads
        if order & TOTAL:
            event.before_loads |= event.stored
        return event

    def _access(
        self,
        thread: int,
        cursor: Cursor,
        order: int,
        cells: Piece,
        sources: tuple[Write, ...],
        writes: bool,
    ) -> Event:
        """Add an access, and work out what is ordered before it."""
        tip = self.tips[thread]
        event = self._append(thread, order)
        event.kind = kind = cursor.node.access.kind
        event.cursor, event.cells = cursor, cells
        event.start = tip.start if cursor.step else tip
        if tip.cells == cells:
            event.apart = tip.apart
        ordered = event.bit
        if kind != STORE:
            ordered |= tip.before_loads
            if order & TOTAL and (earlier := self.total & tip.stores):
                ordered |= self.events[earlier.bit_length() - 1].ordered
            for source in sources:  # but a thread can read its own write ahead of the others
                if source.event is not None and source.event.thread != thread:
                    ordered |= source.event.ordered
            event.loaded |= ordered
            if order & ACQUIRE:
                event.before_loads |= ordered
                event.before_stores |= ordered
            if kind == LOAD:
                self.loads |= event.bit
        if writes:
            ordered |= self.before_write(tip, order, cells)
            event.stores |= event.bit
            event.stored |= ordered
        event.ordered = ordered
        for cell in cells:
            self.accesses[cell] |= event.bit
        return event

    def _connect(
        self,
        event: Event,
        sources: tuple[Write, ...],
        data: bytes | None,
        places: tuple[Write, ...],
    ) -> int:
        """Let it read and write. Returns what its sources publish."""
        cells, order = event.cells, event.order | self._at_least
        carried = 0
        if sources:
            event.sources, event.value = sources, b""
            for cell, source in zip(cells, sources, strict=True):
                carried |= source.published
                source.touched |= event.bit
                source.readers.append(event)
                self.readers[cell] |= event.bit
                event.value += source.data
            if order & ACQUIRE:
                event.hb |= carried
                event.load_hb |= carried
        if data is not None:
            before = event.start.hb | event.bit if event.cursor.step else event.hb
            # A read-modify-write passes on what its source published: a release sequence.
            published = carried | (before if order & RELEASE else event.released)
            for cell, place, part in zip(cells, places, split(data, cells), strict=True):
                write = Write(event, part, published, bool(sources))
                writes = self.history[cell]
                writes.insert(writes.index(place) + 1, write)
                event.writes += (write,)
        return carried

    def _disconnect(self, event: Event) -> None:
        for cell, source in zip(event.cells, event.sources, strict=False):
            source.touched ^= event.bit
            source.readers.pop()
            self.readers[cell] ^= event.bit
        for cell, write in zip(event.cells, event.writes, strict=False):
            self.history[cell].remove(write)
        event.sources = event.writes = ()  # breaks the cycle, so that the event is freed at once

    def access(
        self,
        thread: int,
        cursor: Cursor,
        order: int,
        cells: Piece,
        sources: tuple[Write, ...],
        data: bytes | None = None,
        places: tuple[Write, ...] = (),
    ) -> Event:
        """Add an event that reads `sources`, if any, and writes `data`, if any, after `places`."""
        event = self._access(thread, cursor, order, cells, sources, data is not None)
        event.acquirable |= self._connect(event, sources, data, places)
        for source in sources:
            if source.event is not None:
                event.causes |= source.event.causes
        return event

    def may_have_failed(self, event: Event) -> None:
        """Note that with other values the newest event would only have read."""
        self.fallible |= event.bit
        if event.order & RELEASE and event.previous is not None:
            ordered = self.before_write(event.previous, RELAXED, event.cells)
            self.unsure |= event.previous.own & ~event.previous.stores & ~ordered

    def late_read(
        self, thread: int, cursor: Cursor, order: int, cells: Piece, writes: bool
    ) -> Event:
        """Add a pending read, which does not acquire. `writes` is whether it will also write."""
        event = self._access(thread, cursor, order, cells, (), writes)
        self.late |= event.bit
        self.pending |= event.bit
        return event

    @contextlib.contextmanager
    def resolved(
        self, read: Event, sources: tuple[Write, ...], data: bytes | None
    ) -> Iterator[Callable[[object, str, Any], None]]:
        """For the length of the block, a pending read has read `sources` and written `data`.

        Gives a `setattr` whose changes are undone with it.
        """
        undo: list[tuple[object, str, Any]] = [(read, "value", read.value)]

        def change(owner: object, name: str, value: Any) -> None:
            undo.append((owner, name, getattr(owner, name)))
            setattr(owner, name, value)

        length = len(self.events)
        self.clock += 1
        change(self, "pending", self.pending ^ read.bit)
        carried = self._connect(read, sources, data, sources)
        for event in self.among(self.tips[read.thread].own & -read.bit):
            change(event, "acquirable", event.acquirable | carried)
            if event.before_loads & read.bit:
                change(event, "load_hb", event.load_hb | carried)
        yield change
        self.truncate(length)
        self._disconnect(read)
        for owner, name, value in reversed(undo):
            setattr(owner, name, value)

    def truncate(self, length: int) -> None:
        """Take back all events after the first `length`."""
        while len(self.events) > length:
            event = self.events.pop()
            assert event.previous is not None
            self.tips[event.thread] = event.previous
            for cell in event.cells:
                self.accesses[cell] ^= event.bit
            self._disconnect(event)
        kept = (1 << length) - 1
        self.total &= kept
        self.fences &= kept
        self.loads &= kept
        self.late &= kept
        self.fallible &= kept
        self.unsure &= kept
        self.pending &= kept

    def among(self, events: int) -> list[Event]:
        """The members of a set, in the order added."""
        found = []
        while events:
            lowest = events & -events
            found.append(self.events[lowest.bit_length() - 1])
            events ^= lowest
        return found
