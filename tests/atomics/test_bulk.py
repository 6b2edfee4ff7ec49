"""add_at() and its kin. numpy's ufunc.at gives the answers."""

import array
import mmap
import os
import signal
import sys

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra import numpy as npst
from support import PATIENCE, forked, in_thread, needs_fork, python

import pyfence as pf

INTEGERS = "u1 u2 u4 u8 i1 i2 i4 i8".split()
UFUNCS = {
    "add_at": np.add,
    "min_at": np.fmin,  # in which a NaN loses
    "max_at": np.fmax,
    "and_at": np.bitwise_and,
    "or_at": np.bitwise_or,
    "xor_at": np.bitwise_xor,
}
# With few items the updates are combined first, and with many they are not.
BOTH_WAYS = pytest.mark.parametrize("length", [7, 5000], ids=["combined", "direct"])


def numbers(chance, count, dtype, name):
    if np.dtype(dtype).kind != "f":
        drawn = np.frombuffer(chance.bytes(8 * count), dtype, count)
        bit = np.ones(1, dtype) << (drawn % (8 * drawn.itemsize))
        return {"and_at": ~bit, "or_at": bit}.get(name, drawn).copy()
    drawn = (chance.integers(-999, 999, count) / 4).astype(dtype)  # whose sums are exact
    if name != "add_at":
        drawn[chance.random(count) < 0.2] = np.nan
    return drawn


@pytest.mark.parametrize(("length", "count"), [(7, 30), (600, 1300), (5000, 1300)])
@pytest.mark.parametrize("dtype", [*INTEGERS, "f4", "f8"])
def test_every_operation_on_every_type_does_as_numpy_and_spares_its_neighbours(
    dtype, length, count
):
    chance = np.random.default_rng(length)
    for name in list(UFUNCS)[: 3 if "f" in dtype else 6]:
        items = numbers(chance, length + 2, dtype, "min_at")
        indices, values = (
            chance.integers(-length, length, count),
            numbers(chance, count, dtype, name),
        )
        UFUNCS[name].at((expected := items.copy())[1:-1], indices, values)
        getattr(pf.AtomicArray(items[1:-1]), name)(indices, values, pf.RELAXED)
        np.testing.assert_array_equal(items, expected, name)


@BOTH_WAYS
@pytest.mark.parametrize("target", ["u1", "i8", "f4"])
def test_indices_and_values_may_have_any_type(length, target):
    for kind in INTEGERS:
        for values in [*INTEGERS, "?", *["f4", "f8"] * ("f" in target)]:
            indices = np.resize(np.array([1, 6, -1 if "i" in kind else 0], kind), 20)
            given = np.resize(np.array([3, -2 if values[0] in "if" else 0], values), 20)
            np.add.at(expected := np.zeros(length, target), indices, given.astype(target))
            pf.AtomicArray(items := np.zeros(length, target)).add_at(indices, given)
            assert np.array_equal(items, expected), (kind, values)


@st.composite
def strided(draw, shape, most):
    whole = draw(st.randoms(use_true_random=True)).choices(
        range(-most, most), k=2 * np.prod(shape, dtype=int)
    )
    made = np.array(whole, "i4").reshape(*shape, 2)[..., 0]
    return draw(st.sampled_from([made, made.copy(), made.copy("F"), np.flip(made)]))


@pytest.mark.one_backend
@given(
    st.data(), npst.mutually_broadcastable_shapes(num_shapes=2, min_side=0, max_side=9, max_dims=3)
)
def test_a_tuple_and_its_values_broadcast_whatever_their_strides(data, shapes):
    rows, columns = (
        data.draw(strided(s, n)) for s, n in zip(shapes.input_shapes, (3, 4), strict=True)
    )
    whole = shapes.result_shape
    tail = whole[data.draw(st.integers(0, len(whole))) :]
    values = data.draw(strided([data.draw(st.sampled_from([n, 1])) for n in tail], 99))
    np.add.at(expected := np.zeros((3, 4), "i8"), (rows, columns), np.broadcast_to(values, whole))
    pf.AtomicArray(items := np.zeros((3, 4), "i8")).add_at((rows, columns), values)
    assert items.tolist() == expected.tolist()


def test_a_block_may_end_in_the_middle_of_a_row():
    rows, columns, values = np.arange(300)[:, None] % 50, np.arange(7), np.arange(4200)[::2]
    values = values.reshape(7, 300).T
    np.add.at(expected := np.zeros((50, 7), "i8"), (rows, columns), values)
    pf.AtomicArray(items := np.zeros((50, 7), "i8")).add_at((rows, columns), values)
    assert items.tolist() == expected.tolist()


class Tensor:
    def __array__(self):
        return np.array([0, 5, 5])


