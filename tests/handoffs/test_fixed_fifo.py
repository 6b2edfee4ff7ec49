"""<pyfence/fixed_fifo.h>, through pyfence.lib. `pyfence stress` runs it between native threads."""

import random
import struct
import time
from collections import deque

import pytest
from support import PATIENCE, in_thread

import pyfence as pf
from pyfence import ffi, lib

OK, TIMEOUT, SHUTDOWN = lib.PYFENCE_OK, lib.PYFENCE_TIMEOUT, lib.PYFENCE_SHUTDOWN
INVALID, CORRUPT = lib.PYFENCE_INVALID, lib.PYFENCE_CORRUPT
TAG, CAPACITY, FLAGS, SHUT, READABLE, WRITABLE, SIZE = 0, 8, 16, 20, 24, 28, 32
WRITE, READ, SLOTS = 128, 256, 384
GUARD = b"\xee" * 64
SHAPES = [(1, 1), (3, 7), (64, 2), (65, 200), (128, 33), (3000, 3), (5000, 1)]


class Ring:
    """A FIFO with guard bytes after it, and a handle for each role."""

    def __init__(self, size, capacity, flags=0):
        self.size, self.nbytes = size, lib.pyfence_fixed_fifo_nbytes(size, capacity)
        self.buffer = bytearray(b"\xee" * self.nbytes + GUARD)
        self.memory = ffi.from_buffer(self.buffer)
        self.producer = handle()
        assert create(self.memory, self.nbytes, size, flags, self.producer) == OK
        self.consumer = self.attached()

    def attached(self):
        fifo = handle()
        assert lib.pyfence_fixed_fifo_attach(fifo, self.memory, self.nbytes) == OK
        return fifo

    def put(self, record, timeout_ns=0):
        return lib.pyfence_fixed_fifo_put(self.producer, record, len(record), timeout_ns)

    def get(self, timeout_ns=0):
        """The record, or the status."""
        out = bytearray(self.size) + GUARD
        to = ffi.from_buffer(out)
        status = lib.pyfence_fixed_fifo_get(self.consumer, to, self.size, timeout_ns)
        assert out.endswith(GUARD)
        return status or bytes(out[: self.size])

    def set(self, offset, value, code="Q"):
        struct.pack_into(f"={code}", self.buffer, offset, value)

    def await_sleeper(self, event):
        deadline = time.monotonic() + PATIENCE
        while not struct.unpack_from("=I", self.buffer, event)[0] & 1:
            assert time.monotonic() < deadline
            time.sleep(0.001)


def handle():
    return ffi.new("pyfence_fixed_fifo *")


def create(memory, nbytes, size, flags=0, fifo=None):
    return lib.pyfence_fixed_fifo_create(fifo or handle(), memory, nbytes, size, flags)


@pytest.mark.parametrize("first", [0, 2**32 - 5])
@pytest.mark.parametrize("size, capacity", SHAPES)
def test_it_behaves_as_a_bounded_deque_while_the_roles_move(size, capacity, first):
    ring, model, rng = Ring(size, capacity), deque(), random.Random(size)
    ring.set(WRITE, first), ring.set(READ, first)
    for _ in range(20):
        for _ in range(rng.randrange(capacity + 2)):
            record = rng.randbytes(size)
            assert ring.put(record) == (OK if len(model) < capacity else TIMEOUT)
            model += [record] * (len(model) < capacity)
        for _ in range(rng.randrange(capacity + 2)):
            assert ring.get() == (model.popleft() if model else TIMEOUT)
        if rng.random() < 0.3:
            setattr(ring, rng.choice(["producer", "consumer"]), ring.attached())
    assert ring.buffer.endswith(GUARD)


def test_a_handle_that_attaches_again_takes_its_roles_back():
    ring = Ring(1, 8)
    ring.consumer = first = ring.producer
    assert [ring.put(b"a"), ring.put(b"b"), ring.get()] == [OK, OK, b"a"]
    ring.producer = ring.consumer = ring.attached()
    assert [ring.put(b"c"), ring.get()] == [OK, b"b"]
    ring.producer = ring.consumer = first
    assert lib.pyfence_fixed_fifo_attach(first, ring.memory, ring.nbytes) == OK
    assert [ring.put(b"d"), ring.get(), ring.get(), ring.get()] == [OK, b"c", b"d", TIMEOUT]


def test_the_layout_is_as_documented():
    ring = Ring(3, 2, lib.PYFENCE_POLL)
    assert [ring.put(b"one"), ring.put(b"two"), ring.get(), ring.put(b"six")] == [0, 0, b"one", 0]
    assert lib.pyfence_fixed_fifo_shutdown(ring.consumer) == OK
    header = struct.pack("=QQIIIIQ88xQ120xQ120x", 0x1_58464650, 2, 1, 1, 0, 0, 3, 3, 1)
    assert ring.buffer == header + b"sixtwo" + GUARD


def test_the_capacity_is_as_many_records_as_fit():
    fifo, memory = handle(), ffi.new("uint64_t[]", 100)
    assert create(memory, SLOTS + 49, 10, fifo=fifo) == OK
    assert lib.pyfence_fixed_fifo_capacity(fifo) == 4
    assert lib.pyfence_fixed_fifo_record_size(fifo) == 10


