"""Signal and put_signal. test_waits.py and test_buffers.py have what they share with the others."""

import contextlib
import mmap
import operator
import time

import numpy as np
import pytest
from support import PATIENCE, forked, in_thread, needs_fork

import pyfence as pf

MOST = 2**64 - 1
COMPARISONS = {
    "==": operator.eq,
    "!=": operator.ne,
    ">": operator.gt,
    ">=": operator.ge,
    "<": operator.lt,
    "<=": operator.le,
}


@pytest.fixture(params=["at once", "through an engine"])
def put(request):
    """put_signal, and the engine's form of it followed by a wait: they keep the same rules."""
    if request.param == "at once":
        yield pf.put_signal
        return
    with pf.CopyEngine() as engine:
        yield lambda *given, **named: (engine.put_signal(*given, **named), engine.wait_all())


def shared():
    return pf.Signal.create(mmap.mmap(-1, pf.Signal.nbytes()))


def test_a_signal_starts_at_zero_whatever_the_memory_held():
    assert pf.Signal.create(bytearray(b"x" * 128)).load() == 0


def test_set_replaces_and_add_wraps():
    signal = pf.Signal()
    signal.set(7)
    signal.set(MOST)
    assert signal.load() == MOST
    signal.add(3)
    assert signal.load() == 2
    signal.add(-1)
    assert signal.load() == 1


def test_the_address_is_that_of_the_value():
    signal = pf.Signal()
    pf.AtomicU64.from_address(signal.address, signal).store(9)
    assert signal.load() == 9


def test_a_polling_signal_notices_a_store_that_wakes_nobody():
    signal = pf.Signal(sleep=False)
    waiter = in_thread(signal.wait_until, "==", 4)
    time.sleep(0.005)
    pf.AtomicU64.from_address(signal.address, signal).store(4)
    assert waiter.result(PATIENCE) == 4


def test_a_signal_has_no_truth_value():
    with pytest.raises(TypeError, match="load"):
        bool(pf.Signal())


@pytest.mark.parametrize("comparison", COMPARISONS)
def test_comparisons_are_unsigned_and_64_bits_wide(comparison):
    signal = pf.Signal()
    values = [0, 1, 2**32, 2**32 + 1, 2**63 - 1, 2**63, MOST]
    for held in values:
        signal.set(held)
        for value in values:
            if COMPARISONS[comparison](held, value):
                assert signal.wait_until(comparison, value, 0) == held
            else:
                with pytest.raises(TimeoutError, match=f"now {held}"):
                    signal.wait_until(comparison, value, 0)


def test_each_sleeper_wakes_for_its_own_condition():
    signal = pf.Signal()
    signal.set(5)
    conditions = [("==", 9), ("!=", 5), (">", 5), (">=", 6), ("<", 5), ("<=", 4)]
    waiters = [in_thread(signal.wait_until, *condition) for condition in conditions]
    time.sleep(0.01)
    signal.set(9)
    assert [waiter.result(PATIENCE) for waiter in waiters[:4]] == [9] * 4
    assert not any(waiter.done() for waiter in waiters[4:])
    signal.set(2)
    assert [waiter.result(PATIENCE) for waiter in waiters[4:]] == [2] * 2


@pytest.mark.parametrize("comparison", ["=", "=>", "", ">=\0", ">\0", "≥", "\ud800", b">=", 3])
def test_an_unknown_comparison_is_refused_with_the_choices(comparison):
    with pytest.raises(ValueError if isinstance(comparison, str) else TypeError, match="'<='"):
        pf.Signal().wait_until(comparison, 0, 0)


@pytest.mark.parametrize("value", [-1, 2**64, 1.0, None])
def test_a_value_that_does_not_fit_is_refused(value):
    signal = pf.Signal()
    for call in (signal.set, lambda value: signal.wait_until(">=", value, 0)):
        with pytest.raises(OverflowError if isinstance(value, int) else TypeError):
            call(value)
    assert signal.load() == 0


def test_a_put_sets_by_default_and_adds_on_request(put):
    signal, dest = pf.Signal(), bytearray(2)
    put(dest, b"ab", signal, 5)
    put(dest, b"cd", signal, 7)
    assert (dest, signal.load()) == (b"cd", 7)
    put(dest, b"ef", signal, 3, op="".join(["a", "dd"]))
    put(dest, b"gh", signal, 1, "add")
    assert (dest, signal.load()) == (b"gh", 11)


def test_a_put_of_any_size_writes_its_bytes_and_no_others(put):
    signal = pf.Signal()
    for size in [*range(131), 2047, 2048, 300_000]:
        data = np.random.default_rng(size).bytes(size)
        memory = bytearray(b"<" * 3 + b"." * size + b">" * 70)
        put(memoryview(memory)[3:-70], data, signal, size)
        assert (memory, signal.load()) == (b"<" * 3 + data + b">" * 70, size)


def test_a_put_takes_arrays_as_their_bytes(put):
    src, dest = np.arange(6.0).reshape(2, 3), bytearray(48)
    put(dest, src, pf.Signal(), 1)
    assert dest == src.tobytes()


