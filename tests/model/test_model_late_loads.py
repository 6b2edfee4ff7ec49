"""Load buffering: which stores may pass a load. checks/herd holds it against Arm's own model."""

import pytest
from litmus_programs import outcomes
from scenarios import sharing, violation

import pyfence as pf
from pyfence import model

pytestmark = pytest.mark.one_backend


def refill(buf):
    while not buf[0]:
        pass
    pf.fence(pf.ACQUIRE)
    buf[8] = 2


def can_see_the_refill(hand_back, memory="weak"):
    return (2, None) in model.outcomes(sharing(hand_back, refill), memory)


def fenced(fence):
    def hand_back(buf):
        seen = buf[8]
        fence()
        buf[0] = 1
        return seen

    return hand_back


@pytest.mark.parametrize("fence", [pf.cpu_relax, pf.wmb, pf.rmb])
def test_a_later_store_overtakes_a_load(fence):
    assert can_see_the_refill(fenced(fence))
    assert not can_see_the_refill(fenced(fence), "x86")


@pytest.mark.parametrize("order", [pf.ACQUIRE, pf.RELEASE, pf.SEQ_CST])
def test_a_fence_that_orders_loads_before_stores_prevents_it(order):
    assert not can_see_the_refill(fenced(lambda: pf.fence(order)))


def test_a_store_that_depends_on_the_load_does_not_overtake_it():
    def hand_back(buf):
        seen = buf[8]
        buf[0] = 1 + seen
        return seen

    assert not can_see_the_refill(hand_back)


def test_what_follows_the_overtaking_store_may_depend_on_the_load():
    def hand_back(buf):
        seen = buf[8]
        buf[0] = 1
        buf[16] = seen
        return buf[16]

    assert can_see_the_refill(hand_back)


def test_no_value_comes_out_of_thin_air():
    def copy(source, target):
        def thread(buf):
            if buf[source] == 1:
                buf[target] = 1
            return buf[source]

        return thread

    assert model.outcomes(sharing(copy(0, 1), copy(1, 0))) == {(0, 0)}


def test_rmb_keeps_a_late_load_ahead_of_later_loads():
    assert "101/110" in outcomes("Rx rmb Wy1 Rz | Ry mb Wx1")
    assert "101/111" not in outcomes("Rx rmb Wy1 Rz | Ry mb Wz1 mb Wx1")
    assert "101/111" in outcomes("Rx Wy1 Rz | Ry mb Wz1 mb Wx1")


def test_two_loads_can_be_late_at_once():
    assert "111/111" in outcomes("Rx Ry Wz1 | Rz mb Wx1 Wy1")


def forwarding(buf):
    buf[16] = buf[8]
    buf[0] = 1
    return buf[16]


def exchanging(buf):
    seen = pf.AtomicU8.from_buffer(buf, 8).exchange(7, pf.RELAXED)
    buf[0] = 1
    return seen


def reading_a_whole_word(buf):
    seen = buf.cast("Q")[1]
    buf[0] = 1
    return seen


def copying_a_slice_out(buf):
    buf[64:96] = bytes(buf[8:40])
    buf[0] = 1
    return buf[64]


def releasing_something_else(buf):
    seen = buf[8]
    pf.AtomicU8.from_buffer(buf, 16).store(1, pf.RELEASE)
    buf[0] = 1
    return seen


def reading_again(buf):
    seen = buf[8], buf[8]
    buf[0] = 1
    return min(seen)


def branching_afterwards(buf):
    seen = buf[8]
    buf[0] = 1
    if not seen:
        buf[16] = 1
    return seen


@pytest.mark.parametrize(
    "hand_back",
    [
        forwarding,
        exchanging,
        reading_a_whole_word,
        copying_a_slice_out,
        releasing_something_else,
        reading_again,
        branching_afterwards,
    ],
)
def test_the_store_overtakes_the_load_in_spite_of(hand_back):
    assert can_see_the_refill(hand_back)
    assert not can_see_the_refill(hand_back, "x86")


