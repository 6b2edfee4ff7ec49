"""The files that hold locks and their kin. Unnamed ones share one, so they cost no descriptor."""

from __future__ import annotations

from collections import deque
from copy import deepcopy
from multiprocessing.context import get_spawning_popen
from typing import Any
from weakref import WeakValueDictionary

from .._core.backend import ffi, lib
from .._core.handle import locators
from .._core.views import owned_view
from .._shm import names
from .._shm.errors import check
from .._shm.file import File, find_again, open_with

_SETTINGS = ffi.typeof("pyfence_sync_settings *")
_SYNC = ffi.typeof("pyfence_sync *")


class Arena:
    """The file of many unnamed objects, or of one that has a name."""

    __slots__ = ("__weakref__", "addresses", "file", "name", "pointer")

    def __init__(self, file: File) -> None:
        self.file, self.pointer = file, file.pointer
        self.name = None if file.kind == "Arena" else file.name
        start = int(ffi.cast("uintptr_t", lib.pyfence_segment_data(file.pointer)))
        self.addresses = range(start, start + lib.pyfence_segment_size(file.pointer))

    @property
    def buf(self) -> memoryview:
        self.file.expose()
        return owned_view(lib.pyfence_segment_data(self.pointer), len(self.addresses), self)

    def __reduce__(self) -> tuple[Any, ...]:
        if self.name is not None:
            return Arena, (self.file,)
        if get_spawning_popen() is not None:
            return _adopt, (self.file,)
        return _find, (self.file.name, self.file.description.identity)

    def __deepcopy__(self, memo: object) -> Arena:
        """Each handle holds a name by itself."""
        return self if self.name is None else Arena(deepcopy(self.file))


_unnamed: WeakValueDictionary[str, Arena] = WeakValueDictionary()
_current: list[Arena] = []  # a forked child goes on with it, since its next cell is shared too
_found: deque[Arena] = deque(maxlen=4)  # a pool's worker gets the same lock with each task


def _adopt(file: File) -> Arena:
    return _unnamed.setdefault(file.name, Arena(file))


def _find(name: str, identity: tuple[int, int]) -> Arena:
    arena = _unnamed.get(name)
    if arena is None:
        _found.append(arena := _adopt(find_again(name, "Arena", identity)))
    return arena


def make(name: str | None, kind: str, settings: tuple[int, ...]) -> File:
    arguments = names.encode_new(name), ffi.new(_SETTINGS, settings)
    return open_with(lib._pyfence_sync_make, *arguments, kind=kind, name=name)


def place(kind: str, settings: tuple[int, ...]) -> tuple[Arena, Any]:
    """A new unnamed object, as a pyfence_sync."""
    sync, wanted = ffi.new(_SYNC), ffi.new(_SETTINGS, settings)
    while True:
        for arena in _current[:]:
            status = lib._pyfence_sync_place(sync, arena.pointer, wanted)
            if status != lib.PYFENCE_TOO_SMALL:
                check(status, kind)
                return arena, sync
        _current[:] = [_adopt(make(None, kind, (lib._PYFENCE_KIND_ARENA,)))]


def reopen(arena: Arena, kind: str, number: int, cell: int) -> Any:
    sync = ffi.new(_SYNC)
    check(lib._pyfence_sync_open(sync, arena.pointer, number, cell), kind)
    return sync


def shared_word() -> tuple[memoryview, int]:
    """A buffer, and the offset in it of 8 zeroed bytes that are the caller's."""
    arena, sync = place("atomic", (lib._PYFENCE_KIND_ARENA,))
    return arena.buf, lib._pyfence_sync_word(sync)


def _locate(address: int) -> tuple[Arena, int] | None:
    for weak in _unnamed.valuerefs():
        if (arena := weak()) and address in arena.addresses:
            return arena, address - arena.addresses.start
    return None


locators.append(_locate)
