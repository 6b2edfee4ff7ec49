"""How much of load buffering "weak" covers."""

import pytest
from litmus_programs import outcomes
from scenarios import sharing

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
