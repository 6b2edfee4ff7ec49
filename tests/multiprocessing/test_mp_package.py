"""The names of pyfence.multiprocessing, its contexts, and what it does to the standard library."""

import importlib
import multiprocessing
import pkgutil
import sys

import jobs
import pytest
from support import PATIENCE, python

import pyfence as pf
import pyfence.multiprocessing as mp

needs_channels = pytest.mark.skipif(sys.platform not in ("linux", "darwin"), reason="no channels")
SUBMODULES = [m.name for m in pkgutil.iter_modules(mp.__path__) if not m.name.startswith("_")]


def test_it_has_every_standard_name_and_so_has_each_context():
    assert {*mp.__all__} == {*multiprocessing.__all__, "register"} <= {*dir(mp)}
    for method in multiprocessing.get_all_start_methods():
        context, standard = mp.get_context(method), multiprocessing.get_context(method)
        assert isinstance(context, type(standard)) and {*dir(context)} >= {*dir(standard)}
        assert (context.Process, context.get_start_method()) == (standard.Process, method)
        assert context.get_context() is context is mp.get_context().get_context(method)
    with pytest.raises(ValueError, match="cannot find context"):
        mp.get_context("thread")


@pytest.mark.parametrize("name", SUBMODULES)
def test_a_submodule_has_the_names_of_the_standard_one(name):
    ours, standard = (
        importlib.import_module(f"{p}multiprocessing.{name}") for p in ("pyfence.", "")
    )
    assert getattr(mp, name) is ours
    assert [each for each in standard.__all__ if not hasattr(ours, each)] == []


@needs_channels
def test_what_a_context_makes_is_pyfences_and_works_in_its_children(context):
    ours, theirs = context.Pipe()
    names = "Queue SimpleQueue RLock Condition BoundedSemaphore Event"
    made = [getattr(context, name)() for name in names.split()]
    queue, simple, _, condition, _, event = made
    barrier, array = context.Barrier(2), context.Array("i", 3)
    kinds = [pf.Queue, mp.SimpleQueue, pf.RLock, pf.Condition, pf.BoundedSemaphore, pf.Event]
    assert all(map(isinstance, made, kinds)) and isinstance(barrier, pf.Barrier)
    assert isinstance(ours, pf.Connection) and isinstance(array.get_lock(), pf.RLock)

    child = context.Process(target=jobs.use_everything, args=(theirs, *made, barrier, array))
    child.start()
    ours.send(1), simple.put(2)
    with condition:
        assert condition.wait_for(lambda: array[:] == [1, 2, 3], PATIENCE)
    assert queue.get(timeout=PATIENCE) == 3 and event.wait(PATIENCE)
    barrier.wait(PATIENCE)
    child.join(PATIENCE)
    assert child.exitcode == 0


@needs_channels
@pytest.mark.parametrize("make", [lambda: mp.Value("i", 7), lambda: mp.sharedctypes.Value("i", 7)])
def test_a_value_whose_holder_was_killed_says_so_until_it_is_recovered(make):
    value = make()
    child = mp.get_context("fork").Process(target=jobs.die_holding, args=(value,))
    child.start()
    child.join()
    with pytest.raises(pf.OwnerDied):
        value.value  # noqa: B018
    with value.get_lock().recover() as died:
        assert died
    assert value.value == 7


def test_a_manager_serves_a_pools_workers(context):
    with context.Manager() as manager, context.Pool(1) as pool:
        shared = manager.list()
        pool.map(shared.append, range(3))
        assert list(shared) == [0, 1, 2]


@pytest.mark.one_backend
def test_importing_changes_nothing_and_the_start_method_is_the_standard_librarys():
    python(
        """
        import multiprocessing, multiprocessing.pool, multiprocessing.queues
        def state():
            modules = multiprocessing.context, multiprocessing.pool, multiprocessing.queues
            names = [getattr(multiprocessing, name) for name in multiprocessing.__all__]
            contexts = dict(multiprocessing.context._concrete_contexts)
            return names, contexts, [dict(vars(module)) for module in modules]
        before = state()
        import pyfence.multiprocessing as mp, pyfence.multiprocessing.pool
        assert state() == before and mp.get_start_method(allow_none=True) is None
        mp.set_start_method("spawn")
        assert multiprocessing.get_start_method() == "spawn"
        assert mp.get_context() is mp.get_context("spawn")
        """
    )


@needs_channels
@pytest.mark.one_backend
@pytest.mark.parametrize("method", ["fork", pytest.param("spawn", marks=pytest.mark.slow)])
def test_registered_names_give_the_contexts_and_can_be_the_default(method):
    code = """
        import multiprocessing, sys
        from concurrent.futures import ProcessPoolExecutor

        def child(tasks, condition, barrier):
            with condition:
                tasks.get(), tasks.task_done(), condition.notify()
            barrier.wait()

        if __name__ == "__main__":
            import pyfence as pf, pyfence.multiprocessing as mp
            name, before = f"pyfence-{sys.argv[1]}", multiprocessing.get_all_start_methods()
            mp.register(), mp.register()
            listed = multiprocessing.get_all_start_methods()
            assert listed == mp.get_all_start_methods() and listed[:3] == before
            assert sorted(listed[3:]) == sorted(f"pyfence-{each}" for each in before)
            assert multiprocessing.get_context(name) is mp.get_context(sys.argv[1])

            multiprocessing.set_start_method(name)
            assert isinstance(multiprocessing.get_context().Queue(), pf.Queue)
            with multiprocessing.Pool(1) as pool, ProcessPoolExecutor(1) as executor:
                assert pool.apply(abs, (-1,)) == executor.submit(abs, -1).result() == 1
            # These are the standard classes, on pyfence's locks.
            tasks, condition = multiprocessing.JoinableQueue(1), multiprocessing.Condition()
            barrier = multiprocessing.Barrier(2)
            tasks.put(1)
            assert tasks.full() and tasks.qsize() == 1
            with condition, condition:
                multiprocessing.Process(target=child, args=(tasks, condition, barrier)).start()
                assert condition.wait(30)
            tasks.join(), barrier.wait()
    """
    assert python(code, method).stderr == ""


@pytest.mark.one_backend
def test_without_channels_it_is_the_standard_library():
    python(
        """
        import multiprocessing, multiprocessing.pool, multiprocessing.sharedctypes, sys, pyfence
        sys.platform = "freebsd14" if sys.platform in ("linux", "darwin") else sys.platform
        import pyfence.multiprocessing as mp
        from pyfence.multiprocessing.pool import Pool
        assert Pool is multiprocessing.pool.Pool and mp.queues is multiprocessing.queues
        for name in {*multiprocessing.__all__} - {"get_all_start_methods"}:
            assert getattr(mp, name) is getattr(multiprocessing, name), name
        mp.register()
        assert multiprocessing.get_context("pyfence-spawn") is multiprocessing.get_context("spawn")
        """
    )
