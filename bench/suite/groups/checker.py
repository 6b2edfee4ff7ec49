"""The model checker's times, from bench/model.py."""

import runpy
from collections.abc import Iterator
from functools import partial

from .. import BENCH
from ..crew import Party, Report, Work, crew
from ..row import Figure, Row


def slowest(function: str) -> list[Party]:
    def party() -> Work:
        checks = runpy.run_path(str(BENCH / "model.py"))[function]
        return lambda _: Report(max(seconds for _, seconds, _ in checks()))

    return [party]


def rows(largest: int) -> Iterator[Row]:
    for function, what, target in [
        ("litmus", "the slowest litmus test", 1),
        ("examples", "the slowest example", 10),
        ("five_locking", "five threads that take a spin lock", 2),
        ("eight_messages", "eight messages through a two-slot ring", 30),
    ]:
        yield Row(
            f"model/{function}",
            f"processor time to check {what}",
            [crew("pyfence", partial(slowest, function), count=1)],
            [Figure(f"checking {what}", ["pyfence"], float, "seconds", at_most=target)],
            most_rounds=3,
        )
