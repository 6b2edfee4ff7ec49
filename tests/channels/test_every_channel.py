"""What holds alike for Pipe, Queue and Broadcast."""

import copy
import copyreg
import dataclasses
import itertools
import multiprocessing
import os
import pickle
import signal
import threading
import time
from functools import partial

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from peers import (
    LATE,
    METHODS,
    PUNCHES_HOLES,
    Channel,
    child,
    eventually,
    memory_of,
    needs_holes,
    use_everything,
)
from support import PATIENCE, in_thread, python

import pyfence as pf

scalars = st.none() | st.booleans() | st.integers() | st.floats() | st.binary()
texts = st.text(st.characters(), max_size=300)
values = st.recursive(
    scalars | texts,
    lambda inner: st.lists(inner) | st.lists(inner).map(tuple) | st.dictionaries(texts, inner),
)


@dataclasses.dataclass
class Point:
    x: int


class Unloadable:
    def __reduce__(self):
        return int, ("not a number",)


@pytest.fixture(scope="module")
def pipe():
    first, second = pf.Pipe()
    with first, second:
        yield first, second


@given(values)
def test_a_value_arrives_as_it_was_and_is_a_plain_pickle(pipe, value):
    pipe[0].send_many([value, value])
    pipe[0].send_bytes(pickle.dumps(value))
    arrived = pipe[1].recv(), pickle.loads(pipe[1].recv_bytes()), pipe[1].recv()
    assert list(map(repr, arrived)) == [repr(value)] * 3


def nested(depth):
    return [nested(depth - 1)] if depth else ()


def test_values_at_the_limits_of_the_quick_pickler_arrive(pipe):
    numbers = [
        sign * 2**bits + step for bits in (8, 31, 63) for sign in (1, -1) for step in (-1, 0)
    ]
    lengths = [255, 256, 257, *range(4070, 4100)]
    sized = [made * n for n in lengths for made in ("x", "é", b"x", (1,), [None], [2**40])]
    for value in [*numbers, *sized, *map(nested, range(20)), "\ud800", [[i] for i in range(40)]]:
        pipe[0].send(value)
        assert pipe[1].recv() == value


@given(
    st.lists(st.sampled_from([*b"(tNKJG)]}eu\x85\x86\x87\x88\x8a\x8cqh\x00\x01\x08."]), max_size=12)
)
def test_a_damaged_pickle_fares_as_it_does_with_the_pickle_module(pipe, body):
    def outcome(call):
        try:
            return repr(call())
        except Exception as error:
            return type(error)

    data = bytes([0x80, 5, *body, ord(".")])
    pipe[0].send_bytes(data)
    assert outcome(pipe[1].recv) == outcome(lambda: pickle.loads(data))


def test_a_long_pickle_of_any_protocol_arrives(pipe):
    value = [Point(1), "é\n", bytes(range(256)) * (1 << 14), bytearray(b"\n" * 70_000), Point(2)]
    for protocol in range(pickle.HIGHEST_PROTOCOL + 1):
        pipe[0].send_bytes(pickle.dumps(value, protocol))
        assert pipe[1].recv() == value


def test_a_long_pickle_with_text_opcodes_arrives(pipe):
    data = pickle.dumps(bytes(5 << 20), 3)[2:-1]
    pipe[0].send_bytes(b"\x80\x05" + data + b"cbuiltins\nlen\n\x86.")
    assert pipe[1].recv() == (bytes(5 << 20), len)


@pytest.mark.parametrize("cut", [1, 1000])
def test_a_long_pickle_that_is_cut_short_raises_and_pins_nothing(pipe, cut):
    errors = []
    for _ in range(20):
        pipe[0].send_bytes(pickle.dumps(bytearray(5 << 20), 5)[:-cut], timeout=PATIENCE)
        with pytest.raises((pickle.UnpicklingError, EOFError)) as error:
            pipe[1].recv()
        errors.append(error)  # with its traceback


def test_shared_and_circular_references_are_kept(channel):
    shared, circle = [], {}
    circle[0] = circle
    channel.send_many([(shared, shared), circle])
    pair, circle = channel.recv_many(2)
    assert pair[0] is pair[1] and circle[0] is circle


@given(st.lists(st.integers(0, 8), max_size=12))
def test_an_object_that_stands_twice_arrives_as_one(pipe, picks):
    word, pair = "word", (1, 2)
    distinct = [word, "é" * 200, b"bytes", pair, (), (word, pair), [word], {word: pair}, 1.5]

    def sameness(items):
        kept = [item for item in items if isinstance(item, str | bytes | tuple | list | dict)]
        return [[first is second for second in kept] for first in kept]

    items = [distinct[pick] for pick in picks]
    pipe[0].send((items, {"again": items[:]}))
    first, second = pipe[1].recv()
    expected = pickle.loads(pickle.dumps(items + items))
    assert repr(first) == repr(items) and sameness(first + second["again"]) == sameness(expected)


