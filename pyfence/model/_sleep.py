"""Sleeping on a word and waking its sleepers, as a futex does, with no timer to hide a mistake.

The kernel's queue is a word of its own. A sleeper takes the next bit of it, so that it does not
matter which thread that is; the highest bit marks the next one. Waking releases and joining the
queue acquires, so a thread that joins after a wake-up sees what came before it. Neither is a
fence for anything else.
"""

from ._ops import ACQUIRE, LOAD, QUEUE_BYTES, RELEASE, UPDATE, Access, Change, queue_of
from ._run import Run


def _bits(queue: bytes) -> int:
    return int.from_bytes(queue, "little")


def _queue(bits: int) -> bytes:
    return bits.to_bytes(QUEUE_BYTES, "little")


def _next(queue: bytes) -> int:
    return 1 << max(_bits(queue).bit_length() - 1, 0)


def _join(queue: bytes) -> tuple[bytes, ...]:
    return (_queue((_bits(queue) | 3 * _next(queue)) % (1 << 8 * QUEUE_BYTES)),)


def _wake(queue: bytes, everybody: bool) -> tuple[bytes, ...]:
    mark = _next(queue) & _bits(queue)
    bits = 0 if everybody else _bits(queue) ^ mark
    one_less = [_queue(mark | bits ^ 1 << i) for i in range(bits.bit_length()) if bits >> i & 1]
    return tuple(one_less) or (_queue(mark),)


def _on_queue(word: Access, kind: int, order: int, verb: str, change: Change | None) -> Access:
    block = queue_of(word.block, word.start)
    return Access(kind, block, 0, QUEUE_BYTES, order, change=change, verb=verb)


def sleep(run: Run, word: Access, old: bytes) -> None:
    """Sleep until woken. The caller has just loaded `old` from `word`."""
    bit = _next(run.perform(_on_queue(word, UPDATE, ACQUIRE, "go to sleep on", Change(_join, ()))))
    if bit.bit_length() == 8 * QUEUE_BYTES:
        run.refuse("threads went to sleep on one word over 500 times; make the scenario smaller")
    if run.perform(word._replace(order=0, verb="the kernel reads")) != old:
        run.discard()  # it does not sleep: as if the caller's own load had seen this value
    if _bits(run.perform(_on_queue(word, LOAD, ACQUIRE, "wake up on", None))) & bit:
        run.wait(1)


def wake(run: Run, word: Access, everybody: bool) -> None:
    verb = "notify_all" if everybody else "notify_one"
    run.perform(_on_queue(word, UPDATE, RELEASE, verb, Change(_wake, (everybody,))))
