"""One call of the scenario, and of one of its threads, which is told what each read gives.

Threads never run side by side. A thread is replayed alone along a known path of its tree, and
whatever it does beyond that path is added to the tree.
"""

import contextlib
import functools
import gc
import inspect
import re
import sys
import threading
import traceback
from collections.abc import Callable, Hashable, Iterator
from types import FrameType, TracebackType
from typing import TYPE_CHECKING, Any, NoReturn

from pyfence import _hook

from . import _aliases, _watch
from ._errors import Unsupported
from ._ops import LOAD, MAX_THREADS, STORE, Access
from ._source import Stack, entry_frame, is_user_file, shown, shown_top, stack_above
from ._state import Inert
from ._tree import End, Node, Raised, Redundant, Returned, TooLong, Waiting

if TYPE_CHECKING:
    from ._program import Program

NO_BUFFER = (
    "modelled memory has no raw buffer for this function, since its accesses could not be "
    "followed; give it `bytes(buf[a:b])`, or write `buf[a:b] = struct.pack(...)` or other bytes; "
    "both work on real memory too"
)
NOT_REPEATABLE = (
    "the code did something else when it was run again and read the same values; make all state "
    "inside the scenario, seed any random numbers there, and do not store or branch on the date"
)
_WANTED_A_BUFFER = re.compile(
    r"(bytes-like|buffer|read-write|can't concat).*\bMemory\b"
    r"|\bMemory\b.*buffer|buffer API required|(ndarray|ctypes|mmap) Memory"
)
_NO_ACCESS = Access(LOAD, 0, 0, 0)

# Gives a block's newest contents.
Contents = Callable[[int], bytearray]


class Stop(BaseException):
    """Unwinds a thread that has been followed far enough."""


class Block(Inert):
    """The storage behind a Memory and all its views."""

    __slots__ = ("data", "index", "name", "run")

    def __init__(self, data: bytearray, name: str | None, key: Hashable = None) -> None:
        """A thread can make one only with a `key`, by which other runs know it."""
        self.data, self.name = data, name
        self.run = current()
        self.index = 0 if self.run is None else self.run.adopt(self, key)

    def follower(self) -> "Run | None":
        """The run that an access belongs to, or None if this is no more than storage."""
        run = current()
        if run is not self.run and _local.paused is None:
            if isinstance(sys.exc_info()[1], GeneratorExit):  # a leftover is being collected
                raise GeneratorExit
            if run is not None:
                run.refuse("this Memory was not made by this call of the scenario; make it there")
            if self.run is not None and self.run.active:
                self.run.refuse(
                    "a thread that the scenario did not return touched the Memory; return each "
                    "thread's function from the scenario instead of starting it"
                )
        return run if run is not None and run.thread is not None else None

    def perform(self, access: Access) -> bytes:
        """Make an access, and return what it read."""
        run = self.follower()
        if run is not None:
            return run.perform(access)
        return b"" if access.block < 0 else _apply(access, self.data)


def _apply(access: Access, data: bytearray, value: bytes | None = None) -> bytes:
    if access.kind == STORE:
        data[access.start : access.end] = access.data
        return b""
    if value is None:
        value = bytes(data[access.start : access.end])
    if access.change is not None and (written := access.change(value)):
        data[access.start : access.end] = written[0]
    return value


def _writes(access: Access, value: bytes) -> bool:
    """Whether another thread could tell that the access was made."""
    if access.change is None:
        return access.kind == STORE
    return any(new != value for new in access.change(value))


