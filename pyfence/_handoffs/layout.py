"""Objects that have a versioned layout in memory: attaching to one, and what can be wrong."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Any, Self

from .._core.backend import ffi, lib
from .._core.errors import LayoutError
from .._core.handle import Handle
from .._core.hook import StandIn
from .._core.memory import Memory, whole_number
from .._core.timeout import Deadline

if TYPE_CHECKING:
    from .._core.types import Buffer, Integer

_PROBLEMS = {
    lib.PYFENCE_FOREIGN: "the buffer holds no {0} at this offset; check the offset, and call "
    "{0}.create() first or let attach() wait longer",
    lib.PYFENCE_WRONG_VERSION: "the {0} in the buffer has a layout version that this pyfence "
    "does not know; upgrade pyfence here",
    lib.PYFENCE_CORRUPT: "the {0}'s shared state is corrupt, or reaches past the buffer; pass the "
    "whole buffer, check what else writes to it, and create the {0} anew",
}


class _NeverCreated(LayoutError, TimeoutError):
    """attach() waited, and nothing came."""


class Layout(Handle):
    """The base of Fifo, MBarrier and Signal."""

    __slots__ = ()

    def _attach(self, memory: Memory) -> int:
        """Adopts the memory if C can attach to it. Returns C's status."""
        raise NotImplementedError

    def _set_up(self, memory: Memory, ctype: str, function: Callable[..., int], *rest: int) -> int:
        """Adopts the memory if C's create or attach succeeds on it. Returns C's status."""
        state = ffi.new(ctype)
        status = function(state, memory.pointer, memory.nbytes, *rest)
        if status == lib.PYFENCE_OK:
            self._adopt(memory, state)
        return status

    @classmethod
    def _least_nbytes(cls) -> int:
        raise NotImplementedError

    @classmethod
    def _place(
        cls, buffer: Buffer, offset: Integer, nbytes: int, verb: Callable[..., None]
    ) -> Self:
        """A new handle, on which `verb` is called with the memory."""
        self = cls.__new__(cls)
        memory = Memory.place(buffer, offset, nbytes, 8, cls.__name__)
        try:
            verb(self, memory)
        except BaseException:
            self.close()
            memory.release()
            raise
        return self

    @classmethod
    def attach(cls, buffer: Buffer, offset: Integer = 0, *, timeout: float | None = 0) -> Self:
        """Open what create() made at `offset`, in this process or another.

        It waits up to `timeout` seconds for the creator to finish, and then raises LayoutError.
        """
        if isinstance(buffer, StandIn):
            stand_in: Self = buffer._open(
                cls, "attach", whole_number(offset, "offset"), timeout=timeout
            )
            return stand_in
        deadline = Deadline(timeout)

        def attach_in_time(self: Self, memory: Memory) -> None:
            for _ in deadline.attempts(1e-4, 0.02):
                if (status := self._attach(memory)) != lib.PYFENCE_FOREIGN:
                    break
            if status == lib.PYFENCE_FOREIGN and deadline.seconds:
                raise _NeverCreated(*self._problem(status).args)
            self._check(status)

        return cls._place(buffer, offset, cls._least_nbytes(), attach_in_time)

    def _problem(self, status: int) -> Exception:
        """The exception for a status that the call itself has no better words for."""
        text = _PROBLEMS.get(status, _PROBLEMS[lib.PYFENCE_CORRUPT])
        return LayoutError(text.format(type(self).__name__))

    def _check(self, status: int) -> None:
        if status:
            raise self._problem(status)

    def _reopen(self) -> tuple[Callable[..., Self], tuple[Any, ...]]:
        return type(self).attach, ()
