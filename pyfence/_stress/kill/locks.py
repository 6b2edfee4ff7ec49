"""The rounds of locks, semaphores, events, conditions and barriers."""

import mmap
import os
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from ... import (
    AtomicU64,
    Barrier,
    BoundedSemaphore,
    Condition,
    Event,
    Lock,
    OwnerDied,
    RLock,
)
from .round import WORKERS, Round, require

BRIEFLY = 0.005  # seconds


def _words(count: int) -> Any:
    """Plain memory, which only the object under test orders."""
    return memoryview(mmap.mmap(-1, 8 * count)).cast("Q")


def _linger() -> None:
    """So that many kills find a worker inside."""
    sum(range(100))


def _guarded(index: int, this: Round, parent: int, work: Callable[..., None], *rest: Any) -> None:
    """These workers wait with no timeout, and must not outlive the command."""

    def watch() -> None:
        while os.getppid() == parent:
            time.sleep(0.2)
        os._exit(1)

    threading.Thread(target=watch, daemon=True).start()
    work(index, this, *rest)


class Team:
    """Workers that all do the same."""

    def __init__(self, this: Round, size: int, work: Callable[..., None], *arguments: Any) -> None:
        self._this, self._work = this, (os.getpid(), work, *arguments)
        self.alive = [this.start(_guarded, *self._work) for _ in range(size)]

    def pick(self) -> int:
        return self._this.chance.choice(self.alive)

    def kill(self, victim: int) -> None:
        self._this.kill(victim)
        self.alive.remove(victim)

    def add(self) -> None:
        self.alive.append(self._this.start(_guarded, *self._work))

    def move(self) -> None:
        """None may starve."""
        for index in self.alive:
            self._this.await_progress(index)


def _count_twice(index: int, this: Round, lock: Any, pair: Any) -> None:
    def change() -> None:
        require(pair[0] == pair[1], "a lock was taken over half-changed data, with no OwnerDied")
        pair[0] = count = pair[0] + 1
        _linger()
        require(pair[0] == count, "two processes held a lock at once")
        pair[1] = count
        this.done.fetch_add(index, 1)

    for _ in this.turns(index):
        try:
            if index % 2 == 0:
                with lock:
                    change()
            elif lock.acquire(timeout=BRIEFLY):
                change()
                lock.release()
        except OwnerDied:
            with suppress(TimeoutError), lock.recover(BRIEFLY) as died:
                require(died or pair[0] == pair[1], "recover() did not report a death")
                _linger()
                pair[1] = pair[0]


def lock_users(this: Round) -> None:
    """Half of them wait with a timeout. Each victim is replaced."""
    lock, pair = this.chance.choice((Lock, RLock))(), _words(2)
    team = Team(this, this.chance.choice((2, 4)), _count_twice, lock, pair)
    team.move()
    for _ in this.kills(4):
        with this.stopped(stopped := team.pick()):
            this.await_calls(index for index in team.alive if index % 2 and index != stopped)
        team.kill(team.pick())
        team.add()
        team.move()
    this.finish()
    require(lock.acquire(False), "a lock that nobody held was not free")
    lock.release()
    uncounted = pair[0] - sum(map(this.done.load, range(WORKERS)))
    require(0 <= uncounted <= len(this.killed), f"a locked counter is off by {uncounted}")


def _hold_permits(
    index: int, this: Round, semaphore: Any, permits: int, inside: AtomicU64, doomed: AtomicU64
) -> None:
    for _ in this.turns(index):
        with semaphore:
            others = inside.fetch_or(1 << index) & ~doomed.load()
            require(others.bit_count() < permits, f"more than {permits} held a semaphore at once")
            _linger()
            inside.fetch_and(~(1 << index))
        this.done.fetch_add(index, 1)


def semaphore_users(this: Round) -> None:
    permits, inside, doomed = this.chance.randint(1, 3), AtomicU64.shared(0), AtomicU64.shared(0)
    semaphore = BoundedSemaphore(permits)
    team = Team(this, 4, _hold_permits, semaphore, permits, inside, doomed)
    team.move()
    for _ in this.kills(4):
        this.stutter()
        doomed.fetch_or(1 << (victim := team.pick()))
        team.kill(victim)
        team.add()
        team.move()
    this.finish()
    for _ in range(permits):
        require(semaphore.acquire(timeout=this.job.patience), "a dead holder's permit was lost")
    require(not semaphore.acquire(timeout=BRIEFLY), "a dead holder's permit came back twice")


def _await_event(index: int, this: Round, event: Any) -> None:
    for _ in this.turns(index):
        require(event.wait(), "a wait with no timeout returned False")
        this.done.fetch_add(index, 1)
        time.sleep(0.0002)


def _toggle(index: int, this: Round, event: Any) -> None:
    for _ in this.turns(index):
        event.set()
        event.clear()
        this.done.fetch_add(index, 1)


def event_users(this: Round) -> None:
    """A waiter is killed, or a process that sets and clears the event."""
    event = Event()
    team = Team(this, 3, _await_event, event)
    for _ in this.kills(2):
        event.clear()
        if this.chance.randrange(2):
            team.kill(team.pick())
            team.add()
        else:
            this.await_progress(setter := this.start(_toggle, event))
            this.kill(setter)
        event.set()
        team.move()
    this.finish()


def _await_notice(index: int, this: Round, condition: Any, begun: Any) -> None:
    for _ in this.turns(index):
        with condition:
            begun[index] += 1
            require(condition.wait(), "a wait with no timeout returned False")
            this.done.fetch_add(index, 1)


def condition_users(this: Round) -> None:
    """A waiter is killed as it sleeps, or as it wakes. Then each of the others gets a notify()."""
    condition, begun = Condition(Lock(poison=False)), _words(WORKERS)
    team = Team(this, 3, _await_notice, condition, begun)

    def notify() -> Callable[[], None]:
        """Returns what waits until all that are then alive have woken."""
        this.wait("waiters", lambda: all(begun[i] > this.done.load(i) for i in team.alive))
        require(condition.acquire(timeout=this.job.patience), "a condition's lock stayed held")
        goals = begun.tolist()
        for _ in team.alive:
            condition.notify()
        condition.release()
        return lambda: this.wait(
            "notified waiters", lambda: all(this.done.load(i) >= goals[i] for i in team.alive)
        )

    for _ in this.kills(2):
        await_woken = notify()
        if this.chance.randrange(2):
            await_woken()
        team.kill(team.pick())
        await_woken()
        notify()()
        team.add()


def _meet(index: int, this: Round, barrier: Any, reached: Any) -> None:
    with suppress(threading.BrokenBarrierError):
        for _ in this.turns(index, to_the_end=True):
            reached[index] += 1
            barrier.wait()
            require(min(reached) >= reached[index], "a party left a barrier early")
            this.done.fetch_add(index, 1)


def barrier_party(this: Round) -> None:
    """The others end only by BrokenBarrierError."""
    parties = this.chance.choice((2, 3))
    barrier = Barrier(parties)
    team = Team(this, parties, _meet, barrier, _words(parties))
    team.move()
    this.stutter()
    team.move()
    team.kill(team.pick())
    this.finish()
    require(barrier.broken, "a barrier whose party was killed is not broken")
