"""numpy's arrays and scalars, and torch's tensors, as messages."""

from collections.abc import Callable, Iterator
from functools import partial
from importlib import import_module
from itertools import islice
from typing import Any

import numpy

from .. import KIB, MIB, links
from ..calls import ON_CFFI
from ..crew import Party, Work, die_with_parent, pf
from ..row import Failure, Ratio, Row, size_text
from ..workloads import WRONG, arrays
from .entrants import cffi_level_with, entrant, memcpy, streams

TORCH = "torch.multiprocessing"
STANDARD = "multiprocessing.Pipe"
CFFI = f"pyfence{ON_CFFI}"
VIEWS = "pyfence, copy=False"
AHEAD = 4  # the batches that a queue holds


def pipe_arrays(size: int) -> Row:
    """Copied: the receiver gets an array of its own. In place: it reads the shared memory."""
    in_place, copied = "iceoryx2, in place", "iceoryx2, copied"
    field = {
        "pyfence": links.pipe_objects,
        VIEWS: links.pipe_views,
        "pyfence, in place": links.pipe_in_place,
        copied: partial(links.iceoryx, copy=True),
        in_place: links.iceoryx,
    }
    if size <= MIB:  # beyond it, the rows of Fifo show the other peers
        field["pyfence, recv_bytes_into"] = links.pipe_into
        field |= {"pyzmq": links.pyzmq, STANDARD: links.mp_pipe_objects, CFFI: links.pipe_objects}
    return Row(
        f"arrays/pipe-{size_text(size, '')}",
        f"a stream of {size_text(size)} numpy arrays, by send and recv unless marked",
        [*streams(field, size, messages=arrays), *([memcpy(size)] if size <= MIB else [])],
        [
            Ratio("pyfence", [copied], at_least=1),
            Ratio(VIEWS, [copied], at_least=1.5 if size >= MIB else None),
            Ratio("pyfence, in place", [in_place], at_least=1 if size == MIB else None),
            *([cffi_level_with(STANDARD)] if size <= MIB else []),
        ],
        nbytes=size,
        most_rounds=3 if size > MIB else None,
    )


def scalars() -> Row:
    def steps(kind: Callable[[int], object], size: int) -> list[tuple[str, object]]:
        return [("step", kind(number)) for number in range(links.BATCH)]

    ours, plain = "pyfence", "pyfence, with an int"
    field = {ours: links.pipe_objects, STANDARD: links.mp_pipe_objects, CFFI: links.pipe_objects}
    return Row(
        "arrays/scalar",
        'a stream of ("step", np.int64(n)), by send and recv',
        [
            *streams(field, 64, messages=partial(steps, numpy.int64)),
            *streams({plain: links.pipe_objects}, 64, messages=partial(steps, int)),
        ],
        [Ratio(ours, [plain], at_most=2), Ratio(ours, [STANDARD]), cffi_level_with(STANDARD)],
    )


def _torch() -> Any:
    """Only the hosts of these rows import it. Its threads would hang after a fork."""
    torch = import_module("torch")
    torch.set_num_threads(1)
    return torch


def _check(batch: Any, number: int) -> None:
    """Reads each item, as a training step would."""
    inputs, labels = batch
    if inputs.amax() != number or labels.sum() != number * len(labels):
        raise Failure(WRONG)


def queued_batches(who: str, shape: tuple[int, ...]) -> list[Party]:
    """Each batch is a new tensor, since torch's queue would send a reused one by reference."""
    torch = _torch()
    queue = (
        import_module(TORCH).get_context("fork").Queue(AHEAD) if who == TORCH else pf.Queue(AHEAD)
    )
    get = partial(queue.get, copy=False) if who == VIEWS else queue.get

    def produce(count: int) -> None:
        for number in range(count):
            queue.put((torch.full(shape, float(number)), torch.full(shape[:1], number)))

    def consume(count: int) -> None:
        for number in range(count):
            _check(get(), number)

    return [lambda: produce, lambda: consume]


def loaded_batches(who: str, shape: tuple[int, ...]) -> list[Party]:
    """torch has its default collate function, which is its fastest."""
    torch = _torch()
    sample = torch.ones(shape[1:]), torch.tensor(1)

    def stack(samples: list[Any]) -> tuple[Any, ...]:
        return tuple(map(torch.stack, zip(*samples, strict=True)))

    class Samples:
        def __len__(self) -> int:
            return 1 << 40

        def __getitem__(self, index: int) -> Any:
            return sample

    def party() -> Work:
        module = TORCH if who == TORCH else "pyfence.multiprocessing"
        batches = iter(
            torch.utils.data.DataLoader(
                Samples(),
                shape[0],
                num_workers=1,
                collate_fn=None if who == TORCH else stack,
                worker_init_fn=lambda _: die_with_parent(),
                multiprocessing_context=import_module(module).get_context("fork"),
            )
        )

        def work(count: int) -> None:
            for batch in islice(batches, count):
                _check(batch, 1)

        return work

    return [party]


def tensors(largest: int) -> Iterator[Row]:
    large = (16, 3, 228, 228) if largest > MIB else (2, 3, 228, 228)
    for size, shape, target in [("small", (32, 16), 5), ("10MB", large, 1.5)]:
        for name, how, parties, field in [
            ("queue", "put and get", queued_batches, ["pyfence", VIEWS, TORCH]),
            ("loader", "a DataLoader with one worker", loaded_batches, ["pyfence", TORCH]),
        ]:
            ratios = [Ratio(who, [TORCH], at_least=target) for who in field[:-1]]
            if (name, size) == ("queue", "small"):  # where the backend counts most
                field.append(CFFI)
                ratios.append(cffi_level_with(TORCH))
            yield Row(
                f"arrays/{name}-tensors-{size}",
                f"batches of {' × '.join(map(str, shape))} floats with labels, by {how}",
                [entrant(who, partial(parties, who, shape), warm_up=4 * AHEAD) for who in field],
                ratios,
            )


def rows(largest: int) -> Iterator[Row]:
    yield scalars()
    yield from map(pipe_arrays, sorted({64 * KIB, MIB, min(8 * MIB, largest), largest}))
    yield from tensors(largest)
