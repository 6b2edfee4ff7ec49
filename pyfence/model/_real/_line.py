"""Messages on their way: what pipes, queues and broadcasts share."""

import io
import pickle
import sys
from collections.abc import Callable
from typing import Any, NamedTuple

from pyfence._core.hook import StandIn

from .._ops import ACQ_REL, ACQUIRE, LOAD, OPAQUE, RELEASE, STORE, Access
from .._state import Inert
from .._view import Buffer, refuse
from ._word import BLOCKED, Word
from ._world import Serial, World

CLOSED: Any = object()  # the result when the other side has gone


class Message(NamedTuple):
    data: bytes
    sender: int | None = None  # these two only where they matter, so that equal states are equal
    number: int = 0
    buffered: bool = False  # a feeder thread may not have passed it on yet


class State(NamedTuple):
    unread: tuple[tuple[Message, ...] | None, ...]  # for each reader; None once it has closed
    ended: bool = False


class Rules(NamedTuple):
    """How one kind of channel behaves."""

    mutex: bool  # all calls go through one; otherwise only a message's send and receipt are ordered
    maxsize: int = 0
    capacity: float = float("inf")  # in bytes
    feeder: bool = False  # only each sender's own messages keep their order
    pick: Callable[[tuple[Message, ...]], int] | None = None  # which is next, if not the oldest


def _has_room(unread: tuple[Message, ...], rules: Rules, size: int) -> bool:
    full = 0 < rules.maxsize <= len(unread)
    return not unread or not (full or sum(len(m.data) for m in unread) + size > rules.capacity)


def _put(state: State, rules: Rules, message: Message, waits: bool) -> list[tuple[State, Any]]:
    lines = [unread for unread in state.unread if unread is not None]
    if not lines:
        return [(state, CLOSED)]
    if waits and not all(_has_room(unread, rules, len(message.data)) for unread in lines):
        return []
    longer = tuple(None if unread is None else (*unread, message) for unread in state.unread)
    return [(state._replace(unread=longer), sum(len(m.data) for m in (*lines[0], message)))]


def _drained(state: State, capacity: float) -> list[tuple[State, Any]]:
    if (unread := state.unread[0]) is None:
        return [(state, CLOSED)]
    return [(state, None)] if sum(len(m.data) for m in unread) <= capacity else []


def _with(state: State, reader: int, unread: tuple[Message, ...] | None) -> State:
    return state._replace(unread=(*state.unread[:reader], unread, *state.unread[reader + 1 :]))


def _get(
    state: State, rules: Rules, reader: int, takes: bool, waits: bool
) -> list[tuple[State, Any]]:
    unread = state.unread[reader]
    if not unread:
        return [(state, CLOSED)] if state.ended else []
    choices = [0 if rules.pick is None else rules.pick(unread)]
    if rules.feeder and takes and unread[0].sender is not None:
        senders = [message.sender for message in unread]
        choices = [i for i, sender in enumerate(senders) if senders.index(sender) == i]
    outcomes = [
        (_with(state, reader, unread[:i] + unread[i + takes :]), unread[i]) for i in choices
    ]
    if not waits and all(message.buffered for message in unread):
        passed_on = tuple(message._replace(buffered=False) for message in unread)
        outcomes.append((_with(state, reader, passed_on), BLOCKED))
    return outcomes


def _shut(state: State, reader: int | None) -> list[tuple[State, None]]:
    return [(state._replace(ended=True) if reader is None else _with(state, reader, None), None)]


