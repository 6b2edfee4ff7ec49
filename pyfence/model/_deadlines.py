"""Tells a thread that merely raises when its time is up from one that goes on and fails."""

import ast
import functools
import itertools
import queue
from collections.abc import Collection
from typing import NamedTuple

from ._ops import LOAD
from ._source import Stack
from ._syntax import Frame, Results, expressions, statements
from ._turns import Reads, place_of

_LOOPS = (ast.While, ast.For)
_COMPREHENSIONS = (ast.ListComp, ast.SetComp, ast.DictComp, ast.GeneratorExp)


class Expiry(NamedTuple):
    """The moment at which a wait ran out of time, or of turns."""

    position: int  # in the thread's log
    stack: Stack
    reads: Reads  # that did not end the wait; none if time has passed outside any known wait
    timed: Stack | None = None  # for a loop: where it slept or read a clock; empty if it did not


class Raise:
    """An error, with where its thread has made accesses and has read clocks."""

    def __init__(
        self, error: BaseException, stack: Stack, accessed: list[Stack], clocked: Collection[Frame]
    ) -> None:
        self.error, self.stack = error, stack
        self.polled = accessed[-1] if accessed else ()
        self.statements = [each for frame in stack for each in statements(frame)]
        self.is_timeout = isinstance(error, queue.Empty | queue.Full) or any(
            "timeout" in kind.__name__.lower() for kind in type(error).__mro__
        )
        self._accessed, self._clocked = accessed, clocked

    @functools.cached_property
    def _times(self) -> Results:
        return Results(self._clocked)

    @functools.cached_property
    def _data(self) -> Results:
        return Results(itertools.chain(*self._accessed))

    def asks_the_time(self, test: ast.expr) -> bool:
        """Whether a test uses what a clock gave, and nothing that was read from memory."""
        return self._times.are_in(test) and not self._data.are_in(test)

    def blames_data(self) -> bool:
        """Whether the last test on the way uses what was read from memory, and no clock."""
        tests = _tests([each for each in self.statements if not isinstance(each, ast.While)])
        return any(self._data.are_in(e) and not self._times.are_in(e) for e in tests[-1:])

    def checks_a_time(self) -> bool:
        """Whether it is from a call like `self.assertLess(elapsed, 5)`."""
        calls = [each.value for each in self.statements if isinstance(each, ast.Expr)]
        return not self.blames_data() and any(
            any(map(self._times.are_in, call.args)) and not self._data.are_in(call)
            for call in calls
            if isinstance(call, ast.Call)
        )

    def is_deliberate(self) -> bool:
        """Whether it is from a `raise`, an `assert`, or a call like sys.exit() or pytest.fail()."""
        return not isinstance(self.error, Exception) or any(
            isinstance(each, ast.Raise | ast.Assert) or ast.unparse(each).startswith("self.fail(")
            for each in self.statements[-1:]
        )

    def blames_time(self) -> bool:
        """Whether it is raised on purpose, and the last test on the way there asks the time."""
        return self.is_deliberate() and any(map(self.asks_the_time, _tests(self.statements)[-1:]))


def gives_up(expiry: Expiry, since: Reads, fruitless: Reads, raised: Raise) -> bool:
    """Whether an error, raised after the accesses `since`, only reports `expiry`."""
    if raised.is_timeout and not expiry.reads:
        return True
    known = {(place_of(access), value) for access, value in expiry.reads or fruitless}
    loads = [(place_of(access), value) for access, value in since if access.kind == LOAD]
    if not known.issuperset(loads):
        return False
    if raised.is_timeout:
        return True
    if not expiry.reads and expiry.timed is None:  # a loop here may yet turn out to be a wait
        loops = [each for each in _loops(expiry.stack) if not _runs_out_anyway(each, raised)]
        if any(each in raised.statements for each in loops):
            return not raised.blames_data()
        if len(loads) == len(since) and raised.blames_time():
            return True
        if not loops:
            return raised.checks_a_time()
    if expiry.timed == () and isinstance(raised.error, AssertionError):  # on a bare count of turns
        return False
    return _follows(expiry, raised, read_again=bool(loads))


