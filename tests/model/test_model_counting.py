"""Loops whose state does not repeat, or cannot be seen: a right one passes, a wrong one fails."""

import array
import collections
import ctypes
import functools
import hashlib
import io
import itertools
import json
import logging
import os
import random
import subprocess
import sys
import time
import types

import numpy as np
import pytest
from scenarios import collector, fenced, hangs, message, raise_flag, results, sharing, violation

import pyfence as pf
from pyfence import model
from pyfence.model import _loops

pytestmark = pytest.mark.one_backend

polls = 0


class Totals:
    polls = 0


# Each of these makes a function that gives 1, 2, 3, ... and keeps its state somewhere else.

COUNTERS = []
counter = collector(COUNTERS)


@counter
def on_a_class():
    class Stats:
        n = 0

        @classmethod
        def add(cls):
            cls.n += 1
            return cls.n

    return Stats.add


@counter
def in_a_global():
    def add():
        global polls
        polls += 1
        return polls

    global polls
    polls = 0
    return add


@counter
def in_a_module():
    module = types.ModuleType("stats")
    exec("n = 0\ndef add():\n global n\n n += 1\n return n", vars(module))
    return lambda: module.add()


@counter
def in_an_installed_package():
    module = types.ModuleType("stats")
    source = "n = 0\ndef add():\n global n\n n += 1\n return n"
    exec(compile(source, os.path.join("site-packages", "stats.py"), "exec"), vars(module))
    return module.add


@counter
def on_a_function():
    def add():
        add.n += 1
        return add.n

    add.n = 0
    return add


@counter
def in_a_keyword_default():
    def add(*, seen=[]):  # noqa: B006
        seen.append(0)
        return len(seen)

    return add


@counter
def under_a_computed_name():
    holder, name = type("Holder", (), {"ab": 0}), "".join("ab")
    return lambda: setattr(holder, name, getattr(holder, name) + 1) or getattr(holder, name)


@counter
def in_itertools():
    return itertools.count(1).__next__


@counter
def in_a_chain_of_iterators():
    return functools.partial(next, itertools.accumulate(itertools.repeat(1)))


@counter
def in_a_generator():
    return functools.partial(next, (n for n in range(1, 10**9)))


@counter
def in_a_deque():
    last = collections.deque([0], maxlen=1)
    return lambda: last.append(last[0] + 1) or last[0]


@counter
def in_an_array():
    cell = array.array("q", [0])
    return lambda: cell.__setitem__(0, cell[0] + 1) or cell[0]


@counter
def in_numpy():
    cell = np.zeros(2, np.int64)[1:]
    return lambda: int(np.add(cell, 1, out=cell)[0])


@counter
def behind_a_pointer():
    pointer = ctypes.pointer(ctypes.c_long())
    return lambda: pointer.__setitem__(0, pointer[0] + 1) or pointer[0]


@counter
def in_a_stream_position():
    stream = io.StringIO()
    return lambda: stream.seek(stream.tell() + 1)


@counter
def in_a_cache_s_statistics():
    cached = functools.cache(int)
    return lambda: cached() or sum(cached.cache_info()[:2])


@counter
def in_a_log_filter():
    log, seen = logging.Logger("polls"), []
    log.addFilter(seen.append)
    return lambda: log.error("poll") or len(seen)


@pytest.mark.slow
@pytest.mark.parametrize("make", COUNTERS)
def test_a_count_that_steers_a_loop_is_found_wherever_it_is_kept(make):
    def wait(buf, correct):
        count = make()
        while not buf[0]:
            if count() == 40 and not correct:
                break
        return fenced(True)

    assert isinstance(violation(message(wait, False), fixes=False).__cause__, AssertionError)
    assert "not proved to wait" in model.check(message(wait, True)).bounds[0]


WAITS = []
wait = collector(WAITS)


@wait
def saturates(buf, correct):
    class Seen:
        misses = 0

    while not buf[0]:
        Seen.misses = min(Seen.misses + 1, 4)
    return fenced(correct or Seen.misses < 4)


@wait
def counts_in_a_global_that_nothing_resets(buf, correct):
    while not buf[0]:
        Totals.polls += 1
    return fenced(correct or Totals.polls != 2)


@wait
def lacks_the_fence_after_many_turns(buf, correct):
    turns = 0
    while not buf[0]:
        turns += 1
    return fenced(correct or turns < 2 * 1250)


@wait
def lacks_the_fence_after_one_exact_count(buf, correct):
    turns = 0
    while not buf[0]:
        turns += 1
    return fenced(correct or turns != 777)


@wait
def lacks_the_fence_on_its_slow_path(buf, correct):
    for _ in range(500):
        if buf[0]:
            return fenced(True)
    while not buf[0]:
        time.sleep(0.01)
    return fenced(correct)


