"""The public classes and functions whose modules load on first use. _core/forward.py says how.

Each declaration repeats the slots of its definition, and names the members that a program can reach
before it has an instance. tests/test_first_use.py compares the two.
"""

from __future__ import annotations

from ._atomics.words import HOT, Words
from ._core.backend import fast
from ._core.forward import declare, declare_function, definition, end_declarations
from ._core.handle import Handle, Word

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

AtomicArray = declare(
    "_atomics.array",
    "AtomicArray",
    Words,
    f"__new__ __init__ __len__ _within {HOT} wait notify_one notify_all "
    "add_at min_at max_at and_at or_at xor_at",
)

# Hand-offs

_LAYOUT = "__init__ create attach nbytes"

Fifo = declare(
    "_handoffs.fifo",
    "Fifo",
    Handle,
    f"{_LAYOUT} __iter__ capacity max_message shutdown put try_put put_many reserve trim "
    "put_rows get try_get get_many get_into get_rows borrow",
    slots="_capacity _max_message",
)
MBarrier = declare(
    "_handoffs.mbarrier",
    "MBarrier",
    Handle,
    f"{_LAYOUT} arrive arrive_and_wait arrive_drop arrive_expect_tx expect_tx complete_tx inval "
    "wait wait_parity test_wait",
)
Signal = declare("_handoffs.signal", "Signal", Word, f"{_LAYOUT} address load set add wait_until")

_CLOSING = "__init__ __enter__ __exit__ __reduce__ __repr__ close closed"

CopyEngine = declare(
    "_handoffs.copy_engine",
    "CopyEngine",
    object,
    f"{_CLOSING} copy put_signal commit_group wait_group wait_all",
    slots="__weakref__ _thread",
)


def put_signal(dest: Any, src: Any, signal: Any, value: Any, op: str = "set") -> None:
    """Copy `src` to `dest`, and then set `signal` to `value` or, with op="add", add to it.

    Whoever sees the update sees the data. The buffers are contiguous and equally long, and `dest`
    overlaps neither `src` nor the signal; otherwise nothing is written.
    """
    definition("put_signal")(dest, src, signal, value, op)


put_signal = declare_function("_handoffs.signal", fast("signal", put_signal))

# Shared memory

Segment = declare(
    "_shm.segment",
    "Segment",
    object,
    f"{_CLOSING} __copy__ create attach name size buf",
    slots="__weakref__ _name _open _size",
)


class _ByMemory(type):
    pass


class _Named(metaclass=_ByMemory):
    __slots__ = ()


SharedArray = declare("_shm.shared_array", "SharedArray", _Named, "__new__ create attach name")

# Locks and their kin


class _Sync(Handle):
    __slots__ = ("_arena", "_lost", "_name")


_NAMED = "__init__ __copy__ __reduce__ __repr__ create attach name"
_SYNC = f"{_NAMED} _on close"
_GATE = f"{_SYNC} __enter__ __exit__ acquire release locked"

Lock = declare("_sync.lock", "Lock", _Sync, f"{_GATE} recover")
RLock = declare("_sync.lock", "RLock", _Sync, f"{_GATE} recover")
Semaphore = declare("_sync.semaphore", "Semaphore", _Sync, f"{_GATE} get_value")
BoundedSemaphore = declare("_sync.semaphore", "BoundedSemaphore", Semaphore, "")
Event = declare("_sync.event", "Event", _Sync, f"{_SYNC} set clear is_set wait")
Condition = declare(
    "_sync.condition",
    "Condition",
    _Sync,
    f"{_GATE} recover wait wait_for notify notify_all",
    slots="_home _lock _waiters",
)
Barrier = declare(
    "_sync.barrier",
    "Barrier",
    _Sync,
    f"{_SYNC} wait reset abort parties n_waiting broken",
    slots="_action _timeout_ns",
)

# Channels


class _End(Handle):
    __slots__ = ("_file", "_info", "_turns", "_uses")


_END = f"{_NAMED} __getstate__ __setstate__ fileno"
_STREAM = (
    f"{_END} __iter__ __aiter__ __anext__ readable writable poll "
    "send send_many send_bytes send_bytes_many asend asend_bytes reserve trim "
    "recv recv_many recv_bytes recv_bytes_many recv_bytes_into arecv arecv_bytes borrow"
)

Connection = declare("_channels.connection", "Connection", _End, _STREAM, slots="_watched_by")
Broadcast = declare("_channels.broadcast", "Broadcast", _End, f"{_STREAM} readers index dropped")
Latest = declare(
    "_channels.latest", "Latest", _End, f"{_STREAM} keep missed peek peek_bytes", slots="_arrays"
)
Queue = declare(
    "_channels.queue",
    "Queue",
    _End,
    f"{_END} __class_getitem__ put put_nowait put_many put_bytes aput "
    "get get_nowait get_many get_bytes aget qsize empty full join_thread cancel_join_thread",
)


def Pipe(duplex: bool = True, capacity: int = 1 << 18) -> tuple[Connection, Connection]:  # type: ignore
    """Two connected ends, as from multiprocessing.Pipe().

    If not `duplex`, the first only receives and the second only sends. A sender waits when about
    `capacity` bytes are unread. A message may be larger.
    """
    return definition("Pipe")(duplex, capacity)  # type: ignore[no-any-return]


declare_function("_channels.connection", Pipe)

end_declarations()
