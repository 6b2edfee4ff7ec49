"""One call of the scenario, and of one of its threads, which is told what each read gives.

Threads never run side by side. A thread is replayed alone along a known path of its tree, and
whatever it does beyond that path is added to the tree.
"""

import collections
import contextlib
import gc
import inspect
import re
import sys
import threading
import traceback
from collections.abc import Callable, Hashable, Iterable, Iterator
from types import FrameType, TracebackType
from typing import Any, NamedTuple, NoReturn, Protocol

from pyfence._core import hook

from . import _aliases, _watch
from ._deadlines import Expiry, Raise, gives_up, gives_up_after_delay, is_in_a_while
from ._errors import Unsupported
from ._ops import LOAD, MAX_THREADS, STORE, Access
from ._sharing import Shared
from ._source import (
    Site,
    Stack,
    entry_frame,
    is_user_file,
    shown,
    shown_top,
    site_above,
    site_of,
    stack_above,
)
from ._state import Inert
from ._syntax import Frame
from ._tree import Choice, End, Node, Raised, Redundant, Returned, TooLong, Waiting
from ._turns import Detour, Log, Plan, Reads, Turn, accesses, step_of, turn_at, widened, written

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
NO_ACCESS = Access(LOAD, 0, 0, 0)
_UNWATCHED = 100  # a sample of more accesses is worth running without a trace function
# A clock that one line reads so often, with no access between, starts to run. Other loops than
# `while` nearly always end without that.
_WHILE_READINGS, _OTHER_READINGS = 4, 10_000

# Gives a block's newest contents.
Contents = Callable[[int], bytearray]


class Stop(BaseException):
    """Unwinds a thread that has been followed far enough."""


class Owner(Protocol):
    """What a run needs of the program that it belongs to."""

    max_steps: int
    names: list[str]
    shared: list[Shared]
    leaps: dict[Site, list[float]]  # the seconds that are worth letting pass before a clock is read
    fruitless: set[tuple[Access, bytes]]  # the reads that keep some loop with a deadline going
    tick: Callable[[], None]

    def attach(self, thread: int, node: Node) -> Node: ...
    def detach(self, result: Any) -> Any: ...
    def late_block(self, key: Hashable, size: int, name: str | None) -> int: ...
    def preset(self, block: int, data: bytes) -> None: ...


class Question(NamedTuple):
    """A thread seems to go round a loop. What the tree gets in place of `node` is left open."""

    node: Node
    turn: Turn
    is_proved: bool  # that only a deadline, or another thread, can end the loop


class Trial:
    """A run that adds nothing to the tree. It ends where it leaves its script."""

    def __init__(self, leap: tuple[int, float] = (-1, 0.0)) -> None:
        self.leap = leap  # before which look at a clock time passes, and how much
        self.readings: list[tuple[int, Site]] = []  # each look, and the position in the log
        self.stores: list[tuple[int, Access]] = []  # accesses that had other data than the script's
        self.reached: Node | None = None
        self.detour: Detour | None = None  # the last that it began

    def turned(self, detour: Detour, base: FrameType | None) -> None:
        """Called before each access of a detour."""

    def seeks_proof(self, detour: Detour) -> bool:
        return False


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
        if run is not self.run:
            if _local.paused is not None:  # a finalizer
                return None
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


