import array
import errno
import multiprocessing
import os
import select
import selectors
import signal
import time
from multiprocessing.connection import wait
from multiprocessing.reduction import DupFd

import numpy as np
import pytest
from peers import METHODS, SMALL, child, die, expect, idle, kill, send_and_die, victim
from support import PATIENCE, in_thread, python

import pyfence as pf


@pytest.fixture
def ends():
    first, second = pf.Pipe(capacity=SMALL)
    with first, second:
        yield first, second


def readable(end):
    return bool(select.select([end], [], [], 0)[0])


def test_a_duplex_pipe_carries_both_ways(ends):
    ends[0].send("there"), ends[1].send("back")
    assert (ends[0].recv(), ends[1].recv()) == ("back", "there")


def test_offsets_count_bytes_not_items(ends):
    into = array.array("i", [0] * 3)
    ends[0].send_bytes(array.array("i", [1, 2, 3]), 4, 4)
    assert (ends[1].recv_bytes_into(into, 8), list(into)) == (4, [0, 0, 2])


@pytest.mark.parametrize(
    ("buffer", "text"), [(b"1234", "read-only"), (np.zeros(8, "u1")[::2], "contiguous")]
)
def test_a_bad_buffer_to_receive_into_says_why_and_loses_nothing(ends, buffer, text):
    ends[0].send_bytes(b"x")
    with pytest.raises((TypeError, ValueError), match=text):
        ends[1].recv_bytes_into(buffer)
    assert ends[1].recv_bytes() == b"x"


def test_a_batch_of_bytes_counts_what_went_before_a_bad_one(ends):
    with pytest.raises(TypeError, match="encode") as caught:
        ends[0].send_bytes_many([b"a", bytearray(b"b"), "c"])
    assert (caught.value.sent, ends[1].recv_bytes_many(5)) == (2, [b"a", b"b"])


def test_the_end_of_the_file_waits_for_the_last_holder(ends):
    with victim(idle) as holder:
        ends[0].close()
        assert not ends[1].poll(0.02)
        kill(holder)
    assert ends[1].poll()


def test_an_end_that_is_garbage_is_closed():
    assert list(pf.Pipe()[0]) == []


def test_a_child_that_exits_without_closing_has_not_died(ends):
    with child(ends[0].send, 1):
        ends[0].close()
        assert list(ends[1]) == [1]


@pytest.mark.parametrize("method", METHODS)
def test_what_was_sent_before_the_receiver_started_arrives(ends, method):
    ends[0].send_many([1, bytes(100_000)])
    ends[0].close()
    with child(expect, ends[1], [1, bytes(100_000)], method=method):
        ends[1].close()


@pytest.mark.parametrize("method", ["fork", pytest.param("spawn", marks=pytest.mark.one_backend)])
def test_a_killed_sender_is_peer_died_after_the_drain(stream, method):
    sender, receiver = stream
    with victim(send_and_die, sender, [1, 2], method=method):
        sender.close()
    assert receiver.recv_many(5) == [1, 2]
    with pytest.raises(pf.PeerDied):
        list(receiver)


def test_no_part_of_a_killed_senders_last_message_arrives(stream):
    def die_in_the_middle():
        sender.send_bytes(b"whole")
        with sender.reserve(100) as view:
            view[:50] = bytes(50)
            die()

    sender, receiver = stream
    with victim(die_in_the_middle):
        sender.close()
        assert receiver.recv_bytes() == b"whole"
        with pytest.raises(pf.PeerDied):
            receiver.recv_bytes()


def test_a_sender_that_dies_in_a_reservation_does_not_stop_another(ends):
    def die_in_the_middle():
        with ends[0].reserve(100_000):
            die()

    with victim(die_in_the_middle):
        pass
    ends[0].send(bytes(100_000), timeout=PATIENCE)
    assert ends[1].recv() == bytes(100_000)


@pytest.mark.parametrize("sending", [False, True])
def test_a_waiter_learns_that_its_peer_was_killed(stream, sending):
    sender, receiver = stream
    with victim(idle) as peer:
        (receiver if sending else sender).close()
        waiter = in_thread(sender.send_many, range(10_000)) if sending else in_thread(receiver.recv)
        time.sleep(0.02)
        kill(peer)
        assert isinstance(waiter.exception(PATIENCE), pf.PeerDied)


