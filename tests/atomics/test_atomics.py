import copy
import math
import mmap
import operator
import pickle
import struct
import threading
import weakref

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import PATIENCE, forked, in_thread, needs_fork

import pyfence as pf

INTEGERS = {
    pf.AtomicU8: "B",
    pf.AtomicU16: "H",
    pf.AtomicU32: "I",
    pf.AtomicU64: "Q",
    pf.AtomicI8: "b",
    pf.AtomicI16: "h",
    pf.AtomicI32: "i",
    pf.AtomicI64: "q",
}
FLOATS = {pf.AtomicF32: "f", pf.AtomicF64: "d"}
FORMATS = INTEGERS | FLOATS
WIDE = [cls for cls in FORMATS if cls.nbytes() >= 4]
ARITHMETIC = {
    "exchange": lambda old, value: value,
    "fetch_add": operator.add,
    "fetch_sub": operator.sub,
    "fetch_min": lambda old, value: value if value < old or old != old else old,
    "fetch_max": lambda old, value: value if value > old or old != old else old,
}
BITWISE = {"fetch_and": operator.and_, "fetch_or": operator.or_, "fetch_xor": operator.xor}


def limits(cls):
    info = np.iinfo(INTEGERS[cls])
    return int(info.min), int(info.max)


def values(cls):
    if cls in FLOATS:
        return st.floats(width=8 * cls.nbytes(), allow_nan=False) | st.just(math.nan)
    low, high = limits(cls)
    return st.integers(low, high) | st.sampled_from([low, high, 0, 1])


def narrowed(cls, value):
    """What the type makes of an exact result."""
    if cls in FLOATS:
        with np.errstate(over="ignore"):
            return float(np.array(value).astype(FLOATS[cls]))
    low, high = limits(cls)
    return (value - low) % (high - low + 1) + low


def same(a, b):
    return type(a) is type(b) and repr(a) == repr(b)


@pytest.mark.parametrize("cls", FORMATS)
@pytest.mark.parametrize("indexed", [False, True], ids=["word", "array"])
@given(data=st.data())
def test_operations_match_plain_python_and_leave_the_neighbours_alone(cls, indexed, data):
    size, code = cls.nbytes(), FORMATS[cls]
    buffer = bytearray(b"\xa5" * 3 * size)
    atomic = (
        pf.AtomicArray(memoryview(buffer).cast(code)) if indexed else cls.from_buffer(buffer, size)
    )
    at = (1,) if indexed else ()
    updates = ARITHMETIC | (BITWISE if cls in INTEGERS else {})
    step = st.tuples(st.sampled_from([*updates, "swap"]), values(cls), st.sampled_from([*pf.Order]))
    model = data.draw(values(cls))
    atomic.store(*at, model)
    for name, value, order in data.draw(st.lists(step, max_size=8)):
        if name == "swap":
            expected = data.draw(st.sampled_from([atomic.load(*at), value]))
            swapped, seen = atomic.compare_exchange(*at, expected, value, order)
            assert swapped is (struct.pack(code, expected) == struct.pack(code, seen))
            new = value if swapped else model
        else:
            seen = getattr(atomic, name)(*at, value, order)
            new = narrowed(cls, updates[name](model, value))
        assert same(seen, model)
        model = new
        assert same(atomic.load(*at), model)
        assert same(struct.unpack_from(code, buffer, size)[0], model)
        assert buffer[:size] == buffer[-size:] == b"\xa5" * size


@pytest.mark.parametrize("cls", FORMATS)
def test_own_storage_starts_at_the_value_given(cls):
    assert (cls().load(), cls(7).load(), cls(value=3).load()) == (0, 7, 3)
    assert cls().address % cls.nbytes() == 0


@pytest.mark.parametrize("cls", INTEGERS)
def test_a_value_out_of_range_is_refused_and_changes_nothing(cls):
    low, high = limits(cls)
    word = cls(5)
    calls = [cls, word.store, word.exchange, word.fetch_min, word.fetch_max]
    calls += [lambda v: word.compare_exchange(5, v), lambda v: word.compare_exchange(v, 6)]
    for call in calls:
        for value in (low - 1, high + 1, 10**5000):
            with pytest.raises(OverflowError, match=f"{low} to {high}"):
                call(value)
    assert word.load() == 5


@pytest.mark.parametrize("cls", INTEGERS)
def test_an_addend_or_mask_may_have_either_sign(cls):
    span = 1 << 8 * cls.nbytes()
    word = cls(7)
    assert [word.fetch_add(-1), word.fetch_and(~2), word.fetch_add(span - 1)] == [7, 6, 4]
    assert [word.fetch_sub(-2), word.fetch_xor(-span), word.load()] == [3, 5, 5]
    for value in (span, -span - 1):
        with pytest.raises(OverflowError):
            word.fetch_add(value)


