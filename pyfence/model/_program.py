"""The scenario as the search sees it: a tree for each thread, grown on demand."""

import functools
from collections.abc import Callable, Hashable
from typing import Any, NoReturn

from ._errors import Unsupported
from ._layout import Layout
from ._leftovers import Leftovers
from ._ops import QUEUE_BYTES
from ._outside import Outside
from ._run import NOT_REPEATABLE, Contents, Run, Stop, Trial
from ._sharing import Shared, reach
from ._tree import Node, Raised, Regrown, Returned
from ._turns import Log
from ._twins import Twins
from ._view import Buffer
from ._waits import Waits

MAX_NODES = 20_000  # the trees are a cache: beyond this they are dropped, so memory stays flat
_CLOSE_RUNS = 4  # how many runs of each thread are checked for sharing at every line


def _name(function: Any) -> str:
    while isinstance(function, functools.partial):
        function = function.func
    name: str = getattr(function, "__name__", type(function).__name__)
    return "thread" if name == "<lambda>" else name


def _seen_at_end(thread: Callable[[], Any], at_end: Callable[..., Any] | None) -> Hashable:
    """What a thread could leave for at_end to find. If that is the same for two, it is nothing,
    since a thread may not change what another can reach."""
    if at_end is None:
        return None
    own = reach(thread)
    return frozenset(own.names), frozenset(own.found.keys() & reach(at_end).found.keys())


