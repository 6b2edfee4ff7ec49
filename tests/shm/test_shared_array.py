import asyncio
import contextlib
import copy
import gc
import io
import json
import multiprocessing
import os
import pickle
import queue
import resource
import struct
from multiprocessing.reduction import ForkingPickler

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra import numpy as npst
from peers import Channel, child, die, eventually, victim, with_room
from support import PATIENCE, python

import pyfence as pf
import pyfence.multiprocessing
from pyfence._cli import main

RECORD = np.dtype([("id", "u1"), ("xy", "f4", 2), ("täg", "U3")], align=True)


def sent(thing):
    return pickle.loads(ForkingPickler.dumps(thing))


def numbered(shape, name=None):
    array = pf.SharedArray.create(name, shape, "i8")
    array.flat = range(array.size)
    return array


def exists(name):
    """Without opening it, which would make this process a holder."""
    with contextlib.redirect_stdout(output := io.StringIO()):
        main(["ls", "--json"])
    return name in [entry["name"] for entry in json.loads(output.getvalue())["segments"]]


@pytest.mark.parametrize("dtype", ["f8", ">i2", "?", "S", "M8[ms]", "(2,3)f4", RECORD])
@pytest.mark.parametrize("shape", [5, (), (2, 0), [np.int8(2), 3]])
def test_it_is_made_and_attached_as_np_zeros_makes_it(shape, dtype):
    array, expected = pf.SharedArray(shape, dtype), np.zeros(shape, dtype)
    for each in array, pf.SharedArray.attach(array.name), sent(array):
        assert isinstance(each, pf.SharedArray) and isinstance(each, np.ndarray)
        assert (each.shape, each.dtype) == (expected.shape, expected.dtype)
        assert each.tobytes() == expected.tobytes() and each.ctypes.data % 4096 == 0


@pytest.mark.parametrize(
    ("arguments", "error", "text"),
    [
        ((None, 2, object), TypeError, "objects of one process"),
        ((None, 2, [("a", "O")]), TypeError, "objects of one process"),
        ((None, 2, {"a": ("u1", 0), "b": ("u1", 0)}), TypeError, "'V1'"),
        (((2, 3),), TypeError, "shape is missing"),
        (((2, 3), 4), TypeError, "name must be a str"),
        ((None, -1), ValueError, "negative"),
        ((None, 1.5), TypeError, "integer"),
        ((None, 1 << 61, "c16"), OSError, "are free"),
    ],
)
def test_bad_arguments_are_refused(arguments, error, text):
    with pytest.raises(error, match=text):
        pf.SharedArray.create(*arguments)


@pytest.mark.skipif(not os.path.isdir("/proc/self"), reason="needs /proc")
def test_an_unnamed_array_is_not_limited_by_dev_shm_and_a_named_one_says_so():
    @with_room(1 << 16)
    def create():
        pf.SharedArray(1 << 20, "u1").fill(1)
        with pytest.raises(OSError, match="are free"):
            pf.SharedArray.create("large", 1 << 20, "u1")


@pytest.mark.one_backend
def test_another_program_attaches_by_name():
    array = numbered((2, 3), "grid")
    python("import pyfence as pf; a = pf.SharedArray.attach('grid'); a[1] = a[0] * 2")
    assert array.tolist() == [[0, 1, 2], [0, 2, 4]]


def test_the_name_lasts_as_long_as_any_view():
    row = np.asarray(numbered((2, 3), "grid")[1])
    with pytest.raises(FileExistsError):
        pf.SharedArray.create("grid", 1)
    assert row.tolist() == [3, 4, 5]
    del row
    with pytest.raises(FileNotFoundError):
        pf.SharedArray.attach("grid", timeout=0.01)


def test_other_kinds_of_object_are_not_attached():
    for other in pf.Segment.create(size=8), pf.Segment.create(size=8192), pf.Queue():
        with pytest.raises(pf.LayoutError, match=f"use {type(other).__name__}.attach"):
            pf.SharedArray.attach(other.name)


