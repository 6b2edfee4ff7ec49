"""The stand-in for a shared buffer."""

from typing import Any, Literal, Self

from ._run import Block
from ._standins import open_on
from ._view import View


class Memory(View):
    """Shared memory whose every access the checker follows. Make it inside the scenario.

    `Memory(64)` is 64 zero bytes, and `Memory(b"...")` starts with those. It behaves as a
    memoryview: a slice is a view, which is read when it is used, by `bytes(view)` for example.
    With `like="mmap"` a slice is read at once and gives bytes. `name` is for reports.
    """

    __module__ = "pyfence.model"
    __slots__ = ()

    def __init__(
        self,
        size: int | bytes,
        *,
        like: Literal["memoryview", "mmap"] = "memoryview",
        name: str | None = None,
    ) -> None:
        if like not in ("memoryview", "mmap"):
            raise ValueError(f'like must be "memoryview" or "mmap", not {like!r}')
        block = Block(bytearray(size), name)
        self._cover(block, range(len(block.data)), "B", False)
        self._copies = like == "mmap"

    def _blank(self) -> Self:
        return object.__new__(Memory)  # type: ignore[return-value]

    def _open(self, cls: type, verb: str, offset: int, **keywords: Any) -> Any:
        return open_on(self, cls, verb, offset, keywords)


def bytes_of(
    block: Block, start: int = 0, end: int | None = None, readonly: bool = False
) -> Memory:
    """A view of a block's bytes."""
    view = object.__new__(Memory)
    view._cover(block, range(start, len(block.data) if end is None else end), "B", readonly)
    return view
