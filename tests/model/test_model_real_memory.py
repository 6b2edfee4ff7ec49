"""SharedMemory, mmap, Segment, struct and ctypes in a scenario. The real ones give the answers."""

import contextlib
import cProfile
import ctypes
import dataclasses
import functools
import gc
import hashlib
import mmap
import multiprocessing
import os
import pickle
import signal
import socket
import struct
import sys
import tempfile
import threading
import types
import zlib
from mmap import mmap as map_memory
from multiprocessing import sharedctypes
from multiprocessing.shared_memory import ShareableList, SharedMemory
from struct import pack_into as put

import pytest
from scenarios import as_real, results, sharing, violation
from support import in_thread

import pyfence as pf
from pyfence import model

pytestmark = pytest.mark.one_backend
posix = pytest.mark.skipif(os.name != "posix", reason="needs POSIX shared memory")


def message(make, attach=lambda buffer: buffer, fenced=False):
    """A flag and its data, in whatever `make` returns and `attach` turns into a buffer."""

    def scenario():
        made = make()

        def writer():
            buf = attach(made)
            buf[8] = 42
            fenced and pf.wmb()
            buf[0] = 1

        def reader():
            buf = attach(made)
            if buf[0]:
                fenced and pf.rmb()
                assert buf[8] == 42

        return writer, reader

    return scenario


def temporary_file(size=16):
    file = tempfile.NamedTemporaryFile()
    os.ftruncate(file.fileno(), size)
    return file


def mapped_file():
    with temporary_file() as file:
        return mmap.mmap(file.fileno(), 0)


SOURCES = {
    "SharedMemory": (lambda: SharedMemory(create=True, size=16).buf,),
    "by name": (lambda: SharedMemory("a b", True, 16).name, lambda name: SharedMemory(name).buf),
    "pickled": (lambda: pickle.dumps(SharedMemory(None, True, 16)), lambda p: pickle.loads(p).buf),
    "mmap": (lambda: mmap.mmap(-1, 16),),
    "mmap by an alias": (lambda: map_memory(-1, 16), memoryview),
    "file": (mapped_file,),
    "file mapped by each thread": (temporary_file, lambda file: mmap.mmap(file.fileno(), 16)),
    "RawArray": (lambda: multiprocessing.RawArray("B", 16),),
    "Array": (lambda: multiprocessing.get_context("spawn").Array("i", 16, lock=False),),
    "sharedctypes": (lambda: sharedctypes.RawArray("d", 2), lambda a: memoryview(a).cast("B")),
}
if os.name == "posix":
    SOURCES["Segment"] = (lambda: pf.Segment.create(size=16), lambda segment: segment.buf)
    SOURCES["Segment by name"] = (
        lambda: pf.Segment.create("s", 16),
        lambda _: pf.Segment.attach("s").buf,
    )


@pytest.mark.filterwarnings("ignore::ResourceWarning")
@pytest.mark.parametrize("source", SOURCES)
def test_a_missing_fence_is_found_in_each_kind_of_memory(source):
    failure = violation(message(*SOURCES[source]), fixes=False)
    assert isinstance(failure.__cause__, AssertionError)
    model.check(message(*SOURCES[source]), "x86")
    model.check(message(*SOURCES[source], fenced=True))


def test_a_shareable_list_cannot_be_read_while_it_is_written():
    def scenario():
        items = ShareableList([1])
        return lambda: items.__setitem__(0, 2), lambda: items[0]

    assert "No fence can fix this" in str(violation(scenario, "x86"))


def test_each_thread_may_open_and_map_a_file_by_its_path(tmp_path):
    def make():
        folder = tempfile.mkdtemp(dir=tmp_path)
        with open(f"{folder}/f", "wb") as file:
            file.truncate(16)
        return folder

    def attach(folder):
        with open(f"{folder}/f", "r+b") as file:
            return mmap.mmap(file.fileno(), 0)

    assert len(violation(message(make, attach)).fixes) == 2
    model.check(message(make, attach, fenced=True))
    assert {path.read_bytes() for path in tmp_path.glob("*/f")} == {bytes(16)}


