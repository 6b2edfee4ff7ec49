"""Tells a failing execution as a table, with a column for each thread."""

import itertools
import linecache
import os
import struct
import traceback
from collections.abc import Iterator
from dataclasses import dataclass, field

from ._errors import Fix
from ._graph import Event, Graph
from ._late import is_seen
from ._moves import Failure
from ._ops import FENCE, LOAD, OPAQUE, ORDERS, STORE, Access, word_of
from ._program import Program
from ._source import Stack, is_user_file, shown, span_at
from ._tree import Node, Waiting

_ORDER_NAMES = {order: name for name, order in ORDERS.items()}
_MAX_BYTES = 8
_COLUMN = 24


@dataclass
class _Row:
    thread: int
    text: str
    place: tuple[str, int] | None
    number: int | None = None
    notes: list[str] = field(default_factory=list)


def _should_follow(graph: Graph, events: list[Event]) -> dict[Event, set[Event]]:
    """For each write, the accesses that came before it as far as its cells are concerned."""
    earlier: dict[Event, set[Event]] = {event: set() for event in events}
    for writes in graph.history.values():
        so_far: set[Event] = set()
        for write in writes:
            if write.event in earlier:
                earlier[write.event] |= so_far - {write.event}
                so_far.add(write.event)
            so_far.update(reader for reader in write.readers if reader in earlier)
    return earlier


def timeline(graph: Graph, events: list[Event]) -> list[Event]:
    """An order in which to tell the events: an interleaving, but where none can explain them."""
    if any(event.bit & graph.late for event in events):
        return sorted(events, key=lambda event: event.time)
    earlier = _should_follow(graph, events)
    left = list(events)
    told: list[Event] = []

    def in_cycle(start: Event) -> bool:
        reached: set[Event] = set()
        todo = list(earlier[start])
        while todo:
            if (event := todo.pop()) not in reached and event in left:
                reached.add(event)
                todo += earlier[event]
                todo += [each for each in left if each.bit & event.causes]
        return start in reached

    while left:
        untold = sum(event.bit for event in left)
        ready = [event for event in left if event.causes & untold == event.bit]
        ready.sort(key=lambda event: not told or event.thread != told[-1].thread)
        explained = (event for event in ready if earlier[event].isdisjoint(left))
        chosen = next(itertools.chain(explained, filter(in_cycle, ready), ready))
        left.remove(chosen)
        told.append(chosen)
    return told


def _anomalies(graph: Graph, told: list[Event]) -> Iterator[tuple[Event, Event]]:
    """Each access that comes, in its cell, before a write that was told earlier; and that write."""
    rank = {event: i for i, event in enumerate(told)}
    for event in told:
        for cell, write in zip(event.cells, event.writes or event.sources, strict=True):
            later = graph.history[cell][graph.history[cell].index(write) + 1 :]
            missed = [w.event for w in later if w.event in rank and rank[w.event] < rank[event]]
            if missed and cell.block >= 0:
                yield event, missed[-1]
                break


def _overtakers(told: list[Event]) -> Iterator[tuple[Event, Event]]:
    """Each late read, and the first store after it in its thread that others saw before it."""
    for rank, read in enumerate(told):
        for store in told[:rank]:
            if store.own & read.bit and is_seen(store):
                yield read, store
                break


def _torn(graph: Graph, told: list[Event]) -> Iterator[tuple[Event, Event]]:
    """Each read that saw a part of one write, and in another part what came before that write."""
    reads: dict[Node, list[Event]] = {}
    for event in told:
        if event.kind != FENCE and event.sources:
            reads.setdefault(event.cursor.node, []).append(event)

    def missed(pieces: list[Event], node: Node) -> bool:
        for piece in pieces:
            for cell, source in zip(piece.cells, piece.sources, strict=True):
                history = graph.history[cell]
                seen = (
                    w.event.cursor.node for w in history[: history.index(source) + 1] if w.event
                )
                if node.access.start <= cell.start < node.access.end and node not in seen:
                    return True
        return False

    for pieces in reads.values():
        writes = (w.event for piece in pieces for w in piece.sources if w.event is not None)
        if write := next((w for w in writes if missed(pieces, w.cursor.node)), None):
            yield pieces[-1], write