def by_a_branch(buf):
    if seen := buf[8]:
        buf[16] = 1
    buf[0] = 1
    return seen


def by_an_address(buf):
    seen = buf[8]
    buf[16 + seen] = 1
    buf[0] = 1
    return seen


def through_memory(buf):
    buf[16] = seen = buf[8]
    buf[0] = buf[16] + 1
    return seen


def through_wmb(buf):
    buf[16] = seen = buf[8]
    pf.wmb()
    buf[0] = 1
    return seen


@pytest.mark.parametrize("hand_back", [by_a_branch, by_an_address, through_memory, through_wmb])
def test_the_store_stays_behind_a_load_that_it_depends_on(hand_back):
    assert not can_see_the_refill(hand_back)


def test_a_dependency_holds_even_if_the_late_value_is_the_old_one():
    def add(buf):
        buf[0] = 1 + pf.AtomicU8.from_buffer(buf, 8).fetch_add(1, pf.RELAXED)

    def reset(buf):
        while not buf[0]:
            pass
        pf.mb()
        buf[8] = 0
        return buf[8]

    assert model.outcomes(sharing(add, reset)) == {(None, 0)}


def test_a_failure_on_the_way_to_a_store_that_is_never_made_is_not_reported():
    def enter(buf):
        if pf.AtomicU8.from_buffer(buf, 8).exchange(1, pf.RELAXED) == 0:
            buf[0] = 1

    def watch(buf):
        if buf[0]:
            pf.mb()
            assert pf.AtomicU8.from_buffer(buf, 8).exchange(2) == 1

    # Only if the exchange were late could `watch` come first, and then `enter` stores nothing.
    model.check(sharing(enter, watch))


def test_the_fence_proposed_for_a_forwarded_load_orders_loads():
    def hand_back(buf):
        buf[16] = buf[8]
        buf[0] = 1
        assert not buf[16]

    failure = violation(sharing(hand_back, refill))
    assert "LATE: comes before 1 in the code, but saw the write at 4" in str(failure)
    assert len(failure.fixes) == 1


def count_by_exchange(word):
    while (seen := word.load(pf.RELAXED)) < 2:
        word.compare_exchange(seen, seen + 1, pf.RELAXED)


def count_by_adding(word):
    word.store(1, pf.RELAXED)
    while word.load(pf.RELAXED) < 2:
        word.fetch_add(1, pf.RELAXED)


def claim_and_confirm(word):
    while True:
        word.compare_exchange(0, 1, pf.RELAXED)
        if word.compare_exchange(1, 2, pf.RELAXED)[0]:
            return


@pytest.mark.parametrize("loop", [count_by_exchange, count_by_adding, claim_and_confirm])
def test_a_load_can_be_late_across_a_retry_loop(loop):
    def hand_back(buf):
        value = buf[8]
        loop(pf.AtomicU8.from_buffer(buf, 4))
        buf[0] = 1
        return value

    found = model.outcomes(sharing(hand_back, refill), max_executions=2000)
    assert found == {(0, None), (2, None)}


def test_a_pass_names_the_retry_loop_that_was_cut_short():
    def count(buf):
        count_by_exchange(pf.AtomicU8.from_buffer(buf, 4))

    def read_and_count(buf):
        buf[16] = buf[8]
        count(buf)
        buf[0] = 1

    (bound,) = model.check(sharing(read_and_count, refill), max_executions=2000).bounds
    assert "in only one turn of its loop" in bound


def test_a_late_load_can_make_each_of_a_few_exchanges_fail():
    def hand_back(buf):
        word, value = pf.AtomicU8.from_buffer(buf, 4), buf[8]
        for _ in range(3):
            word.compare_exchange(value, 0, pf.RELAXED)
        buf[0] = 1
        return value

    assert (2, None) in model.outcomes(sharing(hand_back, refill))
