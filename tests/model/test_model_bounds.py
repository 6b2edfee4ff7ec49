"""Reaching a bound is never a pass, and a long search shows progress and stays small."""

import gc
import inspect
import sys
import tracemalloc

import pytest
from scenarios import raise_flag, results, sharing, violation

from pyfence import model
from pyfence.model import _check, _program

pytestmark = pytest.mark.one_backend


def many(reads):
    """One execution for each pattern of `reads` bits."""

    def write(buf):
        for i in range(reads):
            buf[i] = 1

    return sharing(write, lambda buf: [buf[i] for i in range(reads)])


def count_turns(buf):
    turns = 0
    while not buf[0]:
        turns += 1
    return turns


def test_a_loop_that_counts_its_turns_and_is_never_ended_is_incomplete():
    with pytest.raises(model.Incomplete, match=r"count_turns was still running.*bounds\.py:\d+"):
        model.check(sharing(count_turns, lambda buf: None), max_steps=100)


def test_a_loop_that_keeps_writing_is_incomplete():
    def blink(buf):
        while True:
            buf[0] ^= 1

    with pytest.raises(model.Incomplete, match="after 50 accesses"):
        model.check(sharing(blink), max_steps=50)


def test_a_failure_is_still_found_beside_an_endless_loop():
    def write(buf):
        buf[8] = 42
        buf[0] = 1

    def recurse(buf):
        return buf[0] or recurse(buf)

    def read(buf):
        recurse(buf)
        assert buf[8] == 42

    failure = violation(sharing(write, read), max_steps=100)
    assert "STALE" in str(failure)
    assert failure.fixes == ()  # none can be shown to work


def test_max_steps_allows_exactly_so_many():
    assert model.check(many(3), max_steps=3).executions == 8
    with pytest.raises(model.Incomplete):
        model.check(many(3), max_steps=2)


@pytest.mark.parametrize("function", [model.check, model.outcomes])
def test_too_many_executions_are_incomplete(function):
    with pytest.raises(model.Incomplete, match="first 7 executions"):
        function(many(3), max_executions=7)


def test_running_out_of_time_is_incomplete():
    with pytest.raises(model.Incomplete, match="ran out"):
        model.check(many(40), timeout=0.05)


@pytest.mark.slow
def test_the_timeout_ends_a_thread_that_only_computes():
    def compute(buf):
        n = 0
        while True:
            try:
                n += 1
            except Exception:
                pass

    with pytest.raises(model.Incomplete, match="ran out"):
        model.check(sharing(compute), timeout=0.05)


@pytest.mark.parametrize(
    ("options", "error"),
    [
        ({"memory": "arm"}, ValueError),
        ({"max_steps": 0}, ValueError),
        ({"max_executions": -1}, ValueError),
        ({"timeout": float("nan")}, ValueError),
        ({"max_step": 5}, TypeError),
    ],
)
def test_a_bad_option_is_named(options, error):
    with pytest.raises(error, match=next(iter(options))):
        model.check(many(1), **options)


def test_ctrl_c_ends_a_check():
    def interrupted(buf):
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        model.check(sharing(interrupted))
    assert results(raise_flag) == {None}


def test_a_debugger_s_trace_function_is_put_back():
    outer, mine = sys.gettrace(), lambda *_: None
    sys.settrace(mine)
    try:
        model.check(many(1))
        assert sys.gettrace() is mine
    finally:
        sys.settrace(outer)


@pytest.mark.parametrize("progress", [True, None])
def test_progress_is_shown_if_asked_for(progress, capsys, monkeypatch):
    monkeypatch.setattr(_check, "_QUIET_SECONDS", 0)
    model.check(many(9), progress=progress)
    assert ("executions so far" in capsys.readouterr().err) == bool(progress)


def test_dropping_the_cache_changes_no_outcome(monkeypatch):
    monkeypatch.setattr(_program, "MAX_NODES", 5)
    assert len(model.outcomes(many(6))) == 64


@pytest.mark.slow
def test_memory_stays_flat_as_executions_grow(monkeypatch):
    monkeypatch.setattr(_program, "MAX_NODES", 200)

    def peak(reads):
        # The peak includes garbage, and the larger the heap, the rarer a full collection is. So
        # what other tests have left on it is set aside; the second collection recounts the rest.
        gc.collect()
        gc.freeze()
        gc.collect()
        tracemalloc.start()
        try:
            assert model.check(many(reads)).executions == 2**reads
            return tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()
            gc.unfreeze()

    model.check(many(1))  # the first check of a process makes 0.5 MB that later ones share
    assert peak(13) < 2 * peak(10)


def test_check_and_outcomes_take_the_same_named_keywords():
    parameters = inspect.signature(model.check).parameters
    assert parameters == inspect.signature(model.outcomes).parameters
    assert {each.kind for each in list(parameters.values())[2:]} == {inspect.Parameter.KEYWORD_ONLY}


def test_a_result_is_read_by_name_only():
    result = model.check(many(1))
    assert result.executions == 2
    with pytest.raises(TypeError):
        iter(result)
