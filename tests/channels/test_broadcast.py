import contextlib
import functools
import gc
import multiprocessing
import operator
import select
import types

import pytest
from peers import (
    METHODS,
    SMALL,
    child,
    die,
    expect,
    idle,
    kill,
    memory_of,
    needs_holes,
    relay,
    victim,
)
from support import PATIENCE

import pyfence as pf


@pytest.fixture
def writer():
    with pf.Broadcast.create("name", readers=2, capacity=SMALL) as made:
        yield made


def attach():
    return pf.Broadcast.attach("name")


def test_every_reader_gets_every_message_and_then_the_end(writer):
    def read():
        expect(attach(), messages)

    messages = [(n, bytes(n * 37 % 3000)) for n in range(1000)]
    with child(read), child(read):
        writer.send_many(messages)
        writer.close()


def test_forked_readers_see_the_end_of_a_broadcast_with_no_messages(writer):
    def read():
        reader = attach()
        attached.put(None)
        expect(reader, [])

    with pf.Queue() as attached, child(read), child(read):
        attached.get(), attached.get()
        writer.close()


def test_a_reader_that_attaches_late_misses_nothing(writer):
    writer.send_many([1, 2])
    with attach() as first:
        assert first.recv_many(5) == [1, 2]
        writer.close()
        with attach() as second:
            assert (list(second), first.index, second.index, writer.index) == ([1, 2], 0, 1, None)


@needs_holes
def test_a_message_is_written_once():
    with pf.Broadcast.create(readers=50) as many:
        many.send(bytes(1 << 20))
        assert memory_of(many) < 2 << 20


def test_the_slowest_reader_sets_the_pace(writer):
    with attach() as fast, attach() as slow:
        sent = writer.send_many(range(1000, 3000), timeout=0)
        assert len(fast.recv_many(5000)) == sent
        with pytest.raises(TimeoutError):
            writer.send(5000, timeout=0)
        slow.recv_many(5)
        writer.send(5000, timeout=0)


def stream_through(writer, reader):
    for number in range(1000):
        writer.send(number, timeout=PATIENCE)
        assert reader.recv() == number


def test_a_dead_reader_is_dropped_and_named(writer):
    with attach() as alive:
        with victim(lambda: die(attach())):
            pass
        stream_through(writer, alive)
        assert writer.dropped == (1,)


def test_a_reader_that_closes_no_longer_counts_and_has_not_died(writer):
    attach().close()
    with attach() as alive:
        stream_through(writer, alive)
        assert writer.dropped == ()


def test_forked_readers_do_not_keep_each_other_alive(writer):
    def read(reader, then):
        reader.recv()
        ready.put(None)
        then(reader)

    with pf.Queue() as ready, contextlib.ExitStack() as children:
        with attach() as first, attach() as second:
            children.enter_context(child(read, first, list))
            quitter = children.enter_context(victim(read, second, lambda r: idle(r.close())))
            writer.send(None)
            ready.get(), ready.get()
        assert writer.send_many(range(1000), timeout=PATIENCE) == 1000
        writer.close()
        kill(quitter)
    pf.Segment.create(size=1).close()  # the victim may have been the last to hold the name


def test_one_reader_too_many_is_refused(writer):
    with attach(), attach(), pytest.raises(ConnectionRefusedError, match="all 2 readers"):
        attach()


def test_each_side_has_only_its_own_calls(writer):
    with attach() as reader:
        with pytest.raises(OSError, match="read-only"):
            reader.send(1)
        with pytest.raises(OSError, match="write-only"):
            writer.recv()


def test_a_reader_that_another_process_died_using_says_so(writer):
    with attach() as shared, attach():
        shared.poll()
        with victim(lambda: die(shared.poll())):
            pass
        writer.send(1)
        with pytest.raises(OSError, match="dropped"):
            shared.recv()


