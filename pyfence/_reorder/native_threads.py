"""A thread that blocks SIGSEGV is killed by a protected page, so its process is left alone."""

import _signal  # type: ignore[import-not-found]  # signal would import enum
import _thread
from _io import open  # these three are bound now, for the program may mock them
from os import listdir
from time import sleep

_checked: set[str] = set()


def _blocks_faults(thread: str) -> bool:
    """A thread has all signals blocked as it begins and ends, and may block them once it runs."""
    looks = 0
    for _ in range(500):
        with open(f"/proc/self/task/{thread}/status", "rb") as status:
            fields = dict(line.partition(b":")[::2] for line in status)
        blocked = bool(int(fields[b"SigBlk"], 16) >> (_signal.SIGSEGV - 1) & 1)
        if not blocked and int(fields.get(b"voluntary_ctxt_switches", 1)):
            return False
        looks += not blocked or b"(sleeping)" in fields[b"State"]
        if looks == 20:
            break
        sleep(0.001)
    return blocked


def any_blocks_faults() -> bool:
    try:
        new = set(listdir("/proc/self/task")) - _checked - {str(_thread.get_native_id())}
    except OSError:  # no descriptor is free
        return False
    _checked.update(new)
    for thread in new:
        try:
            if _blocks_faults(thread):
                return True
        except OSError:  # it has ended
            pass
    return False
