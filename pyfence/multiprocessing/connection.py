"""pyfence's Pipe and Connection. Listener and Client are the standard library's, on sockets."""

from collections.abc import Iterable
from multiprocessing import connection as _standard
from multiprocessing.connection import Client, Listener, answer_challenge, deliver_challenge
from typing import TYPE_CHECKING, TypeVar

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

if TYPE_CHECKING:  # the standard library's stubs allow only its own connections
    _T = TypeVar("_T")

    def wait(object_list: Iterable[_T], timeout: float | None = None) -> list[_T]: ...

else:
    wait = _standard.wait

    def __getattr__(name: str) -> object:
        return getattr(_standard, name)
