"""Memory fences, atomics on any buffer, and the hand-offs built on them.

Fences: mb, wmb, rmb and fence between CPUs; dma_* and io_* for devices.
Atomics: AtomicU64 and its kin, and AtomicArray.
Hand-offs in memory that you provide: Fifo, MBarrier, Signal with put_signal, and CopyEngine.
Between processes: Segment, SharedArray, Pipe, Queue, Broadcast and Latest.
Safe from a killed process: Lock, RLock, Semaphore, Event, Condition and Barrier.
To find a missing fence: pyfence.model.
"""

from ._atomics.atomic import (
    AtomicF32,
    AtomicF64,
    AtomicI8,
    AtomicI16,
    AtomicI32,
    AtomicI64,
    AtomicU8,
    AtomicU16,
    AtomicU32,
    AtomicU64,
)
from ._atomics.fences import (
    cpu_relax,
    dma_mb,
    dma_rmb,
    dma_wmb,
    fence,
    io_mb,
    io_rmb,
    io_wmb,
    mb,
    rmb,
    wmb,
)
from ._core.backend import ffi, lib
from ._core.errors import Error, LayoutError, MessageTooLarge, OwnerDied, PeerDied
from ._core.order import ACQ_REL, ACQUIRE, RELAXED, RELEASE, SEQ_CST, Order
from ._info import get_include, info

__version__ = "0.2.0"

__all__ = [
    "ACQUIRE",
    "ACQ_REL",
    "RELAXED",
    "RELEASE",
    "SEQ_CST",
    "AtomicArray",
    "AtomicF32",
    "AtomicF64",
    "AtomicI8",
    "AtomicI16",
    "AtomicI32",
    "AtomicI64",
    "AtomicU8",
    "AtomicU16",
    "AtomicU32",
    "AtomicU64",
    "Barrier",
    "BoundedSemaphore",
    "Broadcast",
    "Condition",
    "Connection",
    "CopyEngine",
    "Error",
    "Event",
    "Fifo",
    "Latest",
    "LayoutError",
    "Lock",
    "MBarrier",
    "MessageTooLarge",
    "Order",
    "OwnerDied",
    "PeerDied",
    "Pipe",
    "Queue",
    "RLock",
    "Segment",
    "Semaphore",
    "SharedArray",
    "Signal",
    "cpu_relax",
    "dma_mb",
    "dma_rmb",
    "dma_wmb",
    "fence",
    "ffi",
    "get_include",
    "info",
    "io_mb",
    "io_rmb",
    "io_wmb",
    "lib",
    "mb",
    "put_signal",
    "rmb",
    "wmb",
]

# This module must stay a plain one with no __getattr__, or CPython stops specialising calls such as
# pyfence.wmb(). So what is slow to import is only declared, and loads on first use.
TYPE_CHECKING = False  # importing typing would double the import time
if TYPE_CHECKING:
    # Only pickles name the unused modules. This is how PyInstaller and its like find them.
    from . import _handle, _segment, _segment_file, _segment_system  # noqa: F401
    from . import model as model
    from ._atomics.array import AtomicArray
    from ._channels import stream as _stream  # noqa: F401
    from ._channels.broadcast import Broadcast
    from ._channels.connection import Connection, Pipe
    from ._channels.latest import Latest
    from ._channels.queue import Queue
    from ._handoffs.copy_engine import CopyEngine
    from ._handoffs.fifo import Fifo
    from ._handoffs.mbarrier import MBarrier
    from ._handoffs.signal import Signal, put_signal
    from ._shm.segment import Segment
    from ._shm.shared_array import SharedArray
    from ._sync.barrier import Barrier
    from ._sync.condition import Condition
    from ._sync.event import Event
    from ._sync.lock import Lock, RLock
    from ._sync.semaphore import BoundedSemaphore, Semaphore
else:
    del TYPE_CHECKING

    from ._declarations import (
        AtomicArray,
        Barrier,
        BoundedSemaphore,
        Broadcast,
        Condition,
        Connection,
        CopyEngine,
        Event,
        Fifo,
        Latest,
        Lock,
        MBarrier,
        Pipe,
        Queue,
        RLock,
        Segment,
        Semaphore,
        SharedArray,
        Signal,
        put_signal,
    )

    try:
        __import__("pyfence.model")  # only its __init__.py
    except RuntimeError:  # a thread that is importing it waits for this one, and then binds it
        pass

    def __reduce_ex__(protocol):
        """The package pickles by name."""
        return __import__, (__name__,)