def test_reading_a_mapped_file_sees_the_mapping(tmp_path):
    (path := tmp_path / "f").write_bytes(b"abcd")

    def read():
        with open(path, "rb") as file:
            return file.read()

    def scenario():
        with open(path, "r+b") as file:
            buf = mmap.mmap(file.fileno(), 0)
        return lambda: buf.write(b"A"), read

    assert model.outcomes(scenario) == {(1, b"abcd"), (1, b"Abcd")}


@pytest.mark.parametrize(
    "use", [lambda f: f.read(), lambda f: f.write(b"x"), lambda f: os.read(f.fileno(), 1)]
)
def test_going_round_the_mapping_of_a_file_is_refused(use):
    def scenario():
        mmap.mmap(file.fileno(), 0)
        return [lambda: use(file)]

    with temporary_file() as file, pytest.raises(model.Unsupported, match="the file is mapped"):
        model.check(scenario)


def test_a_subclass_of_mmap_is_refused():
    class Ring(mmap.mmap):
        pass

    with pytest.raises(model.Unsupported, match="Ring derives from mmap"):
        model.check(lambda: [lambda: Ring(-1, 8)])


@pytest.mark.parametrize("make", [lambda: mmap.mmap(-1, 8), lambda: sharedctypes.RawArray("i", 2)])
def test_a_bytearray_copies_a_buffer_in_one_access(make):
    def scenario():
        buffer = make()
        words = memoryview(buffer).cast("B").cast("q")
        return lambda: words.__setitem__(0, -1), lambda: bytearray(buffer)

    assert model.outcomes(scenario) == {(None, bytes(8)), (None, b"\xff" * 8)}


def test_a_thread_can_create_what_another_attaches():
    def create():
        SharedMemory("late", create=True, size=8).buf[0] = 42

    def attach():
        with contextlib.suppress(FileNotFoundError):
            return SharedMemory("late").buf[0]

    def scenario():
        model.at_end(lambda _: attach())
        return create, attach

    assert model.outcomes(scenario) == {(None, seen, 42) for seen in (None, 0, 42)}


@posix
def test_an_unlinked_name_is_gone_and_nothing_is_left_in_the_system():
    name = f"pyfence-test-{os.getpid()}"
    kept = []

    def scenario():
        kept.append(memory := SharedMemory(name, create=True, size=8))
        assert isinstance(in_thread(SharedMemory, name).exception(), FileNotFoundError)
        return memory.unlink, lambda: SharedMemory(name).close()

    assert isinstance(violation(scenario).__cause__, FileNotFoundError)
    with contextlib.closing(SharedMemory(name, create=True, size=8)) as real:
        kept[0].unlink()
        real.unlink()  # it would raise if the model had removed the real one


def test_a_subclass_of_shared_memory_is_modelled():
    class Counter(SharedMemory):
        def __init__(self):
            super().__init__(create=True, size=8)

        def add(self):
            self.buf[0] += 1
            self.close()

    def scenario():
        counter = Counter()
        model.at_end(lambda _: counter.buf[0])
        return counter.add, counter.add

    assert {outcome[-1] for outcome in model.outcomes(scenario)} == {1, 2}


def test_the_finalizers_of_earlier_runs_disturb_nothing():
    class Owner:
        def __init__(self):
            self.memory, self.cycle = SharedMemory("owned", create=True, size=8), self

        def __del__(self):
            self.memory.buf[0] = 9
            self.memory.unlink()

    def scenario():
        buf = Owner().memory.buf
        kept = [buf]

        def read():
            gc.collect(0)
            return kept[0][0] != 1

        return lambda: None, read

    with contextlib.ExitStack() as stack:
        stack.callback(gc.collect)
        assert model.outcomes(scenario) == {(None, True)}


def test_a_callback_of_the_collector_is_no_part_of_a_thread():
    def callback(phase, info):  # Hypothesis has one
        socket.socket().close()  # which a thread may not do

    def collect():
        gc.collect(0)

    gc.callbacks.insert(0, callback)
    try:
        assert model.outcomes(lambda: [collect]) == {(None,)}
    finally:
        gc.callbacks.remove(callback)


