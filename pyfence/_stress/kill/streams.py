"""The rounds of Pipe, Connection and Broadcast, which lose nothing that was sent."""

from collections.abc import Callable
from contextlib import suppress
from typing import Any

from ... import Broadcast, Connection, PeerDied, Pipe
from . import room
from .messages import message, verify
from .round import WORKERS, Round, require


def _send_all(index: int, this: Round, end: Any, *others: Any) -> None:
    """Sends until the round is over, or until the receiver has died."""
    for other in others:
        other.close()
    number = 0
    with end:
        for _ in this.turns(index):
            try:
                end.send(message(index, number), 0.005)
                this.done.store(index, number := number + 1)
            except TimeoutError:
                pass
            except PeerDied:
                break
            except OSError as error:
                room.tolerate(index, this, error)


def _receive_all(index: int, this: Round, end: Any, *others: Any) -> None:
    """Receives to the end, and then checks that against the senders' ledger."""
    for other in others:
        other.close()
    if isinstance(end, str):
        end = Broadcast.attach(end)
    counts = [0] * WORKERS
    with suppress(EOFError):
        for _ in this.turns(index, to_the_end=True):
            if end.poll(0.002):  # so that a death is noticed soon
                received = end.recv()
                verify(received, counts[received[0]])
                counts[received[0]] += 1
                this.done.fetch_add(index, 1)
    for sender, count in enumerate(counts):
        require(not count or count - this.done.load(sender) in (0, 1), "messages were lost")


def _require_death(call: Callable[[], object]) -> None:
    with suppress(PeerDied):
        call()
        require(False, "a killed peer went unnoticed")


def _kill_sender(this: Round, sender: int, receiver: int, reader: Any) -> None:
    this.await_progress(receiver)
    this.stutter()
    this.kill(sender)
    this.finish()
    _require_death(lambda: reader.recv(0))


def pipe_sender(this: Round) -> None:
    reader, writer = Pipe(False, this.capacity)
    this.enter_context(reader)
    with writer:
        sender = this.start(_send_all, writer, reader)
    _kill_sender(this, sender, this.start(_receive_all, reader), reader)


def pipe_receiver(this: Round) -> None:
    reader, writer = Pipe(False, this.capacity)
    this.enter_context(writer)
    with reader:
        receiver = this.start(_receive_all, reader, writer)
    sender = this.start(_send_all, writer)
    this.await_progress(receiver)
    with this.stopped(receiver):
        this.await_calls([sender])
    this.await_progress(receiver)
    this.kill(receiver)
    this.wait("the sender to notice", lambda: not this.workers[sender].is_alive())
    this.finish()
    _require_death(lambda: writer.send(None, 0))


def shared_pipe_end(this: Round) -> None:
    """The victim may hold the lock that the other sender needs."""
    reader, writer = Pipe(False, this.capacity)
    with reader, writer:
        victim, other = (this.start(_send_all, writer, reader) for _ in range(2))
        receiver = this.start(_receive_all, reader, writer)
    this.await_progress(victim)
    with this.stopped(victim):
        this.await_calls([other, receiver])
    this.await_progress(victim)
    this.kill(victim)
    this.await_progress(other)
    this.finish()


def broadcast_reader(this: Round) -> None:
    writer = this.enter_context(Broadcast.create(readers=2, capacity=this.capacity))
    readers = [this.start(_receive_all, writer.name, writer) for _ in range(2)]
    sender = this.start(_send_all, writer)
    for reader in readers:
        this.await_progress(reader)
    this.stutter()
    this.kill(readers[0])
    this.await_progress(sender, count=200)
    require(len(writer.dropped) == 1, f"readers {writer.dropped} were dropped, in place of one")
    writer.close()
    this.finish()


def broadcast_writer(this: Round) -> None:
    with Broadcast.create(readers=1, capacity=this.capacity) as writer:
        sender = this.start(_send_all, writer)
        reader = this.enter_context(Broadcast.attach(writer.name))
    _kill_sender(this, sender, this.start(_receive_all, reader), reader)


def stream_in_little_room(this: Round) -> None:
    """A sender may be refused memory. A receiver needs none once it has begun."""
    room.shrink(this)
    kinds: list[tuple[Any, dict[str, int]]] = [(Connection, {}), (Broadcast, {"readers": 1})]
    kind, arguments = this.chance.choice(kinds)
    with kind.create("name", capacity=this.capacity, **arguments) as writer:
        sender = this.start(_send_all, writer)
        reader = this.enter_context(kind.attach("name"))
    receiver = this.start(_receive_all, reader)
    this.await_calls([receiver])
    this.await_calls([this.start(room.hog)])
    this.await_progress(receiver, count=100)
    _kill_sender(this, sender, receiver, reader)
