"""What locks and their kin share: their place, their names, pickling, and the steps of a wait."""

from __future__ import annotations

from copy import deepcopy
from typing import Any, ClassVar, Self

from .._core.backend import FOREVER_NS, ffi, lib
from .._core.errors import OwnerDied
from .._core.handle import Handle, Lease
from .._core.memory import Memory
from .._core.timeout import Deadline, let_greenlets_run, seconds_of
from .._shm.errors import error_for
from .._shm.file import KINDS, candidates
from .arena import Arena, make, place, reopen

AGAIN: int = lib._PYFENCE_AGAIN
_TIMEOUT: int = lib.PYFENCE_TIMEOUT
_new, _step = ffi.new, lib._pyfence_sync_step
_try_acquire, _try_enter = lib._pyfence_gate_try_acquire, lib._pyfence_gate_try_enter
_try_release, _try_exit = lib._pyfence_gate_try_release, lib._pyfence_gate_try_exit
_WAIT = ffi.typeof("pyfence_sync_wait *")
_STATE = ffi.typeof("pyfence_sync_state *")


def nanoseconds(timeout: float | None) -> int:
    """A timeout as multiprocessing reads it, where a negative one does not wait."""
    if timeout is None:
        return -1
    if hasattr(timeout, "__float__") and timeout < 0:
        return 0
    return min(int(seconds_of(timeout) * 1e9), FOREVER_NS)


def new_wait(operation: int, timeout_ns: int, condition: Any = ffi.NULL) -> Any:
    return _new(_WAIT, (operation, timeout_ns, condition, AGAIN))


class Sync(Handle):
    """An object in an arena. Its state is a pyfence_sync."""

    __slots__ = ("_arena", "_lost", "_name")

    _KIND: ClassVar[str]
    _arena: Arena | None

    def _use(self, arena: Arena, sync: Any) -> None:
        self._adopt(Memory(0, 0, []), sync)
        self._arena, self._name = arena, arena.name

    def _place(self, *settings: int) -> None:
        self._use(*place(self._KIND, (KINDS.index(self._KIND), *settings)))

    @classmethod
    def _on(cls, arena: Arena, cell: int = lib._PYFENCE_NAMED_CELL) -> Self:
        self = cls.__new__(cls)
        self._use(arena, reopen(arena, cls._KIND, KINDS.index(cls._KIND), cell))
        return self

    @classmethod
    def _create(cls, name: str | None, *settings: int) -> Self:
        return cls._on(Arena(make(name, cls._KIND, (KINDS.index(cls._KIND), *settings))))

    @classmethod
    def attach(cls, name: str, timeout: float | None = 0) -> Self:
        """Open one by its name. Raises FileNotFoundError after `timeout` seconds."""
        return cls._on(Arena(next(candidates(name, cls._KIND, Deadline(timeout)))))

    @property
    def name(self) -> str | None:
        """What attach() takes, or None unless create() has made it."""
        return self._name

    def close(self) -> None:
        """Let go of it. The last holder to do so frees its name. Other handles are not affected."""
        super().close()

    def _release(self, lease: Lease) -> None:
        arena, self._arena = self._arena, None
        if arena and arena.name is not None:
            lib._pyfence_segment_release_name(arena.pointer)

    def _opened(self) -> tuple[Arena, Any]:
        """The state, which is valid while the caller keeps the arena."""
        sync, arena = self._leased().state, self._arena
        if arena is None:
            raise self._closed_error()
        return arena, sync

    def _look(self, check: bool = True) -> Any:
        """A pyfence_sync_state."""
        state = _new(_STATE)
        self._call(lib._pyfence_sync_look, check, state)
        return state

    def _error(self, status: int) -> Exception:
        if status == lib.PYFENCE_OWNER_DIED:
            return OwnerDied(
                "a process died while it held this lock, so what the lock guards may be half "
                "changed; repair that in `with lock.recover():`"
            )
        return error_for(status, self._KIND)

    def _finish(self, wait: Any) -> bool:
        """Makes the steps of a wait. False if its time is over.

        Python looks for signals after a call of C, but not when a function returns. So Ctrl-C
        either comes in here, and what was taken is given back, or finds the caller with it.
        """
        _arena, sync = self._opened()
        try:
            while (status := self._call(_step, wait)) == AGAIN:
                let_greenlets_run()
        except BaseException:
            lib._pyfence_sync_cancel(sync, wait)
            raise
        if status > _TIMEOUT:
            raise self._error(status)
        return not status

    def _resume(self, begun: bytes) -> bool:
        """Takes over from a fast path, whose step has failed or is not the last."""
        wait = ffi.new(_WAIT)
        ffi.memmove(wait, begun, len(begun))
        if wait.status != AGAIN:
            raise self._error(wait.status)
        return self._finish(wait)

    def _identity(self) -> tuple[Any, ...]:
        """The arguments of _on()."""
        arena, sync = self._opened()
        return arena, sync.cell

    def __reduce__(self) -> tuple[Any, ...]:
        return _load, (type(self), *self._identity()), getattr(self, "__dict__", None) or None

    def __copy__(self) -> Self:
        """Another handle, which holds the name by itself."""
        arena, *rest = self._identity()
        return self._on(deepcopy(arena), *rest)

    def _summary(self) -> str:
        raise NotImplementedError

    def __repr__(self) -> str:
        name = getattr(self, "_name", None)
        summary = "closed" if self.closed else self._summary()
        return f"<pyfence.{type(self).__name__} {'' if name is None else f'{name!r}, '}{summary}>"


def _load(cls: type[Sync], *identity: Any) -> Sync:
    return cls._on(*identity)


class Gate(Sync):
    """What can be acquired. The fast paths have these four methods as their twins."""

    __slots__ = ()

    _ACQUIRE: ClassVar[int]
    _ENTER: ClassVar[int]

    def acquire(self, block: bool = True, timeout: float | None = None) -> bool:
        """Take it, waiting for up to `timeout` seconds if `block`. Returns whether it did.

        A lock raises OwnerDied, and is not taken, if a holder has died in it.
        """
        timeout_ns = nanoseconds(timeout) if block else 0
        taken = [False]
        try:
            self._call_into(taken, _try_acquire)
        except BaseException:  # Ctrl-C, as in _finish()
            if taken[0]:
                self._call(_try_release)
            raise
        return taken[0] or self._finish(new_wait(self._ACQUIRE, timeout_ns))

    def release(self) -> None:
        """Give it up."""
        if status := self._call(_try_release):
            self._not_released(status)

    def __enter__(self) -> bool:  # type: ignore[override]
        """Take it, waiting for as long as that takes."""
        taken = [False]
        try:
            self._call_into(taken, _try_enter)
        except BaseException:
            if taken[0]:
                self._call(_try_exit)
            raise
        return taken[0] or self._finish(new_wait(self._ENTER, -1))

    def __exit__(self, kind: object = None, error: object = None, trace: object = None) -> None:  # type: ignore[override]
        """Give up what was taken."""
        if status := self._call(_try_exit):
            self._not_exited(status)

    def _not_released(self, status: int) -> None:
        """Does the rest of an unusual release(), or raises."""
        raise NotImplementedError

    def _not_exited(self, status: int) -> None:
        """Likewise, at the end of a `with` block."""
        raise NotImplementedError

    def locked(self) -> bool:
        """Whether acquire() would have to wait."""
        return not self._look().value


GATE_CALLS = "acquire release __enter__ __exit__"
