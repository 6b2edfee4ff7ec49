import contextlib
import errno
import os
import pickle
import queue
import random
import resource
import select
import time

import pytest
from peers import (
    KEEPS_HOLES,
    child,
    die,
    eventually,
    memory_of,
    needs_holes,
    needs_punching,
    victim,
    with_room,
)
from support import PATIENCE, in_thread, python

import pyfence as pf


def drain(tasks):
    return [] if tasks.empty() else tasks.get_many(1 << 30)


@pytest.mark.parametrize("count", [30_000, pytest.param(1_000_000, marks=pytest.mark.slow)])
def test_an_unbounded_queue_takes_everything_before_a_consumer_starts(count):
    with pf.Queue() as tasks:
        with child(tasks.put_many, range(count)):
            pass
        assert tasks.qsize() == count
        assert drain(tasks) == list(range(count))


def test_it_grows_for_large_messages_too():
    messages = [os.urandom(size) for size in (300_000, 10, 20_000, 2 << 20) * 5]
    with pf.Queue() as tasks:
        assert tasks.put_many(messages, timeout=0) == 20
        assert drain(tasks) == messages


def test_it_keeps_its_order_while_it_grows_and_drains():
    chance, put, got = random.Random(1), 0, 0
    with pf.Queue() as tasks:
        for _ in range(60):
            put += tasks.put_many(
                (n, bytes(n % 3000)) for n in range(put, put + chance.randrange(99))
            )
            for _ in range(chance.randrange(put - got + 1)):
                assert tasks.get() == (got, bytes(got % 3000))
                got += 1
            assert tasks.qsize() == put - got


@pytest.mark.one_backend
@needs_punching
def test_the_memory_of_a_burst_is_given_back():
    with pf.Queue() as tasks:
        with child(tasks.put_many, [bytes(1000)] * 5000):
            pass
        assert len(drain(tasks)) == 5000 and memory_of(tasks) > 5_000_000
        eventually(lambda: tasks.empty() and memory_of(tasks) < 200_000)
        tasks.put_many([bytes(1000)] * 5000)
        assert drain(tasks) == [bytes(1000)] * 5000


def fill_until_refused(tasks):
    with pytest.raises(OSError) as caught:
        tasks.put_many([bytes(1000)] * 100_000)
    assert drain(tasks) == [bytes(1000)] * caught.value.sent != []
    tasks.put(1)
    assert tasks.get() == 1
    return caught.value


@needs_punching
def test_when_memory_runs_out_put_raises_and_nothing_is_lost():
    @with_room(4 << 20)
    def fill():
        tasks = pf.Queue.create("name")
        error = fill_until_refused(tasks)
        assert error.errno == errno.ENOSPC and "are free" in str(error)
        tasks.put(bytes(3 << 20))  # in the memory that the small ones had


@needs_holes
def test_memory_that_a_burst_took_serves_the_next_though_no_more_is_free():
    @with_room(4 << 20)
    def fill():
        tasks, burst = pf.Queue.create("name"), [bytes(1000)] * 2500
        tasks.put_many(burst)
        assert drain(tasks) == burst
        with open(os.path.join(os.environ["PYFENCE_DIR"], "filler"), "wb", 0) as filler:
            filler.write(bytes(4 << 20))
        with pytest.raises(OSError, match="are free"):  # having given back all that it can
            tasks.put(bytes(64 << 20))
        tasks.put_many(burst[:2000])
        assert drain(tasks) == burst[:2000]


def test_when_the_kernel_refuses_more_put_raises_and_nothing_is_lost():
    def limited():
        resource.setrlimit(resource.RLIMIT_FSIZE, (8 << 20, 8 << 20))
        assert fill_until_refused(pf.Queue()).errno == errno.EFBIG

    with child(limited):
        pass


def test_a_sentinel_put_after_the_producers_are_joined_comes_last():
    with pf.Queue() as tasks:
        tasks.put("the parent is first")
        with contextlib.ExitStack() as producers:
            for _ in range(4):
                producers.enter_context(child(tasks.put_many, range(500)))
        tasks.put(None)
        assert drain(tasks).index(None) == 2001


def test_a_handle_that_is_opened_late_sees_the_same_order():
    with pf.Queue() as tasks, pf.Queue.attach(tasks.name) as other:
        tasks.put(1), other.put(2), tasks.put(3)
        with pf.Queue.attach(tasks.name) as late:
            assert drain(late) == [1, 2, 3]


def test_puts_that_follow_each_other_arrive_in_order_across_handles():
    chance = random.Random(2)
    with pf.Queue() as tasks, contextlib.ExitStack() as stack:
        handles = [stack.enter_context(pf.Queue.attach(tasks.name)) for _ in range(5)]
        with child(lambda: [chance.choice(handles).put(n) for n in range(5000)]):
            assert [tasks.get() for _ in range(5000)] == list(range(5000))


@pytest.mark.parametrize("bounds", [{}, {"maxsize": 3}, {"capacity": 500}])
def test_many_producers_and_consumers_lose_and_repeat_nothing(bounds):
    def consume():
        results.put([tasks.get() for _ in range(1000)])

    with pf.Queue(**bounds) as tasks, pf.Queue() as results, contextlib.ExitStack() as children:
        for first in range(0, 3000, 1000):
            children.enter_context(child(tasks.put_many, range(first, first + 1000)))
            children.enter_context(child(consume))
        assert sorted(n for _ in range(3) for n in results.get()) == list(range(3000))


def test_racing_producers_fill_exactly_maxsize():
    def race():
        start.get()
        with contextlib.suppress(queue.Full):
            tasks.put_many(range(5000), timeout=0)

    with pf.Queue(5000) as tasks, pf.Queue() as start:
        with child(race), child(race), child(race):
            start.put_many(range(3))
        assert tasks.full() and len(drain(tasks)) == 5000


