"""A client for the channels that pyfence 0.1.0 makes. docs/channel-layouts-1.md has their layout.

It never creates one. It copies every message, and all its atomic operations are SEQ_CST.
"""

from .handles import load_queue, load_stream
from .opening import attach, backlog

__all__ = ["attach", "backlog", "load_queue", "load_stream"]
