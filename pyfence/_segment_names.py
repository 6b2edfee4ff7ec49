"""The names of segments, and the folder that holds their files.

Each holder of a named segment shares a lock on the first byte of its file. So whoever can lock that
byte exclusively knows that the segment is dead, and nobody else ever removes a file.
"""

from __future__ import annotations

import errno
import os
import re
import stat
from contextlib import suppress
from hashlib import sha256
from time import sleep

from ._core.backend import ffi, lib
from ._segment_system import Descriptor, last_error

LONGEST = 255
ANONYMOUS = "anonymous:"
SOCKET = ".socket"  # beside a Connection's file
_OURS = re.compile(r"[0-9a-f]{32}")


def check(name: object) -> str:
    if not isinstance(name, str):
        raise TypeError(f"name must be a str, not {type(name).__name__}")
    if not 0 < len(encode(name)) <= LONGEST:
        raise ValueError(
            f"the name has {len(encode(name))} bytes in UTF-8; it must have from 1 to {LONGEST}"
        )
    return name


def encode(name: str) -> bytes:
    return name.encode("utf-8", "surrogatepass")


def invent() -> str:
    return f"{ANONYMOUS}{os.getpid()}:{os.urandom(8).hex()}"


def folder(make: bool = False) -> str:
    """The folder, once it is known to be private. Raises FileNotFoundError if there is none."""
    base = os.environ.get("PYFENCE_DIR") or ("/dev/shm" if os.path.isdir("/dev/shm") else "/tmp")
    path = os.path.join(os.path.abspath(base), f"pyfence-{os.geteuid()}")
    if make:
        with suppress(FileExistsError):
            os.mkdir(path, 0o700)
    found = os.lstat(path)
    if not stat.S_ISDIR(found.st_mode) or found.st_uid != os.geteuid() or found.st_mode & 0o077:
        raise PermissionError(
            f"{path} is not a folder that only this user can enter; remove it, or set PYFENCE_DIR "
            "to another place"
        )
    return path


def path_of(name: str, make: bool = False) -> str:
    """A digest is the same on every file system, and cannot lead out of the folder."""
    return os.path.join(folder(make), sha256(encode(name)).hexdigest()[:32])


def paths() -> list[str]:
    try:
        home = folder()
        return [os.path.join(home, name) for name in os.listdir(home) if _OURS.fullmatch(name)]
    except FileNotFoundError:
        return []


def open_file(path: str, flags: int = 0) -> Descriptor:
    return Descriptor(os.open(path, os.O_RDWR | os.O_NONBLOCK | flags, 0o600))


def _lock(file: Descriptor, mode: int) -> bool:
    if lib._pyfence_file_lock(file.fileno(), 0, mode) == 0:
        return True
    if ffi.errno not in (errno.EAGAIN, errno.EACCES):
        raise last_error()
    return False


def _leads_to(path: str, file: Descriptor) -> bool:
    try:
        return os.path.samestat(os.lstat(path), os.fstat(file.fileno()))
    except FileNotFoundError:
        return False


def is_held(file: Descriptor) -> bool:
    return bool(lib._pyfence_file_locked(file.fileno(), 0, 1))


def reclaim(path: str) -> bool:
    """Removes the file if nobody holds it. Returns whether it did."""
    try:
        file = open_file(path, os.O_NOFOLLOW)
    except FileNotFoundError:
        return False
    try:
        if not _lock(file, lib._PYFENCE_EXCLUSIVE) or not _leads_to(path, file):
            return False
        with suppress(FileNotFoundError):
            os.unlink(path + SOCKET)
        os.unlink(path)
        return True
    finally:
        _lock(file, lib._PYFENCE_UNLOCK)  # closing is not enough if another thread has forked
        file.close()


def hold(path: str) -> Descriptor | None:
    """Joins the holders of a live segment. Raises FileNotFoundError if there is none.

    Returns None while somebody is removing it.
    """
    reclaim(path)
    file = open_file(path, os.O_NOFOLLOW)
    if _lock(file, lib._PYFENCE_SHARED) and _leads_to(path, file):
        return file
    file.close()
    return None


def draft() -> tuple[str, Descriptor]:
    """A new file that is held, under a path that no name leads to."""
    while True:
        path = os.path.join(folder(make=True), os.urandom(16).hex())
        file = open_file(path, os.O_CREAT | os.O_EXCL)
        if _lock(file, lib._PYFENCE_SHARED) and _leads_to(path, file):
            return path, file
        file.close()  # a sweep came between making and locking it


def require_free(name: str) -> None:
    """Raises FileExistsError if the name has a live holder."""
    with suppress(FileNotFoundError):
        if file := hold(path := path_of(name)):
            file.close()
            if not reclaim(path) and os.path.exists(path):
                raise FileExistsError(
                    errno.EEXIST,
                    f"a running process holds the name {name!r}; attach to it, or choose another",
                )


def publish(draft_path: str, name: str) -> str:
    """Gives a finished file its name. Returns its new path."""
    path = path_of(name)
    while True:
        try:
            os.link(draft_path, path)
        except FileExistsError:
            pass
        else:
            os.unlink(draft_path)
            return path
        require_free(name)
        sleep(0.001)  # somebody is removing the last one
