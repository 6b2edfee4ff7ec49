"""Gets one socket of a pair to an unrelated program, so that a named Connection is a Pipe."""

from __future__ import annotations

import errno
import os
import select
import socket
import sys
import threading
from contextlib import suppress

from .. import _segment_system as system
from .._segment_names import SOCKET
from .._segment_system import Descriptor

_PATIENCE_S = 3  # at least, for a creator that is running but holds the GIL
_LONGEST_ADDRESS = 103 if sys.platform == "darwin" else 107


def _reach(path: str, verb: str, unix: socket.socket) -> None:
    """Binds or connects. A socket's path is short, so go by descriptor where there is /proc."""
    folder, name = os.path.split(path + SOCKET)
    opened = Descriptor(os.open(folder, os.O_RDONLY))
    short = f"/proc/self/fd/{opened.fileno()}"
    address = os.path.join(short if os.path.isdir(short) else folder, name)
    if len(os.fsencode(address)) > _LONGEST_ADDRESS:
        raise OSError(
            errno.ENAMETOOLONG,
            f"{address} is longer than the {_LONGEST_ADDRESS} bytes that a socket's path may have; "
            "set PYFENCE_DIR to a shorter one",
        )
    getattr(unix, verb)(address)
    opened.close()


def offer(path: str, end: Descriptor) -> None:
    """Gives `end` to the first caller, from a thread that ends then or when `end` hangs up."""
    with system.fork_lock, socket.socket(socket.AF_UNIX) as unix:
        _reach(path, "bind", unix)
        unix.listen()
        listener = Descriptor(unix.detach(), private=True)
    threading.Thread(target=_serve, args=(listener, end), name="pyfence", daemon=True).start()


def _readable(watched: Descriptor, end: Descriptor) -> bool:
    """Waits until `watched` is readable, or else until `end` hangs up."""
    events = select.poll()
    events.register(watched, select.POLLIN)
    events.register(end, select.POLLHUP)
    return end.fileno() not in dict(events.poll())


def _give(listener: Descriptor, end: Descriptor) -> Descriptor | None:
    """Sends `end` to a caller, if one is there, and returns the connection to it."""
    # Under the lock, so that no forked child keeps the socket that `end` travels in.
    with system.fork_lock, suppress(OSError):
        with socket.socket(fileno=os.dup(listener.fileno())) as unix:
            unix.setblocking(False)
            caller = unix.accept()[0]
        with caller:
            socket.send_fds(caller, [b"!"], [end.fileno()])
            return Descriptor(caller.detach(), private=True)
    return None


def _serve(listener: Descriptor, end: Descriptor) -> None:
    caller = None
    while not caller and _readable(listener, end):
        caller = _give(listener, end)
    listener.close()
    if caller:
        # macOS shuts down a socket whose only reference is in a queued message. The caller says
        # when it has a reference of its own.
        _readable(caller, end)
    end.close()
    if caller:
        caller.close()


def fetch(path: str, seconds: float) -> Descriptor | None:
    """The end that is on offer, if one is. Raises TimeoutError if its creator is silent."""
    with socket.socket(socket.AF_UNIX) as unix:
        unix.settimeout(min(max(seconds, _PATIENCE_S), 1e6))
        try:
            _reach(path, "connect", unix)
            _, numbers, _, _ = socket.recv_fds(unix, 1, 1)
        except (FileNotFoundError, ConnectionError, BlockingIOError):
            return None
        if not numbers:
            return None
        end = Descriptor(numbers[0])
        os.set_inheritable(end.fileno(), False)
        # Until the creator has closed its copy, it would not see this end hang up.
        with suppress(OSError):
            unix.shutdown(socket.SHUT_WR)
            unix.recv(1)
        return end
