"""The statements and expressions around an instruction, and the variables that get its result."""

import ast
import functools
import linecache
from collections.abc import Iterable, Iterator
from types import CodeType

from ._source import Span, span_at

Frame = tuple[CodeType, int]
_ASSIGNMENTS = (ast.Assign, ast.AnnAssign, ast.AugAssign, ast.NamedExpr)


def statements(frame: Frame) -> list[ast.stmt]:
    """Those that contain an instruction, from its function's definition inwards."""
    span = span_at(*frame)
    found: list[ast.stmt] = []
    for each in _around(_parsed(span.file, "".join(linecache.getlines(span.file))), span):
        found = [each] if isinstance(each, ast.FunctionDef) else [*found, each]
    return found


def expressions(frame: Frame) -> list[ast.expr]:
    """Those that contain an instruction."""
    span = span_at(*frame)
    nodes = (node for statement in statements(frame)[-1:] for node in ast.walk(statement))
    return [node for node in nodes if isinstance(node, ast.expr) and _contains(node, span)]


class Results:
    """What is computed from the results of some instructions, going by names alone."""

    def __init__(self, frames: Iterable[Frame]) -> None:
        frames = set(frames)
        self._expressions = {each for frame in frames for each in expressions(frame)}
        self._names: set[str] = set()
        functions = {each for frame in frames for each in statements(frame)[:1]}
        assignments = [pair for function in functions for pair in _assignments(function)]
        known = -1
        while known < len(self._names):
            known = len(self._names)
            for target, value in assignments:
                if self.are_in(value):
                    self._names.update(_names(target, ast.Store))

    def are_in(self, node: ast.expr) -> bool:
        return node in self._expressions or not self._names.isdisjoint(_names(node, ast.Load))


def _assignments(function: ast.stmt) -> Iterator[tuple[ast.expr, ast.expr]]:
    for each in ast.walk(function):
        if isinstance(each, _ASSIGNMENTS) and each.value is not None:
            for target in each.targets if isinstance(each, ast.Assign) else [each.target]:
                if isinstance(target, ast.Tuple) and isinstance(each.value, ast.Tuple):
                    yield from zip(target.elts, each.value.elts, strict=False)
                else:
                    yield target, each.value


def _names(node: ast.expr, use: type[ast.expr_context]) -> Iterator[str]:
    for each in ast.walk(node):
        if isinstance(each, ast.Name | ast.Attribute) and isinstance(each.ctx, use):
            yield each.id if isinstance(each, ast.Name) else f".{each.attr}"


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
