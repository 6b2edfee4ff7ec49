"""`Fifo` between two Python threads or processes. Each side keeps changing the method that it uses.

The rings, the messages and the checker are those of the native workload, in src/selftest.
"""

import contextlib
import functools
import itertools
import random
import time
from collections.abc import Callable, Iterator
from typing import Any

import pyfence as pf

from . import crew, native
from .job import Failure, Job
from .selftest import ffi, lib
from .worker import Worker, explain

_BATCH = 128  # messages for one call of the generator or the checker
_JUNK = b"M"  # as a word, it is the header of a message

# The memory holds these counters, and then the ring.
_NUMBER, _SENT, _CHECKED, _RING = 0, 8, 64, 128


class _Abandon(Exception):
    pass


def _put(fifo: pf.Fifo, messages: list[memoryview]) -> None:
    for message in messages:
        fifo.put(message)


def _put_bytes(fifo: pf.Fifo, messages: list[memoryview]) -> None:
    for message in messages:
        fifo.put(message.tobytes())


def _try_put(fifo: pf.Fifo, messages: list[memoryview]) -> None:
    for message in messages:
        while not fifo.try_put(message):
            with contextlib.suppress(TimeoutError):
                fifo.put(message, 1e-4)
                break


def _put_many(fifo: pf.Fifo, messages: list[memoryview]) -> None:
    sent = fifo.put_many(messages)
    if sent != len(messages):
        raise Failure(f"put_many sent {sent} of {len(messages)} messages, with no timeout")


def _reserve(fifo: pf.Fifo, messages: list[memoryview]) -> None:
    for message in messages:
        with fifo.reserve(len(message)) as view:
            view[:] = message


def _reserve_and_trim(fifo: pf.Fifo, messages: list[memoryview]) -> None:
    for message in messages:
        room = min(len(message) + 21, fifo.max_message)
        with fifo.reserve(room) as view:
            view[:] = message.tobytes().ljust(room, _JUNK)
            fifo.trim(len(message))


def _abandon_and_put(fifo: pf.Fifo, messages: list[memoryview]) -> None:
    for message in messages:
        with contextlib.suppress(_Abandon), fifo.reserve(len(message)) as view:
            view[:] = _JUNK * len(message)
            raise _Abandon
        fifo.put(message)


def _get(fifo: pf.Fifo, scratch: memoryview) -> list[bytes]:
    return [fifo.get()]


def _try_get(fifo: pf.Fifo, scratch: memoryview) -> list[bytes]:
    try:
        message = fifo.try_get()
        return [fifo.get(1e-4) if message is None else message]
    except TimeoutError:
        return []


def _get_many(fifo: pf.Fifo, scratch: memoryview) -> list[bytes]:
    return fifo.get_many(37)


def _get_into(fifo: pf.Fifo, scratch: memoryview) -> list[bytes]:
    return [scratch[: fifo.get_into(scratch)].tobytes()]


def _borrow(fifo: pf.Fifo, scratch: memoryview) -> list[bytes]:
    with fifo.borrow() as view:
        return [view.tobytes()]


def _iterate(fifo: pf.Fifo, scratch: memoryview) -> list[bytes]:
    return list(itertools.islice(fifo, 5)) or [fifo.get()]


# Views take far longer than the rest, so they get fewer turns.
_WAYS_IN = 8 * [_put, _put_bytes, _try_put, _put_many]
_WAYS_IN += [_reserve, _reserve_and_trim, _abandon_and_put]
_WAYS_OUT = 3 * [_get, _try_get, _get_many, _get_into, _iterate] + [_borrow]


def _failure(error: Exception, where: str, way: Callable[..., object]) -> Failure:
    if isinstance(error, pf.Error):
        what = f"{where}: {type(error).__name__}: {error}"
    else:
        what = explain(error)
    return Failure(f"{what}\ncall       {way.__name__.strip('_')}")


def _choices(plan: Any, worker: Worker, ways: list[Any]) -> Iterator[Any]:
    """Ways at random, with now and then a break in which the other side falls asleep."""
    dice = random.Random(plan.stream.seed + worker.rank)
    while True:
        if dice.random() < 0.02:
            time.sleep(dice.random() * 3e-4)
        yield dice.choice(ways)


