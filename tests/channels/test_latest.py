"""Latest: the newest values of a writer that never waits."""

import asyncio
import collections
import copy
import errno
import itertools
import os
import select
import signal
import time
from multiprocessing import BufferTooShort

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from peers import (
    child,
    die,
    eventually,
    expect,
    memory_of,
    needs_holes,
    needs_punching,
    victim,
    with_room,
)
from support import PATIENCE, in_thread, python

import pyfence as pf

MB = 1 << 20


@pytest.fixture
def ends():
    with pf.Latest.create() as writer, pf.Latest.attach(writer.name) as reader:
        yield writer, reader


def value(number, size):
    return bytes([number % 256]) * size


def is_whole(data):
    return data == data[:1] * len(data)


SIZES = [0, 1, 7, 8, 9, 64, 65, 255, 256, 257, 2047, 2048, 2049, 4096, 4097, 40_000, 65_536, 65_537]
calls = st.sampled_from(SIZES) | st.sampled_from(["recv", "into", "borrow", "peek", "attach"])


@given(
    st.sampled_from([1, 2, 17, 18, 114, 1000, 4000]), st.lists(st.tuples(calls, st.integers(1, 20)))
)
def test_it_behaves_as_a_bounded_deque_with_a_cursor_for_each_reader(keep, script):
    def receive(reader, how):
        if how == "recv":
            return reader.recv_bytes(timeout=0)
        if how == "borrow":
            with reader.borrow(0) as view:
                return bytes(view)
        into = bytearray(max(SIZES))
        return into[: reader.recv_bytes_into(into, timeout=0)]

    kept, count = collections.deque(maxlen=keep), 0
    with pf.Latest.create(keep=keep) as writer:
        reader, cursor, missed = pf.Latest.attach(writer.name), 0, 0
        for call, times in script[:12]:
            for _ in range(times if isinstance(call, int) else times % 3 + 1):
                oldest = count - len(kept)
                assert (reader.poll(), reader.missed) == (cursor < count, missed)
                if isinstance(call, int):
                    kept.append(value(count, call))
                    writer.send_bytes(kept[-1], timeout=0)
                    count += 1
                elif call == "attach":
                    reader, cursor, missed = pf.Latest.attach(writer.name), oldest, 0
                elif call == "peek" and kept:
                    assert reader.peek_bytes() == kept[-1]
                elif call != "peek" and cursor < count:
                    missed += max(oldest - cursor, 0)
                    cursor = max(oldest, cursor) + 1
                    assert receive(reader, call) == kept[cursor - 1 - oldest]
                else:
                    with pytest.raises(TimeoutError):
                        reader.peek(0) if call == "peek" else receive(reader, call)


@pytest.mark.parametrize("length", [3, 100, 300, 300_000])
def test_an_array_arrives_and_can_be_peeked_at(ends, length):
    ends[0].send({"image": np.arange(length)})
    for arrived in ends[1].peek(), ends[1].recv(), ends[1].peek():
        assert arrived["image"].tolist() == list(range(length))


def test_each_end_has_its_own_calls(ends):
    writer, reader = ends
    assert (writer.keep, reader.keep, writer.writable, reader.writable) == (1, 1, True, False)
    for call in (writer.recv, writer.peek, writer.poll, lambda: reader.send(1)):
        with pytest.raises(OSError, match="-only"):
            call()
    reader.close()
    for call in (reader.peek, reader.recv, lambda: reader.missed):
        with pytest.raises(OSError, match="closed"):
            call()
    writer.send("nobody listens")


def test_bad_arguments_are_refused(ends):
    for keep in (0, -1, 65_537):
        with pytest.raises(ValueError, match="keep"):
            pf.Latest.create(keep=keep)
    with pytest.raises(TypeError, match="create"):
        pf.Latest()
    with pytest.raises(pf.LayoutError, match="is a Latest"):
        pf.Broadcast.attach(ends[0].name)
    with pytest.raises(ValueError, match="timeout"):
        ends[1].peek(-1)


