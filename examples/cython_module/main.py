"""Receives what handoff.pyx sends. setup.py says how to build that."""

import array
import sys
import threading

import handoff
import pyfence as pf

words = array.array("Q", [0, 0])
threading.Thread(target=handoff.publish, args=(words, 42)).start()
flag = pf.AtomicU64.from_buffer(words)
while not flag.load(pf.RELAXED):
    pf.cpu_relax()
pf.rmb()
print("data =", words[1])

memory = bytearray(pf.Fifo.nbytes(4096))
fifo = pf.Fifo.create(memory)
threading.Thread(target=handoff.send_squares, args=(memory, 1000)).start()
print("sum =", sum(int.from_bytes(fifo.get(timeout=10), sys.byteorder) for _ in range(1000)))
