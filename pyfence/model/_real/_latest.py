"""pyfence's Latest. A reader only loads, so it may find a stale value where nothing orders it."""

import pickle
from typing import Any, NamedTuple, Self

from .._aliases import MODELS
from .._ops import ACQ_REL, ACQUIRE, RELAXED
from .._view import refuse
from ._channels import _PyfenceEnd
from ._handle import Name, count
from ._line import Line, Message, Rules
from ._word import Word
from ._world import Serial, World, world

_MOST_KEPT = 65536


class _Kept(NamedTuple):
    values: tuple[Message, ...] = ()
    published: int = 0
    ended: bool = False

    @property
    def oldest(self) -> int:
        return self.published - len(self.values)


def _publish(state: _Kept, message: Message, keep: int) -> list[tuple[_Kept, None]]:
    values = (*state.values, message)[-keep:]
    return [(state._replace(values=values, published=state.published + 1), None)]


def _end(state: _Kept) -> list[tuple[_Kept, None]]:
    return [(state._replace(ended=True), None)]


class _Values(Line):
    def __init__(self, here: World, key: Serial, name: str, keep: int) -> None:
        super().__init__(here, key, name, Rules(False, keep))
        self.word = Word(here, key, name, _Kept())

    def put(self, data: bytes, timeout: float | None, error: Exception | None) -> None:
        message = self._message(data, "write a value for")
        self.word.update("send on", ACQUIRE, _publish, message, self.rules.maxsize)

    def shut(self, reader: int | None) -> None:
        if reader is None:
            self.word.update("close", ACQ_REL, _end)

    def look(self, verb: str) -> _Kept:
        state: _Kept = self.word.load(verb, ACQUIRE)
        return state

    def read(self, message: Message) -> bytes:
        self._hand_over(message, "read a value of", ACQUIRE)
        return message.data


class _Latest(_PyfenceEnd):
    def _build(self, keep: int = 1) -> None:  # type: ignore[override]
        if not 1 <= keep <= _MOST_KEPT:
            raise ValueError(f"keep is {keep}; it must be from 1 to {_MOST_KEPT}")
        self.keep, self._incoming = keep, None
        self._outgoing = self._values = _Values(self._world, self._serial, self._label, keep)
        self._places: dict[int | None, tuple[int, int]] = {None: (0, 0)}  # of each thread's copy

    @classmethod
    def create(cls, name: str | None = None, keep: int = 1) -> Self:
        try:
            return super().create(name, keep)
        except FileExistsError:
            kind, recipe = Name(world(), "pyfence", str(name)).find()
            if kind is cls and object.__new__(cls)._begin(*recipe)._values.look("create").ended:
                refuse("taking over a name that readers hold cannot be followed; use another name")
            raise

    @classmethod
    def attach(cls, name: str, timeout: float | None = 0) -> Self:
        self = super().attach(name, timeout)
        self._incoming, self._outgoing = self._values, None
        state = self._values.look("attach to")
        if state.ended and (timeout != 0 or not state.values):
            gone = FileNotFoundError(2, "no running writer has the name", name)
            if timeout is not None:
                self.close()
            self._values.word.not_yet(timeout, gone)
        self._places[self._world.thread] = state.oldest, 0
        return self

    def _place(self) -> tuple[int, int]:
        """This thread's cursor, and how many values it has missed."""
        return self._places.get(self._world.thread, self._places[None])

    @property
    def missed(self) -> int:
        self._check_open(OSError)
        return self._place()[1]

    def _await(self, verb: str, number: int, timeout: float | None) -> _Kept:
        """A state in which the value of this number has been published."""
        self._usable(self._incoming, "write")
        state = self._values.look(verb)
        if state.published <= number:
            if state.ended:
                raise EOFError
            self._values.word.not_yet(timeout, TimeoutError(f"no value came within {timeout} s"))
        return state

    def _receive(self, timeout: float | None = None) -> bytes:
        cursor, missed = self._place()
        state = self._await("receive from", cursor, timeout)
        number = max(cursor, state.oldest)
        self._places[self._world.thread] = number + 1, missed + number - cursor
        # The search must see that a loop which receives has made progress.
        self._word((self._copies, self._world.thread), 0).update("go on in", RELAXED, count)
        return self._values.read(state.values[number - state.oldest])

    def peek_bytes(self, timeout: float | None = None) -> bytes:
        return self._values.read(self._await("peek at", 0, timeout).values[-1])

    def peek(self, timeout: float | None = None, *, copy: bool = True) -> Any:
        return pickle.loads(self.peek_bytes(timeout))

    def poll(self, timeout: float | None = 0.0) -> bool:
        self._usable(self._incoming, "write")
        state = self._values.look("poll")
        if not (ready := state.ended or state.published > self._place()[0]):
            self._values.word.not_yet(timeout, None)
        return ready


MODELS["pyfence"]["Latest"] = _Latest
