"""Kills and stops a process at each step of each operation, and checks what the others then see.

faults.h says how, and traffic.h what is checked of every message. Each SCENARIO in scenarios/ is a
test here. A failure's report ends with the arguments that repeat that one run.
"""

import os
import re
import subprocess
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from checks.common import run
from checks.model_c import routed
from checks.orderings import sites

HERE = Path(__file__).parent
SOURCES = sorted(HERE.rglob("*.c"))
TEXT = "".join(path.read_text() for path in SOURCES)
SCENARIOS = re.findall(r"^SCENARIO\((\w+)\)", TEXT, re.MULTILINE)

# Each way of breaking the library, a scenario that must notice it, and what that must report.
SABOTAGE = [
    ("no hazard pointers", "queue_receive_inline", "torn|never sent|no memory"),
    ("the stopped are dead", "pipe_borrow_and_release", "torn|no memory|holders"),
    ("the stopped are dead", "latest_attach_receive_and_close", "torn|twice|no memory|holders"),
    ("the killed are alive", "queue_borrow_and_release", "holders"),
    ("no backstop", "signal_wake", "still waits"),
    ("no backstop", "event_set_and_wait", "still waits"),
    ("the stopped are dead", "lock_held_long", "victim_was_killed"),
    ("the stopped are dead", "barrier_wait", "victim_was_killed"),
    ("the killed are alive", "lock_held_briefly", "still waits"),
    ("the killed are alive", "semaphore_borrow_and_give_back", "still waits"),
    ("the killed are alive", "condition_wait", "woken"),
    ("the killed are alive", "barrier_wait", "still waits"),
]
BARRIERS = {"channel/lane_send.c:pyfence_lane_append:compiler_barrier": "pipe_send_inline"}


def build(folder):
    objects = routed.compile_library(folder, but=("os/clock_*", "os/futex_*", "fences.c"))
    wrapped = set(re.findall(r"__wrap_pyfence_(\w+)\(", TEXT))
    wrapped |= set(re.findall(r"^(?:WRAPPED\(|STEP\(\w+, )[^,]+, (\w+)", TEXT, re.MULTILINE))
    flags = [f"-I{HERE}", "-O1", "-static", "-pthread"]
    flags += [f"-Wl,--wrap=pyfence_{name}" for name in sorted(wrapped)]
    run(*routed.gcc(folder), *flags, *SOURCES, *objects, "-o", folder / "explore")
    return folder / "explore"


def explore(program, scenario, sabotage=""):
    """Whether every run passed, and the report."""
    with tempfile.TemporaryDirectory(dir="/dev/shm") as folder:
        result = subprocess.run(
            [program, scenario, sabotage],
            env=os.environ | {"PYFENCE_DIR": folder},
            stdout=subprocess.PIPE,
            text=True,
        )
    report = re.sub(
        r"0x\w+",
        lambda address: run("addr2line", "-fips", "-e", program, hex(int(address[0], 16) - 1)),
        result.stdout,
    )
    return result.returncode == 0, report


@pytest.fixture(scope="module")
def program(tmp_path_factory):
    return build(tmp_path_factory.mktemp("crashes"))


@pytest.fixture(scope="module")
def explorations(program, request):
    """Those that have been selected, running on all processors."""
    marked = [item for item in request.session.items if "explorations" in item.fixturenames]
    scenarios = [item.callspec.params["scenario"] for item in marked]
    pool = ThreadPoolExecutor(os.cpu_count())
    yield {scenario: pool.submit(explore, program, scenario) for scenario in scenarios}
    pool.shutdown(cancel_futures=True)


@pytest.mark.parametrize("scenario", SCENARIOS)
def test_the_others_survive(explorations, scenario):
    passed, report = explorations[scenario].result()
    assert passed, report
    assert re.match(r"[1-9]\d* stopped, [1-9]\d* killed", report)


@pytest.mark.parametrize(("sabotage", "scenario", "failure"), SABOTAGE)
def test_the_check_fails_with(program, sabotage, scenario, failure):
    passed, report = explore(program, scenario, sabotage)
    assert not passed
    assert re.search(failure, report), report
    assert "not touched" not in report


@pytest.mark.parametrize("name", sites.left_to("crashes"))
def test_the_check_fails_without_the_compiler_barrier(program, name):
    number = [site.name for site in routed.SITES].index(name)
    passed, report = explore(program, BARRIERS[name], str(number))
    assert not passed
    assert "two stores swapped" in report
