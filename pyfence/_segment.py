"""Pickles of segments name this module."""

from ._shm.segment import load as _load

__all__ = ["_load"]
