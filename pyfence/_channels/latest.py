"""One writer that never waits, and readers that get its newest values."""

from __future__ import annotations

from collections import deque
from errno import ENOENT
from typing import TYPE_CHECKING, Any, Self

from .._core.backend import accelerate, lib
from .._core.forward import define
from .._core.memory import in_range
from .._core.timeout import Deadline, seconds_of
from .._shm.errors import error_for
from . import forking, opening
from .end import AGAIN
from .opening import RECEIVES, Channel
from .pickling import loader
from .two_sided import Stream, accelerate_stream

if TYPE_CHECKING:
    from .._core.types import Integer
    from .shared_arrays import Carrying

_SPARE = 8  # for a reader that has taken a value, and has yet to open its arrays


class Latest(Stream):
    """The writer that create() returns, or a reader that attach() does.

    Only the newest `keep` values are kept, so the writer never waits. Readers come and go, and each
    receives, in order, the kept values that it has not had. The calls are those of a Connection.
    """

    __module__ = "pyfence"
    __slots__ = ("_arrays",)

    _KIND = "Latest"

    def __init__(self) -> None:
        raise TypeError("call Latest.create() or Latest.attach(name)")

    def _start(self, channel: Channel) -> None:
        super()._start(channel)
        self._arrays: deque[object] = deque(maxlen=self.keep + _SPARE)
        if self.writable:
            forking.register(self)

    @classmethod
    def create(cls, name: str | None = None, keep: Integer = 1) -> Self:
        """Make a Latest and return its writer. It takes over a name whose writer is gone."""
        keep = in_range(keep, "keep", 1, lib._PYFENCE_LATEST_MOST_KEPT)
        return cls._on(opening.create(name, cls._KIND, maxsize=keep))

    @classmethod
    def attach(cls, name: str, timeout: float | None = 0) -> Self:
        """Return a new reader, which starts at the oldest kept value.

        With a `timeout` it waits for a live writer. Without, it also takes the values that a writer
        has left behind. Raises FileNotFoundError.
        """
        deadline = Deadline(timeout)
        join = lib._pyfence_latest_join_live if deadline.seconds else lib._pyfence_channel_join
        try:
            joined = opening.attach(name, cls._KIND, deadline, join)
        except FileNotFoundError:
            text = "no running writer has the name; start one, or wait for it with a longer timeout"
            raise FileNotFoundError(ENOENT, text, name) from None
        if joined is None:
            raise error_for(lib.PYFENCE_WRONG_VERSION, cls._KIND)
        return cls._on(joined)

    def _receivers_of(self, message: Carrying) -> int:
        """Readers cannot be counted, so the handle itself holds the newest arrays."""
        self._arrays.append(message.memories)
        return 0

    @property
    def keep(self) -> int:
        """The number given to create()."""
        return int(self._info.settings.maxsize)

    @property
    def missed(self) -> int:
        """How many values this reader has skipped, because they were dropped before it came."""
        return int(self._call(lib.pyfence_latest_missed))

    def peek(self, timeout: float | None = None, *, copy: bool = True) -> Any:
        """Return the newest object, received or not, and consume nothing.

        It waits only for the first value, and still answers after the writer has gone.
        """
        return loader(copy)(self._peek(timeout))

    def peek_bytes(self, timeout: float | None = None) -> bytes:
        """Like peek(), for the value as bytes."""
        return bytes(self._peek(timeout))

    def _peek(self, timeout: float | None) -> memoryview | bytes:
        """The newest value: in place, if it has a block of its own."""
        self._ready(RECEIVES)
        seconds_of(timeout)  # a bad one is refused even if there is no need to wait
        wait_for = None
        while (data := self._try_take(lib._pyfence_channel_try_peek)) is None:
            wait_for = wait_for or self._waiter(RECEIVES, timeout)
            self._check(wait_for(self._first_value_step), RECEIVES, timeout)
        return data

    def _first_value_step(self, wait: Any) -> Any:
        """A poll step, which also ends if another thread has received the first value."""
        status = self._poll_step(wait)
        if not self._call(lib._pyfence_latest_tell):
            return status
        if status == AGAIN:
            self._call(lib._pyfence_channel_abandon, RECEIVES, wait)
        return lib.PYFENCE_OK

    def __getstate__(self) -> Any:
        return super().__getstate__(), self._call(lib._pyfence_latest_tell), self.missed

    def __setstate__(self, state: Any) -> None:
        super().__setstate__(state[0])
        self._call(lib._pyfence_latest_seek, *state[1:])


accelerate_stream(Latest)
accelerate(Latest, "channel receive", "peek peek_bytes")
define(globals())
