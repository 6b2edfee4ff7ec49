"""The split barrier. test_waits.py and test_buffers.py have what it shares with the others."""

import mmap
import signal
import struct
import threading
import time

import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import PATIENCE, forked, in_thread, needs_fork

import pyfence as pf

MOST_ARRIVALS = 2**20 - 1
MOST_BYTES = 2**41 - 1


def shared(count):
    memory = mmap.mmap(-1, pf.MBarrier.nbytes())
    return memory, pf.MBarrier.create(memory, count=count)


def test_a_phase_completes_with_its_last_arrival():
    barrier = pf.MBarrier(3)
    token = barrier.arrive()
    assert barrier.arrive() == token
    assert not barrier.test_wait(token)
    assert barrier.arrive() == token
    assert barrier.test_wait(token)
    assert barrier.wait(token, 0) is None


def test_one_call_can_arrive_several_times():
    barrier = pf.MBarrier(MOST_ARRIVALS)
    token = barrier.arrive(count=MOST_ARRIVALS - 1)
    assert not barrier.test_wait(token)
    barrier.arrive(1)
    assert barrier.test_wait(token)


def test_a_token_stays_good_during_the_next_phase():
    barrier = pf.MBarrier(2)
    first = barrier.arrive(2)
    second = barrier.arrive()
    assert (barrier.test_wait(first), barrier.test_wait(second)) == (True, False)


def test_parity_starts_at_zero_and_alternates():
    barrier = pf.MBarrier(1)
    for phase in range(5):
        barrier.wait_parity(1 - phase % 2, 0)  # the phase before, as in PTX also for the first
        with pytest.raises(TimeoutError):
            barrier.wait_parity(phase % 2, timeout=0)
        barrier.arrive()
        barrier.wait_parity(parity=phase % 2, timeout=0)


def test_the_state_repeats_every_two_phases_so_it_never_wears_out():
    memory, barrier = shared(1)
    start = memory[:]
    for _ in range(1000):
        barrier.arrive_and_wait(0)
    assert memory[:] == start


def test_a_drop_counts_in_this_phase_and_lowers_all_later_ones():
    barrier = pf.MBarrier(4)
    token = barrier.arrive_drop(2)
    barrier.arrive()
    assert not barrier.test_wait(token)
    barrier.arrive()
    assert barrier.test_wait(token)
    for _ in range(3):
        assert barrier.test_wait(barrier.arrive(2))


def test_a_drop_that_completes_the_phase_already_lowers_the_next():
    barrier = pf.MBarrier(2)
    barrier.arrive()
    barrier.arrive_drop()
    barrier.arrive_and_wait(0)


def test_nobody_can_arrive_once_all_have_dropped():
    barrier = pf.MBarrier(1)
    assert barrier.test_wait(barrier.arrive_drop())
    with pytest.raises(ValueError, match="more arrivals than are pending"):
        barrier.arrive()


@pytest.mark.parametrize("nbytes", [1, 2**20, 2**32, 2**40, MOST_BYTES])
def test_a_phase_waits_for_the_last_expected_byte(nbytes):
    barrier = pf.MBarrier(1)
    token = barrier.arrive_expect_tx(nbytes)
    barrier.complete_tx(nbytes - 1)
    assert not barrier.test_wait(token)
    barrier.complete_tx(1)
    assert barrier.test_wait(token)


def test_bytes_may_complete_before_they_are_expected():
    barrier = pf.MBarrier(1)
    barrier.complete_tx(2**40)
    token = barrier.arrive()
    assert not barrier.test_wait(token)
    barrier.expect_tx(2**40)
    assert barrier.test_wait(token)


def test_bytes_alone_complete_no_phase():
    barrier = pf.MBarrier(1)
    barrier.expect_tx(8)
    barrier.complete_tx(8)
    assert not barrier.test_wait(0)


@pytest.mark.parametrize("count", [0, -1, MOST_ARRIVALS + 1, 2**32 + 1, 2**70])
def test_a_count_out_of_range_makes_no_barrier(count):
    memory = bytearray(b"x" * 128)
    for make in (pf.MBarrier, lambda count: pf.MBarrier.create(memory, count=count)):
        with pytest.raises(ValueError, match="from 1 to 1048575"):
            make(count)
    assert memory == b"x" * 128