@wait
def passes_its_mode_to_a_helper(buf, correct):
    def poll(is_slow):
        return buf[0] and fenced(correct or not is_slow)

    for turn in itertools.count():
        if poll(turn > 200):
            return True


@wait
def goes_on_when_the_retries_are_used_up(buf, correct):
    for _ in range(10_000):
        if buf[0]:
            return fenced(True)
    return not correct


@wait
def raises_when_the_retries_are_used_up(buf, correct):
    for _ in range(2000):
        if buf[0]:
            break
    else:
        raise RuntimeError("no answer")
    return fenced(correct)


@wait
def has_more_retries_than_are_run(buf, correct):
    for _ in range(10**9):
        if buf[0]:
            return fenced(correct)
    raise TimeoutError


@wait
def sleeps_between_a_few_retries(buf, correct):
    for _ in range(10):
        if buf[0]:
            return fenced(correct)
        time.sleep(0.1)
    pytest.fail("no answer")


@wait
def looks_at_its_peer_now_and_then(buf, correct):
    spins = 0
    while not buf[0]:
        spins += 1
        if spins % 64 == 0 and buf[1]:
            raise ConnectionError
    return fenced(correct)


class Backoff:
    def __init__(self):
        self.step = 0

    def snooze(self):
        if self.step < 6:
            for _ in range(1 << self.step):
                pf.cpu_relax()
        else:
            time.sleep(random.uniform(0, min(2.0 ** min(self.step, 20), 50)) / 1000)
        self.step += 1


@wait
def backs_off_with_jitter(buf, correct):
    backoff = Backoff()
    while not buf[0]:
        backoff.snooze()
    return fenced(correct or backoff.step < 6)


@wait
def doubles_its_delay(buf, correct):
    delay = 1e-6
    while not buf[0]:
        time.sleep(delay)
        delay = min(2 * delay, 0.1)
    return fenced(correct or delay < 0.1)


@wait
def polls_in_a_generator(buf, correct):
    def values():
        while True:
            yield buf[0]

    for value in values():
        if value:
            return fenced(correct)


@wait
def polls_in_c(buf, correct):
    return any(iter(functools.partial(buf.__getitem__, 0), None)) and fenced(correct)


@wait
def hashes_while_it_waits(buf, correct):
    digest = hashlib.sha256()
    while not buf[0]:
        digest.update(b"x")
    return fenced(correct or digest.digest() != hashlib.sha256(b"xxx").digest())


@wait
def beats(buf, correct):
    while not buf[0]:
        buf[4] = 1
    return fenced(correct)


@wait
def beats_with_a_count(buf, correct):
    while not buf[0]:
        buf[4] = (buf[4] + 1) % 256
    return fenced(correct)


@wait
def beats_with_an_atomic(buf, correct):
    pulse = pf.AtomicU32.from_buffer(buf, 4)
    while not buf[0]:
        pulse.fetch_add(1, pf.RELAXED)
    return fenced(correct)


@wait
def beats_now_and_then(buf, correct):
    for spins in itertools.count(1):
        if buf[0]:
            return fenced(correct)
        if spins % 200 == 0:
            buf[4] = spins // 200 % 256


@wait
def beats_and_goes_on_in_the_end(buf, correct):
    for _ in range(300):
        if buf[0]:
            return fenced(True)
        buf[4] = 1
    return not correct


@wait
def beats_and_lacks_the_fence_after_many_turns(buf, correct):
    turns = 0
    while not buf[0]:
        turns += 1
        buf[4] = turns % 256
    return fenced(correct or turns < 50)


@wait
def polls_under_a_lock_of_its_own(buf, correct):
    lock = pf.AtomicU8.from_buffer(buf, 4)
    while True:
        while lock.exchange(1, pf.RELAXED):
            pass
        flag = buf[0]
        lock.store(0, pf.RELAXED)
        if flag:
            return fenced(correct)


@pytest.mark.slow
@pytest.mark.parametrize("wait", WAITS)
def test_a_correct_wait_passes(wait):
    assert model.check(message(wait, True)).executions > 0


DEAR = [
    goes_on_when_the_retries_are_used_up,
    backs_off_with_jitter,
    beats_and_lacks_the_fence_after_many_turns,
    passes_its_mode_to_a_helper,
]


@pytest.mark.parametrize(
    "wait", [pytest.param(wait, marks=[pytest.mark.slow] * (wait in DEAR)) for wait in WAITS]
)
def test_a_wrong_wait_fails(wait):
    failure = violation(message(wait, False), fixes=False)
    assert "no data" in str(failure.__cause__)


@pytest.mark.slow
def test_the_fence_is_proposed_for_a_path_that_only_many_turns_take():
    (fix,) = violation(message(lacks_the_fence_after_many_turns, False)).fixes
    assert (fix.fence, fix.before) == ("pf.rmb()", 'assert buf[8] == 42, "no data"')


