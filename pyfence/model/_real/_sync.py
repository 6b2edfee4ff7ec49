"""pyfence's locks and their kin: those of multiprocessing, with names, close() and recover()."""

from typing import Any, Self

from .._aliases import MODELS
from . import _locks
from ._handle import Named
from ._word import Word


class _Closable:
    """A word that refuses its handle once that is closed."""

    def __init__(self, handle: Named, word: Word) -> None:
        self._handle, self._word = handle, word

    def __getattr__(self, name: str) -> Any:
        self._handle._check_open()
        return getattr(self._word, name)


class _Sync(Named):
    def _word(self, part: object, initial: Any) -> Any:
        return _Closable(self, super()._word(part, initial))

    @property
    def name(self) -> Any:
        return self._name


class _Recovery:
    """No thread of a scenario is ever killed, so there is never anything to repair."""

    def __init__(self, lock: Any, timeout: float | None) -> None:
        self._lock, self._timeout = lock, timeout

    def __enter__(self) -> bool:
        if not self._lock.acquire(True, self._timeout):
            raise TimeoutError(f"the lock was not free within {self._timeout} s")
        return False

    def __exit__(self, *_: object) -> None:
        self._lock.release()


class _Mutex(_Sync):
    def recover(self, timeout: float | None = None) -> _Recovery:
        return _Recovery(self, timeout)


class _Lock(_locks._Lock, _Mutex):
    def _depth(self) -> int:
        self._check_open()
        return super()._depth()


class _RLock(_Lock, _locks.RLock):
    pass


class _Semaphore(_locks._Semaphore, _Sync):
    pass


class _BoundedSemaphore(_Semaphore):
    _bounded = True


class _Event(_locks._Event, _Sync):
    _mutex = 0


class _Condition(_locks._Condition, _Mutex):
    _lock_type, _in_order = _RLock, True

    def locked(self) -> Any:
        return self._lock.locked()


class _Barrier(_locks._Barrier, _Sync):
    @classmethod
    def attach(cls, name: str, timeout: float | None = 0, *, action: Any = None) -> Self:
        self = super().attach(name, timeout)
        self._action = action
        return self


MODELS.setdefault("pyfence", {}).update(
    Lock=_Lock,
    RLock=_RLock,
    Semaphore=_Semaphore,
    BoundedSemaphore=_BoundedSemaphore,
    Event=_Event,
    Condition=_Condition,
    Barrier=_Barrier,
)
