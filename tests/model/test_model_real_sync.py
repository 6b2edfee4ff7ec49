"""Locks, events, conditions, pipes and queues in a scenario. The real ones give the answers."""

import contextlib
import multiprocessing as mp
import multiprocessing.connection
import os
import queue
import threading
from threading import Lock

import pytest
from scenarios import as_real, violation

import pyfence as pf
from pyfence import model

pytestmark = pytest.mark.one_backend
CHANNELS = os.name == "posix"  # pyfence's
NAMES = {"threading": threading, "queue": queue, "mp": mp, "pf": pf, "Lock": Lock}
NAMES["NAME"] = f"model-test-{os.getpid()}"


def made(source):
    return eval(source, dict(NAMES))


def having(*sources):
    """Those of `sources` that this platform and this pyfence have."""
    return [
        s
        for s in sources
        if not s.startswith("pf.") or (CHANNELS and s[3:].split("(")[0].split(".")[0] in pf.__all__)
    ]


def with_one(source, *threads):
    """A scenario in which each function is called with the same object and the same Memory."""

    def scenario():
        thing, buf = made(source), model.Memory(16)
        return [lambda thread=thread: thread(thing, buf) for thread in threads]

    return scenario


def last(scenario, memory="weak"):
    return {outcome[-1] for outcome in model.outcomes(scenario, memory)}


def hangs(scenario):
    return violation(scenario, fixes=False).kind == "hang"


LOCKS = having(
    "Lock()", "threading.RLock()", "threading.Semaphore()", "threading.Condition()", "mp.Lock()",
    "mp.get_context('spawn').RLock()", "mp.BoundedSemaphore()", "mp.Condition()", "pf.Lock()",
)  # fmt: skip
EVENTS = having("threading.Event()", "mp.Event()", "pf.Event()")
CONDITIONS = having("threading.Condition()", "mp.Condition(mp.Lock())", "pf.Condition()")
QUEUES = having(
    "queue.Queue()", "queue.SimpleQueue()", "mp.Queue()", "mp.SimpleQueue()", "mp.JoinableQueue()",
    "pf.Queue()",
)  # fmt: skip
PIPES = having("mp.Pipe()", "mp.Pipe(False)", "pf.Pipe()")

