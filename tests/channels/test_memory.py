"""How much shared memory a queue takes, and who gets room, when its peers are slow or many."""

import contextlib
import os
import queue
import resource
import signal
import time

import pytest
from peers import child, eventually, kill, memory_of, needs_holes, needs_punching, victim, with_room
from support import PATIENCE, in_thread

import pyfence as pf

pytestmark = pytest.mark.one_backend


class StopsItsReceiver:
    def __reduce__(self):
        return signal.raise_signal, (signal.SIGSTOP,)


@contextlib.contextmanager
def stopped_while_unpickling(tasks, ballast):
    """A consumer that has taken a large message, and reads most of it only after the block."""

    def consume():
        assert tasks.get()[1] == ballast

    tasks.put((StopsItsReceiver(), ballast))
    with child(consume) as consumer:
        os.waitpid(consumer.pid, os.WUNTRACED)
        yield
        os.kill(consumer.pid, signal.SIGCONT)


@needs_holes
def test_a_stopped_consumer_keeps_only_its_own_message():
    with pf.Queue(capacity=1 << 20) as tasks, stopped_while_unpickling(tasks, os.urandom(300_000)):
        for size in [10_000, 100_000] * 500:
            tasks.put(bytes(size), timeout=PATIENCE)
            tasks.get()
        assert memory_of(tasks) < 4 << 20


@needs_punching
def test_a_message_in_a_consumers_hands_survives_memory_running_out():
    @with_room(8 << 20)
    def fill():
        tasks = pf.Queue.create("name")
        with stopped_while_unpickling(tasks, os.urandom(3 << 20)), pytest.raises(OSError):
            tasks.put_many([bytes(1000)] * 10_000)


@needs_holes
def test_producers_that_wait_take_no_memory():
    with pf.Queue(1) as tasks:
        puts = [in_thread(tasks.put, bytes(1 << 20)) for _ in range(12)]
        time.sleep(0.1)
        assert memory_of(tasks) < 3 << 20
        assert [len(tasks.get(timeout=PATIENCE)) for _ in puts] == [1 << 20] * 12


@needs_punching
def test_a_burst_is_given_back_though_the_queue_never_empties():
    def turn_over():
        for _ in range(100):
            tasks.put(tasks.get())
        return memory_of(tasks) < 4 << 20

    with pf.Queue() as tasks:
        tasks.put_many([bytes(1000)] * 20_000)
        assert len(tasks.get_many(19_990)) == 19_990
        eventually(turn_over)


def test_small_messages_do_not_starve_a_large_one():
    def flood():
        while True:
            tasks.put(bytes(500))

    with pf.Queue(capacity=100_000) as tasks, victim(flood) as flooder:
        eventually(lambda: tasks.qsize() > 100)
        large = in_thread(tasks.put, bytes(50_000))
        for _ in range(3000):
            if tasks.get(timeout=PATIENCE) and large.done():
                break
            time.sleep(0.0001)
        assert large.done()
        kill(flooder)


@pytest.mark.parametrize("sending", [False, True])
def test_a_waiter_that_is_stopped_loses_its_turn(sending):
    with pf.Queue(1) as tasks:
        wait, serve = tasks.get, lambda: tasks.put(0)
        if sending:
            tasks.put(0)
            wait, serve = serve, wait
        with victim(wait) as first:
            time.sleep(0.05)
            os.kill(first.pid, signal.SIGSTOP)
            os.waitpid(first.pid, os.WUNTRACED)
            second = in_thread(wait)
            time.sleep(0.02)
            serve()
            second.result(PATIENCE)
            kill(first)


def test_a_message_that_the_file_size_limit_refuses_does_no_damage():
    def limited():
        resource.setrlimit(resource.RLIMIT_FSIZE, (16 << 20, 16 << 20))
        tasks = pf.Queue(1)
        with pytest.raises(OSError, match="size"):
            tasks.put(bytes(20 << 20))
        tasks.put_nowait(bytes(100_000))
        assert tasks.get_nowait() == bytes(100_000)
        with pytest.raises(queue.Empty):
            tasks.get_nowait()

    with child(limited):
        pass