def test_ctrl_c_that_the_collector_swallows_ends_the_check(monkeypatch):
    interrupt = ctypes.PYFUNCTYPE(None, ctypes.py_object, ctypes.py_object)(
        ("PyErr_SetInterrupt", ctypes.pythonapi)
    )

    def write(buf):
        gc.callbacks.insert(-1, interrupt)
        gc.collect(0)
        gc.callbacks.remove(interrupt)
        buf[0] = 1

    monkeypatch.setattr(sys, "unraisablehook", lambda lost: None)
    previous = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        with pytest.raises(KeyboardInterrupt):
            results(write, lambda buf: buf[0])
    finally:
        signal.signal(signal.SIGINT, previous)
    assert results(lambda buf: buf[0]) == {0}


MMAP_CALLS = [
    "m.read(3), m.tell(), m.read(), m.read(1), m.read_byte()",
    "m.readline(), m.readline(), m.readline(), m.readline()",
    "m.seek(-3, 2), m.write(b'xyz'), m.write(b'!')",
    "m.seek(2), m.seek(1, 1), m.write_byte(65), m.read_byte(), m.seek(99)",
    "m.find(b'e'), m.rfind(b'e'), m.find(b'e', 4), m.find(b'e', 3, 5), m.find(b'?'), "
    "m.find(b'e', -3)",
    "m.seek(5), m.find(b'e'), m.move(0, 2, 5), m.move(0, 9, 99)",
    "list(m), b'n' in m, m == m[:], len(m), m.closed, isinstance(m, mmap.mmap)",
    "bytes(m), memoryview(m)[2:4].tobytes(), int.from_bytes(m), zlib.crc32(m)",
    "hashlib.sha256(memoryview(m)[1:]).hexdigest(), bytearray(memoryview(m)[:4])",
    "mmap.mmap(-1, -1)",
    "mmap.mmap(-1, 8, access=mmap.ACCESS_READ).write(b'x')",
    "pickle.loads(memoryview(m)[:m.write(pickle.dumps(7))])",
]  # fmt: skip


@pytest.mark.parametrize("calls", MMAP_CALLS)
def test_an_mmap_gives_the_results_and_errors_of_a_real_one(calls):
    def make():
        mapping = mmap.mmap(-1, 13)
        mapping[:] = b"one\ntwo\nthree"
        return mapping

    as_real(make, "m", calls, mmap=mmap, zlib=zlib, hashlib=hashlib, pickle=pickle)


STRUCT_CALLS = [
    *(
        f"struct.pack_into({layout!r}, b, {offset}, *{values}), "
        f"struct.unpack_from({layout!r}, b, {offset})"
        for layout, values in [
            ("q", (-2,)), ("<bI", (1, 2)), ("bq2x", (1, 2)), (">Hd", (3, 0.5)), ("0qb", (1,)),
            ("3s4p", (b"ab", b"cd")), ("6h", tuple(range(6))), ("! ? e", (True, 1.5)),
            ("qB", (5, 256)), ("q", ()),
        ]
        for offset in (3, -16, -4, 30)
    ),
    "struct.unpack('2Q', b[:16]), struct.unpack('Q', b)",
    "list(struct.iter_unpack('<hi', b[:24])), struct.iter_unpack('5B', b)",
    "struct.pack_into('B', b.toreadonly(), 0, 1)",
    "struct.Struct(b'H').unpack_from(buffer=b, offset=2), struct.unpack_from('B', b, '1')",
]  # fmt: skip


@pytest.mark.parametrize("calls", STRUCT_CALLS)
def test_struct_gives_the_results_and_errors_of_the_real_one(calls):
    def make():
        (mapping := mmap.mmap(-1, 32))[:] = bytes(range(1, 33))
        return memoryview(mapping)

    as_real(make, "b", calls, struct=struct)


HEADER = struct.Struct("q")
BOUND = functools.partial(struct.pack_into, "q")
TABLE = {"header": (HEADER.pack_into,)}


@dataclasses.dataclass
class Codec:
    header = struct.Struct("q")
    function: object = struct.pack_into

    def store(self, buf, pack=struct.pack_into):
        pack("q", buf, 0, 2)


CODEC = Codec()


