"""Runs a function on several Python threads or processes, and watches them."""

import contextlib
import mmap
import threading
import time
from collections.abc import Callable

from .child import Children
from .job import Failure, Job
from .selftest import ffi, lib
from .worker import Board, Worker, serve

__all__ = ["Worker", "run"]

_POLL = 0.02
_START_PATIENCE = 300.0  # an emulated interpreter on a loaded machine is slow to start


class _Threads:
    """A board, and the threads that work at it. `cleanup` ends those that are not stuck."""

    def __init__(self, cleanup: contextlib.ExitStack, size: int, nbytes: int) -> None:
        self._cleanup = cleanup
        self.board = Board(mmap.mmap(-1, nbytes), size)

    def start(self, work: Callable[[Worker], None], rank: int, seed: int) -> None:
        thread = threading.Thread(target=serve, args=(work, self.board, rank, seed), daemon=True)
        thread.start()
        self._cleanup.callback(thread.join, 0.25)

    def casualty(self) -> str:
        return ""


def run(
    job: Job,
    work: Callable[[Worker], None],
    *,
    size: int,
    nbytes: int,
    processes: bool,
    describe: Callable[[memoryview], str] | None = None,
) -> None:
    """Runs `work` `size` times side by side, over `nbytes` of zeroed, shared memory.

    For processes `work` must pickle. `describe` adds lines on that memory to a failure, and may
    then free the workers that wait.
    """
    with contextlib.ExitStack() as cleanup:
        crew = (Children if processes else _Threads)(cleanup, size, Board.overhead(size) + nbytes)
        try:
            for rank in range(size):
                crew.start(work, rank, job.seed)
            failure = _watch(job, crew)
            if failure:
                crew.board.fail(failure)
                state = describe(crew.board.memory) if describe else ""
                raise Failure(f"{failure}\n{state.strip()}".strip())
        finally:
            crew.board.stop.store(1)


def _watch(job: Job, crew: Children | _Threads) -> str:
    """Waits for the workers to finish. Returns the failure, if any."""
    board = crew.board
    watchdog = ffi.new("pyfence_watchdog *")
    began = time.monotonic()
    while True:
        time.sleep(_POLL)
        started, finished = board.started.load(), board.finished.load()
        starting = started < board.size
        if starting:
            began = time.monotonic()  # the time that a process takes to start is extra
        fraction = (time.monotonic() - began) / job.seconds
        count = sum(counter.load() for counter in board.counts)
        job.update(count, sum(counter.load() for counter in board.nbytes), fraction)

        failure = board.failure() or crew.casualty()
        if failure or finished == board.size:
            return failure
        stalled = lib._pyfence_watchdog_look(watchdog, started + finished + count) / 1e9
        if starting and stalled > _START_PATIENCE:
            return f"only {started} of {board.size} workers started in {_START_PATIENCE:g} s"
        if not starting and stalled > job.patience:
            return f"hang: no progress for {job.patience:g} s"
        if count and fraction >= 1:  # however slow the machine, a pass has checked something
            board.stop.store(1)
