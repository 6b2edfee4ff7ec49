"""How long the checker takes, how much pruning saves, and whether its memory stays flat.

python bench/model.py
"""

import contextlib
import resource
import runpy
import sys
import time
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
sys.path.append(str(ROOT / "tests" / "model"))

from litmus_programs import SHAPES, scenario_of  # noqa: E402

import pyfence as pf  # noqa: E402
from pyfence import model  # noqa: E402

MOST_UNPRUNED = 10_000


def seconds(scenario, may_fail=True):
    """CPU time for a whole check: for a failure, that includes the report and the fences."""
    start = time.process_time()
    with contextlib.suppress(*[model.Violation] * may_fail):
        model.check(scenario)
    return time.process_time() - start


def litmus():
    for name, (text, _) in SHAPES.items():
        times = [seconds(scenario_of(text.format(*[fence] * 3))) for fence in ("", "mb")]
        yield f"{name}, the slower of without and with mb", max(times), 1


def examples():
    for path in sorted(ROOT.glob("examples/model/*.py")):
        found = runpy.run_path(str(path))
        for name in ("scenario", "without_fences", "with_wmb"):
            if name in found:
                yield f"{path.name}:{name}", seconds(found[name]), 10


def spin_lock(threads=5):
    buf = model.Memory(8)
    lock = pf.AtomicU32.from_buffer(buf)

    def add():
        while lock.exchange(1, pf.ACQUIRE):
            pass
        buf[4] += 1
        lock.store(0, pf.RELEASE)

    @model.at_end
    def all_count(results):
        assert buf[4] == threads

    return [add] * threads


def ring(messages=8):
    buf = model.Memory(32)
    head, tail = (pf.AtomicU64.from_buffer(buf, offset) for offset in (0, 8))
    slots = buf[16:].cast("Q")

    def write():
        for n in range(messages):
            while n - tail.load(pf.ACQUIRE) >= len(slots):
                pass
            slots[n % len(slots)] = n + 1
            head.store(n + 1, pf.RELEASE)

    def read():
        for n in range(messages):
            while head.load(pf.ACQUIRE) == n:
                pass
            assert slots[n % len(slots)] == n + 1
            tail.store(n + 1, pf.RELEASE)

    return write, read


def five_locking():
    yield "five threads take a spin lock", seconds(spin_lock, may_fail=False), 2


def eight_messages():
    yield "eight messages through two slots", seconds(ring, may_fail=False), 30


def pruning():
    flags = runpy.run_path(str(ROOT / "examples/model/flag_ring.py"))["scenario"]
    pruned = model.check(flags)
    try:
        every = model.check(flags, prune=False, max_executions=MOST_UNPRUNED)
        unpruned, more = every.executions + every.abandoned, ""
    except model.Incomplete:
        unpruned, more = MOST_UNPRUNED, "more than "
    ratio = unpruned / (pruned.executions + pruned.abandoned)
    print(
        f"\nflag_ring.py: {pruned.executions} executions and {pruned.abandoned} abandoned; "
        f"unpruned, {more}{unpruned:,}: {more}{ratio:,.0f} times as many (target: 10)\n"
    )
    return ratio >= 10


def growing(flags):
    """2**flags executions, no two of which take the reader along the same path."""

    def scenario():
        buf = model.Memory(flags)

        def write():
            for i in range(flags):
                buf[i] = 1

        return write, lambda: [buf[i] for i in range(flags)]

    return scenario


def memory():
    peaks = []
    for flags in (14, 16):
        taken = seconds(growing(flags))
        peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
        peaks.append(peak / (1e6 if sys.platform == "darwin" else 1e3))
        print(
            f"{2**flags:,} executions: {taken:.1f} s, and the process's peak is {peaks[-1]:.0f} MB"
        )
    return peaks[1] < 1.25 * peaks[0]


def main():
    met = True
    for name, taken, target in (*litmus(), *examples(), *five_locking(), *eight_messages()):
        print(f"{name:<42}{taken * 1000:7.0f} ms   (target: {target} s)")
        met &= taken < target
    return 0 if met & pruning() & memory() else 1


if __name__ == "__main__":
    sys.exit(main())
