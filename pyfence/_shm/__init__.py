"""Shared memory that lives as long as any process holds it, on src/shm/."""

from . import exiting  # noqa: F401  (before any class can be used)
from .segment import Segment
from .shared_array import SharedArray

__all__ = ["Segment", "SharedArray"]
