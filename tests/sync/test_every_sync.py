"""What locks and their kin have in common: names, pickling, closing, signals and descriptors."""

import contextlib
import copy
import itertools
import json
import pickle
import signal
import subprocess
import sys
import time
from fractions import Fraction

import pytest
from peers import METHODS, child, eventually
from support import PATIENCE, in_thread, python

import pyfence as pf

ARGUMENTS = {
    pf.Lock: (),
    pf.RLock: (),
    pf.Semaphore: (),
    pf.BoundedSemaphore: (),
    pf.Event: (),
    pf.Condition: (),
    pf.Barrier: (2,),
}
EVERY = pytest.mark.parametrize("kind", ARGUMENTS)


def touch(it):
    """Leaves a trace that is_touched() finds."""
    getattr(it, next(name for name in ("acquire", "set", "abort") if hasattr(it, name)))()


def is_touched(it):
    if isinstance(it, pf.Barrier):
        return it.broken
    return it.is_set() if isinstance(it, pf.Event) else it.locked()


def touch_and_wait(objects, counter, ready, done):
    for it in objects:
        touch(it)
    counter.fetch_add(0.5)
    ready.set()
    done.wait()


def block(it):
    """Returns a call that waits for ever."""
    if isinstance(it, pf.Condition):
        return lambda: (it.acquire(), it.wait())
    if hasattr(it, "acquire"):
        in_thread(it.acquire).result(PATIENCE)
        return it.acquire
    return it.wait


@pytest.mark.parametrize("method", METHODS)
def test_they_pass_to_a_child(method):
    objects = [kind(*arguments) for kind, arguments in ARGUMENTS.items()]
    objects += [kind.create(kind.__name__, *arguments) for kind, arguments in ARGUMENTS.items()]
    objects.append(pf.Condition(pf.Lock.create("its lock")))
    counter, ready, done = pf.AtomicF64.shared(1.0), pf.Event(), pf.Event()
    with child(touch_and_wait, objects, counter, ready, done, method=method):
        assert ready.wait(PATIENCE)
        assert all(map(is_touched, objects)) and counter.load() == 1.5
        done.set()


def test_they_pass_through_a_channel_to_a_process_that_has_none_of_them():
    with pf.Queue() as queue:

        def make_and_send():
            from pyfence._sync import arena

            arena._current.clear()
            objects = [kind(*arguments) for kind, arguments in ARGUMENTS.items()]
            counter, ready, done = pf.AtomicF64.shared(), pf.Event(), pf.Event()
            queue.put((objects, counter, ready, done))
            assert ready.wait(PATIENCE) and all(map(is_touched, objects)) and counter.load()
            done.set()

        with child(make_and_send):
            touch_and_wait(*queue.get(timeout=PATIENCE))


class Subclass(pf.Lock):
    pass


def test_a_subclass_pickles_as_itself():
    lock = Subclass()
    lock.label = "x"
    with pickle.loads(pickle.dumps(lock)):
        assert lock.locked()
    assert vars(copy.deepcopy(lock)) == {"label": "x"} and type(copy.copy(lock)) is Subclass


@EVERY
def test_a_name_lasts_while_a_handle_holds_it(kind):
    first = kind.create("a/b", *ARGUMENTS[kind])
    with pytest.raises(FileExistsError):
        kind.create("a/b", *ARGUMENTS[kind])
    with pytest.raises(pf.LayoutError, match=f"is a {kind.__name__}, not a Queue"):
        pf.Queue.attach("a/b")
    second = copy.copy(first)
    touch(first)
    first.close()
    third = kind.attach("a/b")
    assert is_touched(third) and third.name == "a/b" and "'a/b'" in repr(third)
    second.close(), third.close()
    with pytest.raises(FileNotFoundError):
        kind.attach("a/b", timeout=0.01)
    with pytest.raises(ValueError, match="closed"):
        touch(first)
    assert "closed" in repr(first) and kind(*ARGUMENTS[kind]).name is None


@EVERY
def test_close_ends_a_wait(kind):
    it = kind(*ARGUMENTS[kind])
    waiter = in_thread(block(it))
    time.sleep(0.01)
    it.close()
    with pytest.raises(ValueError, match="closed"):
        waiter.result(PATIENCE)


class Interrupt(BaseException):
    pass


def interrupt(*_):
    raise Interrupt


@pytest.fixture
def alarm():
    """Takes the seconds until Interrupt is raised. pytest-timeout has the real-time signal."""
    old = signal.signal(signal.SIGALRM, interrupt), signal.getitimer(signal.ITIMER_REAL)
    yield lambda seconds: signal.setitimer(signal.ITIMER_REAL, seconds)
    signal.setitimer(signal.ITIMER_REAL, *old[1])
    signal.signal(signal.SIGALRM, old[0])


