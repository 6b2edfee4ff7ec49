"""Threads that do the same, whose executions differ only in which of them is which.

Nothing is inferred from the code. Threads count as twins for as long as their trees agree: whenever
one of them is followed along a new path, so are the others. If they part, the search starts again.
So every execution that was left out is one that was searched, with twins exchanged.
"""

from collections.abc import Callable, Hashable, Iterator, Sequence

from ._tree import Choice, Node, Returned, Waiting

_PLAIN = (type(None), bool, int, str, bytes)


class Twins:
    def __init__(self, traces: Sequence[Hashable]) -> None:
        """`traces` are equal for threads that at_end can tell apart only by their results."""
        self.version = 0  # changes when twins part: a search must then start again
        self.of: list[tuple[int, ...]] = [tuple(range(len(traces)))] * len(traces)
        self._traces = traces
        self._by_place = False

    def compare_places(self) -> None:
        """From now on, twins must also make their accesses in the same lines of code."""
        self._by_place = True
        self.version += 1

    def knows(self, node: Node) -> bool:
        return node.twins[0] == self.version

    def match(self, thread: int, follow: Callable[[int], Node]) -> None:
        """Compare the nodes that `follow` gives for `thread` and for each of its twins."""
        nodes = {twin: follow(twin) for twin in self.of[thread]}
        groups: list[list[int]] = []
        for twin, node in nodes.items():
            group = next((g for g in groups if self._same(nodes[g[0]], node)), None)
            if group is None:
                groups.append(group := [])
            group.append(twin)
        if len(groups) > 1:
            self.version += 1
            for group in groups:
                for twin in group:
                    self.of[twin] = tuple(group)
        else:
            for node in nodes.values():
                node.twins = self.version, nodes

    def _same(self, one: Node, other: Node) -> bool:
        if self._by_place and (one.stack, one.same_call) != (other.stack, other.same_call):
            return False
        return (
            one.access == other.access
            and [name for name, _ in one.fences] == [name for name, _ in other.fences]
            and type(one.end) is type(other.end)
            and (not isinstance(one.end, Waiting) or one.end == other.end)
            and (not isinstance(one.end, Choice) or (one.end.values,) == other.end[:1])  # type: ignore[index]
        )

    def exchanges(self, leaves: Sequence[Node]) -> Iterator[dict[int, int]]:
        """Each way to give the threads their twins' paths that could show in the results.

        It maps a thread to the one whose path it takes. The first leaves all as they are.
        """
        groups = [group for group in dict.fromkeys(self.of) if len(group) > 1]

        def extend(taken: dict[int, int], takers: list[int]) -> Iterator[dict[int, int]]:
            if not takers:
                yield taken
                return
            distinct: dict[Hashable, int] = {}
            for giver in self.of[takers[0]]:
                if giver not in taken.values():
                    distinct.setdefault(marks[giver], giver)
            for giver in distinct.values():
                yield from extend(taken | {takers[0]: giver}, takers[1:])

        marks = {twin: self._mark(group, leaves[twin]) for group in groups for twin in group}
        return extend({}, list(marks))

    def _mark(self, group: tuple[int, ...], leaf: Node) -> Hashable:
        """Equal for two paths if at_end could not tell which twin took which."""
        assert isinstance(leaf.end, Returned)
        result = leaf.end.value
        if len({self._traces[twin] for twin in group}) == 1 and type(result) in _PLAIN:
            return repr(result)
        return leaf.twins[1][group[0]]
