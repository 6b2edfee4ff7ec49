"""Getting a pyfence_channel: by creating, joining or importing one."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from .._core.backend import ffi, lib
from .._core.memory import whole_number
from .._core.timeout import Deadline
from .._shm import file as files
from .._shm import names
from .._shm.descriptors import Descriptor, close_all, duplicates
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

    __slots__ = ("readonly",)

    readonly: bool  # whether the views of its messages are

    _TYPE = "pyfence_channel"
    _FREE = lib._pyfence_channel_drop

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
    encoded = names.encode_new(name)
    settings = ffi.new("pyfence_channel_settings *", {"kind": KINDS.index(kind), **fields})
    status, made = Channel.made_by(lib._pyfence_channel_create, encoded, settings)
    check(status, kind, name)
    return made[0]


def _open(function: Any, file: File, *arguments: int) -> Channel | int:
    """Uses the file up. Returns the status if that is one that attach() goes on from."""
    status, opened = Channel.made_by(lambda out: function(out, file.detach(), *arguments))
    if status == lib.PYFENCE_WRONG_VERSION:
        file.close()
    elif status not in (lib.PYFENCE_NOT_FOUND, lib._PYFENCE_AGAIN):
        check(status, file.kind, file.name)
    return status or opened[0]


def _require(opened: Channel | int, file: File) -> Channel:
    if isinstance(opened, int):
        raise error_for(opened, file.kind, file.name)
    return opened


def attach(
    name: str, kind: str, deadline: Deadline, join: Any = lib._pyfence_channel_join
) -> Channel | None:
    """None for a channel of layout version 1."""
    refusal = None
    try:
        for file in files.candidates(name, kind, deadline):
            opened = _open(join, file)
            if isinstance(opened, Channel):
                return opened
            if opened == lib.PYFENCE_WRONG_VERSION:
                break
            # AGAIN: the last peer was killed, so the creator will probably start afresh.
            again = opened == lib._PYFENCE_AGAIN
            refusal = error_for(lib.PYFENCE_REFUSED, kind, name) if again else None
    except FileNotFoundError as missing:
        raise refusal or missing from None
    return None


def rejoin(file: File) -> Channel:
    return _require(_open(lib._pyfence_channel_join, file), file)


def inspect(file: File) -> Channel | None:
    """None for a channel of layout version 1."""
    opened = _open(lib._pyfence_channel_inspect, file)
    return None if opened == lib.PYFENCE_WRONG_VERSION else _require(opened, file)


def imported(
    exported: tuple[Any, ...], role: int, uses: int, *doorbell: Descriptor | None
) -> Channel:
    file, numbers = files.imported(*exported), duplicates(*doorbell)
    close_all(*doorbell)
    return _require(_open(lib._pyfence_channel_import, file, role, uses, *numbers), file)


def backlog(call: Callable[..., int]) -> tuple[int, int, bool]:
    """The messages that wait, their bytes, and whether a queue is full.

    `call` calls a C function on the channel.
    """
    count, nbytes, full = ffi.new("uint64_t *"), ffi.new("uint64_t *"), ffi.new("bool *")
    check(call(lib._pyfence_channel_backlog, count, nbytes, full), "channel")
    return count[0], nbytes[0], full[0]
