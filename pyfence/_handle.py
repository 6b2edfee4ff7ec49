"""Pickles of handles name this module."""

from ._core.handle import _open_in_segment

__all__ = ["_open_in_segment"]
