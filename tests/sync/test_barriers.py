import os
import signal
import time
from threading import BrokenBarrierError

import pytest
from peers import child, die, eventually, kill, victim
from support import PATIENCE, in_thread

import pyfence as pf


def is_broken_for(waiter):
    return isinstance(waiter.exception(PATIENCE), BrokenBarrierError)


def passes(barrier):
    waiters = [in_thread(barrier.wait) for _ in range(barrier.parties)]
    return sorted(waiter.result(PATIENCE) for waiter in waiters) == list(range(barrier.parties))


def test_the_action_runs_once_before_anybody_goes_on():
    rounds, indices = pf.AtomicU64.shared(), pf.AtomicU64.shared()
    barrier = pf.Barrier(3, lambda: rounds.fetch_add(1))

    def party():
        for number in range(1, 101):
            indices.fetch_add(1 << 16 * barrier.wait())
            assert rounds.load() == number

    with child(party), child(party):
        party()
    assert indices.load() == 100 * (1 + (1 << 16) + (1 << 32))
    assert (barrier.parties, barrier.n_waiting, barrier.broken) == (3, 0, False)


@pytest.mark.parametrize("action", [None, lambda: time.sleep(0.005)])
def test_more_callers_than_parties_pass_in_groups(action):
    barrier = pf.Barrier(2, action)
    waiters = [in_thread(barrier.wait) for _ in range(8)]
    assert sorted(waiter.result(PATIENCE) for waiter in waiters) == [0] * 4 + [1] * 4


@pytest.mark.parametrize("cause", ["abort", "timeout", "default timeout", "action"])
def test_it_stays_broken_until_a_reset(cause):
    failures = [KeyError] * (cause == "action")

    def action():
        if failures:
            raise failures.pop()

    barrier = pf.Barrier(3 - len(failures), action, 0.2 if cause == "default timeout" else None)
    waiter = in_thread(barrier.wait, PATIENCE)
    eventually(lambda: barrier.n_waiting == 1)
    if cause == "abort":
        barrier.abort()
    else:
        with pytest.raises(KeyError if failures else BrokenBarrierError):
            barrier.wait(0.01 if cause == "timeout" else None)
    assert is_broken_for(waiter) and is_broken_for(in_thread(barrier.wait))
    assert barrier.broken and barrier.n_waiting == 0
    barrier.reset()
    assert not barrier.broken and (cause == "default timeout" or passes(barrier))


@pytest.mark.parametrize("passed", [False, True])
def test_a_slow_party_knows_whether_its_round_was_passed_or_reset(passed):
    barrier = pf.Barrier(2)

    def slow():
        assert is_broken_for(in_thread(barrier.wait)) != passed

    with child(slow) as party:
        eventually(lambda: barrier.n_waiting == 1)
        os.kill(party.pid, signal.SIGSTOP)
        os.waitpid(party.pid, os.WUNTRACED)
        if passed:
            barrier.wait()
        barrier.reset()
        assert passes(barrier)
        os.kill(party.pid, signal.SIGCONT)


@pytest.mark.parametrize("parties", [2, 3])
def test_a_party_that_is_killed_while_it_waits_breaks_it(parties):
    barrier = pf.Barrier(parties)
    with victim(barrier.wait) as party:
        eventually(lambda: barrier.n_waiting == 1)
        kill(party)
    assert is_broken_for(in_thread(barrier.wait))
    barrier.reset()
    assert passes(barrier)


def test_a_party_that_is_killed_between_rounds_breaks_it():
    barrier = pf.Barrier(2)
    with victim(lambda: (barrier.wait(), die())):
        barrier.wait()
    assert is_broken_for(in_thread(barrier.wait))


def test_a_party_that_is_killed_in_the_action_breaks_it():
    barrier = pf.Barrier(2, die)
    waiter = in_thread(barrier.wait)
    eventually(lambda: barrier.n_waiting == 1)
    with victim(barrier.wait):
        assert is_broken_for(waiter)


def test_a_party_that_exits_can_be_replaced():
    barrier = pf.Barrier(2)
    for _ in range(3):
        with child(barrier.wait):
            barrier.wait()


def test_a_new_team_can_follow_one_that_was_killed_after_its_work():
    barrier, passed = pf.Barrier(2), pf.AtomicU32.shared()

    def work():
        barrier.wait()
        passed.fetch_add(1)
        time.sleep(PATIENCE)

    with victim(work) as one, victim(work) as other:
        eventually(lambda: passed.load() == 2)
        kill(one), kill(other)
    assert passes(barrier)


def test_bad_arguments_are_refused():
    with pytest.raises(ValueError, match="parties is 0"):
        pf.Barrier(0)
    with pytest.raises(TypeError, match="action is 1"):
        pf.Barrier(2, 1)