def test_a_value_that_does_not_fit_leaves_the_buffer_alone(ends):
    ends[0].send_bytes(b"12345")
    with pytest.raises(BufferTooShort, match="12345"):
        ends[1].recv_bytes_into(into := bytearray(4))
    assert into == bytes(4)


@pytest.mark.parametrize("size", [10, 100_000])
def test_a_reservation_shows_only_when_it_ends_well(ends, size):
    writer, reader = ends
    with writer.reserve(size) as view:
        view[:] = value(1, size)
        writer.trim(size - 1)
        assert not reader.poll()
    with pytest.raises(KeyError), writer.reserve(size) as view:
        view[:] = value(2, size)
        raise KeyError
    assert reader.peek_bytes() == value(1, size - 1)


def test_a_view_keeps_its_value_whatever_comes_after(ends):
    writer, reader = ends
    writer.send_bytes(value(1, MB))
    with reader.borrow() as view:
        kept = np.frombuffer(view, np.uint8)
    for number in range(2, 10):
        writer.send_bytes(value(number, MB), timeout=0)
    writer.close(), reader.close()
    assert not kept.flags.writeable and (kept == 1).all()


def test_waiters_are_woken_by_the_first_value(ends):
    writer, reader = ends
    waiting = [in_thread(call) for call in (reader.peek, reader.recv, reader.peek)]
    time.sleep(0.02)
    writer.send("first")
    assert [each.result(PATIENCE) for each in waiting] == ["first"] * 3


def test_close_ends_a_peek(ends):
    waiting = in_thread(ends[1].peek)
    time.sleep(0.02)
    ends[1].close()
    assert "closed" in str(waiting.exception(PATIENCE))


def test_an_event_loop_and_a_selector_are_woken(ends):
    writer, reader = ends

    async def main():
        asyncio.get_running_loop().call_later(0.01, writer.send, 1)
        first = await reader.arecv()
        assert not select.select([reader], [], [], 0)[0]
        await writer.asend(2)
        assert select.select([reader], [], [], PATIENCE)[0]
        writer.close()
        return [first] + [each async for each in reader]

    assert asyncio.run(main()) == [1, 2]


def test_threads_may_share_both_ends():
    def send(first):
        for number in range(first, 2000, 2):
            writer.send((number, value(number, number % 3 * 200)))

    with pf.Latest.create(keep=100) as writer, pf.Latest.attach(writer.name) as reader:
        readers = [in_thread(list, reader) for _ in range(2)]
        for each in [in_thread(send, first) for first in range(2)]:
            each.result(PATIENCE)
        writer.close()
        had = [pair for each in readers for pair in each.result(PATIENCE)]
        assert len(dict(had)) == len(had) == 2000 - reader.missed
        assert all(data == value(number, number % 3 * 200) for number, data in had)


def test_after_the_writer_has_closed_the_values_stay_and_the_name_is_free():
    with pf.Latest.create("name", keep=2) as writer, pf.Latest.attach("name") as reader:
        with pytest.raises(FileExistsError):
            pf.Latest.create("name")
        writer.send_many(["a", "b", "c"])
        writer.close()
        assert (list(reader), reader.missed, reader.peek()) == (["b", "c"], 1, "c")
        with pf.Latest.create("name") as successor, pf.Latest.attach("name") as newcomer:
            successor.send("new")
            assert (newcomer.peek(), reader.peek()) == ("new", "c")


def test_a_writer_that_sent_nothing_leaves_nothing(ends):
    ends[0].close()
    with pytest.raises(EOFError):
        ends[1].peek()
    with pytest.raises(FileNotFoundError, match="writer"):
        pf.Latest.attach(ends[0].name)


