"""Channels of each kind, and what the children of the tests do. Spawned children import this."""

import contextlib
import ctypes
import functools
import gc
import mmap
import multiprocessing
import os
import queue
import signal
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import pytest
from support import PATIENCE

import pyfence as pf
from pyfence._shm import in_flight
from pyfence._sync import arena

METHODS = ["fork", "spawn", "forkserver"]
SMALL = 4096
LATE = (TimeoutError, queue.Empty, queue.Full)


def own_folder(monkeypatch):
    """Each test has names of its own, and must leave none behind."""
    with tempfile.TemporaryDirectory(dir="/tmp") as base:
        monkeypatch.setenv("PYFENCE_DIR", base)
        folder = Path(base, f"pyfence-{os.geteuid()}")
        yield folder
        if folder.exists() and any(folder.iterdir()):
            arena._current.clear(), arena._found.clear()  # without /proc, they have files too
            in_flight._sent.clear()  # arrays that nobody has received
            # A thread lets go of an array that has been sent, a moment after its receipt.
            eventually(lambda: (gc.collect(), not any(folder.iterdir()))[1], patience=10)


def make(kind, capacity=SMALL):
    """A sender and a receiver."""
    if kind == "pipe":
        return pf.Pipe(False, capacity)[::-1]
    if kind == "broadcast":
        writer = pf.Broadcast.create(readers=1, capacity=capacity)
        return writer, pf.Broadcast.attach(writer.name)
    return (pf.Queue(capacity=capacity),) * 2


class Channel(contextlib.ExitStack):
    def __init__(self, kind, capacity=SMALL):
        super().__init__()
        self.kind = kind
        self.sender, self.receiver = map(self.enter_context, make(kind, capacity))
        if kind == "queue":
            self.send, self.send_many = self.sender.put, self.sender.put_many
            self.recv, self.recv_many = self.receiver.get, self.receiver.get_many
        else:
            self.send, self.send_many = self.sender.send, self.sender.send_many
            self.recv, self.recv_many = self.receiver.recv, self.receiver.recv_many

    def fill(self):
        """Sends 1000, 1001, ... until there is no room, and returns them."""
        return list(range(1000, 1000 + self.send_many(range(1000, 3000), timeout=0)))


@contextlib.contextmanager
def child(function, *arguments, method="fork", status=0):
    """Runs the call in a child during the block, and requires this exit status."""
    process = multiprocessing.get_context(method).Process(target=function, args=arguments)
    process.start()
    try:
        yield process
        process.join(PATIENCE)
        assert process.exitcode == status
    finally:
        process.kill()
        process.join()


def victim(function, *arguments, method="fork"):
    return child(function, *arguments, method=method, status=-signal.SIGKILL)


def kill(process):
    process.kill()
    process.join()


def die(*held):
    os.kill(os.getpid(), signal.SIGKILL)


def idle(*held):
    time.sleep(PATIENCE)


def eventually(condition, patience=PATIENCE):
    end = time.monotonic() + patience
    while not condition():
        assert time.monotonic() < end
        time.sleep(0.005)


def _probe_holes():
    """Whether a file here keeps a small hole, which APFS fills, and can have one punched."""
    with tempfile.TemporaryFile() as file:
        os.pwrite(file.fileno(), b"x", 4 << 20)
        if os.fstat(file.fileno()).st_blocks * 512 > 1 << 20:
            return False, False
        with mmap.mmap(file.fileno(), 0) as memory:
            try:
                memory.madvise(mmap.MADV_REMOVE)
            except (AttributeError, OSError):
                return True, False
    return True, True


KEEPS_HOLES, PUNCHES_HOLES = _probe_holes()
needs_holes = pytest.mark.skipif(not KEEPS_HOLES, reason="this file system fills small holes")
needs_punching = pytest.mark.skipif(not PUNCHES_HOLES, reason="this system takes no memory back")


def memory_of(end):
    """The bytes that a channel's file has in memory. It means that only where KEEPS_HOLES."""
    return os.fstat(end._file.file).st_blocks * 512


def _own_mounts():
    """From now on, what this process mounts is seen by it and its children alone."""
    new_mount_namespace = 0x20000
    return ctypes.CDLL(None).unshare(new_mount_namespace) == 0 and not subprocess.call(
        ["mount", "--make-rprivate", "/"]
    )


@functools.cache
def _may_mount():
    probe = multiprocessing.get_context("fork").Process(target=lambda: sys.exit(not _own_mounts()))
    probe.start()
    probe.join()
    return probe.exitcode == 0


def with_mount(function, *arguments):
    """Calls the function in a child, for which `mount` has been run with these arguments."""

    def run():
        assert _own_mounts()
        subprocess.run(["mount", *map(str, arguments)], check=True)
        function()

    if sys.platform != "linux" or not (os.environ.get("CI") or _may_mount()):
        pytest.skip("needs the privilege to mount")
    with child(run):
        pass


def with_room(nbytes):
    """A decorator that calls its function at once, with so much room for named objects."""
    folder = os.environ["PYFENCE_DIR"]
    return lambda function: with_mount(
        function, "-t", "tmpfs", "-o", f"size={nbytes}", "tmpfs", folder
    )


def use_everything(segment, counter, fifo, connection, tasks, reader, writer):
    segment.buf[0] = 7
    counter.fetch_add(5)
    fifo.put(b"fifo")
    connection.send(connection.recv() + 1)
    tasks.put(tasks.get() + 1)
    writer.send(reader.recv() + 1)


def expect(receiver, expected):
    assert list(receiver) == expected


def send_and_die(sender, objects):
    sender.send_many(objects)
    die()


def relay(tasks, ends):
    ends["writer"].send(tasks.get(timeout=PATIENCE))


def send_each(*senders):
    for sender in filter(None, senders):
        sender.send("child")


class Labelled(pf.Queue):
    def __getstate__(self):
        return super().__getstate__(), self.label

    def __setstate__(self, state):
        super().__setstate__(state[0])
        self.label = state[1]

    def put_label(self):
        self.put(self.label)