def imports_late(buf):
    from struct import pack_into

    pack_into("q", buf, 0, 2)


@pytest.mark.parametrize(
    "store",
    [
        lambda buf: struct.pack_into("q", buf, 0, 2),
        lambda buf: put("q", buf, 0, 2),
        lambda buf: HEADER.pack_into(buf, 0, 2),
        lambda buf: TABLE["header"][0](buf, 0, 2),
        lambda buf: Codec.header.pack_into(buf, 0, 2),
        lambda buf: CODEC.function("q", buf, 0, 2),
        lambda buf: Codec().function("q", buf, 0, 2),
        lambda buf: CODEC.store(buf),
        lambda buf: BOUND(buf, 0, 2),
        imports_late,
    ],
)
def test_pack_into_clears_its_target_first_however_it_is_reached(store):
    def scenario():
        buf = model.Memory(struct.pack("q", 1))
        return lambda: store(buf), lambda: struct.unpack_from("q", buf)[0]

    assert {outcome[1] for outcome in model.outcomes(scenario, "x86")} == {1, 0, 2}


@pytest.mark.parametrize(("layout", "torn"), [("q", False), ("<q", False), (">q", True)])
def test_a_field_tears_if_struct_moves_it_byte_by_byte(layout, torn):
    def write(buf):
        buf.cast("q")[0] = -1

    assert (results(write, lambda buf: struct.unpack_from(layout, buf)[0]) != {0, -1}) == torn


def test_a_fence_is_proposed_at_the_line_that_calls_struct():
    def write(buf):
        HEADER.pack_into(buf, 8, 42)
        HEADER.pack_into(buf, 0, 1)

    def read(buf):
        if HEADER.unpack_from(buf)[0]:
            assert HEADER.unpack_from(buf, 8) == (42,)

    assert [(fix.file, fix.line) for fix in violation(sharing(write, read)).fixes] == [
        (__file__, function.__code__.co_firstlineno + 2) for function in (write, read)
    ]


class Point(ctypes.Structure):
    _fields_ = (("x", ctypes.c_int), ("tag", ctypes.c_char * 4), ("ys", ctypes.c_double * 2))

    def double(self):
        self.x *= 2


CTYPES_CALLS = [
    ("mp.RawArray('h', [1, 2, 3])", "len(a), a[-1], a[:], a[::2], list(a), sum(a), a[3]"),
    ("mp.RawArray('h', 4)", "put(a, 1, 70000), put(a, slice(2, 4), [5, 6]), put(a, 0, 'x')"),
    ("mp.RawArray('h', 4)", "put(a, slice(0, 4, 2), [5, 6]), put(a, slice(2), [1])"),
    ("mp.RawArray('c', b'abcdef')", "a[1], a[1:3], a[::2], setattr(a, 'value', b'xy'), a.value, "
     "a.raw"),
    ("mp.RawArray('c', 2)", "setattr(a, 'value', b'xy'), setattr(a, 'value', b'xyz')"),
    ("mp.RawValue('d', 1.5)", "a.value, setattr(a, 'value', 2), bool(a), ctypes.sizeof(a), "
     "a.other"),
    ("mp.RawValue(Point, 1, b'ab')", "a.double(), a.x, a.tag, put(a.ys, 1, 2.5), "
     "isinstance(a, Point)"),
    ("mp.RawArray(Point, 2)", "put(a, 0, (1, b'a')), setattr(a[1], 'x', 7), put(a, 0, a[1]), "
     "a[0].x"),
    ("mp.RawArray('B', 32)", "setattr(Point.from_buffer(a, 8), 'tag', b'hi'), "
     "Point.from_buffer(a, 9)"),
    ("mp.RawArray('B', range(8))", "ctypes.c_int.from_buffer_copy(a, 2).value, "
     "memoryview(a).shape"),
    ("mp.RawArray('i', 4)", "ctypes.memmove(a, b'abcde', 5) and None, "
     "ctypes.memset(a, 1, 2) and None"),
    ("mp.Value('i', 3)", "a.value, setattr(a, 'value', 4), a.get_obj().value, "
     "a.get_lock().acquire()"),
    ("mp.Array('c', b'abc')", "a.value, a[0], put(a, 1, b'x'), a.raw, len(a)"),
    ("mp.Value(Point, 5)", "a.x, setattr(a, 'x', 6), a.get_obj().x"),
]  # fmt: skip


