import os
import signal
import time

from peers import child, eventually, kill, victim

import pyfence as pf


def test_it_is_a_flag():
    event = pf.Event()
    assert (event.is_set(), event.wait(0), event.wait(-1), event.wait(timeout=0.06)) == (False,) * 4
    event.set(), event.set()
    assert (event.is_set(), event.wait(), event.wait(0)) == (True,) * 3
    event.clear(), event.clear()
    assert not event.is_set()


def test_a_set_that_is_cleared_at_once_still_wakes_a_slow_waiter():
    event, ready = pf.Event(), pf.Event()

    def wait():
        ready.set()
        assert event.wait(20)

    with child(wait) as waiter:
        ready.wait()
        time.sleep(0.2)
        os.kill(waiter.pid, signal.SIGSTOP)
        event.set(), event.clear()
        os.kill(waiter.pid, signal.SIGCONT)


def test_a_killed_waiter_does_not_block_a_set():
    event, ready = pf.Event(), pf.AtomicU32.shared()

    def wait():
        ready.fetch_add(1)
        assert event.wait()

    with victim(wait) as doomed, child(wait):
        eventually(lambda: ready.load() == 2)
        kill(doomed)
        event.set()
