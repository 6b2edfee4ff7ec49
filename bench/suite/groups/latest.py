"""The newest value: Latest against the cells and the conflating sockets of others.

One process has both ends, so a row shows the cost of the call alone. Every contender copies the
value in, and out to a bytes object.
"""

import os
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from time import perf_counter
from typing import Any
from uuid import uuid4

import kickmsg
import msgq
import subetha
import zmq

from ..calls import ON_CFFI
from ..crew import Party, Report, Work, cleanup, folder, pf
from ..loops import loop
from ..row import Ratio, Row
from ..workloads import blocks, payloads
from .entrants import entrant

FRAME = 1920 * 1080 * 3
CELL = 48  # subetha's Cell holds 52 bytes at most


@dataclass
class Ends:
    """The two objects, and the calls on them as their users write them."""

    writer: Any
    reader: Any
    write: str
    read: str  # a value that has not been read yet
    reread: str | None = None
    arrive: Callable[[bytes], None] = lambda _: None  # waits until `read` need not


Opener = Callable[[], Ends]  # is called in the party's process
Maker = Callable[[int], Opener]  # and this in the host's, which clears up


def latest(size: int) -> Opener:
    def open_() -> Ends:
        writer = pf.Latest.create()
        reader = pf.Latest.attach(writer.name)
        return Ends(writer, reader, "send_bytes", "recv_bytes()", "peek_bytes()")

    return open_


def cell(size: int) -> Opener:
    path = f"{folder('/dev/shm')}/cell"

    def open_() -> Ends:
        writer, reader = subetha.Cell(path, size), subetha.Cell.open(path, size)
        return Ends(writer, reader, "set", "get()", "get()")

    return open_


def blackboard(size: int) -> Opener:
    name = uuid4().hex
    cleanup.callback(kickmsg.Blackboard.unlink, "bench", name)

    def open_() -> Ends:
        settings = kickmsg.BlackboardConfig()
        settings.capacity, settings.max_value_size = 1, size
        board = kickmsg.Blackboard.open_or_create("bench", name, settings)
        writer, reader = board.declare("key"), board.observe("key")
        return Ends(writer, reader, "write", "read().data", "read().data")

    return open_


def topic(size: int) -> Opener:
    name = f"/bench-{uuid4().hex}"
    cleanup.callback(kickmsg.unlink_shm, name)

    def open_() -> Ends:
        settings = kickmsg.Config()
        settings.max_subscribers, settings.sub_ring_capacity, settings.pool_size = 1, 1, 2
        settings.max_payload_size = size
        region = kickmsg.SharedRegion.create(name, kickmsg.ChannelType.PubSub, settings)
        return Ends(kickmsg.Publisher(region), kickmsg.Subscriber(region), "send", "try_receive()")

    return open_


def conflating_msgq(size: int) -> Opener:
    name, room = f"bench-{uuid4().hex}", max(4 * size, 1 << 20)
    cleanup.callback(Path(f"/dev/shm/msgq_{name}").unlink, missing_ok=True)

    def open_() -> Ends:
        os.environ.pop("OPENPILOT_PREFIX", None)  # which would move the file
        writer = msgq.pub_sock(name, room)
        reader = msgq.sub_sock(name, conflate=True, segment_size=room)
        return Ends(writer, reader, "send", "receive(True)")

    return open_


def conflating_zmq(size: int) -> Opener:
    address = f"ipc://{folder()}/socket"

    def open_() -> Ends:
        writer, reader = map(zmq.Context.instance().socket, (zmq.PUSH, zmq.PULL))
        writer.conflate = reader.conflate = 1
        writer.bind(address)
        reader.connect(address)

        def arrive(value: bytes) -> None:
            while not reader.poll(2000):  # conflation may drop even the last message
                writer.send(value)

        return Ends(writer, reader, "send", "recv()", arrive=arrive)

    return open_


# Afterwards one more value must arrive, whatever a peer does with a reader that is behind.
WRITES = """
    def run(count):
        began = perf_counter()
        for block in blocks(values, count):
            for value in block:
                writer.{0.write}(value)
        seconds, last = perf_counter() - began, uuid4().bytes + values[0][16:]
        for _ in range(1000):
            writer.{0.write}(last)
            arrive(last)
            if reader.{0.read} == last:
                return seconds
        raise Failure(WRONG)
"""
# Each read follows a write, and is timed by itself. The clock's own time is taken off.
READS = """
    def run(count):
        seconds = 0.0
        for block in blocks(values, count):
            for value in block:
                writer.{0.write}(value)
                arrive(value)
                before = perf_counter()
                began = perf_counter()
                found = reader.{0.read}
                seconds += perf_counter() - began - (began - before)
                if found != value:
                    raise Failure(WRONG)
                del found
        return max(seconds, 1e-9)
"""
REREADS = """
    def run(count):
        writer.{0.write}(value := values[count % len(values)])
        began = perf_counter()
        for _ in range(count):
            found = reader.{0.reread}
        seconds = perf_counter() - began
        if found != value:
            raise Failure(WRONG)
        return seconds
"""


def parties(maker: Maker, size: int, workload: str) -> list[Party]:
    open_ = maker(size)

    def party() -> Work:
        ends, tools = open_(), {"perf_counter": perf_counter, "blocks": blocks, "uuid4": uuid4}
        run = loop(workload.format(ends), values=payloads(size), **vars(ends), **tools)
        return lambda count: Report(run(count) / count)

    return [party]


def row(verb: str, title: str, workload: str, size: int, peers: Mapping) -> Row:
    field = {"pyfence": latest, **peers, f"pyfence{ON_CFFI}": latest}
    text = "6 MB" if size == FRAME else f"{size} B"
    # Most of such a trial is not timed, so calibration would make it last for seconds.
    count = (16 if size == FRAME else 2000) if workload is READS else None
    return Row(
        f"latest/{verb}-{text.replace(' ', '')}",
        title.format(text),
        [
            entrant(n, partial(parties, make, size, workload), warm_up=5, count=count)
            for n, make in field.items()
        ],
        [Ratio("pyfence", list(peers), at_least=1)],
        nbytes=size if size == FRAME else None,
    )


def rows(largest: int) -> Iterator[Row]:
    sockets = {"kickmsg": topic, "msgq": conflating_msgq, "pyzmq": conflating_zmq}
    cells = {"subetha, Cell": cell}
    board = {"kickmsg, Blackboard": blackboard}  # which refuses a frame
    for size, peers in [(CELL, cells), (64, board | sockets), (FRAME, sockets)]:
        yield row("write", "replacing a value of {}", WRITES, size, peers)
        yield row("read", "reading a new value of {}", READS, size, peers)
    yield row("peek", "reading a value of {} again", REREADS, CELL, cells | board)
