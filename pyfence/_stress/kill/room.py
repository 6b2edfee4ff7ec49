"""A small file system for named objects, and another program that keeps filling it."""

import errno
import os
import subprocess
import tempfile
import time
from contextlib import suppress

from .round import Round, Unavailable

_SIZE = 2 << 20
_MOUNT = f'mount -t tmpfs -o size={_SIZE} tmpfs "$0" && echo mounted && read -r line'


def use_folder(this: Round, folder: str) -> None:
    """Named objects live there until the round ends."""
    if (before := os.environ.get("PYFENCE_DIR")) is None:
        this.callback(os.environ.pop, "PYFENCE_DIR")
    else:
        this.callback(os.environ.update, PYFENCE_DIR=before)
    os.environ["PYFENCE_DIR"] = folder


def shrink(this: Round) -> None:
    """Mounts a tmpfs in a child's own namespace, so that it goes when that child's input ends."""
    folder = this.enter_context(tempfile.TemporaryDirectory())
    command = ["unshare", "--map-root-user", "--mount", "sh", "-c", _MOUNT, folder]
    pipe = subprocess.PIPE
    try:
        holder = subprocess.Popen(command, stdin=pipe, stdout=pipe, stderr=pipe, text=True)
    except OSError as error:
        raise Unavailable("a small file system", str(error)) from None
    this.enter_context(holder)
    if not (holder.stdout and holder.stdout.readline()):
        raise Unavailable("a small file system", holder.communicate()[1].strip())
    use_folder(this, f"/proc/{holder.pid}/root{os.path.realpath(folder)}")
    this.little_room = True


def tolerate(index: int, this: Round, error: OSError) -> None:
    """Counts a call that found no memory, where that is to be expected. Raises any other error."""
    if not (this.little_room and error.errno == errno.ENOSPC):
        raise error
    this.refused.fetch_add(index, 1)
    time.sleep(0.0005)


def hog(index: int, this: Round) -> None:
    """Takes every free page, gives them back, and so on."""
    with tempfile.TemporaryFile(buffering=0, dir=os.environ["PYFENCE_DIR"]) as file:
        for _ in this.turns(index):
            for _ in range(10):
                with suppress(OSError):
                    file.write(bytes(_SIZE))
                time.sleep(0.0005)
            file.truncate(file.seek(0))
            time.sleep(0.005)
