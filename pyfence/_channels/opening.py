"""Getting a pyfence_channel: by creating, joining or importing one."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from .._core.backend import ffi, lib
from .._core.memory import whole_number
from .._shm import file as files
from .._shm import names
from .._shm.descriptors import Descriptor, duplicates
from .._shm.errors import check, error_for
from .._shm.file import KINDS, File
from .._shm.pointers import OwnedPointer

if TYPE_CHECKING:
    from .._core.types import Integer

SENDS: int = lib._PYFENCE_SENDS
RECEIVES: int = lib._PYFENCE_RECEIVES
LARGEST: int = 1 << lib._PYFENCE_CHANNEL_SIZE_BITS
DEFAULT_CAPACITY = 1 << 18


class Channel(OwnedPointer):
    """A pyfence_channel. It is dropped if it is never closed."""

    __slots__ = ()
    readonly = False

    def __init__(self, pointer: Any) -> None:
        super().__init__(pointer, lib._pyfence_channel_drop)

    def release(self) -> None:
        """Once, and with no call in flight."""
        lib.pyfence_channel_close(self.detach())


def describe(channel: Any) -> Any:
    info = ffi.new("pyfence_channel_info *")
    lib._pyfence_channel_describe(channel, info)
    return info


def ring_capacity(capacity: Integer) -> int:
    capacity = whole_number(capacity, "capacity")
    if not 1 <= capacity <= 1 << 31:
        raise ValueError(f"capacity is {capacity}; it must be from 1 to 2**31 bytes")
    return capacity


def create(name: str | None, kind: str, **fields: int) -> Channel:
    """`fields` are those of pyfence_channel_settings."""
    made, encoded = ffi.new("pyfence_channel **"), names.encode_new(name)
    settings = ffi.new("pyfence_channel_settings *", {"kind": KINDS.index(kind), **fields})
    check(lib._pyfence_channel_create(made, encoded, settings), kind, name)
    return Channel(made[0])


def _open(function: Any, file: File, *arguments: int) -> Channel | int:
    """Uses the file up. Returns the status if that is one of the two that attach() goes on from."""
    opened = ffi.new("pyfence_channel **")
    status: int = function(opened, file.detach(), *arguments)
    if status == lib.PYFENCE_WRONG_VERSION:
        file.close()
    elif status != lib.PYFENCE_NOT_FOUND:
        check(status, file.kind, file.name)
    return status or Channel(opened[0])


def _require(opened: Channel | int, file: File) -> Channel:
    if isinstance(opened, int):
        raise error_for(opened, file.kind, file.name)
    return opened


def join(file: File) -> Channel | int:
    return _open(lib._pyfence_channel_join, file)


def rejoin(file: File) -> Channel:
    return _require(join(file), file)


def inspect(file: File) -> Channel | None:
    """None for a channel of layout version 1."""
    opened = _open(lib._pyfence_channel_inspect, file)
    return None if opened == lib.PYFENCE_WRONG_VERSION else _require(opened, file)


def imported(
    exported: tuple[Any, ...], role: int, uses: int, *doorbell: Descriptor | None
) -> Channel:
    file = files.imported(*exported)
    return _require(
        _open(lib._pyfence_channel_import, file, role, uses, *duplicates(*doorbell)), file
    )


def backlog(call: Callable[..., int]) -> tuple[int, int, bool]:
    """The messages that wait, their bytes, and whether a queue is full.

    `call` calls a C function on the channel.
    """
    count, nbytes, full = ffi.new("uint64_t *"), ffi.new("uint64_t *"), ffi.new("bool *")
    check(call(lib._pyfence_channel_backlog, count, nbytes, full), "channel")
    return count[0], nbytes[0], full[0]
