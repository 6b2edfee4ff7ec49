"""The same random calls have the same results here as on multiprocessing's locks and queues."""

import multiprocessing
import queue
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import PATIENCE

import pyfence as pf
import pyfence.multiprocessing as mp

standard = multiprocessing.get_context("fork")
timeouts = st.sampled_from([-1, 0, 0.0005])
CAN_COUNT = sys.platform != "darwin"  # whose semaphores do not tell their value


def call(name, *arguments):
    return st.tuples(st.just(name), *arguments)


def outcome(thing, name, *arguments):
    try:
        return getattr(thing, name)(*arguments)
    except Exception as error:
        return type(error)


@pytest.fixture(scope="module")
def in_turn():
    """Makes a call in this thread or in a second one, since a lock knows its holder."""
    with ThreadPoolExecutor(1) as other:
        yield (
            lambda there, *call: (
                other.submit(outcome, *call).result(PATIENCE) if there else outcome(*call)
            )
        )


def sequences(*calls):
    return st.lists(st.tuples(st.booleans(), st.one_of(calls)), min_size=5, max_size=25)


def compare(in_turn, ours, theirs, calls):
    for there, each in calls:
        assert in_turn(there, ours, *each) == in_turn(there, theirs, *each), each


TAKING = [
    call("acquire", st.just(False)),
    call("acquire", st.booleans(), timeouts),
    call("release"),
]
LOCKED = [call("locked")] * (sys.version_info >= (3, 14))


@pytest.mark.parametrize("kind", ["Lock", "RLock"])
@given(calls=sequences(*TAKING, *LOCKED))
def test_locks(in_turn, kind, calls):
    compare(in_turn, getattr(pf, kind)(), getattr(standard, kind)(), calls)


@pytest.mark.skipif(not CAN_COUNT, reason="the standard one does not know its value")
@pytest.mark.parametrize("kind", ["Semaphore", "BoundedSemaphore"])
@given(value=st.integers(-1, 3), calls=sequences(*TAKING, *LOCKED, call("get_value")))
def test_semaphores(in_turn, kind, value, calls):
    ours, theirs = outcome(pf, kind, value), outcome(standard, kind, value)
    if value < 0:
        assert ours is ValueError and theirs in (ValueError, OSError)
    else:
        compare(in_turn, ours, theirs, calls)


@given(calls=sequences(call("set"), call("clear"), call("is_set"), call("wait", timeouts)))
def test_events(in_turn, calls):
    compare(in_turn, pf.Event(), standard.Event(), calls)


@given(
    kind=st.sampled_from([None, "Lock", "RLock"]),
    calls=sequences(
        *TAKING,
        call("wait", timeouts),
        call("wait_for", st.sampled_from([int, lambda: "true"]), timeouts),
        call("notify", st.integers(0, 2)),
        call("notify_all"),
    ),
)
def test_conditions(in_turn, kind, calls):
    ours, theirs = (m.Condition(kind and getattr(m, kind)()) for m in (pf, standard))
    compare(in_turn, ours, theirs, calls)


def fail():
    raise KeyError


@given(
    parties=st.integers(1, 2),
    action=st.sampled_from([None, int, fail]),
    calls=sequences(
        call("wait"),
        call("wait", timeouts),
        call("abort"),
        call("reset"),
        call("__getattribute__", st.sampled_from(["broken", "n_waiting", "parties"])),
    ),
)
def test_barriers(in_turn, parties, action, calls):
    compare(in_turn, *(m.Barrier(parties, action, 0.0005) for m in (pf, standard)), calls)


@given(
    st.integers(-1, 3),
    st.lists(
        st.one_of(
            call("put_nowait", st.integers()),
            call("put", st.integers(), st.booleans(), timeouts),
            st.tuples(st.sampled_from(["get_nowait", "task_done", "join", "empty", "full"])),
        ),
        max_size=30,
    ),
)
def test_joinable_queues(maxsize, calls):
    ours, theirs = mp.JoinableQueue(maxsize), standard.JoinableQueue(maxsize)
    waiting = unfinished = 0
    for name, *arguments in calls:
        if name == "join" and unfinished:
            continue
        assert not waiting or theirs._reader.poll(PATIENCE)  # its feeder thread has caught up
        expected = outcome(theirs, name, *arguments)
        assert outcome(ours, name, *arguments) == expected
        put = name.startswith("put") and expected is None
        waiting += put - (name == "get_nowait" and expected is not queue.Empty)
        unfinished += put - (name == "task_done" and expected is None)
    for tasks in (ours, theirs):
        tasks.close(), tasks.join_thread()
    for each in [("put", 1), ("get",), *[("task_done",)] * (unfinished + 1), ("join",)]:
        assert outcome(ours, *each) == outcome(theirs, *each)


@given(
    st.lists(
        call("put", st.integers() | st.just(lambda: None))
        | st.tuples(st.sampled_from(["get", "empty"] * 4 + ["close"])),
        max_size=30,
    )
)
def test_simple_queues(calls):
    ours, theirs = mp.SimpleQueue(), standard.SimpleQueue()
    for name, *arguments in calls:
        closed = outcome(theirs, "empty") is OSError
        if closed and name == "put":  # which of two errors comes first is nobody's concern
            arguments = [0]
        if closed or name != "get" or not theirs.empty():
            assert outcome(ours, name, *arguments) == outcome(theirs, name, *arguments)
