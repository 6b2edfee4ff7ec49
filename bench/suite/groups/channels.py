"""Pipe, Queue and Broadcast, through their blocking calls."""

from collections.abc import Iterator
from functools import partial

from .. import MIB, links, requests, workloads
from ..calls import ON_CFFI
from ..crew import Party, fork, pf
from ..links import Maker
from ..row import Ratio, Row
from ..workloads import instances, small_objects
from .entrants import (
    BLOCKING,
    ICEORYX_EVENTS,
    POLLING,
    batched,
    counted,
    entrant,
    streams,
    trips,
)

FASTER_OBJECTS = partial(links.faster, objects=True)


def pipe() -> Iterator[Row]:
    ours = {"pyfence": links.pipe, f"pyfence{ON_CFFI}": links.pipe}
    yield Row(
        "pipe/rate-64B",
        "a stream of 64 B messages, by send_bytes and recv_bytes",
        [
            *streams({**ours, **BLOCKING, **POLLING}, 64),
            *batched({"pyfence, batches": links.pipe_batches}, 64),
        ],
        [
            Ratio("pyfence", ["zeroq", "pyzmq"], at_least=6),
            Ratio("pyfence, batches", ["pyfence"]),
        ],
    )
    yield Row(
        "pipe/trip-64B",
        "a 64 B message to another process and back",
        trips({**ours, **BLOCKING, **ICEORYX_EVENTS, **POLLING}, 64),
        [
            Ratio("pyfence", [*BLOCKING, *ICEORYX_EVENTS], at_least=4),
            Ratio("pyfence", list(POLLING)),
        ],
    )
    peers = {
        "multiprocessing.Pipe": links.mp_pipe_objects,
        "pyzmq": partial(links.pyzmq, objects=True),
        "faster-fifo": FASTER_OBJECTS,
    }
    yield Row(
        "pipe/objects",
        "a stream of small tuples, by send and recv",
        streams({"pyfence": links.pipe_objects} | peers, 64, messages=small_objects),
        [Ratio("pyfence", list(peers))],
    )
    yield from counted("pipe", "pipe", targets=False)


def pipe_requests() -> Iterator[Row]:
    lasting, each_time = "multiprocessing.Pipe, add_reader", "multiprocessing.Pipe, add and remove"
    yield Row(
        "pipe/arecv",
        "a request and its reply under asyncio, with one in flight",
        [
            entrant("pyfence", lambda: requests.awaited(pf.Pipe, requests.by_arecv)),
            entrant(lasting, lambda: requests.awaited(fork.Pipe, requests.by_lasting_reader)),
            entrant(each_time, lambda: requests.awaited(fork.Pipe, requests.by_reader_each_time)),
        ],
        [Ratio("pyfence", [lasting, each_time], at_least=2), Ratio("pyfence", [each_time])],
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
    """Each peer meets the Queue that is like it: without a bound, or with one of 1 MiB."""
    bounded = "pyfence, capacity of 1 MiB"
    for producers, consumers, target in [(1, 1, 10), (4, 4, 10), (8, 1, None), (8, 8, None)]:
        field = {
            "pyfence": links.pf_queue_unbounded,
            bounded: links.pf_queue,
            "multiprocessing.Queue": links.mp_queue,
            "multiprocessing.SimpleQueue": links.mp_simple_queue,
            "faster-fifo": FASTER_OBJECTS,
        }
        if producers == 1:
            field[f"pyfence{ON_CFFI}"] = links.pf_queue_unbounded
        yield Row(
            f"queue/{producers}-to-{consumers}",
            f"small tuples by put and get, {producers} putting and {consumers} getting",
            [
                entrant(name, partial(crowd, make, producers, consumers))
                for name, make in field.items()
            ],
            [
                Ratio("pyfence", ["multiprocessing.Queue"], at_least=target),
                Ratio(bounded, ["faster-fifo"], at_least=target),
            ],
        )
    peers = {"multiprocessing.Queue": links.mp_queue, "faster-fifo": FASTER_OBJECTS}
    yield Row(
        "queue/instances",
        "the same fields in a dataclass, from one process to another",
        streams({"pyfence": links.pf_queue_unbounded} | peers, 64, messages=instances),
        [Ratio("pyfence", [peer]) for peer in peers],
    )
    field = {
        "pyfence": links.pf_queue_batches,
        "faster-fifo": partial(FASTER_OBJECTS, batches=True),
    }
    yield Row(
        "queue/batches",
        "small tuples from one process to another, by put_many and get_many",
        batched(field, 64, small_objects),
        [Ratio("pyfence", ["faster-fifo"])],
    )


def broadcast() -> Iterator[Row]:
    for name, what, size, readers, target in [
        ("rate-64B", "64 B messages", 64, 3, 3),
        ("objects", "small tuples", 64, 3, 3),
        ("rate-1MiB", "1 MiB messages", MIB, 3, None),
        ("rate-64B-to-15", "64 B messages", 64, 15, None),
    ]:
        objects = name == "objects"
        field = {
            "pyfence": partial(links.broadcast, readers=readers, objects=objects),
            "pyzmq": partial(links.pyzmq, readers=readers, objects=objects),
        }
        if not objects:
            field["multiprocessing.Pipe, one each"] = partial(links.mp_pipe_each, readers=readers)
        messages = small_objects if objects else workloads.payloads
        yield Row(
            f"broadcast/{name}",
            f"a stream of {what}, each to all of {readers} readers",
            streams(field, size, messages=messages, readers=readers),
            [Ratio("pyfence", ["pyzmq"], at_least=target)],
            nbytes=size,
        )


def rows(largest: int) -> Iterator[Row]:
    yield from pipe()
    yield from pipe_requests()
    yield from queue()
    yield from broadcast()
