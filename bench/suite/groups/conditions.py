"""The channels under other conditions: on one core, at ten times the scale, and mostly idle."""

from collections.abc import Iterator
from functools import partial

from .. import MIB, links, workloads
from ..calls import ON_CFFI
from ..crew import Party
from ..links import Maker
from ..row import Ratio, Row
from .entrants import BLOCKING, ICEORYX_EVENTS, YIELDING, cffi_level_with, entrant, streams, trips

# Each channel, with its counterpart in multiprocessing.
CHANNELS = {
    "Fifo": (links.fifo, "multiprocessing.Pipe", links.mp_pipe),
    "Pipe": (links.pipe, "multiprocessing.Pipe", links.mp_pipe),
    "Queue": (links.pf_queue, "multiprocessing.Queue", links.mp_queue),
    "Broadcast": (links.broadcast, "multiprocessing.Pipe", links.mp_pipe),
}


def one_core() -> Iterator[Row]:
    for channel, (ours, name, theirs) in CHANNELS.items():
        # A peer that polls without yielding would use up its time slice on each wait.
        peers = {name: theirs, **(YIELDING if channel in ("Fifo", "Pipe") else {})}
        field, ahead = {"pyfence": ours, **peers}, [Ratio("pyfence", list(peers), at_least=1)]
        row, title = f"one-core/{channel.lower()}", f"{channel}, 64 B, all on one core"
        contenders = trips(field | {f"pyfence{ON_CFFI}": ours}, 64, cores=1)
        ratios = [*ahead, cffi_level_with(name)]
        yield Row(f"{row}-trip", f"{title}: a round trip", contenders, ratios)
        readers = 3 if channel == "Broadcast" else 1
        if readers > 1:
            makers = {"pyfence": ours, name: links.mp_pipe_each}
            field = {key: partial(maker, readers=readers) for key, maker in makers.items()}
        contenders = streams(field, 64, readers=readers, cores=1)
        yield Row(f"{row}-rate", f"{title}: a stream to {readers}", contenders, ahead)


def scale() -> Iterator[Row]:
    base, more, larger = "pyfence", "pyfence, 10× the messages", "pyfence, 10× the capacity"
    for channel, (ours, _, _) in CHANNELS.items():
        # Many times round the larger ring: a stream is faster until it first fills its ring.
        count, options = 1_000_000, {"warm_up": 250_000}
        yield Row(
            f"scale/{channel.lower()}",
            f"{channel}, {count:,} messages of 64 B through a ring of 1 MiB, and ten times either",
            [
                *streams({base: ours}, 64, count=count, **options),
                *streams({more: ours}, 64, count=10 * count, **options),
                *streams({larger: ours}, 64, count=count, ring=10 * MIB, **options),
            ],
            [Ratio(name, [base], at_most=1, allow_spread=True) for name in (more, larger)],
            most_rounds=5,
        )


def paced(maker: Maker, interval: float) -> list[Party]:
    return workloads.paced(maker(64, MIB), workloads.payloads(64), interval)


def processor() -> Iterator[Row]:
    ours = {f"pyfence {channel}": makers[0] for channel, makers in CHANNELS.items()}
    peers = {**BLOCKING, **ICEORYX_EVENTS}
    field = ours | {"pyfence Fifo, sleep=False": links.fifo_polling} | peers
    for name, what, interval, count in [
        ("idle", "waits 0.25 s for a message", 0.25, 1),
        ("paced-1kHz", "gets 1,000 messages a second", 1e-3, 100),
        ("paced-10kHz", "gets 10,000 messages a second", 1e-4, 1000),
    ]:
        yield Row(
            f"cpu/{name}",
            f"processor time of a receiver that {what}",
            [
                entrant(key, partial(paced, maker, interval), count=count)
                for key, maker in field.items()
            ],
            [Ratio("pyfence Fifo", list(peers), as_cost=True)],
            unit="cores",
            most_rounds=3,
        )


def rows(largest: int) -> Iterator[Row]:
    yield from one_core()
    yield from scale()
    yield from processor()
