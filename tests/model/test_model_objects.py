"""Fences, atomics, signals and barriers under the checker. These reach it through the backend."""

import math
import threading

import pytest
from hypothesis import given
from hypothesis import strategies as st
from scenarios import hangs, results, sharing, violation
from support import in_thread

import pyfence as pf
from pyfence import model, put_signal, wmb
from pyfence import rmb as read_barrier
from pyfence._core import hook

TYPES = [getattr(pf, name) for name in pf.__all__ if name[:6] == "Atomic" and name[-1].isdigit()]
UPDATES = ["store", "exchange", *(f"fetch_{op}" for op in "add sub and or xor min max".split())]
VALUES = st.sampled_from([0, 1, -1, 127, 200, -(2**31), 2**63, 2**64, 0.5, -0.0, math.nan, "1"])
ORDERS = st.sampled_from(list(pf.Order))
CALLS = st.one_of(
    st.tuples(st.just("load"), ORDERS),
    st.tuples(st.sampled_from(UPDATES), VALUES, ORDERS),
    st.tuples(st.just("compare_exchange"), VALUES, VALUES, ORDERS),
    st.tuples(st.just("wait"), VALUES, st.just(0), ORDERS),
    st.tuples(st.sampled_from(["notify_one", "notify_all"])),
)


def effects(target, calls):
    log = []
    for name, *arguments in calls:
        try:
            log.append(repr(getattr(target, name)(*arguments)))
        except (TypeError, ValueError, OverflowError, IndexError, TimeoutError) as error:
            log.append(type(error).__name__)
    return tuple(log)


def same_as_real(make, calls):
    def thread(buf):
        return effects(make(buf), calls)

    return results(thread) == {thread(memoryview(bytearray(512)))}


@given(st.sampled_from(TYPES), st.lists(CALLS, min_size=4, max_size=12))
def test_an_atomic_gives_the_results_and_errors_of_a_real_one(cls, calls):
    assert same_as_real(lambda buf: cls.from_buffer(buf, 8), calls)


def test_an_array_gives_the_results_and_errors_of_a_real_one():
    calls = [("store", -1, 7), ("fetch_sub", 3, 9), ("load", 3), ("load", 4), ("__len__",)]
    assert same_as_real(lambda buf: pf.AtomicArray(buf[8:16].cast("H")), calls)


def test_a_signal_gives_the_results_and_errors_of_a_real_one():
    calls = [("set", 5), ("add", -1), ("load",), ("set", -1), ("wait_until", "=", 1), ("__bool__",)]
    calls += [("wait_until", op, n, 0) for op in "== != > >= < <=".split() for n in (3, 4, 5)]
    assert same_as_real(lambda buf: pf.Signal.create(buf, 8), [*calls, ("close",), ("load",)])


def test_a_barrier_gives_the_results_and_errors_of_a_real_one():
    calls = [("arrive", 3), ("arrive",), ("test_wait", 0), ("wait", 0, 0), ("expect_tx", 4)]
    calls += [("arrive_drop",), ("test_wait", 0), ("complete_tx", 4), ("wait", 0), ("arrive", 2)]
    calls += [("arrive_and_wait",), ("wait_parity", 1), ("inval",), ("arrive",), ("wait", 0)]
    assert same_as_real(lambda buf: pf.MBarrier.create(buf, 8, count=2), calls)


def test_a_stand_in_is_an_instance_of_the_real_class():
    assert results(lambda buf: isinstance(pf.AtomicU8.from_buffer(buf), pf.AtomicU8)) == {True}


@pytest.mark.parametrize(
    ("make", "error", "text"),
    [
        (lambda buf: pf.AtomicU64.from_buffer(buf[4:], 8), ValueError, "not 8-byte aligned"),
        (lambda buf: pf.AtomicU64.from_buffer(buf, 512), ValueError, "too short"),
        (lambda buf: pf.AtomicU64.from_buffer(buf, -8), ValueError, "0 or more"),
        (lambda buf: pf.AtomicU8.from_buffer(buf[::2]), ValueError, "not contiguous"),
        (lambda buf: pf.AtomicU8.from_buffer(buf.toreadonly()).store(1), TypeError, "read-only"),
        (lambda buf: pf.Signal.create(buf.toreadonly()), TypeError, "read-only"),
        (lambda buf: pf.Signal.attach(buf), pf.LayoutError, "holds no Signal"),
        (
            lambda buf: put_signal(buf[200:202], b"abc", pf.Signal.create(buf), 1),
            ValueError,
            "size",
        ),
        (lambda buf: put_signal(buf[8:11], b"abc", pf.Signal.create(buf), 1), ValueError, "inside"),
        (
            lambda buf: put_signal(buf[200:202], buf[201:203], pf.Signal.create(buf), 1),
            ValueError,
            "overlap",
        ),
    ],
)
def test_misuse_raises_what_it_would_on_real_memory(make, error, text):
    with pytest.raises(error, match=text):
        make(memoryview(bytearray(512)))
    with pytest.raises(error, match=text):
        raise violation(sharing(make)).__cause__


