"""One process updates an UltraDict, which another polls. Every value is checked."""

import multiprocessing
import os
import sys

from UltraDict import UltraDict

COUNT = 300
LOCKED = "--locked" in sys.argv  # a reader that takes the lock needs no fence

shared = UltraDict(buffer_size=1 << 16)
answered = multiprocessing.Semaphore(0)


def write():
    for n in range(1, COUNT + 1):
        shared["value"] = n, str(n)
        answered.acquire()


def read():
    if not LOCKED:
        return shared.get("value")
    with shared.lock:
        return shared.get("value")


multiprocessing.get_context("fork").Process(target=write, daemon=True).start()
for n in range(1, COUNT + 1):
    while (value := read()) is None or value[0] == n - 1:
        os.sched_yield()
    assert value == (n, str(n)), value
    answered.release()