def _value(data: bytes, code: str) -> str:
    if code and len(data) == struct.calcsize(code):
        return repr(struct.unpack(code, data)[0])
    head, more = data[:_MAX_BYTES], "..." * (len(data) > _MAX_BYTES)
    printable = head.isascii() and head.decode().isprintable()
    return f"{head!r}{more}" if printable else f"<{head.hex(' ', -4)}{more}>"


def _fix(fix: Fix) -> str:
    where = "split the statement, with {} just" if fix.splits else "{}"
    before = f"`{fix.before}`" if fix.before else "the access"
    return f"  {shown(fix.file, fix.line)}: {where.format(fix.fence)} before {before}"


def _place(stack: Stack) -> tuple[str, int] | None:
    return (stack[-1][0].co_filename, span_at(*stack[-1]).line) if stack else None


def _raised_at(error: BaseException) -> tuple[str, int] | None:
    places = [(f.f_code.co_filename, line) for f, line in traceback.walk_tb(error.__traceback__)]
    return next((place for place in reversed(places) if is_user_file(place[0])), None)


class Report:
    """A snapshot of a failure."""

    def __init__(self, program: Program, failure: Failure) -> None:
        self._program = program
        self.error = failure.error
        graph = failure.graph
        self.length = failure.events.bit_count()
        self.nodes = failure.nodes()
        told = timeline(graph, graph.among(failure.events))
        anomalies = list(_anomalies(graph, told))
        late = [pair for pair in _overtakers(told) if pair[0].bit & graph.late]
        writers = {read: next((w.event for w in read.sources if w.event), None) for read, _ in late}
        marked = set(itertools.chain(*anomalies, *late, filter(None, writers.values())))
        rows = self._tell(told, marked)
        for read, store in late:
            here, note = rows[read], f"LATE: comes before {rows[store].number} in the code"
            if (write := writers[read]) is not None:
                note += f", but saw the write at {rows[write].number}"
                rows[write].notes.append(
                    f"overwrites what the read at {here.number} was meant to see"
                )
            here.notes.append(note)
        for event, write in anomalies:
            here, there = rows[event], rows[write]
            if event.writes:
                here.notes.append(f"OUT OF ORDER: the write at {there.number} lands on top of it")
            else:
                here.notes.append(f"STALE: missed the write at {there.number}")
                there.notes.append(f"missed by the read at {here.number}")
        if not anomalies and not late:
            for event, write in _torn(graph, told):
                access = write.cursor.node.access
                whole = self._name(access.block, access.start, access.end)
                rows[event].notes.append(
                    f"TORN: saw only part of the write of {whole} at {rows[write].number}"
                )
        self._rows = sorted(
            {id(row): row for row in rows.values()}.values(), key=lambda r: r.number or 0
        )
        takers = {giver: taker for taker, giver in failure.exchange.items()}
        for row in self._rows:
            row.thread = takers.get(row.thread, row.thread)

        if failure.error is None:
            hung = [self._hang(thread, *wait) for thread, wait in failure.waiting.items()]
            self._rows += hung
            who = " and ".join(program.names[row.thread] for row in hung)
            self._headline = f"hang: {who} can never go on"
        else:
            error = "".join(traceback.format_exception_only(failure.error)).strip()
            who = "at_end" if failure.thread is None else program.names[failure.thread]
            self._headline = f"{who} raised {error}"
            if failure.thread is not None:
                text = f"raise {type(failure.error).__name__}"
                self._rows.append(_Row(failure.thread, text, _raised_at(failure.error)))

    def _tell(self, told: list[Event], marked: set[Event]) -> dict[Event, _Row]:
        """A row for each event, but one for all successive pieces of a slice if none is marked."""
        groups: list[list[Event]] = []
        for event in told:
            last = groups[-1][-1] if groups else None
            if event.kind != FENCE and event.cursor.step and last is event.previous:
                if last and last.kind != FENCE and marked.isdisjoint((last, event)):
                    if last.cursor.step + 1 == event.cursor.step:
                        groups[-1].append(event)
                        continue
            if event.kind != FENCE or event.fence is not None:
                groups.append([event])
        rows = {}
        for number, group in enumerate(groups, 1):
            first = group[0]
            if first.fence is not None:
                name, stack = first.fence
                text = f"fence({name})" if name in ORDERS else f"{name}()"
            else:
                text, stack = self._describe(group), first.cursor.node.stack
            rows.update(dict.fromkeys(group, _Row(first.thread, text, _place(stack), number)))
        return rows

    def _name(self, block: int, start: int, end: int) -> str:
        if block < 0:
            block, start = word_of(block)
            end = start + 1
        index = start if end == start + 1 else f"{start}:{end}"
        return f"{self._program.block_names[block]}[{index}]"

    def _describe(self, group: list[Event]) -> str:
        first = group[0]
        access: Access = first.cursor.node.access
        name = self._name(access.block, first.cells[0].start, group[-1].cells[-1].end)
        if access.block < 0:
            return f"{access.verb} {name}"
        if access.code == OPAQUE:
            fails = ", fails" * (access.kind != LOAD and not first.writes)
            return f"{access.verb} {self._program.block_names[access.block]}{fails}"
        read = _value(b"".join(event.value for event in group), access.code)
        written = _value(b"".join(w.data for event in group for w in event.writes), access.code)
        if access.kind == STORE:
            text = f"{access.verb or 'write'} {name} = {written}"
        elif access.kind == LOAD:
            text = f"{access.verb or 'read'} {name}: {read}"
        else:
            text = f"{access.verb} {name}: {read}" + (
                f" -> {written}" if first.writes else ", fails"
            )
        return f"{text} ({_ORDER_NAMES[access.order]})" if access.order else text

    def _hang(self, thread: int, node: Node, waiting: Waiting) -> _Row:
        access = waiting.reads[-1][0]
        if access.block < 0 and access.kind == LOAD:
            return _Row(thread, "sleep for ever: no wake-up comes", _place(node.stack))
        if access.code == OPAQUE:
            name = self._program.block_names[access.block]
            return _Row(thread, f"wait for ever: {access.verb} {name}", _place(node.stack))
        seen = {
            self._name(each.block, each.start, each.end): _value(value, each.code)
            for each, value in waiting.reads
            if each.block >= 0 and each.code != OPAQUE
        }
        note = ", ".join(f"{name} stays {value}" for name, value in seen.items())
        return _Row(thread, "wait for ever", _place(node.stack), notes=[note])

    def _table(self) -> Iterator[str]:
        names = self._program.names
        widths = [
            max([len(name), *(len(row.text) for row in self._rows if row.thread == thread)]) + 3
            for thread, name in enumerate(names)
        ]
        # A row belongs to one thread, so a long one may run on under the next heading.
        widths = [
            max(min(w, _COLUMN), len(name) + 3) for w, name in zip(widths, names, strict=True)
        ]
        edges = list(itertools.accumulate(widths, initial=5))
        sources = max([edges[-1], *(edges[row.thread] + len(row.text) + 3 for row in self._rows)])
        yield " " * 5 + "".join(map(str.ljust, names, widths))
        yield " " * 5 + "".join(("-" * (width - 3)).ljust(width) for width in widths)
        for row in self._rows:
            line = f"{row.number or '':>3}".ljust(edges[row.thread]) + row.text
            if row.place is not None:
                file, number = row.place
                source = linecache.getline(file, number).strip()
                line = f"{line.ljust(sources)}{os.path.basename(file)}:{number}  {source}"
            yield line
            for note in row.notes:
                yield f"{' ' * edges[row.thread]}^ {note}"

    def text(self, memory: str, fixes: tuple[Fix, ...], advice: str) -> str:
        lines = [
            self._headline,
            "",
            f'The shortest failing execution found, with memory="{memory}":',
            "",
            *self._table(),
            "",
            advice,
            *map(_fix, fixes),
        ]
        return "\n".join(line.rstrip() for line in lines).rstrip()