@pytest.mark.parametrize(
    ("dest", "src", "words"),
    [
        (slice(0, 8), slice(16, 23), "dest has 8 bytes.*src has 7"),
        (slice(0, 8), slice(16, 25), "dest has 8 bytes.*src has 9"),
        (slice(0, 8), slice(0, 8), "overlap"),
        (slice(0, 8), slice(7, 15), "overlap"),
        (slice(7, 15), slice(0, 8), "overlap"),
        (slice(121, 129), slice(0, 8), "signal lies inside dest"),
        (slice(136, 144), slice(0, 8), "signal lies inside dest"),
        (slice(255, 263), slice(0, 8), "signal lies inside dest"),
        (slice(0, 300), slice(300, 600), "signal lies inside dest"),
    ],
)
def test_a_bad_put_is_refused_before_anything_is_written(put, dest, src, words):
    memory = bytearray(np.random.default_rng(0).bytes(600))
    signal, view = pf.Signal.create(memory, 128), memoryview(memory)
    before = bytes(memory)
    with pytest.raises(ValueError, match=words):
        put(view[dest], view[src], signal, 1)
    assert memory == before


def test_dest_may_touch_src_and_the_signal(put):
    memory = bytearray(b"a" * 8 + b"b" * 8 + bytes(128) + b"c" * 8)
    signal, view = pf.Signal.create(memory, 16), memoryview(memory)
    put(view[8:16], view[:8], signal, 1)
    put(view[144:], view[8:16], signal, 2)
    assert (memory[8:16], memory[144:], signal.load()) == (b"a" * 8, b"a" * 8, 2)


@pytest.mark.parametrize(
    ("wrong", "error", "words"),
    [
        ({"dest": b"12"}, TypeError, "dest is read-only"),
        ({"src": "ab"}, TypeError, "encode it"),
        ({"src": np.array([None])}, TypeError, "Python objects"),
        ({"signal": pf.AtomicU64()}, TypeError, "pass a pyfence.Signal"),
        ({"value": -1}, OverflowError, "out of range"),
        ({"value": 2**64}, OverflowError, "out of range"),
        ({"op": "or"}, ValueError, "'set', 'add'"),
    ],
)
def test_a_bad_argument_is_named_and_nothing_is_written(put, wrong, error, words):
    dest, signal = bytearray(2), pf.Signal()
    arguments = {"dest": dest, "src": b"ab", "signal": signal, "value": 1, "op": "set"} | wrong
    with pytest.raises(error, match=words):
        put(*arguments.values())
    assert (dest, signal.load()) == (bytes(2), 0)


def test_a_put_to_a_closed_or_overwritten_signal_writes_nothing(put):
    memory, dest = bytearray(128), bytearray(2)
    signal = pf.Signal.create(memory)
    memory[:8] = b"garbage!"
    with pytest.raises(pf.LayoutError):
        put(dest, b"ab", signal, 1)
    signal.close()
    with pytest.raises(ValueError, match="Signal is closed"):
        put(dest, b"ab", signal, 1)
    assert dest == bytes(2)


def test_the_blocking_put_refuses_gaps_and_transposed_views():
    plain, square = np.zeros((2, 2)), np.zeros((2, 2))
    for strided in (square.T, np.zeros((2, 4))[:, ::2]):
        for dest, src, name in [(strided, plain, "dest"), (plain, strided, "src")]:
            with pytest.raises(ValueError, match=f"{name} is not contiguous.*CopyEngine"):
                pf.put_signal(dest, src, pf.Signal(), 1)


@needs_fork
@pytest.mark.parametrize(
    ("size", "rounds"),
    [(64, 500), (1 << 20, 30), pytest.param(96 << 20, 6, marks=pytest.mark.slow)],
)
@pytest.mark.parametrize("engine", [False, True], ids=["at once", "through an engine"])
def test_whoever_sees_the_signal_sees_the_data(size, rounds, engine):
    def write():
        put = pf.CopyEngine().put_signal if engine else pf.put_signal
        for generation in range(1, rounds + 1):
            data = np.full_like(words, generation)
            read.wait_until(">=", generation - 1, PATIENCE)
            put(words, data, written, generation)

    words, written, read = np.frombuffer(mmap.mmap(-1, size), np.uint64), shared(), shared()
    with forked(write):
        for generation in range(1, rounds + 1):
            assert written.wait_until(">=", generation, PATIENCE) == generation
            assert words[-1] == generation  # written last, so looked at first
            assert (words == generation).all()
            read.set(generation)


@needs_fork
def test_many_writers_add_to_one_signal():
    def write(rank):
        for slot in range(rank, len(slots), 4):
            pf.put_signal(slots[slot], np.full(8, slot), signal, 1, "add")

    slots = np.frombuffer(mmap.mmap(-1, 64 * 2000), np.int64).reshape(-1, 8)
    signal = shared()
    with contextlib.ExitStack() as writers:
        for rank in range(4):
            writers.enter_context(forked(write, rank))
        assert signal.wait_until("==", len(slots), PATIENCE) == len(slots)
        assert (slots.T == np.arange(len(slots))).all()