@pytest.mark.parametrize("count", [1, 64, 65, 254, 255, 256])
def test_any_number_of_objects_may_stand_twice(pipe, count):
    words = [f"w{number}" for number in range(count)]
    pipe[0].send_many([(words, words[::-1])] * 2)
    for forth, back in pipe[1].recv(), pickle.loads(pipe[1].recv_bytes()):
        assert forth == words and list(map(id, forth)) == list(map(id, back[::-1]))


@pytest.mark.parametrize("length", [10, 200_000])
@pytest.mark.parametrize(("layout", "dtype"), [("C", "f8"), ("F", "f8"), ("C", "i1,f8")])
def test_a_read_only_array_arrives_so_but_can_be_made_writable(pipe, length, layout, dtype):
    array = np.ones((2, length), dtype, layout)
    array.setflags(write=False)
    pipe[0].send(array)
    arrived = pipe[1].recv()
    assert np.array_equal(arrived, array) and not arrived.flags.writeable
    arrived.setflags(write=True)
    arrived[0] = 0


@pytest.mark.parametrize("error", LATE)
def test_a_batch_passes_on_its_iterators_own_timeout(channel, error):
    def objects():
        yield 1
        raise error

    with pytest.raises(error) as caught:
        channel.send_many(objects(), timeout=PATIENCE)
    assert (caught.value.sent, channel.recv()) == (1, 1)


def test_a_reducer_that_is_registered_later_is_used(channel, monkeypatch):
    channel.send(Point(1))
    monkeypatch.setitem(copyreg.dispatch_table, Point, lambda point: (int, (point.x,)))
    channel.send(Point(2))
    assert channel.recv_many(2) == [Point(1), 2]


def test_what_cannot_be_pickled_raises_in_the_sender_and_sends_nothing(channel):
    with pytest.raises(TypeError, match="pickle"):
        channel.send([1, threading.Lock()])
    channel.send(Point(1))
    assert channel.recv() == Point(1)


def test_what_cannot_be_unpickled_costs_only_itself(channel):
    channel.send_many([1, Unloadable(), 3])
    with pytest.raises(ValueError, match="not a number") as caught:
        channel.recv_many(3)
    assert (caught.value.received, channel.recv()) == ([1], 3)


@pytest.mark.parametrize("size", [0, 990, 1030, 4096, 70_000, 3 << 20])
def test_a_message_of_any_size_is_delivered(channel, size):
    for _ in range(6):
        channel.send(data := os.urandom(size))
        assert channel.recv() == data


@pytest.mark.parametrize("length", [10, 200_000])
@pytest.mark.parametrize("layout", [np.asarray, np.transpose, lambda array: array[::2]])
def test_an_array_arrives_as_it_was_at_the_send(channel, length, layout):
    array = layout(np.arange(length).reshape(2, -1))
    expected = array.copy()
    channel.send({"array": array})
    array[:] = -1
    arrived = channel.recv()["array"]
    channel.send(array)
    assert np.array_equal(arrived, expected) and arrived.flags.writeable


@pytest.mark.parametrize("shape", [(), (0, 2), (3,), (2, 3)])
@pytest.mark.parametrize("dtype", ["?", "e", "g", "D", ">i4", "M8[s]", "U2", "O", "i1,f8"])
def test_an_array_keeps_its_shape_and_type(pipe, shape, dtype):
    pipe[0].send([array := np.ones(shape, dtype), array])
    arrived, again = pipe[1].recv()
    assert arrived is again and np.array_equal(arrived, array) and arrived.shape == shape
    assert arrived.dtype == pickle.loads(pickle.dumps(array, 5)).dtype


def test_a_stream_of_mixed_sizes_crosses_processes(channel):
    def sizes():
        return (n * 7919 % (100_000 if n % 50 == 0 else 1500) for n in range(2000))

    def send():
        for size in sizes():
            channel.send(bytes([size % 256]) * size)

    with child(send):
        assert all(channel.recv() == bytes([size % 256]) * size for size in sizes())


def test_receiving_from_an_empty_channel_times_out(channel):
    start = time.monotonic()
    with pytest.raises(LATE):
        channel.recv(timeout=0.03)
    assert time.monotonic() - start >= 0.03


def test_sending_to_a_full_channel_times_out_and_sends_nothing(channel):
    sent = channel.fill()
    with pytest.raises(LATE):
        channel.send(5000, timeout=0.01)
    with pytest.raises(LATE) as caught:
        channel.send_many([5000], timeout=0)
    assert (caught.value.sent, channel.recv_many(10_000)) == (0, sent)


