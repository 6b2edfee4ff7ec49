"""Locks and their kin, which survive a killed process, on src/sync/."""

from .._core.forward import load


def shared_word() -> tuple[memoryview, int]:
    """A buffer and an offset for the atomics' shared()."""
    place: tuple[memoryview, int] = load("_sync.arena").shared_word()
    return place
