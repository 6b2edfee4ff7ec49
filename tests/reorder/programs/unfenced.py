"""Hands numbers over until one is wrong. Prints the cases in which none was.

A case is MEMORY/ACCESS/START/FENCES, with keys of the tables below.
"""

import ctypes
import mmap
import multiprocessing as mp
import os
import struct
import subprocess
import sys
import threading
import time
from multiprocessing.shared_memory import SharedMemory

import pyfence as pf

SIZE, FLAG, STOP, DATA = 1 << 14, 0, 1, 64


def file_mapping():
    with open("file", "a+b") as file:
        file.truncate(SIZE)
        return mmap.mmap(file.fileno(), SIZE)


MEMORY = {
    "anonymous": lambda: mmap.mmap(-1, SIZE),
    "file": file_mapping,
    "SharedMemory": lambda: SharedMemory(create=True, size=SIZE),
    "RawArray": lambda: mp.RawArray("B", SIZE),
    "Segment": lambda: pf.Segment.create(size=SIZE),
    "SharedArray": lambda: pf.SharedArray(SIZE, "u1"),
}


def items(view):
    return view[DATA:].cast("q")


def slices(view, size):
    def write(n):
        view[DATA : DATA + size] = bytes([n % 256]) * size

    return write, lambda n: bytes(view[DATA : DATA + size]) == bytes([n % 256]) * size


def by_index(array):
    return lambda n: array.__setitem__(0, n % 100), lambda n: array[0] == n % 100


def by_numpy(view):
    import numpy as np

    row = np.ndarray(6, np.float32, view, DATA)
    return row.fill, lambda n: (row == n).all()


def by_atomic(view):
    word = pf.AtomicU32.from_buffer(view, DATA)
    return lambda n: word.store(n, pf.RELAXED), lambda n: word.load(order=pf.RELAXED) == n


ACCESS = {
    "items": lambda view: by_index(items(view)),
    "same_word": lambda view: by_index(view[2:]),
    "slice": lambda view: slices(view, 100),
    "long_slice": lambda view: slices(view, 10_000),
    "ctypes": lambda view: by_index((ctypes.c_double * 1).from_buffer(view, DATA)),
    "struct": lambda view: (
        lambda n: struct.pack_into("<QH", view, DATA, n, 7),
        lambda n: struct.unpack_from("<QH", view, DATA) == (n, 7),
    ),
    "numpy": by_numpy,
    "atomic": by_atomic,
}


def nothing():
    pass


FENCES = {
    "none": (nothing, nothing),
    "no_wmb": (nothing, pf.rmb),
    "no_rmb": (pf.wmb, nothing),
    "swapped": (pf.rmb, pf.wmb),
    "both": (pf.wmb, pf.rmb),
    "c11": (lambda: pf.fence(pf.RELEASE), lambda: pf.fence(pf.ACQUIRE)),
    "lib": (pf.lib.pyfence_wmb, pf.lib.pyfence_rmb),
}


def view_of(memory):
    return memoryview(getattr(memory, "buf", memory)).cast("B")


def produce(memory, access, fences):
    view = view_of(memory)
    write, _ = ACCESS[access](view)
    n = 0
    while not view[STOP]:
        if view[FLAG]:
            os.sched_yield()
            continue
        pf.mb()
        write(n := n + 1)
        FENCES[fences][0]()
        view[FLAG] = 1


def produce_in_thread(*arguments):
    threading.Thread(target=produce, args=arguments).start()


def start(how, *arguments):
    """Returns what waits for the producer."""
    if how == "subprocess":
        return subprocess.Popen([sys.executable, __file__, "--produce", *arguments[1:]]).wait
    target, how = (produce_in_thread, "fork") if how == "thread" else (produce, how)
    process = mp.get_context(how).Process(target=target, args=arguments)
    process.start()
    return process.join


def goes_wrong(kind, access, how, fences):
    memory = MEMORY[kind]()
    view = view_of(memory)
    view[:DATA] = bytes(DATA)
    _, is_right = ACCESS[access](view)
    join = start(how, memory, access, fences)
    # A busy machine can take long to show a fault. It cannot take long to show none.
    most = 200 if fences in ("both", "c11", "lib") else 20_000
    deadline, right = time.monotonic() + 30, True
    for n in range(1, most):
        while not view[FLAG]:
            os.sched_yield()
        FENCES[fences][1]()
        if not (right := is_right(n)) or time.monotonic() > deadline:
            break
        pf.mb()
        view[FLAG] = 0
    view[STOP] = 1
    join()
    if kind == "SharedMemory":
        memory.unlink()
        KEPT.append(memory)  # its views are in use
    return not right


KEPT = []

if __name__ == "__main__":
    if sys.argv[1] == "--produce":
        produce(file_mapping(), *sys.argv[2:])
    else:
        print(*[case for case in sys.argv[1:] if not goes_wrong(*case.split("/"))])
