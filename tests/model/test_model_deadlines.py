"""A deadline may pass at any turn. What follows is checked, unless it merely raises."""

import datetime
import os
import queue
import time
import timeit
from time import monotonic as now

import pytest
from scenarios import collector, fenced, hangs, message, raise_flag, results, sharing, violation

import pyfence as pf
from pyfence import model

pytestmark = pytest.mark.one_backend


class Timer:
    clock = staticmethod(time.perf_counter)


CLOCKS = {
    "monotonic": lambda: time.monotonic(),
    "time_ns": lambda: time.time_ns() / 1e9,
    "whole seconds": lambda: int(time.time()),
    "process_time": lambda: time.process_time(),
    "imported": lambda: now(),
    "a default": lambda clock=time.monotonic: clock(),
    "on a class": lambda: Timer.clock(),
    "timeit": lambda: timeit.default_timer(),
    "datetime": lambda: datetime.datetime.now().timestamp(),
    "localtime": lambda: time.mktime(time.localtime()),
    "os.times": lambda: os.times().elapsed,
}


@pytest.mark.slow
@pytest.mark.parametrize("clock", CLOCKS)
def test_a_deadline_passes_on_any_clock(clock):
    read = CLOCKS[clock]

    def wait(buf):
        end = read() + 3600
        while not buf[0]:
            if read() > end:
                return "late"
        return "seen"

    assert results(raise_flag, wait) == {"late", "seen"}
    assert results(wait) == {"late"}


GO_ON = []
goes_on = collector(GO_ON)


@goes_on
def breaks_out(buf, correct):
    end = now() + 1
    while now() < end:
        if buf[0]:
            return fenced(True)
    return not correct


@goes_on
def looks_once_more(buf, correct):
    end = now() + 1
    while not (buf[0] and fenced(True)):
        if now() > end:
            if not buf[0]:
                raise TimeoutError
            return fenced(correct)
    return True


@goes_on
def has_a_soft_and_a_hard_deadline(buf, correct):
    start = now()
    while not buf[0]:
        waited = now() - start
        if waited > 30:
            raise TimeoutError
        if waited > 2:
            return not correct
    return fenced(True)


@goes_on
def remembers_that_it_was_slow(buf, correct):
    start, slow = now(), False
    while not buf[0]:
        slow = now() - start > 0.1
        if now() - start > 60:
            raise TimeoutError
    return fenced(correct or not slow)


@goes_on
def looks_at_the_clock_now_and_then(buf, correct):
    end, spins = now() + 1, 0
    while not buf[0]:
        spins += 1
        if spins % 256 == 0 and now() > end:
            return not correct
    return fenced(True)


@goes_on
def acts_on_the_last_turn_s_time(buf, correct):
    start = latest = now()
    while not buf[0]:
        if latest - start > 1:
            return not correct
        latest = now()
    return fenced(True)


@goes_on
def tries_several_times(buf, correct):
    for _ in range(5):
        if breaks_out(buf, True):
            return True
    return not correct


@goes_on
def counts_its_timeouts_in_memory(buf, correct):
    while not breaks_out(buf, True):
        buf[4] += 1
        if buf[4] == 2 and not correct:
            break
    return True


@goes_on
def beats_by_the_clock(buf, correct):
    due = now()
    while not buf[0]:
        if now() > due:
            buf.cast("d")[4] = due = now() + 1
    return fenced(correct)


@goes_on
def beats_with_the_time(buf, correct):
    end = now() + 1
    while not buf[0]:
        buf.cast("d")[4] = now()
        if now() > end:
            return not correct
    return fenced(True)


@goes_on
def catches_its_own_timeout(buf, correct):
    try:
        raises_in_the_loop(buf)
    except RuntimeError:
        return not correct
    return fenced(True)


@goes_on
def trusts_a_lease(buf, correct):
    end = now() + 5
    return fenced(True) if buf[0] else not correct and now() > end


@goes_on
def delays_by_spinning(buf, correct):
    while not buf[0]:
        end = now() + 0.001
        while now() < end:
            pass
    return fenced(correct)


@goes_on
def retries_a_timed_wait(buf, correct):
    for _ in range(200):
        try:
            return pf.AtomicU32.from_buffer(buf).wait(0, timeout=1, order=pf.ACQUIRE)
        except TimeoutError:
            continue
    return not correct


