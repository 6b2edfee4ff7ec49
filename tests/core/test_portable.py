"""The Python twins of the handle and of the blocks, which serve where CPython's API is missing."""

import pytest
from support import python

pytestmark = pytest.mark.one_backend

ANOTHER_INTERPRETER = """
    import importlib.machinery, importlib.util, mmap, pathlib, sys, threading, time

    folder = pathlib.Path(importlib.util.find_spec("pyfence").origin).parent
    for file in folder.glob("_direct.*"):
        if file.name.removeprefix("_direct") in importlib.machinery.EXTENSION_SUFFIXES:
            spec = importlib.util.spec_from_file_location("pyfence._cffi", file)
    sys.modules[spec.name] = importlib.util.module_from_spec(spec)
    sys.implementation.name = "other"

    import pyfence as pf

    memory = mmap.mmap(-1, pf.Fifo.nbytes(256))
    fifo = pf.Fifo.create(memory)
    assert "pyfence._direct" not in sys.modules
"""


def test_views_are_of_copies_and_pin_nothing():
    code = """
    kept = []
    for n in range(100):
        with fifo.reserve(9) as view:
            view[:2] = b"%02d" % n
            fifo.trim(2)
        with fifo.borrow(0) as view:
            kept.append(view[:])
    print(kept == [b"%02d" % n for n in range(100)], kept[0].readonly)
    """
    assert python(ANOTHER_INTERPRETER + code, PYFENCE_BACKEND="cffi").stdout == "True True\n"


def test_close_waits_for_a_call_in_flight():
    code = """
    def wait():
        try:
            fifo.get()
        except ValueError as error:
            print(error)

    threading.Thread(target=wait).start()
    while not fifo._in_use():
        time.sleep(0.001)
    fifo.close()
    assert not fifo._in_use()
    memory.close()
    """
    assert "closed" in python(ANOTHER_INTERPRETER + code, PYFENCE_BACKEND="cffi").stdout
