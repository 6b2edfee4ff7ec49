"""Samples single calls through bench/test_calls.py, in one pytest process for each backend."""

import json
import sys
import tempfile
from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path
from statistics import median

from . import BENCH
from .native import output
from .row import Effort, Row, Sample, names

ON_CFFI = ", cffi backend"


@dataclass
class Statement:
    setup: str
    code: str
    check: str  # an expression that is true afterwards; `calls` is how often the code ran
    operations: int = 1  # in the code


def sample_calls(row: Row, effort: Effort) -> dict[str, list[Sample]]:
    samples = defaultdict(list)
    for backend, suffix in [("direct", ""), ("cffi", ON_CFFI)]:
        chosen = [n for n in names(row.contenders) if n.endswith(ON_CFFI) == bool(suffix)]
        if not chosen:
            continue
        statements = {f"{row.name}: {name.removesuffix(ON_CFFI)}": name for name in chosen}
        plan = {"statements": list(statements), "rounds": effort.rounds}
        with tempfile.TemporaryDirectory() as folder:
            results = Path(folder, "results.json")
            output(
                *(sys.executable, "-m", "pytest", "-q", BENCH / "test_calls.py"),
                *("-pno:cacheprovider", "-ppytest_benchmark.plugin", "-ppytest_timeout"),
                f"--benchmark-json={results}",
                PYTEST_DISABLE_PLUGIN_AUTOLOAD="1",
                PYFENCE_BACKEND=backend,
                PYFENCE_BENCH_PLAN=json.dumps(plan | {"seconds": effort.seconds / 4}),
                timeout=600,
            )
            for result in json.loads(results.read_text())["benchmarks"]:
                info = result["extra_info"]
                each = [seconds / info["calls"] for seconds in result["stats"]["data"]]
                samples[statements[info["statement"]]].append(Sample(median(each), each))
    return samples
