"""Imports pyfence in two interpreters, in turn, and prints what each can do as the other ends.

The arguments name them: "main", "shared" for a new one that shares its GIL, or "isolated" for a new
one that from Python 3.12 on has a GIL of its own.
"""

import sys

IMPORT = """
try:
    import pyfence as pf
except ImportError as error:
    print("refused:", error, flush=True)
else:
    word, fifo, queue = pf.AtomicU64(), pf.Fifo(), pf.Queue()
    print("imported", flush=True)
"""
WORK = """
if "pf" in globals():
    pf.fence(pf.RELEASE)
    old = word.fetch_add(1, pf.ACQ_REL)
    assert word.load(pf.ACQUIRE) == old + 1
    with fifo.reserve(2) as view:
        view[:] = b"ok"
    assert fifo.get() == b"ok"
    queue.put({old, 1j})
    assert queue.get() == {old, 1j}
    print("works", flush=True)
"""

if sys.version_info >= (3, 13):
    import _interpreters as interpreters

    def create(kind):
        return interpreters.create("isolated" if kind == "isolated" else "legacy")
else:
    import _xxsubinterpreters as interpreters

    def create(kind):
        return interpreters.create(isolated=kind == "isolated")


def execute(interpreter, code):
    if interpreter is None:
        exec(code, globals())
    elif failure := interpreters.run_string(interpreter, code):  # before 3.13 it raises
        sys.exit(failure.formatted)


first, second = (None if kind == "main" else create(kind) for kind in sys.argv[1:])
execute(first, IMPORT + WORK)
execute(second, IMPORT + WORK)
if second is not None:
    interpreters.destroy(second)
execute(first, WORK)
if first is not None:
    interpreters.destroy(first)
if second is None:
    execute(second, WORK)
