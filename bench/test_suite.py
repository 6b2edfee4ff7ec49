"""The suite itself: it notices a wrong payload, and its arithmetic is right."""

import sys
from contextlib import nullcontext
from itertools import count
from pathlib import Path

import pytest

sys.path.extend(map(str, Path(__file__).parents[:2]))
from suite import MIB, ROOT, charts, links, machine, manual, report, workloads
from suite.counts import counts
from suite.crew import crew
from suite.groups import all_rows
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


def rounds(name, *seconds):
    values = iter([0, *seconds])  # the first is the warm-up's
    return Contender(name, lambda: nullcontext(lambda _: Sample(next(values))), count=1)


def measured(name, field, ratios=()):
    contenders = [rounds(who, *seconds) for who, seconds in field.items()]
    return measure(Row(name, "", contenders, ratios), Effort(3, 1))


@pytest.mark.parametrize(
    ("larger", "verdict"),
    [([9, 9, 9], "met"), ([12, 9.9, 12], "met (within the spread)"), ([11, 11, 12], "missed")],
)
def test_a_flat_cost_is_missed_only_if_every_round_is_above_it(larger, verdict):
    flat = Ratio("larger", ["base"], at_most=1, allow_spread=True)
    (ratio,) = measured("a/b", {"base": [10] * 3, "larger": larger}, [flat])["ratios"]
    assert report.verdict(ratio) == verdict


FIELD = {
    "pyfence": [2, 2, 2],
    "pyfence, cffi backend": [50, 50, 50],
    "sleeper": [9, 9, 9],
    "spinner, polling": [6, 6, 6],
    "multiprocessing.Pipe": [80, 80, 80],
    "multiprocessing.Pipe, cffi backend": [70, 70, 70],
    "memcpy": [1, 1, 1],
}


def test_both_pages_get_the_ratio_to_the_fastest_peer_and_to_multiprocessing(tmp_path):
    facts = {"Processor": "Z80", "Cores": "2, z80", "Python": "CPython 3"}
    rows = [measured(name, FIELD) for name, _, _ in manual.MAIN]
    manual.rewrite(ROOT, tmp_path, {"machine": facts, "effort": "", "rows": rows}, {})
    readme, page = ((tmp_path / name).read_text() for name in (manual.README, manual.PAGE))
    assert "| `Queue`, small tuples | 3.00× spinner | 40.0× |" in readme
    assert "| 2.00 s | spinner, polling | 6.00 s | **3.00×** |  | 80.0 s | 40.0× |" in page
    assert "In this run, nowhere." in page


def test_a_loss_to_any_peer_is_listed_with_its_cause_or_without():
    text = manual.losses(
        [
            measured("won/row", FIELD),
            measured("threads/rate-64B", FIELD | {"new": [1, 1, 1]}),
            measured("new/row", FIELD | {"new": [1, 1, 1], "pyfence, in place": [0.5] * 3}),
            measured("level/row", FIELD | {"new": [1.9, 1.9, 3]}),
            measured("slow/backend", FIELD | {"pyfence, cffi backend": [100] * 3}),
            measured("two/things", {"pyfence A": [1] * 3, "pyfence B": [4] * 3, "new": [2] * 3}),
            measured("c/two", {"pyfence, a.h": [1] * 3, "pyfence, b.h": [4] * 3, "new": [2] * 3}),
            measured("no/calls", {"pyfence": [0] * 3, "new": [0] * 3}),
        ]
    )
    assert "won/row" not in text and "no/calls" not in text
    assert "| `threads/rate-64B` 0.50× new | `SimpleQueue` passes a reference." in text
    assert "| `new/row` 0.50× new; in place 2.00×<br>" in text
    assert "| The cause is not known. |" in text
    assert "`two/things` (B) 0.50× new; A 2.00×" in text
    assert "`c/two` (b.h) 0.50× new; a.h 2.00×" in text
    assert "within the spread: `level/row`." in text
    assert "behind `multiprocessing` in `slow/backend` 0.70×." in text


def test_the_manual_and_its_charts_name_only_rows_that_exist():
    named = {row[0] for row in manual.MAIN} | {p[0] for each in charts.BARS.values() for p in each}
    assert named <= {row.name for row in all_rows(64 * MIB, 1024)}


def test_the_machine_table_has_the_version_of_every_pinned_peer():
    lines = (ROOT / "bench/requirements.txt").read_text().splitlines()
    listed = machine.describe()["Python peers"]
    assert all(line.replace("==", " ") in listed for line in lines if "==" in line)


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
