"""What processes do with a link. All contenders run the same code, which checks every byte."""

import mmap
import random
import time
from collections.abc import Iterator, Sized
from dataclasses import dataclass
from itertools import cycle, islice, repeat
from time import perf_counter
from typing import Any

import numpy

from . import KIB
from .crew import Party, Report, Work
from .links import BATCH, Link
from .loops import WRONG, loop
from .row import Failure

SEND_ALL = """
    def run(messages):
        for message in messages:
            SEND
"""
CHECK_ALL = """
    def run(blocks):
        for messages in blocks:
            for message in messages:
                RECEIVE
                if message != got:
                    raise Failure(WRONG)
"""
CHECK_LENT = """
    def run(blocks):
        for messages in blocks:
            for message in messages:
                RECEIVE
                with got as view:
                    if message != view:
                        raise Failure(WRONG)
"""
TALLY = """
    def run(block):
        tally = 0
        for _ in block:
            RECEIVE
            if got != items[got[0]]:
                raise Failure(WRONG)
            tally += got[0]
        return tally
"""
CALL = """
    def run(pairs):
        for message, wanted in pairs:
            SEND
            RECEIVE
            if wanted != got:
                raise Failure(WRONG)
"""
ECHO = """
    def run(turns):
        for _ in turns:
            RECEIVE
            message = got
            SEND
"""


