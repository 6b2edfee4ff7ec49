"""This build sends and receives on the channels that the released one makes."""

import asyncio
import copy
import json
import os
import pickle
import queue
import random
import select
import signal
import sys
import threading
import time
from multiprocessing import BufferTooShort
from multiprocessing.reduction import ForkingPickler

import pytest
from peers import METHODS, child, die, eventually, idle, kill, victim

import pyfence as pf
from checks.common import ROOT, run
from checks.released import children

SIZES = [0, 1, 7, 8, 1000, 1024, 1025, 16384, 16385, 65536, 65537, 300_000, 5 << 20]


def messages(count):
    """Enough to go round each ring, and to use each spill in several sizes."""
    draw = random.Random(count)
    sizes = SIZES + [draw.choice(SIZES[:-1]) + draw.randrange(50) for _ in range(count)]
    return [draw.randbytes(size) for size in sizes]


def connect(old, kind, capacity=4096):
    """The old process's end is `it`. Returns ours: for a broadcast, a reader or else the writer."""
    if kind == "queue":
        old("it = pf.Queue.create('it', capacity=capacity)", capacity=capacity)
        return pf.Queue.attach("it")
    if kind == "pipe":
        old("it = pf.Connection.create('it', capacity=capacity)", capacity=capacity)
        return pf.Connection.attach("it")
    old("it = pf.Broadcast.create('it', readers=1, capacity=capacity)", capacity=capacity)
    if kind == "reader":
        return pf.Broadcast.attach("it")
    writer = pickle.loads(old("passed(it)"))
    # Until the thread that sent the descriptor has closed its copy, that keeps the role too.
    old("multiprocessing.resource_sharer.stop()")
    old("it.close(); it = pf.Broadcast.attach('it')")
    return writer


def verbs(kind):
    return ("put", "get") if kind == "queue" else ("send", "recv")


@pytest.mark.parametrize("kind", ["queue", "pipe", "reader"])
def test_receiving(old, kind):
    (send, recv), sent = verbs(kind), messages(200)
    with connect(old, kind) as end:
        old.start(f"it.{send}_many(sent)", sent=sent)
        assert all(getattr(end, recv)() == each for each in sent)
        assert old.result() == len(sent)


@pytest.mark.parametrize("kind", ["queue", "pipe", "writer"])
def test_sending(old, kind):
    (send, recv), sent = verbs(kind), messages(200)
    with connect(old, kind) as end:
        old.start(f"all(it.{recv}() == each for each in sent)", sent=sent)
        assert getattr(end, f"{send}_many")(sent) == len(sent)
        assert old.result()


def test_the_classes_are_the_public_ones(old):
    name = old("tasks = pf.Queue(); tasks.name")
    with pf.Queue.attach(name) as tasks, children.Doubling.attach(name) as doubling:
        assert isinstance(tasks, pf.Queue)
        assert isinstance(copy.copy(doubling), children.Doubling)
        assert repr(tasks) == f"<pyfence.Queue {name!r}>"
        doubling.put_nowait(1)
        doubling.put_many([2, 3])
        assert old("tasks.get_many(9)") == [2, 4, 6]
        with type(tasks).create() as fresh:
            assert type(fresh) is pf.Queue
    with pytest.raises(ValueError, match="closed"):
        tasks.get()


def test_a_queue_grows_keeps_order_and_shrinks(old):
    name, sent = old("tasks = pf.Queue(); tasks.name"), messages(150)
    with pf.Queue.attach(name) as tasks:
        for receive in (lambda: tasks.get_many(999), lambda: old("tasks.get_many(999)")):
            for index in range(0, len(sent), 20):
                tasks.put_many(sent[index : index + 10])
                old("tasks.put_many(part)", part=sent[index + 10 : index + 20])
            assert tasks.qsize() == old("tasks.qsize()") == len(sent)
            assert (receive() == sent) is True
        assert os.fstat(tasks._file.file).st_blocks * 512 > 5 << 20
        eventually(lambda: tasks.empty() and os.fstat(tasks._file.file).st_blocks * 512 < 1 << 19)
        tasks.put("ours")
        assert old("tasks.put('theirs'); tasks.get()") == "ours"
        assert tasks.get() == "theirs"


