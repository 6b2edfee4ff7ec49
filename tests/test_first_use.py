"""`import pyfence` only declares most classes. Whatever a program does with one first must work."""

import dis
import os
import pickle
import sys
import textwrap

import pytest
from support import python

import pyfence as pf
from pyfence import model

needs_fork = pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
needs_segments = pytest.mark.skipif(sys.platform == "win32", reason="needs segments")
specialising = pytest.mark.skipif(
    sys.implementation.name != "cpython" or sys.gettrace() is not None,
    reason="only CPython specialises, and not while it traces",
)


def fresh(code):
    """Runs it straight after the import."""
    return python("import pyfence as pf\n" + textwrap.dedent(code)).stdout


def instructions_of_a_warm_fence():
    space = {"pyfence": pf}
    exec("def loop():\n for _ in range(200): pyfence.wmb()", space)
    for _ in range(20):
        space["loop"]()
    return {step.opname for step in dis.get_instructions(space["loop"], adaptive=True)}


def assert_specialised():
    names = instructions_of_a_warm_fence()
    assert names & {"LOAD_METHOD_MODULE", "LOAD_ATTR_MODULE"}, names
    if pf.info()["backend"] == "direct":
        assert any("CALL" in name and "BUILTIN_FAST" in name for name in names), names


@specialising
def test_the_interpreter_specialises_a_fence_also_after_a_check():
    assert_specialised()
    model.check(lambda: [pf.wmb])
    assert_specialised()


def test_a_warm_call_site_sees_a_patch(monkeypatch):
    def loop():
        for _ in range(200):
            pf.wmb()

    calls = []
    loop(), loop()
    monkeypatch.setattr(pf, "wmb", lambda: calls.append(1))
    loop()
    assert len(calls) == 200


def test_a_star_import_loads_nothing_and_needs_no_numpy():
    fresh(
        """
        import sys
        sys.modules["numpy"] = None
        before = set(sys.modules)
        from pyfence import *
        assert not isinstance(b"", (Queue, Lock, Fifo, Segment, SharedArray))
        assert issubclass(BoundedSemaphore, Semaphore) and not issubclass(Lock, RLock)
        assert set(sys.modules) == before
        """
    )


@pytest.mark.one_backend
def test_each_declaration_has_the_members_of_its_definition():
    """If this fails, correct the lists in pyfence/_declarations.py."""
    fresh(
        """
        import inspect

        def members(cls):
            return {
                name: vars(base)[name]
                for base in reversed(cls.__mro__)
                for name in vars(base)
                if name[0] != "_" or name.endswith("__") and callable(vars(base)[name])
            }

        def described(function):
            parameters = inspect.signature(function).parameters.values()
            return function.__doc__, [(p.name, p.kind, p.default) for p in parameters]

        from pyfence._core.forward import _Forward, definition

        things = [getattr(pf, name) for name in pf.__all__]
        declared = {cls: members(cls) for cls in things if isinstance(cls, type)}
        for cls in declared:
            cls.__doc__
        for cls, before in declared.items():
            after = members(cls)
            known = {n for n, it in before.items() if type(it) is _Forward or it is after.get(n)}
            assert not after.keys() - known - {"__annotate_func__"}, (cls, after.keys() - known)
            assert all(hasattr(cls, name) for name in before), cls
            assert _Forward not in map(type, vars(cls).values()), cls
        assert described(pf.Pipe) == described(definition("Pipe"))
        assert described(pf.put_signal) == described(definition("put_signal"))
        """
    )


@needs_segments
def test_names_imported_before_their_first_use_are_the_classes_of_the_objects():
    fresh(
        """
        import copy, pickle
        from pyfence import BoundedSemaphore, Connection, Fifo, Pipe, Queue, Semaphore, Signal
        from pyfence import put_signal
        assert type(Pipe()[0]) is Connection is pf.Connection
        assert type(Queue()) is type(copy.copy(Queue())) is Queue is pf.Queue
        assert type(Fifo.create(bytearray(Fifo.nbytes(256)))) is Fifo
        assert BoundedSemaphore.__bases__ == (Semaphore,) and BoundedSemaphore(2).get_value() == 2
        assert type(Queue) is type and not hasattr(Queue(), "__dict__")
        put_signal(dest := bytearray(2), b"hi", signal := Signal(), 7)
        assert (dest, signal.load()) == (b"hi", 7)
        for it in Queue, Pipe, put_signal:
            assert pickle.loads(pickle.dumps(it)) is it
        """
    )


