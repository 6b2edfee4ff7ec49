"""Searches that cannot finish, and threads that are all alike."""

import functools
import itertools
import re

import pytest
from scenarios import sharing, violation

import pyfence as pf
from pyfence import model

pytestmark = pytest.mark.one_backend


def ring(messages, unpublished=None, unreleased=None):
    """Four slots. One message may be published, or its slot handed back, without a release."""

    def scenario():
        buf = model.Memory(8)
        words = pf.AtomicArray(buf)

        def write():
            for n in range(messages):
                while n - words.load(5, pf.ACQUIRE) >= 4:
                    pass
                buf[n % 4] = n + 1
                words.store(4, n + 1, pf.RELAXED if n == unpublished else pf.RELEASE)

        def read():
            for n in range(messages):
                while words.load(4, pf.ACQUIRE) == n:
                    pass
                seen = buf[n % 4]
                words.store(5, n + 1, pf.RELAXED if n == unreleased else pf.RELEASE)
                assert seen == n + 1

        return write, read

    return scenario


def incomplete(scenario, **options):
    with pytest.raises(model.Incomplete) as caught:
        model.check(scenario, **options)
    return str(caught.value)


@pytest.mark.parametrize(
    ("fault", "mark"),
    [
        ({"unpublished": 0}, "STALE"),
        pytest.param({"unreleased": 1}, "LATE", marks=pytest.mark.slow),
    ],
)
def test_a_fault_at_the_start_of_a_long_scenario_is_found(fault, mark):
    assert mark in str(violation(ring(14, **fault), fixes=False, max_executions=5000))


def fill(buf):
    for i in range(12):
        buf[i] = 1


@pytest.mark.slow
def test_the_seed_alone_decides_which_executions_are_drawn():
    def drawn(seed):
        seen = []

        def scenario():
            buf = model.Memory(12)
            model.at_end(lambda results: seen.append(results[1]))
            return lambda: fill(buf), lambda: bytes(buf[i] for i in range(12))

        incomplete(scenario, max_executions=5, seed=seed)
        return seen

    assert drawn(1) == drawn(1) != drawn(2)


@pytest.mark.slow
def test_an_unfinished_search_says_how_much_it_covered():
    whole = model.check(ring(4)).executions
    text = incomplete(ring(4), max_executions=whole // 10)
    share, size = re.search(r"roughly ([\d.]+)% .* about ([\d,]+) executions", text).groups()
    assert 3 <= float(share) <= 30
    assert whole / 3 <= int(size.replace(",", "")) <= whole * 3


def locked(buf, unlock=pf.RELEASE):
    lock = pf.AtomicU8.from_buffer(buf)
    while lock.exchange(1, pf.ACQUIRE):
        pass
    buf[1] = rank = buf[1] + 1
    lock.store(0, unlock)
    return rank


def test_identical_threads_are_searched_in_one_order():
    assert model.check(sharing(*[locked] * 7)).executions == 1


def test_at_end_is_not_called_for_every_order_of_threads_that_it_cannot_tell_apart():
    def scenario():
        buf = model.Memory(2)
        model.at_end(lambda results: buf[1])
        return [lambda me=me: locked(buf) and None for me in range(10)]

    assert model.outcomes(scenario, timeout=60) == {(*[None] * 10, 10)}


def test_they_need_not_be_one_function():
    threads = [locked, lambda buf: locked(buf), functools.partial(locked, unlock=pf.RELEASE)]
    assert model.check(sharing(*threads)).executions == 1


def test_their_outcomes_come_in_every_order():
    assert model.outcomes(sharing(*[locked] * 4)) == set(itertools.permutations((1, 2, 3, 4)))


def test_each_keeps_its_own_result():
    threads = [lambda buf, name=name: name * locked(buf) for name in "ab"]
    assert model.outcomes(sharing(*threads)) == {("a", "bb"), ("aa", "b")}


def test_at_end_sees_every_order_and_the_report_shows_the_one_that_fails():
    def scenario():
        buf, ranks = model.Memory(2), ([], [])

        @model.at_end
        def in_order(results):
            assert ranks == ([1], [2])

        return [functools.partial(note, buf, each) for each in ranks]

    def note(buf, ranks):
        ranks.append(locked(buf))

    lines = str(violation(scenario)).splitlines()
    heading = next(line for line in lines if "note 2" in line)
    assert next(line for line in lines if "exchange" in line).index("exchange") == heading.index(
        "note 2"
    )


def test_threads_that_differ_only_on_a_rare_path_are_not_taken_for_identical():
    def thread(me, buf):
        if locked(buf) == 3:
            assert me != 0

    assert violation(sharing(*(functools.partial(thread, me) for me in range(3))), fixes=False)


def test_a_fence_is_proposed_for_each_copy_of_the_code():
    def writer(buf):
        buf[1] = 1
        pf.wmb()
        buf[0] = 1

    def reader(buf):
        if buf[0]:
            assert buf[1]

    def copy(buf):
        if buf[0]:
            assert buf[1]

    assert [fix.fence for fix in violation(sharing(writer, reader, copy)).fixes] == ["pf.rmb()"] * 2
