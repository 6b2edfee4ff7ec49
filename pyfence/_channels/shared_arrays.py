"""Messages with a SharedArray in them, whose sender keeps its memory for the receivers."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from .._shm.array_memory import ArrayMemory


class Carrying(tuple[Any, ...]):
    """The pieces of such a message. Being no plain tuple, they are declined by the fast paths."""

    memories: list[ArrayMemory]
    _receivers = 1  # as pickling has counted

    def _expect(self, receivers: int) -> None:
        more, self._receivers = receivers - self._receivers, receivers
        for memory in self.memories:
            memory.expect_receivers(more)

    @contextmanager
    def sending(self, receivers: int) -> Iterator[tuple[Any, ...]]:
        """For one attempt. Yields the plain pieces."""
        self._expect(receivers)
        try:
            yield tuple(self)
        except KeyboardInterrupt:  # it may have come just after the send
            raise
        except BaseException:
            self._expect(0)
            raise


def noting(found: list[ArrayMemory]) -> dict[type, Any]:
    """A reducer that also appends to `found`."""

    def reduce(memory: ArrayMemory) -> Any:
        found.append(memory)
        return memory.__reduce__()

    return {ArrayMemory: reduce}
