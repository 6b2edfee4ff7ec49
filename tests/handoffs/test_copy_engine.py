"""When a CopyEngine's copies happen: order, groups, barriers, waits, and the end of its life."""

import contextlib
import gc
import mmap
import os
import pickle
import signal
import sys
import time
import weakref

import numpy as np
import pytest
from support import PATIENCE, forked, in_thread, needs_fork, python

import pyfence as pf

DEPTH = 1024


@pytest.fixture
def engine():
    with pf.CopyEngine() as engine:
        yield engine


def occupy(engine, effort):
    """Gives the engine some milliseconds of work for each unit of `effort`, in little memory.

    Returns a function that says whether it is still at it.
    """
    done, dest = pf.Signal(), np.empty(1 << 22, np.uint8)
    for _ in range(effort):
        engine.put_signal(dest, np.broadcast_to(np.uint8(1), dest.shape), done, 1, "add")
    return lambda: done.load() < effort


def while_occupied(attempt):
    """Nothing can pause an engine, and a loaded machine can pause a test. So this calls
    `attempt(engine, occupy)` with more and more work, until it says that it got there in time."""
    for effort in (8, 32, 128, 512, 512, 512):
        with pf.CopyEngine() as engine:
            if attempt(engine, lambda: occupy(engine, effort)):  # noqa: B023
                return
    pytest.fail("it never happened while the engine was occupied")


def times_out(function, *arguments, **keywords):
    try:
        function(*arguments, **keywords)
    except TimeoutError as error:
        assert "within" in str(error)
        return True
    return False


def test_copy_returns_before_the_copy_is_made():
    @while_occupied
    def _(engine, occupy):
        dest = bytearray(2)
        occupy()
        engine.copy(dest, b"ab")
        early = bytes(dest)
        engine.wait_all()
        assert dest == b"ab"
        return early == bytes(2)


def test_copies_go_on_while_python_holds_the_gil(engine):
    dest, interval = bytearray(1), sys.getswitchinterval()
    sys.setswitchinterval(PATIENCE)
    try:
        occupy(engine, 4)
        engine.copy(dest, b"x")
        end = time.monotonic() + PATIENCE / 2
        while not dest[0]:
            assert time.monotonic() < end
    finally:
        sys.setswitchinterval(interval)


def test_each_copy_sees_the_ones_before_it_for_several_rounds_of_the_queue(engine):
    chain = np.zeros((3 * DEPTH, 1), np.int64)
    chain[0] = 42
    occupy(engine, 4)
    for link in range(1, len(chain)):
        engine.copy(chain[link], chain[link - 1])
    engine.wait_all()
    assert (chain == 42).all()


@pytest.mark.parametrize("pending", [0, 1, 2])
def test_wait_group_waits_for_all_but_the_newest_groups(pending):
    @while_occupied
    def _(engine, occupy):
        busy = []
        for _ in range(3):
            busy.append(occupy())
            engine.commit_group()
        busy.append(occupy())  # in no group
        engine.wait_group(pending)
        assert not busy[2 - pending]()
        return busy[3 - pending]()


def test_an_empty_group_counts(engine):
    busy = occupy(engine, 8)
    for _ in range(3):
        engine.commit_group()
    engine.wait_group(2)
    assert not busy()


def test_waits_with_nothing_to_wait_for_return_at_once(engine):
    engine.wait_all(0)
    engine.wait_group(0, 0)
    occupy(engine, 4)
    engine.wait_group(0, 0)
    engine.commit_group()
    engine.wait_group(1, 0)
    engine.wait_group(10**30, timeout=0)


@pytest.mark.parametrize("timeout", [0, 0.001])
def test_a_wait_that_timed_out_can_be_repeated(timeout):
    @while_occupied
    def _(engine, occupy):
        busy = occupy()
        engine.commit_group()
        late = times_out(engine.wait_all, timeout) and times_out(engine.wait_group, 0, timeout)
        engine.wait_group(0)
        assert not busy()
        return late