def test_ls_shows_it(capsys):
    array = numbered(3, "grid")
    main(["ls"])
    assert [array.name, "SharedArray"] in [
        x.split()[:2] for x in capsys.readouterr().out.split("\n")
    ]


def test_the_layout_is_as_documented():
    array = numbered((1, 2))
    raw, text = pf.Segment.attach(array.name).buf, b"{'descr': '%s', 'shape': (1, 2)}"
    text %= array.dtype.str.encode()
    assert struct.unpack_from("=4sIQQ", raw) == (b"PFSA", 1, 4096, len(text))
    assert (raw[2048:].tobytes().startswith(text + b"\0"), raw[4096:].cast("q")[1]) == (True, 1)
    message = ForkingPickler.dumps(array)
    assert raw[128:2048].cast("Q")[os.getpid() % 240] == 1
    pickle.loads(message), pickle.loads(message)
    assert not any(raw[24:2048])


@pytest.mark.parametrize(
    ("offset", "data", "text"),
    [
        (4, b"\2\2", "layout version"),
        (8, b"\xff" * 8, "corrupt"),
        (16, b"\xff" * 8, "corrupt"),
        (2048, b"\xff", "corrupt"),
        (2048, b"{'descr': '|O8'", "corrupt"),
        (2048, b"{'descr': '<i8', 'shape': (9,)}", "corrupt"),
    ],
)
def test_a_damaged_header_is_refused(offset, data, text):
    with pf.Segment.attach((array := numbered(2)).name) as segment:
        del array
        segment.buf[offset : offset + len(data)] = data
        with pytest.raises(pf.LayoutError, match=text):
            pf.SharedArray.attach(segment.name)


# What is shared, and what is a copy.

EXPRESSIONS = """a + 1; -a; a > 2; a @ a.T; divmod(a, 2)[1]; a.sum(); a.sum(0); a.mean(); a.max(1)
    a.std(0); a[0, 0]; a[0]; a[::-1, 1:]; a[..., None]; a[[1, 0]]; a[:, [2, 0]]; a[a > 1]; a[0][[1]]
    a[1, 1, ...]; a[1, 1, ...] + 1; a.T; a.T.ravel(); a.ravel(); a.reshape(3, 2); a.T.reshape(6)
    a.copy(); a.flatten(); a.astype("f4"); a.astype("i8", copy=False); a.view("u1"); a.real
    a.take([1]); a.repeat(2); a.argsort(); a.argmax(0); a.argpartition(1); a.cumsum(); a.cumprod()
    a.round(); a.round(-1); a.clip(1, 2); a.conj(); a.dot(a.T); a.byteswap(); a.compress([1])
    a.diagonal(); a.squeeze(); a.nonzero()[0]; a[0].choose([7, 8, 9]); a[0].searchsorted(a[1])
    a[None].trace(); a.any(0); next(iter(a)); np.zeros_like(a); np.sort(a); np.concatenate([a, a])
    np.where(a, a, a); np.flip(a); np.split(a, 2)[1]; np.unique(a); np.median(a, 0); np.roll(a, 1)
    np.linalg.qr(a).R; np.einsum("ij->i", a); np.add(a, 0, out=a); np.tile(a, 2); copy.copy(a)
    copy.deepcopy(a); np.broadcast_to(a, (2, 2, 3), subok=True)"""


@pytest.mark.one_backend
def test_a_result_is_numpys_and_is_a_shared_array_only_if_it_is_a_view():
    shared, plain = numbered((2, 3)), np.arange(6).reshape(2, 3)
    for code in EXPRESSIONS.replace("\n", ";").split(";"):
        result, expected = (eval(code, {"a": a, "np": np, "copy": copy}) for a in (shared, plain))
        assert np.array_equal(result, expected) and result.dtype == expected.dtype, code
        if np.shares_memory(expected, plain):
            assert isinstance(result, pf.SharedArray), code
            assert np.shares_memory(sent(result), shared), code
        else:
            assert type(result) is type(expected), code


