"""Fences and AtomicArray in code that numba compiles. The interpreted code gives the answers."""

import re
import sys
import threading

import llvmlite.binding as llvm
import numba
import numpy as np
import pytest
from numba.core.errors import TypingError

import pyfence as pf
from checks.common import ROOT, SOURCES, run
from checks.instructions import expected


def arithmetic(items, values):
    atomics, seen = pf.AtomicArray(items), np.zeros((len(values), 9), items.dtype)
    for i, value in enumerate(values):
        seen[i, 0] = atomics.fetch_min(1, value)
        seen[i, 1] = atomics.fetch_max(-2, value, pf.RELAXED)
        seen[i, 2] = atomics.fetch_add((1, -1), value, order=pf.ACQ_REL)
        seen[i, 3] = atomics.fetch_sub(2, value)
        seen[i, 4] = atomics.exchange(3, value, pf.ACQUIRE)
        seen[i, 5], seen[i, 6] = atomics.compare_exchange(3, values[i // 2 * 2], values[0])
        atomics.store(0, value, pf.RELEASE)
        seen[i, 7], seen[i, 8] = atomics.load((0, 0)), len(atomics)
    return seen


def bitwise(items, values):
    atomics = pf.AtomicArray(items)
    return [
        (atomics.fetch_and(0, value), atomics.fetch_or(1, value), atomics.fetch_xor(2, value))
        for value in values
    ]


@pytest.mark.parametrize(
    ("function", "dtype"),
    [(arithmetic, "u1"), (arithmetic, "i4"), (arithmetic, "f4"), (bitwise, "u8")],
)
def test_each_operation_gives_what_the_interpreter_does(function, dtype):
    values = np.array([100, -7, 3, 120, 0, -128]).astype(dtype)
    before = np.full((2, 3), 45, dtype)
    if "f" in dtype:
        values[4], before.flat[[1, 4]] = np.nan, np.nan
    compiled, interpreted = before.copy(), before.copy()
    results = numba.njit(function)(compiled, values), function(interpreted, values)
    np.testing.assert_array_equal(*results)
    np.testing.assert_array_equal(compiled, interpreted)


def test_prange_loses_no_update_and_is_not_fused_with_a_loop_that_reads():
    @numba.njit(parallel=True)
    def count(n):
        items, weights, copy = np.zeros(n, np.int64), np.zeros(1), np.empty(n, np.int64)
        counts, sums = pf.AtomicArray(items), pf.AtomicArray(weights)
        for _ in numba.prange(n):
            counts.fetch_add(0, 1, pf.RELAXED)
            sums.fetch_add(0, 0.5)
        for i in numba.prange(n):
            copy[i] = items[i]
        return copy[0], weights[0]

    assert count(2_000_000) == (2_000_000, 1_000_000)
    assert "numba_parfor_gufunc" in count.inspect_llvm(count.signatures[0])


@numba.njit
def bump(atomics, index):
    atomics[0].fetch_add(index, 1)


def test_a_read_after_a_prange_stays_after_it():
    @numba.njit(parallel=True)
    def count(n):
        items = np.zeros(4, np.int64)
        counts = pf.AtomicArray(items)
        for _ in numba.prange(n):
            counts.fetch_add(0, 1)
        return items[0]

    assert count(1000) == 1000


def test_a_prange_that_updates_in_another_function_is_not_fused_either():
    @numba.njit(parallel=True)
    def count(items, atomics):
        n, total = len(items), 0
        for i in numba.prange(n):
            bump(atomics, n - 1 - i)
        for i in numba.prange(n):
            total += items[i]
        return total

    items = np.zeros(1000, np.int64)
    assert count(items, (pf.AtomicArray(items),)) == 1000


def test_an_order_may_be_chosen_at_run_time_and_used_as_a_number():
    @numba.njit
    def choose(strong):
        order = pf.SEQ_CST if strong else pf.RELAXED
        return order + pf.AtomicArray(np.ones(1, np.int64)).load(0, order), order == pf.RELAXED

    assert [choose(True), choose(False)] == [(6, False), (1, True)]


def test_a_store_to_the_array_is_not_taken_for_dead():
    @numba.njit(parallel=True)
    def store_and_load():
        items = np.empty(1, np.int64)
        atomics = pf.AtomicArray(items)
        items[0] = 12345
        return atomics.load(0)

    with pytest.warns(numba.NumbaPerformanceWarning):
        assert store_and_load() == 12345


@numba.njit
def load(atomics, index, order):
    return atomics.load(index, order)


def test_one_may_be_passed_in_and_is_let_go_again():
    buffer = bytearray([1, 2, 3])
    with pf.AtomicArray(buffer) as atomics:
        assert load(atomics, -1, pf.ACQUIRE) == 3
    buffer.clear()
    with pytest.raises(ValueError, match="closed"):
        load(atomics, 0, pf.ACQUIRE)


def test_what_is_known_only_at_run_time_raises():
    atomics = pf.AtomicArray(np.zeros((2, 3), "u1"))
    for index in 6, -7, np.uint64((1 << 64) - 1), (0, 3), (-3, 0):
        with pytest.raises(IndexError):
            load(atomics, index, pf.SEQ_CST)
    with pytest.raises(ValueError, match="load cannot take this order"):
        load(atomics, 0, pf.RELEASE)
    length = numba.njit(lambda items: len(pf.AtomicArray(items)))
    with pytest.raises(ValueError, match="not contiguous"):
        length(np.zeros(4)[::2])
    with pytest.raises(ValueError, match="not aligned"):
        length(np.frombuffer(bytearray(9), "f8", offset=1))


@pytest.mark.parametrize(
    ("function", "items", "text"),
    [
        (lambda a: pf.AtomicArray(a), np.zeros(1, "c8"), "integers or floats"),
        (lambda a: pf.AtomicArray(a).store(0, 1), np.frombuffer(bytes(8)), "read-only"),
        (lambda a: pf.AtomicArray(a).fetch_or(0, 1), np.zeros(1), "needs an integer type"),
        (lambda a: pf.AtomicArray(a).fetch_add(0, 0.5), np.zeros(1, int), "cannot be float64"),
        (lambda a: pf.AtomicArray(a).store(0, pf.RELEASE), np.zeros(1), "cannot be pyfence.Order"),
        (lambda a: pf.AtomicArray(a).load((0, 0)), np.zeros(1), "has 2 entries"),
        (lambda a: pf.fence(5), np.zeros(1), "takes an order"),
    ],
)
def test_a_wrong_type_does_not_compile(function, items, text):
    with pytest.raises(TypingError, match=text):
        numba.njit(function)(items)


def test_waits_and_bulk_calls_work_on_a_shared_array_without_the_gil():
    @numba.njit(nogil=True)
    def wait(items, timeout):
        return pf.AtomicArray(items).wait(0, 0, timeout)

    @numba.njit(nogil=True)
    def finish(items, indices):
        atomics = pf.AtomicArray(items)
        atomics.add_at(indices, 2, pf.RELEASE)
        atomics.notify_all(0)

    items = pf.SharedArray(2, "u4")
    with pytest.raises(TimeoutError):
        wait(items, 0.01)
    (thread := threading.Thread(target=finish, args=(items, np.array([0, 1, 1])))).start()
    assert wait(items, 60.0) == 2
    thread.join()
    assert items.tolist() == [2, 4]


CACHED = """
import numba, numpy as np, pyfence as pf
from pyfence import RELEASE, wmb

@numba.njit(cache=True, parallel=True)
def count(items):
    counts = pf.AtomicArray(items)
    for i in numba.prange(10):
        counts.fetch_add(0, i, RELEASE)
    wmb(), pf.mb(), pf.rmb(), pf.dma_mb(), pf.dma_wmb(), pf.dma_rmb(), pf.cpu_relax()
    pf.io_mb(), pf.io_wmb(), pf.io_rmb(), pf.fence(pf.SEQ_CST)
    counts.notify_one(0)

count(items := np.zeros(1, np.int64))
print(items[0], sum(count.stats.cache_hits.values()))
"""


def test_compiled_code_is_cached_and_serves_either_backend(tmp_path):
    (tmp_path / "main.py").write_text(CACHED)
    for backend, hits in ("direct", 0), ("cffi", 1):
        output = run(sys.executable, "-Werror", "main.py", cwd=tmp_path, PYFENCE_BACKEND=backend)
        assert output == f"45 {hits}\n"


def test_the_manuals_example_runs():
    blocks = re.findall(
        r"^```python\n(.*?)^```", (ROOT / "docs/atomics.md").read_text(), re.S | re.M
    )
    [code] = [block for block in blocks if "import numba" in block]
    exec(code, {"__name__": __name__})


def test_the_c_api_still_works_through_cffi():
    numba.core.typing.cffi_utils.register_module(pf)
    ffi, add, order = pf.ffi, pf.lib.pyfence_atomic_u64_fetch_add, pf.lib.PYFENCE_RELAXED
    numba.njit(lambda items: add(ffi.from_buffer(items), 3, order))(items := np.ones(1, np.uint64))
    assert items[0] == 4


# The instructions for AArch64.


@pytest.fixture
def on_aarch64(monkeypatch):
    """Gives the instructions of a function of an int64 array, with fences.h's table for AArch64.

    llvmlite has no assembler but the host's. So the host compiles a directive for each row, which
    goes through the AArch64 back end as a call and is then replaced by the row. numba keeps the
    directives for the rest of the process, so the real fences are tested in others.
    """
    from pyfence._numba import fences

    table = SOURCES.joinpath("fences.h").read_text().split('"aarch64"')[1].split("#elif")[0]
    rows = {
        name.lower().replace("relax", "cpu_relax"): assembly
        for name, assembly in re.findall(r'PYFENCE_(\w+)_ +\("(.*?)"', table)
    }
    monkeypatch.setattr(fences, "INSTRUCTIONS", {name: f".set {name}_row, 0" for name in rows})
    numba.core.entrypoints.init_all()
    llvm.initialize_all_targets(), llvm.initialize_all_asmprinters()

    # The host's back end rewrites atomics in place, so the optimised code is copied before that.
    modules, add_module = [], numba.core.codegen.JitEngine.add_module

    def copy_and_add(engine, module):
        modules.append(str(module))
        return add_module(engine, module)

    monkeypatch.setattr(numba.core.codegen.JitEngine, "add_module", copy_and_add)

    def instructions(function):
        numba.njit("int64[::1],", no_cfunc_wrapper=True, no_cpython_wrapper=True)(function)
        text = modules[-1].replace("@llvm.x86.", "@x86.")  # in numba's reference counting
        text = re.sub(r'asm sideeffect "\.set (\w+), 0", "~\{memory\}"', r"@\1", text)
        module = llvm.parse_assembly(text + "".join(f"\ndeclare void @{it}_row()" for it in rows))
        machine = llvm.Target.from_triple("aarch64-linux-gnu").create_target_machine(
            features="+lse"
        )
        module.triple, module.data_layout = machine.triple, str(machine.target_data)
        body = machine.emit_assembly(module).split(".Lfunc_end")[0]
        body = re.sub(r"\bbl?\t(\w+)_row", lambda call: rows[call[1]], body)
        return [" ".join(line.split()) for line in re.findall(r"^\t([a-z].*)", body, re.M)]

    return instructions


def ordering(instructions):
    return [it for it in instructions if re.match("dmb|dsb|isb|lda|ldu?m|stl|swp|cas|ld[ces]", it)]


def test_each_fence_is_its_instruction_on_aarch64(on_aarch64):
    def fences(items):
        pf.mb(), pf.wmb(), pf.rmb(), pf.dma_mb(), pf.dma_wmb(), pf.dma_rmb()
        pf.io_mb(), pf.io_wmb(), pf.io_rmb(), pf.fence(pf.ACQUIRE), pf.cpu_relax()
        pf.fence(pf.RELEASE), pf.cpu_relax(), pf.fence(pf.SEQ_CST), pf.cpu_relax()
        pf.fence(pf.ACQ_REL)

    names = """mb wmb rmb dma_mb dma_wmb dma_rmb io_mb io_wmb io_rmb acquire cpu_relax release
        cpu_relax seq_cst cpu_relax release acquire"""
    found = on_aarch64(fences)
    assert ordering(found) == [expected.AARCH64[name] for name in names.split()]
    assert not any(it.startswith("bl") for it in found)


def test_no_access_is_merged_across_a_fence(on_aarch64):
    def accesses(items):
        items[0] = 1
        pf.wmb()
        items[0] = 2
        pf.rmb()
        return items[0]

    found = [it.split()[0] for it in on_aarch64(accesses) if "sp" not in it]
    first = found.index("dmb")
    assert "str" in found[:first]
    assert [it for it in found[first:] if it in ("dmb", "str", "ldr")][
        :4
    ] == "dmb str dmb ldr".split()


def test_each_order_is_its_instruction_on_aarch64(on_aarch64):
    def operations(items):
        a = pf.AtomicArray(items)
        n = a.load(0, pf.RELAXED) + a.load(0, pf.ACQUIRE) + a.load(0)
        a.store(0, n, pf.RELAXED), a.store(0, n, pf.RELEASE), a.store(0, n)
        n = a.fetch_add(0, a.fetch_add(0, a.fetch_add(0, n, pf.RELAXED), pf.ACQUIRE), pf.RELEASE)
        n = a.exchange(0, a.fetch_max(0, n), pf.ACQ_REL)
        return a.compare_exchange(0, n, 1, pf.RELEASE)[1]

    found = [it.split()[0] for it in ordering(on_aarch64(operations))]
    assert found == "ldar ldar stlr stlr ldadd ldadda ldaddl ldsmaxal swpal casl".split()
