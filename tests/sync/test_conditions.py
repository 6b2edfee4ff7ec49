import os
import signal
import threading
import time

import pytest
from peers import child, die, eventually, kill, victim
from support import PATIENCE, in_thread

import pyfence as pf

LOCKS = pytest.mark.parametrize("kind", [pf.Lock, pf.RLock])


def wait(condition, timeout=None):
    with condition:
        return condition.wait(timeout)


def await_waiters(condition, count):
    eventually(lambda: f", {count} waiting" in repr(condition))


@LOCKS
def test_a_producer_and_a_consumer_take_turns(kind):
    condition, slot = pf.Condition(kind()), pf.AtomicU64.shared()

    def produce():
        for number in range(1, 101):
            with condition:
                condition.wait_for(lambda: not slot.load())
                slot.store(number)
                condition.notify()

    with child(produce):
        for number in range(1, 101):
            with condition:
                assert condition.wait_for(slot.load, PATIENCE) == number
                slot.store(0)
                condition.notify()


def test_notify_wakes_so_many_in_the_order_in_which_they_came():
    condition, waiters = pf.Condition(), []
    for count in range(1, 6):
        waiters.append(in_thread(wait, condition))
        await_waiters(condition, count)
    with condition:
        condition.notify(0), condition.notify(-1), condition.notify(n=2)
    assert all(waiter.result(PATIENCE) for waiter in waiters[:2])
    await_waiters(condition, 3)
    with condition:
        condition.notify_all()
    assert all(waiter.result(PATIENCE) for waiter in waiters)


def test_a_wait_releases_every_level_and_takes_them_back():
    condition = pf.Condition()
    with condition:
        condition.notify()  # which nobody gets later
        with condition:
            assert condition.wait(0.01) is False
            assert condition.wait_for(list, 0.01) == []
            in_thread(lambda: (condition.acquire(), condition.notify(), condition.release()))
            assert condition.wait(PATIENCE) is True
        assert condition.locked()
    assert not condition.locked()


@LOCKS
def test_the_lock_must_be_held(kind):
    condition = pf.Condition(kind())
    for call in (condition.wait, condition.notify, condition.notify_all):
        with pytest.raises(AssertionError, match="does not hold"):
            call()


def test_another_library_s_lock_is_refused():
    with pytest.raises(TypeError, match=r"pass a pyfence\.Lock"):
        pf.Condition(threading.Lock())


@pytest.mark.parametrize("notified_first", [False, True])
def test_a_killed_waiter_swallows_no_notification(notified_first):
    condition = pf.Condition()
    with victim(wait, condition) as doomed:
        await_waiters(condition, 1)
        survivor = in_thread(wait, condition)
        await_waiters(condition, 2)
        with condition:
            if not notified_first:
                kill(doomed)
            condition.notify()
            kill(doomed)
    assert survivor.result(PATIENCE)


def test_a_stopped_waiter_does_not_block_a_notifier():
    condition = pf.Condition()
    with child(wait, condition) as slow:
        await_waiters(condition, 1)
        with condition:
            os.kill(slow.pid, signal.SIGSTOP)
            condition.notify_all()
        os.kill(slow.pid, signal.SIGCONT)


@LOCKS
@pytest.mark.parametrize("way", ["with", "release", "release of the lock"])
def test_a_death_in_the_lock_ends_a_wait_and_nothing_is_released(kind, way):
    lock = kind()
    condition, recovering = pf.Condition(lock), pf.Event()

    def wait_and_fail():
        condition.acquire()
        with pytest.raises(pf.OwnerDied):
            condition.wait()
        recovering.wait()
        if way == "with":
            lock.__exit__(None, None, None)
        else:
            (condition if way == "release" else lock).release()

    waiter = in_thread(wait_and_fail)
    await_waiters(condition, 1)
    with victim(lambda: (lock.acquire(), die())):
        pass
    with condition.recover() as died:
        recovering.set()
        waiter.result(PATIENCE)
        assert died and lock.locked()


def test_ctrl_c_in_a_wait_takes_the_lock_back():
    condition = pf.Condition()

    def interrupted():
        signal.signal(signal.SIGINT, signal.default_int_handler)
        with condition:
            with pytest.raises(KeyboardInterrupt):
                condition.wait()
            condition.notify()  # which only a holder may

    with child(interrupted) as waiter:
        await_waiters(condition, 1)
        time.sleep(0.01)
        os.kill(waiter.pid, signal.SIGINT)
    assert "free, 0 waiting" in repr(condition)
