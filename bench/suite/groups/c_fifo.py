"""The FIFO from C, between two pinned threads."""

from collections.abc import Iterator

from .. import KIB, MIB
from ..native import native
from ..row import Contender, Ratio, Row, names, size_text
from .entrants import flags

FIXED_POLL, FIXED = "pyfence, fixed_fifo.h, PYFENCE_POLL", "pyfence, fixed_fifo.h"
POLL, SLEEP = "pyfence, fifo.h, PYFENCE_POLL", "pyfence, fifo.h"
OURS = {FIXED_POLL: "fixed-poll", FIXED: "fixed", POLL: "pyfence-poll", SLEEP: "pyfence"}
QUEUES = {
    "Boost spsc_queue": "boost",
    "Concurrency Kit ring": "ck",
    "ReaderWriterQueue": "moodycamel",
    "ReaderWriterQueue, one block": "moodycamel-whole",
}
# How a peer's caller retries. A long pause lets the other side get ahead, which helps a stream.
RETRIES = {"": "", ", pause": "-pause"}
STREAM_RETRIES = RETRIES | {", 128 pauses": "-back-off"}


def peers(retries: dict[str, str]) -> dict[str, str]:
    return {
        name + how: subject + suffix
        for name, subject in QUEUES.items()
        for how, suffix in retries.items()
    }


def field(workload: str, others: dict[str, str], size: int, ring: int = MIB) -> list[Contender]:
    subjects = OURS | others
    return [native(name, workload, subject, size, ring) for name, subject in subjects.items()]


def rows(largest: int) -> Iterator[Row]:
    others = peers(STREAM_RETRIES)
    streams = [(8, MIB, 1.0), (64, MIB, 1.5), (64, 16 * KIB, None), (4 * KIB, MIB, 1.0)]
    for size, ring, target in streams:
        yield Row(
            f"c/rate-{size_text(size, '')}" + ("" if ring == MIB else "-small-ring"),
            f"a stream of {size_text(size)} messages through a ring of {size_text(ring)}",
            field("rate", others, size, ring),
            [
                Ratio(FIXED_POLL, list(others), at_least=target),
                *(Ratio(ours, list(others)) for ours in (FIXED, POLL, SLEEP)),
            ],
            nbytes=size,
        )
    others = peers(RETRIES)
    one_line = native("both flags on one cache line", "trip", "line", 8)
    yield Row(
        "c/trip-8B",
        "an 8 B message to another core and back",
        [*field("trip", others, 8), *flags(), one_line],
        [
            *(Ratio(ours, names(flags()), at_most=1.3) for ours in OURS),
            Ratio(FIXED_POLL, list(others)),
        ],
    )
