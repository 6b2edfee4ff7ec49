"""Reads that take effect late: after stores that follow them in their own thread.

This is why a slot cannot be handed back with wmb:

    consumer                  producer
    read the slot  <---.      see that the slot is free
    wmb                 '---  fill the slot
    mark it free

No order of adding events builds that graph, since the read would have to follow its own
consequences. So the read is left pending, and its thread runs ahead as if it had read the newest
value. The stores that it then makes are promises: other threads may read them, unless an order or a
fence puts them after the read. Once the read has its source, the thread is replayed with the true
value. It must make the same accesses to the same places, and may change only those stores that no
other thread has read. So no value comes out of thin air.

That is as far as AArch64 goes: there a branch on a value, or an address made from it, holds back
all later stores, but a store of the value holds back only itself.

The true value may also decide whether a later compare-exchange writes, so that is tried both ways,
while the thread goes on with the result that it expects. A thread that finds its write missing, for
that reason or because the write is pending, may try again and again. Such turns are alike, so the
write is withheld in only the first.
"""

from collections.abc import Callable, Iterator
from typing import NamedTuple

from ._errors import Unsupported
from ._graph import Cursor, Event, Graph, Write, split
from ._layout import Cell, Piece
from ._ops import FENCE, RELEASE, STORES, Access
from ._source import site_of
from ._tree import Choice

_PROBES = 4  # other values with which a thread is replayed, to see what depends on a read
RETRIES = 8  # further turns that a retry loop must make alike, to count as endless

# Where a thread gets to by reading a value; and whether two cursors are at accesses of one shape.
Advance = Callable[[int, Cursor, bytes], Cursor]
Alike = Callable[[Cursor, Cursor], bool]


class Step(NamedTuple):
    """An event as it is in a replay."""

    event: Event
    cursor: Cursor
    value: bytes
    data: list[bytes]
    fits: bool  # False for a compare-exchange that writes where the event does not, or the reverse


class Replay(NamedTuple):
    steps: list[Step]
    end: Cursor
    dependent: int  # the read, and the events that cannot take effect before it


def _flipped(value: bytes) -> bytes:
    return bytes([value[0] ^ 1]) + value[1:]


def may_fail(access: Access, value: bytes) -> bool:
    """Whether it is a read-modify-write that writes only after reading certain values."""
    return access.change is not None and not (
        access.change(value) and access.change(_flipped(value))
    )


def will_write(read: Event) -> bool:
    return bool(read.stores & read.bit)


def is_seen(event: Event) -> bool:
    """Whether another thread has read what it wrote."""
    return any(each.thread != event.thread for write in event.writes for each in write.readers)


def unsettled(graph: Graph, cells: Piece) -> bool:
    """Whether a pending read may yet add, change or reveal a write to one of `cells`."""
    writes = 0
    for read in graph.among(graph.pending):
        writes |= graph.tips[read.thread].stores & -read.bit
    return any(graph.accesses[cell] & writes for cell in cells)


def is_coherent(graph: Graph, read: Event, sources: tuple[Write, ...]) -> bool:
    """Whether no later access of its thread to the same cells comes before `sources`."""
    later = graph.tips[read.thread].own & ~read.own
    for cell, source in zip(read.cells, sources, strict=True):
        history = graph.history[cell]
        if any(write.touched & later for write in history[: history.index(source)]):
            return False
        if source.event is not None and source.event.bit & later:
            return False
        if will_write(read) and source.touched & later:
            return False
    return True


def strands(graph: Graph, event: Event) -> bool:
    """Whether `event` leaves a pending read of its thread only sources that it could have had.

    That read cannot see past `event`, and no write can come between two that are glued.
    """

    def is_closed(read: Event, cell: Cell) -> bool:
        for write in graph.history[cell]:
            if (writer := write.event) is not None:
                is_new = writer.time > read.time or graph.closure(writer.causes) & graph.pending
                if is_new or not write.glued:
                    return False
            if write in event.sources:
                return True
        return False

    reads = graph.among(graph.pending & event.own) if event.sources else ()
    return any(all(is_closed(read, cell) for cell in read.cells) for read in reads)


def retries(graph: Graph, thread: int, cursor: Cursor, advance: Advance, alike: Alike) -> bool:
    """Whether the write of its read-modify-write was withheld before, and that only leads back."""
    made = [event for event in graph.among(graph.tips[thread].own) if event.kind != FENCE]
    site = site_of(cursor.node.stack)
    for start in reversed(range(len(made))):
        first = made[start]
        change = first.cursor.node.access.change
        if change is not None and not first.writes and change(first.value):
            if site_of(first.cursor.node.stack) == site and alike(first.cursor, cursor):
                break
    else:
        return False
    turn = made[start:]
    after = [*(event.cursor for event in turn[1:]), cursor]
    try:
        for event, goal in list(zip(turn, after, strict=True)) * RETRIES:
            reached = _choose_as(thread, advance(thread, cursor, event.value), goal, advance)
            if reached is None or not alike(reached, goal):
                return False
            cursor = reached
    except Unsupported:
        return False
    return True