def test_a_sender_with_room_learns_that_its_peer_was_killed(stream):
    sender, receiver = stream
    with victim(idle) as peer:
        receiver.close()
        sender.send(1)
        kill(peer)
    time.sleep(0.05)
    with pytest.raises(pf.PeerDied):
        sender.send(2)


def test_sending_to_a_closed_end_is_a_broken_pipe_and_no_death(stream):
    stream[0].send(1)
    stream[1].close()
    with pytest.raises(BrokenPipeError) as caught:
        stream[0].send(2)
    assert (type(caught.value), caught.value.errno) == (BrokenPipeError, errno.EPIPE)


def test_the_descriptor_is_readable_exactly_while_a_message_waits(ends):
    ends[0].send(0)
    ends[1].recv()
    for count in (1, 3, 1):
        assert not readable(ends[1])
        ends[0].send_many(range(count))
        for _ in range(count):
            assert readable(ends[1])
            ends[1].recv()
    assert not readable(ends[1])
    ends[0].close()
    assert readable(ends[1])


def test_wait_takes_it_among_standard_connections(ends):
    ours, theirs = multiprocessing.Pipe()
    ends[0].send(1)
    assert wait([ours, ends[1], ends[0]], 0) == [ends[1]]
    theirs.close()


def test_a_selector_neither_misses_a_message_nor_invents_one(ends):
    def send():
        for number in range(3000):
            ends[0].send(number)
            end = time.perf_counter() + number % 23 * 2e-6
            while time.perf_counter() < end:
                pass

    with child(send), selectors.DefaultSelector() as selector:
        selector.register(ends[1], selectors.EVENT_READ)
        for number in range(3000):
            assert selector.select(PATIENCE)
            assert ends[1].recv(timeout=0) == number


@pytest.mark.one_backend
def test_an_unrelated_program_attaches_by_name():
    with pf.Connection.create("name") as ours:
        ours.send(20)
        python("import pyfence; c = pyfence.Connection.attach('name'); c.send(c.recv() + 1)")
        assert list(ours) == [21]


def test_a_named_connection_has_one_peer():
    with pf.Connection.create("name"), pf.Connection.attach("name"):
        with pytest.raises(ConnectionRefusedError, match="both its ends"):
            pf.Connection.attach("name")


def test_a_named_connection_notices_a_killed_peer_despite_other_children():
    with pf.Connection.create("name") as ours, victim(idle) as bystander:
        with victim(lambda: die(pf.Connection.attach("name"))), pytest.raises(pf.PeerDied):
            ours.recv()
        kill(bystander)


def test_a_stopped_creator_is_no_obstacle_to_attaching():
    def create():
        with pf.Connection.create("name") as ours:
            os.kill(os.getpid(), signal.SIGSTOP)
            ours.send(ours.recv(PATIENCE))

    with child(create) as creator:
        os.waitpid(creator.pid, os.WUNTRACED)
        with pf.Connection.attach("name") as theirs:
            theirs.send(1)
            os.kill(creator.pid, signal.SIGCONT)
            assert theirs.recv(PATIENCE) == 1


def test_a_subclass_that_overrides_send_sees_each_item_of_a_batch():
    class Marking(pf.Connection):
        def send(self, obj, timeout=None):
            super().send(f"sent {obj}", timeout)

        def send_bytes(self, buf, offset=0, size=None, timeout=None):
            super().send_bytes(buf.upper(), offset, size, timeout)

    with Marking.create("name") as ours, pf.Connection.attach("name") as theirs:
        ours.send_many([1, 2]), ours.send_bytes_many([b"a", b"b"])
        assert theirs.recv_many(2) == ["sent 1", "sent 2"]
        assert theirs.recv_bytes_many(2) == [b"A", b"B"]


def test_a_descriptor_travels_as_a_dup_fd(ends):
    read, write = os.pipe()
    ends[0].send(DupFd(write))
    os.write(arrived := ends[1].recv().detach(), b"x")
    assert os.read(read, 1) == b"x"
    for number in (read, write, arrived):
        os.close(number)
