"""AtomicArray.add_at against numpy, and against a C loop of atomic adds."""

import ctypes
from collections.abc import Iterator
from functools import partial
from time import perf_counter

import numpy

from .. import BENCH
from ..crew import Party, Report, Work, crew, pf
from ..native import compiled
from ..row import Failure, Ratio, Row

OURS, NUMPY, LOOP = "pyfence", "np.add.at", "C loop of atomic adds"
MILLION = 1_000_000


def histogram(way: str, bins: int, updates: int, weighted: bool) -> list[Party]:
    def party() -> Work:
        chance = numpy.random.default_rng(0)
        indices = chance.integers(0, bins, updates)
        values = chance.integers(0, 9, updates).astype(float) if weighted else 1
        once = numpy.bincount(indices, values if weighted else None, bins)
        items = numpy.zeros_like(once)
        if way == LOOP:
            library = compiled(BENCH / "native/atomic_adds.c", "-shared", "-fPIC", suffix=".so")
            arguments = items.ctypes, indices.ctypes, ctypes.c_uint64(updates)
            add = partial(ctypes.CDLL(library).add_each, *arguments)
        else:
            function = pf.AtomicArray(items).add_at if way == OURS else partial(numpy.add.at, items)
            add = partial(function, indices, values)

        def work(count: int) -> Report:
            items[:] = 0
            began = perf_counter()
            for _ in range(count):
                add()
            seconds = perf_counter() - began
            if not numpy.array_equal(items, once * count):
                raise Failure("the histogram is wrong")
            return Report(seconds / count)

        return work

    return [party]


def rows(largest: int) -> Iterator[Row]:
    for name, bins, updates, weighted, ratio in [
        ("256", 256, MILLION, False, Ratio(OURS, [NUMPY], at_least=1)),
        ("256-weighted", 256, MILLION, True, Ratio(OURS, [NUMPY], at_least=1)),
        ("256-short", 256, 1000, False, Ratio(OURS, [NUMPY])),
        ("10M", 10 * MILLION, MILLION, False, Ratio(OURS, [LOOP], at_most=1.2)),
    ]:
        ways = [OURS, NUMPY] if weighted else [OURS, NUMPY, LOOP]
        yield Row(
            f"bulk/add-at-{name}",
            f"adding {'floats' if weighted else '1'} at {updates:,} indexes into {bins:,} bins",
            [
                crew(way, partial(histogram, way, bins, updates, weighted), warm_up=2)
                for way in ways
            ],
            [ratio],
        )
