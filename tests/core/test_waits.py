"""What every wait promises: a timeout, the GIL let go, Ctrl-C, no idle CPU and no lost wake-up."""

import math
import mmap
import os
import signal
import sys
import threading
import time
from fractions import Fraction
from types import SimpleNamespace

import pytest
from support import PATIENCE, in_thread, needs_fork, python

import pyfence as pf


def in_block(block):
    with block as view:
        return len(view)


def empty(wait, result):
    def make(memory):
        fifo = pf.Fifo.create(memory)
        return fifo, lambda timeout: wait(fifo, timeout), lambda: fifo.put(b"m"), result

    return make


def full(wait, result):
    def make(memory):
        fifo = pf.Fifo.create(memory)
        fifo.put_many([b"m"] * 99, 0)
        return fifo, lambda timeout: wait(fifo, timeout), lambda: fifo.get_many(9), result

    return make


def word(cls, new):
    def make(memory):
        it = cls.from_buffer(memory)
        return (
            it,
            lambda timeout: it.wait(0, timeout),
            lambda: (it.store(new), it.notify_all()),
            new,
        )

    return make


def barrier(memory):
    it = pf.MBarrier.create(memory, count=2)
    token = it.arrive()
    return it, lambda timeout: it.wait(token, timeout), it.arrive, None


def flag(memory):
    it = pf.Signal.create(memory)
    return it, lambda timeout: it.wait_until(">", 0, timeout), lambda: it.add(3), 3


WAITS = {
    "get": empty(pf.Fifo.get, b"m"),
    "get_many": empty(lambda fifo, timeout: fifo.get_many(2, timeout), [b"m"]),
    "get_into": empty(lambda fifo, timeout: fifo.get_into(bytearray(2), timeout), 1),
    "get_rows": empty(lambda fifo, timeout: fifo.get_rows(bytearray(2), timeout), 1),
    "borrow": empty(lambda fifo, timeout: in_block(fifo.borrow(timeout)), 1),
    "put": full(lambda fifo, timeout: fifo.put(b"m", timeout), None),
    "put_many": full(lambda fifo, timeout: fifo.put_many([b"m"], timeout), 1),
    "put_rows": full(lambda fifo, timeout: fifo.put_rows(b"m", timeout), 1),
    "reserve": full(lambda fifo, timeout: in_block(fifo.reserve(1, timeout)), 1),
    "u32": word(pf.AtomicU32, 1),
    "u64": word(pf.AtomicU64, 1 << 32),
    "mbarrier": barrier,
    "signal": flag,
}


def blocked_on(name):
    memory = mmap.mmap(-1, 640)
    thing, wait, wake, result = WAITS[name](memory)
    return SimpleNamespace(memory=memory, thing=thing, wait=wait, wake=wake, result=result)


@pytest.fixture(params=WAITS)
def blocked(request):
    """An object with a wait that cannot end until wake() is called."""
    return blocked_on(request.param)


@pytest.mark.parametrize("timeout", [0, 0.0, Fraction(1, 100)])
def test_a_wait_runs_out_no_sooner_than_its_timeout(blocked, timeout):
    start = time.perf_counter()
    with pytest.raises(TimeoutError, match="within"):
        blocked.wait(timeout)
    assert time.perf_counter() - start >= 0.99 * timeout


def test_a_bad_timeout_is_refused_even_when_no_wait_is_needed(blocked):
    blocked.wake()
    for timeout in (-1, -0.5, math.nan, "1", True, [1], pf.ACQUIRE):
        error = ValueError if type(timeout) in (int, float) else TypeError
        with pytest.raises(error, match=r"None to wait for ever|order comes last"):
            blocked.wait(timeout)
    assert blocked.wait(0) == blocked.result


@pytest.mark.parametrize("timeout", [None, math.inf, 10**400], ids=["None", "inf", "huge"])
def test_other_threads_run_during_a_wait(blocked, timeout):
    waiter = in_thread(blocked.wait, timeout)
    time.sleep(0.005)
    assert not waiter.done()
    blocked.wake()
    assert waiter.result(PATIENCE) == blocked.result


def test_close_ends_a_wait_and_then_frees_the_buffer(blocked):
    waiter = in_thread(blocked.wait, None)
    time.sleep(0.005)
    blocked.thing.close()
    blocked.memory.close()
    with pytest.raises(ValueError, match="closed"):
        waiter.result(PATIENCE)


