"""The pipes of multiprocessing and pyfence, and pyfence's broadcast."""

import contextlib
import multiprocessing.connection
import pickle
from collections.abc import Callable, Iterable, Iterator
from typing import Any, Self

from .._aliases import MODELS
from .._ops import ACQUIRE
from .._view import as_view, refuse
from ._handle import Handle, Name, Named, count
from ._line import CLOSED, Line, Rules, dumps
from ._word import BLOCKED
from ._world import world

PIPE_BYTES = 64 * 1024  # what Linux buffers in a pipe
_CAPACITY = 256 * 1024


def send_many(send: Callable[[Any], None], messages: Iterable[Any], late: type[Exception]) -> int:
    sent = 0
    for message in messages:
        try:
            send(message)
        except late:
            if not sent:
                raise
            break
        sent += 1
    return sent


def receive_many(
    receive: Callable[[float | None], Any], limit: int, timeout: float | None, late: type[Exception]
) -> list[Any]:
    received = [receive(timeout)]
    with contextlib.suppress(late, EOFError):
        while len(received) < limit:
            received.append(receive(0))
    return received


class _Connection(Handle):
    """multiprocessing's."""

    _incoming: Line | None
    _outgoing: Line | None
    _reader = 0

    def _build(self, key: Any, name: str, side: int, duplex: bool, rules: Rules) -> None:
        lines = [Line(self._world, (key, i), name, rules) for i in (0, 1)]
        self._incoming = lines[side] if duplex or side == 0 else None
        self._outgoing = lines[1 - side] if duplex or side == 1 else None

    @classmethod
    def _pair(cls, duplex: bool, rules: Rules) -> tuple[Self, Self]:
        key, name = world().serial(), world().label("pipe")
        return cls(key, name, 0, duplex, rules), cls(key, name, 1, duplex, rules)

    @property
    def readable(self) -> bool:
        return self._incoming is not None

    @property
    def writable(self) -> bool:
        return self._outgoing is not None

    def _usable(self, line: Line | None, otherwise: str) -> Line:
        self._check_open(OSError)
        if line is None:
            raise OSError(f"connection is {otherwise}-only")
        return line

    def _send(self, data: bytes) -> None:
        self._usable(self._outgoing, "read").stream(data)

    def _receive(self, timeout: float | None = None) -> Any:
        late = TimeoutError(f"no message came within {timeout} s")
        data = self._usable(self._incoming, "write").get(timeout, late, self._reader)
        if data is CLOSED:
            raise EOFError
        return data

    def send(self, obj: Any, *rest: Any, **more: Any) -> None:
        self._send(dumps(obj), *rest, **more)

    def send_bytes(
        self, buf: Any, offset: int = 0, size: int | None = None, *rest: Any, **more: Any
    ) -> None:
        view = as_view(buf).cast("B")
        end = len(view) if size is None else offset + size
        if not 0 <= offset <= end <= len(view):
            raise ValueError(f"bytes {offset} to {end} are not within the {len(view)} of buf")
        self._send(view[offset:end].tobytes(), *rest, **more)

    def recv(self, timeout: float | None = None, *, copy: bool = True) -> Any:
        return pickle.loads(self._receive(timeout))

    def recv_bytes(self, maxlength: int | None = None, timeout: float | None = None) -> Any:
        data = self._receive(timeout)
        if maxlength is not None and len(data) > maxlength:
            raise OSError("bad message length")
        return data

    def recv_bytes_into(self, buf: Any, offset: int = 0, timeout: float | None = None) -> int:
        view, data = as_view(buf).cast("B"), self._receive(timeout)
        if offset + len(data) > len(view):
            raise multiprocessing.BufferTooShort(data)
        view[offset : offset + len(data)] = data
        return len(data)

    def poll(self, timeout: float | None = 0.0) -> bool:
        line = self._usable(self._incoming, "write")
        return line.get(timeout, None, self._reader, takes=False) is not BLOCKED

    def _end(self) -> None:
        # A sender that has seen the end of the messages finds the other direction closed too.
        if self._incoming is not None:
            self._incoming.shut(self._reader)
        if self._outgoing is not None:
            self._outgoing.shut(None)

    def __enter__(self) -> Any:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


