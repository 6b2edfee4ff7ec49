"""Time does not pass for the code under test, and does for everything else."""

import threading
import time
from time import monotonic, sleep

import pytest
from scenarios import hangs, raise_flag, results, sharing, violation

from pyfence import model

pytestmark = pytest.mark.one_backend


def through_the_module(buf):
    deadline = time.monotonic() + 1e-9
    while not buf[0]:
        time.sleep(3600)
        if time.monotonic() > deadline:
            raise TimeoutError


def by_imported_names(buf):
    deadline = monotonic() + 1e-9
    while not buf[0]:
        sleep(3600)
        if monotonic() > deadline:
            raise TimeoutError


@pytest.mark.parametrize("poll", [through_the_module, by_imported_names])
def test_a_polling_loop_neither_sleeps_nor_reaches_its_deadline(poll):
    assert results(raise_flag, poll) == {None}
    assert hangs(poll, lambda buf: None)


@pytest.mark.parametrize("clock", ["monotonic_ns", "perf_counter_ns", "time_ns"])
def test_a_message_may_carry_a_timestamp(clock):
    def stamp(buf):
        buf.cast("Q")[1] = getattr(time, clock)()
        return buf[0]

    assert results(raise_flag, stamp) == {0, 1}


def test_a_bad_sleep_still_raises():
    assert isinstance(violation(sharing(lambda buf: time.sleep(-1))).__cause__, ValueError)


def test_the_real_functions_are_back_after_a_failure():
    before = time.sleep, time.monotonic, sleep, monotonic
    violation(sharing(by_imported_names))
    assert (time.sleep, time.monotonic, sleep, monotonic) == before


def test_time_passes_for_a_thread_outside_the_check():
    slept = []

    def outside():
        start = time.perf_counter()
        time.sleep(0.002)
        slept.append(time.perf_counter() - start)

    def scenario():
        other = threading.Thread(target=outside)
        other.start()
        other.join()
        return [lambda: None]

    model.check(scenario)
    assert min(slept) > 0.001
