"""Tells a thread that merely raises when its time is up from one that goes on and fails."""

import ast
import functools
import itertools
import linecache
import queue
from collections.abc import Iterator
from types import CodeType
from typing import NamedTuple

from ._ops import LOAD
from ._source import Span, Stack, span_at
from ._turns import Reads, place_of

_LOOPS = (ast.While, ast.For)


class Expiry(NamedTuple):
    """The moment at which a wait ran out of time, or of turns."""

    position: int  # in the thread's log
    stack: Stack
    reads: Reads  # that did not end the wait; none if time has passed outside any known wait
    timed: Stack | None = None  # for a loop: where it slept or read a clock; empty if it did not
    is_forced: bool = False  # time passed to end a delay, so no execution goes on without that


def gives_up(
    expiry: Expiry, since: Reads, fruitless: Reads, error: BaseException, stack: Stack
) -> bool:
    """Whether `error`, raised at `stack` after the accesses `since`, only reports `expiry`."""
    is_timeout = isinstance(error, queue.Empty | queue.Full) or any(
        "timeout" in kind.__name__.lower() for kind in type(error).__mro__
    )
    if is_timeout and not expiry.reads:
        return True
    if expiry.is_forced:
        return False
    known = {(place_of(access), value) for access, value in expiry.reads or fruitless}
    loads = [(place_of(access), value) for access, value in since if access.kind == LOAD]
    if not known.issuperset(loads):
        return False
    if is_timeout or (not expiry.reads and len(loads) == len(since)):
        return True
    if expiry.timed == () and isinstance(error, AssertionError):  # on a bare count of turns
        return False
    return _follows(expiry, stack, read_again=bool(loads))


def _follows(expiry: Expiry, stack: Stack, read_again: bool) -> bool:
    """Whether the code at `stack` is part of the wait, or only asks how that ended."""
    pairs = list(zip(expiry.stack, stack, strict=False))
    depth = next((i for i, (a, b) in enumerate(pairs) if a != b), len(pairs) - 1)
    if not pairs or pairs[depth][0][0] is not pairs[depth][1][0]:
        return False
    waited, raised = map(_statements, pairs[depth])
    if not waited or not raised:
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
        if loops and loops[-1] in raised:
            return True
        wait = loops[-1] if loops and loops[-1] in waited else wait
    return _tests_the_answer(wait, raised, read_again)


def _tests_the_answer(wait: ast.stmt, raised: list[ast.stmt], read_again: bool) -> bool:
    """Whether it raises in the wait's statement or the next, asking only if the wait succeeded."""
    for outer, inner in zip([None, *raised], raised, strict=False):
        siblings = [] if outer is None else list(ast.iter_child_nodes(outer))
        if inner is wait or (wait, inner) in itertools.pairwise(siblings):
            guards = [e.test for e in raised[raised.index(inner) :] if hasattr(e, "test")]
            return read_again or not any(map(_compares, guards))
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


def _around(node: ast.AST, span: Span) -> Iterator[ast.stmt]:
    for child in ast.iter_child_nodes(node):
        if isinstance(child, ast.stmt):
            end = child.end_lineno or 0, child.end_col_offset or 0
            if (child.lineno, child.col_offset) <= span.start and span.end <= end:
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
