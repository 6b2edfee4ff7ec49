"""Atomics, signals and barriers on a Memory.

Each is a subclass of the real class that replaces only the step that touches memory, so its
signatures, checks and errors are the real ones. The arithmetic is the real C's too, run on a copy.
"""

import functools
import itertools
import math
import struct
from collections.abc import Callable
from typing import Any, NoReturn

from pyfence import SEQ_CST, AtomicArray, MBarrier, Order, Signal, ffi, lib
from pyfence._atomics.atomic import Atomic
from pyfence._atomics.scalar import SCALARS, Scalar, scalar_of
from pyfence._core import hook
from pyfence._core.handle import Handle
from pyfence._core.memory import check_place, count_of, view_of
from pyfence._core.order import checked_order
from pyfence._core.timeout import Deadline
from pyfence._handoffs.signal import checked_update

from . import _sleep
from ._ops import ACQUIRE, LOAD, ORDERS, RELAXED, RELEASE, STORE, UPDATE, Access, Change, loading
from ._run import Block
from ._state import Inert
from ._view import Buffer, View, as_view, refuse

_WORD = 8
_MOST_UPDATES = 4  # in one bulk call, which is tried in every order

# Given a number of alternatives, the first of these returns each of them in some run.
choosers: list[Callable[[int, str], int]] = []


class _Placed(hook.StandIn, Inert):
    """An object at a place in a Memory."""

    _block: Block
    _start: int
    _closed = False

    def __init__(self, *_: object) -> None:
        """Python calls this on what AtomicArray.__new__ returns, which is complete."""

    def _put_at(self, memory: View, offset: int, nbytes: int, align: int) -> None:
        if not memory.contiguous:
            raise ValueError("the buffer is not contiguous; use a slice without a step")
        start = memory._offsets.start
        check_place(start, memory.nbytes, offset, nbytes, align, type(self).__name__)
        self._block, self._start = memory._block, start + offset

    def _access(self, kind: int, offset: int, size: int, order: int, **rest: Any) -> Access:
        if self._closed:
            raise ValueError(f"this {type(self).__name__} is closed; make or attach a new one")
        start = self._start + offset
        return Access(kind, self._block.index, start, start + size, order, **rest)

    def _not_yet(self, deadline: Deadline, error: Exception) -> NoReturn:
        """The load just made does not end a wait that needs no notify."""
        run = self._block.follower()
        if run is not None and deadline.seconds == math.inf:
            run.wait(1)
        if run is not None and deadline.seconds > 0:
            run.time_out(error)
        if deadline.seconds == math.inf:
            refuse("this wait can never end, since it is not in one of the scenario's threads")
        raise error

    @property
    def address(self) -> NoReturn:
        refuse("an object on a model.Memory has no address; call its methods instead")

    def __reduce__(self) -> NoReturn:
        refuse("this object cannot be followed through a pickle; send its Segment and its offset")

    @property
    def closed(self) -> bool:
        return self._closed

    def close(self) -> None:
        self._closed = True

    def __repr__(self) -> str:
        return f"<pyfence.{type(self).__name__} at {self._start} in a model.Memory>"


def updated(old: bytes, scalar: str, operation: str, operand: bytes) -> tuple[bytes, ...]:
    word = ffi.from_buffer(f"{SCALARS[scalar].ctype}[]", bytearray(old))
    SCALARS[scalar].function(operation)(
        word, *struct.unpack(SCALARS[scalar].code, operand), SEQ_CST
    )
    return (bytes(ffi.buffer(word)),)


def swapped(old: bytes, expected: bytes, desired: bytes) -> tuple[bytes, ...]:
    return (desired,) if old == expected else ()


class _Words(_Placed):
    _scalar: Scalar

    def _cover_model(self, memory: View, offset: int, scalar: Scalar, length: int) -> None:
        self._put_at(memory, offset, length * scalar.size, scalar.size)
        self._scalar, self._length, self._readonly = scalar, length, memory.readonly
        self._shape = memory.shape

    def _word(self, index: int, kind: int, verb: str, order: Order, **rest: Any) -> Access:
        size, code = self._scalar.size, self._scalar.code
        flags = ORDERS[Order(order).name.lower()]
        return self._access(kind, index * size, size, flags, verb=verb, code=code, **rest)

    def _on_word(self, index: int, scalar: Scalar, operation: str, *arguments: Any) -> Any:
        code, perform = self._scalar.code, self._block.perform
        if operation.startswith("notify"):
            word = self._word(index, LOAD, "", SEQ_CST)
            if (run := self._block.follower()) is not None:
                _sleep.wake(run, word, everybody=operation == "notify_all")
            return None
        *operands, order = arguments
        if operation == "load":
            return struct.unpack(code, perform(self._word(index, LOAD, operation, order)))[0]
        operand = struct.pack(code, operands[-1])
        if operation == "store":
            perform(self._word(index, STORE, operation, order, data=operand))
            return None
        if operation == "compare_exchange":
            seen = ffi.buffer(operands[0])
            expected = bytes(seen)
            change = Change(swapped, (expected, operand), loading(ORDERS[order.name.lower()]))
            seen[:] = perform(self._word(index, UPDATE, operation, order, change=change))
            return bytes(seen) == expected
        change = Change(updated, (scalar.name, operation, operand))
        old = perform(self._word(index, UPDATE, operation, order, change=change))
        return struct.unpack(code, old)[0]

    def _await(self, index: int, old: Any, timeout: float | None, order: Order) -> Any:
        self._scalar.waitable()
        code = self._scalar.code
        bits = struct.pack(code, self._scalar.operand(old, "wait"))
        word = self._word(index, LOAD, "wait", checked_order(order, "wait"))
        deadline = Deadline(timeout)
        while (seen := self._block.perform(word)) == bits:
            run = self._block.follower()
            if run is None or deadline.seconds < math.inf:
                self._not_yet(deadline, deadline.error(f"the value did not change from {old}"))
            _sleep.sleep(run, word, bits)
        return struct.unpack(code, seen)[0]


