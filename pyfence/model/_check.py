"""Runs a search within its bounds, and turns what it finds into a result or an error."""

import contextlib
import math
import operator
import sys
import time
import warnings
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Literal, TypeVar

from pyfence._core.progress import Progress

from . import _clock, _loops, _real
from ._axioms import MODELS
from ._errors import Incomplete, Unsupported, Violation
from ._moves import Failure, RanTooLong
from ._program import Program
from ._repair import Repair
from ._report import Report
from ._run import current, hooked
from ._sample import Estimator, Sampler
from ._search import OutOfSteps, Search
from ._source import shown_top

Scenario = Callable[[], Any]
MemoryModel = Literal["weak", "x86", "sc"]
_OnOutcome = Callable[[tuple[Any, ...]], None] | None
_F = TypeVar("_F", bound=Callable[[tuple[Any, ...]], Any])

_SHORTENING_STEPS = 10_000
_SHORT_RUNS = (8, 16, 32, 64)  # lengths up to which a failure is sought when a loop has no end
_QUIET_SECONDS = 1.0
# What an unfinished search may spend, on top, to estimate its size: a share, and at least so much.
_ESTIMATE_SHARE, _ESTIMATE_SECONDS, _ESTIMATE_WORK = 0.05, 0.5, 20_000


@dataclass(frozen=True, kw_only=True)
class Result:
    """How much a passing check covered."""

    __module__ = "pyfence.model"

    executions: int  # in which every thread returned
    abandoned: int  # that were given up because they could only repeat others
    bounds: tuple[str, ...] = ()  # for each loop that was followed only so far: where, and how far