@pytest.mark.parametrize(
    ("method", "argument", "error", "words"),
    [
        *(
            (method, count, ValueError, words)
            for method in ("arrive", "arrive_drop")
            for count, words in [
                (0, "from 1 to"),
                (-1, "from 1 to"),
                (2**32 + 1, "from 1 to"),
                (3, "more arrivals than are pending"),
            ]
        ),
        *(
            (method, nbytes, ValueError, "from 0 to")
            for method in ("expect_tx", "complete_tx", "arrive_expect_tx")
            for nbytes in (-1, MOST_BYTES + 1, 2**64)
        ),
        ("expect_tx", MOST_BYTES, ValueError, "would pass"),
        ("arrive_expect_tx", MOST_BYTES, ValueError, "would pass"),
        ("arrive", 1.0, TypeError, "must be an integer"),
        ("expect_tx", "1", TypeError, "must be an integer"),
        ("wait", 2, ValueError, "not a token"),
        ("wait", None, TypeError, "must be an integer"),
        ("test_wait", -1, ValueError, "not a token"),
        ("wait_parity", 2, ValueError, "from 0 to 1"),
        ("arrive_and_wait", -1, ValueError, "timeout"),
    ],
)
def test_a_refused_call_leaves_the_state_as_it_was(method, argument, error, words):
    memory, barrier = shared(3)
    barrier.arrive_expect_tx(5)
    before = memory[:]
    with pytest.raises(error, match=words):
        getattr(barrier, method)(argument)
    assert memory[:] == before


@pytest.mark.parametrize(
    "call",
    [
        *("arrive", "arrive_drop", "arrive_and_wait", "inval"),
        *("arrive_expect_tx 1", "expect_tx 1", "complete_tx 1"),
        *("wait 0", "wait 1", "test_wait 0", "test_wait 1", "wait_parity 0", "wait_parity 1"),
    ],
)
def test_any_use_after_inval_is_an_error_on_every_handle(call):
    memory, barrier = shared(2)
    other = pf.MBarrier.attach(memory)
    barrier.inval()
    before = memory[:]
    method, *arguments = call.split()
    for handle in (barrier, other):
        with pytest.raises(ValueError, match="inval"):
            getattr(handle, method)(*map(int, arguments))
    assert memory[:] == before


def test_the_memory_of_an_ended_barrier_takes_a_new_one():
    memory, barrier = shared(2)
    barrier.inval()
    with pytest.raises(ValueError, match="inval"):
        pf.MBarrier.attach(memory)
    pf.MBarrier.create(memory, count=1).arrive_and_wait(0)


def test_inval_ends_a_wait():
    barrier = pf.MBarrier(2)
    waiter = in_thread(barrier.arrive_and_wait)
    time.sleep(0.01)
    barrier.inval()
    with pytest.raises(ValueError, match="inval"):
        waiter.result(PATIENCE)


@pytest.mark.skipif(not hasattr(signal, "SIGUSR1"), reason="needs SIGUSR1")
def test_the_last_to_arrive_may_call_inval_before_the_others_look_again():
    def interrupt_once_arrived():
        while memory[:] == fresh:
            time.sleep(0.001)
        signal.raise_signal(signal.SIGUSR1)

    memory, barrier = shared(2)
    fresh = memory[:]
    # A handler runs on the waiting thread itself, so the waiter cannot look in between.
    previous = signal.signal(signal.SIGUSR1, lambda *_: (barrier.arrive(), barrier.inval()))
    try:
        in_thread(interrupt_once_arrived)
        barrier.arrive_and_wait(PATIENCE)
    finally:
        signal.signal(signal.SIGUSR1, previous)
    with pytest.raises(ValueError, match="inval"):
        barrier.arrive()


def test_a_wait_that_timed_out_can_be_repeated():
    barrier = pf.MBarrier(2)
    token = barrier.arrive()
    for timeout in (0, 0.001, 0.001):
        with pytest.raises(TimeoutError, match="phase did not complete"):
            barrier.wait(token, timeout)
    barrier.arrive()
    barrier.wait(token, 0)


