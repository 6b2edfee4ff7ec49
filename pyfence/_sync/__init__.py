"""Locks and their kin, which survive a killed process, on src/sync/."""

from .._shm.file import File
from .arena import Arena, shared_word
from .barrier import Barrier
from .base import Sync
from .condition import Condition
from .event import Event
from .lock import Lock, RLock
from .semaphore import BoundedSemaphore, Semaphore

__all__ = ["Barrier", "BoundedSemaphore", "Condition", "Event", "Lock", "RLock", "Semaphore"]
__all__ += ["shared_word", "summary"]


def summary(file: File) -> str:
    """The state of a named object, in a few words."""
    kind: type[Sync] = globals()[file.kind]
    return kind._on(Arena(file))._summary()