@pytest.mark.skipif(sys.platform == "win32", reason="needs pthread_kill()")
@pytest.mark.parametrize("receiver", ["the waiter", "another thread"])
def test_ctrl_c_ends_a_wait_and_loses_nothing(blocked, receiver):
    def press():
        target = threading.main_thread() if receiver == "the waiter" else threading.current_thread()
        signal.pthread_kill(target.ident, signal.SIGINT)

    previous = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        with pytest.raises(KeyboardInterrupt):
            threading.Timer(0.01, press).start()
            blocked.wait(None)
    finally:
        signal.signal(signal.SIGINT, previous)
    blocked.wake()
    assert blocked.wait(0) == blocked.result


@pytest.mark.skipif(sys.platform == "win32", reason="needs SIGUSR1")
def test_a_signal_handler_may_use_the_object_that_is_waited_on(blocked):
    previous = signal.signal(signal.SIGUSR1, lambda *_: blocked.wake())
    try:
        threading.Timer(0.005, signal.raise_signal, [signal.SIGUSR1]).start()
        assert blocked.wait(PATIENCE) == blocked.result
    finally:
        signal.signal(signal.SIGUSR1, previous)


@pytest.mark.skipif(sys.platform == "win32", reason="needs SIGUSR1")
def test_a_signal_handler_may_close_the_object_and_then_its_buffer(blocked):
    def clean_up(*_):
        blocked.thing.close()
        blocked.memory.close()

    previous = signal.signal(signal.SIGUSR1, clean_up)
    try:
        threading.Timer(0.03, signal.raise_signal, [signal.SIGUSR1]).start()
        with pytest.raises(ValueError, match="is closed"):
            blocked.wait(None)
    finally:
        signal.signal(signal.SIGUSR1, previous)
    assert blocked.memory.closed


def cpu_share(function, *arguments):
    wall, cpu = time.perf_counter(), time.thread_time()
    function(*arguments)
    return (time.thread_time() - cpu) / (time.perf_counter() - wall)


@pytest.mark.slow
def test_an_idle_wait_uses_under_one_percent_of_a_core(blocked):
    def idle():
        with pytest.raises(TimeoutError):
            blocked.wait(1)

    assert cpu_share(idle) < 0.01


@pytest.mark.slow
def test_messages_5_ms_apart_cost_under_five_percent_of_a_core():
    def share():
        fifo = pf.Fifo()
        consumer = in_thread(cpu_share, list, fifo)
        for _ in range(200):
            time.sleep(0.005)
            fifo.put(b"tick")
        fifo.shutdown()
        return consumer.result(PATIENCE)

    assert any(share() < 0.05 for _ in range(3))  # a busy host makes each wake-up dearer


# Prints how often a process fell asleep in each of its waits, as the median.
SLEEPS = """
    import mmap, os, resource, statistics, sys, time
    import pyfence as pf

    # On one core and with this policy, a waker runs on until it sleeps.
    os.sched_setaffinity(0, {min(os.sched_getaffinity(0))})
    os.sched_setscheduler(0, os.SCHED_BATCH, os.sched_param(0))

    def sleeps(wait):
        before = resource.getrusage(resource.RUSAGE_SELF).ru_nvcsw
        wait()
        return resource.getrusage(resource.RUSAGE_SELF).ru_nvcsw - before

    fifo, lock = pf.Fifo.create(mmap.mmap(-1, 4096)), pf.Lock()
    turns = memoryview(mmap.mmap(-1, 2))
    rounds = range(1, 32)

    def take_turn(mine, number):
        turns[mine] = number
        while turns[1 - mine] < number:
            os.sched_yield()

    def send(number):
        time.sleep(0.005)
        fifo.put(b"tick")

    def receive(number):
        return sleeps(fifo.get)

    def hold_twice(number):
        with lock:
            take_turn(0, 2 * number)
            time.sleep(0.0002)
        with lock:
            time.sleep(0.002)
        take_turn(0, 2 * number + 1)

    def acquire(number):
        take_turn(1, 2 * number)
        count = sleeps(lock.acquire)
        lock.release()
        take_turn(1, 2 * number + 1)
        return count

    give, wait = {"fifo": (send, receive), "lock": (hold_twice, acquire)}[sys.argv[1]]
    if os.fork() == 0:
        for number in rounds:
            give(number)
        os._exit(0)
    print(statistics.median(map(wait, rounds)))
    os.wait()
"""
counts_sleeps = pytest.mark.skipif(sys.platform != "linux", reason="it counts futex waits")


@counts_sleeps
def test_a_message_that_comes_after_5_ms_costs_one_wake_up():
    assert int(python(SLEEPS, "fifo").stdout) <= 1


@counts_sleeps
def test_a_waiter_that_is_woken_too_late_once_does_not_poll_a_lock():
    assert int(python(SLEEPS, "lock").stdout) <= 3


