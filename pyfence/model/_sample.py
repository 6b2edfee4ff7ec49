"""For a search that may not finish: random executions, and an estimate of how many there are.

A depth-first search varies the end of an execution first, and may never get back to its start. So
it shares its time with random walks, which go through the same moves. Both are measured in work
done and not in seconds, so that the same seed gives the same executions in the same order.
"""

import contextlib
import functools
import random
from collections.abc import Generator, Iterable, Iterator
from decimal import Decimal
from typing import NamedTuple, TypeVar

from ._moves import Failure, Moves, RanTooLong
from ._ops import STORE
from ._program import Program
from ._search import OutOfSteps, Search, Wanted, newer
from ._source import Stack
from ._tree import Regrown

_T = TypeVar("_T")

# A walk draws one of each. A shallow fault needs a few odd choices and many ordinary ones.
_SWITCHES = (0.0, 0.02, 0.1, 0.3, 0.7)  # the chance, at each step, that the threads are shuffled
_STALE = (0.02, 0.1, 0.3, 0.6)  # the chance that an access passes over the newest write
_LATE = (0, 0, 1, 1, 2, 4)  # how many reads are left pending, of those seen to be overtaken

# In steps, or in work that takes as long: roughly 50,000 a second.
_HEAD_START = 5_000  # a search that is this short is left to itself
_LONG = 500_000
_AT_LEAST = 15_000
_SET_UP = 5

_LOOKAHEAD = 30  # steps within which a branch that is a dead end usually shows it
_PATHS = 30
_LEAST_SHARE = Decimal("0.001")


