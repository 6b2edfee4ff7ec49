"""Pool and ProcessPoolExecutor on pyfence's contexts."""

import itertools
import multiprocessing.pool
import os
import pickle
import signal
import subprocess
import sys
import time
from concurrent.futures import ProcessPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from functools import partial

import jobs
import pytest
from peers import eventually
from support import PATIENCE, in_thread, python

import pyfence.multiprocessing as mp

fork = mp.get_context("fork")
NOT_PICKLABLE = (pickle.PicklingError, AttributeError)  # by the version of Python


@pytest.fixture(params=["pyfence's", "standard"])
def Pool(request):
    """The standard class is what multiprocessing.Pool() makes under a registered start method."""
    return partial(multiprocessing.pool.Pool, context=fork) if "st" in request.param else fork.Pool


def test_every_way_to_give_a_pool_work(context):
    numbers, squares = range(50), [n * n for n in range(50)]
    with context.Pool(2) as pool:
        assert isinstance(pool, multiprocessing.pool.Pool)
        for chunk in (None, 1, 7):
            assert pool.map(jobs.square, numbers, chunk) == squares
            assert pool.starmap(jobs.subtract, zip(squares, numbers, strict=True), chunk) == [
                n * n - n for n in numbers
            ]
        for chunk in (1, 7):
            assert list(pool.imap(jobs.square, numbers, chunk)) == squares
            assert sorted(pool.imap_unordered(jobs.square, numbers, chunk)) == squares
        assert pool.map(abs, [-1, -2, -3], 1) == [1, 2, 3]
        assert pool.map(partial(jobs.subtract, 5), [1, 2], 1) == [4, 3]
        assert pool.apply(jobs.subtract, (5,), {"second": 2}) == 3
        assert pool.map(bytes, [0, 3 << 20, 1], 1) == [b"", bytes(3 << 20), b"\0"]
        assert pool.map(len, [bytes(3 << 20)] * 3, 1) == [3 << 20] * 3


def test_jobs_that_overlap_keep_their_own_functions():
    with fork.Pool(2) as pool:
        results = [pool.map_async(f, range(20), 1) for f in (jobs.square, jobs.subtract) * 3]
        assert [r.get(PATIENCE)[9] for r in results] == [81, 9] * 3


def test_a_pool_outlives_its_tasks_errors(Pool):
    def failing():
        yield from (1, 2)
        raise OSError("from the iterator")

    with Pool(2) as pool:
        with pytest.raises(KeyError) as raised:
            pool.map(jobs.fail, range(3), 1)
        assert "in fail" in str(raised.value.__cause__)
        with pytest.raises(NOT_PICKLABLE):
            pool.map(lambda n: n, range(3), 1)
        with pytest.raises(NOT_PICKLABLE):
            pool.map(jobs.square, [1, 2, lambda: 3], 1)
        with pytest.raises(multiprocessing.pool.MaybeEncodingError):
            pool.apply(jobs.unpicklable)
        results = pool.imap(jobs.square, failing())
        assert (next(results), next(results)) == (1, 4)
        with pytest.raises(OSError, match="from the iterator"):
            next(results)
        assert pool.apply(jobs.square, (3,)) == 9


def test_workers_are_replaced_after_so_many_tasks_even_once_the_pool_is_closed(context):
    pool = context.Pool(1, maxtasksperchild=2)
    result = pool.map_async(jobs.pid, range(4), 1)
    pool.close()
    in_thread(pool.join).result(PATIENCE)
    assert [len(list(same)) for _, same in itertools.groupby(result.get(0))] == [2, 2]


def test_workers_share_a_value_through_the_initializer(context):
    total = context.Value("i")
    with context.Pool(2, jobs.keep, (total,)) as pool:
        pool.map(jobs.count, range(500), 1)
    assert total.value == 500


def test_killing_the_idle_workers_blocks_nobody(Pool):
    """In the standard pool, one of them holds the lock of the task queue for ever."""
    before = set(mp.active_children())
    with Pool(2) as pool:
        pool.map(jobs.square, range(10), 1)
        for worker in set(mp.active_children()) - before:
            worker.kill()
            eventually(lambda: not exists(worker.pid))  # noqa: B023
        assert pool.map_async(jobs.square, range(10), 1).get(PATIENCE)[9] == 81