TAKING = (
    "x.acquire(), x.acquire(False), x.acquire(timeout=.001), x.release(), x.release(), x.release()"
)
WAITING = "x.wait(0), x.notify(), x.acquire(), x.wait(.001), x.wait_for(int, .001), x.notify_all()"
PUTTING = (
    "x.put(2), x.put_nowait(1), x.full(), x.put(3, timeout=.001), x.qsize(), x.get(), x.get(), "
    "x.get(False)"
)
SENDING = (
    "x[0].poll(), x[1].send([1]), x[0].poll(), x[0].recv(), x[0].send(1), x[1].readable, "
    "x[1].send_bytes(b'abcd', 1, 2), x[0].recv_bytes_into(b := bytearray(4), 1), b, "
    "x[1].send_bytes(b'abc', 4), x[1].send_bytes(b'last'), x[1].close(), x[1].closed, "
    "x[1].send(1), x[0].recv_bytes(), x[0].recv()"
)
SCRIPTS = {
    **dict.fromkeys(["Lock()", "threading.RLock()", "mp.Lock()", "mp.RLock()"], TAKING),
    **dict.fromkeys(["threading.BoundedSemaphore(2)", "mp.Semaphore(2)"], TAKING),
    **dict.fromkeys(EVENTS, "x.is_set(), x.wait(.001), x.set(), x.wait(), x.clear(), x.is_set()"),
    **dict.fromkeys(CONDITIONS[:2], WAITING),
    "threading.Barrier(1)": "x.wait(), x.n_waiting, x.abort(), x.wait(), x.reset(), x.wait()",
    **dict.fromkeys(having("queue.Queue(2)", "queue.LifoQueue(2)", "pf.Queue(2)"), PUTTING),
    "queue.PriorityQueue(2)": f"{PUTTING}, x.task_done(), x.task_done(), x.join(), x.task_done()",
    "mp.SimpleQueue()": "x.empty(), x.put({1: 2}), x.empty(), x.get()",
    **dict.fromkeys(having("mp.Pipe(False)", "pf.Pipe(False)"), SENDING),
}
if CHANNELS:
    SCRIPTS["pf.Queue()"] = (
        "x.put_many([1, 2, 3]), x.get_many(2), x.get_many(9), x.get_many(1, 0), x.close(), x.put(1)"
    )
    SCRIPTS["pf.Pipe()"] = (
        "x[0].send_many([1, 2, 3]), x[1].recv_many(2), x[1].recv(0), x[1].recv(0), x[1].send(5), "
        "x[1].close(), list(x[0]), x[0].send(1)"
    )
    SCRIPTS["pf.Broadcast.create(readers=2)"] = (
        "x.send(1), (a := pf.Broadcast.attach(x.name)).index, "
        "(b := pf.Broadcast.attach(x.name)).index, "
        "pf.Broadcast.attach(x.name), a.recv(), a.poll(), a.send(1), x.send(2), x.close(), "
        "list(b), list(a)"
    )
    SCRIPTS["pf.Segment.create(NAME, 8)"] = (
        "x.size, pf.Segment.create(x.name, 8), put(pf.Segment.attach(x.name).buf, 0, 7), x.buf[0], "
        "pf.Segment.attach('no such segment'), pf.Segment.create(8), x.close(), x.closed, x.buf"
    )


@pytest.mark.parametrize("source", SCRIPTS)
def test_one_thread_gets_the_results_and_errors_of_the_real_thing(source):
    as_real(lambda: made(source), "x", SCRIPTS[source], pf=pf)


@pytest.mark.parametrize("source", LOCKS)
def test_a_lock_excludes_and_publishes(source):
    def add(lock, buf):
        with lock:
            buf[0] += 1
            return buf[0]

    assert model.outcomes(with_one(source, add, add)) == {(1, 2), (2, 1)}


@pytest.mark.parametrize("source", LOCKS)
def test_two_locks_taken_in_opposite_orders_hang(source):
    def scenario():
        def take(first, second):
            with first, second:
                pass

        one, two = made(source), made(source)
        return lambda: take(one, two), lambda: take(two, one)

    failure = violation(scenario)
    assert failure.kind == "hang" and str(failure).count("wait for ever: acquire") == 2


@pytest.mark.parametrize(("memory", "reordered"), [("weak", True), ("x86", False)])
def test_a_lock_of_one_s_own_is_a_fence_only_on_x86(memory, reordered):
    def thread(buf, mine, other):
        buf[mine] = 1
        with threading.Lock():
            pass
        return buf[other]

    def scenario():
        buf = model.Memory(2)
        return lambda: thread(buf, 0, 1), lambda: thread(buf, 1, 0)

    assert ((0, 0) in model.outcomes(scenario, memory)) == reordered


def signals():
    yield from ((s, lambda x: x.set(), lambda x: x.wait()) for s in EVENTS)
    yield from ((s, lambda x: x.put(None), lambda x: x.get()) for s in QUEUES)
    yield from ((s, lambda x: x[1].send(0), lambda x: x[0].recv()) for s in PIPES)
    yield from ((s, lambda x: x[1].send(0), lambda x: x[0].poll(None)) for s in PIPES)
    yield "mp.Semaphore(0)", lambda x: x.release(), lambda x: x.acquire()
    yield "mp.Pipe()", lambda x: x[1].send(0), lambda x: mp.connection.wait(x)


