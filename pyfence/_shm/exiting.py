"""Tells C that this process is exiting, where C's own atexit() comes too late or never."""

import atexit
import threading
from multiprocessing import parent_process, util

from .._core.backend import lib
from . import in_flight


def _child_exiting() -> None:
    """A child of multiprocessing may end by os._exit()."""
    if parent_process() is None:
        return
    # Before Python 3.13, it runs its finalisers first and waits for its threads second.
    if threading.current_thread() is threading.main_thread():
        getattr(threading, "_shutdown", lambda: None)()
    in_flight.linger()
    lib._pyfence_process_exiting()
    lib._pyfence_process_release_names()


def _watch_child(_: object = None) -> None:
    util.Finalize(None, _child_exiting, exitpriority=-100)


atexit.register(lib._pyfence_process_exiting)
_watch_child()
util.register_after_fork(_watch_child, _watch_child)