def test_a_float_too_large_for_32_bits_is_refused_but_infinity_is_not():
    word = pf.AtomicF32(3.4028235e38)
    with pytest.raises(OverflowError, match="64-bit"):
        word.store(3.5e38)
    assert word.exchange(math.inf) == float(np.finfo("f").max)
    assert word.load() == math.inf


def test_floats_compare_by_their_bits():
    word = pf.AtomicF64(0.0)
    assert word.compare_exchange(-0.0, 1.0) == (False, 0.0)
    word.store(math.nan)
    assert word.compare_exchange(math.nan, 2.0)[0]


def test_floats_have_no_bitwise_operations():
    with pytest.raises(TypeError, match="needs an integer type"):
        pf.AtomicF64().fetch_or(1.0)


@pytest.mark.parametrize("value", [1.0, "1", None, b"1"])
def test_an_integer_word_takes_integers_only(value):
    with pytest.raises(TypeError, match="must be an integer"):
        pf.AtomicI32().store(value)


def test_numpy_scalars_and_bools_are_numbers():
    assert pf.AtomicU8(np.int64(3)).exchange(True) == 3
    assert pf.AtomicF64(np.float32(0.5)).fetch_add(1) == 0.5
    with pytest.raises(TypeError, match="must be a number"):
        pf.AtomicF64("1.5")


@pytest.mark.parametrize("order", [*pf.Order])
def test_an_order_that_makes_no_sense_is_a_value_error(order):
    word = pf.AtomicU32(1)
    loads, stores = {pf.RELAXED, pf.ACQUIRE, pf.SEQ_CST}, {pf.RELAXED, pf.RELEASE, pf.SEQ_CST}
    for allowed, result, call in [
        (loads, 1, lambda: word.load(order)),
        (loads, 1, lambda: word.wait(0, order=order)),
        (stores, None, lambda: word.store(1, order=order)),
    ]:
        if order in allowed:
            assert call() == result
        else:
            with pytest.raises(ValueError, match=f"cannot take the order pyfence.{order.name}"):
                call()


@pytest.mark.parametrize("order", [*pf.Order])
def test_an_order_is_one_object_however_it_is_reached(order):
    assert order is getattr(pf, order.name) is getattr(pf.Order, order.name) is pf.Order[order.name]
    assert order is pf.Order(order.value) is pickle.loads(pickle.dumps(order)) is copy.copy(order)
    assert order == getattr(pf.lib, f"PYFENCE_{order.name}")


def test_a_plain_number_is_not_taken_for_an_order():
    word = pf.AtomicU32(9)
    with pytest.raises(ValueError, match=r"use pyfence\.RELAXED"):
        word.store(1, 0)
    assert word.load() == 9


def test_every_argument_may_be_named():
    word = pf.AtomicU64()
    assert word.compare_exchange(desired=2, expected=0, order=pf.RELEASE) == (True, 0)
    assert word.fetch_add(value=1) == 2
    with pytest.raises(TypeError, match="timeout"):
        word.load(timeout=pf.SEQ_CST)


@pytest.mark.parametrize("word", [pf.AtomicU32(1), pf.Signal()])
@pytest.mark.parametrize("test", [bool, lambda word: word == 0, lambda word: 1.0 != word])
def test_a_word_cannot_be_tested_in_place_of_its_value(word, test):
    with pytest.raises(TypeError, match=r"load\(\)"):
        test(word)
    assert word in {word} and word != pf.AtomicU32(1)


@pytest.mark.parametrize("cls", [pf.AtomicU32, pf.AtomicF64])
def test_an_order_is_not_taken_for_a_value_or_an_index(cls):
    array = pf.AtomicArray(np.zeros(9, FORMATS[cls]))
    for call in (cls().store, array.load, lambda order: array.store(0, order)):
        with pytest.raises(TypeError, match="order comes last"):
            call(pf.RELEASE)


def test_a_read_only_buffer_can_only_load():
    word = pf.AtomicU32.from_buffer(memoryview(bytearray(struct.pack("I", 6))).toreadonly())
    for write in (word.store, word.fetch_add, lambda value: word.compare_exchange(0, value)):
        with pytest.raises(TypeError, match="read-only"):
            write(1)
    assert word.load() == word.wait(0) == 6


