"""Pins the bytes of docs/layouts.md. A change that fails here needs a new layout version."""

import struct
import time

import pytest
from support import PATIENCE, in_thread

import pyfence as pf

FIFO_TAG, MBARRIER_TAG, SIGNAL_TAG = 0x1_49464650, 0x1_424D4650, 0x1_47534650
WRITE, STALLED_AT, WANTED, READ, RELEASED, RING = 128, 136, 144, 256, 264, 384
MESSAGE, TRIMMED, SKIP, WRAP = 0x4D, 0x54, 0x53, 0x57
VALID, PARITY, PENDING = 1 << 63, 1 << 62, 1 << 42


def dirty(nbytes):
    return bytearray(b"\xee" * nbytes)


def words(*values):
    return struct.pack(f"={len(values)}Q", *values)


def u64(buffer, offset):
    return struct.unpack_from("=Q", buffer, offset)[0]


def u32(buffer, offset):
    return struct.unpack_from("=I", buffer, offset)[0]


def fifo_image(capacity, ring=b"", flags=0):
    header = struct.pack("=QQI", FIFO_TAG, capacity, flags)
    return bytearray(header.ljust(RING, b"\0") + ring.ljust(capacity, b"\0"))


def mbarrier_image(state, expected):
    return bytearray(struct.pack("=QQI108x", MBARRIER_TAG, state, expected))


def signal_image(value, flags=0):
    return bytearray(struct.pack("=QQI108x", SIGNAL_TAG, value, flags))


def test_sizes():
    assert (pf.Fifo.nbytes(1000), pf.MBarrier.nbytes(), pf.Signal.nbytes()) == (1384, 128, 128)


@pytest.mark.parametrize("sleep, flags", [(True, 0), (False, 1)])
def test_a_new_fifo(sleep, flags):
    buffer = dirty(RING + 320)
    pf.Fifo.create(buffer, sleep=sleep)
    assert buffer[: RING + 8] == fifo_image(320, flags=flags)[: RING + 8]


def test_messages_are_padded_and_followed_by_a_zero_header():
    buffer = dirty(RING + 256)
    fifo = pf.Fifo.create(buffer)
    fifo.put(b"nine byte")
    fifo.put(b"")
    assert buffer[RING : RING + 17] == words(9 << 8 | MESSAGE) + b"nine byte"
    assert buffer[RING + 24 : RING + 40] == words(MESSAGE, 0)
    assert buffer[WRITE:RING] == words(32).ljust(256, b"\0")


def test_the_consumer_moves_read_and_released():
    buffer = dirty(RING + 256)
    fifo = pf.Fifo.create(buffer)
    fifo.put(b"one")
    fifo.put(b"two")
    fifo.get()
    assert buffer[READ:RING] == words(16, 16).ljust(128, b"\0")


def test_released_stays_behind_a_view_that_is_alive():
    buffer = dirty(RING + 256)
    fifo = pf.Fifo.create(buffer)
    fifo.put(b"one")
    with fifo.borrow() as view:
        part = view[1:]
    assert (u64(buffer, READ), u64(buffer, RELEASED), part) == (16, 0, b"ne")


def test_a_record_that_does_not_fit_starts_the_next_lap():
    buffer = dirty(RING + 320)  # so a lap is 512
    fifo = pf.Fifo.create(buffer)
    for _ in range(4):
        fifo.put(bytes(64))
        fifo.get()
    fifo.put(b"w" * 24)  # it would end with the ring, and leave no room for the next header
    assert u64(buffer, RING + 288) == WRAP
    assert buffer[RING : RING + 40] == words(24 << 8 | MESSAGE) + b"w" * 24 + words(0)
    assert u64(buffer, WRITE) == 512 + 32


def test_a_producer_that_finds_no_room_says_what_it_needs():
    buffer = dirty(RING + 256)
    fifo = pf.Fifo.create(buffer)
    assert [fifo.try_put(bytes(64)) for _ in range(4)] == [True, True, True, False]
    assert (u64(buffer, STALLED_AT), u64(buffer, WANTED)) == (216, 80)