class Program:
    def __init__(
        self, scenario: Callable[[], Any], max_steps: int, on_tick: Callable[[], None]
    ) -> None:
        self.max_steps = max_steps
        self.layout = Layout()
        self.work = 0  # what running the threads has cost, in about the time of a search's steps
        self._scenario = scenario
        self.tick = on_tick  # called now and then, to show progress or to raise
        self._parents: list[Node] = []
        self._roots: dict[int, Node] = {}
        self._endings: dict[Any, Returned | Raised] = {}

        with Run(self) as run:
            run.set_up(scenario)
        self._initial = [bytes(block.data) for block in run.blocks]
        self._late: dict[Hashable, int] = {}
        unnamed = [block for block in run.blocks if not block.name]
        self.block_names = [
            block.name or ("buf" if len(unnamed) == 1 else f"buf{unnamed.index(block)}")
            for block in run.blocks
        ]
        self.has_end = run.at_end is not None
        names = [_name(thread) for thread in run.threads]
        self.names = [
            name if names.count(name) == 1 else f"{name} {names[: i + 1].count(name)}"
            for i, name in enumerate(names)
        ]
        self._runs = [0] * len(names)
        self.twins = Twins([_seen_at_end(thread, run.at_end) for thread in run.threads])
        reaches = [reach(thread) for thread in run.threads]
        self.shared = [Shared(reaches, i) for i in range(len(names))]
        for shared in self.shared:
            if shared.refusal is not None:
                raise Unsupported(shared.refusal)
        self._outside = Outside(reaches, self.names)
        self._leftovers = Leftovers(reaches)
        self.waits = Waits(self._try, self._leftovers, max_steps)
        self.leaps, self.fruitless = self.waits.leaps, self.waits.fruitless

    @property
    def version(self) -> int:
        """Changes when the events of a search in progress no longer fit."""
        return self.layout.version + self.twins.version

    def initial(self, block: int) -> bytes:
        return bytes(QUEUE_BYTES) if block < 0 else self._initial[block]

    def late_block(self, key: Hashable, size: int, name: str | None) -> int:
        """The index of a zeroed block that a thread makes. One key is one block in every run."""
        if key not in self._late:
            self._late[key] = len(self._initial)
            self._initial.append(bytes(size))
            self.block_names.append(name or "new")
        return self._late[key]

    def preset(self, block: int, data: bytes) -> None:
        """Give a late block, before any access to it, other initial contents than zeros."""
        self._initial[block] = data

    def root(self, thread: int) -> Node:
        if thread not in self._roots:
            self._follow(thread, [], lambda block: bytearray(self.initial(block)))
        return self._roots[thread]

    def child(self, thread: int, node: Node, value: bytes, contents: Contents | None) -> Node:
        """What a thread does once its access at `node` has read `value`."""
        if value not in node.children:
            if len(self._parents) > MAX_NODES:
                self.audit()
                for parent in self._parents:
                    parent.children.clear()
                self._parents.clear()
            self._follow(thread, node.path(value), contents)
        return node.children[value]

    def attach(self, thread: int, node: Node) -> Node:
        if node.end is None:
            self.layout.note(node.access)
        if node.parent is None:
            return self._roots.setdefault(thread, node)
        self._parents.append(node.parent)
        return node.parent.children.setdefault(node.via, node)

    def audit(self) -> None:
        """Raises Regrown if more turns of a loop, or more time, lead where the trees do not."""
        if self.waits.audit(self._roots):
            self._regrow()

    def _regrow(self) -> NoReturn:
        self._roots.clear()
        self._parents.clear()
        self.waits.forget()
        self._leftovers.is_new = False
        self.twins.version += 1
        raise Regrown

    def _set_up(self, run: Run) -> None:
        run.set_up(self._scenario)
        if (name := self._leftovers.stale()) is not None:
            run.refuse(
                f"a polling loop changes `{name}`, which the scenario does not make anew, so each "
                "run would begin where the last left off; make it inside the scenario"
            )
        made = self._initial[: len(self._initial) - len(self._late)]
        same = [block.data for block in run.blocks] == made
        if not same or len(run.threads) != len(self.names):
            run.refuse(NOT_REPEATABLE)

    def _follow(self, thread: int, script: Log, contents: Contents | None) -> None:
        self._runs[thread] += 1
        with Run(self) as run:
            self._set_up(run)
            with self._outside.watching(run, thread):
                run.follow(thread, script, contents, every_line=self._runs[thread] <= _CLOSE_RUNS)
        self.work += 20 + 2 * len(run.log)
        self._leftovers.put_back()
        if run.readings:
            self.waits.timed.add(thread)
        if run.question is not None:
            self.attach(thread, self.waits.answer(thread, run.log, run.question))
            if self._leftovers.is_new:
                self._regrow()

    def _try(self, thread: int, script: Log, trial: Trial) -> Run:
        self.tick()
        with Run(self) as run:
            self._set_up(run)
            with self._outside.watching(run, thread):
                run.follow(thread, script, None, trial=trial)
        self.work += 20 + run.progress()
        self._leftovers.put_back()
        return run

    def finish(self, leaves: tuple[Node, ...], contents: Contents) -> Returned | Raised:
        """Call the scenario's at_end function, after all threads have taken the given paths."""
        final = [contents(block) for block in range(len(self._initial))]
        key = leaves, *map(bytes, final)
        if key not in self._endings:
            if len(self._endings) * (256 + sum(map(len, final))) > 256 * MAX_NODES:
                self._endings.clear()
            self._endings[key] = self._finish(leaves, final)
            self._leftovers.put_back()
        return self._endings[key]

    def _finish(self, leaves: tuple[Node, ...], final: list[bytearray]) -> Returned | Raised:
        with Run(self) as run:
            self._set_up(run)
            results = []
            for thread, leaf in enumerate(leaves):
                with self._outside.watching(run, thread):
                    end = run.follow(thread, leaf.path(b"")[:-1], None)
                if not isinstance(end, Returned):
                    run.refusal = run.refusal or NOT_REPEATABLE
                    raise Stop
                results.append(end.value)
                self.work += 20 + 2 * len(run.log)
            for block in run.blocks:
                block.data = final[block.index]
            assert run.at_end is not None
            try:
                return Returned(self.detach(run.at_end(tuple(results))))
            except KeyboardInterrupt:
                raise
            except BaseException as error:
                run.notice(error)
                return Raised(error)

    def detach(self, result: Any) -> Any:
        """A thread's result, with each view of memory in it read now, while that is possible."""
        if isinstance(result, Buffer):
            return result._detached()
        if type(result) in (tuple, list):
            return type(result)(map(self.detach, result))
        if type(result) is dict:
            return {key: self.detach(value) for key, value in result.items()}
        return result
