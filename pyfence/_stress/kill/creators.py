"""A process is killed while it creates, attaches to and closes a name."""

import os
import tempfile
from typing import Any

from ... import Broadcast, Connection, Latest, Queue, Segment
from .room import use_folder
from .round import Round, require

_KINDS: list[tuple[Any, dict[str, int]]] = [
    (Segment, {"size": 4096}),
    (Queue, {}),
    (Connection, {}),
    (Broadcast, {"readers": 1}),
    (Latest, {}),
]


def _come_and_go(index: int, this: Round, kind: Any, arguments: dict[str, int]) -> None:
    for _ in this.turns(index):
        with kind.create("name", **arguments), kind.attach("name"):
            this.done.fetch_add(index, 1)


def creator(this: Round) -> None:
    folder = this.enter_context(tempfile.TemporaryDirectory())
    use_folder(this, folder)
    this.await_progress(victim := this.start(_come_and_go, *this.chance.choice(_KINDS)))
    this.kill(victim)
    Segment.create("name", size=1).close()
    left = [name for _, _, names in os.walk(folder) for name in names]
    require(not left, f"the files {left} were left behind")
