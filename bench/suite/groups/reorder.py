"""How much `pyfence reorder` slows the programs of bench/reorder.py down."""

import subprocess
import sys
from collections.abc import Iterator

from .. import BENCH
from ..crew import Party, Report, crew
from ..row import Contender, Ratio, Row

UNDER, LARGE, PLAIN = "pyfence reorder", "pyfence reorder, 1 GiB", "python"


def program(name: str, function: str) -> Contender:
    def work(count: int) -> Report:
        prefix = [] if name == PLAIN else ["-m", "pyfence", "reorder"]
        command = [sys.executable, *prefix, BENCH / "reorder.py", function]
        return Report(float(subprocess.run(command, capture_output=True, check=True).stdout))

    def parties() -> list[Party]:
        return [lambda: work]

    return crew(name, parties, count=1)


def rows(largest: int) -> Iterator[Row]:
    yield Row(
        "reorder/polling",
        "20,000 messages through a polled ring, in 4 KiB and in 1 GiB",
        [program(UNDER, "ring"), program(LARGE, "ring_in_1_gib"), program(PLAIN, "ring")],
        [Ratio(UNDER, [PLAIN], at_most=50), Ratio(LARGE, [UNDER], at_most=1.5)],
        most_rounds=3,
    )
    yield Row(
        "reorder/computing",
        "Python that touches no shared memory, while a mapping is open",
        [program(name, "computing") for name in (UNDER, PLAIN)],
        [Ratio(UNDER, [PLAIN], at_most=3)],
        most_rounds=3,
    )
