"""The split barrier. Its handle never changes, so the threads share one."""

import ctypes
from functools import partial

import pyfence as pf
from checks.model_c.library import FOREVER, scenario
from pyfence import model

DATA = 256
PUBLISHING = "handoff/mbarrier.c:update:release", "handoff/mbarrier.c:completed:acquire"
SLEEP_FENCES = "wait/sleep.?:*:seq_cst_fence"


def create(c, count):
    barrier = c.handle()
    c.ok.mbarrier_create(barrier, c.address(0), pf.MBarrier.nbytes(), count)
    return barrier


@scenario(*PUBLISHING)
def two_phases(c):
    barrier = create(c, 2)

    def party(me):
        for phase in (0, 1):
            c.buf[DATA + 2 * phase + me] = 1
            c.ok.mbarrier_arrive_and_wait(barrier, 0, FOREVER)
            assert c.buf[DATA + 2 * phase + 1 - me] == 1

    return partial(party, 0), partial(party, 1)


@scenario(*PUBLISHING, SLEEP_FENCES)
def two_sleepers(c):
    barrier = create(c, 1)

    def arrive():
        c.buf[DATA] = 1
        c.ok.mbarrier_arrive(barrier, 1, 0)

    def wait():
        c.ok.mbarrier_wait(barrier, 0, FOREVER)
        assert c.buf[DATA] == 1

    return arrive, wait, wait


@scenario(*PUBLISHING)
def transactions(c):
    """The copy's bytes may be reported before or after they are expected."""
    barrier = create(c, 1)

    def copy():
        c.buf[DATA : DATA + 8] = b"payload!"
        c.ok.mbarrier_complete_tx(barrier, 8)

    def use():
        token = ctypes.c_uint()
        c.ok.mbarrier_arrive_expect_tx(barrier, 8, token)
        c.ok.mbarrier_wait(barrier, token.value, FOREVER)
        assert c.buf[DATA : DATA + 8] == b"payload!"

    return copy, use


@scenario("handoff/mbarrier.c:update:acquire_fence", "handoff/mbarrier.c:update:release")
def drop(c):
    """Whichever arrival completes the phase, the next phase expects one fewer."""
    barrier = create(c, 2)

    @model.at_end
    def next_phase(results):
        c.ok.mbarrier_arrive_and_wait(barrier, 0, 0)

    return (
        lambda: c.ok.mbarrier_arrive_drop(barrier, 1, 0),
        lambda: c.ok.mbarrier_arrive(barrier, 1, 0),
    )


@scenario(SLEEP_FENCES)
def inval_wakes_a_sleeper(c):
    barrier = create(c, 2)

    def wait():
        assert c.mbarrier_arrive_and_wait(barrier, 0, FOREVER) == pf.lib.PYFENCE_SHUTDOWN

    return wait, lambda: c.ok.mbarrier_inval(barrier)
