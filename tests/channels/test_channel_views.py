"""reserve() and borrow(), on a Connection and on a Broadcast."""

import sys
import time

import numpy as np
import pytest
from peers import child, die, make, needs_punching, victim, with_room
from support import PATIENCE, in_thread

import pyfence as pf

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


def test_a_second_reservation_in_one_thread_is_refused(stream):
    with stream[0].reserve(1), pytest.raises(RuntimeError, match="reserve"), stream[0].reserve(1):
        pass


@sizes
def test_a_reservation_keeps_no_other_sender_out(stream, size):
    with stream[0].reserve(size) as view:
        view[0] = 1
        stream[0].trim(1)
        in_thread(stream[0].send_bytes, b"\2", 0, None, 0).result(PATIENCE)
        stream[0].send_bytes(b"\3", timeout=0)
    assert stream[1].recv_bytes_many(3) == [b"\2", b"\3", b"\1"]


def test_a_reservation_may_be_left_in_another_thread_than_entered_it(stream):
    block = stream[0].reserve(2)
    in_thread(block.__enter__).result(PATIENCE)[:] = b"ab"
    block.__exit__(None, None, None)
    assert stream[1].recv_bytes(timeout=0) == b"ab"


def test_a_reservation_whose_handle_is_closed_meanwhile_sends_nothing(stream):
    with pytest.raises(OSError, match="closed"), stream[0].reserve(100_000) as view:
        stream[0].close()
        view[-1] = 1
    assert list(stream[1]) == []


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


@sizes
def test_borrowed_arrays_are_never_overwritten_and_hold_nothing_up(stream, size):
    arrays = [pinned(stream, size) for _ in range(10)]
    churn(stream, size, 30)
    assert all((array == 1).all() for array in arrays)


@sizes
def test_a_kept_piece_of_a_reservation_holds_nothing_up_and_shows_no_other_message(stream, size):
    with stream[0].reserve(size) as view:
        view[0] = 7
        piece = view[:1]
    stream[1].recv_bytes()
    churn(stream, size, 30)
    assert piece[0] == 7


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


def test_a_child_leaves_the_views_of_its_parent_alone(stream):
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
@pytest.mark.parametrize("kind", [pf.Connection, pf.Broadcast])
def test_a_sender_that_is_short_of_memory_waits_for_that_of_the_last_message(kind):
    @with_room(2 << 20)
    def send():
        sender = kind.create(
            "name", capacity=4096, **{"readers": 1} if kind is pf.Broadcast else {}
        )
        receiver = kind.attach("name")
        sender.send_bytes(bytes(1_200_000))
        with pytest.raises(TimeoutError):
            sender.send_bytes(bytes(1_200_000), timeout=0)
        with receiver.borrow():
            sent = in_thread(sender.send_bytes, b"x" * 1_200_000)
            time.sleep(0.03)
        sent.result(PATIENCE)
        assert receiver.recv_bytes() == b"x" * 1_200_000
        with pytest.raises(OSError, match="are free"):
            sender.send_bytes(bytes(3 << 20))