def exists(pid):
    """As more than a zombie."""
    try:
        with open(f"/proc/{pid}/stat") as file:
            return file.read().rpartition(") ")[2][0] != "Z"
    except OSError:
        return not os.path.exists("/proc") and not subprocess.call(["ps", "-p", str(pid)])


def test_imap_draws_no_more_than_fits_and_terminate_ends_it(Pool):
    drawn = []
    with Pool(1, time.sleep, (PATIENCE,)) as pool:
        pool.imap(len, (drawn.append(n) or bytes(10_000) for n in itertools.count()))
        eventually(lambda: len(drawn) > 20)
        time.sleep(0.05)
        in_thread(pool.terminate).result(PATIENCE / 2)
    assert len(drawn) < 100


@pytest.mark.parametrize(
    ("rounds", "workers"), [(1, 4), pytest.param(2, 24, marks=pytest.mark.slow)]
)
def test_terminate_amid_tasks_and_results_that_fill_the_queues(rounds, workers):
    for _ in range(rounds):
        with fork.Pool(workers) as pool:
            next(pool.imap_unordered(bytes, itertools.repeat(bytes(600_000))))
            in_thread(pool.terminate).result(PATIENCE)


ORPHANING = """
import os, sys, time, jobs, pyfence.multiprocessing as mp
if __name__ == "__main__":
    context = mp.get_context(sys.argv[1])
    started = context.SimpleQueue()
    idle, busy = context.Pool(2), context.Pool(1, jobs.keep, (started,))
    busy.map_async(jobs.report_and_nap, [0.1] * 5000, 1)
    started.get(), idle.apply(jobs.pid)
    print(*(child.pid for child in mp.active_children()), flush=True)
    jobs.die()
"""


@pytest.mark.slow
@pytest.mark.one_backend
def test_workers_end_quietly_when_the_pools_process_is_killed(context):
    command = [sys.executable, "-W", "ignore", "-c", ORPHANING, context.get_start_method()]
    folder = os.path.dirname(jobs.__file__)
    # The output ends when the last worker does.
    done = subprocess.run(command, cwd=folder, capture_output=True, text=True, timeout=PATIENCE)
    assert (done.returncode, len(done.stdout.split()), done.stderr) == (-signal.SIGKILL, 3, "")


def test_an_executor_runs_tasks_and_outlives_their_errors(context):
    with ProcessPoolExecutor(2, mp_context=context) as executor:
        assert list(executor.map(jobs.square, range(100))) == [n * n for n in range(100)]
        assert executor.submit(bytes, 3 << 20).result(PATIENCE) == bytes(3 << 20)
        assert type(executor.submit(jobs.fail, 1).exception(PATIENCE)) is KeyError
        for task in (jobs.unpicklable, lambda: None):
            assert isinstance(executor.submit(task).exception(PATIENCE), NOT_PICKLABLE)
        assert executor.submit(jobs.square, 3).result(PATIENCE) == 9


def test_a_killed_worker_breaks_an_executor(context):
    with ProcessPoolExecutor(2, mp_context=context) as executor:
        with pytest.raises(BrokenProcessPool):
            executor.submit(jobs.die).result(PATIENCE)


@pytest.mark.slow
def test_an_executor_replaces_its_workers():
    with ProcessPoolExecutor(1, mp.get_context("spawn"), max_tasks_per_child=1) as executor:
        assert executor.submit(jobs.pid).result(PATIENCE) != executor.submit(jobs.pid).result()


@pytest.mark.slow
def test_a_pool_leaves_no_descriptor_and_needs_no_named_semaphore():
    """So it works without /dev/shm, where the standard one cannot be made."""
    python(
        """
        import _multiprocessing, gc, multiprocessing.pool, os, pyfence.multiprocessing as mp
        _multiprocessing.SemLock = None
        def held():
            with mp.get_context("fork").Pool(2) as pool:
                assert pool.map(abs, [-1]) == [1]
            del pool
            gc.collect()
            return len(os.listdir("/dev/fd"))
        assert held() == held()
        """
    )
