"""What AtomicArray adds. Its operations are checked with the others, in test_atomics.py."""

import array
import ctypes

import numpy as np
import pytest
from support import PATIENCE, in_thread

import pyfence as pf


@pytest.mark.parametrize("dtype", [*"bBhHiIlLqQfd", "intp"])
def test_the_type_follows_the_buffers_format(dtype):
    items = np.array([1, 2, 3], dtype)
    assert pf.AtomicArray(items).fetch_sub(1, 3) == 2
    assert items.tolist() == (np.array([1, 2, 3], dtype) - np.array([0, 3, 0], dtype)).tolist()


@pytest.mark.parametrize("buffer", [array.array("l", [0, 5]), (ctypes.c_long * 2)(0, 5)])
def test_standard_library_arrays_work(buffer):
    assert pf.AtomicArray(buffer).load(1) == 5


def test_an_index_counts_in_c_order_or_from_the_end():
    atomics = pf.AtomicArray(np.arange(6).reshape(2, 3))
    assert (len(atomics), atomics.load(4), atomics.load(-1), atomics.load(np.int8(2))) == (
        6,
        4,
        5,
        2,
    )


@pytest.mark.parametrize("index", [3, -4, 1 << 61, 1 << 64])
def test_an_index_out_of_range_is_refused(index):
    with pytest.raises(IndexError, match="for 3 items"):
        pf.AtomicArray(np.zeros(3)).store(index, 1.0)


def test_an_empty_array_has_no_index():
    with pytest.raises(IndexError):
        pf.AtomicArray(np.zeros((0, 2))).load(0)


@pytest.mark.parametrize("dtype", ["f2", "c8", "?", "i4,i4", np.dtype("i4").newbyteorder()])
def test_other_formats_are_refused(dtype):
    with pytest.raises(TypeError, match="integers, float32 or float64"):
        pf.AtomicArray(np.zeros(2, dtype))


def test_misaligned_items_are_refused():
    with pytest.raises(ValueError, match="8-byte aligned"):
        pf.AtomicArray(memoryview(bytearray(17))[1:].cast("Q"))


def test_wait_and_notify_go_by_index():
    atomics = pf.AtomicArray(np.zeros(3, "u4"))
    waiter = in_thread(atomics.wait, 2, 0)
    atomics.store(1, 8)
    atomics.store(2, 9)
    atomics.notify_all(2)
    assert waiter.result(PATIENCE) == 9


@pytest.mark.parametrize("shape", [(), (3,), (2, 3), (2, 1, 3, 2), (2, 2, 1, 2, 3)])
def test_a_tuple_indexes_as_in_numpy(shape):
    items = np.arange(np.prod(shape), dtype="i4").reshape(shape)
    atomics = pf.AtomicArray(items)
    for index in np.ndindex(shape):
        from_the_end = tuple(np.subtract(index, shape))
        expected = int(items[index])
        assert atomics.load(index) == atomics.fetch_add(from_the_end, 100) == expected
        assert items[index] == expected + 100


@pytest.mark.parametrize(
    ("index", "error", "text"),
    [
        ((0, 3), IndexError, "index 3 is out of range for 3 items on axis 1"),
        ((-3, 0), IndexError, "on axis 0"),
        ((1,), IndexError, r"each axis of shape \(2, 3\)"),
        ((0, 0, 0), IndexError, "this has 3"),
        ((0, 1.0), TypeError, "not float"),
        ((0, pf.RELAXED), TypeError, "order comes last"),
    ],
)
def test_a_bad_tuple_is_refused(index, error, text):
    with pytest.raises(error, match=text):
        pf.AtomicArray(np.zeros((2, 3))).store(index, 1.0)
