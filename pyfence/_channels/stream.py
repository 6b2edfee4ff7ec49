"""Pickles of a Connection or Broadcast of layout version 1 name this module."""

from .version1 import load_stream as _load

__all__ = ["_load"]
