"""Lock and Event against those of threading, multiprocessing and POSIX."""

import mmap
import threading
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

from ..calls import ON_CFFI
from ..crew import Party, fork, pf
from ..native import native
from ..row import Contender, Failure, Ratio, Row
from .entrants import entrant

Maker = Callable[[], Any]
THREADS, STANDARD = "threading.Lock", "multiprocessing.Lock"
LOCKS: dict[str, Maker] = {"pyfence": lambda: pf.Lock(), STANDARD: fork.Lock}
EVENTS: dict[str, Maker] = {"pyfence": lambda: pf.Event(), "multiprocessing.Event": fork.Event}


def alone(make: Maker) -> list[Party]:
    lock = make()

    def work(count: int) -> None:
        for _ in range(count):
            with lock:
                pass
        if not lock.acquire(False):
            raise Failure("the lock was not released")
        lock.release()

    return [lambda: work]


def contended(parties: int, make: Maker) -> list[Party]:
    """Each adds to a plain counter in the lock, and in the end takes its share off again."""
    lock, counter = make(), memoryview(mmap.mmap(-1, 8)).cast("q")
    finish = fork.Barrier(parties)

    def work(count: int) -> None:
        share = range(-(-count // parties))
        for _ in share:
            with lock:
                counter[0] += 1
        with lock:
            counter[0] -= len(share)
        finish.wait()
        if counter[0]:
            raise Failure("two processes were in the lock at once")

    return [lambda: work] * parties


def ping_pong(make: Maker) -> list[Party]:
    ping, pong, ball = make(), make(), memoryview(mmap.mmap(-1, 8)).cast("q")

    def serve(count: int) -> None:
        for number in range(1, count + 1):
            ball[0] = number
            ping.set()
            pong.wait()
            pong.clear()
            if ball[0] != -number:
                raise Failure("a wait ended before the set")

    def answer(count: int) -> None:
        for _ in range(count):
            ping.wait()
            ping.clear()
            ball[0] = -ball[0]
            pong.set()

    return [lambda: serve, lambda: answer]


def making(make: Maker) -> list[Party]:
    make()  # imports

    def work(count: int) -> None:
        for _ in range(count):
            make()

    return [lambda: work]


def field(workload: Callable[[Maker], list[Party]], makers: dict[str, Maker]) -> list[Contender]:
    makers = makers | {f"pyfence{ON_CFFI}": makers["pyfence"]}
    return [entrant(name, partial(workload, make), cores=2) for name, make in makers.items()]


def rows(largest: int) -> Iterator[Row]:
    yield Row(
        "locks/with",
        "`with lock:` when nobody else wants it",
        field(alone, LOCKS | {THREADS: threading.Lock}),
        [Ratio("pyfence", [THREADS], at_most=1), Ratio("pyfence", [STANDARD])],
    )
    for parties in (2, 8):
        yield Row(
            f"locks/with-{parties}",
            f"`with lock:` around an addition, in {parties} processes on two cores",
            field(partial(contended, parties), LOCKS),
            [Ratio("pyfence", [STANDARD], at_least=3)],
        )
    subjects = {"pyfence": "pyfence", "a robust, process-shared pthread mutex": "pthread"}
    for parties in (1, 2, 8):
        yield Row(
            f"locks/c-{parties}",
            f"lock, add and unlock in C, in {parties} thread{'s' * (parties > 1)} on two cores",
            [native(name, "lock", subject, parties) for name, subject in subjects.items()],
            [Ratio("pyfence", [*subjects][1:], at_least=1)],
        )
    yield Row(
        "locks/event",
        "an Event to another process, and another back",
        field(ping_pong, EVENTS),
        [Ratio("pyfence", ["multiprocessing.Event"], at_least=25)],
    )
    yield Row(
        "locks/make",
        "making a lock, and dropping it",
        field(making, LOCKS),
        [Ratio("pyfence", [STANDARD], at_most=1)],
    )
