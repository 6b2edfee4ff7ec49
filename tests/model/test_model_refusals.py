"""What the checker cannot follow is refused, with the remedy; what only looks like it is not."""

import contextlib
import ctypes
import dataclasses
import io
import itertools
import queue
import random
import subprocess
import sys
import threading
import types
import typing
from multiprocessing import shared_memory

import numpy as np
import pytest
from scenarios import raise_flag, results, sharing
from support import in_thread

import pyfence as pf
from pyfence import model

pytestmark = pytest.mark.one_backend


def refusal(scenario):
    with pytest.raises(model.Unsupported) as caught:
        model.check(scenario)
    return str(caught.value)


RAW_ACCESSES = [
    lambda buf: b"".join([buf[:4]]),
    lambda buf: str(buf[:4], "ascii"),
    lambda buf: io.BytesIO().readinto(buf),
    lambda buf: (ctypes.c_int * 2).from_buffer(buf),
    lambda buf: pf.ffi.from_buffer(buf),
]


@pytest.mark.parametrize("access", RAW_ACCESSES)
def test_a_raw_access_is_refused_with_its_place_and_the_remedy(access):
    text = refusal(sharing(access))
    assert f"test_model_refusals.py:{access.__code__.co_firstlineno}:" in text
    assert "buf[a:b] = struct.pack(...)" in text


@pytest.mark.parametrize("access", [RAW_ACCESSES[0], lambda buf: pf.AtomicU8(0).load()])
def test_catching_the_error_does_not_hide_it(access):
    def thread(buf):
        with contextlib.suppress(BaseException):
            access(buf)

    assert refusal(sharing(thread))


def test_a_raw_access_in_the_scenario_itself_is_refused():
    assert "no raw buffer" in refusal(lambda: io.BytesIO(model.Memory(8)))


@pytest.mark.parametrize(
    ("use", "text"),
    [
        (lambda buf: buf.seek(0), "index or slice it"),
        (lambda buf: pf.AtomicU8.from_buffer(buf).address, "has no address"),
        (lambda buf: pf.Fifo.attach(buf), r"signal.add(1)"),
        (lambda buf: pf.put_signal(bytearray(1), b"x", pf.Signal.create(buf), 1), "pass a view"),
        (lambda buf: model.Memory(8), "made by the scenario"),
        (lambda buf: in_thread(raise_flag, buf).exception(), "instead of starting it"),
        (lambda buf: model.check(sharing(raise_flag)), "inside another"),
        (lambda buf: (yield), "not a generator"),
    ],
)
def test_is_refused(use, text):
    assert text in refusal(sharing(use))


def test_a_memory_from_outside_the_scenario_is_refused():
    buf = model.Memory(8)
    assert "not made by this call" in refusal(lambda: [lambda: buf[0]])


def test_a_wait_in_the_scenario_itself_is_refused():
    assert "can never end" in refusal(lambda: pf.AtomicU32.from_buffer(model.Memory(8)).wait(0))


@pytest.mark.parametrize("make", [threading.Lock, threading.Event, queue.Queue])
def test_a_shared_lock_is_refused_before_it_can_block(make):
    gate = make()
    assert "the threads share `gate`" in refusal(lambda: (lambda: gate, lambda: gate))


class Box:
    ready = False

    def __init__(self):
        self.items = []

    def publish(self):
        self.ready = True

    def look(self):
        return self.ready


class Slotted:
    __slots__ = ("ready",)


@pytest.mark.parametrize(
    ("make", "change", "look", "name"),
    [
        (list, lambda x: x.append(1), len, "`thing`"),
        (dict, lambda x: x.update(a=1), len, "`thing`"),
        (lambda: bytearray(1), raise_flag, bytes, "`thing`"),
        (lambda: np.zeros(1), raise_flag, sum, "`thing`"),
        (itertools.count, next, next, "`thing`"),
        (lambda: random.Random(1), lambda x: x.random(), id, "`thing`"),
        (Box, lambda x: x.publish(), lambda x: x.look(), "`thing.ready`"),
        (Box, lambda x: x.items.append(1), lambda x: x.items, "`thing.items`"),
        (Slotted, lambda x: setattr(x, "ready", 1), lambda x: x.ready, "`thing.ready`"),
    ],
)
def test_a_change_to_a_shared_python_object_is_refused(make, change, look, name):
    def scenario():
        thing = make()
        return lambda: change(thing), lambda: look(thing)

    assert name in refusal(scenario)


