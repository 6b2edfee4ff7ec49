"""Pipe, Queue and Broadcast, through their blocking calls."""

from collections.abc import Iterator
from functools import partial

from .. import MIB, links, requests, ring_links, workloads
from ..calls import ON_CFFI
from ..crew import Party, fork, pf
from ..links import SPIN, YIELD, Maker
from ..row import Ratio, Row
from ..workloads import instances, small_objects
from .entrants import (
    STREAM_PEERS,
    TRIP_PEERS,
    Field,
    batched,
    cffi_level_with,
    counted,
    entrant,
    streams,
    trips,
)

FASTER_OBJECTS = partial(links.faster, objects=True)


def both(maker: Maker) -> dict[str, Maker]:
    return {"pyfence": maker, f"pyfence{ON_CFFI}": maker}


def pickling(polls: str, **makers: Maker) -> Field:
    """Peers that take only bytes and never wait, with pickle and a loop round their calls."""
    mode = "polling" if polls == SPIN else "yielding"
    return {
        f"{name}, {mode}": partial(maker, polls=polls, pickles=True)
        for name, maker in makers.items()
    }


ONE_TO_ONE = pickling(SPIN, subetha=ring_links.subetha_spsc, cloudtoid=ring_links.cloudtoid)
ONE_TO_ONE |= pickling(YIELD, subetha=ring_links.subetha_spsc)
# With more processes than cores, a loop that does not yield holds up the one that it waits for.
MANY_TO_MANY = pickling(YIELD, subetha=ring_links.subetha_channel, cloudtoid=ring_links.cloudtoid)


def pipe() -> Iterator[Row]:
    ours = both(links.pipe)
    yield Row(
        "pipe/rate-64B",
        "a stream of 64 B messages, by send_bytes and recv_bytes",
        [
            *streams({**ours, **STREAM_PEERS}, 64),
            *batched({"pyfence, batches": links.pipe_batches}, 64),
        ],
        [
            Ratio("pyfence", list(STREAM_PEERS), at_least=3.5),
            cffi_level_with("multiprocessing.Pipe"),
            Ratio("pyfence, batches", ["pyfence"]),
        ],
    )
    yield Row(
        "pipe/trip-64B",
        "a 64 B message to another process and back",
        trips({**ours, **TRIP_PEERS}, 64),
        [
            Ratio("pyfence", list(TRIP_PEERS), at_most=0.5),
            cffi_level_with("multiprocessing.Pipe"),
        ],
    )
    peers = {
        "multiprocessing.Pipe": links.mp_pipe_objects,
        "pyzmq": partial(links.pyzmq, objects=True),
        "faster-fifo": FASTER_OBJECTS,
        **ONE_TO_ONE,
    }
    yield Row(
        "pipe/objects",
        "a stream of small tuples, by send and recv",
        streams(both(links.pipe_objects) | peers, 64, messages=small_objects),
        [Ratio("pyfence", list(peers), at_least=1), cffi_level_with("multiprocessing.Pipe")],
    )
    yield from counted("pipe", "pipe", targets=False)


def pipe_requests() -> Iterator[Row]:
    lasting, each_time = "multiprocessing.Pipe, add_reader", "multiprocessing.Pipe, add and remove"
    yield Row(
        "pipe/arecv",
        "a request and its reply under asyncio, with one in flight",
        [
            entrant("pyfence", lambda: requests.awaited(pf.Pipe, requests.by_arecv)),
            entrant(f"pyfence{ON_CFFI}", lambda: requests.awaited(pf.Pipe, requests.by_arecv)),
            entrant(lasting, lambda: requests.awaited(fork.Pipe, requests.by_lasting_reader)),
            entrant(each_time, lambda: requests.awaited(fork.Pipe, requests.by_reader_each_time)),
        ],
        [
            Ratio("pyfence", [lasting, each_time], at_least=2),
            Ratio("pyfence", [each_time]),
            Ratio(f"pyfence{ON_CFFI}", [lasting, each_time], at_least=1),
        ],
    )
    yield Row(
        "pipe/used-once",
        "a pipe that is made, used for one message and closed",
        [
            entrant("pyfence", lambda: requests.used_once(pf.Pipe)),
            entrant("multiprocessing.Pipe", lambda: requests.used_once(fork.Pipe)),
        ],
        [Ratio("pyfence", ["multiprocessing.Pipe"], at_most=10)],
    )


