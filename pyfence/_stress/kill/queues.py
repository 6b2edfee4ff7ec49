"""The rounds of Queue, which may lose one message with each consumer that is killed."""

import mmap
import os
import time
from contextlib import ExitStack
from queue import Empty, Full

from ... import AtomicArray, Queue
from . import room
from .messages import LARGEST, message, verify
from .round import WORKERS, Round, require

MOST = 1 << 22  # messages from one producer
LONGEST_BACKLOG = 2000  # the producers' own bound, for a queue that has none
CHUNK = 1 << 16


def allowance(capacity: int, consumers: int, users: int) -> int:
    """The memory that a queue may take. Any user may be descheduled within a call."""
    return 8 * capacity + (256 << 10) + consumers * LARGEST + users * CHUNK


class Users:
    """A queue's producers and consumers, and a mark for each message that has arrived."""

    def __init__(self, this: Round, queue: Queue, maxsize: int = 0) -> None:
        self.this, self.queue, self.maxsize = this, this.enter_context(queue), maxsize
        self.producers: list[int] = []
        self.consumers: list[int] = []
        self._marks = mmap.mmap(-1, WORKERS * MOST // 8)
        self._seen = AtomicArray(memoryview(self._marks))

    def begin(self, producers: int, consumers: int, timeout: float = 0.005) -> None:
        self._timeout = timeout
        self.consumers += [self.this.start(self._consume) for _ in range(consumers)]
        self.producers += [self.this.start(self._produce) for _ in range(producers)]
        self.move()

    def alive(self, workers: list[int]) -> list[int]:
        return [index for index in workers if index not in self.this.killed]

    def pick(self) -> int:
        """As likely a producer as a consumer."""
        choice = self.this.chance.choice
        return choice(self.alive(choice((self.producers, self.consumers))))

    def move(self, count: int = 1) -> None:
        self.this.await_progress(*self.consumers, count=count)

    def replace(self, victim: int) -> None:
        self.this.kill(victim)
        if victim in self.producers:
            self.producers.append(self.this.start(self._produce))
        else:
            self.consumers.append(self.this.start(self._consume))
        newcomer = len(self.this.workers) - 1
        self.this.wait("a new worker", lambda: self.this.calls.load(newcomer))

    def watch_memory(self, capacity: int) -> None:
        def used() -> int:
            return os.fstat(self.queue._file.file).st_blocks * 512

        def watch() -> None:
            # A killed consumer keeps its message until another process has noticed.
            limit = allowance(capacity, len(self.consumers), len(self.this.workers))
            found = used()
            job.memory = max(job.memory or 0, found / limit)
            require(
                found <= limit,
                f"a queue took {found >> 10} KiB of memory\n"
                f"allowed    {limit >> 10} KiB, for a capacity of {capacity >> 10} KiB",
            )

        job = self.this.job
        if used() > allowance(0, 0, 0):
            job.skipped["watching memory"] = "this file system counts holes as used"
        else:
            self.this.watch = watch

    def _produce(self, index: int, this: Round) -> None:
        number = 0
        for _ in this.turns(index):
            try:
                if number == MOST or (number % 64 == 0 and self.queue.qsize() > LONGEST_BACKLOG):
                    time.sleep(0.001)
                else:
                    self.queue.put(message(index, number), timeout=self._timeout)
                    this.done.store(index, number := number + 1)
            except Full:
                pass
            except OSError as error:
                room.tolerate(index, this, error)

    def _take(self, latest: list[int], timeout: float) -> None:
        sender, number, _ = received = self.queue.get(timeout=timeout)
        verify(received)
        place, bit = divmod(sender * MOST + number, 8)
        require(not self._seen.fetch_or(place, 1 << bit) >> bit & 1, f"message {number} came twice")
        require(number > latest[sender], f"message {number} came after {latest[sender]}")
        latest[sender] = number

    def _consume(self, index: int, this: Round) -> None:
        latest = [-1] * WORKERS
        for _ in this.turns(index):
            try:
                self._take(latest, self._timeout)
                this.done.fetch_add(index, 1)
            except Empty:
                pass
            except OSError as error:  # a new process needs a page to register in
                require(not this.done.load(index), f"a consumer could not go on: {error}")
                room.tolerate(index, this, error)

    def _lost_from(self, producer: int) -> int:
        count, start = int(self.this.done.load(producer)), producer * MOST // 8
        marks = int.from_bytes(self._marks[start : start + count // 8 + 1], "little")
        return count - (marks & ((1 << count) - 1)).bit_count()

    def end(self) -> None:
        this, queue, maxsize = self.this, self.queue, self.maxsize
        self.move()
        this.finish()
        left, latest = queue.qsize(), [-1] * WORKERS
        require(not maxsize or left <= maxsize, f"{left} messages wait; maxsize is {maxsize}")
        while not queue.empty():
            require((left := left - 1) >= 0, "qsize() missed messages")
            self._take(latest, 0)
        unfinished = len(self.producers) - len(self.alive(self.producers))
        require(left <= unfinished, "qsize() counted messages that are not there")
        this.wait("unfinished messages to be dropped", lambda: queue.empty() and not queue.qsize())
        require(queue.put_many(range(maxsize), 0) == maxsize, "the queue lost room")
        lost = sum(map(self._lost_from, self.producers))
        allowed = len(self.consumers) - len(self.alive(self.consumers))
        require(lost <= allowed, f"{lost} messages were lost with {allowed} consumers")


def queue_users(this: Round) -> None:
    """Any bounds. Each victim is replaced."""
    maxsize = this.chance.choice((0, 1, 5, 300))
    capacity = this.chance.choice((None, 1 << 16, 1 << 20))
    users = Users(this, Queue(maxsize, capacity), maxsize)
    if capacity:
        users.watch_memory(capacity)
    users.begin(producers=2, consumers=2)
    for _ in this.kills(4):
        with this.stopped(stopped := users.pick()):
            this.await_calls(set(users.alive(users.producers + users.consumers)) - {stopped})
        users.replace(users.pick())
        users.move()
    users.end()


def _pass_the_stopped(this: Round, consumers: int, kills: int, timeout: float) -> None:
    """The capacity has room beside all that two stopped producers can have been granted."""
    capacity = 4 * LARGEST
    users = Users(this, Queue(capacity=capacity))
    users.watch_memory(capacity)
    users.begin(3, consumers, timeout)
    for turn in this.kills(kills):
        with ExitStack() as stack:
            for index in (stopped := sorted({users.pick(), users.pick()})):
                stack.enter_context(this.stopped(index))
            # At times, more bytes pass than the queue may keep.
            long = turn == 0 and (this.job.count < 30 or this.chance.random() < 0.2)
            users.move(allowance(capacity, consumers, consumers) // 3000 if long else 50)
            users.replace(this.chance.choice([*stopped, users.pick()]))
    users.end()


def stopped_queue_users(this: Round) -> None:
    _pass_the_stopped(this, consumers=3, kills=4, timeout=0.005)


def many_consumers(this: Round) -> None:
    _pass_the_stopped(this, consumers=64, kills=24, timeout=0.2)


def queue_in_little_room(this: Round) -> None:
    """The queue has no bound but the file system, which is full at least once."""
    room.shrink(this)
    users = Users(this, Queue.create("name"))
    users.begin(producers=2, consumers=2)
    this.start(room.hog)
    with this.stopped(users.consumers[0]), this.stopped(users.consumers[1]):
        this.wait("a refusal of memory", lambda: any(map(this.refused.load, users.producers)))
    for _ in this.kills(4):
        users.move(50)
        this.stutter()
        users.replace(users.pick())
    users.end()