def gives_up_after_delay(delay: Stack, raised: Raise) -> bool:
    """Whether an error only reports that a busy delay has used up the time of a polling loop.

    No execution goes on without that delay, so an error that is dropped here is found nowhere else.
    """
    loops = set(_loops(delay)).intersection(_loops(raised.polled))
    if not loops or len(raised.statements) < 2 or not raised.is_deliberate():
        return False
    outer, last = raised.statements[-2:]
    neighbours = list(itertools.pairwise(ast.iter_child_nodes(outer)))
    follows = any((loop, last) in neighbours or last in loop.orelse for loop in loops)
    return raised.is_timeout or raised.blames_time() or (follows and isinstance(last, ast.Raise))


@functools.lru_cache(maxsize=4096)
def is_in_a_while(stack: Stack) -> bool:
    """Whether the innermost loop around the code at `stack` is a `while`, or may be one."""
    for frame in reversed(stack):
        if any(isinstance(each, _COMPREHENSIONS) for each in expressions(frame)):
            return False
        if not statements(frame):  # its source is unknown
            return True
        if loops := _loops((frame,)):
            return isinstance(loops[-1], ast.While)
    return False


def _loops(stack: Stack) -> list[ast.While | ast.For]:
    return [each for frame in stack for each in statements(frame) if isinstance(each, _LOOPS)]


def _tests(path: list[ast.stmt]) -> list[ast.expr]:
    return [each.test for each in path if hasattr(each, "test")]


def _follows(expiry: Expiry, raised: Raise, read_again: bool) -> bool:
    """Whether the code that raises is part of the wait, or only asks how that ended."""
    pairs = list(zip(expiry.stack, raised.stack, strict=False))
    depth = next((i for i, (a, b) in enumerate(pairs) if a != b), len(pairs) - 1)
    if not pairs or pairs[depth][0][0] is not pairs[depth][1][0]:
        return False
    waited, raising = map(statements, pairs[depth])
    if not waited or not raising:
        return False
    wait = waited[-1]
    if expiry.timed is not None:
        timed = _loops(expiry.timed)
        loops = [each for each in _loops(expiry.stack[depth:]) if each in timed or not expiry.timed]
        if loops and loops[-1] in raising:
            return True
        wait = loops[-1] if loops and loops[-1] in waited else wait
    if _runs_out_anyway(wait, raised):
        return False
    called = _tests([each for frame in raised.stack[depth + 1 :] for each in statements(frame)])
    called = [test for test in called if not raised.asks_the_time(test)]
    return _tests_the_answer(wait, raising, called, read_again)


def _runs_out_anyway(loop: ast.stmt, raised: Raise) -> bool:
    """Whether it is a loop that nothing but its time or its count can end, and so is no wait."""
    if any(isinstance(each, ast.Break | ast.Return | ast.Yield) for each in ast.walk(loop)):
        return False
    if isinstance(loop, ast.While):
        is_simple = not any(isinstance(each, ast.BoolOp) for each in ast.walk(loop.test))
        return is_simple and raised.asks_the_time(loop.test)
    return isinstance(loop, ast.For) and ast.unparse(loop.iter).startswith("range(")


def _tests_the_answer(
    wait: ast.stmt, raising: list[ast.stmt], called: list[ast.expr], read_again: bool
) -> bool:
    """Whether it raises in the wait's statement or the next, asking only if the wait succeeded.

    A statement with no test of its own is judged by those of the functions that it has `called`.
    """
    for outer, inner in zip([None, *raising], raising, strict=False):
        siblings = [] if outer is None else list(ast.iter_child_nodes(outer))
        if inner is wait or (wait, inner) in itertools.pairwise(siblings):
            guards = _tests(raising[raising.index(inner) :]) or called
            return read_again or not any(map(_compares, guards))
    return False


def _compares(test: ast.expr) -> bool:
    """Whether a test looks at a value, and not only at whether there is one."""
    if isinstance(test, ast.UnaryOp):
        return _compares(test.operand)
    if isinstance(test, ast.BoolOp):
        return any(map(_compares, test.values))
    return isinstance(test, ast.Compare) and not isinstance(test.ops[0], ast.Is | ast.IsNot)