def test_capacity_bounds_the_bytes_of_all_producers_together():
    with pf.Queue(capacity=10_000) as tasks, pf.Queue.attach(tasks.name) as other:
        assert tasks.put_many([bytes(3000)] * 2, 0) + other.put_many([bytes(3000)] * 2, 0) == 3
        tasks.get()
        other.put_nowait(bytes(3000))


def test_a_message_larger_than_capacity_goes_when_the_queue_is_empty():
    with pf.Queue(capacity=100) as tasks:
        tasks.put(1)
        put = in_thread(tasks.put, bytes(100_000))
        time.sleep(0.02)
        assert not put.done()
        assert (tasks.get(), tasks.get(timeout=PATIENCE)) == (1, bytes(100_000))


def test_a_dead_producer_is_no_error_and_leaves_no_memory_behind():
    with pf.Queue() as tasks:
        for number in range(10):
            with victim(lambda: die(tasks.put(number))):  # noqa: B023
                pass
        assert drain(tasks) == list(range(10))
        assert not KEEPS_HOLES or memory_of(tasks) < 200_000
        with pytest.raises(queue.Empty):
            tasks.get(timeout=0.01)


@pytest.mark.one_backend
def test_the_room_of_a_producer_that_was_killed_while_copying_is_free_at_once():
    def put_for_ever(tasks):
        large = bytes(8 << 20)
        while True:
            tasks.put_bytes(large)

    def is_copying(tasks):
        with contextlib.suppress(queue.Empty):
            tasks.get_bytes(False)
        return tasks.full() and not tasks.qsize()

    while True:  # until the kill comes before the copy has ended
        with pf.Queue(1) as tasks:
            with victim(put_for_ever, tasks) as producer:
                while not is_copying(tasks):
                    assert producer.is_alive()
                producer.kill()
            if not tasks.qsize():
                tasks.put_nowait("next")
                assert tasks.get_nowait() == "next"
                return


@pytest.mark.one_backend
def test_any_number_of_handles_may_put_and_they_share_their_descriptors():
    def produce():
        resource.setrlimit(resource.RLIMIT_NOFILE, (256, 256))
        handles = [pf.Queue.attach("name") for _ in range(1100)]
        for number, handle in enumerate(handles):
            handle.put(number)

    with pf.Queue.create("name") as tasks:
        with child(produce):
            pass
        assert drain(tasks) == list(range(1100))


@pytest.mark.one_backend
def test_an_unrelated_program_attaches_by_name_and_shares_the_bounds():
    with pf.Queue.create("name", maxsize=2) as tasks:
        python(
            "import pyfence; assert pyfence.Queue.attach('name').put_many('a b c'.split(), 0) == 2"
        )
        assert drain(tasks) == ["a", "b"]


def test_closing_and_joining_never_wait_and_lose_nothing():
    with pf.Queue() as tasks, pf.Queue.attach(tasks.name) as other:
        other.put(bytes(1 << 20))
        other.cancel_join_thread(), other.close(), other.join_thread()
        assert tasks.get_nowait() == bytes(1 << 20)


def test_it_takes_a_type_parameter():
    assert pf.Queue[int].__origin__ is pf.Queue


def test_the_put_and_get_of_a_subclass_serve_the_nowait_forms_and_put_many():
    class Marking(pf.Queue):
        def put(self, obj, block=True, timeout=None):
            super().put(f"put {obj}", block, timeout)

        def get(self, block=True, timeout=None):
            return f"got {super().get(block, timeout)}"

    with Marking() as tasks:
        tasks.put(0)
        tasks.put_nowait(1)
        tasks.put_many([2])
        assert [tasks.get_nowait() for _ in range(3)] == [f"got put {n}" for n in range(3)]


@pytest.mark.parametrize("seed", range(3))
def test_handles_that_come_and_go_act_as_one_queue(seed):
    chance, handles, waiting = random.Random(seed), [pf.Queue()], []
    for number in range(300):
        step, handle = chance.random(), chance.choice(handles)
        if step < 0.05:
            handles.append(pf.Queue.attach(handle.name))
        elif step < 0.08 and len(handles) > 1:
            handles.remove(handle)
            handle.close()
        elif step < 0.6:
            waiting.append((number, bytes(chance.choice([0, 5000, 40_000]))))
            handle.put(waiting[-1])
        elif waiting:
            assert handle.get_nowait() == waiting.pop(0)
        assert handles[0].qsize() == len(waiting)


@pytest.mark.parametrize("size", [0, 5, 5000, 1 << 20])
def test_bytes_pass_as_they_are(size):
    with pf.Queue() as tasks:
        tasks.put_bytes(data := os.urandom(size))
        tasks.put_bytes(memoryview(data * 2)[::2], timeout=1)
        assert (tasks.get_bytes(), tasks.get_bytes(True, 1)) == (data, (data * 2)[::2])


def test_bytes_and_pickles_are_the_same_messages():
    with pf.Queue(2) as tasks:
        tasks.put_bytes(pickle.dumps("one")), tasks.put("two")
        with pytest.raises(queue.Full):
            tasks.put_bytes(b"", False)
        assert (tasks.get(), pickle.loads(tasks.get_bytes())) == ("one", "two")
        with pytest.raises(queue.Empty):
            tasks.get_bytes(timeout=0.01)


def test_its_descriptor_is_readable_while_it_is_not_empty():
    with pf.Queue() as tasks:
        for _ in range(3):
            assert not select.select([tasks], [], [], 0.01)[0]
            with child(tasks.put_many, [1, 2]):
                for expected in (1, 2):
                    assert select.select([tasks], [], [], PATIENCE)[0]
                    assert tasks.get_nowait() == expected