@pytest.mark.parametrize(
    ("indices", "values", "expected"),
    [
        ([0, -1, 5], 2, [2, 0, 0, 0, 0, 4]),
        (4, np.int8(-1), [0, 0, 0, 0, 255, 0]),
        (range(1, 3), (7, 300 - 256), [0, 7, 44, 0, 0, 0]),
        (b"\0\0\3", [1], [2, 0, 0, 1, 0, 0]),
        (array.array("h", [-6]), True, [1, 0, 0, 0, 0, 0]),
        (Tensor(), Tensor(), [0, 0, 0, 0, 0, 10]),
        ((1, [0, 2]), 1, [0, 0, 0, 1, 0, 1]),
        (np.frombuffer(bytes(9), "i8", offset=1), 1, [1, 0, 0, 0, 0, 0]),
        ([], 1, [0] * 6),
        (np.array([]), np.array([]), [0] * 6),
    ],
)
def test_numbers_lists_buffers_and_tensors_will_do(indices, values, expected):
    pf.AtomicArray(items := np.zeros((2, 3), "u1")).add_at(indices, values)
    assert items.ravel().tolist() == expected


@BOTH_WAYS
@pytest.mark.parametrize(
    ("name", "dtype", "index", "value", "error", "text"),
    [
        ("add_at", "i8", 5000, 1, IndexError, "index 5000 is out of range"),
        ("add_at", "i8", -5001, 1, IndexError, "index -5001 is out of range"),
        ("add_at", "i8", -(1 << 63), 1, IndexError, "out of range"),
        ("add_at", "i8", np.uint64((1 << 64) - 1), 1, IndexError, "index 18446744073709551615"),
        ("add_at", "u1", 0, 256, OverflowError, "256 is out of range"),
        ("xor_at", "i2", 0, -65537, OverflowError, "-65537 is out of range"),
        ("min_at", "u8", 0, -1, OverflowError, "-1 is out of range"),
        ("max_at", "i8", 0, np.uint64(1 << 63), OverflowError, "out of range"),
        ("add_at", "f4", 0, 1e39, OverflowError, "out of range for f32"),
    ],
)
def test_a_bad_last_update_is_refused_before_anything_changes(
    length, name, dtype, index, value, error, text
):
    indices, values = (np.ones(2000, np.asarray(last).dtype) for last in (index, value))
    indices[-1], values[-1] = index, value
    items = np.full(length, 2 * (name == "min_at"), dtype)
    before = items.copy()
    for arguments in (indices, values), (indices.tolist(), values.tolist()):
        with pytest.raises(error, match=text):
            getattr(pf.AtomicArray(items), name)(*arguments)
    assert np.array_equal(items, before)


@pytest.mark.parametrize("dtype", INTEGERS)
@pytest.mark.parametrize(("name", "single"), [("add_at", "fetch_add"), ("min_at", "fetch_min")])
def test_a_value_is_in_range_exactly_if_it_is_for_a_single_call(dtype, name, single):
    def outcome(method, index, value):
        try:
            getattr(pf.AtomicArray(items := np.ones(1, dtype)), method)(index, value)
        except OverflowError as error:
            return str(error)
        return items[0]

    for kind in INTEGERS:
        edges = {
            sign * (1 << n) + by
            for n in (0, 7, 8, 15, 16, 31, 32, 63, 64)
            for sign in (1, -1)
            for by in (0, -1)
        }
        for value in edges:
            if np.iinfo(kind).min <= value <= np.iinfo(kind).max:
                expected = outcome(single, 0, value)
                assert outcome(name, b"\0", np.array([value], kind)) == expected, (kind, value)


