"""How the tasks of an asyncio loop wait for a channel."""

from __future__ import annotations

import asyncio
from collections.abc import Callable
from contextlib import suppress
from typing import Self

from .._core.timeout import now
from .watching import Watched

_LONGEST_RUN_NS = 1_000_000  # that a busy channel keeps the loop from its other work
_BRIEF_WAIT_S = 50e-6  # about what going round the loop to be woken costs
_MOST_SKIPPED = 255
_RECHECK_S = 1.0  # the loops of several threads share one descriptor, and may clear each other's


class Turns:
    """The tasks of one loop that send, or those that receive, on one handle.

    Inside `async with` it is a task's turn. They come in the order of their calls, and only the
    first waits for the channel.
    """

    def __init__(self) -> None:
        self._loop = asyncio.get_running_loop()
        self._lock = asyncio.Lock()
        self._woken: asyncio.Future[None] | None = None
        self._yielded = now()
        self._skipped = self._to_skip = 0

    def is_current(self) -> bool:
        return self._loop is asyncio.get_running_loop()

    async def __aenter__(self) -> Self:
        await self._lock.acquire()
        if now() - self._yielded > _LONGEST_RUN_NS:
            try:
                await asyncio.sleep(0)
            except BaseException:
                self._lock.release()
                raise
            self._yielded = now()
        return self

    async def __aexit__(self, *exception: object) -> None:
        self._lock.release()

    def wait_briefly(self, poll: Callable[[float], bool]) -> bool:
        """Holds the loop up for an answer that is about to come, less often while none does."""
        if self._skipped < self._to_skip:
            self._skipped += 1
            return False
        came = poll(_BRIEF_WAIT_S)
        self._skipped = 0
        self._to_skip = 0 if came else min(2 * self._to_skip + 1, _MOST_SKIPPED)
        return came

    async def readable(self, watched: Watched) -> None:
        """Returns when the descriptor is readable, or the handle closed, or after a while."""
        with watched as number:
            self._woken = self._loop.create_future()
            self._loop.add_reader(number, self._wake)
            timer = self._loop.call_later(_RECHECK_S, self._wake)
            try:
                await self._woken
            finally:
                self._woken = None
                timer.cancel()
                self._loop.remove_reader(number)
        self._yielded = now()

    def _wake(self) -> None:
        if self._woken and not self._woken.done():
            self._woken.set_result(None)

    def wake_from_any_thread(self) -> None:
        if self._lock.locked():
            with suppress(RuntimeError):  # the loop is closed
                self._loop.call_soon_threadsafe(self._wake)
