"""A thread as a tree: what it does next depends only on the values that it has read."""

from typing import Any, NamedTuple

from ._ops import Access
from ._source import Span, Stack


class Returned(NamedTuple):
    value: Any


class Raised(NamedTuple):
    error: BaseException


class Waiting(NamedTuple):
    """The thread gets nowhere for as long as these reads give these values."""

    reads: tuple[tuple[Access, bytes], ...]
    beats: tuple[Access, ...] = ()  # the writes that it would go on making, which are left out
    doubt: int = 0  # if that is not proved: for how many accesses it was seen to go on

    def may_end(self, other: "Waiting") -> bool:
        """Whether a write that is left out could end another thread's wait."""
        polled = (read for read, _ in other.reads if not any(map(read.overlaps, other.beats)))
        return any(read.overlaps(beat) for read in polled for beat in self.beats)


class Redundant(NamedTuple):
    """Whatever can follow from here can also follow from another path."""


class TooLong(NamedTuple):
    """The thread has made as many accesses as it may."""


class Choice(NamedTuple):
    """The thread may go on as if it had read any of these, though it makes no access."""

    values: tuple[bytes, ...]
    options: tuple[Any, ...] = ()  # what each stands for, to a run


End = Returned | Raised | Waiting | Redundant | TooLong | Choice


class Regrown(Exception):
    """The trees, their cells or their twins have changed, so a search must start again."""


class Node:
    """A thread about to pass `fences` and then to make `access`, or else to come to `end`."""

    __slots__ = (
        "access", "children", "end", "fences", "parent", "pieces", "same_call", "sites", "stack",
        "twins", "via",
    )  # fmt: skip

    def __init__(
        self,
        parent: "Node | None",
        via: bytes,
        fences: tuple[tuple[str, Stack], ...],
        stack: Stack,
        access: Access,
        end: End | None = None,
    ) -> None:
        self.parent = parent
        self.via = via  # the value that the parent read; empty after a store
        self.fences = fences
        self.stack = stack
        self.access = access
        self.end = end
        self.same_call = False  # whether one call into pyfence makes this access and the parent's
        self.children: dict[bytes, Node] = {}
        self.pieces: tuple[int, Any] = (-1, ())  # the layout's note of how `access` divides
        self.twins: tuple[int, dict[int, Node]] = (-1, {})  # the same point in each twin's tree
        self.sites: tuple[Span, ...] | None = None  # the search's note of where a fence can go

    def path(self, value: bytes) -> list[tuple["Node", bytes]]:
        """The accesses from the thread's start up to this one, each with the value read."""
        node, path = self, [(self, value)]
        while node.parent is not None:
            path.append((node.parent, node.via))
            node = node.parent
        return path[::-1]
