"""The FIFO of examples/model/fragment_fifo.py as an ordinary program, with three senders.

Without its write barriers it still passes on x86, but not under `pyfence reorder`:

    python examples/reorder/linked_fifo.py --without-wmb
    pyfence reorder examples/reorder/linked_fifo.py --without-wmb
    pyfence reorder --runs 100 examples/reorder/linked_fifo.py
"""

import mmap
import os
import sys

import pyfence as pf

SENDERS, EACH = 3, 100
HEAD, TAIL, NEXT, PAYLOAD = 0, 1, 0, 1  # a fragment has two words, and 0 stands for none

memory = mmap.mmap(-1, 16 * (1 + SENDERS * EACH))
words, tail = memoryview(memory).cast("Q"), pf.AtomicU64.from_buffer(memory, 8 * TAIL)
wmb = (lambda: None) if "--without-wmb" in sys.argv else pf.wmb


def send(fragment: int) -> None:
    words[fragment + PAYLOAD] = 1000 + fragment
    words[fragment + NEXT] = 0
    wmb()
    last = tail.exchange(fragment, pf.ACQUIRE)
    wmb()
    words[last + NEXT if last else HEAD] = fragment


def wait_for(link: int) -> int:
    while not (fragment := words[link]):
        os.sched_yield()
    return fragment


def receive() -> None:
    fragment = wait_for(HEAD)
    pf.rmb()
    words[HEAD] = 0
    was_last, _ = tail.compare_exchange(fragment, 0, pf.RELEASE)
    if not was_last:
        words[HEAD] = wait_for(fragment + NEXT)
    assert words[fragment + PAYLOAD] == 1000 + fragment


for sender in range(SENDERS):
    if os.fork() == 0:
        for number in range(EACH):
            send(2 * (1 + sender * EACH + number))
            os.sched_yield()  # where a real sender would work
        os._exit(0)
for _ in range(SENDERS * EACH):
    receive()
for _ in range(SENDERS):
    os.wait()
print(f"{SENDERS * EACH} fragments arrived whole")
