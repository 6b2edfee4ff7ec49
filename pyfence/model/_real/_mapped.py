"""`mmap`, `SharedMemory` and `Segment`. Nothing is made in the system for them."""

import mmap
import os
import sys
from collections.abc import Iterator
from multiprocessing import shared_memory
from typing import Any, Self

from .._aliases import METHODS, MODELS, SUBCLASSES
from .._memory import Memory, bytes_of
from .._run import Block
from .._view import as_view, refuse
from ._files import block_of
from ._handle import Name, Named, invented
from ._world import world


class Mapping(Memory):
    """As after fork(), each thread has a position of its own, and closes only its own copy."""

    __slots__ = ("_closers", "_positions")
    __class__ = property(lambda _: mmap.mmap)
    __hash__, __eq__ = object.__hash__, object.__eq__  # type: ignore[assignment]

    def __init__(self, view: Memory) -> None:
        self._cover(view._block, view._offsets, "B", view.readonly)
        self._copies = True
        self._positions: dict[int | None, int] = {}
        self._closers: set[int | None] = set()

    @property
    def closed(self) -> bool:
        return world().thread in self._closers

    def close(self) -> None:
        self._closers.add(world().thread)

    def __exit__(self, *_: object) -> None:
        self.close()

    def _items(self) -> Iterator[bytes]:
        return (self[i : i + 1] for i in range(len(self)))

    def size(self) -> int:
        return len(self._block.data)

    def tell(self) -> int:
        return self._positions.get(world().thread, self._positions.get(None, 0))

    def seek(self, pos: int, whence: int = os.SEEK_SET) -> int | None:
        pos += (0, self.tell(), len(self))[whence]
        if not 0 <= pos <= len(self):
            raise ValueError("seek out of range")
        self._positions[world().thread] = pos
        return pos if sys.version_info >= (3, 13) else None

    def read(self, n: int | None = None) -> bytes:
        start = self.tell()
        data: bytes = self[start : None if n is None or n < 0 else start + n]
        self.seek(start + len(data))
        return data

    def read_byte(self) -> int:
        if not (data := self.read(1)):
            raise ValueError("read byte out of range")
        return data[0]

    def readline(self) -> bytes:
        line, newline, _ = self[self.tell() :].partition(b"\n")
        self.seek(len(line + newline), os.SEEK_CUR)
        return bytes(line + newline)

    def write(self, data: Any) -> int:
        start, size = self.tell(), int(as_view(data).nbytes)
        if start + size > len(self) and not self.readonly:
            raise ValueError("data out of range")
        self[start : start + size] = data
        self.seek(start + size)
        return size

    def write_byte(self, byte: int) -> None:
        self.write(bytes([byte]))

    def _search(self, method: str, sub: Any, start: int | None, end: int | None) -> int:
        where = range(len(self))[self.tell() if start is None else start : end]
        found: int = getattr(self[where.start : where.stop], method)(as_view(sub).tobytes())
        return found if found < 0 else where.start + found

    def find(self, sub: Any, start: int | None = None, end: int | None = None) -> int:
        return self._search("find", sub, start, end)

    def rfind(self, sub: Any, start: int | None = None, end: int | None = None) -> int:
        return self._search("rfind", sub, start, end)

    def move(self, dest: int, src: int, count: int) -> None:
        if min(dest, src, count) < 0 or max(dest, src) + count > len(self):
            raise ValueError("source, destination, or count out of range")
        self[dest : dest + count] = self[src : src + count]

    def flush(self, *_: object) -> None:
        """Writing pages back orders nothing between CPUs."""


Mapping.__name__ = "mmap Memory"  # for Python's errors, by which a raw access is noticed


def _mmap(*arguments: Any, **keywords: Any) -> Any:
    with mmap.mmap(*arguments, **keywords) as real, memoryview(real) as view:  # for its errors
        size, readonly = len(real), view.readonly
    options = "flags prot access offset" if os.name == "posix" else "tagname access offset"
    given = dict(zip(["fileno", "length", *options.split()], arguments, strict=False)) | keywords
    private = given.get("flags", 0) & getattr(mmap, "MAP_PRIVATE", 0)
    private = private or given.get("access") == mmap.ACCESS_COPY
    here, start = world(), given.get("offset", 0)
    if given["fileno"] == -1:
        if private:
            return mmap.mmap(*arguments, **keywords)
        key = ("tag", given["tagname"]) if given.get("tagname") else here.serial()
        return Mapping(bytes_of(here.block(key, size, None), 0, size, readonly))
    if private:
        refuse("a private mapping of a file cannot be followed; map it shared, or read the file")
    block = block_of(given["fileno"])
    if start + size > len(block.data):
        refuse("the file has grown since it was first mapped; give it its final size at the start")
    return Mapping(bytes_of(block, start, start + size, readonly))


class _Unlisted(str):
    """False, so that a real unlink() after the check does not look for it in the system."""

    def __bool__(self) -> bool:
        return False


def _shared_memory(
    self: Any, name: str | None = None, create: bool = False, size: int = 0, *, track: bool = True
) -> None:
    if not size >= 0 or (create and not size):
        raise ValueError("'size' must be a positive number different from zero")
    if name is None and not create:
        raise ValueError("'name' can only be None if create=True")
    here = world()
    serial = here.serial() if create else ()
    listed = (f"psm_{invented(serial)}" if name is None else name).lstrip("/")
    if create:
        Name(here, "shm", listed).create((serial, size, name))
    else:
        serial, size, name = Name(here, "shm", listed).find()
    self._name = _Unlisted(f"/{listed}") if os.name == "posix" else listed
    self._size, self._track = size, track
    self._buf = bytes_of(here.block((serial, size), size, name))
    self._mmap = Mapping(self._buf)


def _close(self: Any, real: Any = shared_memory.SharedMemory.close) -> None:
    """Other threads may have the same object, as other processes would have a copy."""
    if not isinstance(self._mmap, Mapping):
        real(self)


def _unlink(self: Any, real: Any = shared_memory.SharedMemory.unlink) -> None:
    if not isinstance(self._mmap, Mapping):
        real(self)
    elif self._mmap._block.run is world().run and os.name == "posix":
        Name(world(), "shm", self.name).let_go()


class _Segment(Named):
    _block: Block

    def _build(self, size: int | None = None) -> None:
        if size is None:
            raise TypeError("the first argument is the name, and size is missing; pass size=nbytes")
        if size < 1:
            raise ValueError(f"size is {size}; it must be 1 or more")
        self.size, self._block = size, self._world.block((self._serial, size), size, None)

    @property
    def buf(self) -> Memory:
        self._check_open()
        return bytes_of(self._block)

    def __reduce__(self) -> Any:
        return _attach_segment, (self.name,)

    def __copy__(self) -> Self:
        return self.attach(self.name)


def _attach_segment(name: str) -> _Segment:
    return _Segment.attach(name)


METHODS[shared_memory.SharedMemory, "__init__"] = _shared_memory
METHODS[shared_memory.SharedMemory, "close"] = _close
METHODS[shared_memory.SharedMemory, "unlink"] = _unlink
SUBCLASSES[mmap.mmap] = lambda kind, _: refuse(
    f"{kind.__name__} derives from mmap, and so cannot be followed; let it hold an mmap instead"
)
MODELS["mmap"] = {"mmap": _mmap}
MODELS["multiprocessing.resource_tracker"] = dict.fromkeys(
    ("register", "unregister"), lambda name, rtype: None
)
MODELS.setdefault("pyfence", {})["Segment"] = _Segment
