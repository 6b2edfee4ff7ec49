"""Passes data in plain shared memory, ordered by each of these things in turn and by no fence."""

import ctypes
import mmap
import multiprocessing
import os
import socket
import sys

import pyfence as pf

ROUNDS = int(sys.argv[1])
mp = multiprocessing.get_context("fork")


def memory(size=4096):
    return mmap.mmap(-1, size)


def polled(get, put):
    """From a word that can be read and written, with whatever order those have."""

    def wait(n):
        while get() != n:
            os.sched_yield()

    return put, wait


def guarded(lock):
    word = memoryview(memory()).cast("Q")

    def get():
        with lock:
            return word[0]

    def put(n):
        try:
            with lock:
                word[0] = n
                if n % 2:
                    raise KeyError  # which releases the lock by another way
        except KeyError:
            pass

    return polled(get, put)


def by_value():
    value = mp.Value("q")
    return polled(lambda: value.value, lambda n: setattr(value, "value", n))


def by_semaphore(semaphore):
    return lambda n: semaphore.release(), lambda n: semaphore.acquire()


def by_event(event):
    return lambda n: event.set(), lambda n: (event.wait(), event.clear())


def by_barrier(barrier):
    return [lambda n: barrier.wait()] * 2


def by_queue(queue):
    return queue.put, lambda n: queue.get()


def by_pipe(ends):
    return ends[1].send, lambda n: ends[0].recv()


def by_socket():
    ours, theirs = socket.socketpair()
    return lambda n: theirs.send(b"x"), lambda n: ours.recv(1)


def by_lines():
    """The reader makes no call: its `for` does the reading."""
    lines, end = os.pipe()
    lines = open(lines)

    def wait(n):
        for _ in lines:
            break

    return lambda n: os.write(end, b"\n"), wait


def by_atomic(release, acquire):
    word = pf.AtomicU64.from_buffer(memory())
    return polled(lambda: word.load(acquire), lambda n: word.store(n, order=release))


def by_updates():
    words = pf.AtomicArray(memoryview(memory()).cast("I"))
    return polled(lambda: words.fetch_or(1, 0, pf.ACQUIRE), lambda n: words.fetch_add(1, 1))


def by_sleeping():
    word = pf.AtomicU32.from_buffer(memory())
    return lambda n: (word.store(n), word.notify_one()), lambda n: word.wait(n - 1)


def by_signal():
    signal = pf.Signal.create(memory())
    return signal.set, lambda n: signal.wait_until("==", n)


def by_fifo():
    fifo = pf.Fifo.create(memory())
    return lambda n: fifo.put(b"x"), lambda n: fifo.get()


def by_fifo_rows():
    """The rows are in shared memory too."""
    fifo, rows = pf.Fifo.create(memory()), memoryview(memory()).cast("Q")

    def post(n):
        rows[0] = n
        fifo.put_rows(rows[:1])

    def wait(n):
        assert (fifo.get_rows(rows[64:]), rows[64]) == (1, n)

    return post, wait


def by_shared_word():
    word = pf.AtomicU64.shared()
    return polled(lambda: word.load(pf.ACQUIRE), lambda n: word.exchange(n, pf.RELEASE))


def by_posix_semaphore():
    """Native code that synchronises inside a mapping, and sleeps there."""
    libc, place = ctypes.CDLL(None), (ctypes.c_char * 64).from_buffer(memory())
    assert libc.sem_init(place, 1, 0) == 0
    return lambda n: libc.sem_post(place), lambda n: libc.sem_wait(place)


WAYS = {
    "mp.Lock": lambda: guarded(mp.Lock()),
    "mp.Value": by_value,
    "mp.Semaphore": lambda: by_semaphore(mp.Semaphore(0)),
    "mp.Event": lambda: by_event(mp.Event()),
    "mp.Queue": lambda: by_queue(mp.Queue()),
    "mp.Pipe": lambda: by_pipe(mp.Pipe()),
    "socket": by_socket,
    "lines": by_lines,
    "sem_t": by_posix_semaphore,
    "release and acquire": lambda: by_atomic(pf.RELEASE, pf.ACQUIRE),
    "seq_cst": lambda: by_atomic(pf.SEQ_CST, pf.SEQ_CST),
    "updates": by_updates,
    "wait": by_sleeping,
    "pf.Signal": by_signal,
    "pf.Fifo": by_fifo,
    "pf.Fifo, rows": by_fifo_rows,
    "pf.Queue": lambda: by_queue(pf.Queue()),
    "pf.Pipe": lambda: by_pipe(pf.Pipe()),
    "pf.Lock": lambda: guarded(pf.Lock()),
    "pf.Semaphore": lambda: by_semaphore(pf.Semaphore(0)),
    "pf.Event": lambda: by_event(pf.Event()),
    "pf.Barrier": lambda: by_barrier(pf.Barrier(2)),
    "shared": by_shared_word,
}


def take_turns(name, data, me, post, wait):
    for n in range(1, ROUNDS + 1):
        if me == 1:
            wait(n)
        assert data[0] == data[9] == 2 * n - 2 + me, (name, n)
        data[0] = data[9] = 2 * n - 1 + me
        post(n)
        if me == 0:
            wait(n)


for name, way in WAYS.items():
    data = memoryview(memory()).cast("Q")
    (post, wait), (answer, wait_for_answer) = way(), way()
    child = mp.Process(target=take_turns, args=(name, data, 1, answer, wait), daemon=True)
    child.start()
    take_turns(name, data, 0, post, wait_for_answer)
    child.join()
    assert child.exitcode == 0, name
