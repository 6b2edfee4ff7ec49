"""`pyfence reorder` against the checker, on real code with a missing fence, and on correct code."""

import json
import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

HERE = Path(__file__).parent
ROOT = HERE.parents[1]
sys.path.append(str(ROOT / "tests/model"))

from litmus_programs import SHAPES, outcomes  # noqa: E402
from test_model_random_programs import program  # noqa: E402

FIFO = ROOT / "examples/reorder/linked_fifo.py"


def reorder(*arguments):
    """The report, with the program's "output"."""
    done = subprocess.run(
        [sys.executable, "-m", "pyfence", "reorder", "--json", "--timeout", "100"]
        + [str(argument) for argument in arguments],
        capture_output=True,
        text=True,
        env={**os.environ, "PYTHONPATH": str(ROOT / "tests/model")},
    )
    return {**json.loads(done.stdout), "output": done.stderr}


def passing(*arguments):
    report = reorder(*arguments)
    assert report["ok"], report
    return report


def produced(times, texts):
    return json.loads(passing("--seed", 1, HERE / "litmus.py", times, *texts)["output"])


def test_every_outcome_of_random_programs_is_one_that_the_checker_allows():
    weak_ones = 0
    for text, found in produced(30, sorted({program(seed) for seed in range(80)})).items():
        assert {*found} <= outcomes(text, "weak"), text
        weak_ones += not {*found} <= outcomes(text, "sc")
    assert weak_ones >= 2


def test_the_classic_shapes_with_fences_give_only_what_the_checker_allows():
    pairs = [("wmb", "rmb"), ("release", "acquire"), ("acq_rel", "acq_rel"), ("mb", "mb")]
    texts = [text.format(*pair, pair[1]) for text, _ in SHAPES.values() for pair in pairs]
    for text, found in produced(60, texts).items():
        assert {*found} <= outcomes(text, "weak"), text


def test_weak_outcomes_appear_where_a_fence_is_missing():
    cases = [("MP", "", "rmb"), ("MP", "wmb", ""), ("SB", "wmb", "mb"), ("SB", "mb", "rmb")]
    cases += [("R", "mb", ""), ("WRC", "mb", ""), ("ISA2", "", "mb", "mb")]
    wanted = {SHAPES[name][0].format(*fences): SHAPES[name][1] for name, *fences in cases}
    for text, found in produced(300, wanted).items():
        assert wanted[text] in found, text


def failures(*arguments):
    with ThreadPoolExecutor(2) as pool:
        reports = pool.map(lambda seed: reorder("--seed", seed, *arguments), range(10))
    return [report for report in reports if not report["ok"]]


def blamed(report):
    return {
        (os.path.basename(miss["store"]["file"]), miss["store"]["line"])
        for miss in report["misses"]
        if miss["cause"] == "overtaken"
    }


def test_the_fifo_fails_without_its_write_barrier_though_not_on_x86():
    subprocess.run([sys.executable, FIFO, "--without-wmb"], check=True)
    failed = failures(FIFO, "--without-wmb")
    assert len(failed) >= 9
    assert all((FIFO.name, 25) in blamed(report) for report in failed)


def test_the_fifo_never_fails_with_it():
    with ThreadPoolExecutor(2) as pool:
        halves = pool.map(lambda seed: passing("--seed", seed, "--runs", 50, FIFO), [0, 50])
    assert all(half["runs"] == 50 and half["stale"] > 50 for half in halves)


def test_ultradict_fails_as_it_is_installed():
    subprocess.run([sys.executable, HERE / "ultradict.py"], check=True)
    failed = failures(HERE / "ultradict.py")
    assert len(failed) >= 9
    assert all(("UltraDict.py", 747) in blamed(report) for report in failed)


def test_ultradict_passes_if_its_reader_takes_the_lock():
    assert passing("--runs", 3, HERE / "ultradict.py", "--locked")["stores"]


@pytest.mark.parametrize(
    "name", ["all_to_all", "beyond_4gib", "camera", "pipeline", "tile_transpose"]
)
def test_an_example_passes(name):
    passing(ROOT / f"examples/{name}.py")


def test_stress_passes():
    assert passing("-m", "pyfence", "stress", "--seconds", 1)["loads"]
