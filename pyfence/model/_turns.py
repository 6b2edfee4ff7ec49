"""Tells from a thread's accesses alone that it goes round a loop, and takes it round unseen.

This needs no knowledge of the code, so it works for any loop: `for`, a generator, or one in C.
"""

import collections
from typing import NamedTuple

from ._ops import LOAD, STORE, UPDATE, Access
from ._source import Site, Stack, site_of
from ._tree import Choice, Node

SHOWN_TURNS = 3  # how many turns of a loop that writes are shown to the other threads
_LOOK_BACK = 256  # accesses within which those turns must lie

Log = list[tuple[Node, bytes]]  # a thread's accesses and choices, each with its value
Reads = tuple[tuple[Access, bytes], ...]
Place = tuple[int, int, int]  # block, start, end
Step = tuple[Site, int, Place]  # the same source lines make the same kind of access to one place


def place_of(access: Access) -> Place:
    return access.block, access.start, access.end


def accesses(log: Log) -> Reads:
    return tuple((node.access, value) for node, value in log if node.end is None)


def step_of(site: Site, access: Access) -> Step:
    return site, access.kind, place_of(access)


def written(access: Access, value: bytes) -> bytes | None:
    """What an access that reads `value` writes, if another thread could tell."""
    if access.change is None:
        return access.data if access.kind == STORE else None
    return next((new for new in access.change(value) if new != value), None)


class Turn:
    """What a thread has done since it last read anything new. It is about to repeat `step`."""

    def __init__(self, log: Log, step: Step, with_writes: bool) -> None:
        self.step = step
        self.reads: dict[Step, tuple[Access, bytes]] = {}
        self.writes: dict[Step, Access] = {}
        self.own: dict[Place, bytes] = {}  # what it last wrote to each place
        self.counts = collections.Counter[Step]()
        self.latest: Step | None = None
        self.start: Node | None = None  # where it last made `step`
        self.size = 0  # the accesses since then
        self.detours = 0  # how often it has been taken round unseen from `step`
        self.sampled = False  # whether it has come from a detour that ended inside the loop
        self._values: dict[Place, bytes] = {}
        for node, value in reversed(log[-_LOOK_BACK:] if with_writes else log):
            if not isinstance(node.end, Choice):
                if not self._add(node, value, with_writes):
                    break
            elif isinstance(plan := node.end.options[value[0]], Plan):
                self.detours += plan.turn.step == step
                if plan.is_sample:
                    self.sampled = True
                    break

    def _add(self, node: Node, value: bytes, with_writes: bool) -> bool:
        access = node.access
        step, new = step_of(site_of(node.stack), access), written(access, value)
        if new is not None:
            if not with_writes:
                return False
            self.writes[step] = access
            self.own.setdefault(step[2], new)
        if access.kind != STORE:
            # Once a place has been seen to change, its old value cannot be read again.
            if self._values.setdefault(step[2], value) != value and step[2] not in self.own:
                return False
            self.reads.setdefault(step, (access, value))
        self.counts[step] += 1
        self.latest = self.latest or step
        if self.start is None:
            self.size += 1
            self.start = node if step == self.step else None
        return True

    def polls(self) -> bool:
        """Whether it has been round several times, and another thread could end the loop."""
        count = self.counts[self.step]
        return (
            count >= SHOWN_TURNS
            and count == max(self.counts.values())
            and any(
                self.counts[step] > 1 and (step[1] == UPDATE or step[2] not in self.own)
                for step in self.reads
            )
        )


def turn_at(log: Log, last_write: int, node: Node) -> Turn | None:
    """The turn that the access at `node` would repeat, if this is the moment to ask about it."""
    kind, start = node.access.kind, node.access.start
    alike = [i for i, (n, _) in enumerate(log) if n.access.start == start and n.access.kind == kind]
    if not alike or (alike[-1] < last_write and len(alike) < SHOWN_TURNS):
        return None
    step = step_of(site_of(node.stack), node.access)
    if alike[-1] >= last_write:
        turn = Turn(log, step, with_writes=False)
        if turn.start is not None:
            is_first_repeat = turn.latest is not None and turn.counts[turn.latest] == 1
            return widened(log, turn) if is_first_repeat else None
    if len(alike) < SHOWN_TURNS:
        return None
    turn = Turn(log, step, with_writes=True)
    if turn.writes and turn.sampled and turn.start is not None:
        return turn
    is_due = turn.counts[step] in (SHOWN_TURNS, 4 * SHOWN_TURNS)
    return turn if is_due and turn.writes and turn.polls() else None


def widened(log: Log, turn: Turn) -> Turn:
    """The loop around a wait, if that keeps ending only to write something and begin again."""
    wide = Turn(log, turn.step, with_writes=True)
    return wide if wide.detours >= SHOWN_TURNS else turn


class Plan(NamedTuple):
    """A detour: more turns of a loop, in which each read gives what it gave before."""

    turn: Turn
    length: int  # the most accesses to make; it also ends at one that is not part of the turn
    leap: float = 0.0  # the seconds that pass before each look at a clock
    calm: int = 0  # the accesses before which none pass
    is_sample: bool = False  # whether it is known to end inside the loop


class Detour:
    """A plan being carried out. No other thread sees its accesses."""

    def __init__(self, plan: Plan) -> None:
        self.plan = plan
        self.length = plan.length
        self.made = 0
        self.landings: list[int] = []  # the values of `made` at which a turn began
        self.steps: dict[Step, Access] = {}
        self.own = dict(plan.turn.own)
        self.timed: Stack = ()  # where it first slept or looked at a clock
        self.slept = False
        self.readings: list[int] = []  # the values of `made` at which it looked at a clock

    def answer(self, site: Site, access: Access) -> bytes | None:
        """What `access` reads, or None if the detour ends before it."""
        turn, step = self.plan.turn, step_of(site, access)
        if step not in turn.counts or self.made >= self.length:
            return None
        value = b"" if access.kind == STORE else self.own.get(step[2]) or turn.reads[step][1]
        if access.kind != LOAD and (new := written(access, value)) is not None:
            if step not in turn.writes:
                return None
            self.own[step[2]] = new
        if step == turn.step:
            self.landings.append(self.made)
        self.made += 1
        self.steps[step] = access
        return value

    def reads(self) -> Reads:
        """What memory must hold for the loop to go on."""
        turn = self.plan.turn
        steps = list(turn.counts)  # the latest first
        last_turn = steps[: steps.index(turn.step) + 1]
        reads = [s for s in reversed(steps) if s in turn.reads and s in (*last_turn, *self.steps)]
        return tuple((turn.reads[s][0], turn.own.get(s[2]) or turn.reads[s][1]) for s in reads)

    def beats(self) -> tuple[Access, ...]:
        return tuple(access for s, access in self.plan.turn.writes.items() if s in self.steps)

    def is_invisible(self) -> bool:
        """Whether it leaves memory as it found it."""
        return self.own == self.plan.turn.own
