"""Links through the other shared-memory rings on PyPI: subetha, cloudtoid, dejaq, kickmsg, msgq."""

import os
import pickle
from functools import partial
from pathlib import Path
from typing import Any
from uuid import uuid4

import cloudtoid_interprocess
import dejaq
import kickmsg
import msgq
import subetha

from .crew import cleanup, folder, fork
from .links import BATCH, SPIN, YIELD, Link

SLOT = 64  # every slot of subetha's rings


def _path() -> str:
    return f"{folder('/dev/shm')}/ring"


def subetha_spsc(size: int, ring: int, polls: str = SPIN, pickles: bool = False) -> Link:
    """Messages of up to 64 bytes. It keeps no length, so each comes back as a whole slot."""
    shared = subetha.SpscRing(_path(), ring // SLOT)
    return Link(lambda: shared.push, lambda: shared.pop, polls=polls, pickles=pickles, pads=SLOT)


def subetha_batches(size: int, ring: int, pickles: bool = False) -> Link:
    shared = subetha.SpscRing(_path(), ring // SLOT)

    def put_many(messages: list[Any]) -> None:
        if pickles:
            messages = list(map(pickle.dumps, messages))
        while messages := messages[shared.push_many(messages) :]:
            os.sched_yield()

    def get_many() -> list[Any]:
        while not (messages := shared.pop_many(BATCH)):
            os.sched_yield()
        return list(map(pickle.loads, messages)) if pickles else messages

    return Link(lambda: put_many, lambda: get_many)


def subetha_packed(size: int, ring: int) -> Link:
    """Many messages in one buffer each way, as put_rows and get_rows have them."""
    shared = subetha.SpscRing(_path(), ring // SLOT)

    def put(packed: bytes) -> None:
        while packed := packed[shared.push_buffer(packed, size) * size :]:
            os.sched_yield()

    def get() -> bytes:
        while not (packed := shared.pop_buffer(BATCH)[0]):
            os.sched_yield()
        return packed

    return Link(lambda: put, lambda: get)


def subetha_frames(size: int, ring: int, polls: str = SPIN, pickles: bool = False) -> Link:
    """Its way for messages longer than a slot. It refuses those of 64 KiB."""
    shared = subetha.Ring(_path(), ring // size)
    put = partial(shared.send_frame, shared.register_producer())
    get = partial(shared.recv_frame, shared.register_consumer())
    return Link(lambda: put, lambda: get, polls=polls, pickles=pickles)


def subetha_channel(size: int, ring: int, polls: str = SPIN, pickles: bool = False) -> Link:
    """Its queue for any number of senders and receivers. Messages of up to 52 bytes."""
    shared = subetha.Channel(_path(), ring // SLOT, senders=8, readers=8)
    return Link(lambda: shared.send, lambda: shared.recv, polls=polls, pickles=pickles)


def subetha_broadcast(size: int, ring: int, readers: int, polls: str, pickles: bool) -> Link:
    """Messages of up to 52 bytes, each of which comes back as 52."""
    shared, numbers = subetha.BroadcastRing(_path(), ring // SLOT), fork.SimpleQueue()
    for _ in range(readers):
        numbers.put(shared.register_consumer())

    def receiver() -> Any:
        return partial(shared.recv, numbers.get())

    return Link(lambda: shared.push, receiver, polls=polls, pickles=pickles, pads=52)


def subetha_each(size: int, ring: int, readers: int) -> Link:
    """Its BroadcastRing cannot hold 64 bytes, so each reader gets a ring of its own."""
    rings = [subetha.SpscRing(_path(), ring // SLOT) for _ in range(readers)]
    numbers = fork.SimpleQueue()
    for number in range(readers):
        numbers.put(number)

    def put(message: bytes) -> bool:
        for each in rings:
            while not each.push(message):
                os.sched_yield()
        return True

    return Link(lambda: put, lambda: rings[numbers.get()].pop, polls=YIELD, pads=SLOT)


def cloudtoid(size: int, ring: int, polls: str = SPIN, pickles: bool = False) -> Link:
    where = uuid4().hex[:12], ring, folder("/dev/shm")
    cleanup.enter_context(cloudtoid_interprocess.Subscriber(*where))  # keeps the queue in being
    return Link(
        lambda: cloudtoid_interprocess.Publisher(*where).try_send,
        lambda: cloudtoid_interprocess.Subscriber(*where).try_receive,
        polls=polls,
        pickles=pickles,
    )


def deja(size: int, ring: int) -> Link:
    shared = dejaq.DejaQueue(ring)
    cleanup.callback(shared.unlink)
    return Link(lambda: shared.put, lambda: shared.get)


# These two overwrite what a slow reader has not read, so they serve only for round trips.


def kick(size: int, ring: int) -> Link:
    config = kickmsg.Config()
    config.max_subscribers, config.max_payload_size = 1, size
    name = f"/pyfence-bench-{uuid4().hex}"
    region = kickmsg.SharedRegion.create(name, kickmsg.ChannelType.PubSub, config)
    cleanup.callback(region.unlink)
    out, into = kickmsg.Publisher(region), kickmsg.Subscriber(region)
    return Link(lambda: out.send, lambda: into.try_receive, polls=SPIN, drops=True)


def comma_msgq(size: int, ring: int) -> Link:
    name = f"pyfence-bench-{uuid4().hex}"
    cleanup.callback(Path(f"/dev/shm/msgq_{name}").unlink, missing_ok=True)
    out = msgq.pub_sock(name, ring)

    def receiver() -> Any:
        return partial(msgq.sub_sock(name, segment_size=ring).receive, True)  # non_blocking

    return Link(lambda: out.send, receiver, polls=SPIN, drops=True)