def _produce(worker: Worker, fifo: pf.Fifo, plan: Any, sent: pf.AtomicU64) -> None:
    buffer = memoryview(bytearray(max(plan.stream.longest, 1 << 16)))
    data, sizes = ffi.from_buffer(buffer), ffi.new("uint64_t[]", _BATCH)
    number = 0
    for way in _choices(plan, worker, _WAYS_IN):
        if number == plan.count or not worker.going():
            break
        count = lib._pyfence_messages_write_many(
            ffi.addressof(plan, "stream"),
            number,
            min(_BATCH, plan.count - number),
            data,
            len(buffer),
            sizes,
        )
        ends = itertools.accumulate(ffi.unpack(sizes, count), initial=0)
        try:
            way(fifo, [buffer[start:end] for start, end in itertools.pairwise(ends)])
        except Exception as error:
            raise _failure(error, f"in messages {number} to {number + count - 1}", way) from error
        number += count
        sent.store(number, pf.RELAXED)
    fifo.shutdown()


def _check(plan: Any, first: int, messages: list[bytes]) -> int:
    """Returns the number of bytes checked."""
    data, sizes = b"".join(messages), list(map(len, messages))
    why = ffi.new("char[]", lib._PYFENCE_STRESS_TEXT)
    stream = ffi.addressof(plan, "stream")
    if not lib._pyfence_messages_check_many(stream, first, len(sizes), data, sizes, why):
        raise Failure(native.text(why))
    return len(data)


def _consume(worker: Worker, fifo: pf.Fifo, plan: Any, checked: pf.AtomicU64, damage: int) -> None:
    scratch = memoryview(bytearray(plan.stream.longest))
    ring = ffi.from_buffer(worker.memory[_RING:])
    number, ended = 0, False
    for way in _choices(plan, worker, _WAYS_OUT):
        messages: list[bytes] = []
        try:
            try:
                while len(messages) < _BATCH:
                    if damage and lib._pyfence_rings_damage(ring, damage):
                        damage = 0
                    messages += way(fifo, scratch)
            except EOFError:
                ended = True
            finally:  # a wrong message comes before any error that it led to
                worker.count(len(messages), _check(plan, number, messages))
        except Exception as error:
            raise _failure(error, f"at message {number + len(messages)}", way) from error
        number += len(messages)
        checked.store(number, pf.RELAXED)
        if ended:
            break


def _plan(job: Job, large: bool, number: int) -> Any:
    plan = ffi.new("pyfence_rings_plan *")
    lib._pyfence_rings_choose(plan, native.options_of(job), large, number)
    return plan


def _counters(memory: memoryview) -> list[pf.AtomicU64]:
    return [pf.AtomicU64.from_buffer(memory, offset) for offset in (_NUMBER, _SENT, _CHECKED)]


def _work(job: Job, large: bool, created: list[pf.Fifo], worker: Worker) -> None:
    current, sent, checked = _counters(worker.memory)
    for number in itertools.count():
        plan = _plan(job, large, number)
        if worker.rank == 0:
            sleep = not plan.flags & pf.lib.PYFENCE_POLL
            created[:] = [pf.Fifo.create(worker.memory, _RING, capacity=plan.capacity, sleep=sleep)]
            current.store(number)
            sent.store(0)
            checked.store(0)
        worker.meet()
        # Threads see the same list, and share one handle for half of the rings.
        own = worker.rank == 0 or (created and number % 4 < 2)
        fifo = created[0] if own else pf.Fifo.attach(worker.memory, _RING)
        if worker.rank == 0:
            _produce(worker, fifo, plan, sent)
        else:
            _consume(worker, fifo, plan, checked, job.sabotage)
            if checked.load() != sent.load():
                raise Failure("the shutdown overtook messages that were put before it")
        if not own:
            fifo.close()
        going = worker.meet()
        if worker.rank == 0:
            fifo.close()
        if not going:
            return


def _describe(job: Job, large: bool, memory: memoryview) -> str:
    number, sent, checked = (counter.load() for counter in _counters(memory))
    state = ffi.new("char[]", lib._PYFENCE_STRESS_TEXT)
    lib._pyfence_rings_describe(ffi.from_buffer(memory[_RING:]), _plan(job, large, number), state)
    with contextlib.suppress(pf.Error), pf.Fifo.attach(memory, _RING) as fifo:
        fifo.shutdown()  # frees whoever waits
    counts = f"at least {sent} sent and {checked} checked through ring number {number}"
    return f"messages   {counts}{native.text(state)}"


def run(job: Job, *, processes: bool, large: bool) -> None:
    orders = Job(job.seed, job.seconds, sabotage=job.sabotage)  # without what cannot be pickled
    crew.run(
        job,
        functools.partial(_work, orders, large, []),
        size=2,
        nbytes=_RING + pf.Fifo.nbytes(lib._PYFENCE_RINGS_MAX_CAPACITY),
        processes=processes,
        describe=functools.partial(_describe, orders, large),
    )
