"""Each library's fastest documented way to pass messages from one process to another.

A link is made for a message size and a ring size, both in bytes. Where a library's own method
fits, it is handed out bare, and loops.py writes the call as its users do.
"""

import ctypes
import fcntl
import mmap
import os
import pickle
import queue
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any
from uuid import uuid4

import faster_fifo
import iceoryx2
import numpy
import zeroq
import zmq

from . import MIB
from .crew import cleanup, folder, fork, pf

BATCH = 251
SPIN, YIELD = "pass", "sched_yield()"  # what a loop that polls does between two tries


@dataclass
class Link:
    sender: Callable[[], Callable[[Any], object]]  # each is called once in its own process
    receiver: Callable[[], Callable[[], Any]]
    lends: bool = False  # the receiver returns a `with` block that gives the message
    views: bool = False  # it returns some buffer other than bytes, even for a short message
    polls: str | None = None  # its calls return False and None instead of waiting: SPIN or YIELD
    drops: bool = False  # the sender never waits, and what it returns says nothing
    pickles: bool = False  # it takes only bytes, so the workload pickles for it
    pads: int = 0  # a shorter message arrives filled up with zeros to this length


Maker = Callable[[int, int], Link]


def ring_for(size: int) -> int:
    """Every contender's ring: 1 MiB, or room for eight messages (four of the largest)."""
    return max(MIB, size * (8 if size <= MIB else 4))


def _bare(put: Callable[[Any], object], get: Callable[[], Any], lends: bool = False) -> Link:
    return Link(lambda: put, lambda: get, lends)


def _into(size: int, get_into: Callable[[bytearray], int]) -> Callable[[], bytearray | None]:
    buffer = bytearray(size)
    return lambda: buffer if get_into(buffer) == size else None


def _in_place(size: int, writer: Any, reader: Any) -> Link:
    def put(message: bytes) -> None:
        with writer.reserve(size) as view:
            view[:] = message

    return _bare(put, reader.borrow, lends=True)


# pyfence


def _shared_fifo(ring: int, sleep: bool = True) -> Any:
    return pf.Fifo.create(mmap.mmap(-1, pf.Fifo.nbytes(ring)), sleep=sleep)


def fifo(size: int, ring: int, sleep: bool = True) -> Link:
    shared = _shared_fifo(ring, sleep)
    return _bare(shared.put, shared.get)


def fifo_polling(size: int, ring: int) -> Link:
    return fifo(size, ring, sleep=False)


def fifo_batches(size: int, ring: int) -> Link:
    shared = _shared_fifo(ring)
    return _bare(shared.put_many, partial(shared.get_many, BATCH))


def fifo_rows(size: int, ring: int) -> Link:
    shared = _shared_fifo(ring)

    def receiver() -> Callable[[], Any]:
        out = numpy.empty((BATCH, size), numpy.uint8)
        packed = memoryview(out).cast("B")
        return lambda: packed[: shared.get_rows(out) * size]

    return Link(lambda: shared.put_rows, receiver, views=True)


def fifo_into(size: int, ring: int) -> Link:
    shared = _shared_fifo(ring)
    return _bare(shared.put, _into(size, shared.get_into))


def fifo_in_place(size: int, ring: int) -> Link:
    shared = _shared_fifo(ring)
    return _in_place(size, shared, shared)


def pipe(size: int, ring: int) -> Link:
    reader, writer = pf.Pipe(duplex=False, capacity=ring)
    return _bare(writer.send_bytes, reader.recv_bytes)


def pipe_objects(size: int, ring: int) -> Link:
    reader, writer = pf.Pipe(duplex=False, capacity=ring)
    return _bare(writer.send, reader.recv)


def pipe_views(size: int, ring: int) -> Link:
    reader, writer = pf.Pipe(duplex=False, capacity=ring)
    return _bare(writer.send, partial(reader.recv, copy=False))


def pipe_into(size: int, ring: int) -> Link:
    reader, writer = pf.Pipe(duplex=False, capacity=ring)
    return _bare(writer.send_bytes, _into(size, reader.recv_bytes_into))


def pipe_in_place(size: int, ring: int) -> Link:
    reader, writer = pf.Pipe(duplex=False, capacity=ring)
    return _in_place(size, writer, reader)


