"""Channels with many peers: pools of workers, and what a thousand cost against ten."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

from .. import crowds, links, workloads
from ..crew import Party, Report, crew, fork, pf
from ..row import Contender, Figure, Ratio, Row

STANDARD = "multiprocessing.Queue"
QUEUES: dict[str, Callable[..., Any]] = {
    "pyfence": lambda *bound: pf.Queue(*bound),  # not pf.Queue itself, which would load pyfence
    STANDARD: fork.Queue,
}


def alone(name: str, trial: Callable[..., float], *arguments: Any, count: int = 1) -> Contender:
    return crew(name, lambda: [lambda: lambda n: Report(trial(*arguments, n))], count=count)


def pools(trial: Callable[..., float], size: int, count: int = 1) -> list[Contender]:
    return [alone(name, trial, make, size, count=count) for name, make in QUEUES.items()]


def noticed(*names: str) -> list[Figure]:
    return [Figure(f"time for [{name}]", [name], float, "seconds", at_most=0.2) for name in names]


def producers(make: Callable[[int], Any], size: int) -> list[Party]:
    queue = make(100)
    return workloads.many_to_many(links.Link(lambda: queue.put, lambda: queue.get), size, 1)


def workers(most: int) -> Iterator[Row]:
    row, size = partial(Row, most_rounds=3), min(64, most)
    for many in (64, 128):
        yield row(
            f"workers/tasks-{many}",
            f"processor time of {many} workers for a task, with tasks 2 ms apart",
            pools(crowds.paced_tasks, min(many, most), count=300),
            [Ratio("pyfence", [STANDARD], at_most=0.5)],
        )
    yield row(
        "workers/idle",
        "processor time of 64 workers that wait for a task",
        pools(crowds.idle, size, count=2000),
        [Figure("share of a core", ["pyfence"], float, "share", at_most=0.01)],
        unit="cores",
    )
    yield row(
        "workers/ctrl-c",
        "from SIGINT until the last of 64 waiting workers has KeyboardInterrupt",
        pools(crowds.ctrl_c, size),
        noticed("pyfence"),
    )
    yield row(
        "workers/death",
        "from killing a sender until the last of 64 waiting receivers knows",
        [
            alone("pyfence Pipe", crowds.death_by_pipes, lambda duplex: pf.Pipe(duplex), size),
            alone("pyfence Broadcast", crowds.death_by_broadcast, size),
            alone("multiprocessing.Pipe", crowds.death_by_pipes, fork.Pipe, size),
        ],
        noticed("pyfence Pipe", "pyfence Broadcast"),
    )
    yield row(
        "workers/producers",
        "small tuples from 64 producers to one consumer, with a maxsize of 100",
        [crew(name, partial(producers, make, size), count=30_000) for name, make in QUEUES.items()],
        [Ratio("pyfence", [STANDARD], at_least=5)],
    )


def peers(most: int) -> Iterator[Row]:
    message = "processor time of all for a Queue's message"
    send = "a Broadcast writer's processor time for a send, to readers that are busy elsewhere"
    for name, title, trial, sizes, count, target in [
        ("idle", f"{message}, among waiting consumers", crowds.among_idle, (10, 1000), 10_000, 3),
        ("busy", f"{message}, among busy producers", crowds.among_busy, (10, 1000), 400_000, 3),
        ("departed", f"{message}, after peers left", crowds.after_departed, (10, 1000), 200_000, 3),
        ("readers", send, crowds.to_busy_readers, (96, 1024), 200_000, 10),
    ]:
        few, many = (
            alone(f"pyfence, {size:,}", trial, min(size, most), count=count) for size in sizes
        )
        ratio = Ratio(many.name, [few.name], at_most=target)
        yield Row(f"peers/{name}", title, [few, many], [ratio], most_rounds=3)


def rows(most: int) -> Iterator[Row]:
    yield from workers(most)
    yield from peers(most)
