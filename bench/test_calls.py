"""The cost of single calls, under pytest-benchmark. suite/groups/calls.py lists them.

bench/run.py runs this file and reads its results; `pytest bench/test_calls.py` works too.
"""

import json
import os
import sys
import timeit
from pathlib import Path

import pytest

sys.path.extend(map(str, Path(__file__).parents[:2]))
from suite.groups.calls import STATEMENTS

UNROLLED, LOOPS = 20, 10  # one sample is this many calls, so the loop and the clock hardly count
DEFAULT = {"statements": list(STATEMENTS), "rounds": 1, "seconds": 0.1}
PLAN = json.loads(os.environ.get("PYFENCE_BENCH_PLAN", "null")) or DEFAULT


@pytest.mark.parametrize("name", PLAN["statements"])
@pytest.mark.parametrize("turn", range(PLAN["rounds"]))  # varies slowest, which interleaves them
def test_call(benchmark, turn, name):
    statement = STATEMENTS[name]
    names = {}
    exec(statement.setup, names)
    timer = timeit.Timer("\n".join([statement.code] * UNROLLED), globals=names)
    samples = max(2, round(PLAN["seconds"] / min(timer.repeat(3, LOOPS))))
    samples = min(samples, 2000)
    benchmark.group = name.partition(": ")[0]
    benchmark.extra_info.update(statement=name, calls=UNROLLED * LOOPS * statement.operations)

    benchmark.pedantic(timer.timeit, (LOOPS,), rounds=samples)

    assert eval(statement.check, names | {"calls": (3 + samples) * UNROLLED * LOOPS})
