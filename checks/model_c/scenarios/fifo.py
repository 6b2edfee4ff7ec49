"""The FIFO, with the smallest ring: three of the longest messages fill it."""

import ctypes

import pyfence as pf
from checks.model_c.library import FOREVER, scenario

NBYTES = pf.Fifo.nbytes(256)
LONGEST = 64
POLL = pf.lib.PYFENCE_POLL
SLEEP_FENCES = "wait/sleep.?:*:seq_cst_fence"


def message(number, size):
    return bytes([number]) * size


def ends(c, flags=0):
    producer, consumer = c.handle(), c.handle()
    c.ok.fifo_create(producer, c.address(0), NBYTES, flags)
    c.ok.fifo_attach(consumer, c.address(0), NBYTES)
    return producer, consumer


def put(c, fifo, data):
    c.ok.fifo_put(fifo, data, len(data), FOREVER)


def get(c, fifo):
    """The next message, or None after a shutdown."""
    data, size = ctypes.create_string_buffer(LONGEST), ctypes.c_uint64()
    status = c.fifo_get(fifo, data, LONGEST, size, FOREVER)
    assert status in (pf.lib.PYFENCE_OK, pf.lib.PYFENCE_SHUTDOWN), f"get returned status {status}"
    return None if status else data.raw[: size.value]


def fill(c, producer):
    for number in (1, 2, 3):
        put(c, producer, message(number, LONGEST))


@scenario("handoff/ring.h:*", SLEEP_FENCES)
def consumer_sleeps(c):
    producer, consumer = ends(c)
    messages = message(1, 20), b""

    def produce():
        for data in messages:
            put(c, producer, data)

    def consume():
        for data in messages:
            assert get(c, consumer) == data

    return produce, consume


@scenario(SLEEP_FENCES)
def producer_sleeps(c):
    """The ring is full, so the next message wraps round and overwrites the first two."""
    producer, consumer = ends(c)
    fill(c, producer)

    def produce():
        put(c, producer, message(4, LONGEST))

    def consume():
        got = [get(c, consumer) for _ in range(2)]
        assert got == [message(number, LONGEST) for number in (1, 2)]

    return produce, consume


@scenario("handoff/ring.h:*", "handoff/fifo_consumer.c:hand_back:release")
def two_laps_by_polling(c):
    """Headers come to lie where payloads lay, and the payloads look like headers."""
    producer, consumer = ends(c, POLL)
    header = (8 << 8 | 0x4D).to_bytes(8, "little")
    messages = [(header * 8)[: size - 1] + bytes([i]) for i, size in enumerate((64, 41, 64) * 2)]

    def produce():
        for data in messages:
            c.ok.fifo_wait_room(producer, len(data), FOREVER)
            put(c, producer, data)

    def consume():
        got = []
        for _ in messages:
            c.ok.fifo_wait_message(consumer, FOREVER)
            got.append(get(c, consumer))
        assert got == messages

    return produce, consume


@scenario("handoff/ring.h:*", "handoff/fifo_consumer.c:hand_back:release")
def in_place(c):
    producer, consumer = ends(c, POLL)
    fill(c, producer)

    def produce():
        place = ctypes.c_uint64()
        c.ok.fifo_reserve(producer, LONGEST, place, FOREVER)
        c.view(place.value, 40)[:] = message(4, 40)
        c.ok.fifo_commit(producer, 40)

    def consume():
        place, size, got = ctypes.c_uint64(), ctypes.c_uint64(), []
        for _ in range(4):
            c.ok.fifo_peek(consumer, place, size, FOREVER)
            got.append(bytes(c.view(place.value, size.value)))
            c.ok.fifo_consume(consumer)
        assert got == [message(1, 64), message(2, 64), message(3, 64), message(4, 40)]

    return produce, consume


@scenario(SLEEP_FENCES)
def batch_larger_than_the_room(c):
    """The producer must wake the consumer for what it has put before it goes to sleep itself."""
    producer, consumer = ends(c)
    messages = [message(number, LONGEST) for number in (1, 2, 3, 4)]

    def produce():
        kept = [ctypes.create_string_buffer(data, LONGEST) for data in messages]
        spans = [word for data in kept for word in (ctypes.addressof(data), LONGEST)]
        sent = ctypes.c_uint64()
        status = c.fifo_put_many(producer, (ctypes.c_uint64 * 8)(*spans), 4, sent, FOREVER)
        assert status == pf.lib.PYFENCE_SHUTDOWN

    def consume():
        c.ok.fifo_wait_message(consumer, FOREVER)
        c.ok.fifo_shutdown(consumer)

    return produce, consume


@scenario("handoff/fifo.c:pyfence_fifo_shutdown:release", "handoff/fifo_consumer.c:look:acquire")
def shutdown_loses_nothing_by_polling(c):
    """Without the wake-up's fence, which would do the work of the release."""
    return shutdown_loses_nothing(c, POLL)


@scenario(SLEEP_FENCES)
def shutdown_loses_nothing(c, flags=0):
    producer, consumer = ends(c, flags)

    def produce():
        put(c, producer, b"last")
        c.ok.fifo_shutdown(producer)

    def consume():
        assert get(c, consumer) == b"last"
        assert get(c, consumer) is None

    return produce, consume


@scenario(SLEEP_FENCES)
def shutdown_wakes_the_producer(c):
    producer, consumer = ends(c)
    fill(c, producer)

    def produce():
        status = c.fifo_put(producer, message(4, LONGEST), LONGEST, FOREVER)
        assert status == pf.lib.PYFENCE_SHUTDOWN

    return produce, lambda: c.ok.fifo_shutdown(consumer)


@scenario("handoff/layout.h:*")
def attach_races_with_create(c):
    def create():
        c.ok.fifo_create(c.handle(), c.address(0), NBYTES, 0)

    def attach():
        status = c.fifo_attach(c.handle(), c.address(0), NBYTES)
        assert status in (pf.lib.PYFENCE_OK, pf.lib.PYFENCE_FOREIGN)

    return create, attach
