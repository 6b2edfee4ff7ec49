"""Finds the shared mappings that the program makes, and follows each until it is unmapped."""

from __future__ import annotations

import atexit
import mmap
import os
from _io import open  # the program may mock the built-in
from _weakref import getweakrefs, ref

from .. import _reordering
from .._core import hook
from .._core.backend import ffi
from . import events
from .native_threads import any_blocks_faults

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any, Self

_given_up = False


def _describe(address: int) -> list[str]:
    """The fields of the address's line in /proc/self/maps, with its range as two."""
    with open("/proc/self/maps", "rb") as maps:
        for line in maps:
            start, _, rest = line.partition(b"-")
            if int(rest[: rest.index(b" ")], 16) > address:
                return [os.fsdecode(field.strip()) for field in (start, *rest.split(maxsplit=5))]
    raise LookupError(address)


def follow(owner: object, address: int, size: int) -> None:
    """`owner` keeps the memory mapped, unless _forget() is called first."""
    if _given_up or any(id(it) in _reordering.followed for it in getweakrefs(owner)):
        return
    try:
        start, _, rights, offset, device, inode, *path = _describe(address)
    except OSError as error:
        _reordering.text_number(ascii(f"a mapping was left alone: {error}")[1:-1].encode(), True)
        return
    if "s" not in rights or "x" in rights:  # private, or machine code
        return
    name = path[0].removesuffix(" (deleted)") if path else ""
    name = "an anonymous mapping" if name in ("", "/dev/zero") else ascii(name)
    reason = f"{name} was left alone: a native thread uses it, or it cannot be protected"
    first = not _reordering.followed
    if not _reordering.add(
        ref(owner, _reordering.drop),
        address,
        size + -size % mmap.PAGESIZE,
        int(device.replace(":", ""), 16),
        int(inode),
        int(offset, 16) + address - int(start, 16),
        "w" in rights,
        _reordering.text_number(reason.encode()),
    ):
        _reordering.text_number(reason.encode(), True)
        return
    events.start(everywhere=first)


def _forget(owner: object) -> None:
    for reference in getweakrefs(owner):
        _reordering.drop(reference)


def _give_up() -> None:
    global _given_up
    _given_up = True
    for reference, *_ in list(_reordering.followed.values()):
        _reordering.drop(reference)


def check_threads() -> int:
    if any_blocks_faults():
        _reordering.text_number(b"a process was left alone: a thread of it blocks SIGSEGV", True)
        _give_up()
    return 0


_Mmap = mmap.mmap


class _FollowedMmap(_Mmap):
    __doc__ = _Mmap.__doc__
    __slots__ = ()

    def __new__(cls, /, *args: Any, **keywords: Any) -> Self:
        self = super().__new__(cls, *args, **keywords)
        _follow_mmap(self)
        return self

    def close(self) -> None:
        _forget(self)
        try:
            super().close()
        finally:
            _follow_mmap(self)  # a view may keep it open

    def resize(self, newsize: int, /) -> None:
        _forget(self)
        try:
            super().resize(newsize)
        finally:
            _follow_mmap(self)

    def __exit__(self, *exception: object) -> None:
        _FollowedMmap.close(self)


def _follow_mmap(memory: mmap.mmap) -> None:
    if not memory.closed:
        with ffi.from_buffer(memory) as view:
            address, size = int(ffi.cast("uintptr_t", view)), len(view)
        follow(memory, address, size)


def set_up() -> None:
    _FollowedMmap.__module__ = _FollowedMmap.__name__ = _FollowedMmap.__qualname__ = "mmap"
    mmap.mmap = _FollowedMmap  # type: ignore[misc]
    hook.mapped = follow
    atexit.register(_give_up)
