"""Finds in bytecode the points at which a thread can be seen to have come back to where it was.

A frame's state is its position, its variables and its value stack. The stack cannot be inspected,
so states are compared only at the heads of `while` loops, where it holds nothing but what the
enclosing `for` and `with` statements put there, and only within the loop.
"""

import dis
import functools
import itertools
import sys
from collections.abc import Callable, Hashable, Iterable
from types import CodeType
from typing import NamedTuple

from ._state import Mentions, mentions_of

TESTED = sys.implementation.name == "cpython" and sys.version_info[:2] <= (3, 15)

_JUMPS = frozenset(dis.hasjrel + dis.hasjabs)
_NO_NEXT = frozenset(
    "JUMP_FORWARD JUMP_BACKWARD JUMP_BACKWARD_NO_INTERRUPT RETURN_VALUE RETURN_CONST "
    "RAISE_VARARGS RERAISE".split()
)
_SEE_ALL_LOCALS = frozenset({"locals", "vars", "eval", "exec", "f_locals"})
_ONLY_LOOK = ("LOAD_", "PUSH_NULL", "PRECALL", "KW_NAMES", "BUILD_SLICE", "EXTENDED_ARG", "NOP")


class Head(NamedTuple):
    """A `while` loop. Both copies of its test, where the compiler makes two, have the same."""

    body: frozenset[int]  # the offsets of its instructions
    variables: tuple[str, ...]  # those that it mentions, and whose values can still matter
    mentions: Mentions
    # If no line begins at the second copy: the offsets there up to which nothing has been changed.
    unannounced: range


class _Flow:
    """The control-flow graph of a code object."""

    def __init__(self, code: CodeType) -> None:
        bytecode = dis.Bytecode(code)
        self.at = {each.offset: each for each in bytecode}
        self.following = dict(itertools.pairwise(self.at))
        self.handlers = {
            offset: (entry.target, entry.depth + 1 + entry.lasti)
            for entry in bytecode.exception_entries  # type: ignore[attr-defined]
            for offset in range(entry.start, entry.end, 2)
        }

    def edges(self, offset: int) -> list[tuple[int, bool]]:
        """Where control goes without an exception, and whether by a jump."""
        each = self.at[offset]
        edges = [(each.argval, True)] if each.opcode in _JUMPS else []
        if each.opname not in _NO_NEXT and offset in self.following:
            edges.append((self.following[offset], False))
        return edges

    def successors(self, offset: int) -> list[int]:
        handler = self.handlers.get(offset, ())[:1]
        return [*(target for target, _ in self.edges(offset)), *handler]

    def loop(self, heads: list[int]) -> frozenset[int]:
        """The instructions on a way from `heads` back to them that does not go above them."""
        onward = _closure(heads, lambda at: [o for o in self.successors(at) if o >= min(heads)])
        sources: dict[int, list[int]] = {offset: [] for offset in onward}
        for offset in onward:
            for target in onward.intersection(self.successors(offset)):
                sources[target].append(offset)
        return _closure(heads, sources.__getitem__)

    def looking(self, start: int) -> range:
        """From `start` to the end of the first instruction that does more than load something."""
        last = start
        while self.at[last].opname.startswith(_ONLY_LOOK):
            last = self.following[last]
        return range(start, self.following[last])

    def proper(self, offset: int) -> dis.Instruction:
        """The instruction at `offset`, past any prefix."""
        while self.at[offset].opname == "EXTENDED_ARG":
            offset = self.following[offset]
        return self.at[offset]

    def depths(self) -> dict[int, int]:
        """The depth of the value stack before each reachable instruction."""
        depths: dict[int, int] = {}
        todo = [(0, 0)]
        while todo:
            offset, depth = todo.pop()
            if offset in depths:
                continue
            depths[offset] = depth
            each = self.at[offset]
            if offset in self.handlers:
                todo.append(self.handlers[offset])
            for target, jump in self.edges(offset):
                resumes = each.opname == "RETURN_GENERATOR"
                effect = 1 if resumes else dis.stack_effect(each.opcode, each.arg, jump=jump)
                todo.append((target, depth + effect))
        return depths

    def live(self) -> dict[int, frozenset[str]]:
        """The variables that may be read, before being assigned, from each instruction on."""
        live = dict.fromkeys(self.at, frozenset[str]())
        changed = True
        while changed:
            changed = False
            for offset, each in reversed(self.at.items()):
                names = set[str]().union(*(live[target] for target, _ in self.edges(offset)))
                if each.opcode in dis.haslocal:
                    # A superinstruction, such as STORE_FAST_LOAD_FAST, has a verb for each name.
                    verbs = [w for w in each.opname.split("_") if w in ("LOAD", "STORE", "DELETE")]
                    operands = each.argval if isinstance(each.argval, tuple) else (each.argval,)
                    for verb, name in reversed(list(zip(verbs, operands, strict=False))):
                        if verb == "STORE":
                            names.discard(name)
                        else:
                            names.add(name)
                if offset in self.handlers:
                    names |= live[self.handlers[offset][0]]
                if names != live[offset]:
                    live[offset], changed = frozenset(names), True
        return live