class _Check:
    def __init__(
        self,
        memory: str,
        max_steps: int,
        max_executions: int | None,
        timeout: float | None,
        fixes: bool,
        progress: bool | None,
        prune: bool,
        seed: int,
    ) -> None:
        if memory not in MODELS:
            raise ValueError(f'memory must be "weak", "x86" or "sc", not {memory!r}')
        bounds = {"max_steps": max_steps, "max_executions": max_executions, "timeout": timeout}
        for name, bound in bounds.items():
            if (bound is not None or name == "max_steps") and not bound > 0:  # type: ignore[operator]
                raise ValueError(f"{name} must be more than 0, not {bound!r}")
        self._memory, self._max_steps, self._prune, self._fixes = memory, max_steps, prune, fixes
        self._seed = operator.index(seed)
        self._max_executions = max_executions or math.inf
        self._timeout = timeout or math.inf
        self._terminal = sys.stderr is not None and sys.stderr.isatty()
        self._progress = self._terminal if progress is None else progress
        self._line = Progress()
        self._start = time.monotonic()
        self._next_line = _QUIET_SECONDS
        self._search: Search | None = None
        self._phase = ""
        self._doubt: Incomplete | None = None

    def run(self, scenario: Scenario, on_outcome: _OnOutcome) -> Result:
        if sys.flags.optimize:
            raise Unsupported(
                "Python was started with -O or PYTHONOPTIMIZE, which removes every `assert`, so "
                "a broken protocol could pass; run the check without it"
            )
        if not _loops.TESTED:
            warnings.warn(
                f"pyfence.model has not been tested with the bytecode of Python {sys.version}, so "
                "it proves no loop to be waiting; see Result.bounds, or use an older Python",
                RuntimeWarning,
                stacklevel=4,
            )
        with hooked(), _clock.stopped(), _real.modelled(scenario) as scenario, self._line:
            program = Program(scenario, self._max_steps, self._tick)
            search = self._search = Search(
                program,
                self._memory,
                prune=self._prune,
                on_outcome=on_outcome,
                max_executions=self._max_executions,
            )
            if (failure := self._first_failure(program, search)) is not None:
                raise self._explain(program, failure)
        counts, bounds = search.counts, program.waits.bounds()
        if self._doubt is not None:
            raise self._doubt
        if not counts.executions:
            raise Incomplete(
                "\n  ".join(["no execution ended within the bounds on loops:", *bounds])
                + "\nLet a thread wait for fewer of another's turns"
            )
        if on_outcome is not None and (loop := program.waits.counting) is not None:
            raise Incomplete(
                f"what a thread returns or writes depends on how often the loop at {loop} goes "
                "round, so the outcomes cannot all be listed; leave that count out, or use check"
            )
        return Result(executions=counts.executions, abandoned=counts.abandoned, bounds=bounds)

    def _is_certain(self, program: Program, failure: Failure) -> bool:
        """A hang in a loop that is not proved to wait is no failure, and no pass either."""
        if failure.is_doubtful() and self._doubt is None:
            thread, (node, end) = max(failure.waiting.items(), key=lambda each: each[1][1].doubt)
            self._doubt = Incomplete(
                f"{program.names[thread]} was still running after {end.doubt:,} accesses, at "
                f"{shown_top(node.stack)}, with nobody left to end that loop. Its state does not "
                "repeat, so it may give up later; if it does not, this is a "
                + Report(program, failure).text(self._memory, (), "")
            )
        return not failure.is_doubtful()

    def _tried(self) -> int:
        counts = self._search and self._search.counts
        return counts.executions + counts.abandoned if counts else 0

    def _first_failure(self, program: Program, search: Search) -> Failure | None:
        """Search, and sample on the side. None is a pass."""
        sampler = Sampler(program, self._memory, self._seed)
        try:
            for failure in search.stretches():
                failure = failure or sampler.catch_up(search.counts.steps)
                if failure and self._is_certain(program, failure):
                    return failure
                if self._doubt is not None and search.counts.steps > _SHORTENING_STEPS:
                    break
        except RanTooLong as long:
            return self._short_failure(program, long)
        except OutOfSteps:
            if self._tried() > self._max_executions:
                ended = f"the first {self._max_executions:,} executions, but there are more"
                bound = "max_executions"
                with contextlib.suppress(OutOfSteps, RanTooLong):
                    if (failure := sampler.last_chance()) and not failure.is_doubtful():
                        return failure
            else:
                ended = f"{self._tried():,} executions, but the {self._timeout:g} s ran out"
                bound = "the timeout"
            self._timeout += self._timeout * _ESTIMATE_SHARE + _ESTIMATE_SECONDS
            work = max((program.work + search.counts.steps) * _ESTIMATE_SHARE, _ESTIMATE_WORK)
            estimator = Estimator(program, self._memory, self._prune, self._seed)
            size = estimator.executions(search.contested | sampler.contested, int(work))
            if estimator.failure is not None:
                return estimator.failure
            raise Incomplete(
                f"no failure in {ended}; make the scenario smaller, or raise {bound}. "
                f"{size.describe(search.counts.executions)}, and {sampler.walks:,} more were drawn "
                f"at random from all of it (seed={self._seed})"
            ) from None
        return None

    def _tick(self) -> None:
        elapsed = time.monotonic() - self._start
        if elapsed > self._timeout:  # if a failure is known, what has been learnt about it stands
            raise OutOfSteps
        if self._progress and elapsed > self._next_line:
            text = f"{self._phase or f'{self._tried():,} executions so far'}, {elapsed:.0f} s"
            if self._terminal:
                self._line.update(text)
            else:
                self._next_line = elapsed + 5
                print(text, file=sys.stderr, flush=True)

    def _bounded(self, program: Program, shorter_than: int) -> Search:
        search = Search(program, self._memory, max_steps=_SHORTENING_STEPS)
        search.shorter_than = shorter_than
        return search

    def _short_failure(self, program: Program, long: RanTooLong) -> Failure:
        """There is no end to the executions; but a failure would say more than giving up."""
        with contextlib.suppress(OutOfSteps):
            for length in _SHORT_RUNS:
                for failure in self._bounded(program, length).failures():
                    if not failure.is_doubtful():
                        return failure
        accesses = len(long.node.path(b"")) - 1
        raise Incomplete(
            f"{program.names[long.thread]} was still running after {accesses:,} accesses, at "
            f"{shown_top(long.node.stack)}. The turns of a loop are merged only if they keep "
            "reading the same values from the same places; if the thread does need more accesses, "
            f"raise max_steps from {self._max_steps:,}"
        ) from None

    def _explain(self, program: Program, failure: Failure) -> Violation:
        report = Report(program, failure)
        self._phase = "found a failure; looking for a shorter one"
        search = self._bounded(program, report.length)
        with contextlib.suppress(OutOfSteps, Unsupported):
            for other in search.failures():
                if other.events.bit_count() < report.length and not other.is_doubtful():
                    report = Report(program, other)
                    search.shorter_than = report.length
        self._phase = "found a failure; trying fences"
        fixes, advice = (
            Repair(program, self._memory).propose(report.nodes) if self._fixes else ((), "")
        )
        kind = "hang" if report.error is None else "exception"
        violation = Violation(report.text(self._memory, fixes, advice), kind, fixes)
        violation.__cause__ = report.error
        return violation