@pytest.mark.parametrize("bound", ["maxsize=7", "capacity=1000", "maxsize=70, capacity=1000"])
def test_both_builds_keep_to_a_bound(old, bound):
    items = [range(3)] * 999  # whose pickles are the same on each backend
    most = old(f"pf.Queue({bound}).put_many(items, timeout=0)", items=items)
    with pf.Queue.attach(old(f"tasks = pf.Queue({bound}); tasks.name")) as tasks:
        old("tasks.put(items[0])")
        assert tasks.put_many(items, timeout=0) == most - 1
        assert tasks.full() == old("tasks.full()")
        with pytest.raises(queue.Full):
            old("tasks.put_nowait(items[0])")
        with pytest.raises(queue.Full):
            tasks.put(items[0], timeout=0.01)
        assert len(tasks.get_many(999)) == most
        with pytest.raises(queue.Empty):
            tasks.get_nowait()


def test_racing_consumers_get_each_message_once(old):
    with pf.Queue.attach(old("tasks = pf.Queue(50); tasks.name")) as tasks:
        old.start(
            "thread = threading.Thread(target=tasks.put_many, args=[range(1, 6000, 2)])\n"
            "thread.start(); [tasks.get() for _ in range(3000)]"
        )
        thread = threading.Thread(target=tasks.put_many, args=[range(0, 6000, 2)])
        thread.start()
        ours, theirs = [tasks.get() for _ in range(3000)], old.result()
        thread.join()
    assert sorted(ours + theirs) == list(range(6000))
    for got in (ours, theirs):
        for parity in (0, 1):
            from_one = [number for number in got if number % 2 == parity]
            assert from_one == sorted(from_one)


@pytest.mark.parametrize("kind", ["queue", "pipe"])
def test_an_old_sleeper_is_woken(start_old, kind):
    """With no re-check, it would otherwise sleep until its timeout."""
    old, (send, recv) = start_old(PYFENCE_RECHECK_MS="0"), verbs(kind)
    with connect(old, kind) as end:
        old.start(f"it.{recv}(timeout=30)")
        time.sleep(0.1)
        began = time.monotonic()
        getattr(end, send)("hello")
        assert old.result() == "hello"
        count = old(f"it.{send}_many(range(1000, 3000), timeout=0)")
        old.start(f"it.{send}(1000, timeout=30)")
        time.sleep(0.1)
        getattr(end, f"{recv}_many")(count)
        old.result()
        assert time.monotonic() - began < 10


def readable(end):
    return bool(select.select([end], [], [], 0)[0])


def test_the_doorbell_in_both_directions(old):
    with connect(old, "pipe") as end:
        theirs = "bool(select.select([it], [], [], 0)[0])"
        for _ in range(3):
            assert (readable(end), old(theirs)) == (False, False)
            end.send_many(["a", "b"])
            old("it.send_many(['c', 'd'])")
            for ours, its in ["ca", "db"]:
                assert (readable(end), old(theirs)) == (True, True)
                assert (end.recv(), old("it.recv()")) == (ours, its)


@pytest.mark.parametrize("kind", ["queue", "pipe"])
def test_asyncio(old, kind):
    (send, recv), sent = verbs(kind), [bytes([n]) * 900 for n in range(30)]

    async def talk(end):
        async def receive():
            return [await getattr(end, f"a{recv}")() for _ in sent]

        old.start(f"time.sleep(0.05); got = [it.{recv}() for _ in sent]", sent=sent)
        await asyncio.gather(*map(getattr(end, f"a{send}"), sent))
        old.result()
        old.start(f"time.sleep(0.05); it.{send}_many(got)")
        return await receive()

    with connect(old, kind) as end:
        assert asyncio.run(talk(end)) == sent


def test_bytes_and_views(old):
    with connect(old, "pipe") as end:
        with end.reserve(5000) as view:
            view[:3] = b"abc"
            end.trim(3)
        with pytest.raises(KeyError), end.reserve(5):
            raise KeyError
        end.send_bytes(b"012345", 1, 2)
        assert old("it.recv_bytes_many(9)") == [b"abc", b"12"]
        old(
            "try:\n"
            "    with it.reserve(9): raise KeyError\n"
            "except KeyError: pass\n"
            "for size in 9, 9000:\n"
            "    with it.reserve(size) as view: view[:3] = b'xyz'; it.trim(3)\n"
            "it.send_bytes_many([b'long', b'longer', b'longest'])"
        )
        with end.borrow() as view:
            assert (view.readonly, bytes(view)) == (True, b"xyz")
        room = bytearray(4)
        assert (end.recv_bytes_into(room, 1), room) == (3, b"\0xyz")
        assert end.recv_bytes(4) == b"long"
        with pytest.raises(BufferTooShort, match="longer"):
            end.recv_bytes_into(room)
        with pytest.raises(OSError, match="bad message length"):
            end.recv_bytes(4)
        assert (end.readable, end.writable) == (False, True)
        end.send_many(range(2000), timeout=0)
        with pytest.raises(TimeoutError):
            end.reserve(1000, timeout=0).__enter__()


