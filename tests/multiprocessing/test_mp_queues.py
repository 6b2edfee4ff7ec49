"""The queues of pyfence.multiprocessing, where they add to pyfence.Queue."""

import asyncio
import copy
import multiprocessing.connection
import os
import queue
import socket
import time
from multiprocessing import resource_sharer

import jobs
import pytest
from support import PATIENCE, in_thread

import pyfence.multiprocessing as mp

KINDS = [mp.Queue, mp.JoinableQueue, mp.SimpleQueue]


def test_join_waits_for_the_work_of_other_processes(context):
    tasks, total = context.JoinableQueue(5), context.Value("q")
    workers = [context.Process(target=jobs.finish_tasks, args=(tasks, total)) for _ in range(2)]
    for worker in workers:
        worker.start()
    for rounds in (1, 2):
        tasks.put_many(range(200))
        in_thread(tasks.join).result(PATIENCE)
        assert total.value == rounds * sum(range(200))
    for _ in workers:
        tasks.put(None)
    for worker in workers:
        worker.join(PATIENCE)
        assert worker.exitcode == 0


def test_each_way_to_put_counts_one_task_and_a_failed_put_none():
    tasks = mp.JoinableQueue(6)
    tasks.put(1), tasks.put_nowait(2), tasks.put_many([3, 4]), tasks.put_bytes(b"5")
    with pytest.raises(TypeError):
        tasks.put(n for n in ())
    asyncio.run(tasks.aput(6))
    with pytest.raises(queue.Full):
        tasks.put_nowait(7)
    with pytest.raises(TimeoutError):
        asyncio.run(asyncio.wait_for(tasks.aput(8), 0.01))
    for _ in range(6):
        tasks.task_done()
    with pytest.raises(ValueError, match="too many times"):
        tasks.task_done()


@pytest.mark.parametrize("put", ["put", "put_bytes"])
def test_a_producer_that_is_killed_while_it_waits_for_room_leaves_no_task(put):
    tasks, begun = mp.JoinableQueue(1), mp.Event()
    tasks.put(1)
    producer = mp.get_context("fork").Process(
        target=lambda: (begun.set(), getattr(tasks, put)(b"2"))
    )
    producer.start()
    assert begun.wait(PATIENCE)
    time.sleep(0.03)
    producer.kill(), producer.join()
    tasks.get(), tasks.task_done()
    with pytest.raises(ValueError, match="too many times"):
        tasks.task_done()
    tasks.join()


def test_a_producer_may_close_before_it_joins():
    tasks = mp.JoinableQueue()
    consumer = copy.copy(tasks)
    tasks.put(1), tasks.close()
    joiners = [in_thread(tasks.join) for _ in range(2)]
    time.sleep(0.02)
    assert consumer.get() == 1 and not any(joiner.done() for joiner in joiners)
    consumer.task_done()
    assert [joiner.result(PATIENCE) for joiner in joiners] == [None, None]


def test_a_simple_queue_takes_all_that_the_standard_pipe_does_and_then_waits():
    simple = mp.SimpleQueue()
    for _ in range(65536 // 8):
        simple.put(None)
    rest = in_thread(lambda: [simple.put(bytes(10_000)) for _ in range(30)])
    time.sleep(0.05)
    assert not rest.done()
    assert [simple.get() for _ in range(65536 // 8 + 30)][-1] == bytes(10_000)


@pytest.mark.parametrize("rounds", [5, pytest.param(50, marks=pytest.mark.slow)])
@pytest.mark.parametrize("kind", [mp.Queue, mp.SimpleQueue])
def test_what_a_process_has_put_shows_before_its_exit_does(kind, rounds):
    """ProcessPoolExecutor tells a crash by this, with the standard wait()."""
    results = kind()
    wait = (multiprocessing if kind is mp.SimpleQueue else mp).connection.wait
    for _ in range(rounds):
        child = mp.get_context("fork").Process(target=results.put, args=(1,))
        child.start()
        assert results._reader in wait([results._reader, child.sentinel], PATIENCE)
        results.get(), child.join()


def test_wait_shows_an_object_whose_descriptor_is_not_readable_yet():
    idle, other = socket.socketpair()

    class Late(mp.Queue):
        def fileno(self):
            return idle.fileno()

    with idle, other:
        results = Late()
        assert mp.connection.wait([results], 0) == []
        results.put(1)
        assert mp.connection.wait([results], 0) == [results]
        assert mp.connection.wait(iter([results._reader]), 0) == [results._reader]


@pytest.mark.parametrize("Pipe", [mp.Pipe, multiprocessing.Pipe])
def test_a_descriptor_passes_over_a_pipe(Pipe):
    (ours, theirs), (near, far) = Pipe(), socket.socketpair()
    child = mp.get_context("fork").Process(
        target=lambda: os.write(mp.reduction.recv_handle(theirs), b"hello")
    )
    child.start()
    with near, far:
        near.settimeout(PATIENCE)
        mp.reduction.send_handle(ours, far.fileno(), child.pid)
        assert near.recv(5) == b"hello"
    child.join()
    resource_sharer.stop()


@pytest.mark.parametrize("kind", KINDS)
def test_programs_can_wait_on_a_queues_reader(kind):
    first, second = kind(), kind()
    readers = [first._reader, second._reader]
    assert mp.connection.wait(readers, 0) == []
    waiting = in_thread(mp.connection.wait, readers, PATIENCE)
    second.put(1)
    assert waiting.result(PATIENCE) == [second._reader]
    assert second._reader.poll() and second.get() == 1
    assert mp.connection.wait(readers, 0) == []


@pytest.mark.parametrize("kind", KINDS)
def test_a_queue_class_annotates_and_can_be_extended(kind):
    class Extended(kind[int]):
        def __init__(self):
            super().__init__(ctx=mp.get_context("fork"))

    made = Extended()
    assert kind[int] | None and isinstance(made, kind)
    made.put(1)
    assert copy.copy(made).get() == 1


@pytest.mark.parametrize("kind", KINDS[:2])
def test_names_are_refused_with_the_remedy(kind):
    with pytest.raises(TypeError, match=r"pyfence\.Queue"):
        kind.create()
