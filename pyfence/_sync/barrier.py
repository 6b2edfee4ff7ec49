"""A barrier that a killed party breaks."""

from __future__ import annotations

from collections.abc import Callable
from threading import BrokenBarrierError
from typing import TYPE_CHECKING, Any, Self

from .._core.backend import ffi, lib
from .._core.forward import define
from .._core.memory import in_range
from .arena import Arena
from .base import Sync, nanoseconds, new_wait

if TYPE_CHECKING:
    from .._core.types import Integer

Action = Callable[[], object] | None


def _settings(parties: Integer, action: Action, timeout: float | None) -> tuple[int, int]:
    if action is not None and not callable(action):
        raise TypeError(f"action is {action!r}; pass a function of no arguments, or None")
    return in_range(parties, "parties", 1, lib.PYFENCE_MOST_PARTIES), nanoseconds(timeout)


class Barrier(Sync):
    """A meeting point for `parties` processes or threads, used as multiprocessing's is.

    The last to arrive calls `action` before any goes on. `timeout` is wait()'s default. If a
    process that has waited here is killed, the others get threading.BrokenBarrierError.
    """

    __module__ = "pyfence"
    __slots__ = ("_action", "_timeout_ns")
    _KIND = "Barrier"

    def __init__(
        self, parties: Integer, action: Action = None, timeout: float | None = None
    ) -> None:
        self._place(*_settings(parties, action, timeout))
        self._action = action

    def _use(self, arena: Arena, sync: Any) -> None:
        super()._use(arena, sync)
        self._timeout_ns = self._look(check=False).timeout_ns

    @classmethod
    def _on(cls, arena: Arena, cell: int = lib._PYFENCE_NAMED_CELL, action: Action = None) -> Self:
        self = super()._on(arena, cell)
        self._action = action
        return self

    def _identity(self) -> tuple[Any, ...]:
        return *super()._identity(), self._action

    @classmethod
    def create(
        cls,
        name: str | None,
        parties: Integer,
        action: Action = None,
        timeout: float | None = None,
    ) -> Self:
        """Make one for other programs to attach to. Raises FileExistsError if the name is held."""
        self = cls._create(name, *_settings(parties, action, timeout))
        self._action = action
        return self

    @classmethod
    def attach(cls, name: str, timeout: float | None = 0, *, action: Action = None) -> Self:
        """Open one by its name. Raises FileNotFoundError after `timeout` seconds.

        The last to arrive calls its own `action`, so give each party the same.
        """
        _settings(1, action, None)
        self = super().attach(name, timeout)
        self._action = action
        return self

    def _error(self, status: int) -> Exception:
        if status == lib.PYFENCE_BROKEN:
            return BrokenBarrierError(
                "a party was killed, ran out of time or failed in the action, or abort() or "
                "reset() was called; reset() makes the barrier usable again"
            )
        return super()._error(status)

    def wait(self, timeout: float | None = None) -> int:
        """Wait until all parties have arrived. Returns a different number from 0 up to each.

        Raises threading.BrokenBarrierError if it is broken, which `timeout` seconds passing does.
        """
        action, (_arena, sync) = self._action, self._opened()
        wait = new_wait(
            lib._PYFENCE_WAIT_BARRIER if action is None else lib._PYFENCE_WAIT_BARRIER_ACTION,
            self._timeout_ns if timeout is None else nanoseconds(timeout),
        )
        try:
            if not self._finish(wait):
                raise BrokenBarrierError(
                    f"not all {sync.setting} parties arrived within {wait.timeout_ns / 1e9:g} s"
                )
            if action is not None and wait.result + 1 == sync.setting:
                action()
                if status := lib._pyfence_barrier_open(sync, wait):
                    raise self._error(status)
        except BaseException:
            lib._pyfence_sync_cancel(sync, wait)
            raise
        return int(wait.result)

    def _as_barrier(self, function: Any) -> None:
        self._counted(function, (ffi.cast("pyfence_barrier *", self._leased().state),))

    def abort(self) -> None:
        """Break it, for those that wait and those to come."""
        self._as_barrier(lib.pyfence_barrier_abort)

    def reset(self) -> None:
        """Make it as new. Those that wait get BrokenBarrierError."""
        self._as_barrier(lib.pyfence_barrier_reset)

    @property
    def parties(self) -> int:
        """How many must arrive."""
        return int(self._leased().state.setting)

    @property
    def n_waiting(self) -> int:
        """How many have arrived in this round."""
        return int(self._look().waiting)

    @property
    def broken(self) -> bool:
        """Whether it is broken."""
        return bool(self._look().damaged)

    def _summary(self) -> str:
        return "broken" if self.broken else f"{self.n_waiting} of {self.parties} waiting"


define(globals())
