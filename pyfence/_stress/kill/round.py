"""One channel's processes: starting, watching, stopping and killing them."""

import itertools
import mmap
import multiprocessing
import os
import random
import signal
import time
import traceback
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

from ... import AtomicArray
from ..job import Failure, Job

WORKERS = 96


class Unavailable(Exception):
    """This system does not allow a round. The arguments say what it needs, and why not."""


def require(condition: object, what: str) -> None:
    if not condition:
        raise Failure(what)


def _counters() -> AtomicArray:
    return AtomicArray(memoryview(mmap.mmap(-1, 8 * WORKERS)).cast("Q"))


def _work(function: Callable[..., None], *arguments: Any) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    try:
        function(*arguments)
    except BaseException:
        traceback.print_exc()
        os._exit(1)


class Round(ExitStack):
    """Workers have numbers, which are their places in the ledger."""

    def __init__(self, job: Job, chance: random.Random) -> None:
        super().__init__()
        self.job, self.chance = job, chance
        self.capacity = chance.choice((4096, 1 << 16))
        self.workers: list[Any] = []
        self.killed: list[int] = []
        self.done = _counters()  # messages that a worker has sent or received
        self.calls = _counters()  # calls that have returned, with a message or not
        self.refused = _counters()  # those that found no memory
        self.little_room = False  # whether they may
        self.watch: Callable[[], None] = lambda: None  # is called during every wait
        self._over = mmap.mmap(-1, 1)
        self._parent = os.getpid()

    def start(self, function: Callable[..., None], *arguments: Any) -> int:
        """Forks a worker, whose first arguments are its number and this round."""
        index = len(self.workers)
        context = multiprocessing.get_context("fork")
        worker = context.Process(target=_work, args=(function, index, self, *arguments))
        worker.start()
        self.workers.append(worker)
        for last_first in (worker.close, worker.join, worker.kill):
            self.callback(last_first)
        return index

    def turns(self, index: int, to_the_end: bool = False) -> Iterator[None]:
        """A worker's loop. It ends with the round, unless `to_the_end`, and with the command."""
        for count in itertools.count(1):
            if self._over[0] and not to_the_end:
                return
            if count % 16 == 0 and os.getppid() != self._parent:
                os._exit(1)
            yield
            self.calls.store(index, count)

    def wait(self, what: str, condition: Callable[[], object]) -> None:
        end = time.monotonic() + self.job.patience
        while True:
            late = time.monotonic() > end
            self.watch()
            if condition():
                return
            self.check_workers()
            require(not late, f"hung while waiting for {what}")
            time.sleep(0.0005)

    def await_progress(self, *indexes: int, count: int = 1) -> None:
        """Waits until these workers have passed so many more messages between them."""

        def total() -> int:
            return sum(map(self.done.load, indexes))

        for _ in range(0, count, 100):  # a slow machine is not a hang
            goal = total() + min(count, 100)
            self.wait(f"messages of workers {indexes}", lambda: total() >= goal)  # noqa: B023

    def await_calls(self, indexes: Iterable[int]) -> None:
        """Waits until each has begun a call and returned from it, if only by its timeout."""
        goals = {index: self.calls.load(index) + 2 for index in indexes}
        self.wait(
            "calls that have a timeout",
            lambda: all(self.calls.load(index) >= goal for index, goal in goals.items()),
        )

    def check_workers(self) -> None:
        for index, worker in enumerate(self.workers):
            if index not in self.killed and (code := worker.exitcode):
                how = f"died of {signal.Signals(-code).name}" if code < 0 else "failed"
                raise Failure(f"worker {index} {how}")

    def _at_random(self) -> None:
        time.sleep(self.chance.random() * 0.002)
        self.check_workers()

    @contextmanager
    def stopped(self, index: int) -> Iterator[None]:
        """The worker stands still during the block, wherever it was."""
        self._at_random()
        os.kill(self.workers[index].pid, signal.SIGSTOP)
        yield
        if self.workers[index].is_alive():
            os.kill(self.workers[index].pid, signal.SIGCONT)

    def stutter(self) -> None:
        """Stops and resumes a few workers, each for a moment."""
        for index in self.chance.choices(range(len(self.workers)), k=self.chance.randrange(4)):
            if self.workers[index].is_alive():
                with self.stopped(index):
                    self._at_random()

    def kill(self, index: int) -> None:
        self._at_random()
        self.workers[index].kill()
        self.workers[index].join()
        self.killed.append(index)
        job = self.job
        job.update(job.count + 1, fraction=job.count / job.kills if job.kills else None)

    def kills(self, most: int) -> range:
        """As many turns as the job has kills left, up to `most`."""
        return range(min(most, self.job.kills - self.job.count) if self.job.kills else most)

    def finish(self) -> None:
        self._over[0] = 1
        self.wait("the workers to end", lambda: not any(w.is_alive() for w in self.workers))
        self.check_workers()