@pytest.mark.slow
@pytest.mark.parametrize("wait", GO_ON)
def test_what_follows_a_deadline_is_checked(wait):
    assert "no data" in str(violation(message(wait, False), fixes=False).__cause__)
    assert model.check(message(wait, True)).executions > 0


RAISE = []
raises = collector(RAISE)


@raises
def raises_in_the_loop(buf):
    end = now() + 1
    while not buf[0]:
        if now() > end:
            raise RuntimeError("no answer")


@raises
def asserts_in_the_loop(buf):
    start = time.time()
    while not buf[0]:
        elapsed = time.time() - start
        assert elapsed < 5
        time.sleep(0.01)


@raises
def raises_after_the_loop(buf):
    end = now() + 1
    while now() < end:
        if buf[0]:
            return
    raise OSError("no answer")


@raises
def raises_empty(buf):
    if not breaks_out(buf, True):
        raise queue.Empty


@raises
def asserts_the_answer(buf):
    assert breaks_out(buf, True)


@raises
def keeps_the_answer_first(buf):
    answer = breaks_out(buf, True)
    if not answer:
        raise RuntimeError("no answer")


@raises
def asserts_the_flag(buf):
    end = now() + 1
    while now() < end and not buf[0]:
        pass
    assert buf[0] == 1


@raises
def is_timed_by_a_generator(buf):
    def ticks(seconds):
        end = now() + seconds
        while now() < end:
            yield
        raise RuntimeError("no answer")

    for _ in ticks(1):
        if buf[0]:
            return


@raises
def polls_several_places(buf):
    end = now() + 1
    while True:
        for place in (2, 1, 0):
            if buf[place]:
                return
        if now() >= end:
            raise RuntimeError("no answer")


@raises
def withdraws_before_it_raises(buf):
    buf[4], end = 1, now() + 1
    while not buf[0]:
        if now() > end:
            buf[4] = 0
            raise TimeoutError


@raises
def counts_and_beats(buf):
    end, turns = now() + 1, 0
    while not buf[0]:
        turns += 1
        buf[4] = turns % 256
        if now() > end:
            raise TimeoutError(turns)


@pytest.mark.parametrize("wait", RAISE)
def test_merely_raising_counts_only_if_the_wait_could_never_have_ended(wait):
    assert results(raise_flag, wait) == {None}
    assert hangs(wait, lambda buf: None)


def test_a_wait_that_only_its_deadline_or_a_write_can_end_rests_only_on_the_times_tried():
    result = model.check(sharing(raise_flag, raises_in_the_loop))
    assert (result.executions, result.abandoned) == (1, 0)
    (bound,) = result.bounds
    assert "clock was tried at only some times" in bound


def test_the_code_between_two_close_deadlines_is_checked():
    def read(buf):
        start = time.monotonic()
        while not buf[0]:
            waited = time.monotonic() - start
            if waited > 10:
                raise TimeoutError
            if waited > 9:
                break
        assert buf[0] or buf[8]

    assert violation(sharing(raise_flag, read)).kind == "exception"


def test_an_assertion_about_data_is_no_timeout():
    def write(buf):
        buf[8] = 42

    def read(buf):
        end = now() + 1
        while (data := buf[8]) != 42 and now() < end:
            pass
        assert data == 42

    assert violation(sharing(write, read)).kind == "exception"


def test_a_deadline_may_pass_before_the_first_poll():
    def set_and_wait(buf):
        raise_flag(buf)
        return breaks_out(buf, True)

    assert results(set_and_wait) == {True, False}


@pytest.mark.parametrize("fence", [True, False])
@pytest.mark.slow
def test_draining_until_a_timeout(fence):
    def write(buf):
        for n in (1, 2):
            buf[8 + n] = n
            pf.wmb()
            buf[0] = n

    def drain(buf):
        got, last = [], now()
        while now() - last < 0.5:
            if buf[0] > len(got) and fenced(fence):
                got.append(buf[9 + len(got)])
                last = now()
        return got

    found = results(write, drain)
    assert found >= {(), (1,), (1, 2)}
    assert (len(found) == 3) == fence


def test_a_deadline_may_be_set_by_the_scenario():
    def scenario():
        end = now() + 1
        return [lambda: now() > end]

    assert model.outcomes(scenario) == {(False,), (True,)}


def test_measuring_time_adds_no_executions():
    def measure(buf):
        start = now()
        buf.cast("d")[1] = time.time()
        return buf[0], now() - start

    assert results(raise_flag, measure) == {(0, 0), (1, 0)}