def _closure(start: Iterable[int], onward: Callable[[int], list[int]]) -> frozenset[int]:
    found, todo = set[int](), list(start)
    while todo:
        if (offset := todo.pop()) not in found:
            found.add(offset)
            todo += onward(offset)
    return frozenset(found)


def _place(each: dis.Instruction) -> Hashable:
    return each.positions, each.opname


def _line(each: dis.Instruction) -> int:
    return (each.positions and each.positions.lineno) or 0


@functools.lru_cache(maxsize=1024)
def loops_of(code: CodeType) -> dict[int, Head]:
    """The heads of the `while` loops of `code`, by instruction offset."""
    flow = _Flow(code)
    depths = flow.depths()
    back = {
        offset: each.argval
        for offset, each in flow.at.items()
        if offset in depths and each.opcode in _JUMPS and each.argval <= offset
    }
    copies: list[list[int]] = []
    for jump, target in back.items():
        if flow.proper(target).opname in ("FOR_ITER", "SEND"):
            continue
        # Up to 3.13 a loop's test is compiled twice, above the body and below it. Taking the two
        # for one place lets a single fruitless poll show that a thread is waiting.
        level = [o for o in sorted(depths) if o <= jump and depths[o] == depths[target]]
        above = {_place(flow.at[o]): o for o in level if o < target}
        for offset in level:
            each = flow.at[offset]
            in_test = offset >= target and 0 < _line(each) <= _line(flow.at[target])
            if in_test and _place(each) in above:
                copies.append([above[_place(each)], offset])
                break
        if not any(target in group for group in copies):
            copies.append([target])
    if not copies:
        return {}

    live = flow.live()
    cells = {*code.co_cellvars, *code.co_freevars}
    heads = {}
    for group in copies:
        body = flow.loop(group)
        instructions = [flow.at[offset] for offset in sorted(body)]
        operands = [e.argval for e in instructions if e.opcode in (*dis.haslocal, *dis.hasfree)]
        named = {n for each in operands for n in (each if isinstance(each, tuple) else (each,))}
        used = mentions_of(instructions)
        if _SEE_ALL_LOCALS.isdisjoint(code.co_names):
            named &= cells.union(*(live[offset] for offset in group))
        if "super" in used.names:  # it takes the first argument without naming it
            named.update(code.co_varnames[:1])
        second = flow.looking(group[-1]) if len(group) > 1 else range(0)
        head = Head(body, tuple(sorted(named)), used, second)
        heads.update(dict.fromkeys(group, head))
    for jump, target in back.items():  # some versions report a backward jump at its source
        if flow.at[jump].opname == "JUMP_BACKWARD" and target in heads:
            heads[jump] = heads[target]
    return heads