def payloads(size: int) -> list[bytes]:
    """Distinct messages to send in a cycle. Their number is prime, so no lap of a ring repeats."""
    number = BATCH if size <= 64 else 13 if size <= 4 * KIB else 3
    pieces = (random.Random(seed).randbytes(min(size, 4099)) for seed in range(number))
    return [(piece * (size // len(piece) + 1))[:size] for piece in pieces]


def arrays(size: int) -> list[numpy.ndarray]:
    return [numpy.frombuffer(payload, numpy.uint8).copy() for payload in payloads(size)]


def small_objects(size: int = 64) -> list[tuple[int, str, float]]:
    """Each pickles to less than `size` bytes."""
    return [(number, f"task {number}", number / 7) for number in range(BATCH)]


@dataclass
class Task:
    number: int
    name: str
    weight: float


def instances(size: int = 64) -> list[Task]:
    return [Task(*fields) for fields in small_objects()]


def expected(link: Link, messages: list[Any]) -> list[Any]:
    """What to compare arrivals with: a bytearray takes any buffer, but bytes is a little faster."""
    if link.pads and not link.pickles:
        return [message.ljust(link.pads, b"\0") for message in messages]
    if link.lends or link.views or (isinstance(messages[0], Sized) and len(messages[0]) > 4 * KIB):
        return [bytearray(message) for message in messages]
    return messages


def blocks(messages: list[Any], count: int) -> Iterator[list[Any]]:
    yield from repeat(messages, count // len(messages))
    if rest := messages[: count % len(messages)]:
        yield rest


def timed_blocks(messages: list[Any], count: int, tail: list[float]) -> Iterator[list[Any]]:
    last = perf_counter()
    for block in blocks(messages, count):
        yield block
        now = perf_counter()
        tail.append((now - last) / len(block))
        last = now


def stream(link: Link, messages: list[Any], readers: int = 1) -> list[Party]:
    """One party sends as fast as it can, and each reader gets every message."""

    def producer() -> Work:
        send_all = loop(SEND_ALL, send=link)

        def work(count: int) -> None:
            for block in blocks(messages, count):
                send_all(block)

        return work

    def consumer() -> Work:
        check_all = loop(CHECK_LENT if link.lends else CHECK_ALL, receive=link)
        wanted = expected(link, messages)

        def work(count: int) -> Report:
            tail: list[float] = []
            check_all(timed_blocks(wanted, count, tail))
            return Report(tail=tail)

        return work

    return [producer, *[consumer] * readers]


def batches(link: Link, messages: list[Any]) -> list[Party]:
    """A stream over a link that takes and gives lists."""

    def producer() -> Work:
        put_many = link.sender()

        def work(count: int) -> None:
            for block in blocks(messages, count):
                put_many(block)

        return work

    def consumer() -> Work:
        get_many, wanted = link.receiver(), messages * 2

        def work(count: int) -> Report:
            tail, done, last = [], 0, perf_counter()
            while done < count:
                got = get_many()
                first = done % len(messages)
                if got != wanted[first : first + len(got)]:
                    raise Failure(WRONG)
                done += len(got)
                now = perf_counter()
                tail.append((now - last) / len(got))
                last = now
            return Report(tail=tail[:: len(tail) // 2000 + 1])

        return work

    return [producer, consumer]


def packed(link: Link, messages: list[bytes]) -> list[Party]:
    """A stream over a link that takes and gives many messages in one buffer."""
    size, whole = len(messages[0]), b"".join(messages)

    def producer() -> Work:
        send_all = loop(SEND_ALL, send=link)

        def first(count: int) -> Any:
            part = whole[: count * size]
            return numpy.frombuffer(part, numpy.uint8).reshape(count, size) if link.views else part

        def work(count: int) -> None:
            laps, rest = divmod(count, len(messages))
            send_all(repeat(first(len(messages)), laps))
            send_all([first(rest)])

        return work

    def consumer() -> Work:
        get, wanted = link.receiver(), whole * 2

        def work(count: int) -> None:
            done = 0
            while done < count * size:
                got = get()
                if not wanted.startswith(got, done % len(whole)):
                    raise Failure(WRONG)
                done += len(got)

        return work

    return [producer, consumer]


def many_to_many(link: Link, producers: int, consumers: int) -> list[Party]:
    """Small objects. Each is compared on arrival, and their numbers must add up to those sent."""
    items = small_objects()

    def producer(index: int) -> Work:
        send_all = loop(SEND_ALL, send=link)

        def work(count: int) -> Report:
            share = len(range(index, count, producers))
            for block in blocks(items, share):
                send_all(block)
            laps, rest = divmod(share, len(items))
            return Report(tally=-laps * sum(range(len(items))) - sum(range(rest)))

        return work

    def consumer(index: int) -> Work:
        tally_of = loop(TALLY, receive=link, items=items)

        def work(count: int) -> Report:
            tail: list[float] = []
            tally = 0
            for block in timed_blocks(items, len(range(index, count, consumers)), tail):
                tally += tally_of(block)
            return Report(tail=[seconds / consumers for seconds in tail], tally=tally)

        return work

    return [lambda i=i: producer(i) for i in range(producers)] + [
        lambda i=i: consumer(i) for i in range(consumers)
    ]


def round_trips(there: Link, back: Link, messages: list[Any]) -> list[Party]:
    """Reading the clock would add to a short trip, so the p99 has a pass of its own."""

    def timed(count: int) -> int:
        return min(count // 4 + 1, 5000)

    def caller() -> Work:
        call = loop(CALL, there, back)
        pairs = list(zip(messages, expected(back, messages), strict=True))

        def work(count: int) -> Report:
            tail = []
            for pair in islice(cycle(pairs), timed(count)):
                began = perf_counter()
                call((pair,))
                tail.append(perf_counter() - began)
            began = perf_counter()
            call(islice(cycle(pairs), count))
            return Report((perf_counter() - began) / count, tail)

        return work

    def echo() -> Work:
        answer = loop(ECHO, back, there)

        def work(count: int) -> None:
            answer(repeat(None, timed(count) + count))

        return work

    return [caller, echo]


def paced(link: Link, messages: list[Any], interval: float) -> list[Party]:
    """One message in each interval. The value is the share of a core that the receiver uses."""

    def producer() -> Work:
        put = link.sender()

        def work(count: int) -> None:
            due = time.monotonic()
            for message in islice(cycle(messages), count):
                due += interval
                time.sleep(max(0, due - time.monotonic()))
                put(message)

        return work

    def consumer() -> Work:
        get, wanted = link.receiver(), expected(link, messages)

        def work(count: int) -> Report:
            began, used = time.monotonic(), time.process_time()
            for message in islice(cycle(wanted), count):
                if message != get():
                    raise Failure(WRONG)
            return Report((time.process_time() - used) / (time.monotonic() - began))

        return work

    return [producer, consumer]


def plain_copies(messages: list[bytes], ring: int) -> list[Party]:
    """The limit: one process copies the messages round a ring with memcpy, and nobody reads."""
    size = len(messages[0])

    def copier() -> Work:
        memory = memoryview(mmap.mmap(-1, ring))
        slots = cycle([memory[start : start + size] for start in range(0, ring, size)])

        def work(count: int) -> Report:
            tail: list[float] = []
            for block in timed_blocks(messages, count, tail):
                for message, slot in zip(block, slots, strict=False):
                    slot[:] = message
            if slot[-8:] != message[-8:]:
                raise Failure(WRONG)
            return Report(tail=tail)

        return work

    return [copier]
