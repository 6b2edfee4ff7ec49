"""The file behind a segment or a channel: making, finding, mapping and passing it."""

from __future__ import annotations

import errno
import os
import struct
from collections.abc import Callable
from contextlib import suppress
from multiprocessing import active_children
from multiprocessing.context import get_spawning_popen
from typing import Any, NamedTuple
from weakref import WeakSet

from . import _segment_names as names
from . import _segment_system as system
from ._core.backend import ffi, lib
from ._core.errors import LayoutError
from ._core.timeout import Deadline
from ._segment_system import Descriptor

KINDS = ("Segment", "Connection", "Queue", "Broadcast")  # numbered like PYFENCE_PIPE and its kin
START: int = lib._PYFENCE_CHANNEL_OFFSET  # of what follows the header
MEMFD = "/memfd:pyfence-"

_HEADER = struct.Struct("=4sIQII")
_MAGIC, _VERSION = b"PFSF", 1
_HAS_PROC = os.path.isdir("/proc/self/fd")

_named: WeakSet[File] = WeakSet()


class Header(NamedTuple):
    name: str
    kind: str
    size: int


def read_header(file: Descriptor) -> Header:
    data = os.pread(file.fileno(), START, 0).ljust(START, b"\0")
    magic, version, size, kind, length = _HEADER.unpack_from(data)
    if magic == _MAGIC and version != _VERSION:
        raise LayoutError(
            f"the segment has layout version {version}, and this pyfence knows {_VERSION}; use the "
            "same pyfence on both sides"
        )
    fits = 0 < size <= os.fstat(file.fileno()).st_size - START
    if magic == _MAGIC and fits and kind < len(KINDS) and length <= names.LONGEST:
        with suppress(UnicodeError):
            name = data[_HEADER.size : _HEADER.size + length].decode("utf-8", "surrogatepass")
            return Header(name, KINDS[kind], size)
    raise LayoutError("the segment's header is corrupt; close it everywhere and create it anew")


def no_room(asked: int, free: int, named: bool) -> OSError:
    remedy = "enlarge /dev/shm (Docker: --shm-size), or use no name" if named else "add memory"
    return OSError(
        errno.ENOSPC,
        f"{asked} bytes of shared memory were asked for, and {free} are free; ask for less, or "
        f"{remedy}",
    )


