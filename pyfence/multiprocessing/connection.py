"""pyfence's Pipe and Connection. Listener and Client are the standard library's, on sockets."""

from multiprocessing import connection as _standard
from multiprocessing.connection import Client, Listener, answer_challenge, deliver_challenge, wait
from typing import TYPE_CHECKING

from .._channels import Connection, Pipe

__all__ = [
    "Client",
    "Connection",
    "Listener",
    "Pipe",
    "answer_challenge",
    "deliver_challenge",
    "wait",
]

if not TYPE_CHECKING:

    def __getattr__(name: str) -> object:
        return getattr(_standard, name)
