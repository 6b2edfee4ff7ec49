"""The exceptions for the statuses of segments and channels."""

import errno
import sys

from .._core.backend import ffi, lib
from .._core.errors import LayoutError

_ABOUT_THE_NAME = (lib.PYFENCE_EXISTS, lib.PYFENCE_NOT_FOUND, lib.PYFENCE_REFUSED)


def error_for(status: int, kind: str, name: str | None = None) -> Exception:
    """What to raise for this thread's latest call, which gave `status`."""
    number = ffi.errno
    if status == lib.PYFENCE_SYSTEM and number == errno.ENOSYS:
        return NotImplementedError(
            f"segments, channels and locks need Linux or macOS, and this is {sys.platform}; "
            "use multiprocessing, or a Fifo on multiprocessing.shared_memory"
        )
    if status == lib.PYFENCE_SYSTEM or status in _ABOUT_THE_NAME:
        text = ffi.string(lib.pyfence_last_error()).decode("utf-8", "backslashreplace")
        return OSError(number, text) if name is None else OSError(number, text, name)
    if status == lib.PYFENCE_WRONG_VERSION:
        return LayoutError(f"the {kind} has another layout version; use one pyfence on both sides")
    return LayoutError(
        f"the {kind}'s shared memory is corrupt; check what else writes to it, and create it anew"
    )


def check(status: int, kind: str, name: str | None = None) -> None:
    if status:
        raise error_for(status, kind, name)