@pytest.mark.parametrize("size", [10, 100_000])
def test_a_killed_writer_leaves_its_last_whole_value_and_can_restart(size):
    def write(attached):
        writer = pf.Latest.create("name")
        attached.recv()
        writer.send_bytes(value(1, size))
        with writer.reserve(size) as view:
            view[:] = value(2, size)
            die()

    ours, theirs = pf.Pipe()
    with ours, theirs, victim(write, theirs):
        reader = pf.Latest.attach("name", PATIENCE)
        ours.send(None)
        assert reader.recv_bytes() == value(1, size)
        with pytest.raises(pf.PeerDied):
            reader.recv_bytes()
    with reader, pf.Latest.attach("name") as late:
        assert reader.peek_bytes() == late.recv_bytes() == value(1, size)
        with pytest.raises(FileNotFoundError):
            pf.Latest.attach("name", 0.01)
        waiting = in_thread(pf.Latest.attach, "name", PATIENCE)
        with pf.Latest.create("name") as successor, waiting.result(PATIENCE) as newcomer:
            successor.send("again")
            assert newcomer.recv() == "again"


@pytest.mark.parametrize("method", ["fork", pytest.param("spawn", marks=pytest.mark.slow)])
def test_a_reader_takes_its_place_along_and_goes_on_by_itself(method):
    with pf.Latest.create(keep=3) as writer, pf.Latest.attach(writer.name) as reader:
        writer.send_many(range(4))
        assert reader.recv() == 1
        with child(expect, reader, [2, 3], method=method):
            writer.close()
        with copy.copy(reader) as twin:
            assert (list(twin), twin.missed) == (list(reader), reader.missed) == ([2, 3], 1)


def test_a_forked_reader_does_not_keep_the_writer_open():
    writer = pf.Latest.create()
    with writer, child(lambda: expect(pf.Latest.attach(writer.name), ["child"])):
        with child(writer.send, "child"):
            writer.close()


