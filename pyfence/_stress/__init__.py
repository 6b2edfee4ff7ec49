"""The workloads of `pyfence stress`.

A workload is a function that takes a `Job`. To add one in Python, write a module with a `run(job)`
(crew.py starts and watches threads or processes for it) and list it in `PYTHON`. Native ones are
listed in src/selftest/workloads.c.
"""

import functools
import importlib
from collections.abc import Callable
from typing import NamedTuple

from . import native
from .job import Job


class Workload(NamedTuple):
    group: str
    name: str
    unit: str  # what it counts, in the plural
    run: Callable[[Job], None]


def lazy(module: str, function: str = "run", **keywords: object) -> Callable[[Job], None]:
    """A function of a module beside this one, which is imported when its turn comes."""

    def run(job: Job) -> None:
        getattr(importlib.import_module(f"{__name__}.{module}"), function)(job, **keywords)

    return run


THREADS, PROCESSES = "Python threads", "Processes"

PYTHON = [
    Workload(THREADS, "FIFO, small rings", "messages", lazy("fifo", processes=False, large=False)),
    Workload(THREADS, "FIFO, large rings", "messages", lazy("fifo", processes=False, large=True)),
    Workload(PROCESSES, "FIFO, small rings", "messages", lazy("fifo", processes=True, large=False)),
    Workload(PROCESSES, "FIFO, large rings", "messages", lazy("fifo", processes=True, large=True)),
    Workload(THREADS, "tile transpose", "tiles", lazy("tile")),
    Workload(
        PROCESSES, "all-to-all, 4, FIFOs", "messages", lazy("all_to_all", signals=False, size=4)
    ),
    Workload(
        PROCESSES, "all-to-all, 8, FIFOs", "messages", lazy("all_to_all", signals=False, size=8)
    ),
    Workload(
        PROCESSES, "all-to-all, 4, signals", "messages", lazy("all_to_all", signals=True, size=4)
    ),
    Workload(
        PROCESSES, "all-to-all, 8, signals", "messages", lazy("all_to_all", signals=True, size=8)
    ),
]

KILL = Workload(PROCESSES, "peers killed at random", "kills", lazy("kill"))


def workloads() -> list[Workload]:
    """What a plain `pyfence stress` runs, in order."""
    natives = [
        Workload("Native threads", name, unit, functools.partial(native.run, index))
        for index, (name, unit) in enumerate(native.table())
    ]
    return natives + sorted(PYTHON, key=lambda workload: workload.group == PROCESSES)
