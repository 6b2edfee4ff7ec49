"""Files that the code under test maps. Stores to a mapping never reach the real file."""

import contextlib
import io
import mmap
import os
import sys
from collections.abc import Hashable, Iterator
from typing import Any

from .._aliases import MODELS
from .._run import Block
from .._source import is_user_file
from .._tears import transfer
from .._view import refuse
from ._world import World, is_file, watch_c_calls, world

_METHODS = frozenset("read read1 readall readinto readline readlines peek write writelines".split())
_FUNCTIONS = frozenset("read pread readv preadv write pwrite writev pwritev fromfile".split())
_BEHIND = "the file is mapped, and this call would not see the modelled memory; use the mapping"


def _identity(file: Any) -> tuple[int, int] | None:
    try:
        status = os.stat(file if isinstance(file, int | str | os.PathLike) else file.fileno())
    except (OSError, ValueError, TypeError):
        return None
    return status.st_dev, status.st_ino


def _candidates(here: World) -> Iterator[tuple[Hashable, Any]]:
    """The files that a thread may have been told of, each with a key that holds in every run."""
    for i, (value, _) in enumerate(here.given.values()):
        if is_file(value):
            yield i, value
    frame: Any = sys._getframe()
    while frame is not None:
        if is_user_file(frame.f_code.co_filename):
            for value in (*frame.f_code.co_consts, *frame.f_globals.values()):
                if issubclass(type(value), str | os.PathLike) and is_file(value):
                    yield os.path.realpath(value), value
        frame = frame.f_back


def _key(here: World, identity: tuple[int, int] | None) -> Hashable:
    """The scenario may make its files anew each time, under other names."""
    folders = []
    for key, file in _candidates(here):
        if _identity(file) == identity:
            return os.path.realpath(key) if isinstance(key, str) else key
        if isinstance(file, str | os.PathLike) and os.path.isdir(file):
            folders.append((key, file))
    for key, folder in folders:
        for name in os.listdir(folder):
            if _identity(os.path.join(folder, name)) == identity:
                return os.path.join(key, name) if isinstance(key, str) else (key, name)
    return None


def _contents(descriptor: int) -> bytes:
    if not os.fstat(descriptor).st_size:
        return b""
    with mmap.mmap(descriptor, 0, access=mmap.ACCESS_READ) as mapping:
        return mapping[:]


def block_of(descriptor: int) -> Block:
    """What stands for all of an open file."""
    here, identity = world(), _identity(descriptor)
    assert identity is not None
    if identity not in here.files:
        data = _contents(descriptor)
        if here.setting_up:
            block = Block(bytearray(data), here.label("file"))
        elif (key := _key(here, identity)) is None:
            refuse("this file cannot be told from others in the next run; map it in the scenario")
        else:
            block = here.block(("file", key), len(data), "file")
            block.data[:] = data
            if block.run is not None:
                block.run.program.preset(block.index, data)
        here.files[identity] = block
        if os.name == "posix":  # or another file could get its inode
            here.cleanup.callback(os.close, os.dup(descriptor))
        watch_c_calls(here, lambda function: _check_call(here, function))
    return here.files[identity]


def _check_call(here: World, function: Any) -> None:
    name, owner = getattr(function, "__name__", ""), getattr(function, "__self__", None)
    if name in _METHODS and isinstance(owner, io.IOBase):
        modelled = isinstance(getattr(owner, "raw", None), _Reader)
        if not modelled and _identity(owner) in here.files:
            refuse(_BEHIND)
    elif name in _FUNCTIONS and here.thread is not None:
        if name == "fromfile" or function is getattr(os, name):
            refuse(_BEHIND)


class _Reader(io.RawIOBase):
    """The kernel copies from the same pages that a mapping shows."""

    def __init__(self, file: io.FileIO) -> None:
        self._file, self.name, self.mode = file, file.name, file.mode
        self.fileno, self.seek = file.fileno, file.seek  # type: ignore[method-assign]

    def readable(self) -> bool:
        return True

    seekable = readable

    def readinto(self, buffer: Any) -> int:
        block, start = block_of(self._file.fileno()), self._file.tell()
        size = max(min(len(buffer), len(block.data) - start), 0)
        if size:
            buffer[:size] = transfer(block, start, start + size)
        self._file.seek(start + size)
        return size

    def close(self) -> None:
        self._file.close()
        super().close()


def _open(file: Any, mode: str = "r", *arguments: Any, **keywords: Any) -> Any:
    opened = open(file, mode, *arguments, **keywords)
    here = world()
    if mode in ("rb", "br") and isinstance(opened, io.BufferedReader):
        identity = _identity(opened)
        if identity in here.files or (here.thread is not None and _key(here, identity) is not None):
            reader = io.BufferedReader(_Reader(opened.detach()))  # type: ignore[arg-type]
            here.cleanup.enter_context(contextlib.closing(reader))
            return reader
    return opened


for _module in ("builtins", "io"):
    MODELS.setdefault(_module, {})["open"] = _open
