"""Single calls: fences, atomics, and the hand-offs when nobody waits.

Each is written as its library's manual writes it, so a function is an attribute of its module.
"""

import sys
from collections.abc import Iterator, Sequence
from contextlib import nullcontext
from statistics import median

from ..calls import ON_CFFI, Statement, sample_calls
from ..native import output
from ..row import Contender, Figure, Ratio, Row, Sample

EMPTY = "an empty Python function"
STANDARD = "multiprocessing"

# Counters start above the integers that Python caches.
OURS = "import pyfence; n = pyfence.AtomicU64(1000)"
# A cell is faster than a view with an offset.
ATOMICSHM = "import atomicshm; n = atomicshm.AtomicView(bytearray(8)).cell_u64(0); n.store(1000)"
SUBETHA = (
    "import subetha, tempfile; folder = tempfile.TemporaryDirectory(); "
    "n = subetha.Atomic(folder.name + '/word', 1000)"
)
CEREGGII = "import cereggii; n = cereggii.AtomicInt64(1000)"
ATOMICS = "import atomics; n = atomics.atomic(8, atomics.UINT); n.store(1000)"
VALUE = "import multiprocessing as m; n = m.Value('Q', 1000); lock, raw = n.get_lock(), n.get_obj()"
SIGNAL = (
    "import pyfence; signal, flag = pyfence.Signal(), pyfence.AtomicU64(); "
    "src, dest = memoryview(bytearray(range(64))), memoryview(bytearray(64))"
)


def _fence(call: str) -> Statement:
    return Statement(f"import {call.partition('.')[0]}", call, f"{call} is None")


def _counter(setup: str, code: str, value: str = "n.load()") -> Statement:
    return Statement(setup, code, f"{value} == 1000 + calls")


def _load(setup: str, code: str = "n.load()") -> Statement:
    return Statement(setup, code, f"{code} == 1000")


def _store(setup: str, code: str = "n.store(2000)", value: str = "n.load()") -> Statement:
    return Statement(setup, code, f"{value} == 2000")


def _swap(setup: str, code: str, value: str = "n.load()") -> Statement:
    """Two swaps that succeed, there and back. The time is that of one."""
    there, back = code.format(old=1000, new=2000), code.format(old=2000, new=1000)
    check = f"{value} == 1000 and not exec({there!r}) and {value} == 2000"
    return Statement(setup, f"{there}\n{back}", check, operations=2)


# The standard library has no fence. Taking and releasing a lock is what orders memory there.
LOCKING = {
    f"{STANDARD}.Value, its lock": Statement(VALUE, "with lock: pass", "lock.acquire(False)")
}
FENCES = {
    "pyfence.wmb": _fence("pyfence.wmb()"),
    "pyfence.rmb": _fence("pyfence.rmb()"),
    "pymembar, wmb": _fence("membar.wmb()"),
    "pymembar, rmb": _fence("membar.rmb()"),
    "atomicshm": _fence("atomicshm.fence(atomicshm.RELEASE)"),
    EMPTY: Statement("def call(): pass", "call()", "call() is None"),
    **LOCKING,
}
FULL_FENCES = {
    "pyfence.fence(SEQ_CST)": _fence("pyfence.fence(pyfence.SEQ_CST)"),
    "pyfence.mb": _fence("pyfence.mb()"),
    "pymembar": _fence("membar.fence()"),
    "atomicshm": _fence("atomicshm.fence()"),
    **LOCKING,
}
ADDS = {
    "pyfence": _counter(OURS, "n.fetch_add(1)"),
    "atomicshm": _counter(ATOMICSHM, "n.fetch_add(1)"),
    "subetha": _counter(SUBETHA, "n.fetch_add()"),
    "cereggii, get_and_increment(1)": _counter(CEREGGII, "n.get_and_increment(1)", "n.get()"),
    "cereggii, get_and_increment()": _counter(CEREGGII, "n.get_and_increment()", "n.get()"),
    "multiprocessing.Value": _counter(VALUE, "with n.get_lock(): n.value += 1", "n.value"),
    "multiprocessing.Value, raw object": _counter(VALUE, "with lock: raw.value += 1", "n.value"),
    "atomics": _counter(ATOMICS, "n.fetch_add(1)"),
}
LOADS = {
    "pyfence": _load(OURS),
    "atomicshm": _load(ATOMICSHM),
    "subetha": _load(SUBETHA),
    "cereggii": _load(CEREGGII, "n.get()"),
    "multiprocessing.Value": _load(VALUE, "n.value"),
    "atomics": _load(ATOMICS),
}
STORES = {
    "pyfence": _store(OURS),
    "atomicshm": _store(ATOMICSHM),
    "subetha": _store(SUBETHA),
    "cereggii": _store(CEREGGII, "n.set(2000)", "n.get()"),
    "multiprocessing.Value": _store(VALUE, "n.value = 2000", "n.value"),
    "atomics": _store(ATOMICS),
}
SWAPS = {
    "pyfence": _swap(OURS, "n.compare_exchange({old}, {new})"),
    "atomicshm": _swap(ATOMICSHM, "n.cas({old}, {new})"),
    "subetha": _swap(SUBETHA, "n.compare_exchange({old}, {new})"),
    "cereggii": _swap(CEREGGII, "n.compare_and_set({old}, {new})", "n.get()"),
    "multiprocessing.Value, raw object": _swap(
        VALUE, "with lock:\n if raw.value == {old}: raw.value = {new}", "n.value"
    ),
    "atomics": _swap(ATOMICS, "n.cmpxchg_strong({old}, {new})"),
}
SLICE, RELEASE_SLICE = "slice assignment and store", "slice assignment and release store"
COPIED = "dest == src and signal.load() + flag.load() == 7"
PUTS = {
    "pyfence": Statement(SIGNAL, "pyfence.put_signal(dest, src, signal, 7)", COPIED),
    SLICE: Statement(SIGNAL, "dest[:] = src; flag.store(7)", COPIED),
    RELEASE_SLICE: Statement(SIGNAL, "dest[:] = src; flag.store(7, pyfence.RELEASE)", COPIED),
}


