"""What a benchmark is: a row of contenders, and the ratios between them."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from typing import Literal

from . import KIB, MIB


class Failure(Exception):
    """A contender delivered a wrong payload, crashed or hung."""


@dataclass
class Sample:
    """One trial. Less is better in every unit."""

    value: float  # for one operation, in the row's unit
    tail: Sequence[float] = ()  # the same for single operations or short blocks, for the p99


Trial = Callable[[int], Sample]


@dataclass(frozen=True)
class Effort:
    rounds: int
    seconds: float  # the length of one trial
    smoke: bool = False


@dataclass
class Contender:
    """Those whose name starts with "pyfence" are ours; the rest are peers or limits."""

    name: str
    start: Callable[[], AbstractContextManager[Trial]]
    count: int | None = None  # operations in a trial; None: as many as fill its time
    warm_up: int = 1  # the least operations that touch all of its memory


@dataclass
class Ratio:
    """`ours` against the fastest of `others`: as a speed, or as a cost if its target is one."""

    ours: str
    others: Sequence[str]
    at_least: float | None = None
    at_most: float | None = None
    as_cost: bool = False
    # For two that should cost the same: `at_most` is missed only if every round is above it.
    allow_spread: bool = False


@dataclass
class Figure:
    """Any other number that follows from one round's values, which it gets by contender."""

    label: str
    needs: Sequence[str]
    formula: Callable[..., float]
    style: Literal["share", "count", "seconds"]
    at_least: float | None = None
    at_most: float | None = None


@dataclass
class Row:
    name: str  # group/row
    title: str
    contenders: Sequence[Contender]
    ratios: Sequence[Ratio | Figure] = ()
    unit: Literal["seconds", "cores", "count"] = "seconds"
    nbytes: int | None = None  # moved by one operation
    most_rounds: int | None = None
    # For a row whose samples come from another program: replaces the interleaved trials.
    sampler: Callable[["Row", Effort], Mapping[str, list[Sample]]] | None = None


def names(contenders: Sequence[Contender]) -> list[str]:
    return [contender.name for contender in contenders]


def size_text(nbytes: int, space: str = " ") -> str:
    scale, unit = next(s for s in [(MIB, "MiB"), (KIB, "KiB"), (1, "B")] if nbytes >= s[0])
    return f"{nbytes // scale}{space}{unit}"
