"""Tuple indexes and add_at() on modelled memory."""

import mmap

import numpy as np
import pytest
from scenarios import as_real, results, sharing, violation

import pyfence as pf
from pyfence import model

pytestmark = pytest.mark.one_backend


def test_results_and_errors_are_the_real_ones():
    as_real(
        lambda: np.ndarray((2, 3), "i4", mmap.mmap(-1, 24)),
        "a",
        "of(a).store((1, -1), 2), of(a).load((2, 0)), of(a).load((0,)), of(a).add_at([0, 0], -1), "
        "of(a).max_at(([0, 1], 1), np.array([3, 4])), of(a).or_at([1, 9], 1), "
        "of(a).add_at([0], 1 << 40), of(a).xor_at(a[1, 2:], a[0, :1]), "
        "of(a).add_at(memoryview(a[1])[2:], 1)",
        of=pf.AtomicArray,
        np=np,
    )


def test_no_update_is_lost():
    def add(buf):
        pf.AtomicArray(buf.cast("I")).add_at([0, 1], 1, pf.RELAXED)

    def scenario():
        buf = model.Memory(8)

        @model.at_end
        def both_count(results):
            assert buf.cast("I").tolist() == [2, 2]

        return lambda: add(buf), lambda: add(buf)

    model.check(scenario)


@pytest.mark.parametrize("memory", ["weak", "x86"])
def test_the_updates_of_one_call_are_seen_in_any_order(memory):
    def read(buf):
        counts = pf.AtomicArray(buf)
        return counts.load(1), counts.load(0)

    seen = results(lambda buf: pf.AtomicArray(buf).add_at([0, 1], 1), read, memory=memory)
    assert seen == {(0, 0), (0, 1), (1, 0), (1, 1)}


def test_the_order_of_a_call_publishes_what_came_before():
    def scenario(order):
        def write(buf):
            buf[8] = 42
            pf.AtomicArray(buf).add_at([0, 1], 1, order)

        def read(buf):
            assert not pf.AtomicArray(buf).load(1) or buf[8] == 42

        return sharing(write, read)

    model.check(scenario(pf.RELEASE))
    assert "add_at" in str(violation(scenario(pf.RELAXED)))


def test_a_call_with_too_many_orders_or_on_real_memory_is_refused():
    with pytest.raises(model.Unsupported, match="4 at most"):
        model.check(sharing(lambda buf: pf.AtomicArray(buf).add_at(range(5), 1)))
    with pytest.raises(model.Unsupported, match="real memory"):
        model.check(lambda: [lambda: pf.AtomicArray(bytearray(1)).add_at([0], 1)])
