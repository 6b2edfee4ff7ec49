"""The workloads of src/selftest, which run on native threads."""

import itertools
from collections.abc import Callable
from typing import Any

from .job import Failure, Job
from .selftest import ffi, lib


def text(pointer: Any) -> str:
    return bytes(ffi.string(pointer)).decode(errors="replace")


def names(name_of: Callable[[int], Any], first: int = 0) -> list[str]:
    """All that a C function names by number before it returns NULL."""
    return [text(name) for name in itertools.takewhile(bool, map(name_of, itertools.count(first)))]


def table() -> list[tuple[str, str]]:
    """The name and the unit of each workload."""
    return list(zip(names(lib._pyfence_stress_name), names(lib._pyfence_stress_unit), strict=True))


def damages() -> dict[str, int]:
    return {name: kind for kind, name in enumerate(names(lib._pyfence_rings_damage_name, 1), 1)}


def options_of(job: Job) -> Any:
    fields = job.seed, int(job.seconds * 1e9), int(job.patience * 1e9), job.sabotage
    return ffi.new("pyfence_stress_options *", fields)


def run(index: int, job: Job) -> None:
    report = ffi.new("pyfence_stress_report *")
    stress = lib._pyfence_stress_start(index, options_of(job))
    if not stress:
        raise Failure("the system refused a thread")
    try:
        going = True
        while going:
            going = lib._pyfence_stress_poll(stress, report)
            job.update(report.count, report.nbytes)
        if report.failure:
            raise Failure(text(report.failure))
    finally:
        lib._pyfence_stress_close(stress)