def test_a_bad_index_after_millions_of_good_ones_changes_nothing():
    rows, items = np.zeros((2100, 1), "u1"), np.zeros((2, 2), "u4")
    rows[-1] = 2
    with pytest.raises(IndexError, match="index 2 is out of range for 2 items on axis 0"):
        pf.AtomicArray(items).add_at((rows, np.zeros(2000, "u1")), 1)
    assert not items.any()
    pf.AtomicArray(items).add_at((rows // 2, np.zeros(2000, "u1")), 1)
    assert items.tolist() == [[2099 * 2000, 0], [2000, 0]]


@pytest.mark.parametrize(
    ("arguments", "error", "text"),
    [
        ((np.zeros(2), 1), TypeError, "not floats"),
        (([0.0], 1), TypeError, "must be an integer"),
        ((np.ones(6, "?"), 1), TypeError, "np.nonzero"),
        (([True], 1), TypeError, "np.nonzero"),
        ((slice(2), 1), TypeError, "not slice"),
        ((np.zeros(2, object), 1), TypeError, "Python objects"),
        ((np.zeros(2, np.dtype("i4").newbyteorder()), 1), TypeError, "byte order"),
        (([0], np.ones(1, "f2")), TypeError, "values have the format 'e'.*astype"),
        (([[0, 1], [1, 2]], 1), TypeError, "indices are nested"),
        (([np.arange(2), np.arange(2)], 1), TypeError, "indices are nested"),
        (([0], [[1]]), TypeError, "values are nested"),
        (((0, 0, 0), 1), IndexError, r"shape \(2, 3\)"),
        ((([0, 1], [0, 1, 2]), 1), IndexError, "do not broadcast"),
        (((0, np.array([3])), 1), IndexError, "on axis 1"),
        (([0, 1], [1, 2, 3]), ValueError, "one for each index"),
        ((0, [1, 2]), ValueError, "one for each index"),
        (([0], np.ones(1)), TypeError, "must be integers"),
        (([0], 1.5), TypeError, "must be an integer"),
        (([0], pf.RELAXED), TypeError, "order comes last"),
        (([0], 1, 0), ValueError, "cannot take the order"),
        (
            ((np.broadcast_to(0, (1 << 31, 1)), np.broadcast_to(0, 1 << 33)), 1),
            ValueError,
            "at most",
        ),
    ],
)
def test_bad_arguments_are_refused(arguments, error, text):
    with pytest.raises(error, match=text):
        pf.AtomicArray(items := np.zeros((2, 3), "i4")).add_at(*arguments)
    assert not items.any()


def test_what_single_calls_refuse_is_refused():
    with pytest.raises(TypeError, match="needs an integer type"):
        pf.AtomicArray(np.zeros(1)).or_at([], 1)
    with pytest.raises(TypeError, match="read-only"):
        pf.AtomicArray(bytes(1)).add_at([0], 1)
    with pytest.raises(IndexError):
        pf.AtomicArray(np.zeros(0)).add_at(np.zeros(1, int), 1)
    (closed := pf.AtomicArray(np.zeros(1))).close()
    with pytest.raises(ValueError, match="closed"):
        closed.add_at([], 1)


def test_a_refusal_lets_go_of_the_operands():
    indices = bytearray([9])
    with pytest.raises(IndexError) as caught:
        pf.AtomicArray(np.zeros(1)).add_at(indices, 1)
    indices.clear()
    assert caught.traceback


def test_operands_that_lie_in_the_array_are_read_first():
    items = np.arange(2000)[::-1].copy()
    np.add.at(expected := items.copy(), items, items)
    pf.AtomicArray(items).add_at(items, items)
    assert items.tolist() == expected.tolist()


def test_an_item_that_is_not_named_keeps_its_bits():
    items = np.array([0x7F800001, 0x80000000, 0], "u4")  # a signalling NaN, and -0.0
    pf.AtomicArray(items.view("f4")).add_at([2] * 9, 0)
    assert items.tolist() == [0x7F800001, 0x80000000, 0]


@needs_fork
@pytest.mark.parametrize("dtype", ["u4", "f8"])
@pytest.mark.parametrize(("length", "count"), [(200, 400), (400, 400)], ids=["combined", "direct"])
def test_two_processes_lose_no_update(dtype, length, count):
    items, turns = np.frombuffer(mmap.mmap(-1, 8 * length), dtype, length), 500
    ready = pf.AtomicU32.from_buffer(mmap.mmap(-1, 4))

    def count_up():
        counts, indices = pf.AtomicArray(items), np.arange(count) % 2
        ready.fetch_add(1)
        while ready.load() < 2:
            os.sched_yield()
        for _ in range(turns):
            counts.add_at(indices, 1)

    with forked(count_up):
        count_up()
    assert items[:3].tolist() == [turns * count, turns * count, 0]


def test_indices_that_change_during_the_call_cannot_reach_beyond_the_array():
    items, indices, stop = np.zeros(30000, "u1"), np.zeros(10000, "i8"), []

    def spoil():
        while not stop:
            indices[-1] = 15000
            indices[-1] = 0

    spoiler = in_thread(spoil)
    for _ in range(10):
        try:
            pf.AtomicArray(items[:10000]).or_at(indices, 1)
        except IndexError:
            pass
    stop.append(True)
    spoiler.result(PATIENCE)
    assert not items[1:].any()


ENDLESS = np.broadcast_to(np.uint8(0), min(1 << 50, sys.maxsize))


def test_other_threads_run_and_may_close_the_array():
    counts = pf.AtomicArray(np.zeros(1, "u8"))
    call = in_thread(counts.add_at, ENDLESS, 1)
    with pytest.raises(TimeoutError):
        call.result(0.02)
    counts.close()
    with pytest.raises(ValueError, match="closed"):
        call.result(PATIENCE)


@pytest.mark.skipif(sys.platform == "win32", reason="needs a timer signal")
def test_ctrl_c_ends_a_long_call():
    before = signal.signal(signal.SIGPROF, signal.default_int_handler)
    try:
        with pytest.raises(KeyboardInterrupt):
            signal.setitimer(signal.ITIMER_PROF, 0.02)
            pf.AtomicArray(np.zeros(1, "u8")).add_at(ENDLESS, 1)
    finally:
        signal.signal(signal.SIGPROF, before)


@pytest.mark.one_backend
def test_numpy_is_not_needed():
    python(
        """
        import sys, pyfence as pf
        pf.AtomicArray(items := bytearray(3)).add_at([2, 0, 2], 4)
        assert items == bytes([4, 0, 8]) and "numpy" not in sys.modules
        """
    )
