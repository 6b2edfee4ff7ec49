"""multiprocessing.reduction, whose descriptors also pass over pyfence's connections."""

from multiprocessing import reduction as _standard
from multiprocessing.reduction import DupFd, ForkingPickler, dump, recvfds, register, sendfds
from typing import TYPE_CHECKING, Any

from .._channels.connection import Connection

__all__ = [
    "DupFd",
    "ForkingPickler",
    "dump",
    "recv_handle",
    "recvfds",
    "register",
    "send_handle",
    "sendfds",
]


def send_handle(conn: Any, handle: int, destination_pid: Any) -> None:
    """Send a copy of a descriptor. This process must live until that has been received."""
    if isinstance(conn, Connection):
        conn.send(DupFd(handle))
    else:
        _standard.send_handle(conn, handle, destination_pid)


def recv_handle(conn: Any) -> int:
    """Receive the descriptor of a send_handle()."""
    if isinstance(conn, Connection):
        return int(conn.recv().detach())
    return _standard.recv_handle(conn)


if not TYPE_CHECKING:

    def __getattr__(name: str) -> object:
        return getattr(_standard, name)