def test_what_an_old_receiver_has_borrowed_is_not_overwritten(old):
    with connect(old, "pipe") as end:
        end.send_bytes(b"kept")
        old("with it.borrow() as view: kept = view[:]")
        old.start("while True: it.recv()")
        assert end.send_many(range(1000), timeout=0.5) < 1000
        with pytest.raises(BufferError):
            old.result()
        assert old("bytes(kept)") == b"kept"


@pytest.mark.parametrize("kind", ["pipe", "reader", "writer"])
@pytest.mark.parametrize("how", ["close", "exit", "kill"])
def test_the_old_end_goes(old, kind, how):
    with connect(old, kind) as end:
        old("it.send('last') if it.writable else it.poll()")
        {"close": lambda: old("it.close()"), "exit": old.exit, "kill": old.stop}[how]()
        if end.readable:
            assert end.recv() == "last"
            assert end.poll(10)
        with pytest.raises(EOFError if end.readable else BrokenPipeError) as raised:
            end.recv() if end.readable else end.send_many(range(2000))
        assert isinstance(raised.value, pf.PeerDied) == (how == "kill")
        if kind == "writer":
            assert end.dropped == ((0,) if how == "kill" else ())


@pytest.mark.parametrize("kind", ["pipe", "reader", "writer"])
@pytest.mark.parametrize("how", ["close", "drop", "exit", "kill"])
def test_the_new_end_goes(old, kind, how):
    kept = []

    def use():
        kept.append(connect(old, kind))
        kept[0].send("last") if kept[0].writable else kept[0].poll()
        {"close": kept[0].close, "drop": kept.clear, "exit": int, "kill": die}[how]()
        if how != "exit":
            os._exit(0)

    with (victim if how == "kill" else child)(use):
        pass
    if kind != "reader":
        assert old("it.recv()") == "last"
    with pytest.raises(BrokenPipeError if kind == "reader" else EOFError) as raised:
        old("it.send_many(range(2000))" if kind == "reader" else "it.recv()")
    assert isinstance(raised.value, pf.PeerDied) == (how == "kill")


def test_ends_are_given_out_once(old):
    old("pipe, writer = pf.Connection.create('pipe'), pf.Broadcast.create('all', readers=2)")
    old("first = pf.Broadcast.attach('all')")
    with pf.Connection.attach("pipe"), pf.Broadcast.attach("all") as reader:
        assert (reader.index, reader.readers) == (1, 2)
        for cls, name in (pf.Connection, "pipe"), (pf.Broadcast, "all"):
            with pytest.raises(ConnectionRefusedError):
                cls.attach(name)
        with pytest.raises(OSError, match="read-only"):
            reader.send(1)


def test_close_ends_another_threads_wait(old):
    end = connect(old, "pipe")
    threading.Timer(0.1, end.close).start()
    with pytest.raises(OSError, match="handle is closed"):
        end.recv(timeout=30)


def check_run(got):
    """Of what put_for_ever() sent, all is whole and only the end is missing."""
    assert [number for _, number, _ in got] == list(range(len(got)))
    assert all(data == bytes([n % 256]) * (n * 7919 % 40_000) for _, n, data in got)


@pytest.mark.parametrize("survivor", ["old", "new"])
def test_killed_producers_block_nobody(old, survivor):
    name, draw = old("tasks = pf.Queue(10_000); tasks.name"), random.Random(1)
    with pf.Queue.attach(name) as tasks:
        for turn in range(15):
            with victim(children.put_for_ever, tasks, turn) as process:
                eventually(lambda: old("not tasks.empty()"))
                time.sleep(draw.random() / 200)
                kill(process)
            if survivor == "old":
                got = old("tasks.put(None); list(iter(tasks.get, None))")
            else:
                tasks.put(None)
                got = list(iter(tasks.get, None))
            check_run(got)
            assert tasks.qsize() == old("tasks.qsize()") == 0


def test_an_exception_at_any_line_of_a_put_leaves_the_queue_right(old):
    """As Ctrl-C may raise. The next to take the lane is the old process, or this one."""
    name = old("tasks = pf.Queue(100); tasks.name")

    def interrupt(frame, event, argument):
        nonlocal left
        if event == "line" and "version1" in frame.f_code.co_filename and (left := left - 1) == 0:
            raise KeyboardInterrupt
        # Signals are served only in calls and loops, and these have none in their `finally`.
        return None if frame.f_code.co_name in ("step", "_locked") else interrupt

    for lines in range(1, 10_000, 3):
        with pf.Queue.attach(name) as tasks:
            left, message = lines, bytes([lines % 256]) * 20_000
            sys.settrace(interrupt)
            try:
                tasks.put(message)
            except KeyboardInterrupt:
                pass
            finally:
                sys.settrace(None)
            if lines % 2:
                tasks.put(None)
        got = old(f"{lines % 2} or tasks.put(None); list(iter(tasks.get, None)), tasks.qsize()")
        assert got in [([message], 0), ([], 0)]
        if left > 0:
            break
    assert 100 < lines < 9000


