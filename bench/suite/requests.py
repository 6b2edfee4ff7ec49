"""Pipes as request-and-reply code uses them: under asyncio, and one for each request."""

import asyncio
from collections.abc import Awaitable, Callable
from typing import Any

from .crew import Party, Work
from .row import Failure
from .workloads import WRONG

Receive = Callable[[], Awaitable[Any]]


def by_arecv(end: Any) -> Receive:
    return end.arecv


def by_lasting_reader(end: Any) -> Receive:
    """add_reader once, for all requests."""
    loop, reply = asyncio.get_running_loop(), None

    def receive() -> Awaitable[Any]:
        nonlocal reply
        return (reply := loop.create_future())

    loop.add_reader(end.fileno(), lambda: reply.set_result(end.recv()))
    return receive


def by_reader_each_time(end: Any) -> Receive:
    loop = asyncio.get_running_loop()

    async def receive() -> Any:
        reply = loop.create_future()
        loop.add_reader(end.fileno(), lambda: reply.set_result(end.recv()))
        try:
            return await reply
        finally:
            loop.remove_reader(end.fileno())

    return receive


def awaited(pipe: Callable[[], Any], receiver: Callable[[Any], Receive]) -> list[Party]:
    """One request is in flight, and an ordinary process answers it."""
    ours, theirs = pipe()

    async def ask(count: int) -> None:
        receive = receiver(ours)
        for number in range(count):
            ours.send(number)
            if await receive() != number:
                raise Failure(WRONG)

    def caller() -> Work:
        loop = asyncio.new_event_loop()
        return lambda count: loop.run_until_complete(ask(count))

    def echo(count: int) -> None:
        for _ in range(count):
            theirs.send(theirs.recv())

    return [caller, lambda: echo]


def used_once(pipe: Callable[[], Any]) -> list[Party]:
    def work(count: int) -> None:
        for number in range(count):
            first, second = pipe()
            first.send(number)
            if second.recv() != number:
                raise Failure(WRONG)
            first.close()
            second.close()

    return [lambda: work]
