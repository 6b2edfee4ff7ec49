"""`pyfence stress` passes on a sound FIFO, and says precisely what is wrong with a damaged one."""

import json
import os
import select
import signal
import subprocess
import sys
import threading
import time

import pytest

from pyfence._cli import main
from pyfence._core.progress import scaled
from pyfence._stress import crew
from pyfence._stress.job import Failure, Job
from pyfence._stress.selftest import ffi, lib

GROUPS = ["Native threads", "Python threads", "Processes"]
COMMAND = [sys.executable, "-m", "pyfence", "stress"]
linux_only = pytest.mark.skipif(sys.platform != "linux", reason="needs /proc or CPU affinity")


def stress(capsys, *arguments):
    status = main(["stress", "--json", *arguments])
    report = json.loads(capsys.readouterr().out)
    assert status == (0 if report["ok"] else 1)
    return report


def sabotaged(capsys, group, damage, *arguments):
    only = f"{group}: FIFO, small"
    report = stress(capsys, "--only", only, "--sabotage", damage, "--seconds", "600", *arguments)
    assert not report["ok"]
    return report["workloads"][-1]["failure"]


@pytest.mark.thorough
def test_every_workload_passes_and_checks_something(capsys):
    report = stress(capsys, "--seconds", "1", "--seed", "7")
    assert [w["failure"] for w in report["workloads"] if w["failure"]] == []
    assert report["ok"]
    assert report["seed"] == 7
    assert all(workload["count"] > 0 for workload in report["workloads"])
    titles = {(workload["group"], workload["name"]) for workload in report["workloads"]}
    assert titles >= {(g, f"FIFO, {size} rings") for g in GROUPS for size in ("small", "large")}


def test_output_for_people_has_the_seed_a_row_and_a_verdict(capsys):
    assert main(["stress", "--seconds", "0.01", "--seed", "5", "--only", "wake-ups"]) == 0
    out, err = capsys.readouterr()
    assert "seed 5" in out
    assert "FIFO, wake-ups" in out
    assert "Passed" in out
    assert "\x1b" not in out
    assert err == ""


@pytest.mark.parametrize("group", GROUPS[:2])
@pytest.mark.parametrize(
    ("damage", "diagnosis"),
    [
        ("flip", "has 1 of its"),
        ("truncate", "but was sent with"),
        ("drop", "arrived early"),
        ("garble", "not a valid header"),
    ],
)
def test_a_corrupted_ring_is_caught(capsys, group, damage, diagnosis):
    assert diagnosis in sabotaged(capsys, group, damage, "--seed", "1")


def test_a_corrupted_ring_is_caught_in_another_process(capsys):
    assert "has 1 of its" in sabotaged(capsys, "Processes", "flip")


@pytest.mark.parametrize("group", GROUPS)
@pytest.mark.thorough
def test_a_hang_is_a_failure_with_the_state_of_the_ring(capsys, group):
    threads = threading.active_count()
    failure = sabotaged(capsys, group, "stall", "--patience", "0.4")
    assert failure.startswith("hang: no progress for 0.4 s")
    assert all(f"\n{label} " in failure for label in ("ring", "producer", "consumer", "next"))
    eventually(lambda: threading.active_count() <= threads)


def test_a_failure_says_how_to_repeat_it(capsys):
    assert main(["stress", "--seed", "3", "--seconds", "600", "--sabotage", "flip"]) == 1
    out = capsys.readouterr().out
    assert "FAILED  Native threads: FIFO, small rings" in out
    assert 'pyfence stress --seed 3 --only "Native threads: FIFO, small rings"' in out


@pytest.mark.one_backend
@pytest.mark.parametrize(
    "arguments",
    [
        ["--seconds", "0"],
        ["--seconds", "nan"],
        ["--seconds", "inf"],
        ["--seconds", "soon"],
        ["--seed", "-1"],
        ["--seed", str(2**64)],
        ["--kills", "0"],
        ["--only", "nothing of the kind"],
    ],
    ids=" ".join,
)
def test_a_bad_argument_is_refused(capsys, arguments):
    with pytest.raises(SystemExit) as refusal:
        main(["stress", *arguments])
    assert refusal.value.code == 2
    assert repr(arguments[1]) in capsys.readouterr().err


