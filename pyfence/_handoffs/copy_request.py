"""One copy as the C engine takes it, together with the buffers that it needs."""

from __future__ import annotations

from contextlib import suppress
from typing import TYPE_CHECKING, Any

from .._core.backend import ffi, lib
from .._core.memory import first_item, foundations_of, release_all, view_of

if TYPE_CHECKING:
    from .._core.handle import Handle
    from .._core.types import Buffer

UNSUBMITTED = (1 << 64) - 1

_REQUEST, _TICKET = ffi.typeof("pyfence_copy_request *"), ffi.typeof("uint64_t *")
_SHAPE, _STRIDES = ffi.typeof("uint64_t[]"), ffi.typeof("int64_t[]")


class Request:
    """`c` goes to the engine, which writes `ticket`. What `c` points at stays until release()."""

    __slots__ = ("_held", "_views", "c", "ticket")

    def __init__(self) -> None:
        self.c: Any = ffi.new(_REQUEST)
        self.ticket: Any = ffi.new(_TICKET, UNSUBMITTED)
        self._views: list[memoryview] = []
        self._held: list[Any] = []

    def set_buffers(self, dest: Buffer, src: Buffer) -> None:
        self._describe(self.c.dest, dest, "dest")
        self._describe(self.c.src, src, "src")

    def _describe(self, c_view: Any, buffer: Buffer, name: str) -> None:
        view = view_of(buffer, name, write=name == "dest")
        self._views.append(view)
        try:
            self._held += foundations_of(view)
            if view.nbytes:
                c_view.data = first_item(buffer, view, name)
            if view.ndim <= 1 and view.c_contiguous:
                c_view.itemsize = view.nbytes
            else:
                axes = ffi.new(_SHAPE, view.shape), ffi.new(_STRIDES, view.strides)
                self._held += axes
                c_view.itemsize, c_view.ndim = view.itemsize, view.ndim
                c_view.shape, c_view.strides = axes
        except BaseException:
            view.release()  # or the traceback would hold the buffer
            raise

    def hold(self, handle: Handle) -> Any:
        """The C state of a barrier or signal, which may then be closed before the copy is done."""
        lease = handle._leased()
        with suppress(ValueError):  # from a close() in another thread, which the next line reports
            self._held += (*lease.memory.holds(), lease.state)
        handle._leased()
        return lease.state

    def refusal(self) -> ValueError | None:
        """What C has against the request."""
        problem = lib.pyfence_copy_request_problem(self.c)
        if problem == ffi.NULL:
            return None
        cause, remedy = ffi.string(problem).decode().split("; ")
        if self.c.signal:
            remedy = remedy.removesuffix(", or set zero_fill")  # put_signal() has none
        dest, src = (f"{v.nbytes} bytes in shape {v.shape}" for v in self._views)
        return ValueError(f"{cause} (dest has {dest}, src has {src}); {remedy}")

    def release(self) -> None:
        release_all(self._views)
        release_all(self._held)