def test_two_views_of_one_real_buffer_are_refused():
    def scenario():
        real = bytearray(8)
        mine, yours = memoryview(real), np.frombuffer(real, np.uint8)
        return lambda: raise_flag(mine), lambda: yours[0]

    assert "`mine`" in refusal(scenario)


def test_real_shared_memory_is_refused():
    with contextlib.closing(shared_memory.SharedMemory(create=True, size=8)) as real:
        real.unlink()
        assert "`real`" in refusal(lambda: (lambda: raise_flag(real.buf), lambda: real.buf[0]))


def test_a_shared_variable_is_refused_although_it_is_put_back_at_once():
    def scenario():
        inside = 0

        def thread():
            nonlocal inside
            inside += 1
            inside -= 1

        return thread, thread

    assert "`inside`" in refusal(scenario)


def test_a_shared_global_is_refused():
    module = types.ModuleType("protocol")
    exec("def write():\n global flag\n flag = object()\ndef read():\n return flag", vars(module))
    assert "`flag`" in refusal(lambda: (module.write, module.read))


@pytest.mark.slow
def test_a_loop_that_waits_for_a_python_variable_is_refused():
    def scenario():
        box = Box()

        def wait():
            while not box.ready:
                pass

        return wait, box.publish

    assert "keep that variable in the Memory" in refusal(scenario)


def test_two_roles_may_keep_their_own_cursors_in_one_object():
    class Log:
        def __init__(self):
            self.buf, self.head, self.tail, self.got = model.Memory(8), 0, 0, []

        def put(self):
            self.buf[self.head] = 1
            self.head += 1

        def get(self):
            self.got.append(self.buf[self.tail])
            self.tail += 1

    def scenario():
        log = Log()
        model.at_end(lambda results: (log.head, log.tail, *log.got))
        return log.put, log.get

    assert model.outcomes(scenario) == {(None, None, (1, 1, 0)), (None, None, (1, 1, 1))}


def test_a_thread_that_does_not_repeat_itself_is_refused():
    counter = itertools.count(1)

    def read(buf):
        buf[8] = next(counter)
        return buf[0]

    assert "run again" in refusal(sharing(raise_flag, read))


def test_a_scenario_that_does_not_repeat_itself_is_refused():
    sizes = itertools.count(1)
    assert "run again" in refusal(lambda: sharing(raise_flag, size=next(sizes))())


@pytest.mark.parametrize("made", [None, (), [1], print])
def test_a_scenario_must_return_its_threads(made):
    with pytest.raises(TypeError, match="a function for each thread"):
        model.check(lambda: made)


def test_an_error_in_the_scenario_itself_is_not_a_violation():
    with pytest.raises(ZeroDivisionError):
        model.check(lambda: 1 / 0)


def test_an_outcome_must_be_hashable():
    with pytest.raises(TypeError, match="set of outcomes"):
        results(lambda buf: {})


def test_at_end_belongs_in_a_scenario():
    with pytest.raises(RuntimeError, match="from a scenario"):
        model.at_end(print)


@dataclasses.dataclass
class InADataclass:
    count: int = 0

    def add(self):
        self.count += 1


class BesideAContextManager:
    count = 0

    def add(self):
        self.count += 1

    @contextlib.contextmanager
    def held(self):
        yield


class InANamedTuple(typing.NamedTuple):
    inner: object

    def add(self):
        self.inner.count += 1


class OnADict(dict):
    count = 0

    def add(self):
        self.count += 1


class BySetattr:
    def add(self):
        for name in ("count",):
            setattr(self, name, getattr(self, name, 0) + 1)


class InAStream:
    def __init__(self):
        self.stream = io.BytesIO()

    def add(self):
        self.stream.write(b"1")


class OnAFunction:
    def __init__(self):
        self.function = lambda: None

    def add(self):
        self.function.count = 1


@pytest.mark.parametrize(
    "make",
    [
        InADataclass,
        BesideAContextManager,
        lambda: InANamedTuple(types.SimpleNamespace(count=0)),
        OnADict,
        BySetattr,
        InAStream,
        OnAFunction,
    ],
)
def test_shared_state_is_refused_in_any_kind_of_object(make):
    def scenario():
        buf, shared = model.Memory(1), make()

        def thread():
            shared.add()
            buf[0] = 1

        return thread, thread

    with pytest.raises(model.Unsupported, match=r"refusals\.py:\d+: thread 1 has changed"):
        model.check(scenario)


def test_a_check_without_asserts_is_refused():
    source = "from pyfence import model; model.check(lambda: [lambda: None])"
    done = subprocess.run([sys.executable, "-O", "-c", source], capture_output=True, text=True)
    assert "Unsupported: Python was started with -O" in done.stderr