def test_large_messages_meet_back_pressure_too(channel):
    assert 1 <= channel.send_many([bytes(100_000)] * 100, timeout=0) <= 4


def test_a_batch_waits_for_the_first_message_only(channel):
    received = in_thread(channel.recv_many, 10)
    channel.send(1)
    assert received.result() == [1]


def test_a_batch_larger_than_the_channel_goes_whole(channel):
    sent, received = in_thread(channel.send_many, iter(range(1000))), []
    while len(received) < 1000:
        received += channel.recv_many(64)
    assert (sent.result(), received) == (1000, list(range(1000)))


def test_threads_that_share_both_ends_lose_and_repeat_nothing(channel):
    def send(thread):
        for number in range(500):
            channel.send((thread, number, bytes(number * 3)))

    for thread in range(3):
        in_thread(send, thread)
    hauls = [in_thread(lambda: [channel.recv()[:2] for _ in range(500)]) for _ in range(3)]
    received = [pair for haul in hauls for pair in haul.result(PATIENCE)]
    assert sorted(received) == list(itertools.product(range(3), range(500)))


@pytest.mark.parametrize("sending", [False, True])
def test_closing_ends_the_wait_of_another_thread(channel, sending):
    if sending:
        channel.fill()
    waiter = in_thread(channel.send, 5000) if sending else in_thread(channel.recv)
    time.sleep(0.02)
    (channel.sender if sending else channel.receiver).close()
    with pytest.raises((OSError, ValueError), match="is closed"):
        waiter.result(PATIENCE)


@pytest.mark.parametrize("pause", [0, 0.002, 0.01])
def test_closing_during_another_threads_long_copy_tears_nothing(stream, pause):
    data = b"\1" * (32 << 20)
    sending = in_thread(stream[0].send_bytes, data)
    time.sleep(pause)
    stream[0].close()
    if not sending.exception(PATIENCE):
        assert stream[1].recv_bytes(timeout=0) == data
    assert list(stream[1]) == []


def test_timeouts_end_on_time_though_a_library_has_frozen_the_clocks(channel, monkeypatch):
    channel.fill()
    with Channel(channel.kind) as empty, monkeypatch.context() as patch:
        for clock in ("time", "monotonic", "monotonic_ns", "perf_counter", "perf_counter_ns"):
            patch.setattr(time, clock, lambda: 0)
        for call in (empty.recv, partial(empty.recv_many, 1), partial(channel.send_many, [5000])):
            with pytest.raises(LATE):
                call(timeout=0.01)


def interrupted(call):
    main = threading.get_ident()
    timer = threading.Timer(0.03, signal.pthread_kill, (main, signal.SIGINT))
    previous = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        with pytest.raises(KeyboardInterrupt):
            timer.start()
            call()
    finally:
        timer.join()
        signal.signal(signal.SIGINT, previous)


def test_ctrl_c_ends_a_receive_and_loses_nothing(channel):
    interrupted(channel.recv)
    channel.send(1)
    assert channel.recv() == 1


def test_ctrl_c_ends_a_send_and_loses_nothing(channel):
    sent = channel.fill()
    interrupted(lambda: channel.send(5000))
    assert channel.recv_many(10_000) == sent
    channel.send(1)
    assert channel.recv() == 1


def test_an_idle_wait_sleeps(channel):
    start = time.thread_time()
    with pytest.raises(LATE):
        channel.recv(timeout=0.3)
    assert time.thread_time() - start < 0.03


def test_a_forked_child_that_closes_its_copies_changes_nothing(channel):
    channel.send(1)
    with child(channel.close):
        pass
    channel.send(2)
    assert channel.recv_many(2) == [1, 2]


def test_parent_and_child_take_turns_on_both_ends(channel):
    def turn(numbers):
        for number in numbers:
            channel.send(number)
            assert channel.recv() == number - 1

    channel.send(0)
    turn(range(1, 300))
    with child(turn, range(300, 700)):
        pass
    turn(range(700, 1000))


def test_a_handle_can_travel_through_a_channel(channel):
    with Channel("pipe") as carrier:
        carrier.send(channel.sender)
        with carrier.recv() as arrived:
            (arrived.put if channel.kind == "queue" else arrived.send)("hello")
    assert channel.recv() == "hello"


def test_closing_a_copy_leaves_the_handle_open(channel):
    copy.copy(channel.receiver).close()
    channel.send(bytes(100_000))
    assert channel.recv() == bytes(100_000)