@pytest.mark.parametrize("readers", [0, 1025])
def test_the_number_of_readers_has_limits(readers):
    with pytest.raises(ValueError, match="1 to 1024"):
        pf.Broadcast.create(readers=readers)


@pytest.mark.parametrize("method", METHODS)
def test_a_parent_may_close_a_used_end_that_it_has_given_to_a_child(writer, method):
    writer.send("parent")
    with pf.Queue() as tasks, attach() as reader:
        with child(relay, tasks, {"writer": writer}, method=method):
            writer.close()
            tasks.put("child")
        assert list(reader) == ["parent", "child"]


def test_a_child_that_was_not_given_a_used_end_does_not_keep_it(writer):
    writer.send("only")
    with attach() as reader, victim(idle) as bystander:
        writer.close()
        assert reader.recv() == "only" and reader.poll(5)
        kill(bystander)


def test_a_forked_child_keeps_the_ends_among_its_attributes(writer):
    class Worker(multiprocessing.get_context("fork").Process):
        def run(self):
            assert [reader.recv(PATIENCE) for reader in self.readers] == [1, 1]

    worker = Worker()
    worker.readers = [attach(), attach()]
    worker.start()
    for reader in worker.readers:
        reader.close()
    writer.send(1)
    worker.join(PATIENCE)
    assert worker.exitcode == 0


class Slotted:
    __slots__ = ("end",)

    def __init__(self, end):
        self.end = end

    def get(self):
        return self.end


WRAPPINGS = {
    "attribute": lambda end: functools.partial(getattr, types.SimpleNamespace(end=end), "end"),
    "slot": lambda end: Slotted(end).get,
    "closure": lambda end: lambda: end,
    "default": lambda end: lambda given=end: given,
    "set": lambda end: {end}.pop,
    "nested": lambda end: functools.partial(operator.getitem, {"key": end}, "key"),
}


@pytest.mark.parametrize("wrap", WRAPPINGS.values(), ids=WRAPPINGS)
def test_a_used_end_is_given_to_a_forked_child_however_it_is_wrapped(writer, wrap):
    writer.send("parent")
    with pf.Queue() as tasks, attach() as reader:
        with child(lambda unwrap: relay(tasks, {"writer": unwrap()}), wrap(writer)):
            writer.close()
            tasks.put("child")
        assert list(reader) == ["parent", "child"]


@pytest.mark.parametrize("given", [True, False])
def test_starting_a_process_does_not_go_through_all_its_data(writer, given, monkeypatch):
    def run(before, unwrap, after):
        if tasks.get(timeout=PATIENCE):
            unwrap().send("child")

    data, looked_into = [[number] for number in range(100_000)], []
    referents = gc.get_referents
    monkeypatch.setattr(gc, "get_referents", lambda it: looked_into.append(0) or referents(it))
    writer.send("parent")
    with pf.Queue() as tasks, attach() as reader:
        with child(run, data, Slotted(writer if given else None).get, list(data)):
            writer.close()
            tasks.put(given)
        assert list(reader) == ["parent", "child"][: 1 + given]
    assert 0 < len(looked_into) < len(data) / 4


def test_a_reader_can_be_waited_for_by_its_descriptor(writer):
    with attach() as reader:
        assert not select.select([reader], [], [], 0.01)[0]
        writer.send(1)
        assert select.select([reader], [], [], PATIENCE)[0] and reader.recv(0) == 1
        assert not select.select([reader], [], [], 0.01)[0]
        writer.close()
        assert select.select([reader], [], [], PATIENCE)[0] and list(reader) == []


def test_a_reader_whose_method_can_reach_the_writer_still_sees_the_end(writer):
    class Camera:
        def read(self):
            reader = attach()
            attached.put(None)
            expect(reader, ["only"])

    camera = Camera()
    camera.writer = writer
    writer.send("only")
    with pf.Queue() as attached, child(camera.read):
        attached.get(timeout=PATIENCE)
        writer.close()