def test_a_full_queue_refuses_a_copy_whole():
    @while_occupied
    def _(engine, occupy):
        barrier, dest = pf.MBarrier(1), np.zeros((2 * DEPTH, 1), np.uint8)
        busy, accepted = occupy(), 0
        for row in dest:
            if times_out(engine.copy, row, b"\1", barrier, timeout=0):
                break
            accepted += 1
        assert accepted < DEPTH or not busy()
        engine.wait_all()
        assert dest.sum() == accepted
        barrier.arrive_and_wait(0)
        return accepted < DEPTH


def test_a_phase_completes_only_with_its_copies():
    @while_occupied
    def _(engine, occupy):
        barrier, tile = pf.MBarrier(1), np.full((4, 4), 9)
        busy = occupy()
        engine.copy(tile[:2], np.ones((2, 4), int), barrier)
        engine.copy(tile[2:].T, b"", barrier=barrier, zero_fill=True)
        token = barrier.arrive()
        complete, early = barrier.test_wait(token), busy()
        barrier.wait(token, PATIENCE)
        assert tile.tolist() == [[1] * 4] * 2 + [[0] * 4] * 2
        assert not (complete and early)
        return early


def test_an_empty_copy_holds_its_phase_until_the_earlier_copies_are_done(engine):
    barrier, busy = pf.MBarrier(1), occupy(engine, 16)
    engine.copy(bytearray(), b"", barrier)
    barrier.arrive_and_wait(PATIENCE)
    assert not busy()


def test_put_signal_does_not_advise_an_option_that_it_lacks(engine):
    with pytest.raises(ValueError, match=r"fewer bytes.*slice them to one size$"):
        engine.put_signal(bytearray(2), b"a", pf.Signal(), 1)


def test_a_finished_copy_does_not_stand_in_for_an_arrival(engine):
    barrier = pf.MBarrier(1)
    engine.copy(bytearray(2), b"ab", barrier)
    engine.wait_all()
    assert not barrier.test_wait(0)


def test_a_barrier_that_refuses_the_bytes_stops_the_copy(engine):
    barrier, dest = pf.MBarrier(1), bytearray(2)
    barrier.expect_tx(2**41 - 2)
    for words, worsen in [("would pass", barrier.inval), ("inval", barrier.close), ("closed", int)]:
        with pytest.raises(ValueError, match=words):
            engine.copy(dest, b"ab", barrier)
        worsen()
    engine.wait_all()
    assert dest == bytes(2)


def test_inval_during_a_copy_is_no_failure(engine):
    barrier, dest = pf.MBarrier(1), bytearray(2)
    occupy(engine, 8)
    engine.copy(dest, b"ab", barrier)
    barrier.inval()
    engine.wait_all()
    assert dest == b"ab"


@pytest.mark.parametrize("wait", ["wait_all", "close"])
def test_a_signal_overwritten_during_a_copy_is_reported_once(wait):
    @while_occupied
    def _(engine, occupy):
        memory = bytearray(128)
        busy = occupy()
        engine.put_signal(bytearray(2), b"ab", pf.Signal.create(memory), 1)
        memory[:8] = b"garbage!"
        in_time = busy()
        check = pytest.raises if in_time else contextlib.suppress
        with check(pf.LayoutError):
            getattr(engine, wait)()
        getattr(engine, wait)()
        return in_time


def test_a_signal_vouches_for_all_earlier_copies(engine):
    done, dest = pf.Signal(), np.zeros((2, 2), int)
    busy = occupy(engine, 8)
    engine.put_signal(dest, np.array([[1, 2], [3, 4]]).T, done, 5)
    assert done.wait_until("!=", 0, PATIENCE) == 5
    assert (busy(), dest.tolist()) == (False, [[1, 3], [2, 4]])


