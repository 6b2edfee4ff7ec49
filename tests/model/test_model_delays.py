"""Time passes in these programs, but what they raise is about their data, and is no deadline."""

import queue
import runpy
import time
import unittest
from time import monotonic as now

import pytest
from scenarios import collector, fenced, raise_flag, results, sharing, violation

import pyfence as pf
from pyfence import model

pytestmark = pytest.mark.one_backend


def spin(seconds=0.001):
    end = now() + seconds
    while now() < end:
        pass


def look(buf, correct):
    """The data, or what it is to be if the flag is not up."""
    return buf[8] if buf[0] and fenced(correct) else 42


def validate(data):
    assert data == 42


READERS = []
reader = collector(READERS)


@reader
def after_a_delay(buf, correct):
    data = look(buf, correct)
    spin()
    assert data


@reader
def after_timestamps(buf, correct):
    data = look(buf, correct)
    stamps = [now() for _ in range(30)]
    assert data == 42, stamps


@reader
def finds_a_queue_empty_after_a_delay(buf, correct):
    items = queue.Queue()
    if look(buf, correct):
        items.put(1)
    spin()
    items.get_nowait()


@reader
def delays_well_within_its_deadline(buf, correct):
    start, data = now(), look(buf, correct)
    spin(0.5)
    assert now() - start < 2
    validate(data)


@reader
def looks_at_its_deadline_for_each_item(buf, correct):
    end, data = now() + 5, look(buf, correct)
    for _ in range(50):
        if now() > end:
            raise TimeoutError
    validate(data)


@reader
def asserts_from_time_to_time(buf, correct):
    last, data = now(), look(buf, correct)
    if now() - last > 0.1:
        assert data


@reader
def raises_from_time_to_time(buf, correct):
    last, data = now(), look(buf, correct)
    if now() - last > 0.1:
        if data != 42:
            raise ValueError


@reader
def divides_from_time_to_time(buf, correct):
    last, data = now(), look(buf, correct)
    if now() - last > 0.1:
        divmod(1, data)


@reader
def counts_errors_for_a_second(buf, correct):
    errors, end = 0, now() + 1
    while now() < end:
        errors += look(buf, correct) != 42
    assert not errors


@reader
def counts_errors_in_ten_samples(buf, correct):
    errors = 0
    for _ in range(10):
        errors += look(buf, correct) != 42
        time.sleep(0.01)
    assert not errors


@reader
def validates_after_a_wait(buf, correct):
    end = now() + 1
    while True:
        data = look(buf, correct)
        if buf[16] or now() > end:
            break
    validate(data)


@reader
def counts_errors_until_it_has_expired(buf, correct):
    errors, end = 0, now() + 1

    def expired():
        return now() > end

    while not expired():
        errors += look(buf, correct) != 42
    assert not errors


@reader
def returns_unless_work_is_due(buf, correct):
    last, data = now(), look(buf, correct)
    if now() - last < 1:
        return
    assert data


@reader
def asserts_on_a_stamped_record(buf, correct):
    for _ in range(2):
        spin()
        record = {"time": now(), "data": look(buf, correct)}
        assert record["data"] > 0


@reader
def monitors_while_it_waits(buf, correct):
    last = now()
    while True:
        data = look(buf, correct)
        if now() - last > 1:
            last = now()
            assert data == 42
        if buf[0]:
            return


@reader
def checks_its_time_as_unittest_does(buf, correct):
    start, data = now(), look(buf, correct)
    elapsed: float = now() - start
    unittest.TestCase().assertLess(elapsed, 5)
    validate(data)


@reader
def looks_at_its_deadline_before_it_polls(buf, correct, strict=True):
    end = now() + 5
    while True:
        if now() > end:
            if strict:
                raise RuntimeError("late")
        if buf[0]:
            return validate(look(buf, correct))


@pytest.mark.slow
@pytest.mark.parametrize("read", READERS)
def test_a_missing_fence_is_found_though_time_has_passed(read):
    def write(buf):
        buf[8] = 42
        pf.wmb()
        buf[0] = 1

    broken = violation(sharing(write, lambda buf: read(buf, False)), fixes=False)
    assert broken.kind == "exception"
    assert model.check(sharing(write, lambda buf: read(buf, True))).executions > 0


WAITS = []
wait = collector(WAITS)


@wait
def raises_a_timeout(buf):
    end = now() + 0.002
    while not buf[0]:
        spin()
        if now() > end:
            raise TimeoutError


@wait
def raises_after_the_loop(buf):
    end = now() + 0.002
    while now() < end:
        if buf[0]:
            return
        spin()
    raise RuntimeError("late")


@wait
def asserts_on_the_time_spent(buf):
    start = now()
    while not buf[0]:
        spin(0.1)
        spent = now() - start
        assert spent < 5


@wait
def fails_as_unittest_does(buf):
    self, end = unittest.TestCase(), now() + 0.01
    while not buf[0]:
        spin()
        if now() > end:
            self.fail("late")


@pytest.mark.slow
@pytest.mark.parametrize("wait", WAITS)
def test_a_delay_may_use_up_the_time_of_a_wait(wait):
    assert results(raise_flag, wait) == {None}


@pytest.mark.slow
def test_a_verdict_does_not_depend_on_the_files_checked_before(tmp_path):
    end = now() + 3600

    def is_quick(buf):
        assert now() < end

    assert results(is_quick) == {None}
    for number in range(40):
        path = tmp_path / f"other{number}.py"
        path.write_text(f"import time\ndef thread{number}(buf):\n    time.time()\n")
        results(runpy.run_path(str(path))[f"thread{number}"])
    assert results(is_quick) == {None}
