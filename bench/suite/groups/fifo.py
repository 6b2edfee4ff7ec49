"""Fifo between two Python processes, and between two threads."""

from collections.abc import Iterator
from functools import partial

from .. import KIB, MIB, links, ring_links
from ..calls import ON_CFFI
from ..row import Ratio, Row, names, size_text
from .entrants import (
    BLOCKING,
    STREAM_PEERS,
    TRIP_PEERS,
    batched,
    cffi_level_with,
    counted,
    flags,
    memcpy,
    packed,
    streams,
    trips,
)

OURS = {"pyfence": links.fifo}
MODES = OURS | {"pyfence, sleep=False": links.fifo_polling, f"pyfence{ON_CFFI}": links.fifo}
IN_PLACE = "pyfence, in place"
LARGE = OURS | {"pyfence, get_into": links.fifo_into, IN_PLACE: links.fifo_in_place}
STANDARD = "multiprocessing.Pipe"
# Of the peers that poll, those that take long messages.
ANY_SIZE = {"cloudtoid, polling": ring_links.cloudtoid, "iceoryx2, polling": links.iceoryx}


def rate(size: int) -> Row:
    if size == 64:
        contenders = streams({**MODES, **STREAM_PEERS}, size)
        ratios = [Ratio("pyfence", list(STREAM_PEERS), at_least=4.5), cffi_level_with(STANDARD)]
    elif size <= 4 * KIB:
        frames = {"subetha, polling": ring_links.subetha_frames}
        peers = STREAM_PEERS if size < 64 else {**BLOCKING, **ANY_SIZE, **frames}
        contenders = streams({**OURS, **peers}, size)
        ratios = [Ratio("pyfence", list(peers), at_least=1)]
    else:
        # iceoryx2 reads in place; the other peers return a copy.
        contenders = [*streams({**LARGE, **BLOCKING, **ANY_SIZE}, size), memcpy(size)]
        ratios = [
            Ratio("pyfence", [*BLOCKING, "cloudtoid, polling"], at_least=1),
            Ratio(IN_PLACE, [*BLOCKING, *ANY_SIZE], at_least=1),
            Ratio(IN_PLACE, ["memcpy"], at_least=0.8 if size == MIB else None),
        ]
    return Row(
        f"fifo/rate-{size_text(size, '')}",
        f"a stream of {size_text(size)} messages between two processes",
        contenders,
        ratios,
        nbytes=size,
        most_rounds=3 if size > MIB else None,
    )


def rows(largest: int) -> Iterator[Row]:
    yield from map(rate, [8, 64, 4 * KIB, 64 * KIB, MIB, largest])

    peers = {
        "subetha, yielding": ring_links.subetha_batches,
        "faster-fifo": partial(links.faster, batches=True),
    }
    many = {"pyfence": links.fifo_batches, **peers}
    yield Row(
        "fifo/batch-64B",
        f"64 B messages in batches of up to {links.BATCH}",
        [*batched(many, 64), *streams({"pyfence, single calls": links.fifo}, 64)],
        [
            Ratio("pyfence", ["pyfence, single calls"], at_least=2),
            Ratio("pyfence", list(peers), at_least=1),
        ],
    )
    field = {"pyfence": links.fifo_rows, "subetha, yielding": ring_links.subetha_packed}
    yield Row(
        "fifo/rows-64B",
        f"64 B messages as the rows of an array, up to {links.BATCH} in a call",
        [*packed(field, 64), *streams({"pyfence, single calls": links.fifo}, 64)],
        [
            Ratio("pyfence", ["pyfence, single calls"], at_least=5),
            Ratio("pyfence", ["subetha, yielding"], at_least=1),
        ],
    )
    yield Row(
        "fifo/trip-64B",
        "a 64 B message to another process and back",
        [*trips({**MODES, **TRIP_PEERS}, 64), *flags()],
        [
            Ratio("pyfence", list(TRIP_PEERS), at_most=0.5),
            Ratio("pyfence", names(flags()), as_cost=True),
            cffi_level_with(STANDARD),
        ],
    )
    yield from counted("fifo", "fifo")

    field = OURS | {
        "queue.SimpleQueue": links.simple_queue,
        "queue.Queue": links.thread_queue,
        STANDARD: links.mp_pipe,
        f"pyfence{ON_CFFI}": links.fifo,
    }
    level = [Ratio("pyfence", ["queue.SimpleQueue"], at_least=1), cffi_level_with(STANDARD)]
    title = "a stream of 64 B messages between two threads"
    yield Row("threads/rate-64B", title, streams(field, 64, threads=True), level)
    title = "a 64 B message to another thread and back"
    yield Row("threads/trip-64B", title, trips(field, 64, threads=True), level)
