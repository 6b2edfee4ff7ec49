"""Runs a Python contender: a host process makes the channel and forks one process for each party.

They last for the whole row, asleep between their trials. The suite's own process never loads
pyfence, so that each host can choose the backend.
"""

import ctypes
import gc
import importlib.util
import multiprocessing
import os
import signal
import sys
import tempfile
import time
import traceback
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from importlib.machinery import PathFinder
from multiprocessing.connection import Connection, wait
from types import ModuleType
from typing import Any

from .row import Contender, Failure, Sample, Trial

CORES = sorted(os.sched_getaffinity(0))
PATIENCE = 60  # seconds without an answer that make a hang
PR_SET_PDEATHSIG = 1

fork = multiprocessing.get_context("fork")
cleanup = ExitStack()  # in a host: what to undo once its parties have gone


def _on_first_use(name: str) -> ModuleType:
    other = os.environ.get("BENCH_CHECKOUT")
    spec = PathFinder.find_spec(name, [other]) if other else importlib.util.find_spec(name)
    if spec is None:
        sys.exit(f"There is no {name} in {other or sys.prefix}.")
    spec.loader = importlib.util.LazyLoader(spec.loader)
    sys.modules[name] = module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


pf = _on_first_use("pyfence")


@dataclass
class Report:
    """What a party may return from a trial."""

    value: float | None = None  # replaces the wall time of the whole crew for one operation
    tail: Sequence[float] = ()
    tally: int = 0  # those of a crew must add up to zero


Work = Callable[[int], Report | None]
Party = Callable[[], Work]  # sets up, in the party's own process


def folder(inside: str | None = None) -> str:
    """A temporary folder that goes with the crew."""
    return cleanup.enter_context(tempfile.TemporaryDirectory(prefix="pyfence-bench-", dir=inside))


def die_with_parent(by: int = signal.SIGKILL) -> None:
    ctypes.CDLL(None).prctl(PR_SET_PDEATHSIG, by)


def _spawn(serve: Callable[..., None], *arguments: Any) -> tuple[Any, Connection]:
    def main() -> None:
        die_with_parent(signal.SIGTERM)
        signal.signal(signal.SIGINT, signal.SIG_IGN)
        try:
            serve(theirs, *arguments)
        except Exception:
            theirs.send(Failure(traceback.format_exc()))

    ours, theirs = fork.Pipe()
    process = fork.Process(target=main)
    process.start()
    theirs.close()
    return process, ours


def _answers(connections: Sequence[Connection]) -> list[Any]:
    answers: dict[Connection, Any] = {}
    while pending := [c for c in connections if c not in answers]:
        if not (ready := wait(pending, PATIENCE)):
            raise Failure(f"no answer in {PATIENCE} s")
        for connection in ready:
            try:
                answers[connection] = answer = connection.recv()
            except EOFError:
                raise Failure("a process died") from None
            if isinstance(answer, Failure):
                raise answer
    return list(answers.values())


def _party(host: Connection, party: Party, home: int, cores: Sequence[int]) -> None:
    signal.signal(signal.SIGTERM, signal.SIG_DFL)
    work = party()
    gc.freeze()
    host.send(None)
    while True:
        count, start = host.recv()
        # The parties start on different cores; from then on the scheduler decides.
        os.sched_setaffinity(0, [home])
        time.sleep(max(0, start - time.monotonic()))
        os.sched_setaffinity(0, cores)
        began = time.monotonic()
        report = work(count)
        host.send((began, time.monotonic(), report or Report()))


def _combine(reports: Sequence[Report]) -> Report:
    value = next((report.value for report in reports if report.value is not None), None)
    return Report(value, [t for r in reports for t in r.tail], sum(r.tally for r in reports))


def _host(
    suite: Connection, make: Callable[[], Sequence[Party]], backend: str, cores: Sequence[int]
) -> None:
    signal.signal(signal.SIGTERM, lambda *_: sys.exit())
    os.sched_setaffinity(0, cores)
    os.environ["PYFENCE_BACKEND"] = backend
    if pf.info()["backend"] != backend:
        raise Failure(f"pyfence did not load its {backend} backend")
    with cleanup:
        connections = []
        for index, party in enumerate(make()):
            process, connection = _spawn(_party, party, cores[index % len(cores)], cores)
            cleanup.callback(process.join)
            cleanup.callback(process.kill)
            connections.append(connection)
        _answers(connections)
        suite.send(None)
        while True:
            order = suite.recv(), time.monotonic() + 0.001
            for connection in connections:
                connection.send(order)
            began, ended, reports = zip(*_answers(connections), strict=True)
            report = _combine(reports)
            if report.tally:
                raise Failure("messages were lost or duplicated")
            wall = (max(ended) - min(began)) / order[0]
            suite.send(Sample(wall if report.value is None else report.value, report.tail))


def crew(
    name: str,
    make: Callable[[], Sequence[Party]],
    *,
    backend: str = "direct",
    cores: int | None = None,
    count: int | None = None,
    warm_up: int = 1,
) -> Contender:
    """A contender of the parties that `make` returns, held to so many cores if given."""

    @contextmanager
    def start() -> Iterator[Trial]:
        process, host = _spawn(_host, make, backend, CORES[:cores])

        def trial(operations: int) -> Sample:
            host.send(operations)
            return _answers([host])[0]

        try:
            _answers([host])
            yield trial
        finally:
            process.terminate()
            process.join()
            host.close()

    return Contender(name, start, count, warm_up)


def as_threads(parties: Sequence[Party]) -> list[Party]:
    """The same parties as threads of one process."""

    def together() -> Work:
        works = [party() for party in parties]
        pool = ThreadPoolExecutor(len(works))

        def work(count: int) -> Report:
            futures = [pool.submit(each, count) for each in works]
            return _combine([future.result() or Report() for future in reversed(futures)])

        return work

    return [together]