def replay(
    graph: Graph, read: Event, sources: tuple[Write, ...], advance: Advance, alike: Alike
) -> Replay | None:
    """Its thread with the value of `sources`; None if what others have read depends on the read."""
    value = b"".join(source.data for source in sources)
    later = graph.among(graph.tips[read.thread].own & ~read.own)
    passed = [event for event in later if event.kind != FENCE]
    forwarded = any(each.event and each.event.thread == read.thread for each in sources)
    probes = [] if forwarded else _other_values(graph, read, sources)
    walks = []
    dependent = 0
    for each in (value, *probes):
        if (walk := _walk(read, each, passed, advance, alike)) is None:
            return None
        walks.append(walk)
        dependent |= _dependent(read, later, walk[0])
        if any(is_seen(event) for event in graph.among(dependent)):
            return None
    steps, end = walks[0]
    if any(not step.fits and step.event.own & graph.pending == read.bit for step in steps):
        return None
    return Replay(steps, end, dependent | read.bit)


def _dependent(read: Event, later: list[Event], steps: list[Step]) -> int:
    """The events that are different in `steps`, and those ordered after them or after the read."""
    changed, rewritten = read.bit, 0
    for step in steps:
        event = step.event
        differs = not step.fits or step.data != [write.data for write in event.writes]
        if step.value != event.value or (differs and not event.sources):
            changed |= event.bit
        elif differs:
            # What follows only the reading half of a read-modify-write need not wait for this.
            rewritten |= event.bit
            fenced = False
            for each in later[later.index(event) + 1 :] if event.writes else ():
                fenced |= each.kind == FENCE and bool(each.order & (STORES | RELEASE))
                if each.writes and (
                    fenced or each.order & RELEASE or {*each.cells} & {*event.cells}
                ):
                    rewritten |= each.bit
    return rewritten | sum(event.bit for event in later if event.ordered & changed)


def _other_values(graph: Graph, read: Event, sources: tuple[Write, ...]) -> list[bytes]:
    """Values that the place has held; if it has only ever held one, then any other."""
    parts = [source.data for source in sources]
    value = b"".join(parts)

    def held() -> Iterator[bytes]:
        for i, cell in enumerate(read.cells):
            for write in graph.history[cell]:
                yield b"".join([*parts[:i], write.data, *parts[i + 1 :]])

    others = [each for each in dict.fromkeys(held()) if each not in (value, read.value)]
    return others[:_PROBES] if others or value != read.value else [_flipped(value)]


def _choices(cursor: Cursor) -> list[bytes]:
    """What a thread chose between its last access and this one."""
    node, chosen = cursor.node, []
    while not cursor.step and node.parent is not None and isinstance(node.parent.end, Choice):
        chosen.append(node.via)
        node = node.parent
    return chosen[::-1]


def _choose_as(thread: int, cursor: Cursor, other: Cursor, advance: Advance) -> Cursor | None:
    """Where it gets to by the choices that led to `other`; None if it does not have them."""
    for choice in _choices(other):
        if not isinstance(cursor.node.end, Choice) or choice not in cursor.node.end.values:
            return None
        cursor = advance(thread, cursor, choice)
    return cursor


def _walk(
    read: Event, value: bytes, passed: list[Event], advance: Advance, alike: Alike
) -> tuple[list[Step], Cursor] | None:
    """None if with `value` the thread does not make accesses like those in `passed`."""
    steps = []
    rewritten: dict[Write, bytes] = {}
    try:
        cursor = advance(read.thread, read.cursor, value)
        for event in passed:
            reached = _choose_as(read.thread, cursor, event.cursor, advance)
            if reached is None or not alike(reached, event.cursor):
                return None
            cursor = reached
            value = b"".join([rewritten.get(w, w.data) for w in event.sources]) or event.value
            change, data, fits = cursor.node.access.change, [], True
            if change is not None and event.sources:
                results, was = change(value), b"".join(write.data for write in event.writes)
                fits = bool(results) == bool(was)
                if was:
                    data = split(results[0] if fits and was not in results else was, event.cells)
            elif event.writes:
                data = split(cursor.data(event.cells), event.cells)
            rewritten.update(zip(event.writes, data, strict=True))
            steps.append(Step(event, cursor, value, data, fits))
            cursor = advance(read.thread, cursor, value)
    except Unsupported:  # it went another way, with a value that perhaps no execution gives it
        return None
    return steps, cursor