def test_arithmetic_in_place_stays_in_place():
    array = same = numbered(3)
    same += 1
    same[1:] *= 2
    assert same is array and array.tolist() == [1, 4, 6]


def test_a_plain_view_has_the_same_memory_but_is_sent_by_value():
    array = numbered(3)
    plain = np.asarray(array)
    assert np.shares_memory(plain, array) and not isinstance(plain, pf.SharedArray)
    assert not np.shares_memory(sent(plain), array)


def test_a_copy_that_keeps_the_class_does_not_pass_for_shared():
    private = np.array(numbered(3), subok=True)
    assert not isinstance(private, pf.SharedArray) and not hasattr(private, "name")
    assert type(sent(private)) is np.ndarray and sent(private).tolist() == [0, 1, 2]


@pytest.mark.parametrize("protocol", [2, 5])
def test_a_checkpoint_holds_the_data(protocol):
    stored = pickle.dumps(numbered(4)[::2], protocol)
    assert b"pyfence" not in stored and pickle.loads(stored).tolist() == [0, 2]


@pytest.mark.one_backend
@given(npst.basic_indices((3, 4, 5), allow_newaxis=True), st.booleans(), st.booleans())
def test_any_view_arrives_as_the_same_view(index, transposed, writeable):
    array = numbered((3, 4, 5))
    view = array[index]
    if isinstance(view, np.ndarray):
        view = view.T if transposed else view
        view.flags.writeable = writeable
        got = sent(view)
        array += 100
        assert got.tolist() == view.tolist() and got.shape == view.shape
        assert got.flags.writeable == writeable


def test_a_field_arrives_as_a_view():
    array = pf.SharedArray(2, RECORD)
    sent(array["xy"][1])[:] = 1, 2
    assert array["xy"].tolist() == [[0, 0], [1, 2]]


# Between processes.


def negate(array):
    np.negative(array, out=array)


def negate_received(receive):
    negate(receive()["view"])


def make(number):
    return numbered(number)[::-1]


@pytest.mark.parametrize(
    ("method", "name"),
    [
        ("fork", None),
        pytest.param("spawn", None, marks=pytest.mark.slow),
        pytest.param("forkserver", "grid", marks=pytest.mark.slow),
    ],
)
@pytest.mark.one_backend
def test_a_view_is_a_process_argument(method, name):
    array = numbered((2, 3), name)
    with child(negate, array[::-1, 1], method=method):
        pass
    assert array.tolist() == [[0, -1, 2], [3, -4, 5]]


def standard_queue():
    channel = multiprocessing.Queue()
    return channel.put, channel.get


def standard_pipe():
    receiver, sender = multiprocessing.Pipe(False)
    return sender.send, receiver.recv


def latest():
    writer = pf.Latest.create()
    return writer.send, pf.Latest.attach(writer.name).recv


def ours(kind):
    channel = Channel(kind)
    return channel.send, channel.recv


CHANNELS = {
    "multiprocessing.Queue": standard_queue,
    "multiprocessing.Pipe": standard_pipe,
    "latest": latest,
    **{kind: lambda kind=kind: ours(kind) for kind in ("pipe", "queue", "broadcast")},
}


@pytest.fixture(params=CHANNELS)
def ends(request):
    calls = list(CHANNELS[request.param]())
    yield calls
    calls.clear()  # or pytest would keep the channel open


def test_a_view_goes_by_reference_through_every_channel(ends):
    with child(negate_received, ends[1]):
        array = numbered((2, 3))
        ends[0]({"view": array.T[1]})
    assert array.tolist() == [[0, -1, 2], [3, -4, 5]]


def test_it_stays_alive_on_the_way_though_the_sender_drops_it(ends):
    ends[0](numbered(3)[1:])
    assert ends[1]().tolist() == [1, 2]