class File:
    """One holder's descriptors. The lock that keeps a name has its own, which is never mapped."""

    def __init__(
        self, header: Header, memory: Descriptor, path: str | None, hold: Descriptor | None
    ) -> None:
        self.header = header
        self.memory = memory
        self.path = path
        self._hold = hold
        if hold:
            with system.fork_lock:
                _named.add(self)

    @classmethod
    def create(cls, name: str | None, kind: str, size: int, fill: Callable[[File], None]) -> File:
        """Makes a file with `size` bytes after its header. Nobody finds it before `fill` ends."""
        system.require_support()
        if name is not None and names.check(name).startswith(names.ANONYMOUS):
            raise ValueError(f"names that start with {names.ANONYMOUS!r} are reserved; use another")
        header = Header(names.invent() if name is None else name, kind, size)
        memory = _memfd(header.name) if name is None else None
        with suppress(*([OSError] if memory else [])):
            sweep()
        if memory:
            self = cls(header, memory, None, None)
        else:
            names.require_free(header.name)  # before a lack of memory can hide it
            path, hold = names.draft()
            self = cls(header, names.open_file(path), path, hold)
        try:
            os.fchmod(self.fileno(), 0o600)
            fill(self)
            text = names.encode(header.name)
            fields = _HEADER.pack(_MAGIC, _VERSION, size, KINDS.index(kind), len(text))
            os.pwrite(self.fileno(), fields + text, 0)
            if self.path:
                self.path = names.publish(self.path, header.name)
        except BaseException:
            self.close()
            raise
        return self

    @classmethod
    def attach(cls, name: str, kind: str, timeout: float | None = 0) -> File:
        system.require_support()
        names.check(name)
        for attempt, _ in enumerate(Deadline(timeout).attempts()):
            self = cls._find_named(name) or (None if attempt else cls._find_anonymous(name))
            if self and self.header.kind == kind:
                return self
            if self:
                self.close()
                raise LayoutError(
                    f"{name!r} is a {self.header.kind}, not a {kind}; use "
                    f"{self.header.kind}.attach()"
                )
        raise cls.missing(name, kind)

    @staticmethod
    def missing(name: str, kind: str) -> FileNotFoundError:
        return FileNotFoundError(
            errno.ENOENT,
            f"no running process holds a {kind} named {name!r}; create it first and keep it open, "
            "or give attach() a timeout",
        )

    @classmethod
    def _find_named(cls, name: str) -> File | None:
        with suppress(FileNotFoundError):
            path = names.path_of(name)
            if hold := names.hold(path):
                try:
                    return cls(read_header(hold), names.open_file(path), path, hold)
                except BaseException:
                    hold.close()
                    raise
        return None

    @classmethod
    def _find_anonymous(cls, name: str) -> File | None:
        """Borrows a descriptor from any holder. The name says which is likeliest."""
        if not name.startswith(names.ANONYMOUS):
            return None
        creator = name.split(":")[1]
        for _, path, target in system.open_files(int(creator) if creator.isdecimal() else None):
            if target == f"{MEMFD}{name} (deleted)":
                with suppress(FileNotFoundError, PermissionError):
                    memory = names.open_file(path, os.O_NOCTTY)
                    ours = os.fstat(memory.fileno()).st_uid == os.geteuid()
                    if ours and os.readlink(f"/proc/self/fd/{memory.fileno()}") == target:
                        return cls(read_header(memory), memory, None, None)
        return None

    def fileno(self) -> int:
        return self.memory.fileno()

    def identity(self) -> tuple[int, int]:
        found = os.fstat(self.fileno())
        return found.st_dev, found.st_ino

    def require(self, nbytes: int) -> int:
        """Raises unless so much more memory is free. Returns how much is."""
        free = system.free_bytes(self.fileno())
        if nbytes > free:
            raise no_room(nbytes, free, self.path is not None)
        return free

    def failure(self, nbytes: int) -> OSError:
        """The error of a C call that asked for memory."""
        error = system.last_error()
        if error.errno in (errno.ENOSPC, errno.ENOMEM):
            return no_room(nbytes, system.free_bytes(self.fileno()), self.path is not None)
        return error

    def map(self, gone: Callable[[int], None] | None = None) -> Any:
        """A pointer to the header. The mapping lasts as long as the pointer does."""
        length, unmap = START + self.header.size, lib._pyfence_file_unmap
        pointer = lib._pyfence_file_map(self.fileno(), 0, length)
        if not pointer:
            raise system.last_error()
        address = int(ffi.cast("uintptr_t", pointer))

        def destroy(pointer: Any) -> None:
            if gone:
                gone(address)
            unmap(pointer, length)

        return ffi.gc(ffi.cast("char *", pointer), destroy)

    def reopen(self, private: bool = False) -> Descriptor:
        """A descriptor whose locks are its own. For a private one, hold the fork lock."""
        path = f"/proc/self/fd/{self.fileno()}" if _HAS_PROC else str(self.path)
        return Descriptor(os.open(path, os.O_RDWR), private)

    def dup(self) -> File:
        return File(self.header, self.memory.dup(), self.path, self._hold and self._hold.dup())

    def give_up_name(self) -> None:
        hold, self._hold = self._hold, None
        if hold and self.path:
            hold.close()
            with suppress(OSError):
                names.reclaim(self.path)

    def close(self) -> None:
        self.give_up_name()
        self.memory.close()

    def __del__(self) -> None:
        if self._hold:
            self.give_up_name()

    def passed(self) -> tuple[Any, ...]:
        """The arguments for a copy in another process, which keep the memory alive on the way."""
        return self.header, self.memory, self.path, self._hold

    def __reduce__(self) -> tuple[Any, ...]:
        if get_spawning_popen() is not None:
            return File, self.passed()
        return _find_again, (self.header.name, self.header.kind, self.identity())


def _find_again(name: str, kind: str, identity: tuple[int, int]) -> File:
    with suppress(FileNotFoundError):
        file = File.attach(name, kind)
        if file.identity() == identity:
            return file
        file.close()
    raise FileNotFoundError(
        errno.ENOENT,
        f"no process holds the pickled {kind} {name!r} any more; keep it open until the pickle is "
        "loaded, or pass it as a Process argument",
    )


def _memfd(name: str) -> Descriptor | None:
    """Memory that has no name to leak. Without it, an invented name is used like any other."""
    if _HAS_PROC and hasattr(os, "memfd_create"):
        try:
            return Descriptor(os.memfd_create(f"pyfence-{name}"))
        except OSError as error:
            if error.errno not in (errno.ENOSYS, errno.EPERM):
                raise
    return None


def _named_files() -> list[File]:
    with system.fork_lock:
        return list(_named)


def sweep() -> None:
    """Removes the files of dead segments."""
    ours = {file.path for file in _named_files() if file._hold}
    for path in names.paths():
        if path not in ours:
            names.reclaim(path)


@system.at_exit
def _give_up_names() -> None:
    if active_children():
        return  # they may yet attach, and this is called again once they have been joined
    for file in _named_files():
        file.give_up_name()