@pytest.mark.parametrize("timeout", [0, 0.002])
def test_an_arrival_stands_when_its_wait_times_out(timeout):
    barrier = pf.MBarrier(2)
    barrier.arrive(2)
    with pytest.raises(TimeoutError) as caught:
        barrier.arrive_and_wait(timeout)
    assert not barrier.test_wait(caught.value.token)
    barrier.arrive()
    assert barrier.test_wait(caught.value.token)


@pytest.mark.skipif(not hasattr(signal, "pthread_kill"), reason="needs pthread_kill()")
@pytest.mark.parametrize("delay", [0, 0.1])
def test_ctrl_c_gives_the_token_of_the_arrival_however_early_it_comes(delay):
    def press():
        while state() == before:
            time.sleep(0.001)
        time.sleep(delay)
        signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)

    def state():
        return memory[8:16]

    memory = mmap.mmap(-1, pf.MBarrier.nbytes())
    barrier = pf.MBarrier.create(memory, count=2)
    barrier.arrive(2)
    before = state()
    previous = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        with pytest.raises(KeyboardInterrupt) as caught:
            in_thread(press)
            barrier.arrive_and_wait()
    finally:
        signal.signal(signal.SIGINT, previous)
    assert caught.value.token == barrier.arrive() == 1


def test_a_refused_arrival_gives_no_token():
    barrier = pf.MBarrier(1)
    barrier.arrive_drop()
    with pytest.raises(ValueError, match="more arrivals") as caught:
        barrier.arrive_and_wait()
    assert not hasattr(caught.value, "token")


def test_a_timeout_says_what_the_phase_still_waits_for():
    barrier = pf.MBarrier(3)
    token = barrier.arrive_expect_tx(4096)
    with pytest.raises(TimeoutError, match="arrivals pending: 2, transaction bytes: 4096"):
        barrier.wait(token, 0)
    barrier.complete_tx(4100)
    with pytest.raises(TimeoutError, match="arrivals pending: 1, transaction bytes: -4"):
        barrier.arrive_and_wait(0)


CALLS = st.one_of(
    st.tuples(st.sampled_from(["arrive", "arrive_drop"]), st.integers(1, 3)),
    st.tuples(st.sampled_from(["expect_tx", "complete_tx", "arrive_expect_tx"]), st.integers(1, 2)),
)


@given(st.integers(1, 6), st.lists(CALLS, min_size=10, max_size=60))
def test_any_sequence_of_calls_follows_the_rules(count, calls):
    barrier = pf.MBarrier(count)
    phase, expected, pending, transactions = 0, count, count, 0
    for method, amount in calls:
        arrivals = {"arrive": amount, "arrive_drop": amount, "arrive_expect_tx": 1}.get(method, 0)
        if arrivals > pending:
            with pytest.raises(ValueError, match="pending"):
                getattr(barrier, method)(amount)
            continue
        assert getattr(barrier, method)(amount) == (phase % 2 if arrivals else None)
        pending -= arrivals
        expected -= amount * (method == "arrive_drop")
        transactions += amount * (method.endswith("expect_tx") - (method == "complete_tx"))
        if pending == transactions == 0:
            phase, pending = phase + 1, expected
        assert not barrier.test_wait(phase % 2)
        assert barrier.test_wait(1 - phase % 2)


def exchange(barrier, cells, me, leaves_at):
    """In each phase all parties still there write a cell, and then read each other's."""
    for phase in range(leaves_at[me]):
        struct.pack_into("Q", cells, 128 * (phase % 2) + 8 * me, phase)
        barrier.wait(barrier.arrive(), PATIENCE)
        seen = struct.unpack_from("16Q", cells, 128 * (phase % 2))
        assert {seen[party] for party, last in enumerate(leaves_at) if last > phase} == {phase}
    barrier.arrive_drop()


def test_threads_see_each_others_writes_and_leave_one_by_one():
    leaves_at = [100, 200, 300, 400, 400]
    barrier, cells = pf.MBarrier(5), bytearray(256)
    for party in [in_thread(exchange, barrier, cells, me, leaves_at) for me in range(5)]:
        party.result(PATIENCE)


@needs_fork
def test_processes_see_each_others_writes_and_leave_one_by_one():
    def party(me):
        exchange(pf.MBarrier.attach(memory), cells, me, [1000, 300, 600])

    memory, _ = shared(3)
    cells = mmap.mmap(-1, 256)
    with forked(party, 1), forked(party, 2):
        party(0)
