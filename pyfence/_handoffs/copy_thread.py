"""The life of a copy engine's thread: it must never outlive the buffers that it was given."""

from __future__ import annotations

import atexit
import os
import threading
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from .._core.backend import ffi, lib
from .._core.timeout import RECHECK_NS
from .copy_request import Request

# Only these references keep a thread's buffers out of the garbage collector's hands, where another
# finaliser of the same cycle could unmap them first.
_running: set[CopyThread] = set()


def _destructor() -> Callable[[Any], None]:
    """Works in this process only, and needs no global, since it may run as the interpreter ends."""
    getpid, owner, destroy = os.getpid, os.getpid(), lib.pyfence_copy_engine_destroy
    return lambda state: destroy(state) if getpid() == owner else None


class CopyThread:
    """A C engine, and the requests that it may still be working on."""

    __slots__ = ("_reaped", "ending", "requests", "state")

    exiting = False  # from then on nothing else would finish a copy, so its submitter waits for it

    def __init__(self) -> None:
        self.state: Any = None
        self.ending = False
        self.requests: set[Request] = set()
        self._reaped = 0
        created = ffi.new("pyfence_copy_engine **")
        if lib.pyfence_copy_engine_create(created) != lib.PYFENCE_OK:
            raise OSError("the system refused a thread for the CopyEngine; close some, and retry")
        # The last call in flight frees it.
        self.state = ffi.gc(created[0], _destructor())
        _running.add(self)

    def reap(self, thorough: bool = False) -> None:
        """Lets go of the buffers of finished copies. Several threads may do so at once."""
        state = self.state
        if not self.requests or state is None:
            return
        finished = lib.pyfence_copy_engine_finished(state)
        if thorough or finished != self._reaped:
            for request in self.requests.copy():
                if request.ticket[0] <= finished:
                    self.drop(request)
            self._reaped = finished

    def drop(self, request: Request) -> None:
        request.release()
        self.requests.discard(request)

    def drain(self) -> None:
        """Waits for the copies submitted so far. A failure stays for the engine's own waits."""
        state = self.state
        if state is not None:
            ticket = lib._pyfence_copy_engine_submitted(state)
            while not lib._pyfence_copy_engine_reached(state, ticket, RECHECK_NS):
                pass

    def finish(self) -> int:
        """Refuses new copies, waits for the rest, and lets go of everything. Returns C's status."""
        self.ending = True
        state = self.state
        if state is None:
            return int(lib.PYFENCE_OK)
        lib._pyfence_copy_engine_shutdown(state)
        self.drain()
        self.reap(thorough=True)
        self.let_go()
        return int(lib.pyfence_copy_engine_wait(state, 0, 0))

    def let_go(self) -> None:
        """For when no thread is at work: it has finished, or this is a forked child."""
        self.state = None
        self.requests.clear()
        _running.discard(self)

    def __del__(self, release: Callable[[Any], None] = ffi.release) -> None:
        # For an engine still open as the interpreter ends. Its buffers must go after its thread.
        state, self.state, self.ending = self.state, None, True
        if state is not None:
            release(state)


def _each(method: Callable[[CopyThread], object]) -> Callable[[], None]:
    def for_all() -> None:
        for thread in list(_running):
            method(thread)

    return for_all


@atexit.register
def _at_exit() -> None:
    """Leaves the engines open, because the program's own exit handlers may come later."""
    CopyThread.exiting = True
    _each(CopyThread.drain)()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_each(CopyThread.let_go))
# A forked child of multiprocessing skips atexit but runs this hook, which concurrent.futures uses.
with suppress(AttributeError, RuntimeError):
    threading._register_atexit(_each(CopyThread.drain))  # type: ignore[attr-defined]