def send_and_idle(sender):
    sender.send(numbered(3, "grid"))
    sender.send("dropped")
    while not sender.poll(0.01):  # without the GIL, only this thread can free what it has made
        pass


def test_an_idle_sender_lets_go_once_it_has_been_received():
    here, there = pf.Pipe()
    with child(send_and_idle, there):
        message = here.recv_bytes(timeout=PATIENCE)
        assert here.recv(PATIENCE) == "dropped" and exists("grid")
        assert pickle.loads(message).tolist() == [0, 1, 2]
        eventually(lambda: not exists("grid"))
        here.send("end")


def test_a_send_that_fails_keeps_nothing():
    tasks = pf.Queue(maxsize=1)
    tasks.put(0)
    with pytest.raises(queue.Full):
        tasks.put(numbered(3, "grid"), timeout=0)
    with pytest.raises(TypeError, match="cannot pickle"):
        tasks.put([numbered(3, "half pickled"), memoryview(b"")])
    gc.collect()
    eventually(lambda: not exists("grid") and not exists("half pickled"))


def test_a_broadcast_keeps_it_for_every_reader_that_is_left():
    writer = pf.Broadcast.create(readers=3)
    first, closed = (pf.Broadcast.attach(writer.name) for _ in range(2))
    closed.close()
    writer.send(numbered(3, "grid"))
    assert first.recv().tolist() == [0, 1, 2]
    pf.SharedArray(1)  # which lets go of what has been received
    assert pf.Broadcast.attach(writer.name).recv().tolist() == [0, 1, 2]
    eventually(lambda: not exists("grid"))


def test_a_latest_keeps_its_values_for_any_number_of_readers_and_lets_old_ones_go():
    writer = pf.Latest.create(keep=2)
    for number in range(12):
        writer.send(numbered(number, f"frame {number}"))
    for _ in range(2):
        reader = pf.Latest.attach(writer.name)
        assert [len(reader.recv()), len(reader.recv()), len(reader.peek())] == [10, 11, 11]
    assert not exists("frame 1")


def test_a_cancelled_send_keeps_nothing_and_one_that_has_waited_keeps_it():
    tasks = pf.Queue(maxsize=1)

    async def run():
        tasks.put(0)
        with pytest.raises(TimeoutError):
            await asyncio.wait_for(tasks.aput(numbered(3, "cancelled")), 0.01)
        await asyncio.gather(tasks.aput(numbered(3, "grid")), asyncio.to_thread(tasks.get))

    asyncio.run(run())
    gc.collect()
    eventually(lambda: not exists("cancelled"))
    assert tasks.get().tolist() == [0, 1, 2]


@pytest.mark.parametrize("module", [multiprocessing, pyfence.multiprocessing])
@pytest.mark.parametrize("method", ["fork", pytest.param("spawn", marks=pytest.mark.slow)])
@pytest.mark.parametrize("tasks_per_child", [None, 1])
@pytest.mark.one_backend
def test_a_pool_takes_and_returns_arrays_by_reference(module, method, tasks_per_child):
    with module.get_context(method).Pool(2, maxtasksperchild=tasks_per_child) as pool:
        array = pool.map_async(make, [2, 3]).get(PATIENCE)[1]
        pool.map_async(negate, [array[:1], array[1:]]).get(PATIENCE)
    assert isinstance(array, pf.SharedArray) and array.tolist() == [-2, -1, 0]


@pytest.mark.parametrize("kind", [pf.Queue, multiprocessing.Queue])
def test_a_child_that_exits_gives_its_receiver_time(kind):
    results = kind()
    with child(lambda: results.put(make(3))) as process:
        process.join(0.1)
        array = results.get(timeout=PATIENCE)
    assert array.tolist() == [2, 1, 0]


@pytest.mark.slow
def test_but_not_for_ever():
    results = pf.Queue()
    with child(lambda: results.put(make(3))):
        pass
    with pytest.raises(FileNotFoundError, match="before its sender exits"):
        results.get(timeout=0)