def _against_peers(statements: dict[str, Statement], **target: float) -> list[Ratio]:
    """The first statement against the fastest peer, and on cffi against multiprocessing."""
    ours = next(iter(statements))
    peers = [name for name in statements if not name.startswith(("pyfence", EMPTY))]
    standard = [name + ON_CFFI for name in peers if name.startswith(STANDARD)]
    return [Ratio(ours, peers, **target), Ratio(ours + ON_CFFI, standard, at_least=1)]


ROWS: Sequence[tuple[str, str, dict[str, Statement], list[Ratio]]] = [
    ("calls/fence", "a write or read fence", FENCES, _against_peers(FENCES, at_least=1)),
    ("calls/full-fence", "a full fence", FULL_FENCES, _against_peers(FULL_FENCES)),
    ("calls/fetch-add", "adding 1 to a 64-bit counter", ADDS, _against_peers(ADDS, at_least=1)),
    ("calls/load", "loading a 64-bit counter", LOADS, _against_peers(LOADS, at_least=1)),
    ("calls/store", "storing a 64-bit counter", STORES, _against_peers(STORES, at_least=1)),
    ("calls/compare-exchange", "compare and exchange", SWAPS, _against_peers(SWAPS, at_most=1.2)),
    (
        "calls/put-signal-64B",
        "copying 64 bytes, then setting a flag",
        PUTS,
        [Ratio("pyfence", [SLICE, RELEASE_SLICE], at_most=1)],
    ),
]
STATEMENTS = {f"{row[0]}: {name}": each for row in ROWS for name, each in row[2].items()}


def _imports(count: int) -> Sample:
    """Each in a new interpreter, from cached bytecode as in an installed package."""
    code = "from time import perf_counter as now; t = now(); import pyfence; print(now() - t)"
    each = [
        float(output(sys.executable, "-c", code, PYTHONDONTWRITEBYTECODE="")) for _ in range(count)
    ]
    return Sample(median(each), each)


def rows(largest: int) -> Iterator[Row]:
    for name, title, statements, ratios in ROWS:
        # The backends run in two processes. So that it takes turns with each, Value runs in both.
        first, *others = statements
        on_cffi = [first, *(name for name in others if name.startswith(STANDARD))]
        labels = [*statements, *(name + ON_CFFI for name in on_cffi)]
        contenders = [Contender(label, nullcontext) for label in labels]
        yield Row(name, title, contenders, ratios, sampler=sample_calls)
    yield Row(
        "calls/import",
        "importing the package",
        [Contender("pyfence", lambda: nullcontext(_imports), count=3)],
        [Figure("import pyfence", ["pyfence"], float, "seconds", at_most=0.01)],
    )
