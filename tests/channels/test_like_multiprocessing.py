"""The same random calls have the same results here as on multiprocessing's classes."""

import multiprocessing
import queue

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support import PATIENCE

import pyfence as pf

small = st.integers(-1, 6)
data = st.binary(max_size=6)
connection_calls = st.one_of(
    st.tuples(st.just("send"), st.integers() | st.text(max_size=3)),
    st.tuples(st.just("send_bytes"), data),
    st.tuples(st.just("send_bytes"), data, small, st.none() | small),
    st.tuples(st.just("recv_bytes"), st.none() | small),
    st.tuples(st.just("recv_bytes_into"), st.integers(0, 8), small),
    st.tuples(st.sampled_from(["recv", "recv_bytes", "poll"] * 3 + ["close"])),
)


def on_connection(end, name, *arguments):
    if name.startswith("recv") and end.readable and not end.closed and not end.poll():
        return "would wait"
    if name == "recv_bytes_into":
        buffer = bytearray(arguments[0])
        return end.recv_bytes_into(buffer, arguments[1]), buffer
    return getattr(end, name)(*arguments)


def outcome(call, *arguments):
    try:
        return call(*arguments)
    except (ConnectionResetError, EOFError, BrokenPipeError):
        return "gone"  # which of them a socket gives depends on what was unread
    except Exception as error:
        return type(error), str(error)


@settings(max_examples=150)
@given(st.booleans(), st.lists(st.tuples(st.integers(0, 1), connection_calls), max_size=30))
@pytest.mark.thorough
def test_connections(duplex, calls):
    ours, theirs = pf.Pipe(duplex), multiprocessing.Pipe(duplex)
    pickled = [[], []]  # for each end, whether each message on its way there is a pickle
    for side, (name, *arguments) in calls:
        if name.startswith("recv") and pickled[side]:  # the pickles' bytes may differ
            name, arguments = ("recv", []) if pickled[side][0] else (name, arguments)
            name = "recv_bytes" if name == "recv" and not pickled[side][0] else name
        expected = outcome(on_connection, theirs[side], name, *arguments)
        assert outcome(on_connection, ours[side], name, *arguments) == expected
        for flag in ("closed", "readable", "writable"):
            assert getattr(ours[side], flag) == getattr(theirs[side], flag)
        refused = isinstance(expected, tuple) and expected[0] in (ValueError, OSError)
        if name.startswith("send") and expected is None:
            pickled[1 - side].append(name == "send")
        elif name.startswith("recv") and pickled[side] and not refused:
            pickled[side].pop(0)
    for end in (*ours, *theirs):
        end.close()


queue_calls = st.one_of(
    st.tuples(st.just("put_nowait"), st.integers()),
    st.tuples(st.just("put"), st.integers(), st.booleans(), st.sampled_from([-1, 0, 0.001])),
    st.tuples(st.just("get"), st.booleans(), st.sampled_from([-1, 0, 0.001])),
    st.tuples(st.sampled_from(["get_nowait", "qsize", "empty", "full"])),
)


def on_queue(tasks, name, *arguments):
    try:
        return getattr(tasks, name)(*arguments)
    except (queue.Empty, queue.Full, ValueError) as error:
        return type(error)


@given(st.integers(-1, 3), st.lists(queue_calls, max_size=30))
def test_queues(maxsize, calls):
    ours, theirs, waiting = pf.Queue(maxsize), multiprocessing.Queue(maxsize), 0
    for name, *arguments in calls:
        if name == "qsize":  # which macOS does not have
            assert ours.qsize() == waiting
            continue
        assert not waiting or theirs._reader.poll(PATIENCE)  # its feeder thread has caught up
        if name == "get" and waiting:  # its own timeout may run out before it looks
            expected = theirs.get()
        else:
            expected = on_queue(theirs, name, *arguments)
        assert on_queue(ours, name, *arguments) == expected
        waiting += name.startswith("put") and expected is None
        waiting -= name.startswith("get") and expected is not queue.Empty
    for tasks in (ours, theirs):
        tasks.close()
        tasks.join_thread()
        assert on_queue(tasks, "put", 1) is on_queue(tasks, "get") is ValueError
