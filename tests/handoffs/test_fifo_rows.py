import array
import contextlib
import itertools
import mmap
import signal
import sys
import threading

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra import numpy as arrays
from support import PATIENCE, forked, in_thread, interrupt_after, needs_fork

import pyfence as pf

DTYPES = ["u1", ">i2", "f8", "c16", "?", "S5", "U3", "M8[s]", "u1,f4", "m8[s],u1"]
GARBAGE = [0, 1, 8, 632, 640, 1024, 0x57, 0x53, 0x854, 0x84D, 0x27000 | 0x4D, 2**64 - 8]


def numbered(count, width=8):
    return np.arange(count * width, dtype=np.uint64).reshape(count, width)


@st.composite
def views(draw):
    """Slices, reversals and transpositions of arrays with random bytes."""
    shape = draw(arrays.array_shapes(max_dims=4, min_side=0, max_side=5))
    dtype = np.dtype(draw(st.sampled_from(DTYPES)))
    memory = bytearray(draw(st.randoms()).randbytes(int(np.prod(shape)) * dtype.itemsize))
    whole = np.frombuffer(memory, dtype).reshape(shape)
    steps = tuple(slice(None, None, draw(st.sampled_from([1, 1, 2, -1]))) for _ in shape)
    return memory, whole[steps].transpose(draw(st.permutations(range(len(shape)))))


def bytes_of_rows(view):
    raw = view.view(f"V{view.itemsize}")
    return [raw[i : i + 1].tobytes() for i in range(len(view))]


@given(views())
def test_each_row_is_sent_as_the_bytes_that_numpy_gives(drawn):
    _, view = drawn
    fifo = pf.Fifo()
    assert fifo.put_rows(view) == len(view)
    fifo.shutdown()
    assert list(fifo) == bytes_of_rows(view)


@given(views())
def test_filling_rows_writes_what_numpy_would_and_nothing_else(drawn):
    memory, view = drawn
    before, raw = bytes(memory), view.view(f"V{view.itemsize}")
    messages = [bytes(255 - byte for byte in row) for row in bytes_of_rows(view)][:3]
    for i, message in enumerate(messages):
        raw[i : i + 1] = np.frombuffer(message, raw.dtype).reshape(raw[i : i + 1].shape)
    wanted, memory[:] = bytes(memory), before
    fifo = pf.Fifo()
    fifo.put_many(messages)
    assert fifo.get_rows(view, 0) == len(messages)
    assert (memory, fifo.try_get()) == (wanted, None)


def test_buffers_that_are_not_arrays_have_rows_too():
    fifo, out = pf.Fifo(), array.array("H", [0] * 4)
    assert fifo.put_rows(memoryview(b"aabbccdd").cast("H")[::-2]) == 2
    assert (fifo.put_rows(b"xy"), fifo.get_rows(out)) == (2, 2)
    assert (out.tobytes(), fifo.get_many(9)) == (b"ddbb\0\0\0\0", [b"x", b"y"])


def test_a_message_of_another_length_ends_the_rows_and_stays():
    fifo, out = pf.Fifo(), np.zeros((5, 2), "u1")
    for other in b"", b"long":
        fifo.put_many([b"ab", b"cd", other, b"ef"])
        assert fifo.get_rows(out) == 2
        with pytest.raises(ValueError, match=f"has {len(other)} bytes and a row of out has 2"):
            fifo.get_rows(out)
        assert (out.tobytes(), fifo.get_many(9)) == (b"abcd" + bytes(6), [other, b"ef"])


def test_rows_pass_over_abandoned_and_trimmed_reservations():
    fifo, out, kept = pf.Fifo(), np.zeros((5, 2), "u1"), []
    for message in b"ab", b"cd":
        with pytest.raises(KeyError), fifo.reserve(2) as view:
            kept.append(view[:1])
            raise KeyError
        with fifo.reserve(16) as view:
            kept.append(view[:1])
            view[:2] = message
            fifo.trim(2)
        fifo.put(b"..")
    assert (fifo.get_rows(out), out[:4].tobytes(), fifo.try_get()) == (4, b"ab..cd..", None)