class _Array(_Words):
    _axes: Any
    _update: Any
    _updates: Any

    def _update_at(self, indices: Any, operation: str, values: Any, order: Order) -> None:
        name = f"{operation.removeprefix('fetch_')}_at"
        self._access(LOAD, 0, 0, RELAXED)  # raises if closed
        shape, indices = self._axes(indices)
        with self._updates(operation, order, 0) as updates:
            *indices, values = (_read(each) for each in (*indices, values))
            updates.take(shape, indices, values)
            is_followed = self._block.follower() is not None
            if is_followed and updates.count > _MOST_UPDATES:
                refuse(
                    f"{name} may make its {updates.count} updates in any order, and those are too "
                    f"many to try; in the scenario, give it {_MOST_UPDATES} at most"
                )
            pairs = updates.listed()
        if is_followed and len(orders := list(dict.fromkeys(itertools.permutations(pairs)))) > 1:
            pairs = orders[choosers[0](len(orders), f"the order of {name}")]
        for index, value in pairs:
            self._update(index, operation, value, order)


def _read(operand: Any) -> Any:
    """What an operand of a bulk call holds now."""
    if isinstance(operand, View):
        code: Any = operand.format
        return memoryview(operand.tobytes()).cast(code, operand.shape) if operand.nbytes else []
    return operand._detached() if isinstance(operand, Buffer) else operand


