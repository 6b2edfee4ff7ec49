import contextlib
import time

import pytest
from peers import child, die, eventually, kill, victim
from support import PATIENCE, in_thread

import pyfence as pf


def test_it_counts():
    semaphore = pf.Semaphore(2)
    assert [semaphore.acquire(False) for _ in range(3)] == [True, True, False]
    assert semaphore.locked() and not semaphore.acquire(timeout=0.01)
    for _ in range(3):
        semaphore.release()
    with semaphore, semaphore:
        assert semaphore.get_value() == 1
    assert semaphore.get_value() == 3


@pytest.mark.parametrize("semaphore", [(pf.BoundedSemaphore, 2), (pf.Semaphore, 2**31 - 1)])
def test_the_bound_holds(semaphore):
    kind, value = semaphore
    semaphore = kind(value)
    with pytest.raises(ValueError, match="too many times"):
        semaphore.release()
    with pytest.raises(ValueError, match="too many times"), semaphore:
        semaphore.release()
    assert semaphore.get_value() == value


@pytest.mark.parametrize("value", [-1, 2**31])
def test_a_value_out_of_range_is_refused(value):
    with pytest.raises(ValueError, match="from 0 to"):
        pf.Semaphore(value)


def test_only_the_permits_of_with_come_back():
    semaphore = pf.Semaphore(5)

    def take_and_die():
        semaphore.acquire()
        with semaphore, semaphore:
            die()

    with victim(take_and_die):
        pass
    assert semaphore.get_value() == 4


def test_a_waiter_gets_the_permit_of_a_killed_holder():
    semaphore = pf.BoundedSemaphore(1)
    with victim(lambda: (semaphore.__enter__(), time.sleep(PATIENCE))) as holder:
        eventually(semaphore.locked)
        waiter = in_thread(semaphore.acquire)
        kill(holder)
    assert waiter.result(PATIENCE)


def test_a_forked_child_gives_back_nothing():
    semaphore = pf.Semaphore(1)
    with semaphore:
        with child(semaphore.__exit__, None, None, None):
            pass
        assert semaphore.get_value() == 0
    assert semaphore.get_value() == 1


def test_exit_releases_what_acquire_took():
    semaphore = pf.BoundedSemaphore(1)

    def use():
        with contextlib.ExitStack() as stack:
            assert semaphore.acquire(timeout=0)
            stack.push(semaphore)

    use()
    with child(use):
        pass
    assert semaphore.get_value() == 1


def test_no_more_are_inside_than_there_are_permits():
    semaphore, inside, most = pf.BoundedSemaphore(2), pf.AtomicU32.shared(), pf.AtomicU32.shared()

    def visit():
        for step in range(200):
            with semaphore:
                most.fetch_max(inside.fetch_add(1) + 1)
                if step % 40 == 0:
                    time.sleep(0.002)
                inside.fetch_sub(1)

    def in_two_threads():
        other = in_thread(visit)
        visit()
        other.result(PATIENCE)

    with child(in_two_threads):
        in_two_threads()
    assert (most.load(), semaphore.get_value()) == (2, 2)


def test_each_release_wakes_a_waiter():
    semaphore = pf.Semaphore(0)
    waiters = [in_thread(semaphore.acquire) for _ in range(6)]
    time.sleep(0.02)
    for _ in waiters:
        semaphore.release()
    assert all(waiter.result(PATIENCE) for waiter in waiters)
    assert semaphore.get_value() == 0
