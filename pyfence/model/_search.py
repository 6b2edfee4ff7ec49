"""Depth-first enumeration of a program's executions.

Interleavings are not enumerated; graphs are. At each point one thread is picked by a fixed rule.
A store takes each place that it can have in its cell's history. A read reads each write that it
can see, or is *put off*: it will then read a write that does not exist yet. These cases exclude
each other, so each graph is built exactly once, and nothing need be remembered.

Putting a read off is pointless unless such a write comes. If one can, then it also comes when the
read takes the newest value at once, because that is consistent with whatever the other threads do
without it. So a read is put off only if, in the branches already searched, a thread that was not
ordered after it was about to write its cell; or if it could not take the newest value.

If that write was a result of the reading thread's later stores, there is a third case: the read is
left pending (see `_late`). A graph with such a cycle may be built once for each thread that can
break it. A pending read reads each write that comes, or is put off in the same way. Its thread runs
further ahead only when nothing else can move; or else not at all, until the read has its source.

Twins (see `_twins`) that have so far read the same writes and written nothing are interchangeable.
Of the ways in which they can go on, only those are searched in which the lower one reads no later,
and no older a write, than the higher one, and stores before it.
"""

import contextlib
import functools
from collections.abc import Callable, Generator, Iterator, Mapping
from typing import Any, Literal

from . import _late
from ._graph import Event, Write
from ._moves import Failure, Moves
from ._ops import FENCE, LOAD, STORE
from ._program import Program
from ._source import Span
from ._tree import Regrown

_TICK = 512  # steps between two looks at the clock

Wanted = Callable[[tuple[Write, ...]], bool]


class OutOfSteps(Exception):
    pass


def newer(time: int, sources: tuple[Write, ...]) -> bool:
    return any(write.event is not None and write.event.time > time for write in sources)