def pipe_batches(size: int, ring: int) -> Link:
    reader, writer = pf.Pipe(duplex=False, capacity=ring)
    return _bare(writer.send_bytes_many, partial(reader.recv_bytes_many, BATCH))


def pf_queue(size: int, ring: int) -> Link:
    shared = pf.Queue(capacity=ring)
    return _bare(shared.put, shared.get)


def pf_queue_batches(size: int, ring: int) -> Link:
    shared = pf.Queue(capacity=ring)
    return _bare(shared.put_many, partial(shared.get_many, BATCH))


def broadcast(size: int, ring: int, readers: int = 1, objects: bool = False) -> Link:
    os.environ["PYFENCE_DIR"] = folder("/dev/shm")  # so that no name outlives the crew
    name = uuid4().hex

    def sender() -> Callable[[Any], object]:
        writer = pf.Broadcast.create(name, readers=readers, capacity=ring)
        return writer.send if objects else writer.send_bytes

    def receiver() -> Callable[[], Any]:
        reader = pf.Broadcast.attach(name, timeout=None)
        return reader.recv if objects else reader.recv_bytes

    return Link(sender, receiver)


# The standard library


def _os_pipe(ring: int) -> tuple[Any, Any]:
    reader, writer = fork.Pipe(duplex=False)
    most = int(Path("/proc/sys/fs/pipe-max-size").read_text())
    fcntl.fcntl(writer.fileno(), fcntl.F_SETPIPE_SZ, min(ring, most))
    return reader, writer


def mp_pipe(size: int, ring: int) -> Link:
    reader, writer = _os_pipe(ring)
    return _bare(writer.send_bytes, reader.recv_bytes)


def mp_pipe_objects(size: int, ring: int) -> Link:
    reader, writer = _os_pipe(ring)
    return _bare(writer.send, reader.recv)


def mp_pipe_each(size: int, ring: int, readers: int = 1) -> Link:
    """multiprocessing has no broadcast, so each reader gets a pipe of its own."""
    pipes = [_os_pipe(ring) for _ in range(readers)]
    sends = [writer.send_bytes for _, writer in pipes]
    numbers = fork.SimpleQueue()
    for number in range(readers):
        numbers.put(number)

    def put(message: bytes) -> None:
        for send in sends:
            send(message)

    return Link(lambda: put, lambda: pipes[numbers.get()][0].recv_bytes)


def unbounded(kind: Callable[[], Any], size: int, ring: int) -> Link:
    shared = kind()
    return _bare(shared.put, shared.get)


pf_queue_unbounded = partial(unbounded, lambda: pf.Queue())
mp_queue = partial(unbounded, fork.Queue)
mp_simple_queue = partial(unbounded, fork.SimpleQueue)
simple_queue = partial(unbounded, queue.SimpleQueue)
thread_queue = partial(unbounded, queue.Queue)


# faster-fifo: its serialisers can be replaced, and these are faster than its default ones.


def faster(size: int, ring: int, objects: bool = False, batches: bool = False) -> Link:
    loads, dumps = (pickle.loads, pickle.dumps) if objects else (bytes, bytes)
    shared = faster_fifo.Queue(ring, loads=loads, dumps=dumps)
    if batches:
        return _bare(shared.put_many, partial(shared.get_many, True, 10.0, BATCH))
    return _bare(shared.put, shared.get)


# zeroq