@pytest.mark.parametrize(
    ("call", "error", "words"),
    [
        (lambda e, dest: e.copy(b"12", b"ab"), TypeError, "dest is read-only"),
        (lambda e, dest: e.copy(dest, [1, 2]), TypeError, "src is list"),
        (lambda e, dest: e.copy(np.array([None]), bytes(8)), TypeError, "Python objects"),
        (lambda e, dest: e.copy(dest, b"ab", pf.Signal()), TypeError, "pass a pyfence.MBarrier"),
        (lambda e, dest: e.copy(dest, b"ab", timeout=-1), ValueError, "timeout"),
        (lambda e, dest: e.copy(dest, b"a"), ValueError, "zero_fill"),
        (lambda e, dest: e.wait_group(-1), ValueError, "0 or more"),
        (lambda e, dest: e.wait_group(1.0), TypeError, "integer"),
        (lambda e, dest: e.wait_all("1"), TypeError, "timeout"),
        (lambda e, dest: pickle.dumps(e), TypeError, "one in each process"),
    ],
)
def test_a_refused_call_holds_nothing_and_leaves_the_engine_working(engine, call, error, words):
    dest = bytearray(2)
    with pytest.raises(error, match=words) as _traceback_is_kept:
        call(engine, dest)
    dest.append(0)
    engine.copy(dest, b"abc")
    engine.wait_all()
    assert dest == b"abc"


def test_buffers_cannot_move_until_the_copy_is_done(engine):
    dest, src, mapped = bytearray(8), mmap.mmap(-1, 8), mmap.mmap(-1, 8)
    occupy(engine, 4)
    engine.copy(np.ndarray(8, np.uint8, buffer=mapped), dest)  # numpy holds no export
    engine.wait_all()
    for buffer, move in [(dest, dest.clear), (src, src.close)]:
        engine.copy(buffer, b"12345678")
        with pytest.raises(BufferError):
            move()
    engine.copy(bytearray(8), np.ndarray(8, np.uint8, buffer=mapped))
    with pytest.raises(BufferError):
        mapped.close()
    engine.wait_all()
    dest.clear(), src.close(), mapped.close()


def test_a_source_and_a_signal_that_nobody_else_holds_stay_alive(engine):
    memory, dest = mmap.mmap(-1, 128), np.zeros(1 << 16)
    occupy(engine, 8)
    with pf.Signal.create(memory) as done:
        engine.put_signal(dest, np.full(1 << 16, 3.0), done, 1)
    gc.collect()
    assert pf.Signal.attach(memory).wait_until("==", 1, PATIENCE) == 1
    assert (dest == 3).all()


def test_finished_buffers_go_even_if_the_engine_is_never_waited_on(engine):
    barrier, sources = pf.MBarrier(1), weakref.WeakValueDictionary()
    for number in range(20):
        sources[number] = src = np.ones(4)
        engine.copy(np.empty(4), src, barrier)
        barrier.arrive_and_wait(PATIENCE)
    gc.collect()
    assert len(sources) <= 3


def test_threads_may_share_an_engine(engine):
    def work(rank):
        for turn in range(200):
            dest = bytearray(2)
            engine.copy(dest, bytes([rank, turn]))
            engine.commit_group()
            engine.wait_group(0) if turn % 2 else engine.wait_all()
            assert dest == bytes([rank, turn])

    for worker in [in_thread(work, rank) for rank in range(4)]:
        worker.result(PATIENCE)


def test_other_threads_run_during_a_wait():
    @while_occupied
    def _(engine, occupy):
        busy = occupy()
        waiter = in_thread(engine.wait_all)
        time.sleep(0.002)
        ran = busy()
        waiter.result(PATIENCE)
        return ran


def fill_the_queue(engine):
    for _ in range(DEPTH + 1):
        engine.copy(bytearray(1), b"x")


