"""Workloads with many processes. Each trial forks its own, so that none disturbs another contender.

A trial takes the number of operations last, and returns the value of one.
"""

import ctypes
import mmap
import os
import resource
import signal
import time
import traceback
from collections.abc import Callable
from contextlib import ExitStack, suppress
from typing import Any

from . import MIB
from .crew import PATIENCE, PR_SET_PDEATHSIG, pf
from .row import Failure
from .workloads import WRONG

LIBC = ctypes.CDLL(None)
SETTLE = 0.3  # seconds in which waiters stop spinning

MakeQueue = Callable[[], Any]


class Crowd(ExitStack):
    """Forked processes, each of which can note the time once. They sleep when they are done."""

    def __init__(self, size: int) -> None:
        super().__init__()
        most = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
        resource.setrlimit(resource.RLIMIT_NOFILE, (most, most))
        self.size, self.pids = size, []
        self.times = memoryview(mmap.mmap(-1, 8 * size)).cast("d")
        self.callback(self.kill)

    def fork(self, work: Callable[[int], object]) -> "Crowd":
        for index in range(self.size):
            if pid := os.fork():
                self.pids.append(pid)
                continue
            try:
                LIBC.prctl(PR_SET_PDEATHSIG, signal.SIGKILL)
                work(index)
                while True:
                    signal.pause()
            except BaseException:
                traceback.print_exc()
            finally:
                os._exit(1)
        return self

    def note(self, index: int) -> None:
        self.times[index] = time.monotonic()

    def last_note(self) -> float:
        """Waits until each has made one, and clears them."""
        end = time.monotonic() + PATIENCE / 2
        while not all(self.times):
            if time.monotonic() > end:
                raise Failure("a process of the crowd failed or hung")
            time.sleep(0.01)
        last = max(self.times)
        self.times.cast("B")[:] = bytes(self.times.nbytes)
        return last

    def cpu(self) -> float:
        """The processor time that all their threads have used."""
        clock, total = ctypes.c_int(), 0.0
        for pid in self.pids:
            if LIBC.clock_getcpuclockid(pid, ctypes.byref(clock)):
                raise Failure("a process of the crowd is gone")
            total += time.clock_gettime(clock.value)
        return total

    def signal(self, number: int) -> None:
        for pid in self.pids:
            os.kill(pid, number)

    def kill(self) -> None:
        self.signal(signal.SIGKILL)
        while self.pids:
            os.waitpid(self.pids.pop(), 0)


class Pool(Crowd):
    """Workers that wait for tasks and send them back. They note when Ctrl-C reaches them."""

    def __init__(self, make: MakeQueue, size: int) -> None:
        super().__init__(size)
        self.tasks, self.results = make(), make()
        self.callback(self.tasks.close)
        self.callback(self.results.close)
        self.fork(self._serve)
        for _ in range(size):
            self.results.get()
        time.sleep(SETTLE)

    def _serve(self, index: int) -> None:
        signal.signal(signal.SIGINT, signal.default_int_handler)
        with suppress(KeyboardInterrupt):
            self.results.put(None)
            while True:
                self.results.put(self.tasks.get())
        self.note(index)

    def run(self, count: int, pause: float = 0) -> None:
        for number in range(count):
            self.tasks.put(number)
            if self.results.get() != number:
                raise Failure(WRONG)
            if pause:
                time.sleep(pause)


def paced_tasks(make: MakeQueue, size: int, count: int) -> float:
    with Pool(make, size) as pool:
        before = pool.cpu()
        pool.run(count, 0.002)
        return (pool.cpu() - before) / count


def idle(make: MakeQueue, size: int, milliseconds: int) -> float:
    with Pool(make, size) as pool:
        before, began = pool.cpu(), time.monotonic()
        time.sleep(milliseconds / 1000)
        used = (pool.cpu() - before) / (time.monotonic() - began)
        pool.run(1)
        return used


def ctrl_c(make: MakeQueue, size: int, _: int) -> float:
    with Pool(make, size) as pool:
        began = time.monotonic()
        pool.signal(signal.SIGINT)
        return pool.last_note() - began