class Search(Moves):
    def __init__(
        self,
        program: Program,
        memory: str,
        *,
        prune: bool = True,
        fences: Mapping[Span, int] | None = None,
        on_outcome: Callable[[tuple[Any, ...]], None] | None = None,
        max_steps: float = float("inf"),
        max_executions: float = float("inf"),
    ) -> None:
        super().__init__(program, memory, use_twins=prune, fences=fences, on_outcome=on_outcome)
        self._max_steps, self._max_executions = max_steps, max_executions
        self._branches = self._pruned if prune else self._unpruned

    def failures(self) -> Iterator[Failure]:
        """Search, pausing at each failure."""
        return filter(None, self.stretches())

    def stretches(self) -> Iterator[Failure | None]:
        """The same, but pausing every few hundred steps too."""
        while True:
            with contextlib.suppress(Regrown):
                yield from self._from_the_start()
                self._program.audit()
                return

    def _start(self) -> None:
        self.counts.executions = self.counts.abandoned = 0
        # The time at which a read, by `_position`, was last put off.
        self._put_off: dict[tuple[int, int], int] = {}
        # For a paused thread that is to run no further ahead, its pending reads at that time.
        self._stays: dict[int, int] = {}
        super()._start()
        self._has_twins = any(len(twins) > 1 for twins in self._twins)

    def _from_the_start(self) -> Iterator[Failure | None]:
        program, counts = self._program, self.counts
        self._start()
        stack = [self._branches()]
        while stack or self._found:
            if self._found:
                found, self._found = self._found, []
                yield from found
            elif next(stack[-1], False):
                stack.append(self._branches())
                counts.steps += 1
                if counts.steps > self._max_steps:
                    raise OutOfSteps
                if not counts.steps % _TICK and not self._found:
                    program.tick()
                    yield None
                    if program.version != self._version:
                        raise Regrown
            else:
                stack.pop()
                if counts.executions + counts.abandoned > self._max_executions and not self._found:
                    raise OutOfSteps

    def _pruned(self) -> Iterator[bool]:
        graph, cursors = self._graph, self._cursors
        if (chooser := self._choosing()) is not None:
            yield from self._choose(chooser)
            return
        ready = self._ready()
        if self._has_twins:
            ready.sort(key=self._urgency)
        else:
            for thread in ready:
                if cursors[thread].node.access.kind == STORE:
                    yield from self._store(thread)
                    return
        outer = self._put_off
        put_off = self._put_off = outer.copy()
        if graph.pending:
            for read in self._resolvable():
                position = read.thread, read.own.bit_count()
                yield from self._resolve(read, self._closes_cycle(read, put_off[position]))
                put_off[position] = graph.clock
        first_turns = []
        for thread in ready:
            wanted = self._as_twin(thread) if self._has_twins else None
            if cursors[thread].node.access.kind == STORE:
                yield from self._store(thread, wanted or None)
                break
            if wanted is False:
                continue
            position = self._position(thread)
            if position not in put_off:
                self._overtaken.discard(position)
                first_turns.append((position, put_off.copy()))
            if not (yield from self._turn(thread, ready, put_off.get(position), wanted)):
                break
            put_off[position] = graph.clock
        else:
            yield from self._when_all_wait()
        for position, self._put_off in reversed(first_turns):
            if position in self._overtaken:
                self._put_off[position] = graph.clock
                yield from self._leave_pending(position[0])
        self._put_off = outer

    def _turn(
        self, thread: int, ready: list[int], put_off: int | None, wanted: Wanted | None
    ) -> Generator[bool, None, bool]:
        """Search the sources that a read has now. Returns whether it is worth putting off."""
        graph = self._graph
        if put_off is not None:
            new, other = functools.partial(newer, put_off), wanted
            wanted = new if other is None else lambda sources: new(sources) and other(sources)
        bit = 1 << len(graph.events)
        self._raced &= bit - 1
        took_newest = yield from self._read(thread, wanted)
        if graph.pending and _late.unsettled(graph, self._piece(self._cursors[thread])):
            self._overtaken.add(self._position(thread))
            return True
        if self._raced & bit:
            self.contested.add((thread, self._cursors[thread].node.stack))
            return True
        return not took_newest or self._contended(thread, ready)

    def _contended(self, thread: int, ready: list[int]) -> bool:
        """Whether another thread is about to modify what `thread` is about to read."""
        access = self._cursors[thread].node.access
        others = (self._cursors[other].node.access for other in ready if other != thread)
        return any(other.kind != LOAD and other.overlaps(access) for other in others)

    # Late reads.

    def _when_all_wait(self) -> Iterator[bool]:
        graph, outer = self._graph, self._stays
        if graph.pending:
            stays = self._stays = outer.copy()
            for thread in self._threads:
                own = graph.pending & graph.tips[thread].own
                if self._paused >> thread & 1 and stays.get(thread) != own:
                    yield from self._run_on(thread)
                    stays[thread] = own
            self._stays = outer
        self._conclude()

    def _closes_cycle(self, read: Event, put_off: int) -> Wanted:
        """The sources that a pending read could not have had by being put off."""
        graph = self._graph

        def wanted(sources: tuple[Write, ...]) -> bool:
            if not newer(put_off, sources):
                return False
            causes = 0
            for source in sources:
                causes |= source.event.causes if source.event else 0
            return bool(graph.closure(causes) & graph.pending)

        return wanted

    # Twins.

    def _is_fresh(self, thread: int) -> bool:
        tip = self._graph.tips[thread]
        return len(self._twins[thread]) > 1 and not (tip.stores or tip.own & self._graph.late)

    def _urgency(self, thread: int) -> tuple[int, int]:
        """Twins keep in step until they have written; otherwise stores come before reads."""
        stores = self._cursors[thread].node.access.kind == STORE
        if not self._is_fresh(thread):
            return (2 if stores else 3), 0
        if stores and any(self._leaders(thread)):
            return 0, 0
        return 1, self._graph.tips[thread].own.bit_count()

    def _leaders(self, thread: int) -> Iterator[Event | None]:
        """For each lower twin that began as this one has, its next event, if it has made it."""
        graph = self._graph
        mine = [event.sources for event in graph.among(graph.tips[thread].own)]
        for twin in self._twins[thread]:
            if twin == thread:
                return
            events = graph.among(graph.tips[twin].own)
            start = events[: len(mine)]
            if [event.sources for event in start] != mine:
                continue
            if start and (start[-1].stores or start[-1].own & graph.late):
                continue
            made = events[len(mine)] if len(events) > len(mine) else None
            if made is None or made.kind != FENCE:
                node = (made.cursor if made else self._cursors[twin]).node
                if node.twins[1].get(thread) is self._cursors[thread].node:  # it chose alike too
                    yield made

    def _as_twin(self, thread: int) -> Wanted | Literal[False] | None:
        """Which sources or places its next access may have: some, none, or all."""
        leaders = list(self._leaders(thread)) if self._is_fresh(thread) else []
        if None in leaders:
            return False
        graph = self._graph
        made = [leader for leader in leaders if leader and not leader.bit & graph.late]
        if not made:
            return None
        leader = made[-1]
        put_off = self._put_off.get((leader.thread, leader.own.bit_count()))

        def ranks(writes: tuple[Write, ...]) -> list[int]:
            return [graph.history[c].index(w) for c, w in zip(leader.cells, writes, strict=True)]

        def wanted(choice: tuple[Write, ...]) -> bool:
            if leader.kind == STORE:
                return ranks(choice) >= ranks(leader.writes)
            if newer(leader.time - 1, choice):
                return True
            if put_off is not None and not newer(put_off, choice):
                return False
            return ranks(choice) <= ranks(leader.sources)

        return wanted

    def _unpruned(self) -> Iterator[bool]:
        if (chooser := self._choosing()) is not None:
            yield from self._choose(chooser)
            return
        steps = self.counts.steps
        for thread in self._ready():
            if self._cursors[thread].node.access.kind == STORE:
                yield from self._store(thread)
            else:
                yield from self._read(thread)
        # A thread can hang on the newest values although an older one would have let it go on.
        if steps == self.counts.steps or (not self._graph.pending and self._waiting()):
            self._conclude()
        for thread in self._ready():
            if self._cursors[thread].node.access.kind != STORE:
                yield from self._leave_pending(thread)
        for read in self._resolvable():
            yield from self._resolve(read)
        for thread in self._threads:
            if self._paused >> thread & 1:
                yield from self._run_on(thread)
