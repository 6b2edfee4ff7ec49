"""An execution in progress, and the moves that take it one event further.

Each move is a generator. It sets up one of its alternatives at a time, yields True to have the
search go on from there, and takes the alternative back when it is resumed. Which moves are made,
and in what order, is up to `_search` and `_sample`.

A read that would only take its thread round a polling loop is not made. A thread hangs if, with
the others finished or hanging too, the newest values would take it round.

A thread with a pending read (see `_late`) runs ahead only as far as its next store that others can
read. There it *pauses*, until the read gets its source or it is told to run on to the next store.
"""

import itertools
from collections.abc import Callable, Generator, Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple, TypeVar

from . import _late
from ._axioms import MODELS
from ._graph import Cursor, Event, Graph, Write, split
from ._layout import Piece
from ._ops import ACQUIRE, FENCE, FENCES, LOAD, LOADS, STORE, UPDATE
from ._program import Program
from ._source import Span, Stack, sites_between
from ._tree import Choice, Node, Raised, Redundant, Regrown, Returned, TooLong, Waiting

_T = TypeVar("_T")


class Failure(NamedTuple):
    """Valid only until the search goes on."""

    graph: Graph
    events: int  # the part of the graph that leads to it
    thread: int | None  # the thread that raised; None for a hang or for at_end
    error: BaseException | None  # None for a hang
    waiting: dict[int, tuple[Node, Waiting]]
    exchange: Mapping[int, int] = {}  # if twins fail the other way round: see `Twins.exchanges`

    def is_doubtful(self) -> bool:
        """Whether it is a hang in a loop that is not proved to wait."""
        return any(end.doubt for _, end in self.waiting.values())

    def nodes(self) -> list[Node]:
        """Its accesses, and those at which threads wait."""
        made = [event.cursor.node for event in self.graph.among(self.events) if event.kind != FENCE]
        return made + [node for node, _ in self.waiting.values()]


class RanTooLong(Exception):
    def __init__(self, thread: int, node: Node) -> None:
        self.thread, self.node = thread, node


@dataclass
class Counts:
    executions: int = 0  # in which every thread returned
    abandoned: int = 0  # that turned out to repeat others
    steps: int = 0


def sites_of(node: Node) -> tuple[Span, ...]:
    """Where a fence would run between the access before `node` and the one at it."""
    if node.sites is None:
        parent = node.parent
        between = node.end is None and not node.same_call
        node.sites = sites_between(parent.stack, node.stack) if parent and between else ()
    return node.sites


