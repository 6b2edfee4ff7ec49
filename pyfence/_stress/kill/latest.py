"""The rounds of Latest, whose writer waits for nobody and whose readers count what they miss."""

import tempfile
from contextlib import suppress
from typing import Any

from ... import Latest, PeerDied
from . import room
from .messages import message, verify
from .round import Round, require


def _write(index: int, this: Round, keep: int) -> None:
    number = 0
    with Latest.create("name", keep) as writer:
        for _ in this.turns(index):
            try:
                writer.send(message(index, number), 0)
                this.done.store(index, number := number + 1)
            except OSError as error:
                room.tolerate(index, this, error)


def _read(index: int, this: Round) -> None:
    """Goes from each writer to its successor."""
    turns = this.turns(index)
    for _ in turns:
        with suppress(FileNotFoundError, EOFError), Latest.attach("name", 0.002) as reader:
            first = None  # the number of the oldest value that was kept at the start
            for had, _ in enumerate(turns):
                received = reader.recv()
                first = received[1] - reader.missed if first is None else first
                verify(received, first + had + reader.missed)
                verify(newest := reader.peek())
                require(newest[1] >= received[1], "peek() went back")
                this.done.fetch_add(index, 1)


def _start(this: Round) -> tuple[int, int, list[int]]:
    """How many values are kept, the writer and the readers."""
    keep = this.chance.choice((1, 1, 5, 200))
    writer = this.start(_write, keep)
    readers = [this.start(_read) for _ in range(2)]
    for reader in readers:
        this.await_progress(reader)
    return keep, writer, readers


def _use_own_folder(this: Round) -> None:
    room.use_folder(this, this.enter_context(tempfile.TemporaryDirectory()))


def _kill_writer(this: Round, writer: int, watcher: Any) -> None:
    this.stutter()
    this.kill(writer)
    verify(last := watcher.peek(0))
    require(last[1] + 1 - this.done.load(writer) in (0, 1), "the last value was lost")
    with suppress(PeerDied):
        list(watcher)
        require(False, "a killed writer went unnoticed")


def latest_reader(this: Round) -> None:
    _use_own_folder(this)
    _, writer, (victim, other) = _start(this)
    with this.stopped(victim):
        this.await_progress(writer, count=100)
        this.await_progress(other)
    this.await_progress(victim)
    this.kill(victim)
    this.await_progress(other)
    this.finish()


def latest_writer(this: Round) -> None:
    _use_own_folder(this)
    keep, writer, readers = _start(this)
    with Latest.attach("name") as watcher:
        with this.stopped(writer):
            verify(watcher.peek(0))
        _kill_writer(this, writer, watcher)
        this.await_progress(this.start(_write, keep))
    for reader in readers:
        this.await_progress(reader, count=keep + 2)  # more than the dead one has left
    this.finish()


def latest_in_little_room(this: Round) -> None:
    room.shrink(this)
    _, writer, readers = _start(this)
    with Latest.attach("name") as watcher:
        this.await_calls([this.start(room.hog)])
        this.await_progress(*readers, count=100)
        _kill_writer(this, writer, watcher)
    this.finish()
