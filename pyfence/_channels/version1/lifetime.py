"""What garbage collection, fork and exit do to a client."""

from __future__ import annotations

import atexit
import os
import weakref
from multiprocessing import current_process, parent_process, util

from ..._core.backend import ffi
from ..._core.handle import Lease
from ..end import End
from ..forking import not_plainly_given, starting_process
from .broadcast import BroadcastClient, strangers
from .client import Client, step_lock

_clients: dict[Client, weakref.ref[End]] = {}
_withheld: list[BroadcastClient] = []  # from the child that is being forked


def lease_on(client: Client, handle: End) -> Lease:
    """The client ends once the lease has gone.

    The collector finalises a cycle in no order, while its `__del__` methods can still use a handle.
    So the finaliser hangs on an object that the collector does not see, and that goes after those.
    """
    anchor = ffi.new("char *")
    with step_lock:
        _clients[client] = weakref.ref(handle)
    weakref.finalize(anchor, _dropped, client).atexit = False
    return Lease(client, anchor)


def _dropped(client: Client) -> None:
    # No lock: the collector may have come in under one that a forking thread is waiting for.
    client.end()
    _clients.pop(client, None)


def _before_fork() -> None:
    """Passes on the ends of a broadcast that a Process is given, as pickling does."""
    step_lock.acquire()
    ends = [
        (client, handle)
        for client, weak in _clients.copy().items()
        if type(client) is BroadcastClient and not client.ended and (handle := weak()) is not None
    ]
    process = starting_process() if ends else None
    withheld = not_plainly_given(process or current_process(), [handle for _, handle in ends])
    for client, handle in ends:
        if id(handle) in withheld:
            _withheld.append(client)
        elif process is not None and client.taken:
            client.pass_on()


def _after_fork() -> None:
    _withheld.clear()
    step_lock.release()


def _in_child() -> None:
    strangers.update(_withheld)
    for client in _clients.copy():
        client.forget_seat()
    _after_fork()


def _exiting() -> None:
    with step_lock:
        for client in _clients.copy():
            client.leave()


def _child_exiting() -> None:
    """A child of multiprocessing ends by os._exit(). _shm/exiting.py has joined its threads."""
    if parent_process() is not None:
        _exiting()


def _watch_child(_: object = None) -> None:
    util.Finalize(None, _child_exiting, exitpriority=-101)


os.register_at_fork(before=_before_fork, after_in_parent=_after_fork, after_in_child=_in_child)
atexit.register(_exiting)
_watch_child()
util.register_after_fork(_watch_child, _watch_child)
