"""The state of a lock, an event or a queue, as one word of modelled memory.

A state is any hashable value, and the word holds its number. An operation is a pure function from
a state to each state and result that can follow, none if it must wait. It is made as one
read-modify-write, so the search needs to know nothing about locks.
"""

import struct
from collections.abc import Callable, Hashable, Sequence
from typing import Any

from .._ops import LOAD, OPAQUE, RELAXED, UPDATE, Access, Change
from .._state import Inert
from .._view import refuse
from ._world import Check, World

Step = Callable[..., Sequence[tuple[Any, Any]]]
BLOCKED: Any = object()  # the result of an operation that could not be made in time

# If several states could have been written, by whom and which; and the state's number. The first
# byte means nothing, since the search flips a bit of it to see what depends on a value.
_WORD = struct.Struct("xBHI")


def _state(check: Check, initial: Any, word: bytes) -> Any:
    number = _WORD.unpack(word)[2]
    return check.values[number] if number else initial


def _number(check: Check, initial: Any, state: Any) -> int:
    if state == initial:
        return 0
    if state not in check.numbers:
        check.numbers[state] = len(check.values)
        check.values.append(state)
    return check.numbers[state]


def _written(
    old: bytes, check: Check, initial: Any, chooser: int, newest: bool, step: Step, *arguments: Any
) -> tuple[bytes, ...]:
    state = _state(check, initial, old)
    outcomes = step(state, *arguments)
    if len(outcomes) > 1:
        numbers = [_number(check, initial, new) for new, _ in outcomes]
        return tuple(_WORD.pack(chooser, i, number) for i, number in enumerate(numbers))
    if outcomes and outcomes[0][0] != state:
        return (_WORD.pack(0, 0, _number(check, initial, outcomes[0][0])),)
    return (old,) if outcomes or newest else ()


def _look(state: Any) -> list[tuple[Any, Any]]:
    return [(state, state)]


class Word(Inert):
    __slots__ = ("_block", "_check", "_initial")

    def __init__(self, world: World, key: Hashable, name: str, initial: Hashable) -> None:
        self._block = world.block(key, _WORD.size, name)
        self._check, self._initial = world.check, initial

    def _perform(self, verb: str, order: int, change: Change | None = None) -> bytes:
        kind, block = LOAD if change is None else UPDATE, self._block
        return block.perform(
            Access(kind, block.index, 0, _WORD.size, order, b"", change, (), verb, OPAQUE)
        )

    def load(self, verb: str, order: int) -> Any:
        """The state, which may be stale."""
        return _state(self._check, self._initial, self._perform(verb, order))

    def newest(self, verb: str, order: int) -> Any:
        """The state, as it is read under a mutex."""
        return self.update(verb, order, _look)

    def update(
        self,
        verb: str,
        order: int,
        step: Step,
        *arguments: Any,
        timeout: float | None = None,
        error: BaseException | None = None,
        newest: bool = False,
        chooses: bool = False,
    ) -> Any:
        """Make `step(state, *arguments)`, waiting until it can be made, and return its result.

        After `timeout` it raises `error`, or else returns BLOCKED; on a stale state too, unless
        `newest`. Pass `chooses` if the step can have several outcomes, with different results.
        """
        run = self._block.follower()
        chooser = (run.thread or 0) + 1 if run is not None and chooses else 0
        newest = newest and timeout is not None
        change = Change(_written, (self._check, self._initial, chooser, newest, step, *arguments))
        old = self._perform(verb, order, change)
        outcomes = step(_state(self._check, self._initial, old), *arguments)
        if not outcomes:
            return self.not_yet(timeout, error)
        if run is None or not chooser or len(outcomes) == 1:
            return outcomes[0][1]
        # The search has picked one, which the thread learns by reading its own write.
        if (written := self._perform("go on with", RELAXED)) not in change(old):
            run.discard()
        return outcomes[_WORD.unpack(written)[1]][1]

    def not_yet(self, timeout: float | None, error: BaseException | None, reads: int = 1) -> Any:
        """The last `reads` accesses do not end a wait."""
        run = self._block.follower()
        if timeout is None or timeout == float("inf"):
            if run is None:
                refuse("this wait can never end, since it is not in one of the scenario's threads")
            run.wait(reads)
        if run is not None and timeout > 0:
            run.expire() if error is None else run.time_out(error)
        if error is not None:
            raise error
        return BLOCKED
