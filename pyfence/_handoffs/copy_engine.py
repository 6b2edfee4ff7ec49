"""Asynchronous copies."""

from __future__ import annotations

import weakref
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, NoReturn, Self

from .._core import hook
from .._core.backend import lib
from .._core.errors import LayoutError
from .._core.forward import define
from .._core.memory import count_of
from .._core.timeout import RECHECK_NS, Deadline
from .copy_request import UNSUBMITTED, Request
from .copy_thread import CopyThread
from .mbarrier import MBarrier
from .signal import Op, Signal, checked_update

if TYPE_CHECKING:
    from .._core.types import Buffer, Integer

_OK, _TIMEOUT = lib.PYFENCE_OK, lib.PYFENCE_TIMEOUT
_CLOSED = "this CopyEngine is closed; make a new one"


def _within(timeout: float | None, late: str, function: Callable[..., int], *arguments: Any) -> int:
    """Calls a C function that may wait, part by part. Returns its status, unless time runs out."""
    if timeout is None and (status := function(*arguments, RECHECK_NS)) != _TIMEOUT:
        return status
    deadline = Deadline(timeout)
    while (status := function(*arguments, part := deadline.next_ns())) == _TIMEOUT:
        if not part:
            raise deadline.error(late)
    return status


def _check(status: int) -> None:
    if status != _OK:
        raise LayoutError(
            "a copy finished, but its MBarrier or Signal was corrupt by then and could not be "
            "told; check what else writes to it, and create it anew"
        )


class CopyEngine:
    """Copies buffers on a native thread, in the order given, while Python goes on.

    Leave a copy's buffers alone until a wait, its barrier or its signal says that it has finished.
    The engine holds them until its first call after that. close(), and the end of the program,
    finish all copies first. Threads may share an engine; processes may not.
    """

    __module__ = "pyfence"
    __slots__ = ("__weakref__", "_thread")

    def __init__(self) -> None:
        self._thread = CopyThread()
        weakref.finalize(self, self._thread.finish).atexit = False

    def _state(self) -> Any:
        """The C engine, which lives as long as the result does."""
        if hook.checker is not None:
            hook.checker.touch(self)
        if (state := self._thread.state) is not None:
            return state
        if self._thread.ending:
            raise ValueError(_CLOSED)
        raise RuntimeError(
            "this CopyEngine was made before fork(), and its thread stayed in the parent; "
            "make a new one in the child"
        )

    def copy(
        self,
        dest: Buffer,
        src: Buffer,
        barrier: MBarrier | None = None,
        *,
        zero_fill: bool = False,
        timeout: float | None = None,
    ) -> None:
        """Start to copy `src` to `dest`. It waits only while 1024 copies are unfinished.

        Arrays are copied by shape, whatever their strides, and never converted. A flat buffer
        stands for the other's bytes in C order. With zero_fill=True `src` may be smaller, and the
        rest of `dest` becomes zero. The current phase of `barrier` does not complete before the
        copy does, so call this before arriving.
        """
        if barrier is not None and not isinstance(barrier, MBarrier):
            raise TypeError(f"barrier is {type(barrier).__name__}; pass a pyfence.MBarrier or None")
        request = Request()
        request.c.zero_fill = bool(zero_fill)
        self._submit(request, dest, src, barrier, timeout)

    def put_signal(
        self,
        dest: Buffer,
        src: Buffer,
        signal: Signal,
        value: Integer,
        op: Op = "set",
        *,
        timeout: float | None = None,
    ) -> None:
        """Like copy(), and then set `signal` to `value` or, with op="add", add to it.

        Whoever sees the update sees this copy and all earlier ones.
        """
        if not isinstance(signal, Signal):
            raise TypeError(f"signal is {type(signal).__name__}; pass a pyfence.Signal")
        request = Request()
        request.c.value, request.c.op = checked_update(value, op)
        self._submit(request, dest, src, signal, timeout)

    def _submit(
        self,
        request: Request,
        dest: Buffer,
        src: Buffer,
        target: MBarrier | Signal | None,
        timeout: float | None,
    ) -> None:
        state, thread = self._state(), self._thread
        thread.reap()
        try:
            request.set_buffers(dest, src)
            if target is not None:
                field = "barrier" if isinstance(target, MBarrier) else "signal"
                setattr(request.c, field, request.hold(target))
            # Listed first, so that no interrupt can come between the copy and the hold on it.
            thread.requests.add(request)
            submit, late = lib.pyfence_copy_engine_submit, "the CopyEngine's queue had no room"
            if status := _within(timeout, late, submit, state, request.c, request.ticket):
                if target is None or thread.ending:
                    raise request.refusal() or ValueError(_CLOSED)
                raise request.refusal() or target._problem(status)
        finally:
            if request.ticket[0] == UNSUBMITTED:
                thread.drop(request)
        if thread.exiting:
            thread.drain()

    def commit_group(self) -> None:
        """Make a group of the copies started since the last commit, even if there are none."""
        lib.pyfence_copy_engine_commit_group(self._state())
        self._thread.reap()

    def wait_group(self, n: Integer, timeout: float | None = None) -> None:
        """Wait until at most the `n` newest groups are unfinished.

        Copies that have not been committed are in no group, and are not waited for.
        """
        state, pending = self._state(), min(count_of(n, "n"), UNSUBMITTED)
        self._wait(state, lib._pyfence_copy_engine_group_end(state, pending), timeout)

    def wait_all(self, timeout: float | None = None) -> None:
        """Wait for every copy started so far, committed or not."""
        state = self._state()
        self._wait(state, lib._pyfence_copy_engine_submitted(state), timeout)

    def _wait(self, state: Any, ticket: int, timeout: float | None) -> None:
        wait = lib.pyfence_copy_engine_wait
        try:
            _check(_within(timeout, "the copies did not finish", wait, state, ticket))
        finally:
            self._thread.reap(thorough=True)

    @property
    def closed(self) -> bool:
        """Whether close() has been called."""
        return self._thread.ending

    def close(self) -> None:
        """Finish all copies, end the thread and let go of the buffers.

        After Ctrl-C here the engine is still open. In a forked child it only marks it closed.
        """
        self._thread.drain()
        _check(self._thread.finish())

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def __reduce__(self) -> NoReturn:
        raise TypeError("cannot pickle a CopyEngine, which is a thread; make one in each process")

    def __repr__(self) -> str:
        return f"<pyfence.CopyEngine {'closed' if self.closed else 'open'}>"


define(globals())
