import array
import contextlib
import itertools
import mmap
import multiprocessing
import random
import struct
import sys
from collections import deque
from multiprocessing.shared_memory import SharedMemory

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support import PATIENCE, forked, in_thread, interrupt_after, needs_fork

import pyfence as pf

WRITE, READ, RELEASED, RING = 128, 256, 264, 384  # offsets, as in docs/layouts.md


def message(number, longest):
    return random.Random(number).randbytes(number * 7919 % (longest + 1))


def produce(fifo, count):
    for number in range(count):
        fifo.put(message(number, fifo.max_message), PATIENCE)
    fifo.shutdown()


def consume(fifo, count):
    for number in range(count):
        assert fifo.get(PATIENCE) == message(number, fifo.max_message)
    assert list(fifo) == []


def reserve_and_trim(fifo, data):
    with fifo.reserve(min(len(data) + 9, fifo.max_message), 0) as view:
        view[: len(data)] = data
        fifo.trim(len(data))


def borrow(fifo):
    with fifo.borrow(0) as view:
        return bytes(view)


def get_into(fifo):
    buffer = bytearray(fifo.max_message)
    return bytes(buffer[: fifo.get_into(buffer, 0)])


PUTS = [
    lambda fifo, data: fifo.put(data, 0),
    lambda fifo, data: fifo.put_many([bytearray(data)], 0),
    reserve_and_trim,
]
GETS = [lambda fifo: fifo.get(0), lambda fifo: fifo.get_many(1, 0)[0], get_into, borrow]
LOOKS_LIKE_HEADERS = st.sampled_from([struct.pack("Q", word) * 8 for word in (0x84D, 0x57, 0x53)])


@settings(max_examples=100)
@given(
    capacity=st.integers(256, 420),
    steps=st.lists(
        st.tuples(st.sampled_from(PUTS), st.binary(max_size=64) | LOOKS_LIKE_HEADERS)
        | st.tuples(st.sampled_from(GETS), st.none()),
        min_size=20,
        max_size=60,
    ),
)
def test_a_fifo_behaves_like_a_deque_and_stays_inside_its_room(capacity, steps):
    buffer = bytearray(b"\xa5" * (pf.Fifo.nbytes(capacity) + 16))
    fifo, model = pf.Fifo.create(buffer, 8, capacity=capacity), deque()
    for call, data in steps:
        try:
            if data is None:
                assert call(fifo) == model.popleft()
            else:
                call(fifo, data)
                model.append(data)
        except TimeoutError:
            used = sum(len(queued) + 15 for queued in model)
            assert not model if data is None else used > capacity // 4
    fifo.shutdown()
    assert list(fifo) == list(model)
    assert buffer[:8] == buffer[-8:] == b"\xa5" * 8


@pytest.mark.parametrize("capacity", [256, 1000, 1001, 1 << 16])
def test_max_message_is_a_quarter_and_fits_wherever_the_ring_stands(capacity):
    fifo = pf.Fifo(capacity)
    assert capacity <= fifo.capacity < capacity + 8
    assert fifo.max_message >= capacity / 4
    for shift in range(64):
        for data in (bytes(shift), b"x" * fifo.max_message):
            assert fifo.try_put(data)
            assert fifo.try_get() == data


def test_create_takes_all_that_fits_by_default():
    assert pf.Fifo.create(bytearray(pf.Fifo.nbytes(1000) + 8 + 7), 8).capacity == 1000


@pytest.mark.parametrize("capacity", [0, -1, 255, (1 << 48) + 8, 1 << 100])
def test_a_capacity_out_of_range_is_refused(capacity):
    with pytest.raises(ValueError, match="from 256 to 2"):
        pf.Fifo(capacity)


def test_attach_refuses_a_buffer_that_cuts_the_fifo_short():
    buffer = bytearray(4096)
    pf.Fifo.create(buffer)
    with pytest.raises(pf.LayoutError, match="pass the whole buffer"):
        pf.Fifo.attach(memoryview(buffer)[:2048])


@pytest.mark.parametrize(
    "data",
    [
        b"",
        bytearray(b"abc"),
        memoryview(b"abcdef")[1:4],
        array.array("d", [1.5, 2.5]),
        np.arange(6).reshape(2, 3),
        np.arange(6).reshape(2, 3).T,
        np.zeros((0, 3)),
        np.float32(2),
        np.ones(2, [("Open", "i4")]),
    ],
    ids=lambda data: type(data).__name__,
)
def test_data_is_any_contiguous_buffer(data):
    fifo = pf.Fifo()
    fifo.put(data)
    assert fifo.get() == memoryview(data).tobytes()


