"""How every kind of object checks, holds and lets go of a caller's buffer."""

import contextlib
import copy
import ctypes
import functools
import gc
import mmap
import pickle
import random
import sys
import time
import weakref

import numpy as np
import pytest
from support import PATIENCE, forked, in_thread, needs_fork, while_asleep

import pyfence as pf

SIZE = 1024
MAKERS = {
    pf.AtomicU64: pf.AtomicU64.from_buffer,
    pf.Fifo: pf.Fifo.create,
    pf.MBarrier: lambda buffer, offset=0: pf.MBarrier.create(buffer, offset, count=1),
    pf.Signal: pf.Signal.create,
}
USES = {
    pf.AtomicU64: lambda word: word.fetch_add(1),
    pf.Fifo: lambda fifo: (fifo.put(b"x", 0), fifo.get(0)),
    pf.MBarrier: lambda barrier: barrier.arrive_and_wait(0),
    pf.Signal: lambda signal: signal.add(1),
}
LAYOUTS = [pf.Fifo, pf.MBarrier, pf.Signal]
each_class = pytest.mark.parametrize("cls", MAKERS)
each_layout = pytest.mark.parametrize("cls", LAYOUTS)


@each_class
@pytest.mark.parametrize(
    ("buffer", "offset", "error", "words"),
    [
        (bytearray(SIZE), 12, ValueError, "offset 12 is not 8-byte aligned.*use 8 or 16"),
        (memoryview(bytearray(SIZE))[1:], 0, ValueError, "aligned in this buffer.*use 7"),
        (bytearray(4), 0, ValueError, "too short: it has 4 bytes"),
        (bytearray(), 0, ValueError, "too short"),
        (bytearray(SIZE), SIZE, ValueError, "too short"),
        (bytearray(SIZE), 1 << 80, ValueError, "too short"),
        (bytearray(SIZE), -8, ValueError, "0 or more"),
        (bytearray(SIZE), 8.0, TypeError, "offset must be an integer"),
        (np.zeros(2 * SIZE)[::2], 0, ValueError, "not contiguous"),
        (np.zeros((32, 32)).T, 0, ValueError, "not contiguous"),
        (np.zeros(SIZE, object), 0, TypeError, "Python objects"),
        (np.zeros(SIZE, [("x", "O")]), 0, TypeError, "Python objects"),
        ([0] * SIZE, 0, TypeError, "list, not a buffer"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_buffer_gets_an_error_that_says_why(cls, buffer, offset, error, words):
    with pytest.raises(error, match=words):
        MAKERS[cls](buffer, offset)


@each_layout
def test_a_layout_needs_a_writable_buffer(cls):
    for verb in (MAKERS[cls], cls.attach):
        with pytest.raises(TypeError, match="read-only"):
            verb(bytes(SIZE))


@each_class
def test_an_object_keeps_its_buffer_unresizable_until_closed(cls):
    buffer = bytearray(SIZE)
    with MAKERS[cls](buffer) as thing:
        USES[cls](thing)
        with pytest.raises(BufferError):
            buffer.clear()
        assert not thing.closed
    buffer.clear()
    assert thing.closed


@each_class
def test_an_object_keeps_its_buffer_alive(cls):
    buffer = np.zeros(SIZE)
    alive, thing = weakref.ref(buffer), MAKERS[cls](buffer)
    del buffer
    USES[cls](thing)
    assert alive() is not None
    del thing
    assert alive() is None


@each_class
def test_the_mapping_under_a_numpy_array_cannot_be_closed_either(cls):
    memory = mmap.mmap(-1, SIZE)
    with MAKERS[cls](np.ndarray(SIZE, "u1", buffer=memory)), pytest.raises(BufferError):
        memory.close()


@each_class
def test_a_cycle_through_the_buffer_is_collected(cls):
    class Owner(bytearray):
        pass

    buffer = Owner(SIZE)
    buffer.thing = MAKERS[cls](buffer)
    alive = weakref.ref(buffer)
    del buffer
    gc.collect()
    assert alive() is None


@each_class
def test_a_closed_object_says_so_and_may_be_closed_again(cls):
    thing = MAKERS[cls](bytearray(SIZE))
    thing.close()
    thing.close()
    with pytest.raises(ValueError, match=f"this {cls.__name__} is closed"):
        USES[cls](thing)


@each_class
def test_an_object_that_was_never_set_up_does_not_crash(cls):
    with pytest.raises((ValueError, AttributeError)):
        USES[cls](cls.__new__(cls))


def test_an_object_cannot_be_set_up_twice():
    word = pf.AtomicU8(1)
    with pytest.raises(RuntimeError, match="set up already"):
        word.__init__(2)
    assert word.load() == 1


@pytest.mark.parametrize(
    "failure",
    [
        lambda memory: pf.Fifo.attach(memory),
        lambda memory: pf.AtomicU64.from_buffer(memory, 3),
        lambda memory: pf.Fifo(256).put(memory),
        lambda memory: pf.Fifo(256).get_into(memory, 0),
        lambda memory: pf.put_signal(memory, b"short", pf.Signal(), 1),
    ],
)
def test_a_live_exception_does_not_keep_the_buffer(failure):
    with mmap.mmap(-1, SIZE) as memory, pytest.raises((ValueError, TimeoutError)) as caught:
        failure(memory)
    assert memory.closed
    assert caught.tb is not None


@pytest.mark.parametrize("wait", [pf.Fifo.get, lambda fifo, t: fifo.borrow(t).__enter__()])
def test_a_live_exception_from_a_wait_does_not_keep_the_buffer(wait):
    with mmap.mmap(-1, SIZE) as memory, pf.Fifo.create(memory) as fifo:
        with pytest.raises(TimeoutError) as caught:
            wait(fifo, 0.001)
    assert memory.closed
    assert caught.tb is not None


@each_layout
def test_closing_detaches_that_handle_alone(cls):
    buffer = bytearray(SIZE)
    first, second = MAKERS[cls](buffer, 8), cls.attach(buffer, 8)
    first.close()
    USES[cls](second)
    assert not second.closed


@needs_fork
@each_class
def test_a_forked_child_that_closes_leaves_the_parent_working(cls):
    thing = MAKERS[cls](mmap.mmap(-1, SIZE))
    with forked(thing.close):
        pass
    USES[cls](thing)
    assert not thing.closed


@pytest.mark.parametrize("duplicate", [pickle.dumps, copy.copy, copy.deepcopy])
def test_an_object_refuses_to_be_copied(duplicate):
    for thing in (pf.AtomicU64(), pf.Fifo(), pf.MBarrier(1), pf.Signal()):
        with pytest.raises(TypeError, match=r"its own storage.*Segment"):
            duplicate(thing)
    with pytest.raises(TypeError, match="a plain buffer"):
        duplicate(pf.AtomicArray(bytearray(8)))


@each_layout
def test_attach_refuses_memory_that_holds_something_else(cls):
    buffer = bytearray(SIZE)
    MAKERS[LAYOUTS[LAYOUTS.index(cls) - 1]](buffer)
    for wrong in (bytearray(SIZE), buffer):
        with pytest.raises(pf.LayoutError, match=f"holds no {cls.__name__}"):
            cls.attach(wrong, timeout=0.002)


@each_layout
def test_attach_refuses_another_version(cls):
    buffer = bytearray(SIZE)
    MAKERS[cls](buffer)
    memoryview(buffer).cast("Q")[0] += 1 << 32
    with pytest.raises(pf.LayoutError, match="layout version"):
        cls.attach(buffer)


@each_layout
def test_attach_can_wait_for_the_creator(cls):
    buffer = bytearray(SIZE)
    attacher = in_thread(lambda: cls.attach(buffer, timeout=None))
    time.sleep(0.01)
    assert not attacher.done()
    MAKERS[cls](buffer)
    USES[cls](attacher.result(PATIENCE))


@each_layout
def test_a_header_overwritten_with_garbage_is_a_layout_error(cls):
    buffer = bytearray(SIZE)
    thing = MAKERS[cls](buffer)
    buffer[:128] = random.Random(1).randbytes(128)
    with pytest.raises(pf.LayoutError, match="corrupt"):
        USES[cls](thing)
    with pytest.raises(pf.LayoutError):
        cls.attach(buffer)


@each_class
def test_an_array_over_a_closed_mapping_is_refused(cls):
    memory = mmap.mmap(-1, SIZE)
    array = np.ndarray(SIZE, "u1", buffer=memory)[8:]
    memory.close()
    try:
        MAKERS[cls](array)
    except ValueError as error:  # pytest must not print the array
        refusal = str(error)
    assert "memory under this array is closed" in refusal


WRAPPERS = {
    "array": lambda array: array,
    "view": memoryview,
    "PickleBuffer": pickle.PickleBuffer,
    "array of a view": lambda array: np.asarray(memoryview(array)),
    "array of a PickleBuffer": lambda array: np.ndarray(SIZE, "u1", pickle.PickleBuffer(array)),
    "as_strided": np.lib.stride_tricks.as_strided,
}
each_wrapper = pytest.mark.parametrize("wrap", WRAPPERS.values(), ids=WRAPPERS)
each_call = pytest.mark.parametrize(
    "call",
    ["put", "put_many", "get_into"]
    + ["send_bytes", "send_bytes_many", "recv_bytes_into"] * (sys.platform != "win32"),
)


def blocked(call, full=True):
    """A call that takes a buffer and has to wait, and a function that ends that wait."""
    if call in ("put", "put_many", "get_into"):
        sender = receiver = pf.Fifo(8 * SIZE)
        send, receive = sender.put, receiver.get
    else:
        receiver, sender = pf.Pipe(False, 8 * SIZE)
        send, receive = sender.send_bytes, receiver.recv_bytes
    if call.endswith("into"):
        return getattr(receiver, call), lambda: send(b"x")
    with contextlib.suppress(TimeoutError):
        while full:
            send(bytes(SIZE), timeout=0)
    function = (lambda data: getattr(sender, call)([data])) if call.endswith("many") else send
    return function, lambda: (receive(), receive())


@each_wrapper
@each_call
def test_the_mapping_under_an_array_cannot_be_closed_during_a_wait(call, wrap):
    memory, (function, unblock) = mmap.mmap(-1, SIZE), blocked(call)
    waiter = in_thread(function, wrap(np.ndarray(SIZE, "u1", buffer=memory)))
    time.sleep(0.01)
    with contextlib.suppress(BufferError):
        memory.close()
    unblock()
    # The close may come before the call holds the mapping, which then refuses it.
    problem = str(waiter.exception(PATIENCE))
    assert problem.startswith("the memory under this array is closed" if memory.closed else "None")


@each_wrapper
@each_call
def test_a_message_over_a_closed_mapping_is_refused(call, wrap):
    memory, (function, _) = mmap.mmap(-1, SIZE), blocked(call, full=False)
    waiter = functools.partial(in_thread, function, wrap(np.ndarray(SIZE, "u1", buffer=memory)))
    memory.close()
    problem = str(waiter().exception(PATIENCE))  # pytest must not print the array
    assert problem.startswith("the memory under this array is closed")


class Span(ctypes.Structure):
    _fields_ = (("base", ctypes.c_char_p), ("length", ctypes.c_size_t))


@pytest.mark.parametrize("wrap", [lambda span: span, lambda span: np.ndarray(8, "u1", span)])
def test_a_pointer_in_a_message_is_not_followed(wrap):
    wild = b"\x10" * ctypes.sizeof(Span)
    message, fifo = wrap(Span.from_buffer_copy(wild)), pf.Fifo()
    fifo.put(message)
    assert wild.startswith(fifo.get())


@each_class
def test_another_thread_can_close_and_so_free_the_buffer(cls):
    memory = mmap.mmap(-1, SIZE)
    thing = MAKERS[cls](memory)
    while_asleep(thing.close, memory.close)
    assert memory.closed


@pytest.mark.parametrize("finish", ["wait_all", "close"])
def test_another_thread_can_finish_a_copy_and_so_free_the_buffer(finish):
    memory = mmap.mmap(-1, SIZE)
    with pf.CopyEngine() as engine:
        engine.copy(memory, bytes(SIZE))
        engine.copy(np.ndarray(SIZE, "u1", buffer=bytearray(SIZE)), memory)
        while_asleep(getattr(engine, finish), memory.close)
    assert memory.closed
