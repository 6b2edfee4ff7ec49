"""Where pyfence stands in a measured row, against whichever peer was the fastest.

A contender's name says what it is: its library, and after a comma the way in which it is used.
"""

from typing import NamedTuple

from .calls import ON_CFFI
from .measure import Result, summary

# What the hardware or the interpreter allows, and the parts of a job. Nobody could use one instead.
LIMITS = (
    "a bare flag",
    "both flags",
    "an empty",
    "memcpy",
    "C loop",
    "copy, then work",
    "copy alone",
    "work alone",
    "python",
)


class Standing(NamedTuple):
    ours: str
    other: str
    speed: float  # above 1 if pyfence is ahead
    low: float
    high: float


def library(name: str) -> str:
    """Each of pyfence's C headers counts as one."""
    parts = name.split(", ")
    return ", ".join(parts[:2]) if parts[1:] and parts[1].endswith(".h") else parts[0]


def is_ours(name: str) -> bool:
    return name.startswith("pyfence")


def fastest(row: Result, names: list[str]) -> str | None:
    return min(names, key=lambda name: row["contenders"][name]["median"], default=None)


def fastest_peer(row: Result, prefix: str = "", cffi: bool = False) -> str | None:
    """Where the cffi backend has a process of its own, its peers are measured there again."""
    peers = [n for n in row["contenders"] if not is_ours(n) and not n.startswith(LIMITS)]
    peers = [name for name in peers if name.startswith(prefix)]
    return fastest(row, [name for name in peers if name.endswith(ON_CFFI) == cffi] or peers)


def modes(row: Result, cffi: bool = False) -> list[str]:
    """pyfence's contenders on one backend. The first is the one that the row is about."""
    return [name for name in row["contenders"] if is_ours(name) and name.endswith(ON_CFFI) == cffi]


def standing(row: Result, ours: str, other: str) -> Standing:
    rounds = (row["contenders"][name]["rounds"] for name in (ours, other))
    found = summary([b / a if a else float("inf") for a, b in zip(*rounds, strict=True)])
    return Standing(ours, other, found["median"], found["low"], found["high"])


def loss(row: Result, cffi: bool = False) -> Standing | None:
    """To any peer; or, for the cffi backend, to multiprocessing."""
    ours, other = modes(row, cffi), fastest_peer(row, "multiprocessing" if cffi else "", cffi)
    if not ours or not other:
        return None
    # A row may have several of our things, as "pyfence Fifo" and "pyfence Pipe". The worst counts.
    things = {library(name): name for name in reversed(ours) if " " in library(name)}
    standings = [standing(row, name, other) for name in [ours[0], *things.values()]]
    found = min(standings, key=lambda each: each.speed)
    return found if found.speed < 1 else None