@needs_segments
def test_the_first_use_may_be_a_subclass():
    fresh(
        """
        import abc, typing

        class Tagged(abc.ABC):
            def __init_subclass__(cls, tag):
                cls.tag = tag

        class Ring(pf.Fifo, Tagged, tag="ring"):
            def get(self):
                return super().get() * 2

        class Quiet:
            def __init_subclass__(cls): ...

        class Counted(Quiet, pf.Lock):
            def __init__(self):
                super().__init__()
                self.count = 0

        class Numbers(pf.Queue[int]): ...

        ring, numbers = Ring(), Numbers()
        ring.put(b"a"), numbers.put(3)
        assert (ring.get(), ring.tag, numbers.get()) == (b"aa", "ring", 3)
        with (lock := Counted()):
            assert lock.locked() and lock.count == 0
        """
    )


@needs_segments
def test_a_subclass_with_impossible_bases_does_no_harm():
    fresh(
        """
        import gc, typing
        gc.disable()
        try:
            class Wrong(typing.Generic[typing.AnyStr], pf.Queue): ...
        except TypeError:
            assert pf.Queue().empty()
        else:
            raise AssertionError("the order of its bases was accepted")
        """
    )


def test_the_first_use_may_be_help_or_a_signature():
    fresh(
        """
        import inspect, pydoc, typing
        assert typing.get_type_hints(pf.Pipe)["return"] == tuple[pf.Connection, pf.Connection]
        assert "return" in typing.get_type_hints(pf.info)
        assert "Whoever sees the update" in pydoc.render_doc(pf.put_signal)
        assert "capacity" in inspect.signature(pf.Fifo).parameters
        text = pydoc.render_doc(pf.Segment, renderer=pydoc.plaintext)
        assert "attach(name" in text and "Forward" not in text
        assert pf.Queue.__doc__.startswith("A queue in shared memory")
        assert "check" in dir(pf.model) and "scenario" in pydoc.render_doc(pf.model)
        """
    )


def test_the_first_use_may_be_a_patch():
    fresh(
        """
        from unittest import mock
        with mock.patch.object(pf.Fifo, "get", return_value=b"patched"):
            fifo = pf.Fifo()
            fifo.put(b"real")
            assert fifo.get() == b"patched"
        assert fifo.get() == b"real" and vars(pf.Fifo)["get"] is pf.Fifo.get

        with mock.patch.object(pf.MBarrier, "inval", autospec=True) as inval:
            (barrier := pf.MBarrier(1)).inval()
            inval.assert_called_once_with(barrier)
        barrier.wait(barrier.arrive(), timeout=10)

        with mock.patch("pyfence.AtomicArray", autospec=True) as fake:
            assert pf.AtomicArray is fake and hasattr(fake, "add_at")
        assert pf.AtomicArray(bytearray(b"a")).load(0) == 97
        """
    )


@needs_segments
def test_the_first_use_may_be_unpickling():
    segment = pf.Segment.create(size=8)
    queue, lock = pf.Queue.create(), pf.Lock.create()
    queue.put(5)
    for thing, use in [
        (pf.AtomicArray(segment.buf), "it.load(0) == 0"),
        (queue, "it.get(timeout=10) == 5"),
        (lock, "not it.locked()"),
    ]:
        fresh(
            f"""
            import pickle
            it = pickle.loads({pickle.dumps(thing)!r})
            assert type(it) is pf.{type(thing).__name__} and {use}
            """
        )


@needs_segments
@pytest.mark.one_backend
def test_the_first_shared_array_may_come_in_a_message():
    with pf.Queue.create() as queue:
        queue.put(array := pf.SharedArray(1))
        fresh(
            f"""
            array = pf.Queue.attach({queue.name!r}).get(timeout=10)
            assert isinstance(array, pf.SharedArray) and not isinstance(array + 1, pf.SharedArray)
            array[0] = 7
            """
        )
        assert array[0] == 7


