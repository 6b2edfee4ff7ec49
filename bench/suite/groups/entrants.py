"""Links and workloads put together as contenders, for the groups to share."""

from collections.abc import Mapping
from contextlib import nullcontext
from functools import partial
from typing import Any

from .. import KIB, MIB, links, ring_links, workloads
from ..calls import ON_CFFI
from ..counts import counts
from ..crew import Party, as_threads, crew
from ..links import YIELD, Maker, ring_for
from ..native import native
from ..row import Contender, Figure, Ratio, Row, Sample

Field = Mapping[str, Maker]

# Peers whose calls sleep while they wait, as pyfence's do, and peers that keep a core busy.
BLOCKING: Field = {
    "zeroq": links.zeroq_blocking,
    "pyzmq": links.pyzmq,
    "faster-fifo": links.faster,
    "multiprocessing.Pipe": links.mp_pipe,
}
ICEORYX_EVENTS: Field = {"iceoryx2, events": partial(links.iceoryx, events=True)}
POLLING: Field = {
    "subetha, polling": ring_links.subetha_spsc,
    "cloudtoid, polling": ring_links.cloudtoid,
    "zeroq, polling": links.zeroq_polling,
    "iceoryx2, polling": links.iceoryx,
}
# In a stream, a side that yields when it catches up leaves the other's cache lines alone.
YIELDING: Field = {"subetha, yielding": partial(ring_links.subetha_spsc, polls=YIELD)}
# A stream would lose messages in these, as their senders never wait.
LOSSY: Field = {"kickmsg, polling": ring_links.kick, "msgq, polling": ring_links.comma_msgq}
STREAM_PEERS: Field = {**BLOCKING, **POLLING, **YIELDING}
TRIP_PEERS: Field = {**BLOCKING, **ICEORYX_EVENTS, **POLLING, **LOSSY}


def cffi_level_with(peer: str) -> Ratio:
    return Ratio(f"pyfence{ON_CFFI}", [peer], at_least=1)


def entrant(name: str, make: Any, **options: Any) -> Contender:
    return crew(name, make, backend="cffi" if name.endswith(ON_CFFI) else "direct", **options)


def _warm_up(size: int, ring: int) -> int:
    return ring // size + 1 if size > 4 * KIB else 1


def streams(
    field: Field,
    size: int,
    *,
    ring: int | None = None,
    messages: Any = workloads.payloads,
    readers: int = 1,
    threads: bool = False,
    **options: Any,
) -> list[Contender]:
    ring = ring or ring_for(size)

    def parties(maker: Maker) -> list[Party]:
        made = workloads.stream(maker(size, ring), messages(size), readers)
        return as_threads(made) if threads else made

    options.setdefault("warm_up", _warm_up(size, ring))
    if size > MIB:  # a trial's time holds too few of these for the two sides to overlap
        options["count"] = 4
    return [entrant(name, partial(parties, maker), **options) for name, maker in field.items()]


def batched(field: Field, size: int, messages: Any = workloads.payloads) -> list[Contender]:
    def parties(maker: Maker) -> list[Party]:
        return workloads.batches(maker(size, ring_for(size)), messages(size))

    return [entrant(name, partial(parties, maker)) for name, maker in field.items()]


def packed(field: Field, size: int) -> list[Contender]:
    def parties(maker: Maker) -> list[Party]:
        return workloads.packed(maker(size, ring_for(size)), workloads.payloads(size))

    return [entrant(name, partial(parties, maker)) for name, maker in field.items()]


def trips(
    field: Field,
    size: int,
    messages: Any = workloads.payloads,
    threads: bool = False,
    **options: Any,
) -> list[Contender]:
    def parties(maker: Maker) -> list[Party]:
        there, back = maker(size, ring_for(size)), maker(size, ring_for(size))
        made = workloads.round_trips(there, back, messages(size))
        return as_threads(made) if threads else made

    return [entrant(name, partial(parties, maker), **options) for name, maker in field.items()]


def memcpy(size: int) -> Contender:
    ring = ring_for(size)
    return crew(
        "memcpy",
        lambda: workloads.plain_copies(workloads.payloads(size), ring),
        warm_up=_warm_up(size, ring),
    )


def flags() -> list[Contender]:
    return [
        native("a bare flag each way", "trip", "flag", 8),
        native("a bare flag each way, pause", "trip", "flag-pause", 8),
    ]


def counted(group: str, link: str, targets: bool = True) -> list[Row]:
    """multiprocessing.Pipe shows that the counters count."""

    def contender(name: str, maker: str, what: str) -> Contender:
        return Contender(name, lambda: nullcontext(lambda _: Sample(counts(maker)[what])), count=1)

    return [
        Row(
            f"{group}/{what.replace(' ', '-')}",
            f"{what} for a 64-byte message while both processes are busy",
            [contender("pyfence", link, what), contender("multiprocessing.Pipe", "mp_pipe", what)],
            [Figure(label, ["pyfence"], float, "count", at_most=most if targets else None)],
            unit="count",
            most_rounds=1,
        )
        for what, label, most in [
            ("system calls", "system calls for a message", 0),
            ("allocations", "allocations for a message, the returned bytes included", 1),
        ]
    ]
