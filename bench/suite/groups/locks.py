"""Lock and Event against those of threading, multiprocessing, subetha, filelock and POSIX."""

import mmap
import threading
from collections.abc import Callable, Iterator, Mapping
from functools import partial
from typing import Any, NamedTuple

import filelock
import subetha

from ..calls import ON_CFFI
from ..crew import Party, Work, folder, fork, pf
from ..loops import loop
from ..native import native
from ..row import Contender, Ratio, Row
from .entrants import cffi_level_with, entrant

THREADS, STANDARD = "threading.Lock", "multiprocessing.Lock"


class Lock(NamedTuple):
    open: Callable[[], Any]  # gives `lock`, in a party's process
    held: str = "lock"  # what follows `with`


def inherited(lock: Any) -> Lock:
    return Lock(lambda: lock)


def subetha_lock(held: str) -> Lock:
    lock = subetha.RWLock(f"{folder('/dev/shm')}/lock")
    return Lock(lambda: lock, held)


def file_lock() -> Lock:
    return Lock(partial(filelock.FileLock, f"{folder('/dev/shm')}/lock", poll_interval=0))


LOCK_PEERS: dict[str, Callable[[], Lock]] = {
    STANDARD: lambda: inherited(fork.Lock()),
    "subetha, polling": partial(subetha_lock, "lock.write()"),
    "subetha, sleeping": partial(subetha_lock, "lock.write_for(60)"),
    "filelock, polling": file_lock,
}
LOCKS = {"pyfence": lambda: inherited(pf.Lock()), **LOCK_PEERS}

# A lock that was not released would hang the next turn.
ALONE = """
    def run(count):
        for _ in range(count):
            with {held}:
                pass
"""
# Each party adds to a plain counter in the lock, and in the end takes its share off again.
CONTENDED = """
    def run(count):
        share = range(-(-count // parties))
        for _ in share:
            with {held}:
                counter[0] += 1
        with {held}:
            counter[0] -= len(share)
        finish.wait()
        if counter[0]:
            raise Failure("two processes were in the lock at once")
"""


def holding(source: str, parties: int, make: Callable[[], Lock]) -> list[Party]:
    lock, counter = make(), memoryview(mmap.mmap(-1, 8)).cast("q")
    names = {"parties": parties, "counter": counter, "finish": fork.Barrier(parties)}
    return [lambda: loop(source.format(held=lock.held), lock=lock.open(), **names)] * parties


class Event(NamedTuple):
    setter: Any
    waiter: Callable[[], Any]  # is called in the process that waits
    set: str = "set"
    clear: str = "clear"


def flag(event: Any) -> Event:
    return Event(event, lambda: event)


def notifier() -> Event:
    notifiers = subetha.NotifierSet(f"{folder('/dev/shm')}/event")
    return Event(notifiers, notifiers.attach, "signal", "drain")


EVENT_PEERS = {"multiprocessing.Event": lambda: flag(fork.Event()), "subetha, Notifier": notifier}

SERVE = """
    def run(count):
        for number in range(1, count + 1):
            ball[0] = number
            theirs.{0.set}()
            mine.wait()
            mine.{0.clear}()
            if ball[0] != -number:
                raise Failure("a wait ended before the set")
"""
ANSWER = """
    def run(count):
        for _ in range(count):
            mine.wait()
            mine.{0.clear}()
            ball[0] = -ball[0]
            theirs.{0.set}()
"""


def ping_pong(make: Callable[[], Event]) -> list[Party]:
    ping, pong, ball = make(), make(), memoryview(mmap.mmap(-1, 8)).cast("q")

    def player(source: str, mine: Event, theirs: Event) -> Work:
        return loop(source.format(mine), mine=mine.waiter(), theirs=theirs.setter, ball=ball)

    return [partial(player, SERVE, pong, ping), partial(player, ANSWER, ping, pong)]


def making(make: Callable[[], Any]) -> list[Party]:
    make()  # imports

    def work(count: int) -> None:
        for _ in range(count):
            make()

    return [lambda: work]


def field(workload: Callable[[Any], list[Party]], makers: Mapping[str, Any]) -> list[Contender]:
    makers = {**makers, f"pyfence{ON_CFFI}": makers["pyfence"]}
    return [entrant(name, partial(workload, make), cores=2) for name, make in makers.items()]


def rows(largest: int) -> Iterator[Row]:
    yield Row(
        "locks/with",
        "`with lock:` when nobody else wants it",
        field(partial(holding, ALONE, 1), LOCKS | {THREADS: lambda: inherited(threading.Lock())}),
        [Ratio("pyfence", [THREADS, *LOCK_PEERS], at_least=1), cffi_level_with(STANDARD)],
    )
    for parties in (2, 8):
        yield Row(
            f"locks/with-{parties}",
            f"`with lock:` around an addition, in {parties} processes on two cores",
            field(partial(holding, CONTENDED, parties), LOCKS),
            [
                Ratio("pyfence", list(LOCK_PEERS), at_least=1),
                Ratio("pyfence", [STANDARD], at_least=3),
                cffi_level_with(STANDARD),
            ],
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
        field(ping_pong, {"pyfence": lambda: flag(pf.Event()), **EVENT_PEERS}),
        [
            Ratio("pyfence", list(EVENT_PEERS), at_least=1),
            Ratio("pyfence", ["multiprocessing.Event"], at_least=25),
            cffi_level_with("multiprocessing.Event"),
        ],
    )
    yield Row(
        "locks/make",
        "making a lock, and dropping it",
        field(making, {"pyfence": lambda: pf.Lock(), STANDARD: fork.Lock}),
        [Ratio("pyfence", [STANDARD], at_most=1), cffi_level_with(STANDARD)],
    )
