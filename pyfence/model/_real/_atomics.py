"""`Atomic*.shared()`: an atomic on a block of modelled memory."""

from typing import Any

from pyfence._atomics.atomic import Atomic
from pyfence._core.order import RELAXED

from .._aliases import METHODS
from .._memory import bytes_of
from ._world import world


def _shared(cls: Any, value: Any = 0) -> Any:
    here = world()
    atomic = cls.from_buffer(bytes_of(here.block(here.serial(), cls.nbytes(), None)))
    if repr(cls._type.operand(value)) not in ("0", "0.0"):  # but -0.0 has other bits
        atomic.store(value, RELAXED)
    return atomic


METHODS[Atomic, "shared"] = _shared
