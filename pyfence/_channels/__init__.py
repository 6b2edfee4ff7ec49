"""Pipe, Queue and Broadcast, on src/channel/."""

from .broadcast import Broadcast
from .connection import Connection, Pipe
from .queue import Queue

__all__ = ["Broadcast", "Connection", "Pipe", "Queue"]