class Run:
    def __init__(self, program: "Program") -> None:
        self.program = program
        self.blocks: list[Block] = []
        self.threads: tuple[Callable[[], Any], ...] = ()
        self.at_end: Callable[[tuple[Any, ...]], Any] | None = None
        self.active = False
        self.refusal: str | None = None
        self.thread: int | None = None  # None while the scenario itself, or at_end, runs
        self.stopped = False
        self.script: list[tuple[Node, bytes]] = []
        self.log: list[tuple[Node, bytes]] = []
        self.last_write = 0  # accesses up to and including the last one that changed anything
        self.stored: dict[tuple[int, int, int], bytes] = {}  # its last store to each slice
        self._base: FrameType | None = None
        self._entry: FrameType | None = None  # the call into pyfence that made the last access
        self._fences: list[tuple[str, Stack]] = []
        self._contents: Contents | None = None
        self._images: dict[int, bytearray] = {}
        self._changed: Callable[[], str | None] = lambda: None
        self._timeout: tuple[BaseException | None, int] | None = None
        self._stops = 0
        self._interruption: Exception | None = None

    # The scenario.

    def __enter__(self) -> "Run":
        _local.run, self.active = self, True
        return self

    def __exit__(self, kind: object, error: BaseException | None, _: object) -> None:
        _local.run, self.active = None, False
        if error is not None:
            self.notice(error)
        if self.refusal is not None and not isinstance(error, KeyboardInterrupt):
            raise Unsupported(self.refusal) from None

    def set_up(self, scenario: Callable[[], Any]) -> None:
        made = scenario()
        threads: Any = (
            tuple(made) if isinstance(made, tuple | list) or inspect.isgenerator(made) else ()
        )
        if not threads or not all(map(callable, threads)):
            raise TypeError(
                f"the scenario returned {made!r}; it must return a tuple or list with a function "
                "for each thread, as in `return writer, reader`"
            )
        if len(threads) > MAX_THREADS:
            raise ValueError(f"the scenario has {len(threads)} threads; the limit is {MAX_THREADS}")
        self.threads = threads

    def adopt(self, block: Block, key: Hashable) -> int:
        if self.threads and key is None:
            self.refuse("a Memory must be made by the scenario, before its threads start")
        self.blocks.append(block)
        if self.threads:
            return self.program.late_block(key, len(block.data), block.name)
        return len(self.blocks) - 1

    # One thread.

    def follow(
        self,
        thread: int,
        script: list[tuple[Node, bytes]],
        contents: Contents | None,
        every_line: bool = False,
    ) -> End | None:
        """Replay `script`, and go on for as long as `contents` can answer the thread's reads.

        Returns how the thread ended, unless it was stopped.
        """
        function = self.threads[thread]
        self.thread, self.script, self._contents = thread, script, contents
        self.log, self._fences, self.stored, self._timeout = [], [], {}, None
        self.last_write = next(
            (
                i
                for i in range(len(script), 0, -1)
                if _writes(script[i - 1][0].access, script[i - 1][1])
            ),
            0,
        )
        self._changed = self.program.shared[thread].watch(function)
        self._base = sys._getframe()
        end: End | None = None
        outer = sys.gettrace()
        try:
            try:
                sys.settrace(_watch.Watch(self, every_line))
                result = function()
            finally:
                sys.settrace(outer)
            end = Returned(self._settle(result))
        except KeyboardInterrupt:
            raise
        except Stop:
            pass
        except BaseException as error:
            self.notice(error)
            end = self._ending(error)
        with contextlib.suppress(Stop):
            if end is not None and not self.stopped:
                self.check_sharing()
                self._end(end)
        if self._interruption is not None:
            raise self._interruption
        self.thread = self._base = self._entry = None
        return None if self.stopped else end

    def _settle(self, result: Any) -> Any:
        if inspect.isgenerator(result) or inspect.iscoroutine(result):
            result.close()
            self.refuse("a thread must be a plain function, not a generator or a coroutine")
        return self.program.detach(result)

    def _ending(self, error: BaseException) -> End:
        """A timeout that nothing handles is a failure only if the wait could never have ended."""
        if self._timeout is not None and self._timeout[0] in (error, None):
            (node, value), *later = self.log[self._timeout[1] :]
            if not any(node.access.overlaps(each.access) for each, _ in later):
                return Waiting(((node.access, value),))
        return Raised(error)

    def perform(self, access: Access) -> bytes:
        if self.stopped:
            self._stop()
        position = len(self.log)
        value: bytes | None = None
        if position < len(self.script):
            node, value = self.script[position]
            if node.access != access or len(node.fences) != len(self._fences):
                self.refuse(NOT_REPEATABLE)
            self._fences.clear()
        else:
            self.check_sharing()
            if position >= self.program.max_steps or self._polls(access):
                self._end(TooLong())
                self._stop()
            node = self._grow(access, None)
            node.same_call = entry_frame() is self._entry
        if position + 1 >= len(self.script):
            self._entry = entry_frame()
            # Beyond the script it runs as if alone, reading the newest values: a true execution.
            if self._contents is not None:
                if access.block not in self._images:
                    self._images[access.block] = self._contents(access.block)
                value = _apply(access, self._images[access.block], value)
            elif access.kind == STORE:
                value = b""
        if value is None:
            self._stop()
        self.log.append((node, value))
        if position >= len(self.script) and _writes(access, value):
            self.last_write = position + 1
        return value

    def _polls(self, access: Access) -> bool:
        """Whether it keeps reading one place in a loop whose state never repeats."""
        reads, most = self.log[self.last_write :], max(self.program.max_steps // 10, 10)
        return len(reads) >= most and sum(node.access == access for node, _ in reads) >= most

    def fence(self, name: str) -> None:
        if self.thread is not None and not self.stopped:
            known = len(self.log) < len(self.script)
            self._fences.append((name, () if known else stack_above(self._base)))

    def _grow(self, access: Access, end: End | None) -> Node:
        assert self.thread is not None
        parent, via = self.log[-1] if self.log else (None, b"")
        node = Node(parent, via, tuple(self._fences), stack_above(self._base), access, end)
        self._fences.clear()
        return self.program.attach(self.thread, node)

    def _end(self, end: End) -> None:
        if len(self.log) < len(self.script):
            self.refuse(NOT_REPEATABLE)
        self._grow(_NO_ACCESS, end)

    def _stop(self) -> NoReturn:
        self.stopped = True
        self._stops += 1
        if self._stops > 100:
            _watch.evict(self._base, Stop)
        raise Stop

    def wait(self, reads: int) -> NoReturn:
        """The thread is back where it was `reads` accesses ago, and has changed nothing."""
        if not self.stopped:
            self._end(Waiting(tuple((node.access, value) for node, value in self.log[-reads:])))
        self._stop()

    @property
    def paused(self) -> bool:
        return _local.paused is self

    def tick(self) -> None:
        """Let the check show progress, or give up, while the thread computes."""
        try:
            self.program.tick()
        except Exception as error:  # it must not pass through the thread's own handlers
            self._interruption = error
            self._stop()

    def discard(self) -> NoReturn:
        if not self.stopped:
            self._end(Redundant())
        self._stop()

    def time_out(self, error: BaseException) -> NoReturn:
        """End a timed wait whose last read did not satisfy it."""
        self._timeout = error, len(self.log) - 1
        raise error

    def expire(self) -> None:
        """The same, for a wait that says so by its result."""
        self._timeout = None, len(self.log) - 1

    def enter(self, frame: FrameType) -> None:
        """The thread calls a function for the first time in this check."""
        assert self.thread is not None
        self.check_sharing()
        if _aliases.enter(frame):
            self._changed = self.program.shared[self.thread].watch(self.threads[self.thread])

    # What cannot be followed.

    def refuse(self, reason: str) -> NoReturn:
        """Give up, in a way that the code under test cannot catch and ignore."""
        if self.refusal is None and not self.stopped:
            stack = stack_above(self._base)
            self.refusal = f"{shown_top(stack)}: {reason}" if stack else reason
        self._stop()

    def notice(self, error: BaseException, trace: TracebackType | None = None) -> None:
        """Python says that a Memory is no buffer without asking it; so listen for that."""
        wanted = isinstance(error, TypeError) and _WANTED_A_BUFFER.search(str(error))
        if wanted and self.refusal is None and not isinstance(error, Unsupported):
            places = [
                shown(frame.f_code.co_filename, line)
                for frame, line in traceback.walk_tb(trace or error.__traceback__)
                if is_user_file(frame.f_code.co_filename)
            ]
            self.refusal = ": ".join([*places[-1:], NO_BUFFER])

    def check_sharing(self) -> None:
        if (name := self._changed()) is not None:
            assert self.thread is not None
            self.refuse(
                f"{self.program.names[self.thread]} has changed `{name}`, a Python object that "
                "another thread can reach, and only model.Memory can be followed; keep shared "
                "state in a Memory, give each thread objects of its own, and return results"
            )


class _Local(threading.local):
    run: Run | None = None
    paused: Run | None = None  # while garbage is collected: finalizers are no part of a thread


_local = _Local()


def current() -> Run | None:
    """The run in progress on the calling thread."""
    return _local.run


class _Dispatcher:
    """What the rest of pyfence calls while any thread of the process runs a check."""

    lock = threading.Lock()
    users = 0
    unraisable: Any = None  # the process's own hook

    def fence(self, name: str) -> None:
        if _local.run is not None and name != "cpu_relax":
            _local.run.fence(name)

    def touch(self, thing: object) -> None:
        if _local.run is not None:
            kind = type(thing).__name__
            _local.run.refuse(
                f"this {kind} is on real memory, which the checker cannot follow; build the "
                "protocol on a model.Memory, as in `pf.AtomicU64.from_buffer(buf, offset)` or "
                "`pf.Signal.create(buf, offset)`"
            )


def _collecting(phase: str, _: object) -> None:
    if phase == "start":
        _local.paused, _local.run = _local.run, None
    elif _local.paused is not None:
        _local.paused, _local.run = None, _local.paused


def _ignore_stops(outer: Callable[[Any], Any], unraisable: Any) -> None:
    """A `__del__` that runs as a stopped thread unwinds is stopped too."""
    if unraisable.exc_type is not Stop:
        outer(unraisable)


@contextlib.contextmanager
def hooked() -> Iterator[None]:
    if _local.run is not None:
        _local.run.refuse("a check cannot run inside another; call it outside the scenario")
    with _Dispatcher.lock:
        _Dispatcher.users += 1
        if _Dispatcher.users == 1:
            _hook.install(_Dispatcher())
            gc.callbacks.append(_collecting)
            _Dispatcher.unraisable = sys.unraisablehook
            sys.unraisablehook = functools.partial(_ignore_stops, sys.unraisablehook)
    try:
        yield
    finally:
        with _Dispatcher.lock:
            _Dispatcher.users -= 1
            if not _Dispatcher.users:
                _hook.install(None)
                gc.callbacks.remove(_collecting)
                sys.unraisablehook = _Dispatcher.unraisable
