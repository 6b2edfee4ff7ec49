"""Lock and RLock: exclusion, a dead holder, and fairness."""

import os
import signal
import time

import pytest
from peers import child, die, eventually, kill, victim
from support import PATIENCE, in_thread

import pyfence as pf

BOTH = pytest.mark.parametrize("kind", [pf.Lock, pf.RLock])


def die_in(lock):
    with victim(lambda: (lock.acquire(), die())):
        pass


def hold(lock):
    lock.acquire()
    time.sleep(PATIENCE)


def elsewhere(function, *arguments):
    return in_thread(function, *arguments).result(PATIENCE)


@BOTH
def test_processes_and_threads_exclude_each_other(kind):
    lock, total = kind(), pf.AtomicU64.shared()

    def count():
        for step in range(300):
            with lock:
                seen = total.load()
                if step % 16 == 0:
                    os.sched_yield()
                total.store(seen + 1)

    def in_two_threads():
        other = in_thread(count)
        count()
        other.result(PATIENCE)

    with child(in_two_threads), child(in_two_threads):
        in_two_threads()
    assert total.load() == 1800


@BOTH
def test_timeouts_are_those_of_multiprocessing(kind):
    lock = kind()
    assert lock.acquire(timeout=1) is True and lock.locked()
    assert elsewhere(lock.acquire, False) is False
    assert elsewhere(lock.acquire, False, PATIENCE) is False
    assert elsewhere(lock.acquire, True, -1) is False
    began = time.perf_counter()
    assert elsewhere(lambda: lock.acquire(timeout=0.07, block=True)) is False
    assert time.perf_counter() - began >= 0.07
    lock.release()
    assert not lock.locked()
    for bad, error in [("1", TypeError), (float("nan"), ValueError)]:
        with pytest.raises(error, match="timeout"):
            lock.acquire(timeout=bad)


def test_anybody_releases_a_lock_but_only_once():
    lock = pf.Lock()
    lock.acquire()
    assert not lock.acquire(False)
    with child(lock.release):
        pass
    with pytest.raises(ValueError, match="too many times"):
        lock.release()
    with pytest.raises(ValueError, match="too many times"), lock:
        lock.release()
    elsewhere(lock.__enter__)
    lock.__exit__(None, None, None)
    assert not lock.locked()


def test_an_rlock_belongs_to_a_thread_even_after_that_has_ended():
    lock = pf.RLock()
    with lock:
        with lock, pytest.raises(AssertionError, match="does not hold"):
            elsewhere(lock.release)
        assert not elsewhere(lock.acquire, False)
    assert elsewhere(lock.acquire, False)
    assert not any(elsewhere(lock.acquire, False) for _ in range(3))


@BOTH
def test_a_forked_child_holds_nothing(kind):
    lock = kind()

    def in_child():
        assert not lock.acquire(False)
        lock.__exit__(None, None, None)

    with lock:
        with child(in_child):
            pass
        assert lock.locked()


@BOTH
def test_every_waiter_soon_learns_of_a_death_and_one_repairs(kind):
    lock = kind()

    def wait_and_recover():
        with pytest.raises(pf.OwnerDied, match="recover"), lock:
            pass
        learned = time.monotonic()
        with lock.recover() as died:
            return died, learned

    with victim(hold, lock) as holder:
        eventually(lock.locked)
        waiters = [in_thread(wait_and_recover) for _ in range(4)]
        time.sleep(0.2)
        kill(holder)
        killed = time.monotonic()
    died, learned = zip(*(waiter.result(PATIENCE) for waiter in waiters), strict=True)
    assert sorted(died) == [False, False, False, True]
    assert min(learned) - killed < 0.9  # checks/crashes has the exact bound
    assert lock.acquire(False)


@BOTH
def test_the_mark_stays_until_a_repair_succeeds(kind):
    lock = kind()
    die_in(lock)
    with pytest.raises(pf.OwnerDied):
        lock.acquire(False)
    with pytest.raises(KeyError), lock.recover() as died:
        raise KeyError
    assert died and not lock.locked() and "died" in repr(lock)
    with victim(lambda: (lock.recover().__enter__(), die())):
        pass
    with pytest.raises(pf.OwnerDied):
        lock.acquire()
    with lock.recover(0) as died:
        assert died is True
        with pytest.raises(TimeoutError):
            elsewhere(lock.recover(0.01).__enter__)
    with lock.recover() as died:
        assert died is False
    assert issubclass(pf.OwnerDied, pf.Error) and not issubclass(pf.OwnerDied, pf.PeerDied)


@pytest.mark.parametrize("noticed", [False, True])
def test_an_exit_is_a_death_and_release_clears_the_mark(noticed):
    lock = pf.Lock()
    with child(lock.acquire):
        pass
    if noticed:
        with pytest.raises(pf.OwnerDied):
            lock.acquire()
    lock.release()
    assert lock.acquire(False)


@BOTH
def test_without_poison_a_dead_holder_has_released_it(kind):
    lock = kind(poison=False)
    with victim(lambda: (lock.acquire(), lock.acquire(False), die())):
        pass
    with lock:
        pass
    assert not lock.locked()


def test_a_holder_is_dead_though_its_child_lives():
    lock = pf.Lock()

    def fork_and_die():
        lock.acquire()
        if not os.fork():
            os.closerange(0, 3)
            os.close(needed)
            os.read(dismissed, 1)
            pf.lib._pyfence_process_release_names()  # the system may close `alive` first
            os._exit(0)
        die()

    (ended, alive), (dismissed, needed) = os.pipe(), os.pipe()
    if not (holder := os.fork()):
        fork_and_die()
    os.close(alive)
    os.waitpid(holder, 0)
    try:
        with pytest.raises(pf.OwnerDied):
            lock.acquire(timeout=10)
    finally:
        os.close(needed)
        os.close(dismissed)
        os.read(ended, 1)  # so that it is not the last to hold the lock's file
        os.close(ended)


@pytest.mark.parametrize("kind", [pf.Lock, pf.Semaphore])
@pytest.mark.parametrize("fate", [signal.SIGKILL, signal.SIGSTOP])
def test_a_waiter_whose_turn_it_is_cannot_keep_it(kind, fate):
    lock = kind()
    lock.acquire()
    with victim(lock.acquire) as waiter:
        time.sleep(0.15)
        os.kill(waiter.pid, fate)
        if fate == signal.SIGSTOP:
            os.waitpid(waiter.pid, os.WUNTRACED)
        else:
            waiter.join()
        lock.release()
        assert lock.acquire(False)
        kill(waiter)


@pytest.mark.parametrize("kind", [pf.Lock, pf.Semaphore])
@pytest.mark.parametrize("block", [True, False])
def test_a_greedy_holder_starves_nobody(kind, block):
    lock, done, turns = kind(), pf.Event(), pf.AtomicU64.shared()

    def greedy():
        while not done.is_set():
            if lock.acquire(block):
                turns.fetch_add(1)
                time.sleep(0.003)
                lock.release()

    with child(greedy):
        overtaken = []
        for _ in range(5):
            eventually(lock.locked)
            before = turns.load()
            with lock:
                overtaken.append(turns.load() - before)
        done.set()
    assert sorted(overtaken)[2] <= 3
