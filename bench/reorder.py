"""Programs to time with and without `pyfence reorder`. Each prints the seconds that its work took.

usage: python reorder.py NAME
"""

import json
import mmap
import os
import sys
import time

import pyfence as pf

SLOTS = 8


def ring(count: int = 20_000, size: int = 4096) -> None:
    """Two processes hand messages over, and do nothing but poll in between."""
    words = memoryview(mmap.mmap(-1, size)).cast("Q")
    if os.fork() == 0:
        for n in range(1, count + 1):
            while words[n % SLOTS]:
                os.sched_yield()
            pf.fence(pf.ACQUIRE)
            words[SLOTS + n % SLOTS] = n
            pf.wmb()
            words[n % SLOTS] = 1
        os._exit(0)
    for n in range(1, count + 1):
        while not words[n % SLOTS]:
            os.sched_yield()
        pf.rmb()
        assert words[SLOTS + n % SLOTS] == n
        pf.fence(pf.RELEASE)
        words[n % SLOTS] = 0
    os.wait()


def ring_in_1_gib() -> None:
    ring(size=1 << 30)


def computing() -> None:
    """Calls, loops and the standard library, while a shared mapping is open and idle."""

    def fibonacci(n: int) -> int:
        return n if n < 2 else fibonacci(n - 1) + fibonacci(n - 2)

    with mmap.mmap(-1, 4096):
        fibonacci(29)
        total = 0
        for n in range(1_000_000):
            total += n * n % 7
        for n in range(20_000):
            json.loads(json.dumps({"name": str(n), "size": os.stat(".").st_size}))


if __name__ == "__main__":
    began = time.perf_counter()
    globals()[sys.argv[1]]()
    print(time.perf_counter() - began)