def _zeroq(size: int, ring: int) -> zeroq.Queue:
    shared = zeroq.Queue(f"pyfence-bench-{uuid4().hex}", size, ring // size)
    cleanup.callback(shared.close)
    return shared


def zeroq_blocking(size: int, ring: int) -> Link:
    shared = _zeroq(size, ring)
    return _bare(shared.put, shared.get)


def zeroq_polling(size: int, ring: int) -> Link:
    """Its blocking calls sleep for a millisecond at a time; this burns a core instead."""
    shared = _zeroq(size, ring)
    empty, get_nowait, nothing = shared.empty, shared.get_nowait, zeroq.Empty

    def get() -> bytes:
        while True:
            while empty():
                pass
            try:
                return get_nowait()
            except nothing:
                pass

    return _bare(shared.put, get)


# pyzmq


def pyzmq(size: int, ring: int, readers: int | None = None, objects: bool = False) -> Link:
    """PUSH to PULL or, given `readers`, publish/subscribe that waits for them and drops nothing."""
    address = f"ipc://{folder()}/socket"
    copy = size < zmq.COPY_THRESHOLD

    def socket(kind: int) -> zmq.Socket:
        made = zmq.Context.instance().socket(kind)
        made.hwm = ring // size
        made.sndbuf = made.rcvbuf = ring
        made.reconnect_ivl = 1
        return made

    def sender() -> Callable[[Any], object]:
        out = socket(zmq.XPUB if readers else zmq.PUSH)
        if readers:
            out.xpub_nodrop = out.xpub_verbose = 1
        out.bind(address)
        for _ in range(readers or 0):
            out.recv()
        if objects:
            return out.send_pyobj
        return out.send if copy else partial(out.send, copy=False)

    def receiver() -> Callable[[], Any]:
        into = socket(zmq.SUB if readers else zmq.PULL)
        if readers:
            into.subscribe(b"")
        into.connect(address)
        if objects:
            return into.recv_pyobj
        return into.recv if copy else partial(into.recv, copy=False)

    return Link(sender, receiver)


# iceoryx2


def iceoryx(size: int, ring: int, copy: bool = False, events: bool = False) -> Link:
    """The receiver polls, which is its fastest way, or with `events` sleeps on a listener.

    It reads the message where it lies, or with `copy` makes an array of its own.
    """
    root, prefix = folder(), f"pyfence-bench-{os.getpid()}-{uuid4().hex[:8]}"
    payload = ctypes.c_uint8 * size
    published = fork.Event()
    kept: list[object] = []

    @cleanup.callback
    def remove_segments() -> None:
        for path in Path("/dev/shm").glob(f"{prefix}*"):
            with suppress(FileNotFoundError):
                path.unlink()

    def services() -> tuple[Any, Any]:
        iceoryx2.set_log_level(iceoryx2.LogLevel.Error)
        config = iceoryx2.config.default()
        config.global_cfg.root_path = iceoryx2.Path.new(root)
        config.global_cfg.prefix = iceoryx2.FileName.new(prefix)
        node = iceoryx2.NodeBuilder.new().config(config).create(iceoryx2.ServiceType.Ipc)
        name = iceoryx2.ServiceName.new("bench")
        data = (
            node.service_builder(name)
            .publish_subscribe(type("Payload", (ctypes.Structure,), {"_fields_": [("_", payload)]}))
            .payload_alignment(iceoryx2.Alignment.new(min(size, 64)))
            .subscriber_max_buffer_size(ring // size)
            .enable_safe_overflow(False)
            .history_size(0)
            .max_publishers(1)
            .max_subscribers(1)
            .open_or_create()
        )
        wake = node.service_builder(name).event().open_or_create() if events else None
        kept.extend([node, data, wake])
        return data, wake

    def sender() -> Callable[[Any], object]:
        data, wake = services()
        wait_for_room = iceoryx2.BackpressureStrategy.RetryUntilDelivered
        loan = data.publisher_builder().backpressure_strategy(wait_for_room).create().loan_uninit
        notify = wake.notifier_builder().create().notify if events else None
        published.set()
        memmove, ndarray = ctypes.memmove, numpy.ndarray
        addresses: dict[int, int] = {}  # `.ctypes` is slow, and the arrays live for the whole run

        def put(message: Any) -> None:
            sample = loan()
            source = message
            if type(message) is ndarray and not (source := addresses.get(id(message))):
                source = addresses[id(message)] = message.ctypes.data
            memmove(sample.payload_ptr, source, size)
            sample.assume_init().send()
            if notify:
                notify()

        return put

    def receiver() -> Callable[[], Any]:
        published.wait()  # a publisher waits for room only once the subscriber has connected
        data, wake = services()
        receive = data.subscriber_builder().create().receive
        sleep = wake.listener_builder().create().blocking_wait if events else None
        at, sample = payload.from_address, None

        def get() -> Any:
            nonlocal sample
            sample = None  # gives the last message back
            while (sample := receive()) is None:
                if sleep:
                    sleep()
            view = at(sample.payload_ptr)
            return numpy.frombuffer(view, numpy.uint8).copy() if copy else view

        return get

    return Link(sender, receiver, views=True)
