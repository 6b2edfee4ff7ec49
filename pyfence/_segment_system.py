"""Pickles of file descriptors name this module."""

from ._shm.descriptors import _receive

__all__ = ["_receive"]