@pytest.mark.skipif(not hasattr(signal, "setitimer"), reason="needs setitimer()")
@pytest.mark.parametrize("wait", [pf.CopyEngine.wait_all, pf.CopyEngine.close, fill_the_queue])
@pytest.mark.timeout(method="thread")
def test_ctrl_c_ends_a_wait_and_loses_no_copy(wait):
    @while_occupied
    def _(engine, occupy):
        def press(*_):
            if busy():
                raise KeyboardInterrupt

        busy = occupy()
        previous = signal.signal(signal.SIGALRM, press)
        gc.disable()  # a collector's callback would swallow the exception
        try:
            signal.setitimer(signal.ITIMER_REAL, 0.02)
            wait(engine)
            signal.setitimer(signal.ITIMER_REAL, 0)
        except KeyboardInterrupt:
            engine.wait_all()
            assert not busy()
            return True
        finally:
            gc.enable()
            signal.signal(signal.SIGALRM, previous)
        return False


@pytest.mark.one_backend
def test_an_idle_engine_uses_no_cpu():
    code = """
        import time, pyfence as pf
        engine = pf.CopyEngine()
        engine.copy(bytearray(1), b"x")
        engine.wait_all()
        time.sleep(0.02)
        start = time.process_time()
        time.sleep(0.3)
        print((time.process_time() - start) / 0.3)
    """
    assert float(python(code).stdout) < 0.01


@pytest.mark.one_backend
def test_no_wake_up_is_lost_in_either_direction():
    code = """
        import random, time, pyfence as pf
        engine, dest, rng = pf.CopyEngine(), bytearray(1 << 21), random.Random(0)
        for turn in range(1000):
            end = time.perf_counter() + rng.random() * 2e-4 * (turn % 2)
            while time.perf_counter() < end:
                pass
            engine.copy(memoryview(dest)[: 1 << rng.randrange(22)], b"", zero_fill=True)
            engine.wait_all()
        print("done")
    """
    assert python(code, PYFENCE_RECHECK_MS="0").stdout == "done\n"


def test_close_finishes_the_work_and_lets_go(engine):
    dest = bytearray(2)
    busy = occupy(engine, 8)
    engine.copy(dest, b"ab")
    engine.close()
    dest += b"c"
    assert (engine.closed, busy(), dest) == (True, False, b"abc")


def every_call(engine):
    return [
        lambda: engine.copy(bytearray(1), b"x"),
        lambda: engine.put_signal(bytearray(1), b"x", pf.Signal(), 1),
        lambda: engine.wait_group(0),
        engine.commit_group,
        engine.wait_all,
    ]


def test_a_closed_engine_refuses_all_but_close(engine):
    engine.close()
    for call in every_call(engine):
        with pytest.raises(ValueError, match="CopyEngine is closed"):
            call()
    engine.close()


def test_a_wait_ends_well_when_another_thread_closes_the_engine(engine):
    busy = occupy(engine, 8)
    waiter = in_thread(engine.wait_all)
    time.sleep(0.002)
    engine.close()
    error = waiter.exception(PATIENCE)
    assert error is None or "closed" in str(error)  # the latter if it had not begun
    assert not busy()


def test_a_copy_that_races_with_close_is_made_or_refused(engine):
    def submit():
        accepted = 0
        with pytest.raises(ValueError, match="CopyEngine is closed"):
            while True:
                engine.put_signal(bytearray(1), b"x", count, 1, "add")
                accepted += 1
        return accepted

    count = pf.Signal()
    submitters = [in_thread(submit) for _ in range(3)]
    count.wait_until(">", 50, PATIENCE)
    engine.close()
    made = count.load()
    assert sum(submitter.result(PATIENCE) for submitter in submitters) == made


def test_a_forgotten_engine_finishes_its_work():
    engine = pf.CopyEngine()
    busy = occupy(engine, 8)
    del engine
    gc.collect()
    assert not busy()