def test_what_died_with_its_sender_is_a_clear_error_and_the_next_message_comes():
    results = pf.Queue()
    with victim(lambda: die(results.put(make(3)), results.put("next"))):
        pass
    with pytest.raises(FileNotFoundError, match=r"SharedArray .* is gone"):
        results.get(timeout=0)
    assert results.get(timeout=0) == "next"


def open_no_more():
    resource.setrlimit(resource.RLIMIT_NOFILE, (3, 3))


@pytest.mark.parametrize("module", [multiprocessing, pyfence.multiprocessing])
@pytest.mark.one_backend
def test_a_pool_does_not_hang_on_an_array_that_cannot_be_opened(module):
    make(1)  # which imports what the worker will have no descriptor to import
    with module.get_context("fork").Pool(1) as pool:
        pool.apply_async(open_no_more).get(PATIENCE)
        with pytest.raises(OSError, match="ulimit -n"):
            pool.apply_async(negate, [make(3)]).get(PATIENCE)
        assert pool.apply_async(abs, [-1]).get(PATIENCE) == 1


@pytest.mark.slow
@pytest.mark.one_backend
def test_nor_on_a_result_whose_maker_has_gone():
    def outlast_the_second_worker(_):
        eventually(lambda: started.load() == 3)

    started = pf.AtomicU32.shared(0)
    with multiprocessing.get_context("fork").Pool(1, started.fetch_add, [1], 1) as pool:
        pool.apply_async(int, callback=outlast_the_second_worker)
        array = pool.apply_async(make, [3]).get(PATIENCE)
    for use in len, np.asarray, lambda it: it[0], lambda it: it.sum(), lambda it: it == 0:
        with pytest.raises(FileNotFoundError, match="is gone"):
            use(array)


def test_an_atomic_on_it_goes_by_reference_and_keeps_it_alive():
    word = sent(message := pf.AtomicI64.from_buffer(numbered(3), 16))
    stored = ForkingPickler.dumps(message)
    word.fetch_add(5)
    del word, message
    assert pickle.loads(stored).load() == 7


def test_an_atomic_array_on_it_keeps_its_shape():
    array = numbered((2, 2, 3))
    sent(pf.AtomicArray(array[1])).add_at(([0, 1], 2), 100)
    assert array[1].tolist() == [[6, 7, 108], [9, 10, 111]]


def test_a_forked_child_does_not_keep_what_its_parent_has_in_flight():
    here, there = pf.Pipe()
    message = ForkingPickler.dumps(numbered(3, "grid"))
    with child(there.recv):
        pickle.loads(message)
        eventually(lambda: not exists("grid"))
        here.send("end")


@pytest.mark.slow
def test_64_processes_fill_a_row_each_and_return_one():
    array, results = pf.SharedArray((64, 1000), "i4"), pf.Queue()

    def work(number):
        array[number] = number
        results.put(make(number + 1))

    with contextlib.ExitStack() as stack:
        for number in range(64):
            stack.enter_context(child(work, number))
        returned = [results.get(timeout=PATIENCE) for _ in range(64)]
    assert sorted(each[0] for each in returned) == array.max(1).tolist() == list(range(64))


@pytest.mark.one_backend
def test_only_making_one_needs_numpy():
    python(
        """
        import sys
        from pyfence import *
        assert not isinstance(b"", SharedArray) and "numpy" not in sys.modules
        sys.modules["numpy"] = None
        try:
            SharedArray(1)
        except ImportError as error:
            assert "install numpy" in str(error)
        else:
            raise AssertionError
        """
    )


@pytest.mark.slow
@pytest.mark.one_backend
def test_a_program_that_ends_with_arrays_in_flight_is_silent():
    code = """
        import pyfence as pf
        q, kept = pf.Queue(), pf.SharedArray.create("kept", 1)
        q.put([kept, pf.SharedArray.create("dropped", 1)])
    """
    assert python(code).stderr == ""