@pytest.mark.parametrize(("source", "signal", "wait"), list(signals()))
def test_a_signal_publishes_what_came_before_it_and_no_more(source, signal, wait):
    def write(thing, buf):
        buf[0] = 1
        signal(thing)
        buf[1] = 1

    def read(thing, buf):
        wait(thing)
        return buf[0], buf[1]

    assert last(with_one(source, write, read)) == {(1, 0), (1, 1)}
    assert hangs(with_one(source, read))


@pytest.mark.parametrize("source", EVENTS)
def test_a_timed_wait_may_time_out_but_asserting_on_it_fails_only_if_it_must(source):
    def raise_it(event, _):
        event.set()

    def insist(event, _):
        assert event.wait(5)

    assert last(with_one(source, raise_it, lambda event, _: event.wait(5))) == {True, False}
    model.check(with_one(source, raise_it, insist))
    assert hangs(with_one(source, insist))


def test_an_event_under_a_mutex_orders_a_store_before_a_failed_test():
    def tester(event, buf):
        buf[0] = 1
        return event.is_set()

    def setter(event, buf):
        event.set()
        return buf[0]

    assert (False, 0) not in model.outcomes(with_one("mp.Event()", tester, setter))


@pytest.mark.parametrize("source", CONDITIONS)
def test_a_condition_loses_a_wake_up_unless_the_state_is_tested_under_its_lock(source):
    def notify(condition, buf):
        with condition:
            buf[0] = 1
            condition.notify()

    def wait(condition, buf, timeout=None):
        with condition:
            assert condition.wait_for(lambda: buf[0], timeout)

    def wait_carelessly(condition, buf):
        if not buf[0]:
            with condition:
                condition.wait()

    model.check(with_one(source, notify, wait))
    model.check(with_one(source, notify, lambda *both: wait(*both, timeout=5)))
    assert hangs(with_one(source, notify, wait_carelessly))
    assert hangs(with_one(source, notify, wait, wait))  # one notify for two


@pytest.mark.parametrize("source", having("threading.Barrier(2)", "mp.Barrier(2)", "pf.Barrier(2)"))
def test_a_barrier_orders_both_ways_in_each_round(source):
    def party(mine):
        def thread(barrier, buf):
            for number in (1, 2):
                buf[mine] = number
                barrier.wait()
                assert buf[1 - mine] >= number

        return thread

    model.check(with_one(source, party(0), party(1)))
    assert hangs(with_one(source, party(0)))


@pytest.mark.parametrize("source", QUEUES)
def test_only_a_feeder_thread_lets_a_later_put_overtake(source):
    def scenario():
        messages, turn = made(source), threading.Event()
        return (
            lambda: (messages.put(1), turn.set()),
            lambda: (turn.wait(), messages.put(2)),
            lambda: (messages.get(), messages.get()),
        )

    overtaken = {(2, 1)} if source in ("mp.Queue()", "mp.JoinableQueue()") else set()
    assert last(scenario) == {(1, 2)} | overtaken


@pytest.mark.parametrize("source", QUEUES)
def test_only_a_feeder_thread_leaves_a_queue_empty_after_a_put(source):
    def thread(messages, _):
        messages.put(1)
        return messages.empty()

    assert (True in last(with_one(source, thread))) == (
        source in ("mp.Queue()", "mp.JoinableQueue()")
    )


@pytest.mark.slow
@pytest.mark.parametrize("source", having("queue.Queue()", "mp.Queue()", "pf.Queue()"))
def test_polling_a_queue_ends(source):
    def poll(messages, _):
        while True:
            with contextlib.suppress(queue.Empty):
                return messages.get_nowait()

    assert last(with_one(source, lambda messages, _: messages.put(7), poll)) == {7}


@pytest.mark.parametrize(
    ("source", "seen"), [("queue.Queue()", {1}), ("pf.Queue()", {0, 1})][: 1 + CHANNELS]
)
def test_only_under_a_mutex_does_a_message_vouch_for_later_ones(source, seen):
    def write(messages, buf):
        messages.put(1)
        buf[0] = 1
        messages.put(2)

    def read(messages, buf):
        while messages.qsize() < 2:
            pass
        messages.get()
        return buf[0]

    assert last(with_one(source, write, read)) == seen


