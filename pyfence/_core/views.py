"""Views of messages in place, and the `with` blocks of reserve() and borrow().

A pin is a C struct of up to 96 bytes that keeps one message in place, and that begins with its
address and size. A memoryview can be released while its slices live, and numpy may hold a view's
owner without an export. So only the owner's finaliser can tell that a message is out of use, and it
does the unpinning. Without reference counts that would come too late, so there views are of copies.
"""

from __future__ import annotations

from collections.abc import Iterable
from contextlib import AbstractContextManager
from functools import lru_cache
from typing import TYPE_CHECKING, Any, ClassVar

from .backend import REFCOUNTED, ffi, lib
from .handle import Handle
from .memory import count_of

if TYPE_CHECKING or REFCOUNTED:
    from .._direct import Owner, make_block, trim
else:
    from .copied_views import Owner, make_block, trim

if TYPE_CHECKING:
    from .types import Integer

__all__ = ["Lender", "Owner", "c_address", "owned_view"]


def c_address(name: str) -> int:
    """The address of a function in `lib`."""
    return int(ffi.cast("uintptr_t", ffi.addressof(lib, name)))


class Lender(Handle):
    """A handle whose messages can be written and read in place.

    Its methods get a pin as a bare address, so that no traceback keeps the message.
    """

    __slots__ = ()

    _unpin: ClassVar[int]  # a `void (void *)` function that ends a pin, filled or still zeroed
    _pins_keep_lease: ClassVar[bool] = False  # true unless a pin keeps its memory by itself

    def _reserve(self, pin: int, size: int, timeout: float | None) -> None:
        """Waits for room, and pins it."""
        raise NotImplementedError

    def _borrow(self, pin: int, timeout: float | None) -> None:
        """Waits for a message, takes it, and pins it."""
        raise NotImplementedError

    def _finish(self, pin: int, size: int | None, viewed: bool, timeout: float | None) -> None:
        """Sends `size` bytes of a reservation, or with None gives it up.

        The handle may be closed by now. `viewed` says that a view can still write to the message.
        """
        raise NotImplementedError

    def _block(self, size: int | None, timeout: float | None) -> AbstractContextManager[memoryview]:
        """A block that reserves `size` bytes, or with None one that borrows."""
        return make_block(self, size, timeout, self._unpin, self._pins_keep_lease)

    def _reserving(self) -> bool:
        """Whether the calling thread has entered a reserve() block that is still open."""
        return trim(self, 1 << 63) is not None

    def _twins(self) -> Iterable[Lender]:
        """The handles whose reservations are this one's too."""
        return ()

    def trim(self, nbytes: Integer) -> None:
        """Inside a reserve() block: send only the first `nbytes`."""
        size = count_of(nbytes, "nbytes")
        self._leased()
        if (most := trim(self, size)) is None:
            most = next((n for twin in self._twins() if (n := trim(twin, size)) is not None), None)
        if most is None:
            raise RuntimeError("there is nothing to trim; call trim() inside a reserve() block")
        if size > most:
            raise ValueError(f"cannot trim to {size} bytes: only {most} are reserved")


@lru_cache(maxsize=256)
def _array_type(size: int) -> Any:
    import ctypes

    return ctypes.c_ubyte * size


def owned_view(pointer: Any, size: int, *keep: object) -> memoryview:
    """A writable view whose owner, `.obj`, holds `keep` for as long as the bytes can be read.

    A cffi destructor would not do: the collector runs it before the `__del__` methods in the same
    cycle, which can still reach the view. Attributes are cleared after those.
    """
    owner = _array_type(size).from_address(int(ffi.cast("uintptr_t", pointer)))
    owner.keep = keep
    return memoryview(owner).cast("B")