class Line(Inert):
    """One direction of a channel."""

    def __init__(self, here: World, key: Serial, name: str, rules: Rules, readers: int = 1) -> None:
        self._world, self._key, self._name, self.rules = here, key, name, rules
        self.word = Word(here, key, name, State(((),) * readers))
        # Without a mutex this word publishes nothing, since a receiver would see more than its own
        # message through it. Each message has a word of its own for that.
        self._order = ACQ_REL if rules.mutex else ACQUIRE

    def _hand_over(self, message: Message, verb: str, order: int) -> None:
        if self.rules.mutex or message.sender is None:
            return
        block = self._world.block((self._key, message.sender, message.number), 1, self._name)
        access = Access(STORE, block.index, 0, 1, order, b"\1", verb=verb, code=OPAQUE)
        if order == RELEASE:
            block.perform(access)
        elif block.perform(access._replace(kind=LOAD, data=b"")) != b"\1" and self._world.run:
            self._world.run.discard()

    def _message(self, data: bytes, verb: str) -> Message:
        sender = self._world.thread
        if self.rules.mutex or sender is None:
            return Message(data)
        message = Message(data, sender, self._world.count((self._key, sender)), self.rules.feeder)
        self._hand_over(message, verb, RELEASE)
        return message

    def put(self, data: bytes, timeout: float | None, error: Exception | None) -> None:
        """Wait for room, and then send."""
        message, mutex = self._message(data, "write a message for"), self.rules.mutex
        step = _put, self.rules, message, True
        self._check(
            self.word.update(
                "send on", self._order, *step, timeout=timeout, error=error, newest=mutex
            )
        )

    def stream(self, data: bytes) -> None:
        """Send, and return once the rest fits in the system's buffer."""
        step = _put, self.rules, Message(data), False
        if self._check(self.word.update("send on", self._order, *step)) > self.rules.capacity:
            self._check(self.word.update("send on", self._order, _drained, self.rules.capacity))

    def _check(self, result: Any) -> Any:
        if result is CLOSED:
            raise BrokenPipeError(32, "the other end is closed")
        return result

    def get(
        self, timeout: float | None, error: Exception | None, reader: int = 0, takes: bool = True
    ) -> Any:
        """The next message's bytes, or CLOSED; after `timeout`, `error` or else BLOCKED."""
        rules = self.rules
        order = ACQ_REL if takes and rules.maxsize else self._order
        message = self.word.update(
            "receive from" if takes else "poll",
            order,
            *(_get, rules, reader, takes, timeout is None or timeout > 0),
            timeout=timeout,
            error=error,
            newest=rules.mutex,
            chooses=rules.feeder,
        )
        if message is BLOCKED and error is not None:
            raise error
        if not isinstance(message, Message):
            return message
        self._hand_over(message, "read a message of", ACQUIRE)
        return message.data

    def waiting(self) -> int:
        """How many messages are unread."""
        look = self.word.newest if self.rules.mutex else self.word.load
        return len(look("count the messages of", self._order).unread[0])

    def shut(self, reader: int | None) -> None:
        """Close the end of `reader`, or with None the sender's."""
        self.word.update("close", ACQ_REL, _shut, reader)


_UNPICKLABLE = pickle.PicklingError, TypeError, AttributeError, ValueError, RecursionError
_HELD = "this object is changed after it was put, while the queue still holds it; put a copy"


class _MessagePickler(pickle.Pickler):
    def reducer_override(self, value: Any) -> Any:
        return (isinstance(value, Buffer) and value._by_reference()) or NotImplemented


def dumps(value: Any) -> bytes:
    _MessagePickler(file := io.BytesIO(), pickle.HIGHEST_PROTOCOL).dump(value)
    return file.getvalue()


class _Pickler(_MessagePickler):
    """For a queue whose `put` keeps the object itself."""

    def __init__(self, file: io.BytesIO, here: World, by_reference: bool) -> None:
        super().__init__(file, pickle.HIGHEST_PROTOCOL)
        self.fast = True  # without a memo, equal messages are equal bytes
        self._world, self._by_reference = here, by_reference

    def persistent_id(self, value: Any) -> Any:
        here = self._world
        if isinstance(value, Buffer) and value._by_reference():
            return None
        if self._by_reference and (type(value) is object or isinstance(value, StandIn)):
            if id(value) in here.given:
                return "given", list(here.given).index(id(value))
            if id(value) in here.check.constants:
                return "constant", id(value)
            frame: Any = sys._getframe()
            while frame is not None and not any(v is value for v in frame.f_globals.values()):
                frame = frame.f_back
            if frame is None:
                refuse("this object cannot be followed through a queue; send an index or None")
            here.check.constants[id(value)] = value
            return "constant", id(value)
        if isinstance(value, Buffer):
            refuse("a feeder thread would read this memory at some later time; put a copy of it")
        return None


def pickled_later(here: World, value: Any, by_reference: bool, if_changed: str = _HELD) -> bytes:
    """The bytes of a message that the real queue does not copy at once, so that none may change."""

    def dumps() -> bytes:
        _Pickler(file := io.BytesIO(), here, by_reference).dump(value)
        return file.getvalue()

    def is_unchanged() -> bool:
        try:
            return dumps() == data
        except _UNPICKLABLE:
            return False

    try:
        data = dumps()
    except _UNPICKLABLE as error:
        refuse(f"a message is followed as its pickle, but {error}; send plain data")
    if type(value) not in (int, float, str, bytes, type(None)):
        here.require(is_unchanged, if_changed)
    return data


def unpickled(here: World, data: bytes) -> Any:
    class Unpickler(pickle.Unpickler):
        def persistent_load(self, key: tuple[str, int]) -> Any:
            if key[0] == "constant":
                return here.check.constants[key[1]]
            return list(here.given.values())[key[1]][0]

    return Unpickler(io.BytesIO(data)).load()
