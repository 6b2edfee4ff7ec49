"""What atomics need of a run: memory for `shared()`, and a choice of order for `add_at()`."""

from typing import Any

from pyfence._atomics.atomic import Atomic
from pyfence._core.order import RELAXED

from .. import _ops, _standins
from .._aliases import METHODS
from .._memory import bytes_of
from ._word import Word
from ._world import world


def _shared(cls: Any, value: Any = 0) -> Any:
    here = world()
    atomic = cls.from_buffer(bytes_of(here.block(here.serial(), cls.nbytes(), None)))
    if repr(cls._type.operand(value)) not in ("0", "0.0"):  # but -0.0 has other bits
        atomic.store(value, RELAXED)
    return atomic


def _any_of(state: None, count: int) -> list[tuple[None, int]]:
    return [(state, choice) for choice in range(count)]


def _choose(count: int, name: str) -> int:
    here = world()
    word = Word(here, ("choice", here.thread), name, None)
    return int(word.update("choose", _ops.RELAXED, _any_of, count, chooses=True))


METHODS[Atomic, "shared"] = _shared
_standins.choosers.append(_choose)
