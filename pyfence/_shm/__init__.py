"""Shared memory that lives as long as any process holds it, on src/shm/."""

from . import exiting
from .segment import Segment

__all__ = ["Segment"]

exiting.watch()
