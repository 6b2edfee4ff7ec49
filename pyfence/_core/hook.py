"""The seams through which pyfence.model and `pyfence reorder` follow a program."""

from __future__ import annotations

from .backend import decline_all

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any, Protocol

    class Checker(Protocol):
        def fence(self, name: str) -> None:
            """Called before each fence."""

        def touch(self, target: object) -> None:
            """Called before each operation on a real object; it may raise to refuse."""


checker: Checker | None = None

# Told of shared memory that a program gets to access: what keeps it mapped, its address and size.
mapped: Callable[[object, int, int], None] | None = None


def install(new: Checker | None) -> None:
    """Routes every call in the process past `new`, or with None past nobody."""
    global checker
    checker = new
    decline_all(new is not None)


class StandIn:
    """The base of the checker's memory, and of the objects that it places there."""

    __slots__ = ()

    def _open(self, cls: type, verb: str, offset: int, **keywords: Any) -> Any:
        """What ``cls.verb(self, offset, **keywords)`` returns."""
        raise TypeError(f"{type(self).__name__} is not memory; pass a model.Memory")

    def _put(self, dest: Any, src: Any, value: int, op: str) -> None:
        """What ``put_signal(dest, src, self, value, op)`` does."""
        raise TypeError(f"{type(self).__name__} is not a signal; pass a Signal")