def test_a_standard_connection_can_travel_through_a_channel(channel):
    ours, theirs = multiprocessing.Pipe()
    channel.send(theirs)
    channel.recv().send(1)
    assert ours.recv() == 1


@pytest.mark.parametrize("method", METHODS)
def test_everything_passes_to_a_child(method):
    segment = pf.Segment.create("name", size=8192)
    counter, fifo = pf.AtomicU64.from_buffer(segment.buf, 8), pf.Fifo.create(segment.buf, 128)
    (ours, theirs), tasks = pf.Pipe(), pf.Queue()
    out, back = Channel("broadcast"), Channel("broadcast")
    ours.send(1), tasks.put(10), out.send(100)
    given = (segment, counter, fifo, theirs, tasks, out.receiver, back.sender)
    with segment, out, back, child(use_everything, *given, method=method):
        for handle in (theirs, out.receiver, out.sender, back.sender):
            handle.close()
        assert (list(ours), list(back.receiver), tasks.get()) == ([2], [101], 11)
        assert (segment.buf[0], counter.load(), fifo.get()) == (7, 5, b"fifo")


@needs_holes
def test_the_memory_of_large_messages_is_reused_and_then_given_back(channel):
    for _ in range(10):
        channel.send(bytes(2 << 20))
        channel.recv()
    assert 2 << 20 < memory_of(channel.sender) < 3 << 20

    def idle_and_measure():
        with pytest.raises(LATE):
            channel.recv(timeout=0.05)
        return memory_of(channel.sender) < 1 << 20

    if PUNCHES_HOLES and channel.kind == "pipe":  # one is enough, since it takes a second
        eventually(idle_and_measure)


def test_closing_leaves_no_descriptor_and_no_mapping(channel):
    if not os.path.isdir("/proc/self"):
        pytest.skip("needs /proc")
    channel.send(bytes(100_000))
    channel.recv()
    channel.close()
    with open("/proc/self/maps") as maps:
        assert channel.sender.name not in maps.read()
    with pytest.raises(FileNotFoundError):
        type(channel.sender).attach(channel.sender.name)


@pytest.mark.one_backend
def test_no_wake_up_is_lost_and_numpy_is_not_needed():
    code = """
        import os, random, sys, time
        import pyfence as pf

        def rally(send, receive, first):
            for number in range(600):
                if not first:
                    assert receive() == number
                end = time.perf_counter() + random.random() * 2e-4
                while time.perf_counter() < end:
                    pass
                send(number)
                if first:
                    assert receive() == number

        (a, b), there, back = pf.Pipe(), pf.Queue(1), pf.Queue(1)
        if os.fork() == 0:
            rally(b.send, b.recv, False), rally(back.put, there.get, False)
            os._exit(0)
        rally(a.send, a.recv, True), rally(there.put, back.get, True)
        assert os.wait()[1] == 0 and "numpy" not in sys.modules
    """
    python(code, PYFENCE_RECHECK_MS="0")


def test_a_batch_takes_each_object_as_its_iterator_gives_it(channel):
    def refill(buffer):
        for number in range(3):
            buffer[0] = number
            yield buffer

    channel.send_many(refill([None]))
    assert channel.recv_many(3) == [[0], [1], [2]]


def test_iteration_goes_on_after_ctrl_c(stream):
    objects = iter(stream[1])
    interrupted(lambda: next(objects))
    stream[0].send(None)
    assert next(objects) is None


def test_a_signal_handler_can_close_what_is_waited_on(channel):
    previous = signal.signal(signal.SIGUSR1, lambda *_: channel.receiver.close())
    timer = threading.Timer(0.03, signal.pthread_kill, (threading.get_ident(), signal.SIGUSR1))
    try:
        timer.start()
        with pytest.raises((OSError, ValueError), match="is closed"):
            channel.recv()
    finally:
        timer.join()
        signal.signal(signal.SIGUSR1, previous)


def test_finalisers_in_a_garbage_cycle_can_use_channels_and_views():
    code = """
        import gc
        import pyfence as pf

        class Last:
            def __del__(self):
                self.sender.send([bytes(self.view[:2]), bytes(self.pinned[:2])])

        def make_garbage():
            view, (a, b) = pf.Segment.create(size=1 << 20).buf, pf.Pipe()
            a.send_bytes(b"ab" * 100_000)
            with b.borrow() as borrowed:
                pinned = borrowed[:]
            receiver, sender = pf.Pipe()
            last = Last()
            last.view, last.pinned, last.sender, last.cycle = view, pinned, sender, (last, a, b)
            return receiver

        receiver = make_garbage()
        gc.collect()
        assert list(receiver) == [[bytes(2), b"ab"]]
    """
    assert python(code).stderr == ""
