"""Decides what becomes of a loop that is not proved to wait, and of a deadline.

Such a loop is run on alone, with each read giving what it gave before. If it soon ends, its turns
stay in the tree. Otherwise they are merged into the first, and the tree goes on where the loop
ends, if it does. A loop that reads a clock is also run with time passing, at many speeds.

That merging is right if the thread does the same on leaving the loop after any number of turns.
So once a search has passed, the paths that it took are replayed with more turns put in, and with
time passing at each look at a clock. What behaves otherwise becomes a branch, and the search
starts again.
"""

import itertools
from collections.abc import Callable, Hashable, Iterable, Iterator
from types import CodeType, FrameType
from typing import Any, NamedTuple

from ._leftovers import Leftovers
from ._ops import Access
from ._run import NO_ACCESS, Question, Run, Trial, most_polls
from ._source import Site, Stack, frames_above, shown, shown_top, site_of
from ._state import mentions, picture, picture_of
from ._tree import Choice, End, Node, Raised, Redundant, Returned, Waiting
from ._turns import SHOWN_TURNS, Detour, Log, Plan, Step, Turn, step_of

TURNS = 2000  # for which a loop is run alone; more if a number in its code or state suggests it
_AGAIN = 100  # for which it is run when it is met again
_MOST_TURNS = 1 << 17
_MOST_SAMPLED = 20_000
_FEW = 32  # turns that are all sampled, and in which a proof is sought
_THOROUGH = 12  # pairs of accesses that are tried with all samples, before those are spared
_NUMBERS = 24  # how many of a loop's numbers are taken for counts that may matter to it
_LEAPS = tuple(4.0**power for power in range(9, -8, -1))  # from three days down to 60 microseconds
_FINE = 8  # the earliest deadline is also approached in 8 to 32 times this many steps

Replay = Callable[[int, Log, Trial], Run]


class _Probe(Trial):
    """Runs a loop on alone, for as long as the numbers that it might count up to suggest."""

    def __init__(self, plan: Plan, leftovers: Leftovers, endless: dict[Hashable, bool]) -> None:
        super().__init__()
        self.numbers: set[int] = set()
        self.key: Hashable = None  # the same if a loop is met again with the same large numbers
        self._plan, self._leftovers, self._endless = plan, leftovers, endless
        self._next = 0

    def turned(self, detour: Detour, base: FrameType | None) -> None:
        plan = self._plan
        if len(detour.readings) > 3 * TURNS and detour.plan is plan:  # it delays by spinning
            detour.length = min(detour.length, detour.made)
        if detour.plan is not plan or detour.made < self._next:
            return
        is_long = detour.made >= _FEW * plan.turn.size - 1
        self._leftovers.compare(is_first=not detour.made, is_long=is_long)
        self._next = 2 * detour.made + 1
        if is_long and self.key is None and plan.length == TURNS * plan.turn.size:
            frames = frames_above(base)
            self.numbers = {0, *_numbers(frames)}
            # The count may be a turn ahead or behind, which matters to a test for equality.
            written = _integers([frame.f_code for frame in frames])
            self.numbers.update(n - off for n in written for off in (1, 2))
            large = frozenset(n for n in self.numbers if n > _AGAIN)
            self.key = plan.turn.step[0], plan.turn.size, plan.leap, large
            if self.key in self._endless:
                detour.length = max(detour.made, _AGAIN * plan.turn.size)
            elif not plan.leap:
                most = _MOST_SAMPLED if self._endless else _MOST_TURNS
                turns = max(n for n in self.numbers if n <= most)
                detour.length = max(detour.length, (turns + 2) * plan.turn.size)

    def seeks_proof(self, detour: Detour) -> bool:
        size = self._plan.turn.size
        return (
            detour.plan is self._plan and not _FEW * size < detour.made < detour.length - 4 * size
        )


def _numbers(frames: Iterable[FrameType]) -> Iterator[int]:
    for frame in frames:
        state = picture_of(frame, list(frame.f_locals), mentions(frame.f_code), strict=False)
        yield from _integers([frame.f_code, *(state or ())])


def _integers(todo: list[Any]) -> Iterator[int]:
    while todo:
        if type(each := todo.pop()) is int and each > 0:
            yield each
        elif type(each) is range:
            todo += each.start, each.stop
        elif type(each) is CodeType:
            todo += each.co_consts


