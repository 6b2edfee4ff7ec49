"""put_signal against memcpy, and CopyEngine in a pipeline."""

import mmap
from collections.abc import Callable, Iterator
from functools import partial
from statistics import median
from time import perf_counter, thread_time
from timeit import timeit
from typing import Any

import numpy

from .. import KIB, MIB
from ..crew import Party, Report, Work, crew, fork, pf
from ..row import Failure, Figure, Ratio, Row, size_text
from ..workloads import arrays, payloads, timed_blocks


def copying(memory: mmap.mmap, signalled: bool) -> list[Party]:
    """Each copy's last byte is checked at once, and the whole of the last one afterwards.

    The contenders take turns on one memory, a destination and three sources. With pages of their
    own they would differ by several percent, according to which pages each was given.
    """

    def copier() -> Work:
        size = len(memory) // 4
        dest, *sources = (memoryview(memory)[i * size : (i + 1) * size] for i in range(4))
        for source, payload in zip(sources, payloads(size), strict=True):
            source[:] = payload
        signal = pf.Signal()

        def work(count: int) -> Report:
            tail: list[float] = []
            before, began = signal.load(), perf_counter()
            for block in timed_blocks(sources, count, tail):
                for source in block:
                    if signalled:
                        pf.put_signal(dest, source, signal, 1, "add")
                    else:
                        dest[:] = source
                    if dest[-1] != source[-1]:
                        raise Failure("the copy differs from its source")
            seconds = perf_counter() - began
            if not bytes(source).startswith(dest) or signal.load() != before + count * signalled:
                raise Failure("the copy or the signal is wrong")
            return Report(seconds / count, tail)

        return work

    return [copier]


BLOCK = 8 * MIB
PIPELINED, SERIAL, COPY, WORK = "pyfence", "copy, then work", "copy alone", "work alone"


def pipeline(way: str, padding: Any) -> list[Party]:
    """The work adds up a block, which verifies it, and then takes square roots.

    The first contender sets `padding`, their number, so that the work takes as long as a copy.
    """

    def party() -> Work:
        sources = [array.view(numpy.uint64) for array in arrays(BLOCK)]
        sums = [source.sum() for source in sources]
        buffers = [sources[0].copy(), sources[0].copy()]
        squares, roots = numpy.ones((2, 2048))
        engine = pf.CopyEngine()

        def copy(step: int, copier: Any = numpy.copyto) -> None:
            copier(buffers[step % 2], sources[step % 3])

        def compute(step: int, block: numpy.ndarray) -> None:
            if block.sum() != sums[step % 3]:
                raise Failure("a block differs from its source")
            for _ in range(padding.value):
                numpy.sqrt(squares, roots)

        def work(count: int, way: str = way) -> None:
            if way == PIPELINED:
                copy(0, engine.copy)
                engine.commit_group()
            for step in range(count):
                if way == PIPELINED:
                    if step + 1 < count:
                        copy(step + 1, engine.copy)
                    engine.commit_group()
                    engine.wait_group(1)
                elif way != WORK:
                    copy(step)
                if way != COPY:
                    compute(step, sources[step % 3] if way == WORK else buffers[step % 2])

        def seconds(function: Callable[[], object], number: int = 1) -> float:
            return timeit(function, timer=thread_time, number=number) / number

        def shortfall() -> float:
            return (seconds(lambda: work(6, COPY)) - seconds(lambda: work(6, WORK))) / 6

        if padding.value < 0:
            padding.value, root = 0, seconds(lambda: numpy.sqrt(squares, roots), 2000)
            for _ in range(3):
                more = round(median(shortfall() for _ in range(7)) / root)
                padding.value = max(0, padding.value + more)
        return work

    return [party]


def pipeline_row() -> Row:
    padding, ways = fork.RawValue("q", -1), [PIPELINED, SERIAL, COPY, WORK]
    return Row(
        "copy/pipeline",
        f"copying {size_text(BLOCK)} with CopyEngine while numpy works on the block before",
        [crew(way, partial(pipeline, way, padding), count=48, warm_up=3) for way in ways],
        [
            Figure(
                "share of the copy's time that is hidden",
                ways,
                lambda both, serial, copy, work: (min(serial, copy + work) - both) / copy,
                "share",
                at_least=0.8,
            ),
            Ratio(WORK, [COPY], as_cost=True),
        ],
        nbytes=BLOCK,
    )


def rows(largest: int) -> Iterator[Row]:
    for size, target in [(64 * KIB, None), (MIB, 0.95), (largest, 0.95)]:
        memory = mmap.mmap(-1, 4 * size)
        yield Row(
            f"copy/put-signal-{size_text(size, '')}",
            f"copying {size_text(size)}, then setting a flag",
            [
                crew("pyfence", partial(copying, memory, True), warm_up=3),
                crew("memcpy", partial(copying, memory, False), warm_up=3),
            ],
            [Ratio("pyfence", ["memcpy"], at_least=target)],
            nbytes=size,
        )
    yield pipeline_row()