class _Layout(_Placed):
    """A Signal or an MBarrier. Its first word is its tag; its C calls run on a private copy."""

    _prefix: str  # of its C functions
    _nbytes: int
    _state: int  # how many bytes after the tag change
    _problem: Callable[[int], Exception]

    @classmethod
    def _private(cls, image: bytes) -> tuple[Any, Any]:
        """A C handle on a copy of the layout's first bytes, and that copy."""
        memory = ffi.new("uint64_t[]", cls._nbytes // _WORD)
        handle = ffi.new(f"pyfence_{cls._prefix} *")
        create = getattr(lib, f"pyfence_{cls._prefix}_create")
        create(handle, memory, ffi.sizeof(memory), 1)  # a flag or a count; either will do
        ffi.buffer(memory)[_WORD : _WORD + len(image)] = image
        return handle, memory

    def _tag(self) -> bytes:
        return bytes(ffi.buffer(self._private(b"")[1], _WORD))

    def _publish(self, state: bytes) -> None:
        for offset, data, order in ((_WORD, state, RELAXED), (0, self._tag(), RELEASE)):
            self._block.perform(
                self._access(STORE, offset, len(data), order, data=data, verb="create")
            )

    def _find(self, timeout: float | None) -> None:
        deadline = Deadline(timeout)
        tag = self._block.perform(self._access(LOAD, 0, _WORD, ACQUIRE, verb="attach"))
        if tag != self._tag():
            self._not_yet(deadline, self._problem(lib.PYFENCE_FOREIGN))

    def _wait(self, deadline: Deadline, function: Callable[..., int], *arguments: Any) -> int:
        status: int = self._look(function, *arguments, 0)
        if status == lib.PYFENCE_TIMEOUT:
            self._not_yet(deadline, deadline.error(f"the {type(self).__name__} was not ready"))
        return status

    def _look(self, function: Callable[..., Any], *arguments: Any) -> Any:
        """A call that changes nothing: an acquire load, of which C then makes what it will."""
        verb = "wait" if "wait" in function.__name__ else "load"
        code = "Q" * (self._state == _WORD)
        look = self._access(LOAD, _WORD, self._state, ACQUIRE, verb=verb, code=code)
        handle, _memory = self._private(self._block.perform(look))
        return function(handle, *arguments)


class _Signal(_Layout):
    _prefix, _nbytes, _state = "signal", Signal.nbytes(), _WORD

    def _call(self, function: Callable[..., Any], *arguments: Any) -> Any:
        if function is not lib.pyfence_signal_update:
            return self._look(function, *arguments)
        value, op = struct.pack("Q", arguments[0]), arguments[1]
        if op == lib.PYFENCE_SIGNAL_SET:
            update = self._access(STORE, _WORD, _WORD, RELEASE, data=value, verb="set")
        else:
            change = Change(updated, ("u64", "fetch_add", value))
            update = self._access(UPDATE, _WORD, _WORD, RELEASE, change=change, verb="add")
        self._block.perform(update._replace(code="Q"))
        return lib.PYFENCE_OK

    def _put(self, dest: Any, src: Any, value: int, op: str) -> None:
        update = checked_update(value, op)
        if not isinstance(dest, Buffer):
            refuse(
                f"dest is {type(dest).__name__}, which cannot be followed; pass a view of a "
                "model.Memory, such as `buf[a:b]`, or with like='mmap' `buf.cast('B')[a:b]`"
            )
        dest = as_view(dest)
        source = src = as_view(src) if isinstance(src, Buffer) else view_of(src, "src")
        if dest.readonly:
            raise TypeError("dest is read-only; pass a writable buffer")
        if not (dest.contiguous and source.contiguous):
            raise ValueError("dest or src is not contiguous; use a slice without a step")
        if dest.nbytes != source.nbytes:
            raise ValueError(
                f"dest has {dest.nbytes} bytes and src has {source.nbytes}; slice them to one size"
            )
        if isinstance(src, View) and _overlap(dest, src._block, src._offsets.start, src.nbytes):
            raise ValueError("dest and src overlap; copy src first, or use separate memory")
        if _overlap(dest, self._block, self._start, Signal.nbytes()):
            raise ValueError("the signal lies inside dest; place it outside")
        self._access(LOAD, 0, 0, RELAXED)  # raises if closed, before anything is written
        dest.cast("B")._write(source.tobytes())
        self._call(lib.pyfence_signal_update, *update)


def _overlap(view: View, block: Block, start: int, nbytes: int) -> bool:
    first = view._offsets.start
    return view._block is block and max(first, start) < min(first + view.nbytes, start + nbytes)


def _moved(old: bytes, function: Callable[..., int], *arguments: Any) -> tuple[bytes, ...]:
    handle, memory = _MBarrier._private(old)
    if function(handle, *arguments) != lib.PYFENCE_OK:
        return ()
    return (bytes(ffi.buffer(memory)[_WORD : _WORD + len(old)]),)


class _MBarrier(_Layout):
    _prefix, _nbytes, _state = "mbarrier", MBarrier.nbytes(), _WORD + 4

    def _call(self, function: Callable[..., Any], *arguments: Any) -> Any:
        if function is lib.pyfence_mbarrier_wait:
            return self._look(function, *arguments)
        plain = (each if isinstance(each, int) else ffi.NULL for each in arguments)
        verb = function.__name__.removeprefix("pyfence_mbarrier_")
        order = RELAXED if verb == "inval" else RELEASE
        change = Change(_moved, (function, *plain))
        old = self._block.perform(
            self._access(UPDATE, _WORD, self._state, order, change=change, verb=verb)
        )
        handle, _memory = self._private(old)
        return function(handle, *arguments)


@functools.cache
def _subclass(mixin: type, real: type) -> type:
    return type(real.__name__, (mixin, real), {"__module__": real.__module__})


def open_on(memory: View, cls: type, verb: str, offset: int, keywords: dict[str, Any]) -> Any:
    """What `cls.verb(memory, offset, **keywords)` returns."""
    offset = count_of(offset, "offset")
    kinds = {Atomic: _Words, AtomicArray: _Array, Signal: _Signal, MBarrier: _MBarrier}
    mixin = next((kinds[base] for base in cls.__mro__ if base in kinds), None)
    if mixin is None:
        refuse(
            f"a {cls.__name__} cannot be put on a model.Memory. It orders as a Signal does, so in "
            "the scenario let `signal.add(1)` stand for a put and `signal.wait_until('>=', n)` "
            "for the n-th get"
        )
    made = _subclass(mixin, cls)
    self: Any = Handle.__new__(made)
    if issubclass(cls, Atomic):
        self._cover_model(memory, offset, cls._type, 1)
        self._c_load = self._c_store = self._c_word = None  # so that every call comes to _on_word()
        self._c_updates = {}
    elif issubclass(cls, AtomicArray):
        self._cover_model(memory, 0, scalar_of(memory.format), len(memory._offsets))
    else:
        if memory.readonly:
            raise TypeError("the buffer is read-only; pass a writable buffer")
        self._put_at(memory, offset, self.nbytes(), _WORD)
        if verb == "attach":
            self._find(keywords.get("timeout", 0))
        else:
            handle, image = self._private(b"")
            if "count" in keywords:
                lib.pyfence_mbarrier_create(handle, image, ffi.sizeof(image), keywords["count"])
            self._publish(bytes(ffi.buffer(image)[_WORD : _WORD + self._state]))
    return self
