"""Put-with-signal. Its handle never changes, so the threads share one."""

import ctypes
from functools import partial

import pyfence as pf
from checks.model_c.library import FOREVER, scenario

DATA = 256
SET, ADD = pf.lib.PYFENCE_SIGNAL_SET, pf.lib.PYFENCE_SIGNAL_ADD
ACQUIRE = "handoff/put_signal.c:pyfence_signal_load:acquire"
SLEEP_FENCES = "wait/sleep.?:*:seq_cst_fence"


def create(c, flags=0):
    signal = c.handle()
    c.ok.signal_create(signal, c.address(0), pf.Signal.nbytes(), flags)
    return signal


def put(c, signal, slot, value, op):
    c.ok.signal_put(signal, c.address(DATA + 16 * slot), bytes([slot + 1]) * 16, 16, value, op)


def expect(c, signal, value, slots):
    c.ok.signal_wait_until(signal, pf.lib.PYFENCE_CMP_GE, value, ctypes.c_uint64(), FOREVER)
    for slot in slots:
        assert c.buf[DATA + 16 * slot :][:16] == bytes([slot + 1]) * 16


@scenario("handoff/put_signal.c:publish:release", ACQUIRE, SLEEP_FENCES)
def generations(c):
    signal = create(c)

    def writer():
        for slot in range(2):
            put(c, signal, slot, slot + 1, SET)

    def reader():
        for slot in range(2):
            expect(c, signal, slot + 1, [slot])

    return writer, reader


@scenario("handoff/put_signal.c:publish:release:2", ACQUIRE, SLEEP_FENCES)
def two_writers_add(c):
    signal = create(c)
    writers = [partial(put, c, signal, slot, 1, ADD) for slot in (0, 1)]
    return *writers, partial(expect, c, signal, 2, [0, 1])


@scenario("handoff/put_signal.c:publish:release", ACQUIRE)
def by_polling(c):
    signal = create(c, pf.lib.PYFENCE_POLL)
    return partial(put, c, signal, 0, 1, SET), partial(expect, c, signal, 1, [0])