@needs_segments
def test_threads_may_all_come_first():
    fresh(
        """
        import sys, threading
        from concurrent.futures import ThreadPoolExecutor
        sys.setswitchinterval(1e-5)
        uses = 2 * [
            lambda: pf.Queue().empty(),
            lambda: pf.Pipe()[0].writable,
            lambda: pf.Lock().acquire(),
            lambda: pf.AtomicU8.shared(1).load(),
            lambda: pf.Segment.create(size=1).size,
            lambda: pf.Fifo().try_put(b""),
            lambda: pf.model.Memory,
        ]
        start = threading.Barrier(len(uses))
        with ThreadPoolExecutor(len(uses)) as pool:
            assert all(pool.map(lambda use: (start.wait(), use())[1], uses))
        """
    )


@needs_segments
@pytest.mark.one_backend
@pytest.mark.parametrize(
    ("first", "pause_at", "second"),
    [
        # Pickles name pyfence._segment and its like.
        ("import pyfence._channels.queue", "pyfence._shm.exiting", "import pyfence._segment"),
        ("import pyfence.multiprocessing", "pyfence._channels", "import pyfence as p; p.model.Fix"),
        ("import pyfence", "pyfence._declarations", "import pyfence._segment"),
        ("import pyfence", "pyfence", "import pyfence.model"),
    ],
)
def test_a_thread_may_import_while_another_is_half_way(first, pause_at, second):
    code = f"""
        import sys, threading
        other = threading.Thread(target=exec, args=[{second!r} + "; done.append(1)", globals()])
        done = []

        def pause(frame, *_):
            if frame.f_code.co_name == "module_from_spec":
                if frame.f_locals["spec"].name == {pause_at!r}:
                    sys.setprofile(None), other.start(), other.join(0.2)

        sys.setprofile(pause)
        {first}
        other.join()
        import pyfence
        assert done and pyfence.Queue().empty() and pyfence.Segment.create(size=1).size
        assert pyfence.model.__all__
        """
    python(code)


def test_the_checker_may_meet_a_class_that_is_only_declared():
    fresh(
        """
        from pyfence import AtomicArray, Fifo, Signal, model

        def scenario():
            buf = model.Memory(64)

            def thread():
                assert not isinstance(buf[0], (AtomicArray, Fifo, Signal))

            return thread, thread

        model.check(scenario)
        """
    )


@needs_fork
def test_a_fork_may_come_while_another_thread_loads():
    fresh(
        """
        import os, signal, sys, threading, time
        loading = threading.Event()

        def linger(event, arguments):
            if event == "import" and arguments[0] == "pyfence._channels.queue":
                loading.set(), time.sleep(0.2)

        sys.addaudithook(linger)
        threading.Thread(target=pf.Queue).start()
        assert loading.wait(30)
        if not (child := os.fork()):
            signal.alarm(30)
            os._exit(not (pf.Queue().empty() and pf.Lock().acquire()))
        assert os.waitpid(child, 0)[1] == 0
        """
    )


@needs_fork
@pytest.mark.one_backend
def test_ctrl_c_at_any_step_of_the_first_use_leaves_it_to_the_next():
    fresh(
        """
        import itertools, os, sys
        import pyfence._handoffs.layout

        def interrupted(after):
            steps = itertools.count()

            def trace(frame, event, _):
                if frame.f_code.co_filename.endswith(("forward.py", "mbarrier.py")):
                    if event == "call" and next(steps) == after:
                        raise KeyboardInterrupt

            sys.settrace(trace)
            try:
                pf.MBarrier(1)
            except KeyboardInterrupt:
                return True
            finally:
                sys.settrace(None)
                barrier = pf.MBarrier.create(bytearray(pf.MBarrier.nbytes()), count=1)
                barrier.wait(barrier.arrive(), timeout=10)
                assert type(barrier) is pf.MBarrier

        for after in itertools.count():
            if not (child := os.fork()):
                os._exit(0 if interrupted(after) else 7)
            if status := os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]):
                break
        assert status == 7 and after > 20, (status, after)
        """
    )