class Moves:
    def __init__(
        self,
        program: Program,
        memory: str,
        *,
        use_twins: bool = False,
        fences: Mapping[Span, int] | None = None,
        on_outcome: Callable[[tuple[Any, ...]], None] | None = None,
    ) -> None:
        self.counts = Counts()
        self.contested: set[tuple[int, Stack]] = set()  # where a thread's read was seen to race
        self.shorter_than: int | None = None  # if set, threads stop at this many causes
        self._program = program
        self._weak = memory == "weak"
        self._allows = MODELS[memory]
        self._use_twins = use_twins
        self._extra_fences = fences or {}
        self._on_outcome = on_outcome
        self._threads = range(len(program.names))
        self._found: list[Failure] = []
        # Reads, by `_position`, whose place was about to be written as a result of their own
        # thread's later stores, with nothing to order the two: those that can be late.
        self._overtaken: set[tuple[int, int]] = set()

    def _start(self) -> None:
        program = self._program
        roots = [program.root(thread) for thread in self._threads]
        while self._use_twins and (new := [t for t in self._threads if self._is_new(t, roots[t])]):
            program.twins.match(new[0], roots.__getitem__)
        self._twins = program.twins.of[:] if self._use_twins else [(t,) for t in self._threads]
        self._version = program.version
        self._graph = Graph(len(roots), program.initial, strong=not self._weak)
        self._cursors = [Cursor(root) for root in roots]
        self._paused = 0  # a bit for each thread
        self._raced = 0  # the reads whose place was about to be written, not as a result of them
        self._found.clear()
        for thread, cursor in enumerate(self._cursors):
            self._arrive(thread, cursor)

    def _is_new(self, thread: int, node: Node) -> bool:
        twins = self._program.twins
        return len(twins.of[thread]) > 1 and not twins.knows(node)

    def _ready(self) -> list[int]:
        cursors, paused = self._cursors, self._paused
        ready = [t for t in self._threads if cursors[t].node.end is None and not paused >> t & 1]
        if self.shorter_than is not None:
            tips = self._graph.tips
            return [t for t in ready if tips[t].causes.bit_count() + 1 < self.shorter_than]
        return ready

    def _choosing(self) -> int | None:
        """A thread that is at a `Choice`."""
        for thread, cursor in enumerate(self._cursors):
            if type(cursor.node.end) is Choice and not self._paused >> thread & 1:
                return thread
        return None

    def _piece(self, cursor: Cursor) -> Piece:
        return self._program.layout.pieces(cursor.node)[cursor.step]

    def _position(self, thread: int) -> tuple[int, int]:
        """Names the next event of `thread`, whatever the other threads do first."""
        return thread, self._graph.tips[thread].own.bit_count() + 1

    def _arranged(self, choices: Iterable[_T]) -> Iterable[tuple[int, _T]]:
        """The order in which to try the writes of a place, which come newest first; with ages."""
        return enumerate(choices)

    # Ordinary moves.

    def _choose(self, thread: int) -> Iterator[bool]:
        """It takes each way out of its `Choice`."""
        cursor, length = self._cursors[thread], len(self._graph.events)
        assert isinstance(cursor.node.end, Choice)
        for _, value in self._arranged(cursor.node.end.values):
            if self._arrive(thread, self._advance(thread, cursor, value, running=True)):
                yield True
            self._cursors[thread] = cursor
            self._graph.truncate(length)

    def _store(
        self, thread: int, wanted: Callable[[tuple[Write, ...]], bool] | None = None
    ) -> Iterator[bool]:
        """Its store takes each `wanted` place in the order of writes."""
        graph, cursor = self._graph, self._cursors[thread]
        cells = self._piece(cursor)
        order, data = cursor.node.access.order, cursor.data(cells)
        for age, places in self._arranged(graph.places(graph.view(thread, cursor), cells)):
            if wanted is None or wanted(places):
                event = graph.access(thread, cursor, order, cells, (), data, places)
                yield from self._commit(event, not age)

    def _read(
        self, thread: int, wanted: Callable[[tuple[Write, ...]], bool] | None = None
    ) -> Generator[bool, None, bool]:
        """It reads each `wanted` source. Returns whether it could go on with the newest."""
        graph, cursor = self._graph, self._cursors[thread]
        access, cells = cursor.node.access, self._piece(cursor)
        change, plain = access.change, ((access.order, None),)
        took_newest = False
        for age, sources in self._arranged(graph.sources(graph.view(thread, cursor), cells)):
            if wanted is not None and not wanted(sources):
                continue
            if graph.pending and graph.held_back(thread, sources):
                continue
            for order, data in self._results(thread, sources, age) if change else plain:
                event = graph.access(thread, cursor, order, cells, sources, data, sources)
                went_on = yield from self._commit(event, not age)
                took_newest |= went_on and not age
        return took_newest

    def _results(
        self, thread: int, sources: tuple[Write, ...], age: int
    ) -> list[tuple[int, bytes | None]]:
        """The order and the data with which its read-modify-write can follow `sources`."""
        graph, cursor = self._graph, self._cursors[thread]
        access, value = cursor.node.access, b"".join([source.data for source in sources])
        assert access.change is not None
        written = access.change(value)
        fails = not written
        if graph.pending & graph.tips[thread].own and _late.may_fail(access, value):
            # A pending read may decide which it does.
            fails = fails or not self._would_retry_for_ever(thread)
            written = written or (value,)
        if age and not graph.can_follow(self._piece(cursor), sources):
            written = ()
        results: list[tuple[int, bytes | None]]
        results = [(access.order, data) for _, data in self._arranged(written)]
        return results + [(access.change.failure_order, None)] * fails

    def _would_retry_for_ever(self, thread: int) -> bool:
        graph, cursor = self._graph, self._cursors[thread]
        if not _late.retries(graph, thread, cursor, self._advance, self._alike):
            return False
        self._program.waits.note_retries(cursor.node.stack, _late.RETRIES)
        return True

    def _commit(self, event: Event, newest: bool) -> Generator[bool, None, bool]:
        """Search on from the event just added, if that is allowed and useful; then take it back."""
        graph, thread, cursor = self._graph, event.thread, event.cursor
        useful = newest or self._allows(graph, event)
        if useful and graph.pending & event.own and _late.strands(graph, event):
            self._overtaken.add((thread, event.own.bit_count()))  # it has to be late too
            useful = False
        if useful:
            after = self._advance(thread, cursor, event.value, running=True)
            useful = not (event.value and isinstance(after.node.end, Waiting | Redundant))
            useful = useful or self._leaves_trace(event)
        if useful:
            paused = self._paused
            if event.kind == UPDATE and event.writes and self._weak:
                if _late.may_fail(cursor.node.access, event.value):
                    graph.may_have_failed(event)
            if graph.pending & event.own and event.writes and not event.ordered & graph.pending:
                self._cursors[thread] = after
                self._paused |= 1 << thread
            else:
                useful = self._arrive(thread, after)
            if useful:
                yield True
            self._cursors[thread], self._paused = cursor, paused
        graph.truncate(event.id)
        return useful

    @staticmethod
    def _leaves_trace(event: Event) -> bool:
        return any(w.data != s.data for w, s in zip(event.writes, event.sources, strict=False))

    def _advance(self, thread: int, cursor: Cursor, value: bytes, running: bool = False) -> Cursor:
        program = self._program
        node, step, got = cursor
        got += value
        if node.end is None and step + 1 < len(program.layout.pieces(node)):
            return Cursor(node, step + 1, got)
        contents = self._graph.contents if running else None
        child = program.child(thread, node, got, contents)
        if len(self._twins[thread]) > 1 and not program.twins.knows(child):
            parents = node.twins[1]
            program.twins.match(
                thread,
                lambda t: child if t == thread else program.child(t, parents[t], got, contents),
            )
        if program.version != self._version:
            raise Regrown
        return Cursor(child)

    def _arrive(self, thread: int, cursor: Cursor) -> bool:
        """Take a thread up to its next access. False if it runs ahead, and no store can follow."""
        graph, node = self._graph, cursor.node
        self._cursors[thread] = cursor
        if not cursor.step and (node.fences or self._extra_fences):
            self._pass_fences(thread, node)
        tip = graph.tips[thread]
        if graph.pending & tip.own and not isinstance(node.end, Choice):
            before = tip.before_stores | (node.access.kind != STORE and tip.before_loads)
            if node.end is not None or before & graph.pending:
                return False
        if node.end is not None:
            self._note_end(thread)
            return True
        cells = self._piece(cursor)
        if node.access.kind != LOAD:
            reads = 0
            for cell in cells:
                reads |= graph.readers[cell]
            if not self._weak:
                self._raced |= reads & ~tip.causes
            elif reads := reads & (
                graph.unsure | ~graph.before_write(tip, node.access.order, cells)
            ):
                self._raced |= reads
                for read in graph.among(reads & graph.closure(tip.causes)):
                    self._overtaken.add((read.thread, read.own.bit_count()))
        return True

    def _note_end(self, thread: int) -> None:
        graph, node = self._graph, self._cursors[thread].node
        if graph.pending:  # this may not be an execution at all
            return
        if isinstance(node.end, Raised):
            causes = graph.closure(graph.tips[thread].causes)
            self._found.append(Failure(graph, causes, thread, node.end.error, {}))
        elif isinstance(node.end, TooLong) and self.shorter_than is None:
            raise RanTooLong(thread, node)

    def _extra_orders(self, node: Node) -> list[int]:
        extra = self._extra_fences
        return [extra[site] for site in sites_of(node) if site in extra] if extra else []

    def _pass_fences(self, thread: int, node: Node) -> None:
        orders = self._extra_orders(node)
        # Which of two adjacent fences runs first is not known, so take the weaker way round.
        for order in orders:
            if order not in (ACQUIRE, LOADS):
                self._graph.fence(thread, order)
        for fence in node.fences:
            self._graph.fence(thread, FENCES[fence[0]]).fence = fence
        for order in orders:
            if order in (ACQUIRE, LOADS):
                self._graph.fence(thread, order)

    # Late reads.

    def _leave_pending(self, thread: int) -> Iterator[bool]:
        """Its read is left without a source, and it runs ahead with the newest value."""
        graph, cursor = self._graph, self._cursors[thread]
        access, cells = cursor.node.access, self._piece(cursor)
        if not self._weak or access.order & ACQUIRE or access.block < 0:
            return
        if access.change is not None and self._would_retry_for_ever(thread):
            return
        value = self._expected(thread, cells)
        shapes = [(access.order, access.change is not None)]
        if access.change is not None and _late.may_fail(access, value):
            shapes.append((access.change.failure_order & ~ACQUIRE, False))
        for order, writes in shapes:
            event = graph.late_read(thread, cursor, order, cells, writes)
            event.value = value
            yield from self._commit(event, newest=True)

    def _expected(self, thread: int, cells: Piece) -> bytes:
        """The newest value; or what the thread's own pending read-modify-write should write."""
        graph = self._graph
        tip, parts = graph.tips[thread], []
        for cell in cells:
            part = graph.newest((cell,))
            for own in graph.among(graph.accesses[cell] & tip.stores)[-1:]:
                change = own.cursor.node.access.change
                if own.bit & graph.pending and change is not None:
                    results = change(own.value) or (own.value,)
                    part = split(results[0], own.cells)[own.cells.index(cell)]
            parts.append(part)
        return b"".join(parts)

    def _run_on(self, thread: int) -> Iterator[bool]:
        """A paused thread sets out for its next store."""
        length = len(self._graph.events)
        self._paused ^= 1 << thread
        if self._arrive(thread, self._cursors[thread]):
            yield True
        self._paused ^= 1 << thread
        self._graph.truncate(length)

    def _resolvable(self) -> list[Event]:
        """The pending reads of the paused threads whose last store has been put to use."""
        graph = self._graph
        reads = graph.among(graph.pending)
        return [
            r for r in reads if self._paused >> r.thread & 1 and _late.is_seen(graph.tips[r.thread])
        ]

    def _resolve(
        self, read: Event, wanted: Callable[[tuple[Write, ...]], bool] | None = None
    ) -> Iterator[bool]:
        """A pending read reads each `wanted` source."""
        graph, change = self._graph, read.cursor.node.access.change
        for sources in list(graph.sources(read, read.cells)):
            if wanted is not None and not wanted(sources):
                continue
            if graph.held_back(read.thread, sources) or not _late.is_coherent(graph, read, sources):
                continue
            results = change(b"".join([source.data for source in sources])) if change else ()
            if bool(results) != _late.will_write(read):
                continue
            if results and not graph.can_follow(read.cells, sources):
                continue
            replay = _late.replay(graph, read, sources, self._advance, self._alike)
            if replay is not None:
                for data in results or (None,):
                    with graph.resolved(read, sources, data) as assign:
                        if self._allows(graph, read):
                            yield from self._go_on(read.thread, replay, assign)

    def _alike(self, one: Cursor, other: Cursor) -> bool:
        def shape(cursor: Cursor) -> tuple[Any, ...]:
            node = cursor.node
            fences = [name for name, _ in node.fences], self._extra_orders(node)
            return node.access.kind, node.access.order, fences, cursor.step, self._piece(cursor)

        return one.node.end is None and shape(one) == shape(other)

    def _go_on(
        self, thread: int, replay: _late.Replay, assign: Callable[[object, str, Any], None]
    ) -> Iterator[bool]:
        """Bring the events after a resolved read up to date, and search on."""
        graph, cursor = self._graph, self._cursors[thread]
        for event, at, value, data, _ in replay.steps:
            assign(event, "cursor", at)
            assign(event, "value", value)
            for write, part in zip(event.writes, data, strict=True):
                assign(write, "data", part)
        for event in graph.among(replay.dependent):
            assign(event, "time", graph.clock)
        self._cursors[thread] = replay.end
        if not graph.pending & graph.tips[thread].own:
            assign(self, "_paused", self._paused ^ 1 << thread)
            self._arrive(thread, replay.end)
            for other in self._threads:
                if other != thread:
                    self._note_end(other)
        yield True
        self._cursors[thread] = cursor

    # The end of an execution.

    def _conclude(self) -> None:
        """No thread can take a step: all have returned, or it is a hang, or a dead end."""
        graph = self._graph
        waiting = None if graph.pending else self._waiting()
        if waiting is None:
            self.counts.abandoned += 1
        elif waiting:
            self._found.append(Failure(graph, (1 << len(graph.events)) - 1, None, None, waiting))
        else:
            self.counts.executions += 1
            if self._program.has_end or self._on_outcome is not None:
                self._finish()

    def _finish(self) -> None:
        program, graph = self._program, self._graph
        leaves = [cursor.node for cursor in self._cursors]
        for exchange in program.twins.exchanges(leaves) if self._use_twins else [{}]:
            taken = tuple(
                leaves[exchange[t]].twins[1][t] if t in exchange else leaves[t]
                for t in self._threads
            )
            results = [leaf.end.value for leaf in taken if isinstance(leaf.end, Returned)]
            if program.has_end:
                program.tick()
                end = program.finish(taken, graph.contents)
                if isinstance(end, Raised):
                    everything = (1 << len(graph.events)) - 1
                    self._found.append(Failure(graph, everything, None, end.error, {}, exchange))
                    return
                results.append(end.value)
            if self._on_outcome is not None:
                self._on_outcome(tuple(results))

    def _waiting(self) -> dict[int, tuple[Node, Waiting]] | None:
        """The waits of the threads that have not returned; None unless all of those are stuck."""
        waiting = {}
        for thread, cursor in enumerate(self._cursors):
            if not isinstance(cursor.node.end, Returned):
                if (stuck := self._stuck(thread, cursor)) is None:
                    return None
                waiting[thread] = stuck
        pairs = itertools.permutations([end for _, end in waiting.values()], 2)
        return None if any(one.may_end(other) for one, other in pairs) else waiting

    def _stuck(self, thread: int, cursor: Cursor) -> tuple[Node, Waiting] | None:
        """The wait that `thread` is in, if even the newest values do not end it."""
        node, graph = cursor.node, self._graph
        end = node.end
        if end is None and node.access.kind != STORE:
            newest = graph.newest(self._piece(cursor))
            if node.access.change and any(new != newest for new in node.access.change(newest)):
                return None  # others can tell that it went on
            end = self._advance(thread, cursor, newest, running=True).node.end
        if not isinstance(end, Waiting):
            return None
        for access, value in end.reads:
            if graph.contents(access.block)[access.start : access.end] != value:
                return None
        return node, end