@pytest.mark.parametrize(("make", "calls"), CTYPES_CALLS)
def test_ctypes_objects_give_the_results_and_errors_of_real_ones(make, calls):
    names = {"mp": multiprocessing, "ctypes": ctypes, "Point": Point}
    as_real(lambda: eval(make, dict(names)), "a", calls, **names)


@pytest.mark.parametrize(("held", "totals"), [(True, {2}), (False, {1, 2})])
def test_a_value_s_own_lock_does_not_cover_an_increment(held, totals):
    def scenario():
        counter = multiprocessing.Value("i")
        model.at_end(lambda _: counter.value)

        def add():
            with counter.get_lock() if held else contextlib.nullcontext():
                counter.value += 1

        return add, add

    assert {outcome[-1] for outcome in model.outcomes(scenario)} == totals


@pytest.mark.parametrize(
    "use", [ctypes.addressof, ctypes.byref, lambda a: b"".join([a]), pf.ffi.from_buffer]
)
def test_a_raw_access_to_a_ctypes_object_is_refused(use):
    with pytest.raises(model.Unsupported):
        model.check(lambda: [functools.partial(use, multiprocessing.RawArray("B", 8))])


def test_other_threads_get_the_real_things_during_a_check():
    def elsewhere():
        with mmap.mmap(-1, 8) as one, map_memory(-1, 8) as two, memoryview(one) as view:
            put("B", two, 0, 1)
            made = one, two, view, struct.Struct("B"), threading.Lock(), multiprocessing.Event()
            return [type(each) for each in made], mmap.mmap, struct.pack_into

    real = elsewhere()

    def scenario():
        assert type(map_memory(-1, 8)) is not real[1] and memoryview and put
        assert in_thread(elsewhere).result() == real
        return [lambda: None]

    model.check(scenario)


@pytest.mark.parametrize(
    "thread", [lambda: None, lambda: 1 / 0, lambda: b"".join([mmap.mmap(-1, 1)])]
)
def test_everything_is_put_back_however_a_check_ends(thread):
    def snapshot():
        namespaces = globals(), vars(Codec), vars(Point), vars(SharedMemory), vars(CODEC), TABLE
        members = [{key: id(value) for key, value in each.items()} for each in namespaces]
        hooks = sys.getprofile(), sys.unraisablehook, list(gc.callbacks)
        return members, hooks, Codec.store.__defaults__, type(struct), type(pf)

    def scenario():
        buf = memoryview(mapped_file())
        Point.from_buffer(map_memory(-1, 32)), CODEC.store(buf), TABLE, HEADER, Codec.header
        return [thread]

    before = snapshot()
    with contextlib.suppress(model.Violation, model.Unsupported):
        model.check(scenario)
    assert snapshot() == before and type(struct) is types.ModuleType


def test_a_cache_does_not_take_a_replaced_class_for_the_real_one():
    cached = functools.lru_cache(lambda kind: kind)
    model.check(lambda: [lambda: None] * bool(cached(memoryview)))
    assert cached(memoryview) is memoryview


def test_a_check_can_be_profiled():
    with cProfile.Profile() as profile:
        model.check(message(mapped_file, fenced=True))
    assert any("_search" in str(entry.code) for entry in profile.getstats())


def test_a_module_that_is_first_imported_in_a_check_keeps_real_objects(tmp_path, monkeypatch):
    source = "import threading\nfrom struct import unpack_from\nLOCK = threading.Lock()\n"
    (tmp_path / "late_codec.py").write_text(source + "def load(b): return unpack_from('B', b)")
    monkeypatch.syspath_prepend(tmp_path)

    def scenario():
        from late_codec import load

        return [functools.partial(load, model.Memory(b"\7"))]

    assert model.outcomes(scenario) == {((7,),)}
    module = sys.modules.pop("late_codec")
    assert (type(module.LOCK), module.unpack_from) == (type(threading.Lock()), struct.unpack_from)
