"""Who is alive: the locks on single bytes of a channel's file, which the kernel drops."""

from __future__ import annotations

import os

from ..._core.backend import ffi, lib
from ..._shm.descriptors import Descriptor
from .shared import SEATS, Shared

FIRST_SEAT = 4096


def reopen(shared: Shared) -> Descriptor:
    """A description of the file whose locks are its own."""
    link, path = f"/proc/self/fd/{shared.number}", shared.file.description.path
    return Descriptor(os.open(path if path and not os.path.exists(link) else link, os.O_RDWR))


def lock(description: Descriptor, byte: int) -> None:
    if lib._pyfence_file_lock(description.fileno(), byte, lib._PYFENCE_SHARED):
        raise OSError(ffi.errno, os.strerror(ffi.errno))


def unlock(description: Descriptor, byte: int) -> None:
    """Closing is not enough if another thread has forked."""
    lib._pyfence_file_lock(description.fileno(), byte, lib._PYFENCE_UNLOCK)


def is_locked(shared: Shared, byte: int, count: int = 1) -> bool:
    return bool(lib._pyfence_file_locked(shared.number, byte, count))


def keeper(role: int) -> int:
    """The byte that keeps a role. The next is locked by one who is giving it up."""
    return 2 + 2 * role


def take_seat(shared: Shared) -> tuple[int, Descriptor]:
    """A number that is never given out again, and what keeps it alive."""
    description, seats = reopen(shared), shared.add(SEATS, 1)
    if seats >> 62:
        raise shared.corrupt()
    lock(description, FIRST_SEAT + seats)
    return FIRST_SEAT + seats, description


def is_seated(shared: Shared, seat: int) -> bool:
    return 0 <= seat - FIRST_SEAT < min(shared.load(SEATS), 1 << 62) and is_locked(shared, seat)
