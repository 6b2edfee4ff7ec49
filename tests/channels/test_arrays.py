"""numpy's arrays and scalars in messages: by value, and as views with copy=False."""

import asyncio
import copyreg
import os
import pickle
import random
import tracemalloc

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra import numpy as npst
from peers import Channel, child, die, eventually, memory_of, needs_holes, victim
from support import PATIENCE, python

import pyfence as pf

LARGE = 65536  # bytes; the shortest array that copy=False does not copy


@pytest.fixture(scope="module")
def pipe():
    sender, receiver = pf.Pipe(capacity=1 << 20)
    with sender, receiver:
        yield sender, receiver


def described(value):
    if isinstance(value, dict):
        return {key: described(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return type(value), [described(item) for item in value]
    if isinstance(value, np.ndarray | np.generic):
        items = repr(value.tolist()) if value.dtype.char in "OgG" else value.tobytes()
        return type(value), value.dtype, value.shape, value.flags.writeable, items
    return type(value), value


def is_shared(array):
    """Whether its memory is a channel's, and not the heap's."""
    owner = array
    while isinstance(owner, np.ndarray | memoryview):
        owner = owner.base if isinstance(owner, np.ndarray) else owner.obj
    return not isinstance(owner, bytes | bytearray | None)


def filled(value, nbytes=LARGE):
    return np.full(nbytes // 8, value, np.int64)


dtypes = npst.scalar_dtypes() | st.sampled_from(["S3", "i1,f8"]).map(np.dtype)
arrays = npst.arrays(dtypes, npst.array_shapes(min_dims=0, min_side=0, max_side=4))
leaves = arrays | arrays.map(np.transpose) | npst.scalar_dtypes().flatmap(npst.from_dtype)


@given(st.lists(leaves | st.tuples(st.just("step"), leaves), max_size=3))
def test_small_arrays_and_scalars_arrive_as_they_do_through_pickle(pipe, items):
    value = {"items": items}
    pipe[0].send_many([value] * 2)
    pipe[0].send(value)
    expected = described(pickle.loads(pickle.dumps(value, 5)))
    assert described(pipe[1].recv()) == expected
    assert described(pipe[1].recv(copy=False)) == expected
    assert described(pickle.loads(pipe[1].recv_bytes())) == expected


@pytest.mark.parametrize("code", "?bBhHiIlLqQefdgFDG")
def test_a_scalar_keeps_its_type_and_value(pipe, code):
    scalar = np.dtype(code).type(1)
    pipe[0].send(("step", scalar, [np.zeros((), code)[()]]))
    _, one, (zero,) = pipe[1].recv()
    assert (one.dtype, one, zero.dtype, zero) == (scalar.dtype, 1, scalar.dtype, 0)
    assert code != "?" or one is np.True_


@pytest.mark.parametrize("seed", range(12))
def test_any_mix_of_sizes_arrives_in_each_way_and_large_ones_are_aligned(seed):
    draw = random.Random(seed)
    sizes = [1, 1000, 1025, 4096, LARGE - 1, LARGE, LARGE + 1, 3 * LARGE + 5]
    items = [
        np.frombuffer(bytearray(draw.randbytes(draw.choice(sizes))), np.uint8).copy()
        for _ in range(draw.choice([1, 2, 5, 16, 17, 40]))
    ]
    value = [*items, "text", items[0], *[{1, 2}][: seed % 2]]  # a set takes the pickle module
    with pf.Queue() as tasks:
        for _ in range(3):
            tasks.put(value)
        copied, plain, views = tasks.get(), pickle.loads(tasks.get_bytes()), tasks.get(copy=False)
    for arrived in copied, plain, views:
        assert described(arrived) == described(value) and arrived[0] is arrived[len(items) + 1]
    assert not any(map(is_shared, copied[: len(items)]))
    for array in views[: len(items)]:
        assert is_shared(array) == (array.nbytes >= LARGE)
        assert not is_shared(array) or array.ctypes.data % 64 == 0


@pytest.mark.parametrize(
    "array",
    [
        np.arange(LARGE).reshape(256, -1).T,
        np.arange(4 * LARGE).reshape(64, 64, -1)[::-2, 1:, ::3],
        np.broadcast_to(np.arange(8), (LARGE, 8)),
        np.arange(LARGE).astype(">f4"),
        np.ones(LARGE, [("x", "i1"), ("y", "f8")]),
        np.arange(LARGE).astype("U6"),
    ],
    ids=["transposed", "gaps", "repeats", "big-endian", "records", "text"],
)
def test_other_layouts_and_dtypes_are_views_too(pipe, array):
    pipe[0].send(value := [array, filled(1), array[:3]])
    arrived = pipe[1].recv(copy=False)
    assert is_shared(arrived[0])
    assert described(arrived) == described(pickle.loads(pickle.dumps(value, 5)))


def test_an_array_with_gaps_is_packed_straight_into_the_channel(channel):
    array = np.arange(1 << 18)[::2]
    channel.send(array[:2]), channel.recv()
    tracemalloc.start()
    try:
        channel.send(array)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < array.nbytes // 4 and np.array_equal(channel.recv(), array)


@pytest.mark.parametrize(
    "value",
    [
        np.arange(LARGE).astype("U6")[::2],
        np.arange(LARGE).astype("M8[s]"),
        np.array([None] * LARGE),
        bytes(LARGE),
        bytearray(LARGE),
    ],
    ids=["gaps", "dates", "objects", "bytes", "bytearray"],
)
def test_whatever_cannot_be_a_view_still_arrives(pipe, value):
    pipe[0].send([value, filled(7)])
    arrived = pipe[1].recv(copy=False)
    assert described(arrived) == described([value, filled(7)]) and is_shared(arrived[1])


def test_a_read_only_array_arrives_as_a_read_only_view(pipe):
    array = filled(3)
    array.setflags(write=False)
    pipe[0].send(array)
    arrived = pipe[1].recv(copy=False)
    assert is_shared(arrived) and described(arrived) == described(array)


@pytest.mark.filterwarnings("error")
def test_what_broadcast_arrays_returns_is_sent_without_a_warning(pipe):
    pipe[0].send(np.broadcast_arrays(np.arange(3), np.zeros((1, 3)))[0])
    assert pipe[1].recv().tolist() == [[0, 1, 2]]


def test_a_dtypes_metadata_and_a_registered_reducer_are_obeyed(pipe, monkeypatch):
    pipe[0].send(np.zeros(2, np.dtype(float, metadata={"unit": "m"})))
    assert pipe[1].recv().dtype.metadata == {"unit": "m"}
    monkeypatch.setitem(copyreg.dispatch_table, np.int64, lambda number: (str, (int(number),)))
    pipe[0].send([np.int64(5)])
    assert pipe[1].recv() == ["5"]


def test_a_view_is_writable_only_where_there_is_one_receiver(channel):
    channel.send({"x": filled(1)})
    array = channel.recv(copy=False)["x"]
    assert is_shared(array) and array.flags.writeable == (channel.kind != "broadcast")
    if channel.kind == "broadcast":
        with pytest.raises(ValueError, match="WRITEABLE"):
            array.setflags(write=True)


def test_the_batch_and_asyncio_forms_give_views(channel):
    receive = channel.receiver.aget if channel.kind == "queue" else channel.receiver.arecv
    channel.send(filled(1))
    (first,) = channel.recv_many(5, copy=False)
    channel.send(filled(2))
    second = asyncio.run(receive(copy=False))
    assert is_shared(first) and is_shared(second) and (first[-1], second[-1]) == (1, 2)


def test_a_latests_view_is_read_only_and_stays_as_it_was():
    with pf.Latest.create() as writer, pf.Latest.attach(writer.name) as reader:
        writer.send(filled(1))
        views = reader.peek(copy=False), reader.recv(copy=False)
        for number in range(2, 20):
            writer.send(filled(number))
        assert reader.peek()[0] == 19 and reader.peek().flags.writeable
    for view in views:
        assert is_shared(view) and not view.flags.writeable and (view == 1).all()


def test_views_outlast_the_capacity_and_the_channel_and_are_dropped_in_any_order(channel):
    draw, kept = random.Random(0), {}
    for number in range(60):
        channel.send(filled(number), timeout=PATIENCE)
        kept[number] = channel.recv(copy=False)[1:]
        if number % 3 == 0:
            del kept[draw.choice(list(kept))]
    channel.close()
    assert all((view == number).all() for number, view in kept.items())


@needs_holes
def test_dropped_views_are_reused(channel):
    for number in range(100):
        channel.send(filled(number, 1 << 18))
        view = channel.recv(copy=False)
    assert view[0] == 99 and memory_of(channel.sender) < 2 << 20


@needs_holes
def test_the_views_of_a_killed_holder_are_reclaimed():
    def hold(tasks):
        die([tasks.get(copy=False) for _ in range(8)])

    with pf.Queue() as tasks:
        for _ in range(4):
            tasks.put_many([filled(0, 1 << 20)] * 8)
            with victim(hold, tasks):
                pass

        def is_small():
            tasks.put(filled(0, 1 << 20))
            tasks.get()
            return memory_of(tasks) < 24 << 20

        eventually(is_small)


@pytest.mark.parametrize("kind", ["pipe", "queue", "broadcast"])
@pytest.mark.parametrize("dropped_by", ["parent", "child"])
def test_a_view_across_a_fork_never_shows_another_message(kind, dropped_by):
    def look(kept, go, done):
        if dropped_by == "child":
            kept.clear()
        os.write(done, b".")
        os.read(go, 1)
        assert all((view == -1).all() for view in kept)

    go, done = os.pipe(), os.pipe()
    with Channel(kind) as channel:
        channel.send(filled(-1))
        kept = [channel.recv(copy=False)]
        with child(look, kept, go[0], done[1]):
            if dropped_by == "parent":
                kept.clear()
            os.read(done[0], 1)
            for number in range(10):
                channel.send(filled(number))
                assert channel.recv()[0] == number
            os.write(go[1], b".")
        assert all((view == -1).all() for view in kept)
    for descriptor in *go, *done:
        os.close(descriptor)


@pytest.mark.parametrize("parent_exits", [False, True])
def test_a_view_survives_a_fork_with_no_descriptor_to_spare(parent_exits):
    python(f"""
        import contextlib, os, resource, time, numpy as np, pyfence as pf
        with pf.Latest.create() as writer:
            writer.send(np.full({LARGE}, -1))
            ready, go, result = os.pipe(), os.pipe(), os.pipe()
            if not os.fork():
                reader = pf.Latest.attach(writer.name)
                view = reader.recv(copy=False)
                resource.setrlimit(resource.RLIMIT_NOFILE, (64, 64))
                with contextlib.suppress(OSError):
                    while True:
                        os.dup(go[0])
                if not os.fork():
                    os.write(ready[1], b".")
                    os.read(go[0], 1)
                    same = (view == -1).all()
                    del view
                    reader.close(), writer.close()  # or it might be the last to hold the name
                    os.write(result[1], b"%d" % same)
                    os._exit(0)
                del view
                os.write(ready[1], b".")
                if not {parent_exits}:
                    os.wait()
                os._exit(0)
            os.read(ready[0], 1), os.read(ready[0], 1)
            for number in range(8):
                writer.send(np.full({LARGE}, number))
                time.sleep(0.03 * {parent_exits})  # until the dead are looked for
            os.write(go[1], b".")
            assert os.read(result[0], 1) == b"1"
            os.wait()
    """)


def test_a_view_is_sent_on_by_value(channel):
    channel.send(filled(1))
    channel.send(view := channel.recv(copy=False))
    assert not np.shares_memory(again := channel.recv(copy=False), view) and (again == 1).all()


@given(st.data())
def test_a_damaged_message_raises_or_arrives_and_crashes_nothing(pipe, data):
    pipe[0].send([np.int16(3), np.arange(3), filled(0), filled(0)])
    message = bytearray(pipe[1].recv_bytes())
    place = data.draw(st.integers(2, 300))
    message[place] ^= data.draw(st.sampled_from([1, 2, 64]))

    def outcome(load):
        try:
            return described(load())
        except Exception:
            return None

    pipe[0].send_bytes_many([message] * 2)
    assert outcome(pipe[1].recv) == outcome(lambda: pickle.loads(message))
    outcome(lambda: pipe[1].recv(copy=False))
    assert not pipe[1].poll()


def test_a_receiver_imports_numpy_only_when_an_array_comes():
    with pf.Queue.create("arrays") as tasks:
        tasks.put_many([1, np.float32(2), np.arange(3), filled(4)])
        python("""
            import sys, pyfence as pf
            tasks = pf.Queue.attach("arrays")
            assert tasks.get() == 1 and "numpy" not in sys.modules
            assert repr(tasks.get().dtype) == "dtype('float32')" and tasks.get().sum() == 3
            assert tasks.get(copy=False)[-1] == 4 and "torch" not in sys.modules
        """)