class _Outcome(NamedTuple):
    """How a loop ended when it was run on alone."""

    detour: Detour
    reached: Node
    timed_out: bool
    numbers: set[int]
    known: bool | None  # if it was cut short as known to go on: whether it then surely hangs

    @property
    def is_proved(self) -> bool:
        return isinstance(self.reached.end, Waiting) and not self.reached.end.reads

    @property
    def stays(self) -> bool:
        return self.is_proved or self.detour.made >= self.detour.length

    @property
    def turns(self) -> int:
        return len(self.detour.landings)

    def plan(self) -> Plan:
        """The detour that ends as this one did."""
        return self.detour.plan._replace(length=self.detour.made + 1)


class _Merge(NamedTuple):
    thread: int
    script: Log  # up to the wait
    samples: list[Plan]


def _choice(options: Iterable[Any]) -> Choice:
    options = tuple(options)
    return Choice(tuple(bytes([i]) for i in range(len(options))), options)


def _detour(plan: Plan) -> tuple[Node, bytes]:
    return Node(None, b"", (), (), NO_ACCESS, _choice([plan])), b"\0"


def _described(node: Node) -> tuple[Any, Any]:
    """What a thread does at a node, and with which data."""
    fences = [name for name, _ in node.fences]
    if node.end is None:
        return (step_of(site_of(node.stack), node.access), node.access.order, fences), node.access
    if isinstance(node.end, Returned):
        return Returned, picture([node.end.value], strict=False)
    return (type(node.end.error) if isinstance(node.end, Raised) else type(node.end)), None


class _Behaviour(NamedTuple):
    """How a replay of a script went."""

    control: Any  # how far it got, and what it did there
    data: Any