@pytest.mark.skipif(not os.path.isdir("/proc/self/task"), reason="needs /proc")
def test_the_thread_ends_with_the_engine():
    before = len(os.listdir("/proc/self/task"))
    closed = [pf.CopyEngine() for _ in range(20)]
    for engine in closed:
        engine.close()
        pf.CopyEngine()
    gc.collect()
    assert len(os.listdir("/proc/self/task")) < before + 5


@pytest.mark.one_backend
@pytest.mark.parametrize("ending", ["pass", "sys.exit(3)", "raise KeyError", "daemon.start()"])
def test_the_work_is_finished_at_exit(tmp_path, ending):
    path = tmp_path / "dest"
    path.write_bytes(b"....")
    code = f"""
        import contextlib, mmap, sys, threading, pyfence as pf

        def go_on():
            with contextlib.suppress(ValueError):
                while True:
                    engine.copy(bytearray(1 << 20), b"", zero_fill=True)

        daemon = threading.Thread(target=go_on, daemon=True)
        engine, filler = pf.CopyEngine(), bytearray(1 << 23)
        for _ in range(20):
            engine.copy(memoryview(filler)[::2], b"", zero_fill=True)
        with open(sys.argv[1], "r+b") as file:
            engine.copy(mmap.mmap(file.fileno(), 4), b"done")
        {ending}
    """
    status = python(code, str(path), check=False).returncode
    assert (status, path.read_bytes()) == ({"s": 3, "r": 1}.get(ending[0], 0), b"done")


@pytest.mark.parametrize("which", ["engine", "pf.CopyEngine()"])
def test_an_exit_handler_may_use_an_engine_and_its_copies_are_finished(which):
    code = f"""
        import atexit, pyfence as pf

        def last():
            print(dest[-4:].decode())

        def copy():
            kept.append(late := {which})
            late.copy(memoryview(dest)[::2], b"", zero_fill=True)
            late.copy(memoryview(dest)[-4:], b"done")

        atexit.register(last)
        atexit.register(copy)
        engine, kept, dest = pf.CopyEngine(), [], bytearray(1 << 24)
    """
    done = python(code)
    assert (done.stdout, done.stderr) == ("done\n", "")


def test_a_finaliser_may_close_an_engine_as_the_interpreter_ends():
    code = """
        import pyfence as pf

        class Owner:
            def __del__(self):
                self.engine.close()

        engine = pf.CopyEngine()
        owner = Owner()
        owner.engine, owner.cycle = engine, owner
        engine.copy(bytearray(1 << 20), b"", zero_fill=True)
    """
    assert python(code).stderr == ""


@needs_fork
def test_the_work_is_finished_when_a_multiprocessing_child_returns():
    def child():
        kept.append(engine := pf.CopyEngine())
        occupy(engine, 16)
        engine.copy(dest, b"done")

    kept, dest = [], mmap.mmap(-1, 4)
    with forked(child):
        pass
    assert dest[:] == b"done"


@needs_fork
def test_a_forked_child_is_told_to_make_its_own_engine(engine):
    def child():
        for call in every_call(engine):
            with pytest.raises(RuntimeError, match=r"fork.*new one in the child"):
                call()
        dest.close()
        engine.close()
        with pf.CopyEngine() as own:
            own.copy(result := bytearray(2), b"ok")
        assert result == b"ok"

    dest = mmap.mmap(-1, 2)
    occupy(engine, 8)
    engine.copy(dest, b"ab")
    with forked(child):
        engine.wait_all()
    assert dest[:] == b"ab"


@pytest.mark.one_backend
@needs_fork
def test_a_forked_child_exits_quietly_with_an_inherited_engine():
    code = """
        import os, pyfence as pf
        engine, dest = pf.CopyEngine(), bytearray(1 << 24)
        engine.copy(memoryview(dest)[::2], b"", zero_fill=True)
        if os.fork():
            print(os.wait()[1])
    """
    done = python(code, PYTHONWARNINGS="ignore")
    assert (done.stdout, done.stderr) == ("0\n", "")
