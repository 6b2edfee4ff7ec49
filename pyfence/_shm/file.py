"""The file behind a segment or a channel: finding it, and passing it to another process."""

from __future__ import annotations

import errno
import os
from collections.abc import Callable, Iterator
from contextlib import suppress
from multiprocessing.context import get_spawning_popen
from typing import Any, NamedTuple

from .._core import hook
from .._core.backend import ffi, lib
from .._core.errors import LayoutError
from .._core.timeout import Deadline
from . import exiting, names  # noqa: F401  (exiting, before any file is made)
from .descriptors import Descriptor, borrow, close_all, duplicates
from .errors import check, error_for
from .pointers import OwnedPointer

# In the order of PYFENCE_KIND_*.
CHANNEL_KINDS = ("Connection", "Queue", "Broadcast", "Latest")
SYNC_KINDS = ("Lock", "RLock", "Semaphore", "BoundedSemaphore", "Event", "Condition", "Barrier")
KINDS = ("Segment", *CHANNEL_KINDS, *SYNC_KINDS, "Arena")


def _call(function: Callable[..., int], arguments: tuple[Any, ...]) -> int:
    return function(*arguments)


class Description(NamedTuple):
    """What stays the same about a pyfence_segment."""

    segment: Any
    name: str
    kind: str
    identity: tuple[int, int]
    path: bytes | None
    file: int

    def export(self, call: Callable[..., int] = _call) -> tuple[Any, ...]:
        """The arguments of imported(), which keep the memory, the name and a role on the way.

        `call` makes a C call, if the segment is still open.
        """
        keeper = ffi.new("int *")
        check(call(lib._pyfence_segment_export, (self.segment, keeper)), self.kind)
        return borrow(self.file), borrow(keeper[0]), self.path

    def passed(self, call: Callable[..., int] = _call) -> tuple[bool, tuple[Any, ...]]:
        """The argument of received(). Only a Process argument takes descriptors along."""
        if get_spawning_popen() is None:
            return False, (self.name, self.kind, self.identity)
        return True, self.export(call)


def describe(segment: Any) -> Description:
    info = ffi.new("pyfence_segment_info *")
    lib._pyfence_segment_describe(segment, info)
    name, path = names.decode(info.name), ffi.string(info.path) if info.path else None
    return Description(segment, name, KINDS[info.kind], (info.device, info.inode), path, info.file)


class File(OwnedPointer):
    """A pyfence_segment, which may be of any kind."""

    __slots__ = ("__weakref__", "description", "kind", "name")

    _TYPE = "pyfence_segment"
    _FREE = lib.pyfence_segment_close

    def __init__(self, finaliser: Any) -> None:
        super().__init__(finaliser)
        self.description = describe(ffi.cast("pyfence_segment *", finaliser))  # it owns nothing
        self.name, self.kind = self.description.name, self.description.kind

    def expose(self) -> None:
        """Says that the program itself is about to get at the data."""
        if hook.mapped is not None:
            address = int(ffi.cast("uintptr_t", lib.pyfence_segment_data(self.pointer)))
            hook.mapped(self, address, lib.pyfence_segment_size(self.pointer))

    def close(self) -> None:
        """Only for a File that nothing else refers to."""
        lib.pyfence_segment_close(self.detach())

    def __deepcopy__(self, memo: object) -> File:
        return open_with(lib._pyfence_segment_copy, self.pointer, kind=self.kind)

    def __reduce__(self) -> tuple[Any, ...]:
        has_descriptors, arguments = self.description.passed()
        return imported if has_descriptors else find_again, arguments


def open_with(
    function: Callable[..., int], *arguments: Any, kind: str = "segment", name: str | None = None
) -> File:
    status, opened = File.made_by(function, *arguments)
    check(status, kind, name)
    return opened[0]


def imported(file: Descriptor, keeper: Descriptor | None, path: bytes | None) -> File:
    numbers = duplicates(file, keeper)
    close_all(keeper)  # other handles in the same pickle may still need `file`
    return open_with(lib._pyfence_segment_import, *numbers, path or ffi.NULL)


def inspect(path: str) -> tuple[File | None, bool]:
    """A file whose name this does not hold, if its header can be read, and whether anybody does."""
    held = ffi.new("bool *")
    with suppress(LayoutError):
        return open_with(lib._pyfence_segment_inspect, os.fsencode(path), held), held[0]
    return None, held[0]


def candidates(name: str, kind: str, deadline: Deadline) -> Iterator[File]:
    """Whatever has the name, again and again. Raises FileNotFoundError when the time is over."""
    encoded = names.encode(name)
    for _ in deadline.attempts():
        status, opened = File.made_by(lib._pyfence_segment_find, encoded)
        if status == lib.PYFENCE_NOT_FOUND:
            continue
        check(status, kind, name)
        file = opened[0]
        if file.kind != kind:
            file.close()
            raise LayoutError(f"{name!r} is a {file.kind}, not a {kind}; use {file.kind}.attach()")
        yield file
    raise error_for(lib._pyfence_segment_why_missing(encoded), kind, name)


def find_again(name: str, kind: str, identity: tuple[int, int]) -> File:
    with suppress(FileNotFoundError):
        file = next(candidates(name, kind, Deadline(0)))
        if file.description.identity == identity:
            return file
        file.close()
    raise FileNotFoundError(
        errno.ENOENT,
        f"no process holds the pickled {kind} {name!r} any more; keep it open until the pickle is "
        "loaded, or pass it as a Process argument",
    )


# As every version of pyfence has it.
find_again.__module__, find_again.__qualname__ = "pyfence._segment_file", "_find_again"


def received(what: tuple[bool, tuple[Any, ...]]) -> File:
    has_descriptors, arguments = what
    return imported(*arguments) if has_descriptors else find_again(*arguments)
