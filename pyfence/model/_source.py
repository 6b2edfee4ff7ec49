"""Where in the user's source an access was made, and where a fence could go before it."""

import ast
import functools
import itertools
import linecache
import os
import sys
import sysconfig
from types import CodeType, FrameType
from typing import NamedTuple

_OURS = os.path.dirname(os.path.dirname(__file__)) + os.sep
_STDLIB = sysconfig.get_path("stdlib") + os.sep
_TOOLS = (f"{os.sep}_pytest{os.sep}", f"-packages{os.sep}numpy{os.sep}")
_RESUMABLE = 0x20 | 0x80 | 0x200  # the flags of generators and coroutines

# The user's frames at an access, outermost first: code and instruction offset.
Stack = tuple[tuple[CodeType, int], ...]
# Their files and lines, which are the same for both copies that the compiler makes of a test.
Site = tuple[tuple[str, int], ...]


def is_installed(file: str) -> bool:
    return "site-packages" in file or "dist-packages" in file


@functools.lru_cache(maxsize=4096)
def is_user_file(file: str) -> bool:
    """Whether `file` belongs neither to pyfence, pytest or numpy, nor to the standard library."""
    if file.startswith((_OURS, "<frozen ")) or any(folder in file for folder in _TOOLS):
        return False
    return is_installed(file) or not file.startswith(_STDLIB)


def offset_of(frame: FrameType) -> int:
    """That of the instruction in progress."""
    offset, instructions = frame.f_lasti, frame.f_code.co_code
    while not instructions[offset]:  # a specialised one leaves f_lasti in its inline cache
        offset -= 2
    return offset


def stack_above(base: FrameType | None) -> Stack:
    """Where the user's frames are that have been entered since `base`."""
    return tuple([(each.f_code, offset_of(each)) for each in frames_above(base)[::-1]])


def frames_above(base: FrameType | None) -> list[FrameType]:
    """The user's frames that have been entered since `base`, innermost first."""
    frames = []
    frame: FrameType | None = sys._getframe(1)
    while frame is not None and frame is not base:
        if is_user_file(frame.f_code.co_filename):
            frames.append(frame)
        frame = frame.f_back
    return frames


def site_above(base: FrameType | None) -> Site:
    """What `site_of(stack_above(base))` gives, sooner."""
    return tuple([(each.f_code.co_filename, each.f_lineno) for each in frames_above(base)[::-1]])


@functools.lru_cache(maxsize=4096)
def site_of(stack: Stack) -> Site:
    return tuple((code.co_filename, span_at(code, offset).line) for code, offset in stack)


def entry_frame() -> FrameType:
    """The frame of pyfence that the user's code has called."""
    frame = sys._getframe(1)
    while frame.f_back is not None and not is_user_file(frame.f_back.f_code.co_filename):
        frame = frame.f_back
    return frame


class Span(NamedTuple):
    """A statement or an expression."""

    file: str
    start: tuple[int, int]  # line, column
    end: tuple[int, int]
    is_statement: bool = False

    @property
    def line(self) -> int:
        return self.start[0]

    def contains(self, other: "Span") -> bool:
        return self.file == other.file and self.start <= other.start and other.end <= self.end

    def text(self) -> str:
        """As much of it as is on its first line."""
        line = linecache.getline(self.file, self.line).encode()
        end = self.end[1] if self.end[0] == self.line else None
        return line[self.start[1] : end].decode(errors="replace").strip()


def span_at(code: CodeType, offset: int) -> Span:
    """The expression that an instruction evaluates."""
    line, last, column, end = next(itertools.islice(code.co_positions(), offset // 2, None))
    line = line or code.co_firstlineno
    if column is None or end is None:  # python -X no_debug_ranges
        text = linecache.getline(code.co_filename, line).rstrip()
        last, column, end = line, len(text) - len(text.lstrip()), len(text.encode())
    return Span(code.co_filename, (line, column), (last or line, end))


def shown(file: str, line: int) -> str:
    """`file:line`, relative to the working directory if it lies below that."""
    return f"{file.removeprefix(os.getcwd() + os.sep)}:{line}"


def shown_top(stack: Stack) -> str:
    """The place of the innermost frame."""
    if not stack:
        return "an unknown place"
    span = span_at(*stack[-1])
    return shown(span.file, span.line)


class _Statement(NamedTuple):
    span: Span
    compound: bool
    repeats: bool  # whether one execution of it may evaluate an expression of its own many times


@functools.lru_cache(maxsize=32)
def _statements(file: str, source: str) -> list[_Statement]:
    """Each statement that another can be put before."""
    try:
        tree = ast.parse(source)
    except SyntaxError:
        return []
    found = []
    for node in ast.walk(tree):
        if isinstance(node, ast.stmt) and node.end_lineno and node.end_col_offset:
            start, end = (node.lineno, node.col_offset), (node.end_lineno, node.end_col_offset)
            span = Span(file, start, end, is_statement=True)
            own = [part for part in ast.iter_child_nodes(node) if isinstance(part, ast.expr)]
            parts = itertools.chain([node], *map(ast.walk, own))
            repeats = any(isinstance(part, ast.While | ast.comprehension) for part in parts)
            if not span.text().startswith("elif"):
                found.append(_Statement(span, hasattr(node, "body"), repeats))
    return sorted(found)


def _statement_at(code: CodeType, offset: int) -> _Statement | None:
    if code.co_name.startswith("<"):  # a lambda or a comprehension has no statements
        return None
    file, inner = code.co_filename, span_at(code, offset)
    for statement in reversed(_statements(file, "".join(linecache.getlines(file)))):
        if statement.span.contains(inner):
            # A generator may be resumed in the middle of a loop without having begun it anew.
            return None if statement.compound and code.co_flags & _RESUMABLE else statement
    return None


def sites_between(previous: Stack, current: Stack) -> tuple[Span, ...]:
    """Places where an inserted fence is certain to run between two calls into pyfence.

    The most natural comes first: a statement of the function that led to both calls.
    """
    shared = 0
    while shared < min(len(previous), len(current) - 1) and previous[shared] == current[shared]:
        shared += 1
    sites = []
    for depth in range(shared, len(current)):
        code, offset = current[depth]
        if (statement := _statement_at(code, offset)) is None:
            continue
        if depth == shared < len(previous) and previous[depth][0] is code:
            again = offset <= previous[depth][1] and not statement.repeats
            if not again and statement.span.contains(span_at(*previous[depth])):
                continue
        sites.append(statement.span)
    if current and not sites:  # two accesses in one statement
        access = span_at(*current[-1])
        if previous[-1:] == current[-1:] or not previous or access != span_at(*previous[-1]):
            sites.append(access)
    return tuple(sites)
