"""The real locks and their kin: each wait ends, and sees what was written before its end."""

import contextlib
import ctypes
from functools import partial

from checks.model_c.library import FOREVER, scenario

LOCK, SEMAPHORE, EVENT, CONDITION, BARRIER = 5, 7, 9, 10, 11
DATA = 0  # where the file's header would be

TAKE, FREE = "sync/lock.c:take_from:acquire", "sync/lock.c:set_free:seq_cst"
ANNOUNCE = "wait/crowd.c:announce:seq_cst_fence"
WAKE = "wait/crowd.h:pyfence_crowd_wake:seq_cst"
SWAP = "shm/words.h:pyfence_swap:seq_cst"
SLEEP = "wait/sleep.c:pyfence_sleep_until:seq_cst_fence"


@contextlib.contextmanager
def made(c, kind, value=0):
    """Two processes' handles, each with its lock. The calls within come before the threads."""
    handles = [(ctypes.c_void_p(), ctypes.c_void_p()) for _ in range(2)]
    with c.setting_up(5 << 10):
        c.ok.small_create(kind, value)
        for process, pair in enumerate(handles):
            c.small_handles(process, *pair)
        yield [(it.value, lock.value) for it, lock in handles]


def hand_over(c, give, take):
    def giver():
        c.buf[DATA] = 42
        give()

    def taker():
        take()
        assert c.buf[DATA] == 42

    return giver, taker


@scenario(TAKE, FREE, ANNOUNCE, WAKE)
def a_released_lock_goes_to_its_waiter(c):
    with made(c, LOCK, True) as ((first, _), (second, _)):
        c.ok.lock_acquire(first, 0)
    return hand_over(
        c, lambda: c.ok.lock_release(first), lambda: c.ok.lock_acquire(second, FOREVER)
    )


@scenario(SWAP, WAKE)
def a_permit_goes_to_its_waiter(c):
    with made(c, SEMAPHORE) as ((first, _), (second, _)):
        pass
    return hand_over(
        c, lambda: c.ok.semaphore_release(first), lambda: c.ok.semaphore_acquire(second, FOREVER)
    )


@scenario(SWAP)
def a_borrowed_permit_goes_to_the_next_borrower(c):
    with made(c, SEMAPHORE, 1) as ((first, _), (second, _)):
        c.ok.semaphore_borrow(first, 0)
    return hand_over(
        c, lambda: c.ok.semaphore_give_back(first), lambda: c.ok.semaphore_borrow(second, FOREVER)
    )


@scenario(SWAP, SLEEP, WAKE)
def a_set_ends_a_wait(c):
    with made(c, EVENT) as ((first, _), (second, _)):
        pass
    return hand_over(c, lambda: c.event_set(first), lambda: c.ok.event_wait(second, FOREVER))


@scenario(SLEEP)
def a_notification_ends_a_wait(c):
    with made(c, CONDITION) as ((first, first_lock), (_, second_lock)):
        c.ok.lock_acquire(second_lock, 0)
        c.ok.small_begin_waiting()
        c.ok.lock_acquire(first_lock, 0)

    def notify():
        c.ok.condition_notify(first, 1)
        c.ok.lock_release(first_lock)

    return hand_over(c, notify, c.ok.small_go_on_waiting)


@scenario(SWAP)
def both_parties_pass_a_barrier(c):
    with made(c, BARRIER, 2) as ((first, _), (second, _)):
        for party in first, second:  # so that each has its record
            c.barrier_wait(party, 0, 0)
            c.barrier_reset(party)
    return hand_over(c, *(partial(c.ok.barrier_wait, it, 0, FOREVER) for it in (first, second)))
