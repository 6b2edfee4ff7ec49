"""Uses pyfence in a parent and a spawned child, and loads all that it would load on first use."""

import importlib
import multiprocessing
import sys

import pyfence as pf


def reply(connection, signal):
    connection.send(connection.recv()[::-1])
    signal.set(1)


if __name__ == "__main__":
    multiprocessing.freeze_support()
    for name in [*pf.__all__, "model"]:
        getattr(pf, name)
    for module in "_segment_file", "_channels.stream":  # which only pickles name
        importlib.import_module(f"pyfence.{module}")
    here, there = pf.Pipe()
    signal = pf.Signal.create(pf.Segment.create(size=pf.Signal.nbytes()).buf)
    multiprocessing.get_context("spawn").Process(target=reply, args=(there, signal)).start()
    message = list(range(1_000_000))
    here.send(message, timeout=60)
    assert here.recv(timeout=60) == message[::-1]
    signal.wait_until("==", 1, timeout=60)
    print(pf.info()["backend"], getattr(sys, "frozen", False))
