"""Does the same to shared and to private memory, so that the CPU says what each access gives."""

import ctypes
import mmap
import random
import struct
import sys

import numpy as np

SIZE = 1 << 14
rng = random.Random(0)
shared, private = mmap.mmap(-1, SIZE), mmap.mmap(-1, SIZE, mmap.MAP_PRIVATE)
DTYPES = "? i1 u1 i2 u2 i4 u4 i8 u8 f2 f4 f8 c8 c16 >i4 >f8".split()
CTYPES = [getattr(ctypes, f"c_{name}") for name in "bool byte ushort int long float double".split()]


def copy(memory, at, size, data):
    view = memoryview(memory)
    view[at : at + size] = data[:size]
    view[at + 3 : at + 3 + size] = view[at : at + size]
    return (
        memory[at + 1 : at + size],
        view[at : at + 9] == data[:9],
        memory.find(b"\7", at, at + 99),
    )


def pack(memory, at, size, data):
    layout = "@<>"[size % 3] + "bHiQfd?5s"
    found = struct.unpack_from(layout, memory, at)
    struct.pack_into(layout, memory, at + size % 8, *struct.unpack_from(layout, data))
    return found, int.from_bytes(memoryview(memory)[at : at + size % 20])


def index(memory, at, size, data):
    code = "bBhHiIqQfd"[size % 10]
    items = memoryview(memory).cast(code)
    items[at // 8] = memoryview(data).cast(code)[0]
    item = CTYPES[size % 7].from_buffer(memory, at)
    found, item.value = item.value, size % 2
    return found, items[at // 8 : at // 8 + 5].tolist()


def compute(memory, at, size, data):
    dtype, count = np.dtype(DTYPES[data[0] % len(DTYPES)]), size % 70 + 1
    array = np.frombuffer(memory, dtype, 2 * count, at // 16 * 16)[:: data[1] % 2 + 1][:count]
    other = (np.frombuffer(data, np.uint8, count) % 50).astype(dtype)
    array[:] = other[::-1]
    found = [array + other, array * array, array > other, array.sum(), array.max(), array[0]]
    found += [array.astype(np.complex128), array.argmin(), array.any(), np.sqrt(array)]
    if dtype.kind in "iu":
        found += [array >> 3, array << 1, array // 7, ~array]
    array += other
    np.maximum(array, other, out=array)
    array[::2].fill(1)
    array[-1] = 0
    return [np.asarray(each).tolist() for each in found]


shared[:] = private[:] = rng.randbytes(SIZE)
for number in range(int(sys.argv[1])):
    action = (copy, pack, index, compute)[number % 4]
    size = rng.randrange(rng.choice([20, 70, 300, 6000]))
    at = rng.choice([rng.randrange(8000), 4096 - rng.randrange(40)])
    data = rng.randbytes(max(size // 8 * 8 + 8, 128))
    found = [repr(action(memory, at, size, data)) for memory in (shared, private)]
    assert found[0] == found[1] and shared[:] == private[:], (number, action, found)
