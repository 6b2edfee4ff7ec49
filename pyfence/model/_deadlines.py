"""Tells a thread that merely raises when its time is up from one that goes on and fails."""

import ast
import functools
import itertools
import linecache
import queue
from collections.abc import Collection, Iterator
from types import CodeType
from typing import NamedTuple

from ._ops import LOAD
from ._source import Span, Stack, span_at
from ._turns import Reads, place_of

_LOOPS = (ast.While, ast.For)
_EQUALITIES = (ast.Eq, ast.NotEq, ast.In, ast.NotIn)


class Expiry(NamedTuple):
    """The moment at which a wait ran out of time, or of turns."""

    position: int  # in the thread's log
    stack: Stack
    reads: Reads  # that did not end the wait; none if time has passed outside any known wait
    timed: Stack | None = None  # for a loop: where it slept or read a clock; empty if it did not


class Raise(NamedTuple):
    error: BaseException
    stack: Stack
    polled: Stack  # where the thread made its last access
    clocked: Collection[tuple[CodeType, int]]  # the calls that have led it to a clock


def gives_up(expiry: Expiry, since: Reads, fruitless: Reads, raised: Raise) -> bool:
    """Whether an error, raised after the accesses `since`, only reports `expiry`."""
    error, is_timeout = raised.error, _is_timeout(raised.error)
    if is_timeout and not expiry.reads:
        return True
    known = {(place_of(access), value) for access, value in expiry.reads or fruitless}
    loads = [(place_of(access), value) for access, value in since if access.kind == LOAD]
    if not known.issuperset(loads):
        return False
    if is_timeout or (not expiry.reads and len(loads) == len(since) and _blames_time(raised)):
        return True
    if expiry.timed == () and isinstance(error, AssertionError):  # on a bare count of turns
        return False
    return _follows(expiry, raised, read_again=bool(loads))


def gives_up_after_delay(delay: Stack, raised: Raise) -> bool:
    """Whether an error only reports that a busy delay has used up the time of a polling loop.

    No execution goes on without that delay, so an error that is dropped here is found nowhere else.
    """
    if _loops_around(delay).isdisjoint(_loops_around(raised.polled)):
        return False
    return _blames_time(raised) or (_is_timeout(raised.error) and _is_deliberate(raised))


def _is_timeout(error: BaseException) -> bool:
    return isinstance(error, queue.Empty | queue.Full) or any(
        "timeout" in kind.__name__.lower() for kind in type(error).__mro__
    )


@functools.lru_cache(maxsize=4096)
def is_in_a_while(stack: Stack) -> bool:
    """Whether the innermost loop that the code at `stack` is in is a `while`."""
    loops = [each for frame in stack for each in _statements(frame) if isinstance(each, _LOOPS)]
    return not loops or isinstance(loops[-1], ast.While)  # no loop: its source may be unknown


def _loops_around(stack: Stack) -> set[ast.stmt]:
    return {each for frame in stack for each in _statements(frame) if isinstance(each, _LOOPS)}


def _is_deliberate(raised: Raise) -> bool:
    """Whether it comes from a `raise`, an `assert`, or a call like sys.exit() or pytest.fail()."""
    last = _statements(raised.stack[-1])[-1:] if raised.stack else []
    return not isinstance(raised.error, Exception) or any(
        isinstance(each, ast.Raise | ast.Assert) or ast.unparse(each).startswith("self.fail(")
        for each in last
    )


def _blames_time(raised: Raise) -> bool:
    """Whether it is raised on purpose, and the last test on the way there asks for the time."""
    guards = [
        (each.test, frame[0])
        for frame in raised.stack
        for each in _statements(frame)
        if hasattr(each, "test")
    ]
    return bool(guards) and _is_deliberate(raised) and _asks_the_time(*guards[-1], raised)


def _asks_the_time(test: ast.expr, code: CodeType, raised: Raise) -> bool:
    """Whether a test uses a clock, or a variable that was computed from one, and no equality."""
    frames = [frame for frame in raised.clocked if frame[0] is code]
    calls = [span_at(*frame) for frame in frames]
    names: set[str] = set()

    def uses_a_clock(node: ast.expr) -> bool:
        mentioned = {each.id for each in ast.walk(node) if isinstance(each, ast.Name)}
        return bool(mentioned & names) or any(_contains(node, call) for call in calls)

    for function in {each for frame in frames for each in _statements(frame)[:1]}:
        assignments = [each for each in ast.walk(function) if isinstance(each, ast.Assign)]
        for each in sorted(assignments, key=lambda each: each.lineno):
            if uses_a_clock(each.value):
                names.update(target.id for target in each.targets if isinstance(target, ast.Name))
    return uses_a_clock(test) and not any(isinstance(each, _EQUALITIES) for each in ast.walk(test))


