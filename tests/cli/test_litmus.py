"""`pyfence litmus` counts real reorderings, fails on forbidden ones, and owns up to blind spots."""

import json
import os
import sys
import time

import pytest

import pyfence as pf
from pyfence._cli import litmus, main
from pyfence._cli._options import cpus

pytestmark = pytest.mark.one_backend  # it is all native code

X86 = pf.info()["architecture"] in {"x86_64", "x86"}
FULL = {"mb", "seq_cst", "dma_mb", "io_mb"}
FORBIDDING = {
    "SB": FULL,
    "MP": FULL | {"wmb+rmb", "release+acquire", "dma_wmb+dma_rmb", "io_wmb+io_rmb"},
    "LB": FULL | {"release", "acquire", "release+acquire"},
}
SHAPES = litmus.names(litmus.lib._pyfence_litmus_shape)
FENCES = litmus.names(litmus.lib._pyfence_litmus_fence)


@pytest.fixture(autouse=True)
def no_second_chances(monkeypatch):
    monkeypatch.setattr(litmus, "_EXTRA_SLICES", 0)


@pytest.fixture
def pretend(monkeypatch, capsys):
    """Runs the command on a made-up CPU that reorders in the given tests."""

    def run(architecture, reordering):
        def measure(shape, fence, seconds, counts):
            counts.runs = counts.overlapped = counts.outcomes[1] = 10000
            if (SHAPES[shape], FENCES[fence]) in reordering:
                counts.outcomes[1] -= 12
                counts.outcomes[litmus.lib._pyfence_litmus_reordered(shape)] = 12

        monkeypatch.setattr(litmus, "_measure", measure)
        monkeypatch.setattr(litmus, "info", lambda: {"architecture": architecture})
        return main(["litmus"]), " ".join(capsys.readouterr().out.split())

    return run


def store_buffering(fence, enough):
    """Measures until `enough(counts)`, which on a busy machine may take a while."""
    counts = litmus.ffi.new("pyfence_litmus_counts *")
    deadline = time.monotonic() + 20
    while not enough(counts) and time.monotonic() < deadline:
        litmus._measure(SHAPES.index("SB"), FENCES.index(fence), 0.05, counts)
    if not enough(counts) and counts.overlapped < 20000:
        pytest.skip("the machine is too busy to run two threads at once")
    return counts


def test_json_has_every_fence_in_every_shape(capsys):
    assert main(["litmus", "--json", "--seconds", "0.2"]) == 0
    results = json.loads(capsys.readouterr().out)["results"]
    for shape, forbidding in FORBIDDING.items():
        mine = [result for result in results if result["shape"] == shape]
        assert {r["fence"] for r in mine} >= {"none", *pf.info()["fences"]} - {"cpu_relax"}
        assert {r["fence"] for r in mine if r["forbidden"]} == forbidding
    for result in results:
        assert sum(result["outcomes"].values()) == result["runs"] > 0
        assert result["overlapped"] <= result["runs"]
        assert not (result["forbidden"] and result["outcomes"][result["reordered"]])


@pytest.mark.skipif(not X86 or cpus() < 2, reason="needs two x86 CPUs")
@pytest.mark.parametrize("fence", ["none", "wmb"])
def test_x86_shows_store_buffering(fence):
    assert store_buffering(fence, lambda counts: counts.outcomes[0]).outcomes[0] > 0


@pytest.mark.skipif(cpus() < 2, reason="needs two CPUs")
@pytest.mark.parametrize("fence", sorted(FULL))
def test_a_full_fence_stops_store_buffering(fence):
    assert store_buffering(fence, lambda counts: counts.overlapped > 20000).outcomes[0] == 0


def test_a_fence_that_lets_through_what_it_forbids_fails(pretend):
    status, out = pretend("x86_64", {("SB", "none"), ("SB", "mb")})
    assert status == 1
    assert "mb forbids store buffering, but let it through 12 times in 10,000 runs" in out


def test_a_reordering_that_a_fence_allows_passes(pretend):
    status, out = pretend("aarch64", {("SB", "wmb"), ("MP", "wmb"), ("LB", "wmb+rmb")})
    assert status == 0
    assert "Passed" in out


def test_it_says_what_x86_cannot_show(pretend):
    _, out = pretend("x86_64", {("SB", "none")})
    assert "This CPU cannot show message passing or load buffering" in out


def test_it_does_not_take_unseen_for_impossible_on_arm(pretend):
    _, out = pretend("aarch64", {("SB", "none"), ("MP", "none")})
    assert "cannot show" not in out
    assert "saw no load buffering even without a fence" in out


@pytest.mark.skipif(sys.platform != "linux", reason="needs CPU affinity")
def test_on_one_cpu_it_says_that_the_threads_did_not_overlap(capsys):
    allowed = os.sched_getaffinity(0)
    os.sched_setaffinity(0, {min(allowed)})
    try:
        assert main(["litmus", "--seconds", "0.2"]) == 0
    finally:
        os.sched_setaffinity(0, allowed)
    out = " ".join(capsys.readouterr().out.split())
    assert "did not overlap enough in 51 of 51 tests" in out
    assert "Inconclusive" in out
    assert "ruled out" not in out
