"""Valid code, which runs and passes the type checkers, and mistakes, which they must report."""

import array
import ctypes
import mmap
from typing import Any, assert_type

import numpy as np

import pyfence as pf

# In a narrow type, so that arithmetic on an argument as it came would overflow.
zero, one, eight, many = np.uint8(0), np.uint8(1), np.uint8(8), np.uint8(200)
kilobyte = np.int64(1024)
data, into = np.arange(100, dtype=np.uint32), np.zeros(100, np.uint32)


def atomics() -> None:
    word = pf.AtomicU64(eight)
    assert assert_type(word.fetch_add(one), int) == 8
    assert assert_type(word.compare_exchange(np.int64(9), many), tuple[bool, int]) == (True, 9)
    assert word.wait(zero) == 200
    assert pf.AtomicU64.from_address(np.uintp(word.address), word).load() == 200
    assert pf.AtomicU32.from_buffer(data, eight).load() == 2
    real = pf.AtomicF32(np.float32(0.5))
    real.fetch_add(one)
    assert assert_type(real.exchange(np.float32(2)), float) == 1.5
    counts = pf.AtomicArray(np.zeros((20, 20), np.int64))
    counts.store(many, eight)
    assert counts.load(np.int16(-200)) == 8
    counts.fetch_add((one, -1), 1)
    counts.add_at(data, one)
    counts.max_at((data % 20, [0]), np.ones(100, int))
    counts.xor_at([1, 2], range(2), pf.RELAXED)
    shared = pf.SharedArray((eight, 2), np.float32)
    shared[0] = data[:2] + assert_type(pf.SharedArray.attach(shared.name), pf.SharedArray)[1]
    assert pf.AtomicArray(shared).load((0, 1)) == np.sum(shared) == 1
    for buffer in bytearray(8), mmap.mmap(-1, 8), array.array("q", [0]), ctypes.c_int64():
        assert pf.AtomicI64.from_buffer(buffer).load() == 0


def hand_offs() -> None:
    memory = np.zeros(1024, np.uint64)
    fifo = pf.Fifo.create(memory, eight, capacity=np.int16(4096))
    fifo.put(data)
    assert pf.Fifo.attach(memory, eight).get_into(into) == data.nbytes
    with fifo.reserve(many):
        fifo.trim(one)
    fifo.put_many([data, np.float32(1), b"bytes"])
    assert [len(message) for message in fifo.get_many(many)] == [1, 400, 4, 5]
    assert assert_type(fifo.put_rows(data), int) == assert_type(fifo.get_rows(data), int)
    assert pf.Fifo(kilobyte).capacity < pf.Fifo.nbytes(kilobyte)

    barrier = pf.MBarrier.create(np.zeros(64, np.uint64), zero, count=one)
    barrier.expect_tx(many)
    barrier.complete_tx(many)
    barrier.wait(np.uint8(barrier.arrive(one)))
    barrier.wait_parity(zero)

    signal = pf.Signal.create(np.zeros(64, np.uint64), eight)
    pf.put_signal(into, data, signal, many)
    signal.add(many)
    with pf.CopyEngine() as engine:
        engine.copy(into[::2], data[1::2])
        engine.put_signal(into, data, signal, one, "add")
        engine.commit_group()
        engine.wait_group(zero)
    assert signal.wait_until(">", many) == 401


def channels() -> None:
    assert pf.Segment.create(size=kilobyte).size == 1024
    here, there = pf.Pipe(capacity=kilobyte)
    here.send_bytes(data, many, many)
    assert there.recv_bytes_into(into, many) == 200
    here.send_bytes_many([data, into])
    assert there.recv_bytes(kilobyte) == data.tobytes()
    assert there.recv_bytes_many(many) == [into.tobytes()]
    assert pf.Broadcast.create(readers=one, capacity=kilobyte).readers == 1
    assert pf.Latest.create(keep=one).keep == 1


class Numbers(pf.Queue[int]):
    pass


def queues() -> None:
    declared: pf.Queue[int] = pf.Queue(eight, kilobyte)
    for queue in declared, pf.Queue[int](), pf.Queue[int].create(maxsize=eight), Numbers():
        queue.put_many([1, 2, 3])
        assert assert_type(queue.get(), int) == 1
        assert assert_type(queue.get_many(many), list[int]) == [2, 3]
    anything = pf.Queue()
    anything.put("text")
    assert assert_type(anything.get_nowait(), Any) == "text"


def mistakes(queue: pf.Queue[int], word: pf.AtomicU64, counts: pf.AtomicArray) -> None:
    """Both checkers are set to fail on an ignore that nothing needs."""
    queue.put("text")  # type: ignore[arg-type]
    word.store(1.5)  # type: ignore[arg-type]
    word.store(np.float32(1))  # type: ignore[arg-type]
    counts.load(0.0)  # type: ignore[arg-type]
    pf.AtomicArray([1, 2])  # type: ignore[arg-type]
    pf.Fifo().put("text")  # type: ignore[arg-type]


for part in atomics, hand_offs, channels, queues:
    part()
    print(part.__name__)
