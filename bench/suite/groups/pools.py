"""The standard library's pools, on pyfence.multiprocessing and on multiprocessing."""

from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from importlib import import_module
from typing import Any

from ..calls import ON_CFFI
from ..crew import Party, Work, die_with_parent
from ..row import Failure, Ratio, Row
from ..workloads import WRONG
from .entrants import cffi_level_with, entrant

STANDARD = "multiprocessing"
WORKERS = 2

Map = Callable[[range], list[int]]


def negate(number: int) -> int:
    return -number


def pool_map(context: Any) -> Map:
    return partial(context.Pool(WORKERS, die_with_parent).map, negate, chunksize=1)


def pool_apply(context: Any) -> Map:
    pool = context.Pool(WORKERS, die_with_parent)
    return lambda numbers: [pool.apply(negate, (number,)) for number in numbers]


def executor_map(context: Any) -> Map:
    executor = ProcessPoolExecutor(WORKERS, context, die_with_parent)
    return lambda numbers: list(executor.map(negate, numbers))


def executor_submit(context: Any) -> Map:
    executor = ProcessPoolExecutor(WORKERS, context, die_with_parent)
    return lambda numbers: [executor.submit(negate, number).result() for number in numbers]


def caller(module: str, make: Callable[[Any], Map]) -> list[Party]:
    def party() -> Work:
        run = make(import_module(module).get_context("fork"))

        def work(count: int) -> None:
            if run(range(count)) != list(range(0, -count, -1)):
                raise Failure(WRONG)

        return work

    return [party]


def rows(largest: int) -> Iterator[Row]:
    modules = {"pyfence": "pyfence.multiprocessing", STANDARD: STANDARD}
    modules[f"pyfence{ON_CFFI}"] = modules["pyfence"]
    for name, title, make, target in [
        ("map", "Pool.map with chunks of one", pool_map, 3),
        ("apply", "Pool.apply", pool_apply, None),
        ("executor-map", "ProcessPoolExecutor.map", executor_map, 1),
        ("executor-submit", "ProcessPoolExecutor.submit().result()", executor_submit, None),
    ]:
        yield Row(
            f"pool/{name}",
            f"a tiny task by {title}, with {WORKERS} workers",
            [entrant(who, partial(caller, module, make)) for who, module in modules.items()],
            [Ratio("pyfence", [STANDARD], at_least=target), cffi_level_with(STANDARD)],
        )