def test_shutdown():
    buffer = dirty(RING + 256)
    pf.Fifo.create(buffer).shutdown()
    assert buffer[16:32] == struct.pack("=4I", 0, 1, 0, 0)


def test_each_kind_of_record_from_another_producer_is_understood():
    ring = words(2 << 8 | MESSAGE) + b"hi......"
    ring += words(8 << 8 | SKIP) + b"........"
    ring += words(24 << 8 | TRIMMED) + b"short..........." + words(5)
    image = fifo_image(256, ring)
    image[WRITE : WRITE + 8] = words(len(ring))
    fifo = pf.Fifo.attach(image)
    assert [fifo.try_get() for _ in range(3)] == [b"hi", b"short", None]


def test_a_new_mbarrier():
    buffer = dirty(128)
    pf.MBarrier.create(buffer, count=5)
    assert buffer == mbarrier_image(VALID | 5 * PENDING, 5)


@pytest.mark.parametrize(
    "method, arguments, state, expected",
    [
        ("arrive", [2], VALID | 3 * PENDING, 5),
        ("arrive", [5], VALID | PARITY | 5 * PENDING, 5),
        ("arrive_drop", [], VALID | 4 * PENDING, 4),
        ("expect_tx", [1000], VALID | 5 * PENDING | 1000, 5),
        ("complete_tx", [1], VALID | 5 * PENDING | (PENDING - 1), 5),
        ("inval", [], 5 * PENDING, 5),
    ],
)
def test_the_state_of_an_mbarrier(method, arguments, state, expected):
    buffer = mbarrier_image(VALID | 5 * PENDING, 5)
    getattr(pf.MBarrier.attach(buffer), method)(*arguments)
    assert buffer == mbarrier_image(state, expected)


@pytest.mark.parametrize("sleep, flags", [(True, 0), (False, 1)])
def test_a_signal(sleep, flags):
    buffer = dirty(128)
    signal = pf.Signal.create(buffer, sleep=sleep)
    assert buffer == signal_image(0, flags)
    signal.set(0x0102030405060708)
    assert buffer == signal_image(0x0102030405060708, flags)
    assert signal.address == pf.AtomicU64.from_buffer(buffer, 8).address


def full_fifo():
    image = fifo_image(256)
    with pf.Fifo.attach(image) as fifo:
        while fifo.try_put(b""):
            pass
    return image


@pytest.mark.parametrize(
    "kind, image, event, wait, wake",
    [
        ("Fifo", lambda: fifo_image(256), 24, ("get",), ("put", b"")),
        ("Fifo", full_fifo, 28, ("put", b""), ("get_many", 10)),
        (
            "MBarrier",
            lambda: mbarrier_image(VALID | PENDING, 1),
            20,
            ("wait_parity", 0),
            ("arrive",),
        ),
        ("Signal", lambda: signal_image(0), 20, ("wait_until", "==", 1), ("set", 1)),
    ],
)
def test_a_sleeper_sets_bit_0_of_its_event_and_the_waker_adds_1(kind, image, event, wait, wake):
    buffer = image()
    waiter, waker = (getattr(pf, kind).attach(buffer) for _ in range(2))
    waiting = in_thread(getattr(waiter, wait[0]), *wait[1:])
    deadline = time.monotonic() + PATIENCE
    while u32(buffer, event) != 1:
        assert time.monotonic() < deadline
        time.sleep(0.001)
    getattr(waker, wake[0])(*wake[1:])
    waiting.result(PATIENCE)
    assert u32(buffer, event) >> 1 == 1


@pytest.mark.parametrize(
    "kind, image",
    [
        ("Fifo", fifo_image(256)),
        ("MBarrier", mbarrier_image(VALID | PENDING, 1)),
        ("Signal", signal_image(0)),
    ],
    ids=["Fifo", "MBarrier", "Signal"],
)
def test_another_version_is_refused(kind, image):
    with pytest.raises(pf.LayoutError, match="version"):
        getattr(pf, kind).attach(bytearray(words(u64(image, 0) + (1 << 32)) + image[8:]))