class Run:
    def __init__(self, program: Owner) -> None:
        self.program = program
        self.blocks: list[Block] = []
        self.threads: tuple[Callable[[], Any], ...] = ()
        self.at_end: Callable[[tuple[Any, ...]], Any] | None = None
        self.active = False
        self.refusal: str | None = None
        self.thread: int | None = None  # None while the scenario itself, or at_end, runs
        self.stopped = False
        self.question: Question | None = None
        self._base: FrameType | None = None
        self._entry: FrameType | None = None  # the call into pyfence that made the last access
        self._contents: Contents | None = None
        self._images: dict[int, bytearray] = {}
        self._changed: Callable[[], str | None] = lambda: None
        self._watch: _watch.Watch | None = None
        self._stops = 0
        self._interruption: Exception | None = None
        self._begin([], None)

    def _begin(self, script: Log, trial: Trial | None) -> None:
        self.script, self._trial = script, trial
        self.log: Log = []
        self.stored: dict[tuple[int, int, int], bytes] = {}  # its last store to each slice
        self.timed_out = False  # whether it ended by merely raising when its time was up
        self.readings = 0  # of a clock
        self._fences: list[tuple[str, Stack]] = []
        self._detour: Detour | None = None
        self._accesses = self._epoch = 0
        self._latest = NO_ACCESS, b""
        self._elapsed = 0.0
        self._leapt: set[Site] = set()  # outside a wait, time passes once at each line
        self._delays = collections.Counter[tuple[int, Site]]()
        self._clocked: set[Frame] = set()  # the calls that have led to a clock
        self._delay: Stack = ()  # where a clock was last made to run
        self._expiry: Expiry | None = None
        self._judged: BaseException | None = None
        self._timeout: tuple[BaseException, int, Reads] | None = None
        # How long the script is up to its last access, and to the last that changed anything.
        self._known = self.last_write = len(script)
        while self._known and script[self._known - 1][0].end is not None:
            self._known -= 1
        while self.last_write:
            node, value = script[self.last_write - 1]
            if written(node.access, value) is not None:
                break
            self.last_write -= 1

    # The scenario.

    def __enter__(self) -> "Run":
        _local.run, self.active = self, True
        return self

    def __exit__(self, kind: object, error: BaseException | None, _: object) -> None:
        was_paused = _local.run is not self
        _local.run, _local.paused, self.active = None, None, False
        if was_paused:  # a signal has cut _resume() short, and the collector has swallowed that
            raise KeyboardInterrupt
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
        script: Log,
        contents: Contents | None,
        every_line: bool = False,
        trial: Trial | None = None,
    ) -> End | None:
        """Replay `script`, and go on for as long as `contents` can answer the thread's reads.

        Returns how the thread ended, unless it was stopped.
        """
        function = self.threads[thread]
        self.thread, self._contents = thread, contents
        self._begin(script, trial)
        self.accept_changes()
        self._base = sys._getframe()
        end: End | None = None
        outer = sys.gettrace()
        try:
            try:
                self._watch = _watch.Watch(self, every_line)
                sys.settrace(self._watch)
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
        self.thread = self._base = self._entry = self._watch = None
        return None if self.stopped else end

    def _settle(self, result: Any) -> Any:
        if inspect.isgenerator(result) or inspect.iscoroutine(result):
            result.close()
            self.refuse("a thread must be a plain function, not a generator or a coroutine")
        return self.program.detach(result)

    def _ending(self, error: BaseException) -> End:
        """A timeout that nothing handles is a failure only if the wait could never have ended."""
        if isinstance(error, SystemExit) and error.code in (None, 0):
            return Returned(None)
        if self._timeout is not None and self._timeout[0] is error:
            _, position, reads = self._timeout
            later = accesses(self.log[position:])
            if not any(
                each.kind != LOAD and each.overlaps(read) for each, _ in later for read, _ in reads
            ):
                self.timed_out = True
                return Waiting(reads) if reads else Redundant()
        return Raised(error)

    def perform(self, access: Access) -> bytes:
        if self.stopped:
            self._stop()
        if self._detour is not None and (unseen := self._go_round(access)) is not None:
            return unseen
        position = len(self.log)
        value: bytes | None = None
        if position < len(self.script):
            node, value = self.script[position]
            if self._trial is not None:
                self._compare(node, access, self._trial)
            elif node.access != access or len(node.fences) != len(self._fences):
                self.refuse(NOT_REPEATABLE)
            self._fences.clear()
        else:
            node = self._extend(access)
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
        if position >= len(self.script) and written(access, value) is not None:
            self.last_write = position + 1
            self._epoch += 1
        self._accesses += 1
        self._latest = access, value
        self._record(node, value)
        return value

    def _record(self, node: Node, value: bytes) -> None:
        """Log an access or a choice, and begin the detour that the script has after it."""
        self.log.append((node, value))
        if len(self.log) < len(self.script) and self.script[len(self.log)][0].end is not None:
            option = _option(*self.script[len(self.log)])
            if isinstance(option, float):  # that is for the next look at a clock
                return
            self.log.append(self.script[len(self.log)])
            if not isinstance(option, Plan):
                self._halt(option)
            self._detour = Detour(option)
            self._epoch += 1
            if self._trial is not None:
                self._trial.detour = self._detour
                if option.is_sample and option.length > _UNWATCHED:  # this has been seen before
                    sys.settrace(None)

    def _extend(self, access: Access) -> Node:
        """The node for an access beyond the script."""
        self.check_sharing()
        node = self._node(access)
        node.same_call = entry_frame() is self._entry
        if self._trial is None:
            if len(self.log) >= self.program.max_steps or self._polls(access):
                self._halt(TooLong())
            if (turn := turn_at(self.log, self.last_write, node)) is not None:
                self.question = Question(node, turn, is_proved=False)
                self._stop()
        self._fences.clear()
        return self._attach(node)

    def _polls(self, access: Access) -> bool:
        """Whether it keeps reading one place, in a loop whose turns cannot be merged."""
        reads, most = self.log[self.last_write :], most_polls(self.program.max_steps)
        return len(reads) >= most and sum(node.access == access for node, _ in reads) >= most

    def _compare(self, node: Node, access: Access, trial: Trial) -> None:
        """End a trial that does not do what `node` did."""
        site = site_above(self._base)
        same = node.end is None and node.access.order == access.order
        same = same and step_of(site, access) == step_of(site_of(node.stack), node.access)
        # Before an access that ends a detour stand all the fences of the loop.
        landed = bool(self.log) and isinstance(_option(*self.log[-1]), Plan)
        if not same or not (landed or _names(node.fences) == _names(self._fences)):
            self._attach(self._node(access))
        if node.access != access:
            trial.stores.append((len(self.log), access))

    def fence(self, name: str) -> None:
        if self.thread is not None and not self.stopped:
            if self._detour is None or name not in _names(self._fences):
                known = len(self.log) < self._known
                self._fences.append((name, () if known else stack_above(self._base)))

    def _node(self, access: Access, end: End | None = None) -> Node:
        parent, via = self.log[-1] if self.log else (None, b"")
        if isinstance(end, Choice):
            return Node(parent, via, (), parent.stack if parent else (), access, end)
        return Node(parent, via, tuple(self._fences), stack_above(self._base), access, end)

    def _attach(self, node: Node) -> Node:
        assert self.thread is not None
        if self._trial is not None:
            self._trial.reached = node
            self._stop()
        return self.program.attach(self.thread, node)

    def _end(self, end: End) -> None:
        if self._trial is not None:
            self._trial.reached = self._node(NO_ACCESS, end)
        elif len(self.log) < len(self.script):
            self.refuse(NOT_REPEATABLE)
        else:
            self._attach(self._node(NO_ACCESS, end))

    def _halt(self, end: End) -> NoReturn:
        if not self.stopped:
            self._end(end)
        self._stop()

    def _stop(self) -> NoReturn:
        self.stopped = True
        self._stops += 1
        if self._stops > 100:
            _watch.evict(self._base, Stop)
        raise Stop

    def tick(self) -> None:
        """Let the check show progress, or give up, while the thread computes."""
        try:
            self.program.tick()
        except Exception as error:  # it must not pass through the thread's own handlers
            self._interruption = error
            self._stop()

    def discard(self) -> NoReturn:
        self._halt(Redundant())

    # Loops.

    def wait(self, reads: int) -> NoReturn:
        """The thread is back where it was `reads` accesses ago, and has changed nothing."""
        self._halt(Waiting(accesses(self.log)[-reads:]))

    def progress(self) -> int:
        return self._accesses

    def moment(self) -> _watch.Moment | None:
        """Where the thread is, if it is worth finding out whether it comes back here."""
        detour, trial = self._detour, self._trial
        if trial is not None:
            if detour is None or not trial.seeks_proof(detour):
                return None
        elif detour is not None or len(self.log) < self.last_write:
            return None
        beats = detour and dict(detour.own)
        return _watch.Moment(self._epoch, self._accesses, self.readings, beats)

    def came_round(self, since: _watch.Moment) -> None:
        if len(self.log) < len(self.script):
            return
        reads = self._accesses - since.accesses
        if self._trial is not None:
            self._halt(Waiting(()))  # without reads, unlike a call that blocks
        if since.readings == self.readings:
            self.wait(reads)
        first = [node for node, _ in self.log if node.end is None][-reads]
        turn = Turn(self.log, step_of(site_of(first.stack), first.access), with_writes=False)
        if turn.start is None:  # it read two values at one line, so it has gained something
            return
        node = self._node(NO_ACCESS, Waiting(accesses(self.log)[-reads:]))
        self.question = Question(node, widened(self.log, turn), is_proved=True)
        self._stop()

    def _go_round(self, access: Access) -> bytes | None:
        """What an access reads if it is part of the detour."""
        detour = self._detour
        assert detour is not None
        if self._trial is not None:
            self._trial.turned(detour, self._base)
        value = detour.answer(site_above(self._base), access)
        if value is None:
            self._expiry, self._detour = self._end_of(detour), None
            if sys.gettrace() is None:
                sys.settrace(self._watch)
            self._epoch += 1
        else:
            self._accesses += 1
            self._latest = access, value
        return value

    def _end_of(self, detour: Detour) -> Expiry:
        assert detour.plan.turn.start is not None
        return Expiry(len(self.log), detour.plan.turn.start.stack, detour.reads(), detour.timed)

    # Time.

    def sleep(self) -> None:
        if (detour := self._detour) is not None and not detour.slept:
            detour.slept, detour.timed = True, detour.timed or stack_above(self._base)

    def read_clock(self) -> float:
        """The seconds that have passed for this thread. None do, unless a deadline is tried."""
        if self.thread is None or self.stopped:
            return self._elapsed
        stack, detour, trial = stack_above(self._base), self._detour, self._trial
        site, leap = site_of(stack), 0.0
        self._clocked.update(stack)
        if detour is not None:
            detour.readings.append(detour.made)
            detour.timed = detour.timed or stack
            leap = detour.plan.leap if detour.made >= detour.plan.calm else 0.0
        elif site in self.program.leaps and site not in self._leapt:
            leap = self._choose((0.0, *self.program.leaps[site]))
            self._leapt.update([site] if leap else ())
        elif trial is not None:
            leap = trial.leap[1] if trial.leap[0] == len(trial.readings) else 0.0
            trial.readings.append((len(self.log), site))
        self.readings += 1
        self._delays[self._accesses, site] += 1
        if leap and detour is None:
            self._expiry = Expiry(len(self.log), stack, ())
        elif self._expiry and not self._expiry.reads and self._expiry.timed is None:
            self._expiry = self._expiry._replace(stack=stack)  # this reading sees the leap too
        still = _WHILE_READINGS if is_in_a_while(stack) else _OTHER_READINGS
        if (beyond := self._delays[self._accesses, site] - still) > 0:
            leap += 1e-4 * 2 ** min(beyond, 30)
            self._delay = stack
        if leap:
            self._elapsed += leap
            self._epoch += 1
        return self._elapsed

    def _choose(self, leaps: tuple[float, ...]) -> float:
        if len(self.log) >= len(self.script):
            self.check_sharing()
            self._halt(Choice(tuple(bytes([i]) for i in range(len(leaps))), leaps))
        node, value = self.script[len(self.log)]
        if not isinstance(leap := _option(node, value), float):
            self._halt(Redundant())  # a trial ends, and any other run is refused
        self._record(node, value)
        return leap

    def expire(self) -> None:
        """A timed wait, whose last read did not satisfy it, is about to return."""
        self.sleep()
        self._expiry = Expiry(len(self.log), stack_above(self._base), (self._latest,))

    def time_out(self, error: BaseException) -> NoReturn:
        """End a timed wait whose last read did not satisfy it."""
        self.sleep()
        self._judged, self._timeout = error, (error, len(self.log), (self._latest,))
        raise error

    def raised(self, error: BaseException, trace: TracebackType | None) -> None:
        """Called in each of the user's frames that an exception passes."""
        self.notice(error, trace)
        expiry = self._expiry if self._detour is None else self._end_of(self._detour)
        if (expiry is None and not self._delay) or error is self._judged:
            return
        self._judged = error
        accessed = [node.stack for node, _ in self.log if node.end is None]
        raised = Raise(error, stack_above(self._base), accessed, self._clocked)
        since = accesses(self.log[expiry.position :]) if expiry else ()
        if expiry and gives_up(expiry, since, tuple(self.program.fruitless), raised):
            self._timeout = error, expiry.position, expiry.reads
        elif gives_up_after_delay(self._delay, raised):
            self._timeout = error, len(self.log), ()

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

    def entered(self, frame: FrameType) -> bool:
        """Called as one of the user's functions begins. Says whether it is the thread's."""
        if _local.run is not self:  # a finalizer
            return False
        if _aliases.is_new(frame.f_code):
            self.check_sharing()
            if _aliases.enter(frame):
                self.accept_changes()
        return True

    def accept_changes(self) -> None:
        assert self.thread is not None
        self._changed = self.program.shared[self.thread].watch(self.threads[self.thread])

    def check_sharing(self) -> None:
        if (name := self._changed()) is not None:
            assert self.thread is not None
            self.refuse(
                f"{self.program.names[self.thread]} has changed `{name}`, a Python object that "
                "another thread can reach, and only model.Memory can be followed; keep shared "
                "state in a Memory, give each thread objects of its own, and return results"
            )