@pytest.mark.one_backend
class TestChecker:
    stream = ffi.new("pyfence_messages *", (42, 300))

    def message(self, number):
        data = ffi.new("char[]", 300)
        return ffi.buffer(data, lib._pyfence_messages_write(self.stream, number, data))[:]

    def verdict(self, number, data):
        why = ffi.new("char[]", lib._PYFENCE_STRESS_TEXT)
        right = lib._pyfence_messages_check(self.stream, number, bytes(data), len(data), why)
        assert bool(right) == (ffi.string(why) == b"")
        return ffi.string(why).decode()

    def long_ones(self):
        """Numbers of long messages that are not made of would-be headers."""
        return [n for n in range(200) if len(set(self.message(n))) > 100]

    def test_sizes_reach_from_nothing_to_the_longest(self):
        assert {len(self.message(number)) for number in range(20000)} == set(range(301))

    def test_some_payloads_look_like_headers(self):
        header = (8 << 8 | ord("M")).to_bytes(8, sys.byteorder)
        assert any(header in self.message(number) for number in range(500))

    def test_every_byte_is_checked(self):
        for number in range(40):
            message = self.message(number)
            assert self.verdict(number, message) == ""
            for offset in range(len(message)):
                damaged = bytearray(message)
                damaged[offset] ^= 1 << offset % 8
                assert f"wrong, the first at offset {offset}\n" in self.verdict(number, damaged)

    def test_a_repeat_is_named(self):
        first, second = self.long_ones()[:2]
        assert f"message {first} arrived again" in self.verdict(second, self.message(first))

    @pytest.mark.parametrize(("step", "meaning"), [(1, "was read before"), (-1, "was reused")])
    def test_a_torn_message_is_traced_to_the_other(self, step, meaning):
        other, number = self.long_ones()[:2][::step]
        torn = bytearray(self.message(number))
        torn[32:48] = self.message(other)[8:24]
        assert f"message {other}: the slot {meaning}" in self.verdict(number, torn)


@pytest.mark.one_backend
def test_time_in_which_the_watcher_did_not_run_is_no_hang():
    watchdog = ffi.new("pyfence_watchdog *")
    lib._pyfence_watchdog_look(watchdog, 1)
    watchdog.looked_at -= 3600 * 10**9  # as after a suspend
    assert 0 < lib._pyfence_watchdog_look(watchdog, 1) <= 10**8
    assert lib._pyfence_watchdog_look(watchdog, 2) == 0


@pytest.mark.one_backend
def test_processes_share_memory_where_there_is_no_memfd(capsys, monkeypatch):
    monkeypatch.delattr(os, "memfd_create", raising=False)  # as on macOS
    assert stress(capsys, "--only", "Processes: FIFO, small", "--seconds", "0.01")["ok"]


def die(worker):
    os._exit(3)


@pytest.mark.one_backend
def test_a_worker_process_that_dies_is_a_failure():
    with pytest.raises(Failure, match="died with status 3"):
        crew.run(Job(0, 600), die, size=1, nbytes=8, processes=True)


def children(pid):
    found = []
    for entry in filter(str.isdigit, os.listdir("/proc")):
        if state_and_parent(entry)[1] == pid:
            found.append(int(entry))
    return found


def state_and_parent(pid):
    try:
        with open(f"/proc/{pid}/stat", "rb") as stat:
            state, parent = stat.read().rpartition(b")")[2].split()[:2]
    except (OSError, ValueError):
        return b"Z", 0
    return state, int(parent)


def eventually(condition):
    deadline = time.monotonic() + 120
    while not (result := condition()):
        assert time.monotonic() < deadline
        time.sleep(0.02)
    return result


@linux_only
@pytest.mark.one_backend
@pytest.mark.parametrize("how", ["SIGINT", "SIGKILL"])
def test_no_process_is_left_behind(how):
    command = [*COMMAND, "--only", "Processes: FIFO", "--seconds", "600"]
    pipes = {"stdout": subprocess.DEVNULL, "stderr": subprocess.PIPE}
    with subprocess.Popen(command, **pipes, start_new_session=True, preexec_fn=obey_ctrl_c) as run:
        try:
            workers = eventually(lambda: len(found := children(run.pid)) == 2 and found)
            if how == "SIGINT":
                os.killpg(run.pid, signal.SIGINT)  # as a terminal does
                assert run.communicate(timeout=120)[1] == b"pyfence: interrupted\n"
                assert run.returncode == 130
        finally:
            run.kill()
    eventually(lambda: all(state_and_parent(pid)[0] == b"Z" for pid in workers))


def obey_ctrl_c():
    signal.signal(signal.SIGINT, signal.SIG_DFL)  # a shell's background job ignores it


@linux_only
@pytest.mark.one_backend
def test_a_terminal_shows_progress_until_ctrl_c():
    ours, theirs = os.openpty()
    streams = {"stdout": theirs, "stderr": theirs, "env": {**os.environ, "TERM": "xterm"}}
    with subprocess.Popen([*COMMAND, "--seconds", "600"], **streams, preexec_fn=obey_ctrl_c) as run:
        os.close(theirs)
        try:
            seen = b""
            while seen.count(b"%  FIFO, small rings: ") < 2:
                assert select.select([ours], [], [], 120)[0]
                seen += os.read(ours, 4096)
            run.send_signal(signal.SIGINT)
            assert run.wait(120) == 130
        finally:
            run.kill()
            os.close(ours)


@linux_only
def test_one_cpu_passes_and_says_what_that_is_worth(capsys):
    allowed = os.sched_getaffinity(0)
    os.sched_setaffinity(0, {min(allowed)})
    try:
        assert main(["stress", "--seconds", "0.3", "--only", "threads: FIFO"]) == 0
    finally:
        os.sched_setaffinity(0, allowed)
    assert "On one CPU" in capsys.readouterr().out


@pytest.mark.one_backend
@pytest.mark.parametrize(
    ("number", "text"),
    [(0, "0"), (999, "999"), (1000, "1.00 k"), (99_960, "100 k"), (999_600, "1.00 M")],
)
def test_figures_have_three_digits(number, text):
    assert scaled(number) == text