@pytest.mark.parametrize("source", having("queue.Queue(1)", "mp.Queue(1)", "pf.Queue(1)"))
def test_a_full_queue_blocks_and_making_room_publishes(source):
    def write(messages, buf):
        messages.put(1)
        messages.put(2)
        return buf[0]

    def read(messages, buf):
        buf[0] = 1
        messages.get()

    assert last(with_one(source, read, write)) == {1}
    assert hangs(with_one(source, write))


def test_two_large_sends_at_once_hang():
    def talk(side, size):
        return lambda ends, _: (ends[side].send_bytes(bytes(size)), len(ends[side].recv_bytes()))

    model.check(with_one("mp.Pipe()", talk(0, 100), talk(1, 100)))
    assert hangs(with_one("mp.Pipe()", talk(0, 1 << 20), talk(1, 1 << 20)))


@pytest.mark.parametrize("source", PIPES)
@pytest.mark.parametrize("closes_its_copy", [True, False])
def test_an_end_is_open_until_each_thread_that_has_it_closes_it(source, closes_its_copy):
    def scenario():
        ours, theirs = made(source)

        def read():
            if closes_its_copy:
                theirs.close()
            with pytest.raises(EOFError):
                ours.recv()

        return theirs.close, read

    assert model.check(scenario) if closes_its_copy else hangs(scenario)


@pytest.mark.skipif(not CHANNELS, reason="needs pyfence's channels")
def test_threads_meet_by_name_and_pass_a_segment():
    def serve():
        with pf.Connection.create("meeting") as end, pf.Segment.create(size=8) as segment:
            segment.buf[0] = 42
            end.send(segment)
            return end.recv_bytes()

    def visit():
        with pf.Connection.attach("meeting", timeout=5) as end:
            value = end.recv().buf[0]
            with end.reserve(8) as view:
                view[:2] = b"ok"
                end.trim(2)
            return value

    assert model.outcomes(lambda: (serve, visit)) == {(b"ok", 42)}
    assert hangs(lambda: [visit])


STOP = object()


def test_a_thread_s_queue_carries_sentinels_and_stand_ins_themselves():
    def scenario():
        messages, done, stop = queue.Queue(), threading.Event(), object()

        def ask():
            messages.put((STOP, stop, done))
            done.wait()

        def answer():
            first, second, event = messages.get()
            event.set()
            return first is STOP and second is stop

        return ask, answer

    assert last(scenario) == {True}


def changes_its_message(messages, _):
    messages.put(message := [1])
    message.append(2)


@pytest.mark.parametrize(
    ("source", "thread", "text"),
    [
        ("queue.Queue()", changes_its_message, "changed after it was put"),
        ("mp.Queue()", changes_its_message, "changed after it was put"),
        ("queue.Queue()", lambda q, _: q.put([]) or q.get().append(1), "change a copy"),
        ("mp.Queue()", lambda messages, buf: messages.put(buf), "a feeder thread"),
        ("queue.Queue()", lambda messages, buf: messages.put(buf[1:]), "send an index"),
        ("queue.Queue()", lambda messages, _: messages.put(lambda: 0), "send plain data"),
        ("mp.Pipe()", lambda ends, buf: ends[0].send(pf.AtomicU8.from_buffer(buf)), "its Segment"),
        ("mp.Pipe()", lambda ends, _: ends[0].fileno(), "`fileno`"),
        ("mp.Pipe()", lambda ends, _: ends[0].send(ends[1]), "through a pickle"),
    ],
)
def test_what_cannot_be_followed_is_refused(source, thread, text):
    with pytest.raises(model.Unsupported, match=text):
        model.check(with_one(source, thread))
