"""A channel's file: its header, its memory, and sleeping on it. Words go by their file offsets."""

from __future__ import annotations

import errno
import mmap
import os
import sys

from ..._atomics.array import AtomicArray
from ..._core.backend import ffi, lib
from ..._shm.errors import error_for
from ..._shm.file import KINDS, File

START = 4096
TAG, KIND, READERS, RING, MAXSIZE, CAPACITY, LANES, DEPARTURES = range(START, START + 64, 8)
READABLE, WRITABLE = START + 64, START + 72
FILE_END, SEATS, STAMPS, FIRST_LANE = START + 128, START + 136, START + 256, START + 384
LANE_SIZE, READER_SIZE = 4352, 128

ONES = (1 << 64) - 1
MOST = 1024  # lanes of a queue, and readers of a broadcast

_TAG = int.from_bytes(b"PFCH\1", "little")
_MOST_LANES = {"Connection": 2, "Queue": MOST, "Broadcast": 1}
_POLL_NS = 1_000_000  # where the system cannot sleep on a word


class Shared:
    """`kind`, `readers`, `ring`, `maxsize` and `capacity` are checked, and never read again."""

    def __init__(self, file: File) -> None:
        self.file, self.kind, self.number = file, file.kind, file.description.file
        self._map()
        size = lib.pyfence_segment_size(file.pointer)
        if size < FIRST_LANE - START:
            raise self.corrupt()
        if (tag := self.load(TAG)) != _TAG and (tag ^ _TAG) % (1 << 32) == 0:
            raise error_for(lib.PYFENCE_WRONG_VERSION, self.kind)
        self.check_tag()
        kind, self.readers, self.ring, self.maxsize, self.capacity = map(
            self.load, (KIND, READERS, RING, MAXSIZE, CAPACITY)
        )
        self.stride = LANE_SIZE + self.readers * READER_SIZE
        self.most_lanes = _MOST_LANES.get(self.kind, 0)
        if not (
            KINDS.index(self.kind) == kind != 0
            and 1 <= self.readers <= (MOST if self.kind == "Broadcast" else 1)
            and self.ring in [1 << bits for bits in range(12, 32)]
            and FIRST_LANE + self.most_lanes * self.stride <= START + size
        ):
            raise self.corrupt()

    def _map(self) -> None:
        """The whole file, holes and all. An earlier mapping lasts while anything uses it."""
        length = os.fstat(self.number).st_size & ~7
        mapping = mmap.mmap(self.number, length)
        view = memoryview(mapping)
        self._words, self._events = AtomicArray(view.cast("Q")), AtomicArray(view.cast("I"))
        self.bytes = mapping

    def reach(self, end: int) -> None:
        """Maps the file up to this offset."""
        if end > len(self.bytes):
            if end > os.fstat(self.number).st_size & ~7:
                raise self.corrupt()
            self._map()

    def corrupt(self) -> Exception:
        return error_for(lib.PYFENCE_CORRUPT, self.kind)

    def check_tag(self) -> None:
        if self.load(TAG) != _TAG:
            raise self.corrupt()

    def load(self, at: int) -> int:
        word: int = self._words.load(at >> 3)
        return word

    def store(self, at: int, value: int) -> None:
        self._words.store(at >> 3, value & ONES)

    def swap(self, at: int, old: int, new: int) -> bool:
        return self._words.compare_exchange(at >> 3, old, new & ONES)[0]

    def add(self, at: int, value: int) -> int:
        old: int = self._words.fetch_add(at >> 3, value)
        return old

    def announce(self, event: int) -> int:
        """Says that somebody is about to sleep. Look once more, then pass the result to sleep()."""
        announced: int = self._events.fetch_or(event >> 2, 1) | 1
        return announced

    def sleep(self, event: int, announced: int, ns: int) -> None:
        mapped = ffi.from_buffer(self.bytes)
        lib._pyfence_os_wait(mapped + event, 4, announced, ns, _POLL_NS)

    def wake(self, event: int) -> None:
        seen = self._events.load(event >> 2)
        if seen & 1 and self._events.compare_exchange(event >> 2, seen, (seen + 1) % (1 << 32))[0]:
            mapped = ffi.from_buffer(self.bytes)
            lib._pyfence_os_wake(mapped + event, 4, True)

    def wake_all(self) -> None:
        for event in range(READABLE, WRITABLE + 8, 4):
            self.wake(event)

    def require(self, size: int) -> None:
        """Short of memory, Linux kills rather than refuses."""
        system = os.fstatvfs(self.number)
        free = lib._pyfence_os_memory_left()
        if system.f_blocks:
            free = min(free, system.f_bavail * system.f_frsize)
        if size > free:
            raise OSError(
                errno.ENOSPC,
                f"{size} bytes of shared memory were asked for, and {free} are free; ask for less, "
                "add memory, or enlarge /dev/shm (Docker: --shm-size)",
            )

    def commit(self, offset: int, size: int) -> None:
        """Gives a range memory, so that writing it raises no SIGBUS."""
        if sys.platform == "linux":
            step = 1 << 20  # a signal makes the kernel undo a whole call
            for done in range(0, size, step):
                os.posix_fallocate(self.number, offset + done, min(step, size - done))

    def discard(self, offset: int, size: int) -> None:
        """Gives a range's memory back, where the system takes it."""
        self.reach(offset + size)
        if sys.platform == "linux":
            try:
                self.bytes.madvise(mmap.MADV_REMOVE, offset, size)
            except OSError as error:
                if error.errno not in (errno.EOPNOTSUPP, errno.ENOSYS, errno.EINVAL):
                    raise
