"""Counts the system calls and allocations of two busy processes. It runs itself under strace.

The channel starts half full and has room for all that is sent, so neither side has to wait.
"""

import ctypes
import os
import sys
import tempfile
from collections import defaultdict
from collections.abc import Callable
from functools import cache
from itertools import repeat
from pathlib import Path

from . import BENCH, MIB
from .native import compiled, output
from .row import Failure

MESSAGES, WARM_UP = 4000, 100
MESSAGE = bytes(range(64))
MARK = "getppid"  # a system call that nothing else makes


@cache
def counts(link: str) -> dict[str, float]:
    """For one message through that function of links.py, on both sides together."""
    counter = compiled(BENCH / "native/allocations.c", "-shared", "-fPIC", suffix=".so")
    with tempfile.TemporaryDirectory() as folder:
        log = Path(folder, "log")
        tracer = ["strace", "-f", "-o", log, "-E", f"LD_PRELOAD={counter}"]
        command = [*tracer, sys.executable, "-P", "-m", __name__, link]
        printed = output(*command, PYTHONMALLOC="malloc", PYTHONPATH=str(BENCH))
        marks, calls = defaultdict(int), 0
        for process, call in (line.split(None, 1) for line in log.read_text().splitlines()):
            if call.startswith(MARK):
                marks[process] += 1
            elif marks[process] == 1 and call[0].isalpha():
                calls += 1
    if [number for number in marks.values() if number] != [2, 2]:
        raise Failure("the trace does not show both sides' marks")
    allocations = sum(map(int, printed.split()))
    return {"system calls": calls / MESSAGES, "allocations": allocations / MESSAGES}


def _allocations_of(work: Callable[[int], None]) -> int:
    counter = ctypes.c_long.in_dll(ctypes.CDLL(None), "allocations")

    def during(count: int) -> int:
        before = counter.value
        work(count)
        return counter.value - before

    during(WARM_UP)
    overhead = during(0)
    getattr(os, MARK)()
    found = during(MESSAGES)
    getattr(os, MARK)()
    return found - overhead


def main(name: str) -> None:
    from . import links
    from .crew import cleanup, fork

    def send(count: int) -> None:
        for _ in repeat(None, count):
            put(MESSAGE)

    def receive(count: int) -> None:
        for _ in repeat(None, count):
            if get() != MESSAGE:
                sys.exit("a message arrived changed")

    def side(work: Callable[[int], None]) -> None:
        together.wait()
        os.write(1, b"%d\n" % _allocations_of(work))

    with cleanup:
        link, together = getattr(links, name)(len(MESSAGE), MIB), fork.Barrier(2)
        put, get = link.sender(), link.receiver()
        send(WARM_UP + MESSAGES)
        consumer = fork.Process(target=side, args=[receive])
        consumer.start()
        side(send)
        consumer.join()
    sys.exit(consumer.exitcode)


if __name__ == "__main__":
    main(sys.argv[1])
