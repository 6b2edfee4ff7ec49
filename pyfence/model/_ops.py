"""The vocabulary that code under test and the search share: accesses and their orders."""

from collections.abc import Callable
from typing import Any, NamedTuple

# Kinds of event.
LOAD, STORE, UPDATE, FENCE = range(4)

# An order is a set of these flags; relaxed is the empty set.
RELAXED = 0
ACQUIRE = 1
RELEASE = 2
TOTAL = 4  # takes part in the single order of seq_cst operations
STORES = 8  # fences only: earlier stores before later stores
LOADS = 16  # fences only: earlier loads before later loads
ACQ_REL = ACQUIRE | RELEASE
SEQ_CST = ACQ_REL | TOTAL

ORDERS = {
    "relaxed": RELAXED,
    "acquire": ACQUIRE,
    "release": RELEASE,
    "acq_rel": ACQ_REL,
    "seq_cst": SEQ_CST,
}

# Between CPUs, the dma_ and io_ fences promise what the plain ones do.
FENCES = ORDERS | {
    prefix + name: order
    for prefix in ("", "dma_", "io_")
    for name, order in (("mb", SEQ_CST), ("wmb", STORES), ("rmb", LOADS))
}


def loading(order: int) -> int:
    """The order of a compare-exchange that fails, and so only loads."""
    return order if order == SEQ_CST else order & ACQUIRE


class Change(NamedTuple):
    """The write of a read-modify-write, as data, so that two runs can be compared."""

    # Maps the bytes read to each value that may be written: none for a failed compare-exchange.
    function: Callable[..., tuple[bytes, ...]]
    arguments: tuple[Any, ...]
    failure_order: int = RELAXED

    def __call__(self, old: bytes) -> tuple[bytes, ...]:
        return self.function(old, *self.arguments)


OPAQUE = "opaque"  # the `code` of a word that stands for the state of a lock or a queue


class Access(NamedTuple):
    """One access to the bytes `start:end` of a block."""

    kind: int
    block: int  # which Memory; negative for the queue of sleepers on a word
    start: int
    end: int
    order: int = RELAXED
    data: bytes = b""
    change: Change | None = None
    tears: tuple[int, ...] = ()  # where it comes apart; empty if it is indivisible
    verb: str = ""  # for the report: the method called, or "" for indexing
    code: str = ""  # for the report: the struct code of the value, or "" for raw bytes

    def overlaps(self, other: "Access") -> bool:
        return self.block == other.block and self.start < other.end and other.start < self.end


QUEUE_BYTES = 64  # a bit for each time that a thread sleeps
MAX_THREADS = 64


def queue_of(block: int, offset: int) -> int:
    """The block that stands for the kernel's queue of sleepers on a word."""
    return ~(block << 48 | offset)


def word_of(queue: int) -> tuple[int, int]:
    """The inverse of `queue_of`."""
    return divmod(~queue, 1 << 48)