@EVERY
def test_a_signal_ends_a_wait(kind, alarm):
    it = kind(*ARGUMENTS[kind])
    wait = block(it)
    with pytest.raises(Interrupt):
        alarm(0.01)
        wait()
    if kind is pf.Barrier:
        assert (it.n_waiting, it.broken) == (0, False)


@pytest.mark.parametrize("kind", [pf.Lock, pf.RLock, pf.Semaphore, pf.Condition])
@pytest.mark.skipif(sys.version_info[:2] == (3, 14), reason="there it does with any lock")
def test_a_signal_never_comes_between_taking_it_and_the_block(kind, alarm):
    it = kind()
    for step in range(200):
        entered = left = 0
        try:
            alarm(2e-5 + step * 1e-6)
            while True:
                with it:
                    entered += 1
                left += 1
        except Interrupt:
            if entered > left and it.locked():  # it came in a Python __exit__
                assert pf.info()["backend"] == "cffi"
                it.__exit__(None, None, None)
        assert not it.locked()


def test_a_forked_child_and_its_parent_make_different_objects():
    made, done = pf.Event(), pf.Event()
    with child(lambda: (pf.Lock().acquire(), made.set(), done.wait())):
        made.wait()
        assert pf.Lock().acquire(False)
        done.set()


def test_a_shared_atomic_has_its_value_and_shows_it():
    word = pf.AtomicI8.shared(-3)
    assert (word.load(), pf.AtomicU64.shared().load()) == (-3, 0)
    assert repr(word).startswith("<pyfence.AtomicI8 -3 on 0x")
    assert repr(pf.AtomicF64(0.5)).startswith("<pyfence.AtomicF64 0.5 on 0x")
    pickle.loads(pickle.dumps(word)).store(4)
    assert word.load() == 4
    with pytest.raises(OverflowError):
        pf.AtomicU8.shared(256)


@pytest.mark.slow
@pytest.mark.skipif(sys.platform != "linux", reason="others need the folder")
def test_ten_thousand_locks_need_few_descriptors_and_no_folder():
    code = """
        import multiprocessing, resource
        import pyfence as pf

        def take_all(locks):
            assert all(lock.acquire(False) for lock in locks[1:])

        if __name__ == "__main__":
            resource.setrlimit(resource.RLIMIT_NOFILE, (40, 40))
            locks = [pf.Lock(poison=False) for _ in range(10_000)]
            locks[0].acquire()
            child = multiprocessing.get_context("spawn").Process(target=take_all, args=[locks])
            child.start()
            child.join()
            assert child.exitcode == 0
            assert [lock.locked() for lock in locks] == [True] + [False] * 9_999
    """
    assert python(code, PYFENCE_DIR="/no/such/folder").stderr == ""


@pytest.mark.slow
def test_sixty_four_processes_all_get_their_turns():
    lock, barrier, done = pf.Lock(), pf.Barrier(65), pf.Event()
    turns = [pf.AtomicU64.shared() for _ in range(64)]

    def hammer(mine):
        barrier.wait()
        while not done.is_set():
            with lock:
                mine.fetch_add(1)
                time.sleep(0.0005)

    with contextlib.ExitStack() as stack:
        for mine in turns:
            stack.enter_context(child(hammer, mine))
        barrier.wait()
        eventually(lambda: min(each.load() for each in turns) >= 3)
        done.set()
    assert max(each.load() for each in turns) < 1000


@pytest.mark.one_backend
def test_ls_says_what_state_each_is_in():
    lock, semaphore = pf.Lock.create("lock"), pf.Semaphore.create("semaphore", 3)
    with contextlib.closing(lock), contextlib.closing(semaphore), lock:
        listing = subprocess.check_output([sys.executable, "-m", "pyfence", "ls", "--json"])
    found = {it["name"]: (it["kind"], it["state"]) for it in json.loads(listing)["segments"]}
    assert found["lock"] == ("Lock", "held by another process")
    assert found[semaphore.name] == ("Semaphore", "3 free")


@pytest.mark.parametrize("kind", [pf.Lock, pf.RLock, pf.BoundedSemaphore, pf.Condition])
@pytest.mark.parametrize("used_before", [False, True])
@pytest.mark.parametrize("in_block", [False, True])
def test_ctrl_c_after_any_call_of_c_leaves_nothing_taken(kind, used_before, in_block):
    """That is where Python looks for signals. The fast paths leave a Fraction to Python."""

    def interrupt(frame, event, _):
        if event == "c_return" and frame.f_code.co_filename != __file__ and next(calls) == 0:
            raise KeyboardInterrupt

    for which in itertools.count():
        it, calls = kind.create(), itertools.count(-which)
        if used_before:  # a first call has to join the file, and so makes a step
            with it:
                pass
        sys.setprofile(interrupt)
        try:
            it.__enter__() if in_block else it.acquire(timeout=Fraction(PATIENCE))
            break
        except KeyboardInterrupt:
            assert not it.locked()
        finally:
            sys.setprofile(None)
    assert it.locked()
    assert which or in_block