def test_an_old_sender_killed_in_a_reservation_is_taken_over(start_old):
    creator, sender = start_old(), start_old()
    end = connect(creator, "pipe")
    sender("it = pickle.loads(data)", data=bytes(ForkingPickler.dumps(end)))
    sender("it.send(1); block = it.reserve(9000); view = block.__enter__()")
    with end:
        with pytest.raises(TimeoutError):
            end.send(2, timeout=0)
        sender.stop()
        end.send(3)
    assert creator("list(it)") == [1, 3]


@pytest.mark.parametrize("method", METHODS)
def test_handles_pass_to_children(old, method):
    old("tasks, segment = pf.Queue.create('tasks'), pf.Segment.create('segment', 1 << 16)")
    old("fifo, writer = pf.Fifo.create(segment.buf, 64), pf.Broadcast.create(readers=1)")
    segment, tasks = pf.Segment.attach("segment"), pf.Queue.attach("tasks")
    end, reader = connect(old, "pipe"), pf.Broadcast.attach(old("writer.name"))
    assert not reader.poll()
    handles = segment, pf.Fifo.attach(segment.buf, 64), tasks, end, reader
    with child(children.use_everything, *handles, method=method):
        for handle in handles:
            handle.close()
        old("tasks.put(1); writer.send('news')")
    assert old("list(it), tasks.get(), fifo.get()") == ([("news", True)], 2, b"fifo")
    with pytest.raises(BrokenPipeError) as raised:
        old("writer.send_many(range(100_000))")
    assert not isinstance(raised.value, pf.PeerDied)


def test_a_forked_reader_does_not_keep_the_others_alive(old):
    old("writer = pf.Broadcast.create('all', readers=2, capacity=4096)")
    first, second = pf.Broadcast.attach("all"), pf.Broadcast.attach("all")
    with child(list, first):
        first.close()
        second.close()
        assert old("writer.send_many(range(2000), timeout=30), writer.close()")[0] == 2000


def test_a_forked_child_does_not_keep_its_parent_alive(old):
    def use():
        reader = connect(old, "reader")
        reader.poll()
        if (pid := os.fork()) == 0:
            idle()
            os._exit(0)
        old("pid = given", given=pid)
        die()

    with victim(use) as process:
        os.waitid(os.P_PID, process.pid, os.WEXITED | os.WNOWAIT)
        try:
            eventually(lambda: old("it.dropped") == (0,))
        finally:
            os.kill(old("pid"), signal.SIGKILL)


@pytest.mark.parametrize("name", [None, "name"])
def test_an_old_parent_spawns_a_child_after_the_upgrade(old, name):
    code = """
from checks.released import children
segment, tasks = pf.Segment.create(name, 1 << 16), pf.Queue.create(name and "tasks")
writer, (here, there) = pf.Broadcast.create(name and "all", readers=1), pf.Pipe()
handles = segment, pf.Fifo.create(segment.buf, 64), tasks, there, pf.Broadcast.attach(writer.name)
os.environ["PYTHONPATH"] = root
sys.path.insert(0, root)
process = multiprocessing.get_context("spawn").Process(target=children.use_everything, args=handles)
process.start(); there.close(); tasks.put(1); writer.send("news"); process.join()
process.exitcode, segment.buf[0], handles[1].get(), tasks.get(), list(here)
"""
    old("sys.path.append(root)", root=str(ROOT))
    assert old(code, name=name) == (0, 7, b"fifo", 2, [("news", True)])


def test_ls(old):
    old("tasks, writer = pf.Queue.create('a', 9), pf.Broadcast.create('b', readers=1)")
    old("tasks.put_many([1, 2, 3]); writer.send_bytes_many([b'12', bytes(1 << 20)])")
    theirs = old("command('ls', '--json')")

    def rows(text):
        ours = [it for it in json.loads(text)["segments"] if it["name"] in ("a", "b")]
        return [(it["messages"], it["unread"], it["limit"]) for it in ours]

    assert rows(run(sys.executable, "-m", "pyfence", "ls", "--json")) == rows(theirs)
    assert [row[0] for row in rows(theirs)] == [3, 2]