class Sampler(Moves):
    def __init__(self, program: Program, memory: str, seed: int) -> None:
        super().__init__(program, memory)
        self.walks = 0
        self._work = 0
        self._random = random.Random(seed)

    def catch_up(self, search_steps: int) -> Failure | None:
        """Walk until the walks have had their share: a quarter of the work at first, later less."""
        searched = search_steps + self._program.work + self.counts.steps - self._work
        share = min((searched - _HEAD_START) // 3, _LONG // 3 + searched // 20)
        while self._work < share:
            if (failure := self._walk()) is not None:
                return failure
        return None

    def last_chance(self) -> Failure | None:
        """For a search that was ended early, walk as much as is cheap."""
        while self._work < _AT_LEAST:
            if (failure := self._walk()) is not None:
                return failure
        return None

    def _walk(self) -> Failure | None:
        before = self._program.work + self.counts.steps
        choose = self._random.choice
        self._switch, self._stale = choose(_SWITCHES), choose(_STALE)
        self._turns = self._random.sample(self._threads, len(self._threads))
        self._targets = self._late_targets()
        with contextlib.suppress(Regrown):
            self._start()
            while not self._found and next(self._step(), False):
                self.counts.steps += 1
            self.walks += 1
            raced = self._graph.among(self._raced)
            self.contested.update((read.thread, read.cursor.node.stack) for read in raced)
        self.counts.steps += _SET_UP
        self._work += self._program.work + self.counts.steps - before
        if not self._found:
            self._program.tick()
        return self._found[0] if self._found else None

    def _late_targets(self) -> set[tuple[int, int]]:
        """A read that was overtaken, and perhaps some of those that follow it closely."""
        known, wanted = sorted(self._overtaken), self._random.choice(_LATE)
        if not known:
            return set()
        first = self._random.randrange(len(known))
        return set(known[first : first + wanted])

    def _arranged(self, choices: Iterable[_T]) -> Iterable[tuple[int, _T]]:
        aged = list(enumerate(choices))
        if len(aged) > 1 and self._random.random() < self._stale:
            reach = self._random.choice((2, len(aged)))
            aged.insert(0, aged.pop(self._random.randrange(1, reach)))
        return aged

    def _step(self) -> Iterator[bool]:
        """Only its first alternative is ever taken."""
        if (chooser := self._choosing()) is not None:
            yield from self._choose(chooser)
            self._conclude()
            return
        if self._random.random() < self._switch:
            self._random.shuffle(self._turns)
        for read in self._resolvable():
            yield from self._resolve(read, functools.partial(newer, read.time))
        ready = self._ready()
        for thread in self._turns:
            if thread not in ready:
                continue
            if self._cursors[thread].node.access.kind == STORE:
                yield from self._store(thread)
                continue
            if self._position(thread) in self._targets:
                yield from self._leave_pending(thread)
            yield from self._read(thread)
        for read in self._resolvable():
            yield from self._resolve(read)
        for thread in self._turns:
            if self._paused >> thread & 1:
                yield from self._run_on(thread)
        self._conclude()


class Estimate(NamedTuple):
    executions: int
    at_least: bool  # no path was followed to its end

    def describe(self, done: int) -> str:
        """How much of it so many executions are, to one digit."""
        if self.executions <= done:
            return "The size of the whole search could not be estimated"
        total = f"{Decimal(self.executions):.0e}"
        if self.executions < 10**9:
            total = f"{int(Decimal(total)):,}"
        share = Decimal(f"{Decimal(100 * done) / self.executions:.0e}")
        part = f"{'under' if self.at_least else 'roughly'} {min(share, Decimal(90)):f}%"
        if share < _LEAST_SHARE:
            part = f"under {_LEAST_SHARE}%"
        size = f"{'over' if self.at_least else 'about'} {total}"
        return f"That is {part} of the whole search, of {size} executions"


class Estimator(Search):
    """Knuth's estimate of a tree's size: the product of the branch counts on a random path."""

    def __init__(self, program: Program, memory: str, prune: bool, seed: int) -> None:
        super().__init__(program, memory, prune=prune)
        self._random = random.Random(seed)
        self._size = 1
        self.failure: Failure | None = None  # if it has come upon one

    def executions(self, contested: set[tuple[int, Stack]], work: int) -> Estimate:
        """The mean of as many paths as fit into about so much work."""
        self.contested |= contested
        self._limit = self._program.work + work
        sizes: list[int] = []
        with contextlib.suppress(OutOfSteps):
            while len(sizes) < _PATHS:
                self.counts.steps += _SET_UP
                with contextlib.suppress(Regrown, RanTooLong):
                    sizes.append(self._path())
        if any(sizes):
            return Estimate(sum(sizes) // len(sizes), at_least=False)
        return Estimate(self._size, at_least=True)

    def _turn(
        self, thread: int, ready: list[int], put_off: int | None, wanted: Wanted | None
    ) -> Generator[bool, None, bool]:
        """Branches are not searched to the end here, so go by the races seen before."""
        worth = yield from super()._turn(thread, ready, put_off, wanted)
        return worth or (thread, self._cursors[thread].node.stack) in self.contested

    def _check_work(self) -> None:
        self._program.tick()
        if self._program.work + self.counts.steps > self._limit:
            raise OutOfSteps

    def _next(self, branches: Iterator[bool]) -> bool:
        self._check_work()
        more = next(branches, False)
        self.counts.steps += 1
        if self._found:
            self.failure = self._found[0]
            raise OutOfSteps
        return more

    def _path(self) -> int:
        self._start()
        size = 1
        while True:
            ended = self.counts.executions
            branches, leads_on = self._branches(), []
            while self._next(branches):
                leads_on.append(self._leads_on())
            live = [i for i, each in enumerate(leads_on) if each]
            if not live:
                return size if self.counts.executions > ended else 0
            size *= len(live)
            self._size = max(self._size, size)
            # The same branches again, up to the one chosen; they depend on what is found in them.
            branches, chosen = self._branches(), self._random.choice(live)
            for _ in range(chosen):
                if self._next(branches):
                    self._leads_on()
            if not self._next(branches):
                return 0

    def _leads_on(self) -> bool:
        """Whether the present branch goes on for a while, or completes an execution."""
        counts, ended = self.counts, self.counts.executions
        stack = [self._branches()]
        limit = counts.steps + 8 * _LOOKAHEAD
        while 0 < len(stack) <= _LOOKAHEAD and counts.executions == ended and counts.steps < limit:
            if self._next(stack[-1]):
                stack.append(self._branches())
            else:
                stack.pop()
        live = bool(stack) or counts.executions > ended
        for branches in reversed(stack):
            while self._next(branches):  # at its end, it has taken its events back
                pass
        return live