@given(st.integers(0, 40), st.lists(st.tuples(st.integers(0, 99), st.integers(0, 80)), min_size=1))
def test_a_small_ring_gives_every_row_that_is_there_in_order(width, steps):
    fifo, waiting, sent = pf.Fifo(1000), [], 0
    rows = np.random.default_rng(0).integers(0, 256, (200, width), "u1")
    for offered, room in steps:
        with contextlib.suppress(TimeoutError):
            sent = fifo.put_rows(part := rows[sent : sent + offered], 0)
            waiting += bytes_of_rows(part[:sent])
        if waiting:
            out = np.zeros((room, width), "u1")
            count = fifo.get_rows(out, 0)
            assert bytes_of_rows(out[:count]) == waiting[:room]
            del waiting[:count]


@pytest.mark.parametrize("width", [0, 1, 9, 64, 100, 2715, 4080, 4081])
def test_rows_leave_in_the_ring_what_single_puts_do(width):
    rows = np.random.default_rng(width).integers(1, 256, (40_000 // (width + 16), width), "u1")
    memories = bytearray(1 << 16), bytearray(1 << 16)
    with pf.Fifo.create(memories[0]) as by_rows, pf.Fifo.create(memories[1]) as singly:
        by_rows.put_rows(rows)
        for row in rows:
            singly.put(row)
    assert memories[0] == memories[1]


@given(st.lists(st.tuples(st.integers(0, 127), st.sampled_from(GARBAGE)), min_size=1, max_size=6))
def test_garbage_in_the_fifo_reaches_nothing_outside_it_or_the_rows(writes):
    memory, out = np.zeros(256, np.uint64), np.zeros((60, 1), np.uint64)
    fifo = pf.Fifo.create(memory[:128])
    fifo.put_rows(numbered(20, 1))
    for word, value in writes:
        memory[word] = value
    for call, rows in 3 * [(fifo.get_rows, out[:50]), (fifo.put_rows, numbered(50, 1))]:
        with contextlib.suppress(pf.Error, TimeoutError, ValueError, EOFError, BrokenPipeError):
            assert 0 < call(rows, 0) <= 50
    assert not memory[128:].any() and not out[50:].any()


@pytest.mark.parametrize(
    ("bad", "error", "words"),
    [
        (np.zeros((2, 2), object), TypeError, "Python objects"),
        (np.zeros(2, "M8[s],O"), TypeError, "Python objects"),
        (np.zeros((), "u1"), ValueError, "no axes"),
        ([b"a"], TypeError, "not a buffer"),
    ],
)
def test_what_has_no_rows_of_bytes_is_refused(bad, error, words):
    fifo = pf.Fifo()
    fifo.put(b"m")
    for call in fifo.put_rows, fifo.get_rows:
        with pytest.raises(error, match=words):
            call(bad)
    assert fifo.get_many(9) == [b"m"]


def test_out_must_be_writable_and_not_overlap_itself():
    fifo = pf.Fifo()
    fifo.put(b"m")
    with pytest.raises(TypeError, match="read-only"):
        fifo.get_rows(b"x")
    for shape, strides in [
        ((3,), (0,)),
        ((2, 2, 2), (50, 1, 1)),  # within each row
        ((2, 2), (0, 50)),  # between rows
        ((2, 2, 2), (1, 50, 1)),
    ]:
        with pytest.raises(ValueError, match="overlap"):
            fifo.get_rows(np.lib.stride_tricks.as_strided(np.zeros(99, "u1"), shape, strides))
    assert fifo.get() == b"m"


def test_too_long_a_row_is_refused_before_any_is_sent():
    fifo = pf.Fifo(256)
    with pytest.raises(pf.MessageTooLarge) as caught:
        fifo.put_rows(np.zeros((2, 65), "u1"))
    assert (caught.value.sent, fifo.try_get()) == (0, None)
    assert fifo.put_rows(np.zeros((0, 65), "u1")) == 0


@pytest.mark.parametrize("step", [1, 2])
def test_a_timeout_gives_the_number_sent_and_raises_only_for_none(step):
    fifo, rows = pf.Fifo(1024), numbered(100)[:, ::step]
    sent = fifo.put_rows(rows, 0.01)
    with pytest.raises(TimeoutError) as caught:
        fifo.put_rows(rows, 0)
    assert (0 < sent < 100, caught.value.sent) == (True, 0)
    assert fifo.get_many(100) == bytes_of_rows(rows[:sent])


def test_shutdown_and_close_end_both_calls():
    fifo, rows = pf.Fifo(1024), numbered(100)
    sender = in_thread(fifo.put_rows, rows)
    got = [fifo.get(PATIENCE)]
    fifo.shutdown()
    with pytest.raises(BrokenPipeError) as caught:
        sender.result(PATIENCE)
    assert got + list(fifo) == bytes_of_rows(rows[: caught.value.sent])
    with pytest.raises(EOFError):
        fifo.get_rows(rows)
    fifo.close()
    for call in fifo.put_rows, fifo.get_rows:
        for given_rows in rows, rows[:0]:
            with pytest.raises(ValueError, match="closed"):
                call(given_rows)


def test_the_array_is_let_go_even_by_a_call_that_raises():
    fifo = pf.Fifo(256)
    with mmap.mmap(-1, 4096) as memory:
        with pytest.raises(TimeoutError) as first:
            fifo.get_rows(memory, 0)
        fifo.shutdown()
        with pytest.raises(BrokenPipeError) as second:
            fifo.put_rows(memory)
    assert first.traceback and second.traceback and memory.closed


@needs_fork
@pytest.mark.parametrize(("count", "width", "step"), [(30_000, 8, 1), (3000, 6, 2), (40, 2000, 1)])
def test_rows_cross_between_processes_in_order(count, width, step):
    fifo = pf.Fifo.create(mmap.mmap(-1, 70_000))
    rows = numbered(count, width)[:, ::step]
    out, done = np.zeros_like(rows, order="F" if step > 1 else "C"), 0
    with forked(lambda: fifo.put_rows(rows, PATIENCE)):
        while done < count:
            done += fifo.get_rows(out[done:], PATIENCE)
    assert (out == rows).all()


def test_threads_that_share_the_consuming_end_get_each_row_once():
    fifo, rows = pf.Fifo(1 << 16), numbered(20_000)

    def drain():
        out, firsts = np.empty((5000, 8), np.uint64), []
        with pytest.raises(EOFError):
            while True:
                firsts += out[: fifo.get_rows(out, PATIENCE), 0].tolist()
        return firsts

    consumers = [in_thread(drain) for _ in range(3)]
    fifo.put_rows(rows, PATIENCE)
    fifo.shutdown()
    assert sorted(n for each in consumers for n in each.result(PATIENCE)) == rows[:, 0].tolist()


def test_an_interrupt_at_any_line_of_get_rows_but_the_last_loses_nothing():
    fifo, rows, left = pf.Fifo(), numbered(3), []
    out = np.zeros((3, 8), np.uint64, order="F")  # which takes the Python path
    for lines in itertools.count():
        fifo.put_rows(rows)
        sys.settrace(interrupt_after(lines))
        try:
            assert fifo.get_rows(out) == 3
            break
        except KeyboardInterrupt:
            sys.settrace(None)
            left.append(len(list(iter(fifo.try_get, None))))
        finally:
            sys.settrace(None)
    assert len(left) > 20 and set(left[:-1]) == {3}


@pytest.mark.skipif(sys.platform == "win32", reason="needs pthread_kill")
@pytest.mark.parametrize("rows", [np.broadcast_to(np.uint8(7), 1 << 40), np.zeros(1 << 26, "u1")])
def test_ctrl_c_ends_a_long_put_and_tells_how_many_went(rows):
    fifo, counts = pf.Fifo(1 << 16), []

    def drain():
        out = np.empty(4096, "u1")
        with pytest.raises(EOFError):
            while True:
                counts.append(fifo.get_rows(out, PATIENCE))
                if len(counts) == 3:
                    signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)

    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        consumer = in_thread(drain)
        with pytest.raises(KeyboardInterrupt) as caught:
            fifo.put_rows(rows)
    finally:
        signal.signal(signal.SIGINT, before)
    fifo.shutdown()
    consumer.result(PATIENCE)
    assert sum(counts) == caught.value.sent > 0