def crowd(maker: Maker, producers: int, consumers: int) -> list[Party]:
    return workloads.many_to_many(maker(64, MIB), producers, consumers)


def queue() -> Iterator[Row]:
    bounded = "pyfence, capacity of 1 MiB"
    ours = {"pyfence": links.pf_queue_unbounded, bounded: links.pf_queue}
    blocking = {
        "multiprocessing.Queue": links.mp_queue,
        "multiprocessing.SimpleQueue": links.mp_simple_queue,
        "faster-fifo": FASTER_OBJECTS,
    }
    for producers, consumers in [(1, 1), (4, 4), (8, 1), (8, 8)]:
        peers = {**blocking, **(ONE_TO_ONE if producers == 1 else MANY_TO_MANY)}
        if producers == consumers < 8:
            peers["dejaq"] = ring_links.deja
        field = ours | peers
        ratios = [Ratio(name, list(peers), at_least=1) for name in ours]
        ratios.append(Ratio("pyfence", ["multiprocessing.Queue"]))
        if producers == consumers < 8:
            field[f"pyfence{ON_CFFI}"] = links.pf_queue_unbounded
            ratios.append(cffi_level_with("multiprocessing.Queue"))
        yield Row(
            f"queue/{producers}-to-{consumers}",
            f"small tuples by put and get, {producers} putting and {consumers} getting",
            [
                entrant(name, partial(crowd, make, producers, consumers))
                for name, make in field.items()
            ],
            ratios,
        )
    # The pickles are too long for subetha's slots, so it sends them in frames.
    peers = {
        "multiprocessing.Queue": links.mp_queue,
        "faster-fifo": FASTER_OBJECTS,
        **pickling(SPIN, subetha=ring_links.subetha_frames, cloudtoid=ring_links.cloudtoid),
    }
    yield Row(
        "queue/instances",
        "the same fields in a dataclass, from one process to another",
        streams(both(links.pf_queue_unbounded) | peers, 128, messages=instances),
        [
            Ratio("pyfence", list(peers), at_least=1),
            Ratio("pyfence", ["multiprocessing.Queue"]),
            cffi_level_with("multiprocessing.Queue"),
        ],
    )
    peers = {
        "faster-fifo": partial(FASTER_OBJECTS, batches=True),
        "subetha, yielding": partial(ring_links.subetha_batches, pickles=True),
    }
    yield Row(
        "queue/batches",
        "small tuples from one process to another, by put_many and get_many",
        batched({"pyfence": links.pf_queue_batches} | peers, 64, small_objects),
        [Ratio("pyfence", list(peers), at_least=1)],
    )


def broadcast() -> Iterator[Row]:
    """kickmsg and msgq drop what a slow reader has not read, so they cannot do this job."""
    for name, what, size, readers in [
        ("rate-64B", "64 B messages", 64, 3),
        ("objects", "small tuples", 64, 3),
        ("rate-1MiB", "1 MiB messages", MIB, 3),
        ("rate-64B-to-15", "64 B messages", 64, 15),
    ]:
        objects = name == "objects"
        peers: dict[str, Maker] = {"pyzmq": partial(links.pyzmq, readers=readers, objects=objects)}
        if objects:
            peers |= pickling(YIELD, subetha=partial(ring_links.subetha_broadcast, readers=readers))
        else:
            peers["multiprocessing.Pipe, one each"] = partial(links.mp_pipe_each, readers=readers)
            if size == 64:
                peers["subetha, one each"] = partial(ring_links.subetha_each, readers=readers)
        ours = partial(links.broadcast, readers=readers, objects=objects)
        field, ratios = {"pyfence": ours} | peers, [Ratio("pyfence", list(peers), at_least=1)]
        if name == "rate-64B":
            field[f"pyfence{ON_CFFI}"] = ours
            ratios.append(cffi_level_with("multiprocessing.Pipe, one each"))
        messages = small_objects if objects else workloads.payloads
        yield Row(
            f"broadcast/{name}",
            f"a stream of {what}, each to all of {readers} readers",
            streams(field, size, messages=messages, readers=readers),
            ratios,
            nbytes=size,
        )


def rows(largest: int) -> Iterator[Row]:
    yield from pipe()
    yield from pipe_requests()
    yield from queue()
    yield from broadcast()
