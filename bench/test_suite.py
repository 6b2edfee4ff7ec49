"""The suite itself: it notices a wrong payload, and its arithmetic is right."""

import sys
from contextlib import nullcontext
from itertools import count
from pathlib import Path

import pytest

sys.path.extend(map(str, Path(__file__).parents[:2]))
from suite import MIB, links, report, workloads
from suite.counts import counts
from suite.crew import crew
from suite.measure import calibrate, measure
from suite.row import Contender, Effort, Ratio, Row, Sample

SMOKE = Effort(1, 0, smoke=True)


def spoiled(link, spoil):
    """The link, with its second message passed through `spoil`."""

    def sender():
        put, numbers = link.sender(), count()
        return lambda message: put(spoil(message) if next(numbers) == 1 else message)

    return links.Link(sender, link.receiver, link.lends)


def flip(message):
    return message[:-1] + bytes([message[-1] ^ 1])


def fifo(maker=links.fifo, spoil=flip):
    return spoiled(maker(64, MIB), spoil)


MESSAGES = workloads.payloads(64)
FAULTY = {
    "stream": lambda: workloads.stream(fifo(), MESSAGES),
    "in place": lambda: workloads.stream(fifo(links.fifo_in_place), MESSAGES),
    "repeated": lambda: workloads.stream(fifo(spoil=lambda _: MESSAGES[0]), MESSAGES),
    "batches": lambda: workloads.batches(fifo(links.fifo_batches, lambda b: b[::-1]), MESSAGES),
    "round trip": lambda: workloads.round_trips(links.fifo(64, MIB), fifo(), MESSAGES),
    "paced": lambda: workloads.paced(fifo(), MESSAGES, 0),
    "objects": lambda: workloads.many_to_many(fifo(links.mp_queue, lambda o: o[:2]), 2, 2),
    "duplicate": lambda: workloads.many_to_many(
        fifo(links.mp_queue, lambda _: workloads.small_objects()[0]), 2, 2
    ),
}


@pytest.mark.parametrize("workload", FAULTY)
def test_a_wrong_message_fails_the_row(workload):
    result = measure(Row("a/b", "", [crew("faulty", FAULTY[workload])]), SMOKE)
    assert ("duplicated" if workload == "duplicate" else workloads.WRONG) in result["failure"]


def fixed(name, seconds, log):
    def trial(operations):
        log.append(name)
        return Sample(seconds)

    return Contender(name, lambda: nullcontext(trial), count=1)


def test_a_ratio_is_to_the_fastest_peer_and_a_miss_is_reported():
    field = [fixed("pyfence", 2, []), fixed("slow", 20, []), fixed("fast", 6, [])]
    ratios = [Ratio("pyfence", ["slow", "fast"], at_least=4), Ratio("pyfence", ["slow"], at_most=1)]
    speed, cost = measure(Row("a/b", "", field, ratios), Effort(3, 1))["ratios"]
    assert (speed["other"], speed["median"], report.verdict(speed)) == ("fast", 3, "missed")
    assert (cost["median"], report.verdict(cost)) == (0.1, "met")


def test_contenders_take_turns_at_going_first():
    log = []
    measure(Row("a/b", "", [fixed(name, 1, log) for name in "abc"]), Effort(3, 1))
    assert "".join(log) == "abc" + "abc" + "bca" + "cab"


def test_a_busy_fifo_makes_no_system_call_and_allocates_only_what_it_returns():
    assert counts("fifo") == {"system calls": 0, "allocations": 1}


def test_the_counters_see_the_system_calls_and_allocations_of_an_ordinary_pipe():
    assert min(counts("mp_pipe").values()) >= 2


def test_one_stall_does_not_shorten_the_trials():
    stalls = iter([0, 0, 0.02])

    def trial(operations):
        return Sample(1e-6 + next(stalls, 0) / operations)

    assert calibrate(Contender("steady", nullcontext), trial, Effort(1, 0.05)) == 50_000
