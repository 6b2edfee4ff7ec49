"""The workload of `pyfence stress --kill`, and that it can fail."""

import errno
import fcntl
import itertools
import multiprocessing
import os
import re
import resource
import signal
import subprocess
import sys
import tempfile
import time

import pytest
from peers import KEEPS_HOLES, Channel, child, memory_of, needs_holes
from support import PATIENCE

import pyfence as pf
from pyfence._stress import kill
from pyfence._stress.job import Failure, Job
from pyfence._stress.kill import locks, queues, streams

PUT = pf.Queue.put
STANDARD = multiprocessing.get_context("fork")


@pytest.fixture
def play(monkeypatch):
    def play(*rounds, kills=40, patience=PATIENCE):
        monkeypatch.setattr(kill, "ROUNDS", rounds)
        kill.run(job := Job(seed=1, seconds=0, patience=patience, kills=kills))
        return job

    return play


@pytest.mark.parametrize(
    "round_",
    [
        pytest.param(each, marks=[pytest.mark.slow] * (each is queues.many_consumers))
        for each in kill.ROUNDS
    ],
)
@pytest.mark.thorough
def test_random_kills_leave_nothing_torn_repeated_hung_or_behind(round_, play):
    job = play(round_, streams.pipe_sender, kills=2)
    assert job.count == 2


@pytest.mark.one_backend
@pytest.mark.parametrize("fault", ["torn", "repeated", "lost"])
def test_the_workload_notices_a_message_that_is(fault, play, monkeypatch):
    def put(self, message, timeout):
        if fault == "torn":
            message = (*message[:2], message[2] + b"x")
        for _ in range({"torn": 1, "repeated": 2, "lost": message[1] % 2}[fault]):
            PUT(self, message, timeout=timeout)

    monkeypatch.setattr(pf.Queue, "put", put)
    with pytest.raises(Failure, match=r"failed|lost"):
        play(queues.queue_users)


@needs_holes
@pytest.mark.one_backend
def test_the_workload_notices_memory_that_is_never_reused(play, monkeypatch):
    def put(self, message, timeout):
        PUT(self, message, timeout=timeout)
        os.pwrite(self._file.file, message[2], (message[0] << 32) + (message[1] << 18))

    monkeypatch.setattr(pf.Queue, "put", put)
    with pytest.raises(Failure, match="KiB of memory"):
        play(queues.stopped_queue_users)


@pytest.mark.slow
@pytest.mark.one_backend
@pytest.mark.parametrize(
    ("kind", "call", "round_"),
    [
        (pf.Queue, "get", queues.queue_users),
        (pf.Connection, "send", streams.shared_pipe_end),
    ],
)
def test_the_workload_notices_a_lock_that_a_stopped_peer_keeps(
    kind, call, round_, play, monkeypatch
):
    """The system frees this lock when its holder is killed, so only a stop can show it."""

    def locked(*arguments, **keywords):
        fcntl.lockf(file, fcntl.LOCK_EX)
        try:
            time.sleep(0.0001)
            return real(*arguments, **keywords)
        finally:
            fcntl.lockf(file, fcntl.LOCK_UN)
            time.sleep(0.0001)

    real = getattr(kind, call)
    monkeypatch.setattr(kind, call, locked)
    with tempfile.TemporaryFile() as file, pytest.raises(Failure, match="hung"):
        play(round_, kills=200, patience=2)


@pytest.mark.one_backend
@pytest.mark.parametrize("fault", ["SIGBUS", "lost"])
def test_the_workload_notices_a_full_file_system_that_is_mishandled(fault, play, monkeypatch):
    def put(self, message, timeout):
        try:
            PUT(self, message, timeout=timeout)
        except OSError as error:
            assert error.errno == errno.ENOSPC
            if fault == "SIGBUS":
                signal.signal(signal.SIGBUS, signal.SIG_DFL)
                resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
                signal.raise_signal(signal.SIGBUS)
            if message[1] % 2:
                raise

    if skipped := play(streams.stream_in_little_room, streams.pipe_sender, kills=1).skipped:
        pytest.skip(str(skipped))  # the CI step requires it
    monkeypatch.setattr(pf.Queue, "put", put)
    with pytest.raises(Failure, match=fault):
        play(queues.queue_in_little_room)


class Stuck(pf.Event):
    def set(self):
        pass


class Swallowing(pf.Condition):
    count = 0

    def notify(self):
        self.count += 1
        super().notify(int(self.count != 5))


@pytest.mark.slow
@pytest.mark.one_backend
@pytest.mark.parametrize(
    ("round_", "names", "faulty", "finding"),
    [
        (locks.lock_users, "Lock RLock", lambda: pf.Lock(poison=False), "half-changed"),
        (locks.lock_users, "Lock RLock", STANDARD.Lock, "hung"),
        (locks.semaphore_users, "BoundedSemaphore", STANDARD.Semaphore, "hung|was lost"),
        (locks.semaphore_users, "BoundedSemaphore", lambda n: pf.Semaphore(n + 1), "twice|at once"),
        (locks.event_users, "Event", Stuck, "hung"),
        (locks.condition_users, "Condition", Swallowing, "hung"),
        (locks.barrier_party, "Barrier", STANDARD.Barrier, "hung"),
    ],
)
def test_the_workload_notices_faulty_locks(
    round_, names, faulty, finding, play, monkeypatch, capfd
):
    for name in names.split():
        monkeypatch.setattr(locks, name, faulty)
    with pytest.raises(Failure) as failure:
        play(round_, kills=400, patience=1 if "hung" in finding else PATIENCE)
    assert re.search(finding, f"{failure.value} {capfd.readouterr().err}")


@pytest.mark.slow
@pytest.mark.one_backend
def test_the_command_says_when_it_has_no_small_file_system():
    command = [sys.executable, "-m", "pyfence", "stress", "--kills", "12"]
    output = subprocess.check_output(command, env=os.environ | {"PATH": ""}, text=True)
    assert "not tried: a small file system" in output and "Passed" in output


@pytest.mark.slow  # which also keeps it from ASan, whose quarantine grows
@pytest.mark.parametrize("kind", ["pipe", "queue", "broadcast"])
def test_memory_and_descriptors_stay_flat(kind):
    """CI sets PYFENCE_TEST_MESSAGES to ten million."""
    count = int(os.environ.get("PYFENCE_TEST_MESSAGES", 10_000))
    kinds = [(1, "small", 2.5)] * 97 + [{1}, "x" * 3000, bytes(150_000)]

    def usage():
        peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
        return len(os.listdir("/dev/fd")), peak * (1 if os.uname()[0] == "Darwin" else 1024)

    def flat(step):
        for stage in (count // 10, count - count // 10):
            before = usage()
            for message in itertools.islice(itertools.cycle(kinds), stage):
                step(message)
        descriptors, peak = usage()
        assert descriptors == before[0] and peak - before[1] < 8 << 20
        assert not KEEPS_HOLES or memory_of(channel.sender) < 4 << 20

    def receive(message):
        assert channel.recv() == message

    with Channel(kind, 1 << 18) as channel, child(flat, channel.send), child(flat, receive):
        pass