def test_from_address_shares_the_word_and_keeps_its_owner():
    owner = np.array([41], dtype="u8")
    word = pf.AtomicU64.from_address(owner.ctypes.data, owner)
    assert word.address == owner.ctypes.data
    del owner
    assert word.fetch_add(1) == 41


@pytest.mark.parametrize("address", [0, -8, 12, 1 << 70])
def test_from_address_refuses_what_cannot_be_a_word(address):
    with pytest.raises(ValueError, match="8-byte aligned"):
        pf.AtomicU64.from_address(address, None)


def count_up(words, times):
    for _ in range(times):
        for word in words:
            word.fetch_add(1, pf.RELAXED)
        swapped, seen = False, 0
        while not swapped:
            swapped, seen = words[0].compare_exchange(seen, seen + 1)


@needs_fork
def test_counters_lose_no_update_across_processes():
    memory, times = mmap.mmap(-1, 64), 60_000 if pf.info()["backend"] == "direct" else 4_000
    classes = [pf.AtomicU64, pf.AtomicF64, pf.AtomicI32, pf.AtomicU8]
    words = [cls.from_buffer(memory, 8 * i) for i, cls in enumerate(classes)]
    start = pf.MBarrier.create(mmap.mmap(-1, 128), count=3)

    def work():
        start.arrive_and_wait(PATIENCE)
        count_up(words, times)

    with forked(work), forked(work):
        work()
    assert [word.load() for word in words] == [6 * times, 3 * times, 3 * times, 3 * times % 256]


def test_counters_lose_no_update_across_threads():
    word = pf.AtomicU64()
    for thread in [in_thread(count_up, [word], 2_000) for _ in range(4)]:
        thread.result(PATIENCE)
    assert word.load() == 16_000


@pytest.mark.parametrize("cls", WIDE)
def test_wait_returns_the_first_other_value(cls):
    word = cls(3)
    assert word.wait(2) == 3
    with pytest.raises(TimeoutError, match=r"from 3 within 0\.01 s"):
        word.wait(3, 0.01)
    waiter = in_thread(word.wait, 3)
    word.store(4)
    word.notify_one()
    assert same(waiter.result(PATIENCE), word.load())


def test_wait_takes_negative_values():
    with pytest.raises(TimeoutError):
        pf.AtomicI64(-1).wait(-1, 0)
    assert pf.AtomicI32(-2).wait(-1) == -2


@pytest.mark.parametrize("cls", [pf.AtomicU8, pf.AtomicI16])
def test_narrow_words_cannot_wait(cls):
    for call in (lambda: cls().wait(0), cls().notify_all):
        with pytest.raises(TypeError, match="32-bit or 64-bit"):
            call()


def test_closing_during_use_never_touches_freed_memory():
    for _ in range(20):
        memory = mmap.mmap(-1, 4096)
        word, running = pf.AtomicU64.from_buffer(memory), threading.Event()

        def hammer(word=word, running=running):
            running.set()
            while True:
                word.fetch_add(1)

        thread = in_thread(hammer)
        running.wait()
        word.close()
        memory.close()
        assert "closed" in str(thread.exception(PATIENCE))


def test_each_pair_from_compare_exchange_is_a_tuple_like_any_other():
    word = pf.AtomicU64(1000)
    kept = [word.compare_exchange(n, n + 1) for n in (1000, 1001, 7, 1002, 8)]
    assert kept == [(True, 1000), (True, 1001), (False, 1002), (True, 1002), (False, 1003)]
    hashes = [hash(word.compare_exchange(n, n + 1)) for n in range(1003, 1008)]
    assert hashes == [hash((True, n)) for n in range(1003, 1008)]
    assert type(pf.AtomicU8(1).compare_exchange(True, 0)[1]) is int
    assert type(pf.AtomicF64(1).compare_exchange(1, 0)[1]) is float


def test_small_integers_and_their_neighbours_keep_their_values():
    word, values = pf.AtomicI16(), range(-10, 1100)
    assert [(word.store(value), word.load())[1] for value in values] == list(values)


@pytest.mark.parametrize("wrap", [weakref.proxy, lambda number: np.array(number, object)])
def test_ctrl_c_in_a_value_s_conversion_is_not_lost(wrap):
    """These types are written in C but run Python code, so a fast path must not convert them."""

    class Number:
        def __float__(self):
            if interrupts:
                raise interrupts.pop()
            return 1.0

    word, number, interrupts = pf.AtomicF64(), Number(), [KeyboardInterrupt]
    with pytest.raises(KeyboardInterrupt):
        word.store(wrap(number))
    assert word.load() == 0