def _death(writer: Crowd, size: int, reader: Callable[[int], Any]) -> float:
    def wait(index: int) -> None:
        end = reader(index)
        readers.note(index)
        with suppress(EOFError):
            end.recv()
            raise Failure(WRONG)
        readers.note(index)

    with Crowd(size) as readers:
        readers.fork(wait).last_note()
        time.sleep(SETTLE)
        began = time.monotonic()
        writer.kill()
        return readers.last_note() - began


def death_by_pipes(pipe: Callable[[bool], Any], size: int, _: int) -> float:
    pipes = [pipe(False) for _ in range(size)]
    with Crowd(1) as writer:
        writer.fork(writer.note).last_note()
        for reader, end in pipes:
            end.close()
            writer.callback(reader.close)
        return _death(writer, size, lambda index: pipes[index][0])


def death_by_broadcast(size: int, _: int) -> float:
    name, kept = f"pyfence bench {os.getpid()}", []
    with Crowd(1) as writer:
        writer.fork(lambda _: kept.append(pf.Broadcast.create(name, readers=size)))
        taken = _death(writer, size, lambda _: pf.Broadcast.attach(name, PATIENCE))
    pf.Segment.create(name, size=1).close()  # which removes what the killed left behind
    return taken


def among_idle(size: int, count: int) -> float:
    with Pool(pf.Queue, size) as pool:
        pool.run(size)
        before = pool.cpu() + time.process_time()
        pool.run(count)
        return (pool.cpu() + time.process_time() - before) / (2 * count)


def among_busy(size: int, count: int) -> float:
    """The producers never finish, so all of them are busy for as long as the clock runs."""

    def produce(index: int) -> None:
        queue.put((index, 0))
        crowd.note(index)
        os.read(gate, 1)
        for number in range(1, 1 << 62):
            queue.put((index, number))

    def take(count: int) -> None:
        for _ in range(count):
            index, number = queue.get()
            if number != expected[index]:
                raise Failure(WRONG)
            expected[index] += 1

    expected, (gate, opener) = [0] * size, os.pipe()
    with pf.Queue(capacity=MIB) as queue, Crowd(size) as crowd:
        crowd.callback(os.close, gate)
        crowd.callback(os.close, opener)
        crowd.fork(produce).last_note()
        os.write(opener, bytes(size))
        take(count // 4)
        before = crowd.cpu() + time.process_time()
        take(count)
        return (crowd.cpu() + time.process_time() - before) / count


def after_departed(size: int, count: int) -> float:
    """All have used the queue at the same time. Half close it, and half are killed with it open."""

    def visit(index: int) -> None:
        queue.put(index)
        crowd.note(index)
        gate.get()
        if index % 2:
            queue.close()
        crowd.note(index)

    with pf.Queue() as queue, pf.Queue() as gate:
        with Crowd(size) as crowd:
            crowd.fork(visit).last_note()
            gate.put_many(range(size))
            crowd.last_note()
        if sorted(queue.get() for _ in range(size)) != list(range(size)):
            raise Failure(WRONG)
        before = time.process_time()
        for number in range(count):
            queue.put(number)
            if queue.get() != number:
                raise Failure(WRONG)
        return (time.process_time() - before) / count


def to_busy_readers(size: int, count: int) -> float:
    """Eight processes hold the readers, and read only when the writer is done."""

    def hold(index: int) -> None:
        readers = [pf.Broadcast.attach(writer.name) for _ in range(index, size, crowd.size)]
        for reader in readers:
            reader.poll()
        crowd.note(index)
        gate.get()
        firsts = [reader.recv() for reader in readers]
        if any(firsts) or any(readers[0].recv() != number for number in range(1, count)):
            raise Failure(WRONG)
        crowd.note(index)

    writer = pf.Broadcast.create(readers=size, capacity=16 * MIB)
    with writer, pf.Queue() as gate, Crowd(min(size, 8)) as crowd:
        crowd.fork(hold).last_note()
        before = time.process_time()
        for number in range(count):
            writer.send(number)
        used = time.process_time() - before
        gate.put_many(range(crowd.size))
        crowd.last_note()
        return used / count