def test_fences_are_followed_however_they_were_imported():
    def write(buf):
        buf[8] = 42
        wmb()
        buf[0] = 1

    def read(buf, fence=read_barrier):
        flag = buf[0]
        fence()
        return flag, buf[8]

    assert results(write, read) == {(0, 0), (0, 42), (1, 42)}


def test_atomics_and_plain_accesses_share_the_memory():
    def add(buf):
        pf.AtomicU8.from_buffer(buf, 3).fetch_add(2)

    assert results(add, add, lambda buf: buf[3]) == {0, 2, 4}


@pytest.mark.parametrize(("op", "whole"), [("add", True), ("set", False)])
def test_a_signal_vouches_for_every_add_but_only_for_the_last_set(op, whole):
    def scenario():
        buf = model.Memory(256)
        signal = pf.Signal.create(buf, 128)

        def read():
            signal.wait_until("==", 2)
            return bytes(buf[:4])

        def second():
            while buf.cast("Q")[17] != 1:  # the signal's value, without acquiring
                pass
            put_signal(buf[2:4], b"cd", signal, 1 if op == "add" else 2, op)

        return lambda: put_signal(buf[0:2], b"ab", signal, 1, op), second, read

    seen = {outcome[-1] for outcome in model.outcomes(scenario)}
    assert (seen == {b"abcd"}) == whole
    assert {data[2:] for data in seen} == {b"cd"}


def test_a_signal_that_is_never_reached_is_a_hang():
    assert hangs(lambda buf: pf.Signal.create(buf).wait_until(">", 0))


def test_attach_can_race_with_create():
    def create(buf):
        buf[200] = 42
        pf.Signal.create(buf)

    def attach(buf):
        try:
            pf.Signal.attach(buf)
        except pf.LayoutError:
            return "not yet"
        return buf[200]

    assert results(create, attach) == {"not yet", 42}


@pytest.mark.parametrize(("waits", "expected"), [(True, {42}), (False, {0, 42})])
def test_a_barrier_publishes_to_those_who_wait(waits, expected):
    def scenario():
        buf = model.Memory(256)
        barrier = pf.MBarrier.create(buf, 128, count=2)

        def write():
            buf[0] = 42
            barrier.arrive()

        def read():
            barrier.arrive_and_wait() if waits else barrier.arrive()
            return buf[0]

        return write, read

    assert {outcome[1] for outcome in model.outcomes(scenario)} == expected


@pytest.mark.parametrize(
    "use",
    [
        lambda: pf.AtomicU64(0).load(),
        lambda: pf.AtomicU32.from_buffer(bytearray(8)).fetch_add(1),
        lambda: pf.AtomicArray(bytearray(8)).store(0, 1),
        lambda: pf.Signal().set(1),
        lambda: pf.MBarrier(1).arrive(),
        lambda: pf.Fifo(256).try_put(b""),
        lambda: pf.Fifo(256).put_rows(b"x"),
        lambda: pf.Fifo(256).get_rows(bytearray(1), 0),
    ],
)
def test_an_object_on_real_memory_is_refused(use):
    with pytest.raises(model.Unsupported, match=r"on real memory.*model\.Memory"):
        model.check(lambda: [use])


def test_other_threads_use_real_objects_during_a_check():
    counter = pf.AtomicU64(0)

    def scenario():
        assert in_thread(lambda: (pf.mb(), counter.fetch_add(1))).result()
        return [lambda: None]

    model.check(scenario)
    assert counter.load() > 0


def test_checks_run_side_by_side():
    both_started = threading.Barrier(2)

    def check():
        started = []

        def scenario():
            if not started:
                started.append(both_started.wait(60))
            return sharing(lambda buf: pf.AtomicU8.from_buffer(buf).store(1), lambda buf: buf[0])()

        return model.outcomes(scenario)

    assert [each.result() for each in [in_thread(check), in_thread(check)]] == [
        {(None, 0), (None, 1)}
    ] * 2


def test_the_hook_is_gone_after_a_check_however_it_ends():
    model.check(sharing(lambda buf: None))
    assert hook.checker is None
    violation(sharing(lambda buf: 1 / 0))
    assert hook.checker is None
