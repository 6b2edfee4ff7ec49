"""Kills and stops the users of channels and locks at random moments, and checks what is left.

Each message says who sent it and which one it is, and its bytes follow from that. Each process
counts its finished calls in a shared ledger. So the survivors can tell exactly what may be missing.
"""

import gc
import os
import random
import time
from collections.abc import Callable

from ... import Lock
from ..job import Failure, Job
from . import creators, latest, locks, queues, streams
from .round import Round, Unavailable, require

ROUNDS: tuple[Callable[[Round], None], ...] = (
    streams.pipe_sender,
    queues.queue_users,
    streams.pipe_receiver,
    queues.stopped_queue_users,
    streams.broadcast_reader,
    queues.queue_in_little_room,
    streams.shared_pipe_end,
    streams.stream_in_little_room,
    streams.broadcast_writer,
    creators.creator,
    latest.latest_reader,
    latest.latest_writer,
    latest.latest_in_little_room,
    locks.lock_users,
    locks.semaphore_users,
    locks.event_users,
    locks.condition_users,
    locks.barrier_party,
    queues.many_consumers,
)


def _descriptors() -> int:
    gc.collect()
    return len(os.listdir("/dev/fd"))


def _play(play: Callable[[Round], None], job: Job, chance: random.Random) -> None:
    try:
        with Round(job, chance) as this:
            play(this)
    except Unavailable as reason:
        job.skipped[reason.args[0]] = reason.args[1]


def run(job: Job) -> None:
    chance, end = random.Random(job.seed), time.monotonic() + job.seconds
    Lock()  # unnamed locks share one descriptor, which stays open
    before, played = _descriptors(), 0
    while job.count < job.kills if job.kills is not None else not played or time.monotonic() < end:
        play = ROUNDS[played % len(ROUNDS)]
        try:
            _play(play, job, chance)
        except Failure as failure:
            raise Failure(f"{failure}\nround      {played}, {play.__name__}") from None
        played += 1
    require(_descriptors() <= before, "descriptors were left open")