def most_polls(max_steps: int) -> int:
    """How many turns of one loop are followed one by one."""
    return max(max_steps // 10, 10)


def _option(node: Node, value: bytes) -> Any:
    return node.end.options[value[0]] if isinstance(node.end, Choice) else None


def _names(fences: Iterable[tuple[str, Stack]]) -> list[str]:
    return [name for name, _ in fences]


class _Local(threading.local):
    run: Run | None = None
    paused: Run | None = None  # while the garbage collector runs


_local = _Local()


def current() -> Run | None:
    """The run in progress on the calling thread."""
    return _local.run


class _Dispatcher:
    """What the rest of pyfence calls while any thread of the process runs a check."""

    lock = threading.Lock()
    users = 0
    undo = contextlib.ExitStack()

    def fence(self, name: str) -> None:
        if _local.run is not None and name != "cpu_relax":
            _local.run.fence(name)

    def touch(self, thing: object) -> None:
        if _local.run is not None:
            kind = type(thing).__name__
            _local.run.refuse(
                f"this {kind} is on real memory, which the checker cannot follow; make it inside "
                "the scenario, or on a model.Memory, as in `pf.AtomicU64.from_buffer(buf, offset)` "
                "or `pf.Signal.create(buf, offset)`"
            )


def _pause(phase: str, _: object) -> None:
    """Neither the finalizers nor the other callbacks of the collector are part of a run."""
    if phase == "start":
        _local.run, _local.paused = None, _local.run


def _resume(phase: str, _: object) -> None:
    if phase == "stop" and _local.paused is not None:
        _local.run, _local.paused = _local.paused, None


@contextlib.contextmanager
def hooked() -> Iterator[None]:
    if _local.run is not None:
        _local.run.refuse("a check cannot run inside another; call it outside the scenario")
    with _Dispatcher.lock:
        _Dispatcher.users += 1
        if _Dispatcher.users == 1:
            undo, report = _Dispatcher.undo, sys.unraisablehook
            hook.install(_Dispatcher())
            undo.callback(hook.install, None)
            gc.callbacks[:] = [_pause, *gc.callbacks, _resume]
            undo.callback(gc.callbacks.remove, _resume)
            undo.callback(gc.callbacks.remove, _pause)
            sys.unraisablehook = lambda lost: None if lost.exc_type is Stop else report(lost)
            undo.callback(setattr, sys, "unraisablehook", report)
    try:
        yield
    finally:
        with _Dispatcher.lock:
            _Dispatcher.users -= 1
            if not _Dispatcher.users:
                _Dispatcher.undo.close()
