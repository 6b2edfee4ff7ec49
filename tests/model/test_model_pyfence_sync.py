"""pyfence's locks, shared atomics and pyfence.multiprocessing in a scenario."""

import os

import pytest
from scenarios import as_real, violation
from test_model_real_sync import PUTTING, TAKING, WAITING

import pyfence as pf
import pyfence.multiprocessing as mp
from pyfence import model
from pyfence.multiprocessing import Lock, Value
from pyfence.multiprocessing.queues import JoinableQueue

pytestmark = [pytest.mark.one_backend, pytest.mark.skipif(os.name != "posix", reason="no locks")]
NAMES = {"pf": pf, "mp": mp, "Lock": Lock, "Value": Value, "JoinableQueue": JoinableQueue}
NAMES |= {"NAME": f"model-sync-{os.getpid()}", "spawn": mp.get_context("spawn")}


def made(source):
    return eval(source, dict(NAMES))


def sharing(source, *threads):
    def scenario():
        thing, buf = made(source), model.Memory(16)
        return [lambda thread=thread: thread(thing, buf) for thread in threads]

    return scenario


RECOVERING = (
    "(r := x.recover()).__enter__(), x.locked(), r.__exit__(None, None, None), x.locked(), "
    "x.acquire(), x.recover(0).__enter__(), x.name, x.closed, x.close(), x.closed, x.acquire()"
)
MEETING = (
    "x.parties, x.wait(), x.n_waiting, x.abort(), x.broken, x.wait(), x.reset(), x.wait(), "
    "x.close(), x.wait()"
)
FINISHING = f"{PUTTING}, x.task_done(), x.task_done(), x.join(), x.task_done()"
SCRIPTS = {
    **dict.fromkeys(["pf.Lock()", "pf.RLock(poison=False)", "mp.Lock()", "spawn.RLock()"], TAKING),
    **dict.fromkeys(["pf.Lock(False)", "pf.RLock()"], RECOVERING),
    **dict.fromkeys(["pf.Semaphore(2)", "mp.BoundedSemaphore(2)"], f"{TAKING}, x.get_value()"),
    **dict.fromkeys(["pf.Condition()", "mp.Condition(mp.Lock())"], WAITING),
    "pf.Condition(pf.Lock())": "x.locked(), x.recover().__enter__(), x.locked(), x.notify()",
    **dict.fromkeys(["pf.Barrier(1)", "spawn.Barrier(1)"], MEETING),
    "pf.Event()": "x.name, x.set(), x.wait(-1), x.clear(), x.wait(-1), x.close(), x.set()",
    "pf.Lock.create(NAME)": (
        "x.acquire(), pf.Lock.attach(x.name).acquire(False), pf.Lock.create(x.name), "
        "pf.Lock.attach('no such lock'), x.release(), x.close()"
    ),
    "pf.Semaphore.create(NAME, 2)": "pf.Semaphore.attach(x.name).acquire(), x.get_value()",
    "pf.Barrier.create(NAME, 1)": "pf.Barrier.attach(x.name, action=[].pop).wait(), x.broken",
    "pf.AtomicI8.shared(-3)": "x.fetch_add(1), x.load(), pf.AtomicI8.shared(200)",
    "pf.AtomicF64.shared(-0.0)": "x.load(), pf.AtomicU8.shared().load()",
    "mp.Queue(2)": f"{PUTTING}, x.close(), x.get()",
    **dict.fromkeys(["JoinableQueue(2)", "spawn.JoinableQueue(2)"], FINISHING),
    "mp.SimpleQueue()": "x.empty(), x.put({1: 2}), x.empty(), x.get(), x.close(), x.put(1)",
    "spawn.Pipe()": "x[0].send_many([1, 2]), x[1].recv_many(3), mp.connection.wait(x, 0)",
    "Value('i', 3)": "x.value, x.get_lock().recover().__enter__(), x.get_lock().locked()",
}


@pytest.mark.parametrize("source", SCRIPTS)
def test_one_thread_gets_the_results_and_errors_of_the_real_thing(source):
    as_real(lambda: made(source), "x", SCRIPTS[source], pf=pf, mp=mp)


@pytest.mark.parametrize(
    "source",
    [
        "Lock()",
        "spawn.RLock()",
        "pf.Semaphore()",
        "mp.synchronize.Lock(ctx=spawn)",
        "mp.Condition()",
    ],
)
def test_a_lock_excludes_and_publishes(source):
    def add(lock, buf):
        with lock:
            buf[0] += 1
            return buf[0]

    assert model.outcomes(sharing(source, add, add)) == {(1, 2), (2, 1)}


def test_programs_meet_at_a_lock_by_name():
    def scenario():
        lock, buf = pf.Lock.create("books"), model.Memory(1)

        def add(lock):
            with lock.recover() as died:
                buf[0] += 1
                return buf[0], died

        return lambda: add(lock), lambda: add(pf.Lock.attach("books"))

    assert model.outcomes(scenario) == {((1, False), (2, False)), ((2, False), (1, False))}


@pytest.mark.parametrize("source", ["Value('i')", "mp.sharedctypes.Value('i')", "spawn.Value('i')"])
def test_a_value_loses_an_update_unless_its_lock_is_held(source):
    def add(value, _):
        value.value += 1
        return value.value

    def add_locked(value, _):
        with value.get_lock():
            return add(value, _)

    assert (1, 1) in model.outcomes(sharing(source, add, add))
    assert model.outcomes(sharing(source, add_locked, add_locked)) == {(1, 2), (2, 1)}


def test_a_shared_atomic_publishes_only_with_its_orders():
    def scenario(store, load):
        def write(flag, buf):
            buf[0] = 42
            flag.store(2, store)

        def read(flag, buf):
            if flag.load(load) != 1:
                assert buf[0] == 42

        return sharing("pf.AtomicU32.shared(1)", write, read)

    model.check(scenario(pf.RELEASE, pf.ACQUIRE))
    violation(scenario(pf.RELAXED, pf.ACQUIRE), fixes=False)
    violation(scenario(pf.RELEASE, pf.RELAXED), fixes=False)
    assert type(pf.AtomicU32.shared()) is pf.AtomicU32  # the real one is back


def test_join_publishes_the_work_and_hangs_without_task_done():
    def give(tasks, buf):
        tasks.put(7)
        tasks.join()
        assert buf[0] == 7

    def work(tasks, buf, finishes=True):
        buf[0] = tasks.get()
        finishes and tasks.task_done()

    model.check(sharing("mp.JoinableQueue()", give, work))
    lazy = sharing("mp.JoinableQueue()", give, lambda *both: work(*both, finishes=False))
    assert violation(lazy, fixes=False).kind == "hang"


def test_a_pyfence_condition_wakes_the_longest_waiter():
    def wait(condition, buf):
        with condition:
            place = buf[0] = buf[0] + 1
            if place == 2:
                buf[1] = 1
            condition.wait()
            turn = buf[2] = buf[2] + 1
            condition.notify()
        assert place == turn

    def notify(condition, buf):
        while not buf[1]:
            pass
        with condition:
            condition.notify()

    model.check(sharing("pf.Condition()", wait, wait, notify), "sc")


@pytest.mark.parametrize("source", ["pf.Lock()", "mp.Queue()", "pf.AtomicU8.shared()"])
def test_one_that_was_made_outside_is_refused(source):
    real = made(source)
    use = getattr(real, "locked", None) or getattr(real, "empty", None) or real.load
    with pytest.raises(model.Unsupported, match="inside"):
        model.check(lambda: [use])
