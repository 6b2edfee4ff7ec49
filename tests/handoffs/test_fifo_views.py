"""reserve() and borrow(): a view never crashes, and is never overwritten while it can be read."""

import contextlib
import ctypes
import gc
import mmap
import os
import time

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import PATIENCE, forked, in_thread, needs_fork

import pyfence as pf

SURVIVORS = {
    "slice": lambda view: view[:],
    "frombuffer": lambda view: np.frombuffer(view, "u1"),
    "ndarray": lambda view: np.ndarray(len(view), "u1", buffer=view),
    "export": lambda view: pf.ffi.buffer(pf.ffi.from_buffer(view)),
}
each_survivor = pytest.mark.parametrize("survivor", SURVIVORS.values(), ids=SURVIVORS)


def borrowed(fifo, survivor=SURVIVORS["ndarray"]):
    with fifo.borrow(PATIENCE) as view:
        return survivor(view)


def lap(fifo, timeout=PATIENCE):
    """Passes more messages than the ring holds."""
    for _ in range(fifo.capacity // 8):
        fifo.put(b"........", timeout)
        assert fifo.get(0) == b"........"


def test_a_reserved_message_is_published_when_the_block_ends():
    fifo = pf.Fifo()
    with fifo.reserve(5) as view:
        view[:] = b"hello"
        assert fifo.try_get() is None
    assert fifo.try_get() == b"hello"


def test_an_exception_publishes_nothing():
    fifo = pf.Fifo(256)
    with pytest.raises(KeyError), fifo.reserve(5):
        raise KeyError
    assert fifo.try_get() is None
    lap(fifo)


def test_trim_needs_a_reservation_that_is_long_enough():
    fifo = pf.Fifo()
    with pytest.raises(RuntimeError, match="inside a reserve"):
        fifo.trim(1)
    with fifo.reserve(4) as view:
        view[:] = b"abcd"
        with pytest.raises(ValueError, match="only 4 are reserved"):
            fifo.trim(1 << 70)
        fifo.trim(2)
    assert fifo.get(0) == b"ab"


def test_another_handle_on_the_same_memory_can_trim():
    memory = bytearray(pf.Fifo.nbytes(256))
    fifo, twin, stranger = pf.Fifo.create(memory), pf.Fifo.attach(memory), pf.Fifo(256)
    with fifo.reserve(4) as view:
        view[:] = b"abcd"
        twin.trim(2)
        with pytest.raises(RuntimeError, match="nothing to trim"):
            stranger.trim(1)
    assert fifo.get(0) == b"ab"


@pytest.mark.parametrize(
    ("nbytes", "error"), [(65, pf.MessageTooLarge), (-1, ValueError), (1.0, TypeError)]
)
def test_reserve_refuses_a_bad_size_at_once(nbytes, error):
    with pytest.raises(error):
        pf.Fifo(256).reserve(nbytes)


def test_sending_inside_ones_own_reservation_is_refused():
    fifo = pf.Fifo()
    with fifo.reserve(0):
        for send in (fifo.put, fifo.try_put, lambda _: fifo.reserve(1).__enter__()):
            with pytest.raises(RuntimeError, match="leave its block"):
                send(b"x")
    assert fifo.get_many(9) == [b""]


def test_a_reservation_that_is_dropped_unfinished_is_cancelled():
    fifo = pf.Fifo(256)
    assert len(fifo.reserve(8).__enter__()) == 8
    lap(fifo)


def test_shutdown_inside_a_reservation_is_reported():
    fifo = pf.Fifo()
    with pytest.raises(BrokenPipeError), fifo.reserve(1):
        fifo.shutdown()


def test_close_inside_a_reservation_keeps_the_view_valid_and_sends_nothing():
    memory = mmap.mmap(-1, 1024)
    fifo = pf.Fifo.create(memory)
    with pytest.raises(ValueError, match="not sent"), fifo.reserve(1) as view:
        fifo.close()
        view[0] = 1
    with pf.Fifo.attach(memory) as again:
        assert again.try_get() is None
    memory.close()


def test_a_borrowed_view_is_read_only_aligned_and_released_with_the_block():
    fifo = pf.Fifo()
    fifo.put_many([b"a", b"bcd"])
    fifo.get()
    with fifo.borrow() as view:
        assert (view.readonly, view.tobytes()) == (True, b"bcd")
        assert np.frombuffer(view, "u1").ctypes.data % 8 == 0
    with pytest.raises(ValueError, match="released"):
        view[0]


def test_borrow_consumes_however_the_block_ends():
    fifo = pf.Fifo(256)
    fifo.put(b"poison")
    with pytest.raises(KeyError), fifo.borrow():
        raise KeyError
    lap(fifo)


def test_a_borrowed_view_can_be_forwarded_and_blocks_can_nest():
    fifo = pf.Fifo()
    fifo.put_many([b"1", b"2"])
    with fifo.borrow() as first, fifo.borrow() as second:
        fifo.put_many([second, first])
    assert fifo.get_many(9) == [b"2", b"1"]


@each_survivor
def test_what_outlives_a_borrow_is_never_overwritten(survivor):
    fifo = pf.Fifo(256)
    fifo.put(b"precious")
    kept = borrowed(fifo, survivor)
    with pytest.raises(BufferError, match="still pins its slot"):
        lap(fifo, 0.01)
    assert not fifo.try_put(b"........")
    assert bytes(kept) == b"precious"
    del kept
    lap(fifo)


@pytest.mark.parametrize("ending", ["whole", "trimmed", "abandoned"])
def test_what_outlives_a_reservation_alters_no_other_message(ending):
    fifo = pf.Fifo(256)
    with contextlib.suppress(KeyError), fifo.reserve(40) as view:
        kept = (ctypes.c_char * 40).from_buffer(view)
        kept.raw = b"m" * 40
        if ending == "abandoned":
            raise KeyError
        fifo.trim(3 if ending == "trimmed" else 40)
    fifo.put(b"next")
    kept.raw = b"M" * 40
    first = {"whole": [b"M" * 40], "trimmed": [b"MMM"], "abandoned": []}[ending]
    assert fifo.get_many(9) == [*first, b"next"]
    with pytest.raises(BufferError):
        lap(fifo, 0.01)
    assert kept.raw == b"M" * 40
    del kept, view
    lap(fifo)


def test_the_usual_loop_with_the_last_array_still_bound_never_stalls():
    fifo = pf.Fifo(256)
    sizes = [64, 64, 1, 57, 64, 0, 33, 64, 8, 64] * 20

    def produce():
        for size in sizes:
            with fifo.reserve(size, PATIENCE) as view:
                array = np.ndarray(size, "u1", buffer=view)
                array[:] = size

    producer = in_thread(produce)
    for size in sizes:
        with fifo.borrow(PATIENCE) as view:
            array = np.ndarray(len(view), "u1", buffer=view)
        assert array.tolist() == [size] * size
    producer.result(PATIENCE)


@needs_fork
def test_a_consumer_whose_pin_has_stalled_the_producer_gets_an_error():
    fifo = pf.Fifo.create(mmap.mmap(-1, 640))
    with forked(fifo.put_many, [b"%d" % n for n in range(50)]):
        kept, got = borrowed(fifo), [b"0"]
        with pytest.raises(BufferError):
            while True:
                got.append(fifo.get(PATIENCE))
        assert bytes(kept) == b"0"
        del kept
        got += [fifo.get(PATIENCE) for _ in range(50 - len(got))]
    assert got == [b"%d" % n for n in range(50)]


def test_another_threads_pin_is_waited_for():
    fifo = pf.Fifo(256)
    fifo.put(b"precious")
    kept = borrowed(fifo)
    other = in_thread(lap, fifo)
    time.sleep(0.05)
    assert not other.done()
    del kept
    other.result(PATIENCE)


def test_a_pin_that_is_only_garbage_does_not_raise():
    fifo = pf.Fifo(256)
    fifo.put(b"x")
    cycle = [borrowed(fifo)]
    cycle.append(cycle)
    del cycle
    lap(fifo)


@each_survivor
def test_what_outlives_close_stays_valid(survivor):
    memory = mmap.mmap(-1, 640)
    with pf.Fifo.create(memory) as fifo:
        fifo.put(b"precious")
        kept = borrowed(fifo, survivor)
    with pytest.raises(BufferError):
        memory.close()
    with pf.Fifo.attach(memory) as again, pytest.raises(BufferError):
        lap(again, 0.01)
    assert bytes(kept) == b"precious"
    del kept
    memory.close()


@needs_fork
def test_a_forked_child_that_drops_its_copy_frees_nothing_of_the_parents():
    fifo = pf.Fifo.create(mmap.mmap(-1, 640))
    fifo.put(b"precious")
    kept = [borrowed(fifo)]

    def drop_and_flood():
        kept.clear()
        while fifo.try_put(b"........"):
            pass

    for _ in range(2):
        with forked(drop_and_flood):
            pass
        while fifo.try_get():
            pass
    assert bytes(kept[0]) == b"precious"


@needs_fork
def test_a_child_forked_inside_a_reservation_does_not_publish_it():
    fifo, child = pf.Fifo.create(mmap.mmap(-1, 640)), None
    try:
        with fifo.reserve(1) as view:
            if child := os.fork():
                os.waitpid(child, 0)
                assert fifo.try_get() is None
                view[0] = 7
    finally:
        if child == 0:
            os._exit(0)
    assert fifo.get_many(9) == [b"\7"]


@given(
    st.lists(st.tuples(st.sampled_from(["send", "take", "drop"]), st.integers(0, 64)), min_size=30)
)
def test_pins_dropped_in_any_order_keep_their_bytes(steps):
    fifo, kept = pf.Fifo(512), []
    for number, (step, size) in enumerate(steps):
        with contextlib.suppress(TimeoutError, BufferError):
            if step == "send":
                with fifo.reserve(size, 0) as view:
                    view[:] = bytes([number % 256]) * size
                    kept.append((view[:], bytes(view)))
            elif step == "take":
                with fifo.borrow(0) as view:
                    kept.append((view[:], bytes(view)))
            elif kept:
                del kept[size % len(kept)]
        assert all(now == then for now, then in kept)
    kept.clear()
    while fifo.try_get() is not None:
        pass
    lap(fifo)


@needs_fork
def test_a_consumer_that_dies_with_a_pin_leaves_the_ring_usable():
    fifo = pf.Fifo.create(mmap.mmap(-1, pf.Fifo.nbytes(256)))
    fifo.put_many([b"m"] * 99, 0)

    def drain_and_die():
        kept = borrowed(fifo)
        fifo.get_many(99)
        os._exit(len(kept) - 1)

    with forked(drain_and_die):
        pass
    assert fifo.try_get() is None
    lap(fifo)


def test_create_refuses_to_overwrite_a_live_view():
    buffer = bytearray(1024)
    fifo = pf.Fifo.create(buffer)
    fifo.put(b"precious")
    kept = borrowed(fifo)
    with pytest.raises(BufferError, match="still alive"):
        pf.Fifo.create(buffer)
    del kept
    lap(pf.Fifo.create(buffer))


def test_an_array_handed_to_a_worker_is_waited_for():
    fifo = pf.Fifo(256)
    fifo.put(b"work")
    job = [borrowed(fifo)]
    worker = in_thread(lambda: (time.sleep(0.05), job.clear()))
    lap(fifo)
    worker.result(PATIENCE)
    assert job == []


def test_a_finaliser_in_the_same_cycle_can_still_read_a_view():
    seen = []

    class Reader:
        def __del__(self):
            seen.append(bytes(self.kept))

    with pf.Fifo.create(mmap.mmap(-1, 1024)) as fifo:
        fifo.put(b"precious")
        kept = borrowed(fifo, SURVIVORS["slice"])
    reader = Reader()
    reader.kept, reader.cycle = kept, reader
    del kept, reader, fifo
    gc.collect()
    assert seen == [b"precious"]


def test_a_block_may_be_entered_in_one_thread_and_left_in_another():
    fifo = pf.Fifo(256)
    for block in fifo.reserve(2), fifo.borrow(0):
        view = in_thread(block.__enter__).result(PATIENCE)
        if not view.readonly:
            view[:] = b"hi"
            with pytest.raises(RuntimeError, match="nothing to trim"):
                fifo.trim(1)
        assert view == b"hi"
        block.__exit__(None, None, None)
    lap(fifo)


def test_a_pin_that_is_old_garbage_does_not_raise():
    fifo = pf.Fifo(256)
    fifo.put(b"x")
    cycle = [borrowed(fifo)]
    cycle.append(cycle)
    gc.collect()
    del cycle
    lap(fifo)


@needs_fork
def test_a_view_that_a_child_inherits_outlives_close_there():
    memory = mmap.mmap(-1, 640)
    fifo = pf.Fifo.create(memory)
    fifo.put(b"precious")
    kept = [borrowed(fifo)]

    def close_all():
        fifo.close()
        with pytest.raises(BufferError):
            memory.close()
        assert bytes(kept.pop()) == b"precious"
        memory.close()

    with forked(close_all):
        pass