@pytest.mark.parametrize(
    ("data", "error", "words"),
    [
        ("text", TypeError, "encode it first"),
        (3, TypeError, "not a buffer"),
        (np.arange(8)[::2], ValueError, "not contiguous"),
        (np.array([None]), TypeError, "Python objects"),
        (bytes(65), pf.MessageTooLarge, "65 bytes.*max_message of 64"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_bad_data_is_refused_before_anything_is_sent(data, error, words):
    fifo = pf.Fifo(256)
    for put in (fifo.put, fifo.try_put, lambda bad: fifo.put_many([b"good", bad])):
        with pytest.raises(error, match=words):
            put(data)
    assert fifo.try_get() is None


def test_the_receiver_gets_what_the_array_held_at_the_put():
    fifo, data = pf.Fifo(), np.ones(4, "u1")
    fifo.put(data)
    data[:] = 2
    assert fifo.get() == b"\1\1\1\1"


def test_a_full_fifo_refuses_or_times_out_and_keeps_its_messages():
    fifo, sent = pf.Fifo(256), 0
    while fifo.try_put(bytes([sent])):
        sent += 1
    with pytest.raises(TimeoutError, match="no room for 1 bytes"):
        fifo.put(b"x", timeout=0.002)
    assert fifo.get_many(1000) == [bytes([n]) for n in range(15)]


def test_long_messages_pass_whole():
    fifo, data = pf.Fifo(4 << 20), random.Random(0).randbytes(1 << 20)
    for put in PUTS:
        for get in GETS:
            put(fifo, data)
            assert get(fifo) == data


def test_put_many_takes_any_iterable_and_get_many_stops_at_its_limit():
    fifo, messages = pf.Fifo(), [b"%d" % n for n in range(200)]
    assert (fifo.put_many(messages), fifo.put_many(iter(messages)), fifo.put_many(())) == (
        200,
        200,
        0,
    )
    assert fifo.get_many(150) + fifo.get_many(1 << 70) == 2 * messages


def test_put_many_returns_the_number_sent_when_the_time_runs_out():
    fifo, messages = pf.Fifo(256), [bytes([n]) for n in range(20)]
    assert fifo.put_many(messages, timeout=0.002) == 15
    with pytest.raises(TimeoutError) as caught:
        fifo.put_many(messages[15:], timeout=0)
    assert caught.value.sent == 0
    assert fifo.get_many(99) == messages[:15]


def test_put_many_waits_for_room():
    fifo, messages = pf.Fifo(256), [b"%d" % n for n in range(500)]
    producer = in_thread(fifo.put_many, messages)
    assert [fifo.get(PATIENCE) for _ in messages] == messages
    assert producer.result(PATIENCE) == 500


def test_put_many_says_how_many_went_before_a_shutdown():
    fifo = pf.Fifo(256)
    producer = in_thread(fifo.put_many, [b"x"] * 100)
    fifo.get(PATIENCE)
    fifo.shutdown()
    assert producer.exception(PATIENCE).sent == 1 + len(list(fifo))


def test_put_many_refuses_a_single_message():
    with pytest.raises(TypeError, match=r"use put\(\)"):
        pf.Fifo().put_many(b"abc")


@pytest.mark.parametrize(("limit", "error"), [(0, ValueError), (-1, ValueError), (1.0, TypeError)])
def test_get_many_refuses_a_bad_limit(limit, error):
    with pytest.raises(error, match="limit"):
        pf.Fifo().get_many(limit)


@pytest.mark.parametrize(
    ("buffer", "error", "words"),
    [
        (bytearray(4), pf.MessageTooLarge, "it has 4 bytes and the message has 5"),
        (bytes(8), TypeError, "read-only"),
        (np.zeros(8)[::2], ValueError, "not contiguous"),
        (np.zeros(8, object), TypeError, "Python objects"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_get_into_a_bad_buffer_leaves_the_message(buffer, error, words):
    fifo = pf.Fifo()
    fifo.put(b"hello")
    with pytest.raises(error, match=words):
        fifo.get_into(buffer)
    assert fifo.get(0) == b"hello"


def test_get_into_writes_the_message_and_no_more():
    fifo = pf.Fifo()
    for size in range(130):
        buffer = bytearray(b"." * 132)
        fifo.put(b"x" * size)
        assert fifo.get_into(memoryview(buffer)[1:]) == size
        assert buffer == b"." + b"x" * size + b"." * (131 - size)


@pytest.mark.parametrize("get", [*GETS, pf.Fifo.try_get])
def test_after_shutdown_gets_drain_and_then_raise(get):
    fifo = pf.Fifo()
    fifo.put(b"last")
    fifo.shutdown()
    fifo.shutdown()
    assert get(fifo) == b"last"
    with pytest.raises(EOFError):
        get(fifo)


@pytest.mark.parametrize("put", [*PUTS, pf.Fifo.try_put])
def test_after_shutdown_by_any_handle_puts_raise(put):
    buffer = bytearray(1024)
    fifo = pf.Fifo.create(buffer)
    pf.Fifo.attach(buffer).shutdown()
    with pytest.raises(BrokenPipeError):
        put(fifo, b"late")


@pytest.mark.parametrize("sleep", [True, False])
@pytest.mark.parametrize("capacity", [256, 5000])
def test_threads_pass_every_byte_in_order(capacity, sleep):
    fifo = pf.Fifo(capacity, sleep=sleep)
    producer = in_thread(produce, fifo, 1500)
    consume(fifo, 1500)
    producer.result(PATIENCE)


@needs_fork
@pytest.mark.parametrize("capacity", [256, 5000])
def test_processes_pass_every_byte_in_order_over_an_mmap(capacity):
    fifo = pf.Fifo.create(mmap.mmap(-1, 8192), capacity=capacity)
    with forked(produce, fifo, 1500):
        consume(fifo, 1500)


def produce_by_name(name):
    with contextlib.closing(SharedMemory(name)) as memory, pf.Fifo.attach(memory.buf) as fifo:
        produce(fifo, 300)


def test_a_spawned_process_attaches_over_shared_memory():
    with contextlib.closing(SharedMemory(create=True, size=4096)) as memory:
        try:
            with pf.Fifo.create(memory.buf) as fifo:
                spawn = multiprocessing.get_context("spawn")
                child = spawn.Process(target=produce_by_name, args=(memory.name,))
                child.start()
                consume(fifo, 300)
                child.join(PATIENCE)
        finally:
            memory.unlink()
    assert child.exitcode == 0


@needs_fork
def test_an_end_can_pass_to_another_process_and_back():
    fifo = pf.Fifo.create(mmap.mmap(-1, 640))
    for turn in range(3):
        with forked(lambda: [fifo.put(b"child %d" % n) for n in range(40)]):
            assert [fifo.get(PATIENCE) for _ in range(40)] == [b"child %d" % n for n in range(40)]
        assert fifo.put_many([bytes([turn])] * 40, 0) == len(fifo.get_many(99)) < 16


@pytest.mark.parametrize("handles", ["one", "many"])
def test_threads_that_share_an_end_take_turns(handles):
    buffer = bytearray(2048)
    first = pf.Fifo.create(buffer)
    handle = (lambda: first) if handles == "one" else (lambda: pf.Fifo.attach(buffer))

    def send(fifo, who):
        for number in range(400):
            data = struct.pack("II", who, number) * 9
            if who:
                fifo.put(data, PATIENCE)
            else:
                with fifo.reserve(len(data), PATIENCE) as view:
                    view[:] = data

    consumers = [in_thread(list, handle()) for _ in range(2)]
    for producer in [in_thread(send, handle(), who) for who in range(3)]:
        producer.result(PATIENCE)
    first.shutdown()
    hauls = [consumer.result(PATIENCE) for consumer in consumers]
    expected = [struct.pack("II", who, number) * 9 for who in range(3) for number in range(400)]
    assert sorted(hauls[0] + hauls[1]) == sorted(expected)
    for haul in hauls:
        for who in range(3):
            numbers = [n for w, n in map(struct.Struct("II").unpack_from, haul) if w == who]
            assert numbers == sorted(numbers)


def test_positions_may_wrap_around_64_bits():
    buffer = bytearray(pf.Fifo.nbytes(256))
    pf.Fifo.create(buffer).close()
    for cursor in (WRITE, READ, RELEASED):
        struct.pack_into("Q", buffer, cursor, 2**64 - 256)
    fifo = pf.Fifo.attach(buffer)
    for number in range(40):
        assert fifo.put_many([message(number, 30)] * 3, 0) == 3
        assert fifo.get_many(9) == [message(number, 30)] * 3


@pytest.mark.parametrize("header", [2**64 - 1, 0x4D | 1 << 40, 0x4D | 256 << 8, 0x801, 0x54])
@pytest.mark.parametrize("get", GETS)
def test_a_corrupt_record_is_a_layout_error(header, get):
    buffer = bytearray(pf.Fifo.nbytes(256))
    fifo = pf.Fifo.create(buffer)
    struct.pack_into("Q", buffer, RING, header)
    with pytest.raises(pf.LayoutError):
        get(fifo)


@given(st.randoms(use_true_random=True))
def test_no_garbage_makes_a_fifo_read_or_write_outside_its_room(rng):
    size = pf.Fifo.nbytes(264)
    buffer = bytearray(b"\xa5" * (size + 1024))
    fifo = pf.Fifo.create(buffer, 512, capacity=264)
    buffer[512 + RING : 512 + size] = bytes(264)
    for _ in range(60):
        if rng.random() < 0.2:
            word = rng.choice([8, 16, WRITE, READ, RELEASED, RING + 8 * rng.randrange(33)])
            garbage = [rng.getrandbits(64), 8 * rng.randrange(130), rng.randrange(300) << 8 | 0x4D]
            garbage += [0x57, rng.randrange(300) << 8 | 0x54]
            struct.pack_into("Q", buffer, 512 + word, rng.choice(garbage))
        with contextlib.suppress(pf.Error, TimeoutError, EOFError, BrokenPipeError):
            rng.choice(PUTS)(fifo, bytes(rng.randrange(60)))
        with contextlib.suppress(pf.Error, TimeoutError, EOFError):
            assert b"\xa5" * 4 not in rng.choice(GETS)(fifo)
    assert buffer[:512] == buffer[-512:] == b"\xa5" * 512


@pytest.mark.parametrize("get", [*GETS, lambda fifo: fifo.get_many(1 << 40, 0)])
@pytest.mark.parametrize("first", [[], [0x4D]], ids=["alone", "after a message"])
def test_garbage_that_skips_round_the_ring_for_ever_is_a_layout_error(get, first):
    buffer = bytearray(pf.Fifo.nbytes(256))
    fifo = pf.Fifo.create(buffer)
    struct.pack_into("2Q", buffer, RING, 0x53, 0x57)
    struct.pack_into("2Q", buffer, RING + 128, 0x4D, 0x57)
    struct.pack_into("Q", buffer, READ, 128 * len(first))
    with pytest.raises(pf.LayoutError):
        for _ in range(3):
            get(fifo)


def test_put_many_sends_what_an_iterator_gave_even_if_it_refills_one_buffer():
    def refill(buffer):
        for buffer[0] in range(3):
            yield buffer

    fifo = pf.Fifo()
    fifo.put_many(refill(bytearray(1)))
    assert fifo.get_many(9) == [b"\0", b"\1", b"\2"]


def test_put_many_takes_mixed_buffers_and_sizes():
    fifo = pf.Fifo(4 << 20)
    messages = [np.arange(n, dtype="u1") for n in range(150)] + [bytes(100_000)] * 5
    for batch in (messages, [*messages, bytearray(300_000), b"end"]):
        assert fifo.put_many(batch) == len(batch)
        assert fifo.get_many(999) == list(map(bytes, batch))


def test_an_interrupt_at_any_line_of_get_many_but_the_last_loses_nothing():
    fifo, messages = pf.Fifo(), [b"%d" % n for n in range(100)]
    fifo.put_many(messages)
    outcomes = []
    for lines in itertools.count():
        sys.settrace(interrupt_after(lines))
        try:
            outcomes.append(fifo.get_many(np.int64(999), 0))  # numpy's type takes the Python path
            break
        except KeyboardInterrupt:
            sys.settrace(None)
            outcomes.append(fifo.get_many(999, 0) if fifo.try_put(b"end") else None)
            fifo.put_many(messages)
        finally:
            sys.settrace(None)
    assert len(outcomes) > 100
    assert outcomes[:-2] == [[*messages, b"end"]] * (len(outcomes) - 2)
    assert outcomes[-1] == messages
