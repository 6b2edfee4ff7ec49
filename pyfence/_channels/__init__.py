"""Pipe, Queue, Broadcast and Latest, on src/channel/."""

from .broadcast import Broadcast
from .connection import Connection, Pipe
from .latest import Latest
from .queue import Queue

__all__ = ["Broadcast", "Connection", "Latest", "Pipe", "Queue"]
