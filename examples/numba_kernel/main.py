"""Compiled numba code uses fences and atomics, inline and without the GIL."""

from concurrent.futures import ThreadPoolExecutor

import numba
import numpy as np

import pyfence as pf


@numba.njit(nogil=True)
def count_into(histogram, values):
    counts = pf.AtomicArray(histogram)
    for value in values:
        counts.fetch_add(value, 1, pf.RELAXED)


@numba.njit(nogil=True)
def write(flag, data):
    for i in range(data.size):
        data[i] = i
    pf.wmb()  # Publishes the data. Pairs with the read barrier in read().
    flag.store(0, 1, pf.RELAXED)


@numba.njit(nogil=True)
def read(flag, data):
    while flag.load(0, pf.RELAXED) == 0:
        pf.cpu_relax()
    pf.rmb()
    return data.sum()


with ThreadPoolExecutor(4) as pool:
    histogram = np.zeros(4, np.uint64)
    list(pool.map(count_into, [histogram] * 4, [np.arange(1_000_000) % 4] * 4))
    print("histogram =", histogram.tolist())

    flag, data = pf.AtomicArray(np.zeros(1, np.uint64)), np.zeros(1000, np.int64)
    total = pool.submit(read, flag, data)
    write(flag, data)
    print("sum =", total.result())
