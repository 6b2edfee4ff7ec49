"""Importing pyfence, choosing a backend, and what help() shows."""

import inspect
import os
import pickle
import pydoc
import sys

import pytest
from support import python

import pyfence as pf

DIRECT = pf.info()["backend"] == "direct"
CLASSES = [pf.AtomicU64, pf.AtomicF32, pf.AtomicArray, pf.Fifo, pf.MBarrier, pf.Signal]


def test_the_backend_is_the_one_asked_for():
    default = "direct" if sys.implementation.name == "cpython" else "cffi"
    assert pf.info()["backend"] == os.environ.get("PYFENCE_BACKEND", default)


def test_a_backend_name_may_have_spaces_and_capitals():
    code = "import pyfence; print(pyfence.info()['backend'])"
    assert python(code, PYFENCE_BACKEND=" CFFI ").stdout == "cffi\n"


@pytest.mark.one_backend
@pytest.mark.parametrize(
    ("variable", "remedy"),
    [("PYFENCE_BACKEND", "'direct' or 'cffi'"), ("PYFENCE_RECHECK_MS", "whole milliseconds")],
)
def test_a_bad_setting_names_the_good_ones(variable, remedy):
    assert remedy in python("import pyfence", check=False, **{variable: "fast"}).stderr


def test_import_loads_only_what_fences_and_atomics_need():
    python(
        """
        import sys
        before = set(sys.modules)
        import pyfence
        pyfence.wmb(), pyfence.AtomicU64().fetch_add(1)
        loaded = set(sys.modules) - before
        heavy = {"typing", "enum", "re", "threading", "pickle", "cffi", "numpy"}
        heavy.add("pyfence._handoffs")
        assert "pyfence._atomics" in loaded and not heavy & loaded, heavy & loaded
        """
    )


def test_every_public_name_exists_and_is_listed():
    assert {name for name in pf.__all__ if getattr(pf, name) is not None} <= set(dir(pf))


def test_the_checker_needs_no_import_of_its_own():
    assert python("import pyfence; print(pyfence.model.check.__name__)").stdout == "check\n"


def test_an_unknown_name_is_an_attribute_error():
    assert not hasattr(pf, "smp_mb")


def test_every_public_function_and_method_has_a_docstring():
    things = [getattr(pf, name) for name in pf.__all__ if name not in {"ffi", "lib"}]
    things += [getattr(cls, name) for cls in CLASSES for name in dir(cls) if name[0] != "_"]
    assert [thing for thing in things if not inspect.getdoc(thing)] == []


def test_help_shows_signatures_and_docstrings():
    text = pydoc.render_doc(pf.Fifo, renderer=pydoc.plaintext)
    assert "Return the next message, waiting up to `timeout` seconds for one." in text
    assert list(inspect.signature(pf.Fifo().put).parameters) == ["data", "timeout"]
    assert inspect.signature(pf.AtomicU8().store).parameters["order"].default == pf.SEQ_CST
    assert "smp_wmb" in pydoc.render_doc(pf.wmb)


@pytest.mark.skipif(not DIRECT, reason="cffi calls go through Python")
def test_hot_calls_run_no_python_frame():
    word, fifo, barrier, signal = pf.AtomicU64(), pf.Fifo(), pf.MBarrier(1), pf.Signal()
    array, buffer, put_signal = pf.AtomicArray(bytearray(4)), bytearray(4), pf.put_signal
    frames = []
    sys.setprofile(lambda frame, event, _: event == "call" and frames.append(frame.f_code.co_name))
    try:
        pf.wmb(), pf.fence(pf.SEQ_CST)
        word.fetch_add(-1), word.load(order=pf.ACQUIRE), array.compare_exchange(3, 0, 1)
        array.load((-1,)), array.add_at(b"\0", 1)
        fifo.put(b"1"), fifo.get(timeout=1.5), fifo.try_get(), fifo.try_put(buffer)
        fifo.get_into(buffer), fifo.put_many([b"1", b"2"]), fifo.get_many(2)
        fifo.put_rows(buffer), fifo.get_rows(buffer)
        with fifo.reserve(1):
            pass
        with fifo.borrow():
            pass
        barrier.wait(barrier.arrive()), barrier.arrive_and_wait()
        put_signal(buffer, b"abcd", signal, 1, op="add"), signal.wait_until(">=", 1)
    finally:
        sys.setprofile(None)
    assert frames == []


def test_the_package_is_a_plain_module_and_pickles_by_name():
    assert type(pf) is type(sys)
    assert pickle.loads(pickle.dumps(pf)) is pf


def test_lib_runs_the_c_api():
    memory = pf.ffi.new("uint64_t[]", pf.lib.pyfence_fifo_nbytes(256) // 8)
    handle = pf.ffi.new("pyfence_fifo *")
    assert pf.lib.pyfence_fifo_create(handle, memory, pf.ffi.sizeof(memory), 0) == pf.lib.PYFENCE_OK
    assert pf.lib.pyfence_fifo_put(handle, b"from C", 6, 0) == pf.lib.PYFENCE_OK
    assert pf.Fifo.attach(pf.ffi.buffer(memory)).get(0) == b"from C"
    status = pf.lib.pyfence_fifo_put(handle, memory, 65, 0)
    assert pf.ffi.string(pf.lib.pyfence_status_text(status)) == b"the message is too large"


def test_the_self_tests_load_only_when_they_are_used():
    code = """
        import sys, pyfence as pf
        pf.Fifo().put(b""), pf.info()
        print("pyfence._selftest" in sys.modules, [n for n in dir(pf.lib) if "litmus" in n])
    """
    assert python(code).stdout == "False []\n"