@pytest.mark.parametrize("size, capacity", [(0, 1), (1, 0), (2**24, 2**24 + 1), (2**63, 2)])
def test_no_memory_suits_an_empty_or_a_huge_ring(size, capacity):
    assert lib.pyfence_fixed_fifo_nbytes(size, capacity) == 0


def test_create_refuses_bad_arguments_and_writes_nothing():
    memory = ffi.new("uint64_t[]", [7] * 100)
    assert create(memory, 800, 0) == create(memory, 800, 8, flags=2) == INVALID
    assert create(ffi.NULL, 800, 8) == create(memory, 2**60, 8) == INVALID
    assert create(memory, SLOTS + 7, 8) == lib.PYFENCE_TOO_SMALL
    assert create(ffi.cast("char *", memory) + 4, 700, 8) == lib.PYFENCE_MISALIGNED
    assert list(memory) == [7] * 100


@pytest.mark.parametrize("size", [0, 3, 5])
def test_another_size_is_refused_and_loses_nothing(size):
    ring, out = Ring(4, 8), ffi.new("char[8]")
    assert [ring.put(b"zero"), ring.put(b"one."), ring.get()] == [OK, OK, b"zero"]
    assert ring.put(bytes(size)) == INVALID
    assert lib.pyfence_fixed_fifo_get(ring.consumer, out, size, 0) == INVALID
    assert [ring.get(), ring.get()] == [b"one.", TIMEOUT]


def test_the_two_kinds_of_fifo_refuse_each_other():
    ring = Ring(8, 100)
    with pytest.raises(pf.LayoutError, match="fixed-size records"):
        pf.Fifo.attach(ring.buffer)
    with pf.Fifo.create(ring.buffer):
        status = lib.pyfence_fixed_fifo_attach(handle(), ring.memory, ring.nbytes)
    assert status == lib.PYFENCE_FOREIGN


@pytest.mark.parametrize(
    "damage", [(CAPACITY, 0), (CAPACITY, 5), (SIZE, 0), (SIZE, 9), (SIZE, 2**62), (FLAGS, 2, "I")]
)
def test_attach_refuses_a_damaged_header(damage):
    ring = Ring(8, 4)
    ring.set(*damage)
    assert lib.pyfence_fixed_fifo_attach(handle(), ring.memory, ring.nbytes) == CORRUPT


@pytest.mark.parametrize("damage", [(TAG, 0), (SHUT, 2, "I"), (WRITE, 5), (READ, 1)])
def test_put_and_get_report_damage(damage):
    ring = Ring(1, 4)
    ring.set(*damage)
    assert ring.put(b"x") == ring.get() == CORRUPT


@pytest.mark.parametrize("size, capacity", SHAPES)
def test_no_header_makes_a_call_leave_the_memory(size, capacity):
    ring, rng = Ring(size, capacity), random.Random(size)
    for _ in range(40):
        near = rng.choice([0, 2**32, 2**63, 2**64, rng.getrandbits(64)])
        for offset in (CAPACITY, SIZE, WRITE, READ):
            ring.set(offset, (near + rng.randint(-capacity, capacity) // 2) % 2**64)
        for _ in range(rng.randrange(capacity + 2)):
            assert ring.put(bytes(size)) in (OK, TIMEOUT, CORRUPT)
        for _ in range(rng.randrange(capacity + 2)):
            assert ring.get() not in (SHUTDOWN, INVALID)
        assert ring.buffer.endswith(GUARD)


def test_after_a_shutdown_the_consumer_gets_what_was_put():
    ring = Ring(1, 4)
    assert ring.put(b"a") == ring.put(b"b") == lib.pyfence_fixed_fifo_shutdown(ring.consumer) == OK
    assert [ring.put(b"c"), ring.get(), ring.get(), ring.get()] == [SHUTDOWN, b"a", b"b", SHUTDOWN]


@pytest.mark.parametrize("flags", [0, lib.PYFENCE_POLL])
def test_a_wait_lasts_as_long_as_its_timeout(flags):
    ring, began = Ring(1, 1, flags), time.perf_counter()
    assert [ring.get(10**7), ring.put(b"a"), ring.put(b"b", 10**7)] == [TIMEOUT, OK, TIMEOUT]
    assert time.perf_counter() - began >= 0.019


def test_each_side_sleeps_on_its_event_and_is_woken_there():
    ring = Ring(1, 1)
    getting = in_thread(ring.get, lib.PYFENCE_FOREVER)
    ring.await_sleeper(READABLE)
    assert (ring.put(b"a"), getting.result(PATIENCE), ring.put(b"b")) == (OK, b"a", OK)
    putting = in_thread(ring.put, b"c", lib.PYFENCE_FOREVER)
    ring.await_sleeper(WRITABLE)
    assert (ring.get(), putting.result(PATIENCE)) == (b"b", OK)
    assert min(struct.unpack_from("=II", ring.buffer, READABLE)) >= 2
