"""The FIFO of fixed-size records. fixed_fifo.c has the inline calls."""

import pyfence as pf
from checks.model_c.library import scenario

POLL, SHUTDOWN = pf.lib.PYFENCE_POLL, pf.lib.PYFENCE_SHUTDOWN
SLEEP_FENCES = "wait/sleep.?:*:seq_cst_fence"


def ends(c, capacity, flags=0):
    producer, consumer = c.handle(), c.handle()
    nbytes = pf.lib.pyfence_fixed_fifo_nbytes(8, capacity)
    c.ok.fixed_fifo_create(producer, c.address(0), nbytes, 8, flags)
    c.ok.fixed_fifo_attach(consumer, c.address(0), nbytes)
    return producer, consumer


def stream(c, capacity, flags, words):
    producer, consumer = ends(c, capacity, flags)

    def produce():
        for word in words:
            c.ok.word_put(producer, word)

    def consume():
        assert [c.word_get(consumer) for _ in words] == words

    return produce, consume


@scenario("fixed_fifo.h:*", "handoff/fixed_fifo.c:look:acquire:2")
def slots_are_reused_by_polling(c):
    return stream(c, 2, POLL, [1, 2, 3, 4])


@scenario(SLEEP_FENCES)
def either_side_sleeps(c):
    return stream(c, 1, 0, [1, 2])


@scenario("handoff/fixed_fifo.c:*shutdown:release", "handoff/fixed_fifo.c:look:acquire")
def shutdown_loses_nothing_by_polling(c):
    """Without the wake-up's fence, which would do the work of the release."""
    return shutdown_loses_nothing(c, POLL)


@scenario(SLEEP_FENCES)
def shutdown_loses_nothing(c, flags=0):
    producer, consumer = ends(c, 1, flags)

    def produce():
        c.ok.word_put(producer, 1)
        c.ok.fixed_fifo_shutdown(producer)

    def consume():
        assert [c.word_get(consumer), c.word_get(consumer)] == [1, -SHUTDOWN]

    return produce, consume


@scenario(SLEEP_FENCES)
def shutdown_wakes_the_producer(c):
    producer, consumer = ends(c, 1)
    c.ok.word_put(producer, 1)

    def produce():
        assert c.word_put(producer, 2) == SHUTDOWN

    return produce, lambda: c.ok.fixed_fifo_shutdown(consumer)
