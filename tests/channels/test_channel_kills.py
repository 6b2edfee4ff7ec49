"""The workload of `pyfence stress --kill`, and that it can fail."""

import itertools
import os
import resource

import pytest
from peers import KEEPS_HOLES, Channel, child, memory_of

import pyfence as pf
from pyfence._stress import kill
from pyfence._stress.job import Failure, Job


def test_random_kills_leave_nothing_torn_repeated_hung_or_behind():
    job = Job(seed=1, seconds=0, patience=60, kills=20)
    kill.run(job)
    assert job.count == 20


@pytest.mark.one_backend
@pytest.mark.parametrize("fault", ["torn", "repeated", "lost"])
def test_the_workload_notices(fault, monkeypatch):
    def put(self, message, timeout):
        if fault == "torn":
            message = (*message[:2], message[2] + b"x")
        for _ in range({"torn": 1, "repeated": 2, "lost": message[1] % 2}[fault]):
            real(self, message, timeout=timeout)

    real = pf.Queue.put
    monkeypatch.setattr(pf.Queue, "put", put)
    monkeypatch.setattr(kill, "ROUNDS", [kill.queue_users])
    with pytest.raises(Failure, match=r"failed|lost"):
        kill.run(Job(seed=1, seconds=0, patience=60, kills=40))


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