def _follows(expiry: Expiry, raised: Raise, read_again: bool) -> bool:
    """Whether the code that raises is part of the wait, or only asks how that ended."""
    pairs = list(zip(expiry.stack, raised.stack, strict=False))
    depth = next((i for i, (a, b) in enumerate(pairs) if a != b), len(pairs) - 1)
    if not pairs or pairs[depth][0][0] is not pairs[depth][1][0]:
        return False
    waited, raising = map(_statements, pairs[depth])
    if not waited or not raising:
        return False
    wait = waited[-1]
    if expiry.timed is not None:
        timed = [each for frame in expiry.timed for each in _statements(frame)]
        loops = [
            each
            for frame in expiry.stack[depth:]
            for each in _statements(frame)
            if isinstance(each, _LOOPS) and (each in timed or not timed)
        ]
        if loops and loops[-1] in raising:
            return True
        wait = loops[-1] if loops and loops[-1] in waited else wait
    elif not expiry.reads and isinstance(wait, ast.If) and wait in raising:
        return False  # work that is done from time to time
    if _runs_out_anyway(wait, pairs[depth][0][0], raised):
        return False
    called = [
        each.test
        for frame in raised.stack[depth + 1 :]
        for each in _statements(frame)
        if hasattr(each, "test") and not _asks_the_time(each.test, frame[0], raised)
    ]
    return _tests_the_answer(wait, raising, called, read_again)


def _runs_out_anyway(loop: ast.stmt, code: CodeType, raised: Raise) -> bool:
    """Whether it is a loop that nothing but its time or its count can end, and so is no wait."""
    if any(isinstance(each, ast.Break | ast.Return | ast.Yield) for each in ast.walk(loop)):
        return False
    if isinstance(loop, ast.While):
        return isinstance(loop.test, ast.Compare) and _asks_the_time(loop.test, code, raised)
    return isinstance(loop, ast.For) and ast.unparse(loop.iter).startswith("range(")


def _tests_the_answer(
    wait: ast.stmt, raising: list[ast.stmt], called: list[ast.expr], read_again: bool
) -> bool:
    """Whether it raises in the wait's statement or the next, asking only if the wait succeeded.

    `called` has the tests in the functions that the statement calls.
    """
    for outer, inner in zip([None, *raising], raising, strict=False):
        siblings = [] if outer is None else list(ast.iter_child_nodes(outer))
        if inner is wait or (wait, inner) in itertools.pairwise(siblings):
            guards = [e.test for e in raising[raising.index(inner) :] if hasattr(e, "test")]
            return read_again or not any(map(_compares, guards + called))
    return False


def _compares(test: ast.expr) -> bool:
    """Whether a test looks at a value, and not only at whether there is one."""
    if isinstance(test, ast.UnaryOp):
        return _compares(test.operand)
    if isinstance(test, ast.BoolOp):
        return any(map(_compares, test.values))
    return isinstance(test, ast.Compare) and not isinstance(test.ops[0], ast.Is | ast.IsNot)


def _statements(frame: tuple[CodeType, int]) -> list[ast.stmt]:
    """The statements that contain an instruction, from its function's definition inwards."""
    span = span_at(*frame)
    found: list[ast.stmt] = []
    for each in _around(_parsed(span.file, "".join(linecache.getlines(span.file))), span):
        found = [each] if isinstance(each, ast.FunctionDef) else [*found, each]
    return found


def _contains(node: ast.stmt | ast.expr, span: Span) -> bool:
    end = node.end_lineno or 0, node.end_col_offset or 0
    return (node.lineno, node.col_offset) <= span.start and span.end <= end


def _around(node: ast.AST, span: Span) -> Iterator[ast.stmt]:
    for child in ast.iter_child_nodes(node):
        if isinstance(child, ast.stmt):
            if _contains(child, span):
                yield child
                yield from _around(child, span)
        elif isinstance(child, ast.excepthandler | ast.match_case):
            yield from _around(child, span)


@functools.lru_cache(maxsize=32)
def _parsed(file: str, source: str) -> ast.AST:
    try:
        return ast.parse(source, file)
    except SyntaxError:
        return ast.Module([], [])