@pytest.mark.parametrize(
    "wait",
    [raises_when_the_retries_are_used_up, sleeps_between_a_few_retries, doubles_its_delay, beats],
)
def test_a_wait_that_nobody_ends_is_a_hang(wait):
    assert hangs(lambda buf: wait(buf, True))


def test_a_loop_that_may_yet_give_up_is_no_hang_and_no_pass():
    with pytest.raises(model.Incomplete, match=r"(?s)may give up later.*buf\[0\] stays 0"):
        model.check(sharing(lambda buf: has_more_retries_than_are_run(buf, True)))


@pytest.mark.parametrize("limit", [5, 200])
def test_an_assertion_on_a_bare_count_is_no_timeout(limit):
    def wait(buf):
        for turn in itertools.count():
            assert turn < limit
            if buf[0]:
                return

    assert isinstance(violation(sharing(raise_flag, wait)).__cause__, AssertionError)


def count_turns(buf):
    turns = 0
    while not buf[0]:
        turns += 1
    return turns


@pytest.mark.slow
def test_a_count_may_be_returned_but_its_values_cannot_be_listed():
    assert model.check(sharing(raise_flag, count_turns)).bounds
    with pytest.raises(model.Incomplete, match="cannot all be listed"):
        results(raise_flag, count_turns)


def test_a_count_that_is_published_is_checked():
    def publish(buf):
        buf.cast("I")[1] = count_turns(buf)

    def look(buf):
        raise_flag(buf)
        assert buf.cast("I")[1] < 1000

    assert violation(sharing(look, publish), fixes=False).kind == "exception"


def test_turns_that_behave_alike_add_no_executions():
    assert model.check(message(backs_off_with_jitter, True)).executions == 1


def test_a_proved_wait_rests_on_no_bound():
    assert model.check(message(saturates, True)).bounds == ()


def test_the_command_says_what_a_pass_rests_on(tmp_path):
    (file := tmp_path / "spin.py").write_text(
        "from pyfence import model\n"
        "def scenario():\n"
        "    buf = model.Memory(1)\n"
        "    def wait(n=0):\n"
        "        while not buf[0]: n += 1\n"
        "    return wait, lambda: buf.__setitem__(0, 1)\n"
    )
    command = [sys.executable, "-m", "pyfence", "check", f"{file}:scenario", "--json"]
    report = json.loads(subprocess.check_output(command))
    assert "spin.py:5: this loop is not proved to wait" in report["bounds"][0]
    assert "2,000 turns" in report["text"]


def test_state_outside_the_scenario_that_cannot_be_put_back_is_refused():
    outside = itertools.count()

    def wait(buf):
        while not buf[0]:
            next(outside)

    with pytest.raises(model.Unsupported, match=r"`outside`.*inside the scenario"):
        model.check(sharing(raise_flag, wait))


@pytest.mark.slow
def test_another_thread_sees_a_heartbeat():
    def beat(buf):
        beats_with_a_count(buf, True)

    def answer_after(count):
        def answer(buf):
            while buf[4] < count:
                pass
            raise_flag(buf)

        return sharing(beat, answer)

    assert "only the writes of this loop's first" in model.check(answer_after(2)).bounds[-1]
    with pytest.raises(model.Incomplete, match="no execution ended"):
        model.check(answer_after(200))


def test_a_repeated_write_can_undo_another_thread_s():
    def clear(buf):
        while not buf[4]:
            pass
        buf[4] = 0
        raise_flag(buf)
        assert not buf[4]

    assert violation(sharing(lambda buf: beats(buf, True), clear), "sc").kind == "exception"


def test_an_untested_python_proves_no_loop_and_says_so(monkeypatch):
    monkeypatch.setattr(_loops, "TESTED", False)

    def wait(buf, correct):
        while not buf[0]:
            pass
        return fenced(correct)

    with pytest.warns(RuntimeWarning, match="not been tested"):
        assert model.check(message(wait, True)).bounds
    with pytest.warns(RuntimeWarning, match="not been tested"):
        assert violation(message(wait, False)).fixes


@pytest.mark.parametrize("code", [None, 0])
def test_a_thread_may_end_with_exit(code):
    assert results(lambda buf: sys.exit(code)) == {None}


@pytest.mark.parametrize("code", [1, "broken"])
def test_an_exit_with_an_error_is_a_failure(code):
    assert violation(sharing(lambda buf: sys.exit(code))).__cause__.code == code


def test_the_cause_of_an_exception_is_state():
    def wait(buf, correct):
        error = None
        while not buf[0]:
            cause, error = error and ValueError(), ValueError()
            error.__cause__ = cause
        return fenced(correct or error is None or error.__cause__ is None)

    assert "no data" in str(violation(message(wait, False), fixes=False))
    assert model.check(message(wait, True)).bounds == ()
