"""MBarrier against the barriers of multiprocessing, subetha and POSIX, on two cores."""

import mmap
from collections.abc import Callable, Iterator
from functools import partial
from time import perf_counter
from typing import Any, NamedTuple

import subetha

from ..calls import ON_CFFI
from ..crew import Party, Report, Work, folder, fork, pf
from ..loops import loop
from ..native import native
from ..row import Ratio, Row
from .entrants import cffi_level_with, entrant

STANDARD = "multiprocessing.Barrier"


class Barrier(NamedTuple):
    open: Callable[[], Any]  # gives `barrier`, in a party's process
    wait: str  # in the round `number`, from 0


def ours(parties: int) -> Barrier:
    barrier = pf.MBarrier.create(mmap.mmap(-1, pf.MBarrier.nbytes()), count=parties)
    return Barrier(lambda: barrier, "barrier.arrive_and_wait()")


def standard(parties: int) -> Barrier:
    barrier = fork.Barrier(parties)
    return Barrier(lambda: barrier, "barrier.wait()")


def epochs(parties: int) -> Barrier:
    """It waits for all who have a slot in the table."""
    where = folder("/dev/shm")
    table = subetha.Heartbeat(f"{where}/table", parties)
    barrier = subetha.EpochBarrier(f"{where}/barrier", table)

    def join() -> Any:
        table.beat(table.register())
        return barrier

    return Barrier(join, "barrier.wait(number)")


# Each party writes the round before the barrier, and checks its neighbour's after it.
ROUNDS = """
    def run(numbers):
        for number in numbers:
            written[mine] = number
            {0.wait}
            if written[neighbour] < number:
                raise Failure("a party left the barrier early")
"""
EACH_TIMED = """
    def run(numbers):
        tail = []
        for number in numbers:
            began = perf_counter()
            {0.wait}
            tail.append(perf_counter() - began)
        return tail
"""


def rounds(make: Callable[[int], Barrier], parties: int) -> list[Party]:
    kind = make(parties)
    written = memoryview(mmap.mmap(-1, 128 * parties)).cast("Q")

    def party(index: int) -> Work:
        barrier, done = kind.open(), 0
        places = {"mine": 16 * index, "neighbour": 16 * ((index + 1) % parties)}
        checked = loop(ROUNDS.format(kind), barrier=barrier, written=written, **places)
        each_timed = loop(EACH_TIMED.format(kind), barrier=barrier, perf_counter=perf_counter)

        def work(count: int) -> Report | None:
            nonlocal done
            tail = each_timed(range(done, done := done + min(count // 4 + 1, 5000)))
            began = perf_counter()
            checked(range(done, done := done + count))
            return None if index else Report((perf_counter() - began) / count, tail)

        return work

    return [partial(party, index) for index in range(parties)]


def rows(largest: int) -> Iterator[Row]:
    peers = {STANDARD: standard, "subetha, EpochBarrier": epochs}
    for parties, target in [(2, 50), (4, None), (8, 1), (16, None)]:
        field = {"pyfence": ours, **peers}
        ratios = [Ratio("pyfence", list(peers), at_least=target and 1)]
        if parties == 2:
            ratios.append(Ratio("pyfence", [STANDARD], at_least=target))
        if target:
            field[f"pyfence{ON_CFFI}"] = ours
            ratios.append(cffi_level_with(STANDARD))
        yield Row(
            f"barrier/python-{parties}",
            f"a round of {parties} Python processes on two cores",
            [
                entrant(name, partial(rounds, kind, parties), cores=2)
                for name, kind in field.items()
            ],
            ratios,
        )
    for parties, target in [(2, 10), (4, None), (8, 1), (16, None)]:
        subjects = {"pyfence": "pyfence", "pthread_barrier_wait": "pthread"}
        yield Row(
            f"barrier/c-{parties}",
            f"a round of {parties} C threads on two cores",
            [native(name, "barrier", subject, parties) for name, subject in subjects.items()],
            [Ratio("pyfence", ["pthread_barrier_wait"], at_least=target)],
        )