class Waits:
    def __init__(self, replay: Replay, leftovers: Leftovers, max_steps: int) -> None:
        self.leaps: dict[Site, list[float]] = {}
        self.fruitless: set[tuple[Access, bytes]] = set()
        self.timed: set[int] = set()  # the threads that read a clock
        self.counting: str | None = None  # a loop whose number of turns shows in some data
        self._replay, self._leftovers, self._most = replay, leftovers, most_polls(max_steps)
        self._bounds: dict[tuple[Site, bool], int] = {}
        self._notes: dict[str, None] = {}  # the other bounds
        self._endless: dict[Hashable, bool] = {}  # loops that never go on, and if that is sure
        self._branches: dict[tuple[int, Step], dict[tuple[int, float], None]] = {}
        self._merges: list[_Merge] = []
        self._covered: set[Hashable] = set()

    def bounds(self) -> tuple[str, ...]:
        """What a pass rests on, in words."""
        return tuple(
            f"{_shown(site)}: the other threads saw only the writes of this loop's first "
            f"{SHOWN_TURNS} turns"
            if writes
            else f"{_shown(site)}: this loop is not proved to wait; it was run alone for "
            f"{turns:,} turns, and those that behaved alike were merged"
            for (site, writes), turns in self._bounds.items()
        ) + tuple(self._notes)

    def note_retries(self, stack: Stack, turns: int) -> None:
        self._notes[
            f"{shown_top(stack)}: this read-modify-write was late, or failed for a late load, in "
            f"only one turn of its loop, since {turns} more such turns were alike"
        ] = None

    # A loop comes round.

    def answer(self, thread: int, script: Log, question: Question) -> Node:
        """What the thread does after `script`."""
        node, turn = question.node, question.turn
        end = Redundant() if turn.sampled else self._decide(thread, script, question)
        if end is None:
            return node
        if isinstance(end, Choice):
            return Node(node.parent, node.via, (), script[-1][0].stack, NO_ACCESS, end)
        return Node(node.parent, node.via, node.fences, node.stack, NO_ACCESS, end)

    def _probe(self, thread: int, script: Log, plan: Plan) -> _Outcome | None:
        probe = _Probe(plan, self._leftovers, self._endless)
        run = self._replay(thread, [*script, _detour(plan)], probe)
        if probe.detour is None or probe.detour.plan is not plan or probe.reached is None:
            return None
        known = self._endless.get(probe.key)
        outcome = _Outcome(probe.detour, probe.reached, run.timed_out, probe.numbers, known)
        if probe.key is not None and (outcome.stays or outcome.timed_out):
            self._endless.setdefault(probe.key, outcome.is_proved or outcome.timed_out)
        return outcome

    def _decide(self, thread: int, script: Log, question: Question) -> End | None:
        """What stands for all further turns of the loop; None if they are to be followed."""
        turn, site = question.turn, question.turn.step[0]
        still = self._probe(thread, script, Plan(turn, TURNS * turn.size))
        if still is None or not (question.is_proved or self._is_long(still)):
            return None
        detour = still.detour
        exits: list[_Outcome] = []
        if not (still.stays or still.timed_out):
            if not detour.is_invisible():
                return None
            exits.append(still)
        is_proved = question.is_proved and not detour.beats()
        samples = [] if is_proved else self._samples(still)
        late, staying = self._late(thread, script, still) if detour.readings else ([], None)
        if detour.readings:
            self._notes[f"{_shown(site)}: this loop's clock was tried at only some times"] = None
        if staying is not None:
            samples += _ends(staying)
        if late:
            self.fruitless.update(detour.reads())
        exits += [each for each in late if not each.timed_out]
        if not is_proved and still.known is None:
            fewest = self._bounds.get((site, False), still.turns)
            self._bounds[site, False] = min(fewest, still.turns)
        if detour.beats():
            self._bounds[site, True] = SHOWN_TURNS
        if samples:
            self._merges.append(_Merge(thread, script, samples))

        options: list[Any] = [each.plan() for each in exits if each.detour.is_invisible()]
        learnt = self._branches.get((thread, turn.step), {})
        options += [
            Plan(turn, length, leap, is_sample=True)
            for length, leap in learnt
            if leap or length <= detour.made or still.known is not None
        ]
        wait: End = Redundant()
        if not exits:
            is_sure = still.is_proved or still.timed_out or still.known or late
            wait = Waiting(detour.reads(), detour.beats(), 0 if is_sure else TURNS * turn.size)
        return _choice([*options, wait]) if options else wait

    def _is_long(self, outcome: _Outcome) -> bool:
        detour = outcome.detour
        if isinstance(outcome.reached.end, Redundant) and not outcome.timed_out:
            return False
        if outcome.stays and (detour.beats() or detour.readings or outcome.known is not None):
            return True
        if detour.slept and (outcome.timed_out or outcome.turns > 4):
            return True
        return outcome.turns + 1 >= self._most

    def _late(
        self, thread: int, script: Log, still: _Outcome
    ) -> tuple[list[_Outcome], _Outcome | None]:
        """The different ways in which time ends a loop, and the most time that does not."""
        turn, readings = still.detour.plan.turn, still.detour.readings
        found: list[_Outcome] = []

        def run(plan: Plan) -> _Outcome | None:
            outcome = self._probe(thread, script, plan)
            if outcome is None or outcome.stays:
                return outcome
            control, data = _described(outcome.reached)
            others = [_described(e.reached) for e in found if e.timed_out == outcome.timed_out]
            alike = [other for same, other in others if same == control]
            # A store of the time differs with every leap, and one is enough.
            if not alike or (control is Returned and data not in alike and len(alike) < 3):
                found.append(outcome)
            return None

        staying = run(Plan(turn, TURNS * turn.size, _LEAPS[0]))
        if still.turns > _FEW and still.known is None:
            last = readings[min(len(readings) // 2, 2 * _AGAIN)]
            run(Plan(turn, last + _FEW * turn.size, _LEAPS[0], calm=last))
        for leap in _LEAPS[1:]:
            staying = staying or run(Plan(turn, readings[0] + 8 * turn.size, leap))
        if found and staying is not None:  # a long step may pass two deadlines at once
            fine = staying.detour.plan.leap / _FINE
            run(Plan(turn, readings[0] + 4 * 8 * _FINE * turn.size, fine))
        return found, staying

    @staticmethod
    def _samples(still: _Outcome) -> list[Plan]:
        """The first turns, the last, and those near each number that the loop may count to."""
        landings = still.detour.landings[:_MOST_SAMPLED]
        numbers = sorted((n for n in still.numbers if n <= len(landings)), reverse=True)[:_NUMBERS]
        wanted = range(_FEW) if len(landings) <= _FEW else {*range(8), *numbers, len(landings) - 1}
        plan = still.detour.plan._replace(is_sample=True)
        return [plan._replace(length=landings[i]) for i in sorted(wanted) if 0 <= i < len(landings)]

    # A search has passed.

    def audit(self, roots: dict[int, Node]) -> bool:
        """Replay the trees with more turns, and with more time. Says if they lack any branch."""
        merges, self._merges = self._merges, []
        lacking = [self._audit_merge(merge) for merge in merges]
        lacking += [self._audit_clocks(t, roots[t]) for t in sorted(self.timed & roots.keys())]
        return any(lacking)

    def forget(self) -> None:
        """The trees are dropped. What has been learnt about their branches is kept."""
        self._merges.clear()
        self._endless.clear()

    def _behaviour(self, thread: int, script: Log, trial: Trial, skip: int = 0) -> Any:
        """None if it merely times out. Positions count from `skip` on."""
        run = self._replay(thread, script, trial)
        if run.timed_out or trial.reached is None:
            return None
        control, data = _described(trial.reached)
        if len(run.log) == len(script) and not isinstance(trial.reached.end, Returned | Raised):
            control = data = None  # the tree does not say what follows
        stores = [(position - skip, access) for position, access in trial.stores]
        return _Behaviour((len(run.log) - skip, control), (stores, data))

    def _is_new(self, key: Hashable, path: Log, lines_only: bool = False) -> bool:
        """Whether a path has an access, with its value, that has not been tried with `key`."""
        known = len(self._covered)
        steps = [(site_of(n.stack), lines_only or (n.access[:4], value)) for n, value in path]
        self._covered.update((key, pair) for pair in itertools.pairwise([None, *steps]))
        return len(self._covered) > known

    def _audit_merge(self, merge: _Merge) -> bool:
        thread, script, samples = merge
        turn = samples[0].turn
        assert turn.start is not None
        at = max(i for i, (node, _) in enumerate(script) if node is turn.start)
        learnt = self._branches.setdefault((thread, turn.step), {})
        known = len(learnt)
        for path in _paths(turn.start):
            if path[: len(script) - at] == script[at:]:
                continue
            key = thread, turn.step, script[at][1]
            if not self._is_new((key, len(samples)), path):
                continue
            # Long samples are costly, so they are tried only where a path has new lines of code.
            is_new = self._is_new((thread, turn.step[0], _name(samples[-1])), path, lines_only=True)
            is_new = is_new or len(self._covered) < _THOROUGH
            usual = self._behaviour(thread, [*script[:at], *path], Trial(), at)
            others: list[tuple[_Behaviour, list[Plan]]] = []
            for plan in (p for p in samples if is_new or p.length < _AGAIN * turn.size):
                varied = [*script, _detour(plan), *path]
                does = self._behaviour(thread, varied, Trial(), len(script) + 1)
                if does is not None and usual is not None and not _alike(does, usual, turn):
                    plans = next((plans for each, plans in others if each == does), None)
                    others += [(does, [plan])] if plans is None else ()
                    if plans is not None:
                        plans[1:] = [plan]
            counts = [plans for does, plans in others if does.control == usual.control]
            if len(counts) > 4:
                self.counting = _shown(turn.step[0])
            for _, plans in others:
                if plans not in counts[2:-2]:
                    learnt.update(dict.fromkeys(map(_name, plans)))
        return len(learnt) > known

    def _audit_clocks(self, thread: int, root: Node) -> bool:
        found: dict[Site, list[float]] = {}
        for path in _paths(root):
            if path and not self._is_new(thread, path):
                continue
            usual = self._behaviour(thread, path, plain := Trial())
            for i, (position, site) in enumerate(plain.readings):
                is_new = self._is_new((thread, site), path[max(position - 1, 0) :]) or not path
                if usual is not None and is_new and site not in self.leaps:
                    leaps = self._telling_leaps(thread, path, i, usual)
                    found[site] = sorted({*found.get(site, ()), *leaps})
        self.leaps |= {site: leaps for site, leaps in found.items() if leaps}
        return any(found.values())

    def _telling_leaps(self, thread: int, path: Log, reading: int, usual: Any) -> list[float]:
        """One leap for each thing that time can make the thread do, other than to record it."""
        leaps, seen, previous = [], [usual], None
        for leap in (4 * _LEAPS[0], *_LEAPS):
            does = self._behaviour(thread, path, Trial((reading, leap)))
            if does == usual:
                break
            if does is not None and does not in seen and leap in _LEAPS:
                if does == previous or all(does.control != each.control for each in seen):
                    leaps.append(leap)
                    seen.append(does)
            previous = does
        return leaps


def _alike(one: _Behaviour, other: _Behaviour, turn: Turn) -> bool:
    """The same, but for what the loop's own writes hold."""
    beats = {step[2] for step in turn.writes}
    stores = [each for each in one.data[0] if each[1][1:4] not in beats]
    return one.control == other.control and bool((stores, one.data[1]) == other.data)


def _ends(outcome: _Outcome) -> list[Plan]:
    """Samples of the first turn and the last after which time has passed."""
    detour = outcome.detour
    after = [n for n in detour.landings if detour.readings and n >= detour.readings[0]]
    return [detour.plan._replace(length=n, is_sample=True) for n in after[:1] + after[1:][-1:]]


def _name(plan: Plan) -> tuple[int, float]:
    return plan.length, plan.leap


def _shown(site: Site) -> str:
    return shown(*site[-1]) if site else "an unknown place"


def _paths(start: Node) -> Iterator[Log]:
    """Each path of a tree, from `start` to a leaf."""
    todo: list[tuple[Node, Log]] = [(start, [])]
    while todo:
        node, path = todo.pop()
        if not node.children:
            yield path
        todo += [(child, [*path, (node, value)]) for value, child in node.children.items()]
