"""Looks for fences that make a failing check pass: as few and as weak as will do.

Nothing is proposed that a whole search has not passed with. The fences are tried without editing
any code: the search adds one wherever the thread's path crosses the proposed place.
"""

from collections.abc import Iterable

from ._errors import Fix, Unsupported
from ._moves import RanTooLong, sites_of
from ._ops import ACQUIRE, LOAD, LOADS, RELEASE, SEQ_CST, STORES
from ._program import Program
from ._search import OutOfSteps, Search
from ._source import Span
from ._tree import Node

_SPELLING = {
    STORES: "pf.wmb()",
    LOADS: "pf.rmb()",
    ACQUIRE: "pf.fence(pf.ACQUIRE)",
    RELEASE: "pf.fence(pf.RELEASE)",
    SEQ_CST: "pf.mb()",
}
STEPS = 400_000  # for all the searches together

_NO_FENCE = (
    'No fence can fix this: the check also fails with memory="sc", where nothing is reordered.'
)
_NOT_FOUND = "No fences were found that fix this."
_TOO_BIG = "The search for fences that fix this could not be finished; try a smaller scenario."


class Repair:
    def __init__(self, program: Program, memory: str) -> None:
        self._program = program
        self._memory = memory
        self._steps = STEPS
        self._passing: dict[Span, int] = {}
        self._before_stores: set[Span] = set()

    def propose(self, failing: Iterable[Node]) -> tuple[tuple[Fix, ...], str]:
        """The fences, if any, and a sentence about them."""
        self._program.twins.compare_places()
        try:
            if self._memory == "sc" or self._failure({}, "sc") is not None:
                return (), _NO_FENCE
            if not self._suffice(failing):
                return (), _NOT_FOUND
            self._drop(list(self._passing))
            self._weaken()
        except (OutOfSteps, RanTooLong, Unsupported):
            if not self._passing:
                return (), _TOO_BIG
        fixes = tuple(
            Fix(
                file=site.file,
                line=site.line,
                fence=_SPELLING[order],
                before=site.text(),
                splits=not site.is_statement,
            )
            for site, order in sorted(self._passing.items())
        )
        these = "this fence" if len(fixes) == 1 else "these fences"
        return fixes, f"With {these}, every execution was checked and none fails:"

    def _failure(self, fences: dict[Span, int], memory: str | None = None) -> list[Node] | None:
        """The accesses of an execution that fails in spite of `fences`."""
        search = Search(self._program, memory or self._memory, fences=fences, max_steps=self._steps)
        failure = next(search.failures(), None)
        self._steps -= search.counts.steps
        return None if failure is None else failure.nodes()

    def _suffice(self, failing: Iterable[Node] | None) -> bool:
        """Put a full fence between all accesses of each failing execution, until there is none."""
        fences: dict[Span, int] = {}
        while failing is not None:
            sites = {s: node for node in failing for s in sites_of(node)[:1] if s not in fences}
            if not sites:
                return False
            self._before_stores.update(s for s, node in sites.items() if node.access.kind != LOAD)
            fences.update(dict.fromkeys(sites, SEQ_CST))
            failing = self._failure(fences)
        self._passing = fences
        return True

    def _try(self, fences: dict[Span, int]) -> bool:
        passes = self._failure(fences) is None
        if passes:
            self._passing = fences
        return passes

    def _drop(self, sites: list[Span]) -> None:
        """Do without as many of `sites` as possible. A pass is the costly answer, so by halves."""
        without = {site: order for site, order in self._passing.items() if site not in sites}
        if not self._try(without) and len(sites) > 1:
            self._drop(sites[: len(sites) // 2])
            self._drop(sites[len(sites) // 2 :])

    def _weaken(self) -> None:
        for site in list(self._passing):
            # Where either would do, a release is what a reader expects before a store.
            halves = (RELEASE, ACQUIRE) if site in self._before_stores else (ACQUIRE, RELEASE)
            for order in (STORES, LOADS, *halves):
                if self._try(self._passing | {site: order}):
                    break
