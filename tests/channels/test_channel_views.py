"""reserve() and borrow(), on a Connection and on a Broadcast."""

import sys
import time

import numpy as np
import pytest
from peers import child, die, make, memory_of, needs_punching, victim
from support import PATIENCE, in_thread

import pyfence as pf
from pyfence import _segment_system
from pyfence._channels import end

pins = pytest.mark.skipif(sys.implementation.name != "cpython", reason="views are of copies")
sizes = pytest.mark.parametrize("size", [500, 100_000])


def churn(stream, size, count):
    for _ in range(count):
        stream[0].send_bytes(b"\xee" * size, timeout=0)
        assert stream[1].recv_bytes() == b"\xee" * size


def pinned(stream, size):
    stream[0].send_bytes(b"\1" * size)
    with stream[1].borrow() as view:
        return np.ndarray(size, np.uint8, buffer=view)


@pytest.mark.parametrize("size", [0, 1, 1024, 100_001])
def test_a_message_is_written_and_read_in_place(stream, size):
    for number in range(10):
        with stream[0].reserve(size) as view:
            view[:] = bytes([number]) * size
            assert not stream[1].poll()
        with stream[1].borrow() as view:
            assert view == bytes([number]) * size and view.readonly


@sizes
def test_trim_sends_fewer_bytes(stream, size):
    with stream[0].reserve(size) as view:
        view[:3] = b"abc"
        with pytest.raises(ValueError, match=f"only {size}"):
            stream[0].trim(size + 1)
        stream[0].trim(3)
    assert stream[1].recv_bytes() == b"abc"
    with pytest.raises(RuntimeError, match="nothing to trim"):
        stream[0].trim(1)


@sizes
def test_a_block_that_raises_sends_nothing(stream, size):
    for _ in range(20):
        with pytest.raises(KeyError), stream[0].reserve(size):
            raise KeyError
    assert not stream[1].poll()
    churn(stream, size, 2)


@sizes
def test_a_view_of_an_abandoned_reservation_alters_no_later_message(stream, size):
    with pytest.raises(KeyError), stream[0].reserve(size) as view:
        array = np.frombuffer(view, np.uint8)
        raise KeyError
    stream[0].send_bytes(b"\1" * size)
    array[:] = 2
    assert stream[1].recv_bytes() == b"\1" * size


def test_sending_inside_ones_own_reservation_is_refused(stream):
    with stream[0].reserve(1), pytest.raises(RuntimeError, match="reserve"):
        stream[0].send(1)


def test_another_thread_sends_after_the_reservation(stream):
    with stream[0].reserve(1) as view:
        view[0] = 1
        sent = in_thread(stream[0].send_bytes, b"\2")
    sent.result(PATIENCE)
    assert sorted(stream[1].recv_bytes_many(2)) == [b"\1", b"\2"]


def test_the_view_ends_with_the_block(stream):
    stream[0].send_bytes(b"x")
    with stream[1].borrow() as view:
        pass
    with pytest.raises(ValueError, match="released"):
        view[0]


@sizes
def test_arrays_that_are_rebound_in_a_loop_never_stall_it(stream, size):
    for number in range(40):
        with stream[0].reserve(size, timeout=0) as view:
            written = np.frombuffer(view, np.uint8)
            written[:] = number
        with stream[1].borrow() as view:
            read = np.frombuffer(view, np.uint8)
        assert (read == number).all()


@pins
@sizes
def test_a_borrowed_array_is_never_overwritten(stream, size):
    array = pinned(stream, size)
    with pytest.raises(TimeoutError):
        churn(stream, size, 20)
    assert (array == 1).all()
    del array
    churn(stream, size, 20)


@pins
@sizes
def test_a_receiver_whose_own_pin_stalls_the_sender_is_told(stream, size, monkeypatch):
    monkeypatch.setattr(end, "HANDED_ON_S", 0)
    array = pinned(stream, size)
    sent = in_thread(stream[0].send_bytes_many, [bytes(size)] * 20)
    received = 0
    with pytest.raises(BufferError, match="pins"):
        while True:
            received += len(stream[1].recv_bytes_many(20))
    del array
    while received < 20:
        received += len(stream[1].recv_bytes_many(20))
    assert sent.result(PATIENCE) == 20


@pins
@sizes
def test_a_sender_whose_own_pin_stalls_it_is_told(stream, size):
    with stream[0].reserve(size) as view:
        piece = view[:1]
    stream[1].recv_bytes()
    with pytest.raises(BufferError, match="pins"):
        churn(stream, size, 20)
    del piece
    churn(stream, size, 20)


@sizes
def test_a_borrowed_array_survives_close_while_the_channel_goes_on(size):
    with pf.Broadcast.create(readers=2, capacity=4096) as writer:
        with pf.Broadcast.attach(writer.name) as closing:
            array = pinned((writer, closing), size)
        with pf.Broadcast.attach(writer.name) as other:
            other.recv_bytes()
            churn((writer, other), size, 30)
    assert (array == 1).all()


def test_the_pins_of_a_dead_process_hold_nothing():
    stream = make("pipe")
    with victim(lambda: die(pinned(stream, 500))):
        pass
    churn(stream, 500, 30)


def test_a_child_gets_copies_while_its_parent_has_pins(stream):
    def use_both():
        with stream[0].reserve(2) as view:
            view[:] = b"ab"
        with stream[1].borrow() as view:
            assert view == b"ab"

    with stream[0].reserve(1) as view:
        written = view[:]
        written[0] = 7
    with stream[1].borrow() as view, child(use_both):
        pass
    assert written[0] == 7


@pins
@needs_punching
def test_a_sender_that_is_short_of_memory_waits_for_that_of_the_last_message(stream, monkeypatch):
    sender, receiver = stream
    monkeypatch.setattr(_segment_system, "free_bytes", lambda _: 1_500_000 - memory_of(sender))
    sender.send_bytes(bytes(1_000_000))
    with pytest.raises(TimeoutError):
        sender.send_bytes(bytes(1_000_000), timeout=0)
    with receiver.borrow():
        sent = in_thread(sender.send_bytes, b"x" * 1_000_000)
        time.sleep(0.03)
    sent.result(PATIENCE)
    assert receiver.recv_bytes() == b"x" * 1_000_000
    with pytest.raises(OSError, match="are free"):
        sender.send_bytes(bytes(2_000_000))


def test_a_pin_that_another_thread_soon_drops_is_waited_for(stream):
    def drop(arrays):
        time.sleep(0.15)
        arrays.clear()

    in_thread(drop, [pinned(stream, 500)])
    in_thread(stream[0].send_bytes_many, [bytes(500)] * 20)
    assert [stream[1].recv_bytes() for _ in range(20)] == [bytes(500)] * 20


class SlowToLoad:
    def __reduce__(self):
        return dawdle, (bytes(40_000),)


def dawdle(ballast):
    time.sleep(0.3)
    return "slow"


def test_an_object_that_another_thread_is_unpickling_is_no_pin_to_complain_of(stream, monkeypatch):
    monkeypatch.setattr(end, "HANDED_ON_S", 0)
    sender, receiver = stream
    threads = [in_thread(list, receiver) for _ in range(2)]
    sender.send_many([SlowToLoad(), *[bytes(500)] * 20], PATIENCE)
    sender.close()
    assert sum(len(thread.result(PATIENCE)) for thread in threads) == 21
