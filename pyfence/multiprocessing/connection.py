"""pyfence's Pipe and Connection. Listener and Client are the standard library's, on sockets."""

from collections.abc import Iterable
from multiprocessing import connection as _standard
from multiprocessing.connection import Client, Listener, answer_challenge, deliver_challenge
from typing import TYPE_CHECKING, Any, TypeVar

from .._channels.connection import Connection, Pipe
from .._channels.queue import Queue
from .queues import _Side

__all__ = [
    "Client",
    "Connection",
    "Listener",
    "Pipe",
    "answer_challenge",
    "deliver_challenge",
    "wait",
]

_T = TypeVar("_T")


def wait(object_list: Iterable[_T], timeout: float | None = None) -> list[_T]:
    """The standard wait(). What a process has put in a queue shows no later than its exit does."""
    objects: list[Any] = list(object_list)
    ready: list[Any] = _standard.wait(objects, timeout)
    # A queue's descriptor becomes readable only a moment after a put.
    for each in objects:
        queue = each.queue if isinstance(each, _Side) else each
        if isinstance(queue, Queue) and all(each is not it for it in ready) and not queue.empty():
            ready.insert(0, each)
    return ready


if not TYPE_CHECKING:

    def __getattr__(name: str) -> object:
        return getattr(_standard, name)