def _run(checker: _Check, scenario: Scenario, on_outcome: _OnOutcome) -> Result:
    __tracebackhide__ = True  # for pytest: the report matters, the checker's frames do not
    try:
        return checker.run(scenario, on_outcome)
    except (Violation, Incomplete, Unsupported) as error:
        raise error.with_traceback(None) from error.__cause__


def check(
    scenario: Scenario,
    memory: MemoryModel = "weak",
    *,
    max_steps: int = 1000,
    max_executions: int | None = 1_000_000,
    timeout: float | None = None,
    fixes: bool = True,
    progress: bool | None = None,
    prune: bool = True,
    seed: int = 0,
) -> Result:
    """Run the threads that `scenario()` returns through every execution that `memory` allows.

    Raises `Violation` if in one of them a thread raises or hangs, `Incomplete` if a bound ends
    the search first, and `Unsupported` if the code does what cannot be followed.

    max_steps: the accesses that one thread may make in one execution; a tenth of them may read
        one place with no write in between.
    max_executions: the executions that may be tried; None for any number.
    timeout: the seconds that the search may take.
    fixes: whether to look for fences that fix a failure.
    progress: whether a long search reports on stderr; by default, if that is a terminal.
    prune: False tries every interleaving, where one of each class would do.
    seed: picks the random executions with which a long search looks ahead for a failure.
    """
    __tracebackhide__ = True
    checker = _Check(memory, max_steps, max_executions, timeout, fixes, progress, prune, seed)
    return _run(checker, scenario, None)


def outcomes(
    scenario: Scenario,
    memory: MemoryModel = "weak",
    *,
    max_steps: int = 1000,
    max_executions: int | None = 1_000_000,
    timeout: float | None = None,
    fixes: bool = True,
    progress: bool | None = None,
    prune: bool = True,
    seed: int = 0,
) -> set[tuple[Any, ...]]:
    """Every tuple of the threads' results, and then at_end's, that `memory` allows.

    Lists in a result become tuples. The options and the errors are those of `check`.
    """
    __tracebackhide__ = True
    found: set[tuple[Any, ...]] = set()
    checker = _Check(memory, max_steps, max_executions, timeout, fixes, progress, prune, seed)
    _run(checker, scenario, lambda outcome: found.add(_hashable(outcome)))
    return found


def _hashable(value: Any) -> Any:
    if type(value) in (list, tuple):
        return tuple(map(_hashable, value))
    if isinstance(value, bytearray | set):
        return frozenset(value) if isinstance(value, set) else bytes(value)
    try:
        hash(value)
    except TypeError:
        raise TypeError(
            f"a thread returned {value!r}, which cannot be put in a set of outcomes; "
            "return numbers, bytes, tuples or lists"
        ) from None
    return value


def at_end(function: _F) -> _F:
    """Within a scenario: call `function(results)` after each execution, once all threads are done.

    It sees the final contents of memory, and `results` is the tuple of what the threads returned.
    It may assert, and its own result is added to the outcome. Usable as a decorator.
    """
    run = current()
    if run is None or run.threads or run.at_end is not None:
        raise RuntimeError("call at_end once, from a scenario that is being checked")
    run.at_end = function
    return function
