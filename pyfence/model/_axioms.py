"""What each memory model forbids, beyond the coherence that the graph keeps by itself.

Each function is asked about the newest event of a graph that was allowed without it, or about a
late read that has just been given its source. A newest event that reads or follows only the newest
writes closes no cycle, and is not asked about.
"""

from collections.abc import Callable

from ._graph import Event, Graph
from ._ops import FENCE, STORE, TOTAL


def _overwriters(graph: Graph, event: Event) -> int:
    """The writes that come directly after what `event` wrote or read."""
    found = 0
    for cell, write in zip(event.cells, event.writes or event.sources, strict=True):
        writes = graph.history[cell]
        if write is not writes[-1]:
            successor = writes[writes.index(write) + 1].event
            assert successor is not None
            found |= successor.bit
    return found


def _acyclic(graph: Graph, start: Event, buffered: bool) -> bool:
    """Whether no path of program order and communication leads from `start` back to it."""
    # With store buffers, a store may be passed by all but stores, locked operations and mb.
    passing = graph.loads | graph.fences & ~graph.total
    reached = todo = _overwriters(graph, start)
    while todo and not reached & start.bit:
        event = graph.events[todo.bit_length() - 1]
        own = graph.tips[event.thread].own
        onward = own & ~event.own
        if event.kind != FENCE and event.cursor.node.access.tears:  # a copy goes in any order
            for piece in graph.among(onward):
                if piece.kind == FENCE or piece.start is not event.start:
                    break
                onward ^= piece.bit
        for write in event.writes:
            onward |= write.touched & ~own
        if buffered and event.kind == STORE and not event.order & TOTAL:
            onward &= ~(passing & own)
        onward |= _overwriters(graph, event)
        todo = todo ^ event.bit | onward & ~reached
        reached |= onward
    return not reached & start.bit


def _sc(graph: Graph, event: Event) -> bool:
    """Sequential consistency: some interleaving explains every read."""
    return _acyclic(graph, event, buffered=False)


def _x86(graph: Graph, event: Event) -> bool:
    """Total store order: each thread's stores wait in a queue, which it alone can read."""
    return _acyclic(graph, event, buffered=True)


def _hb(event: Event) -> int:
    return (event.load_hb if event.sources else event.hb) ^ event.bit


def _weak(graph: Graph, event: Event) -> bool:
    """The seq_cst axiom of RC11, which C++20 adopted: the relation psc has no cycle."""
    total = graph.total
    fences = total & graph.fences
    if not (event.order & TOTAL or _hb(event) & fences or (total and event.bit & graph.late)):
        return True

    # For each access: the accesses that it overwrites or that read what it overwrites (mo and fr),
    # and the seq_cst fences that happen before anything that it follows in its cell (hb; eco).
    overwritten: dict[Event, int] = {}
    fenced: dict[Event, int] = {}
    same_cell = {}
    for cell, writes in graph.history.items():
        earlier = behind = 0
        for write in writes:
            if (writer := write.event) is not None:
                overwritten[writer] = overwritten.get(writer, 0) | earlier & ~writer.bit
                fenced[writer] = fenced.get(writer, 0) | behind
                behind |= _hb(writer) & fences
            if fences:
                for reader in write.readers:
                    fenced[reader] = fenced.get(reader, 0) | behind
                for reader in write.readers:
                    behind |= _hb(reader) & fences
            earlier |= write.touched
        same_cell[cell] = earlier

    precedes = {}
    for each in graph.among(total):
        hb = _hb(each)
        if each.bit & fences:
            before = hb
            for access, behind in fenced.items():
                if access.bit & hb:
                    before |= behind | overwritten.get(access, 0)
        else:
            before = each.own ^ each.bit | hb & fences
            for cell in each.cells:
                before |= hb & same_cell[cell]
            if each.writes:
                before |= overwritten[each] | fenced[each]
            if each.apart:  # po to another place; hb; po to another place
                middle = graph.events[each.apart.bit_length() - 1]
                for tip in graph.tips:
                    if known := _hb(middle) & tip.own:
                        before |= graph.events[known.bit_length() - 1].apart
        precedes[each.bit] = before & total

    left = total
    while left:
        start = left
        for bit, before in precedes.items():
            if not before & left:
                left &= ~bit
        if left == start:
            return False
    return True


MODELS: dict[str, Callable[[Graph, Event], bool]] = {"weak": _weak, "x86": _x86, "sc": _sc}
