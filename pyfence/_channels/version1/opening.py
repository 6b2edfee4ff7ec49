"""Attaching to a channel by its name, and looking at one for `pyfence ls`."""

from __future__ import annotations

import errno
from typing import Any

from ..._core.backend import lib
from ..._core.timeout import Deadline
from ..._shm.file import candidates, inspect
from ..end import End
from ..opening import RECEIVES, SENDS
from .broadcast import BroadcastClient
from .client import step_lock
from .handles import handle_on
from .lane import ROLE, Lane, lanes_of
from .pipe import PipeClient, fetch
from .queue import OVERHEAD, QueueClient, totals
from .roles import VACANT
from .shared import Shared


def _join_queue(cls: type[End], shared: Shared, deadline: Deadline) -> Any:
    return handle_on(cls, QueueClient(shared), SENDS | RECEIVES)


def _join_pipe(cls: type[End], shared: Shared, deadline: Deadline) -> Any:
    """None while the creator has yet to offer the other end."""
    name, path = shared.file.name, shared.file.description.path
    try:
        its_socket = fetch(path, deadline.seconds - deadline.waited()) if path else None
    except TimeoutError:
        raise TimeoutError(
            f"the creator of the Connection {name!r} does not answer; it is stopped, or holds the "
            "GIL"
        ) from None
    if its_socket:
        client = PipeClient(shared, 1, its_socket)
        client.step(client.claim)
        return handle_on(cls, client, SENDS | RECEIVES)
    if Lane(shared, 1).load(ROLE) == VACANT:
        return None
    raise ConnectionRefusedError(
        errno.ECONNREFUSED,
        f"the Connection {name!r} has both its ends already; create one for each peer, or use a "
        "Queue",
    )


def _join_broadcast(cls: type[End], shared: Shared, deadline: Deadline) -> Any:
    with step_lock:
        for role in range(1, shared.readers + 1):
            if (client := BroadcastClient(shared, role)).claim():
                client.disown_strangers()
                return handle_on(cls, client, RECEIVES)
    raise ConnectionRefusedError(
        errno.ECONNREFUSED,
        f"all {shared.readers} readers of {shared.file.name!r} have attached; create it with more",
    )


_JOIN = {"Queue": _join_queue, "Connection": _join_pipe, "Broadcast": _join_broadcast}


def attach(cls: type[End], name: str, timeout: float | None) -> Any:
    deadline = Deadline(timeout)
    for file in candidates(name, cls._KIND, deadline):
        handle = None
        try:
            if (handle := _JOIN[cls._KIND](cls, Shared(file), deadline)) is not None:
                return handle
        finally:
            if handle is None:  # or a traceback would hold the name
                lib._pyfence_segment_release_name(file.pointer)


def backlog(path: str) -> dict[str, Any]:
    if (file := inspect(path)[0]) is None:
        return {}
    shared = Shared(file)
    if shared.kind == "Queue":
        count, weight = totals(shared)
        unread, room = weight - count * OVERHEAD, shared.capacity
    else:
        sizes = [size for lane in lanes_of(shared) for size in lane.unread()]
        count, unread, room = len(sizes), sum(sizes), shared.ring
    limit = {"messages": shared.maxsize or None, "bytes": room or None}
    return {"messages": count, "unread": unread, "limit": limit}