def stream_to_readers(sizes, readers, each, keep=1):
    """The writer sends flat out until every reader has had `each` values."""

    def read(name, done):
        with pf.Latest.attach(name) as reader:
            for turn in range(each):
                data = reader.peek_bytes() if turn % 2 else reader.recv_bytes()
                assert len(data) == sizes[data[0] % len(sizes)] and is_whole(data)
        done.fetch_add(1)

    values = [value(number, sizes[number % len(sizes)]) for number in range(3 * len(sizes))]
    with pf.Latest.create(keep=keep) as writer, pf.Segment.create(size=8) as segment:
        done, end = pf.AtomicU64.from_buffer(segment.buf), time.monotonic() + PATIENCE
        running = [child(read, writer.name, done) for _ in range(readers)]
        for process in running:
            process.__enter__()
        while done.load() < readers and time.monotonic() < end:
            writer.send_bytes_many(values * (1 + 10_000 // max(sizes)), timeout=0)
        for process in running:
            process.__exit__(None, None, None)


@pytest.mark.parametrize(
    ("sizes", "each", "keep"),
    [([2048], 3000, 1), ([9, 2049, 700, 5000], 3000, 1), ([1999], 3000, 200), ([6 * MB], 4, 1)],
)
def test_a_fast_writer_neither_tears_values_nor_starves_a_reader(sizes, each, keep):
    stream_to_readers(sizes, 1, each, keep)


@pytest.mark.slow
@pytest.mark.parametrize("keep", [1, 2000])
def test_64_readers_keep_up_with_a_fast_writer(keep):
    stream_to_readers([9, 2049, 700, 70_000], 64, 50, keep)


def hold_a_view(name, how):
    with pf.Latest.attach(name) as reader, reader.borrow() as view:
        first = bytes(view)
        os.kill(os.getpid(), how)
        assert view == first


@pytest.mark.slow
@needs_punching
def test_a_stopped_reader_costs_one_value_and_a_killed_one_nothing():
    def send(count):
        for number in range(count):
            writer.send_bytes(value(number, MB), timeout=0)
        return memory_of(writer) // MB

    with pf.Latest.create() as writer:
        assert send(9) == 2
        with child(hold_a_view, writer.name, signal.SIGSTOP) as stopped:
            os.waitpid(stopped.pid, os.WUNTRACED)
            assert send(8) == 3
            os.kill(stopped.pid, signal.SIGCONT)
        with victim(hold_a_view, writer.name, signal.SIGKILL):
            pass
        eventually(lambda: writer.send(None) or memory_of(writer) < MB)


@needs_holes
def test_memory_follows_what_is_kept():
    with pf.Latest.create(keep=4) as writer:
        for size in itertools.islice(itertools.cycle([MB, 10, 5000, MB - 70_000, 9]), 100):
            writer.send_bytes(bytes(size))
        assert memory_of(writer) < 4 * MB


@needs_holes
@pytest.mark.parametrize(("keep", "size"), [(114, 2048), (1000, 300), (3000, 100)])
def test_many_short_values_are_kept_whole_in_little_memory(keep, size):
    values = [number.to_bytes(4) * (size // 4) for number in range(3 * keep)]
    with pf.Latest.create(keep=keep) as writer, pf.Latest.attach(writer.name) as reader:
        writer.send_bytes_many(values)
        assert reader.recv_bytes_many(keep + 1) == values[-keep:]
        assert memory_of(writer) < 4 * keep * size


@pytest.mark.parametrize("gap", [124, 125, 126, 127, 300])
def test_a_short_value_never_joins_a_block_that_has_been_freed(gap):
    with pf.Latest.create(keep=114) as writer, pf.Latest.attach(writer.name) as reader:
        last = [value(2, 2000), value(3, 60_000), value(4, 2000)]
        writer.send_bytes_many([value(1, 2000), *[b""] * gap, *last])
        assert reader.recv_bytes_many(200)[-3:] == last


def test_a_full_dev_shm_refuses_a_short_value_and_the_writer_goes_on():
    @with_room(MB)
    def _():
        with pf.Latest.create("name", 1000) as writer, pf.Latest.attach("name") as reader:
            with pytest.raises(OSError, match="shared memory") as error:
                writer.send_bytes_many([value(number, 2000) for number in range(1000)])
            assert error.value.errno == errno.ENOSPC
            writer.send_bytes(b"fits its slot", timeout=0)
            sent = [value(number, 2000) for number in range(error.value.sent)]
            assert reader.recv_bytes_many(1000) == [*sent, b"fits its slot"]


@needs_punching
def test_a_small_dev_shm_refuses_a_value_and_keeps_the_last():
    @with_room(64 * MB)
    def _():
        with pf.Latest.create("name") as writer, pf.Latest.attach("name") as reader:
            views = []
            with pytest.raises(OSError, match="shared memory") as error:
                for number in range(11):
                    writer.send_bytes(value(number, 6 * MB))
                    with reader.borrow() as view:
                        views.append(view[:])
            assert error.value.errno == errno.ENOSPC and len(views) == 10
            assert reader.peek_bytes() == value(9, 6 * MB)
            views.clear()
            writer.send_bytes(value(1, 30 * MB))
            assert reader.recv_bytes() == value(1, 30 * MB)


@needs_punching
def test_a_reader_that_stays_leaves_a_successor_the_memory_that_it_does_not_read(ends):
    writer, reader = ends
    with pf.Latest.attach(writer.name) as stays:
        views = []
        for number in range(6):
            writer.send(np.full(MB, number, np.uint8))
            views.append(reader.recv(copy=False))
        writer.close()
        del views[2:]
        assert memory_of(stays) // MB == 6
        assert list(reader) == [] and memory_of(stays) // MB == 3
        reader.close()
        assert (views.pop() == 1).all() and (views.pop() == 0).all()
        assert memory_of(stays) // MB == 1 and (stays.peek() == 5).all()


@pytest.mark.one_backend
def test_ls_shows_what_is_kept():
    with pf.Latest.create("name", keep=3) as writer:
        writer.send_bytes_many([b"1", bytes(3071)])
        listing = python("from pyfence._cli import main; main(['ls'])").stdout
    row = next(line for line in listing.splitlines() if line.startswith("name "))
    assert " Latest " in row and " 2 of 3, 3 KiB " in row