def test_a_wait_sleeps_instead_of_spinning():
    def idle(blocked):
        with pytest.raises(TimeoutError):
            blocked.wait(0.3)

    waiters = {name: in_thread(cpu_share, idle, blocked_on(name)) for name in WAITS}
    assert [name for name, waiter in waiters.items() if waiter.result(PATIENCE) > 0.1] == []


# Two processes take turns, now at once and now after a pause, so that a wake-up meets a waiter at
# each step of falling asleep. With the re-check off, one lost wake-up is a hang.
TURNS = """
    import faulthandler, mmap, os, random, sys, time
    import pyfence as pf

    if sys.argv[1] == "one core":
        os.sched_setaffinity(0, {min(os.sched_getaffinity(0))})
    memory = lambda: mmap.mmap(-1, 640)
    fifos = [pf.Fifo.create(memory()) for _ in range(3)]
    signal, barrier = pf.Signal.create(memory()), pf.MBarrier.create(memory(), count=2)
    narrow, wide = pf.AtomicU32.from_buffer(memory()), pf.AtomicU64.from_buffer(memory())
    me = int(os.fork() == 0)
    faulthandler.dump_traceback_later(50, exit=True)
    rng = random.Random(me)

    def dawdle():
        end = time.perf_counter() + rng.choice([0, 1e-5, 2e-4]) * rng.random()
        while time.perf_counter() < end:
            pass

    def change(word, old, new):
        if mine:
            word.store(new)
            word.notify_one()
        else:
            assert word.wait(old) == new

    for turn in range(400):
        mine = turn % 2 == me
        dawdle()
        fifos[me].put(b"ping") if mine else fifos[1 - me].get()
        dawdle()
        for _ in range(4):  # more than the ring holds, so the producer waits too
            fifos[2].put(bytes(64)) if me else fifos[2].get()
        dawdle()
        change(narrow, turn, turn + 1)
        dawdle()
        change(wide, turn << 32, turn + 1 << 32)
        dawdle()
        signal.add(1) if mine else signal.wait_until(">", turn)
        dawdle()
        barrier.arrive_and_wait()
    if me:
        time.sleep(0.02)
        fifos[1].shutdown()
    else:
        assert list(fifos[1]) == []
        print(signal.load(), os.wait()[1])
"""


@needs_fork
@pytest.mark.parametrize("cores", ["any cores", "one core"])
def test_no_wake_up_is_lost_with_the_re_check_off(cores):
    if cores == "one core" and not hasattr(os, "sched_setaffinity"):
        pytest.skip("this system cannot pin a process")
    assert python(TURNS, cores, PYFENCE_RECHECK_MS="0").stdout == "400 0\n"


@pytest.mark.skipif(sys.platform != "linux", reason="other systems may poll")
def test_the_re_check_can_really_be_turned_off():
    code = """
        import threading, pyfence as pf
        word = pf.AtomicU32()
        waiter = threading.Thread(target=word.wait, args=[0], daemon=True)
        waiter.start()
        waiter.join(0.3)
        word.store(1)  # and no notify
        waiter.join(0.3)
        print(waiter.is_alive())
    """
    assert python(code, PYFENCE_RECHECK_MS="0").stdout == "True\n"


TIMED_CALLS = """
    import pyfence as pf
    calls = [
        lambda: pf.Fifo().get(0.05),
        lambda: pf.Fifo.attach(bytearray(1024), timeout=0.05),
        lambda: pf.AtomicU32().wait(0, 0.05),
        lambda: pf.Signal().wait_until(">", 0, 0.05),
        lambda: pf.MBarrier(2).arrive_and_wait(0.05),
    ]
    for call in calls:
        start = real_clock()
        try:
            call()
        except TimeoutError:
            print(real_clock() - start >= 0.049, end=" ")
"""


@pytest.mark.parametrize("clock", ["lambda: 0", "itertools.count(0, 10**12).__next__"])
def test_timeouts_hold_though_a_library_has_replaced_the_clocks(clock):
    code = f"""
    import itertools, time
    real_clock, time.sleep = time.perf_counter, None
    for name in "time", "monotonic", "perf_counter":
        setattr(time, name, {clock})
        setattr(time, name + "_ns", {clock})
    """
    assert python(code + TIMED_CALLS).stdout == "True " * 5


def test_a_wait_lets_other_tasks_run_if_sleep_switches_them(blocked, monkeypatch):
    def switch(seconds):
        monkeypatch.undo()
        blocked.wake()

    switch.__module__ = "gevent.hub"
    monkeypatch.setattr(time, "sleep", switch)
    assert blocked.wait(PATIENCE) == blocked.result