class _PyfenceEnd(_Connection, Named):
    """What pyfence adds to it."""

    _reserved = 0

    def _send(self, data: bytes, timeout: float | None = None) -> None:
        late = TimeoutError(f"there was no room within {timeout} s")
        self._usable(self._outgoing, "read").put(data, timeout, late)

    def send_many(self, objects: Iterable[Any], timeout: float | None = None) -> int:
        return send_many(lambda obj: self.send(obj, timeout), objects, TimeoutError)

    def send_bytes_many(self, messages: Iterable[Any], timeout: float | None = None) -> int:
        return send_many(lambda buf: self.send_bytes(buf, timeout=timeout), messages, TimeoutError)

    def recv_many(
        self, limit: int, timeout: float | None = None, *, copy: bool = True
    ) -> list[Any]:
        return receive_many(self.recv, limit, timeout, TimeoutError)

    def recv_bytes_many(self, limit: int, timeout: float | None = None) -> list[Any]:
        return receive_many(self._receive, limit, timeout, TimeoutError)

    @contextlib.contextmanager
    def reserve(self, nbytes: int, timeout: float | None = None) -> Iterator[memoryview]:
        data, self._reserved = bytearray(nbytes), nbytes
        yield memoryview(data)
        self._send(bytes(data[: self._reserved]), timeout)

    def trim(self, nbytes: int) -> None:
        self._reserved = min(self._reserved, nbytes)

    @contextlib.contextmanager
    def borrow(self, timeout: float | None = None) -> Iterator[memoryview]:
        yield memoryview(self._receive(timeout))

    def __iter__(self) -> Iterator[Any]:
        return self

    def __next__(self) -> Any:
        try:
            return self.recv()
        except EOFError:
            raise StopIteration from None

    @classmethod
    def _admit(cls, name: str, timeout: float | None, most: Callable[[Any], int]) -> Any:
        """The recipe of the creator's end, and how many have attached before."""
        here = world()
        kind, recipe = Name(here, "pyfence", name).hold(timeout)
        if kind is not cls:
            refuse(f"{name!r} is another kind of object; attach it as what it is")
        self = object.__new__(cls)._begin(*recipe)
        self._reader = self._word("attached", 0).update("attach to", ACQUIRE, count) - 1
        if self._reader >= most(self):
            raise ConnectionRefusedError(f"all the ends of {name!r} are taken")
        self._name = name
        return self


class _PyfenceConnection(_PyfenceEnd):
    @classmethod
    def create(cls, name: str | None = None, capacity: int = _CAPACITY) -> Self:
        rules = Rules(False, capacity=capacity)
        return super().create(name, world().serial(), name or "pipe", 0, True, rules)

    @classmethod
    def attach(cls, name: str, timeout: float | None = 0) -> Any:
        self = cls._admit(name, timeout, lambda _: 1)
        self._incoming, self._outgoing = self._outgoing, self._incoming
        return self


class _Broadcast(_PyfenceEnd):
    dropped = ()

    def _build(self, readers: int, capacity: int = _CAPACITY) -> None:  # type: ignore[override]
        rules = Rules(False, capacity=capacity)
        self.readers, self._incoming = readers, None
        self._outgoing = Line(self._world, self._serial, self._label, rules, readers)

    @classmethod
    def attach(cls, name: str, timeout: float | None = 0) -> Any:
        self = cls._admit(name, timeout, lambda self: self.readers)
        self._incoming, self._outgoing, self.index = self._outgoing, None, self._reader
        return self


def _pipe(duplex: bool = True) -> tuple[_Connection, _Connection]:
    return _Connection._pair(duplex, Rules(True, capacity=PIPE_BYTES))


def _pyfence_pipe(duplex: bool = True, capacity: int = _CAPACITY) -> tuple[Any, Any]:
    return _PyfenceConnection._pair(duplex, Rules(False, capacity=capacity))


def _wait(object_list: Iterable[Any], timeout: float | None = None) -> list[Any]:
    ends = list(object_list)
    if not ends or not all(isinstance(end, _Connection) for end in ends):
        refuse("only a wait on pipes that the scenario has made can be followed; make them there")
    ready = [end for end in ends if end.poll(0)]
    if not ready:
        ends[0]._incoming.word.not_yet(timeout, None, len(ends))
    return ready


MODELS["multiprocessing.connection"] = {"Pipe": _pipe, "Connection": _Connection, "wait": _wait}
MODELS.setdefault("pyfence", {}).update(
    Pipe=_pyfence_pipe, Connection=_PyfenceConnection, Broadcast=_Broadcast
)
