"""numpy arrays on modelled memory. The real numpy gives the answers."""

import copy
import mmap
import multiprocessing
import pickle
import subprocess
import sys

import numpy as np
import pytest
from numpy import frombuffer, ndarray
from scenarios import as_real, results, sharing, violation

import pyfence as pf
from pyfence import model

pytestmark = pytest.mark.one_backend

RECORD = np.dtype([("id", "u4"), ("pos", "f4", 2), ("tag", "S4")])
CALLS = [
    "a[1, 2], a[-1, -1], a[3, 0], a[0, 0, 0], a[1][2], a[np.int8(1), 1], a[1.0]",
    "a[1].tolist(), a[:, 1].tolist(), a[::-1, ::2].tolist(), a[1:1].tolist(), "
    "a[None, ..., 1].shape",
    "a[[2, 0]], a[[0, 1], [3, 2]], a[a > 9], a[[]], a[a[0] % 3], a[[7]], a[True].shape",
    "put(a, (1, 2), -1), put(a, 0, [9, 8, 7, 6]), put(a, (..., 3), 0), put(a, 0, [1, 2])",
    "put(a, (0, 0), 1 << 40), put(a, (0, 0), 2.7), put(a, (0, 1), 'x'), put(a, (0, 2), [1, 2])",
    "put(a, a > 5, -1), put(a, ([0, 2], [1, 1]), [70, 80]), put(a, slice(1, 3), a[:2])",
    "a == 5, (a != a).any(), 3 < a, a == np.arange(4), np.arange(4) >= a, a == 'x', 7 in a",
    "a.sum(), a.max(axis=0), a.mean(), np.sum(a, 1), a.any(), np.all(a), a.argmax(), np.median(a)",
    "a + 1, -a, 2.5 * a, a @ a.T, divmod(a, 3), np.sqrt(a), np.add.reduce(a), a.cumsum(), abs(a)",
    "np.copyto(a, 7), np.copyto(a[1], [1, 2, 3, 4]), np.copyto(a, 0, where=a == 2), "
    "np.copyto(a, .5)",
    "np.copyto(local := np.zeros((3, 4), int), a), local, put(local, 0, a[2]), local",
    "a[0].__iadd__(5).tolist(), np.multiply(a[1], 2, out=a[2]).tolist(), "
    "a.sum(0, out=a[0]).tolist()",
    "np.add(a, 1, out=a, where=a > 5).tolist(), np.add.at(a, (0, [1, 1]), 5), a.__itruediv__(2)",
    "a.fill(3), a.put([0, 5], [1, 2]), np.putmask(a, a < 3, 9), np.fill_diagonal(a, 0), "
    "a[0].sort()",
    "put(a.T, (3, 0), 99), put(a.reshape(-1), 5, 98), put(a.ravel(), 6, 97), "
    "put(a.T.ravel(), 0, 96)",
    "put(a.view('u1'), (0, 1), 1), put(np.asarray(a), 1, 4), put(np.array(a), 2, 4), "
    "put(a.flat, 9, 0)",
    "put(np.split(a, 3)[1], 0, 5), put(a.astype('i4', copy=False), 0, 1), "
    "put(a.astype('i4'), 2, 1)",
    "put(a.copy(), 0, 1), put(copy.copy(a), 0, 1), put(np.asarray(a, float), 0, 1), a.flatten()",
    "a.shape, a.dtype, a.T.strides, a.nbytes, len(a), a.flags.c_contiguous, "
    "isinstance(a, np.ndarray)",
    "bool(a), bool(a[0, :1]), int(a[1, 1, ...]), a.item(5), str(a), [row.sum() for row in a], "
    "a.nope",
    "bytes(a), a.T.tobytes(), bytes(a[:, 1]), memoryview(a)[1, 1], "
    "pickle.loads(pickle.dumps(a[1]))",
    "np.concatenate([a, a]), np.array([a[0], a[1]]), np.where(a > 3), np.array_equal(a, a + 0)",
    "type(local := a + 1) is np.ndarray, local.view(np.ndarray), "
    "pickle.loads(pickle.dumps(local, 2))",
    "put(local := np.zeros((3, 4)), ..., memoryview(a)), local, np.sum(memoryview(a[1]))",
    "np.zeros_like(a), np.shares_memory(a, a[1]), np.shares_memory(a[0], a[1]), np.arange(20)[a]",
    "a.setflags(write=False), put(a, 0, 1), a.fill(0), setattr(a, 'shape', (2, 6)), a[1, 0]",
    "np.frombuffer(a, 'u2', 3, 4).tolist(), np.frombuffer(a, 'u8', 99), np.ndarray(99, 'i4', a)",
    "np.ndarray((2, 2), 'i4', a, 4, (16, 8)).tolist(), "
    "np.ndarray((2, 2), 'i2', a, order='F').tolist()",
    "(r := np.frombuffer(a, RECORD)).shape, r[1]['id'], r['pos'][2].tolist(), r[0][0], "
    "r[1]['pos'].sum()",
    "put(r := np.frombuffer(a, RECORD), 0, (1, (2, 3), b'ab')), put(r[1], 'id', 5), "
    "put(r, 2, r[0])",
    "put((r := np.frombuffer(a, RECORD))['tag'], 1, b'x'), r[0] == r[1], len(r[0]), "
    "r[['id']].tolist()",
]  # fmt: skip


@pytest.mark.parametrize("calls", CALLS)
def test_an_array_gives_the_results_and_errors_of_a_real_one(calls):
    def make():
        array = np.ndarray((3, 4), np.int32, mmap.mmap(-1, 64), 8)
        array[:] = np.arange(12).reshape(3, 4)
        return array

    as_real(make, "a", calls, np=np, copy=copy, pickle=pickle, RECORD=RECORD)


@pytest.mark.parametrize(
    "make",
    [
        lambda: ndarray(2, np.int64, model.Memory(16)),
        lambda: frombuffer(mmap.mmap(-1, 16), np.int64),
        lambda: np.asarray(model.Memory(16).cast("q")),
        lambda: np.frombuffer(multiprocessing.Array("d", 2).get_obj()),
        lambda: np.ctypeslib.as_array(multiprocessing.RawArray("i", 2)),
        lambda: np.frombuffer(model.Memory(32), RECORD)["id"],
    ],
)
def test_a_missing_fence_is_found_and_placed_at_the_user_s_lines(make):
    def write(array):
        array[1] = 42
        np.copyto(array[:1], 1)

    def read(array):
        if array[:1].any():
            assert np.sum(array[1:]) == 42

    def scenario():
        array = make()
        return lambda: write(array), lambda: read(array)

    assert [(fix.file, fix.line, fix.fence) for fix in violation(scenario).fixes] == [
        (__file__, write.__code__.co_firstlineno + 2, "pf.wmb()"),
        (__file__, read.__code__.co_firstlineno + 2, "pf.rmb()"),
    ]
    model.check(scenario, "x86")


def words(buf):
    return np.frombuffer(buf, np.int64, 4)


def test_an_assignment_tears_between_items_and_not_within():
    seen = results(lambda buf: words(buf).fill(-1), lambda buf: tuple(words(buf).tolist()))
    assert len(seen) == 16 and {item for each in seen for item in each} == {0, -1}


@pytest.mark.parametrize(
    "store",
    [
        lambda a: a.__setitem__([0, 2], 1),
        lambda a: a[::2].fill(1),
        lambda a: np.copyto(a, 1, where=[True, False, True, False]),
        lambda a: np.add.at(a, [0, 2], 1),
    ],
)
def test_a_store_leaves_the_items_in_between_alone(store):
    def scenario():
        array = words(model.Memory(32))
        model.at_end(lambda _: array)
        return lambda: store(array), lambda: array.__setitem__(1, 7)

    assert model.check(scenario).executions == 1


def test_a_slice_is_read_when_it_is_used_and_a_copy_at_once():
    def thread(buf):
        view, copied = words(buf)[:1], words(buf)[[0]]
        words(buf)[0] = 5
        return int(view[0]), int(copied[0])

    assert results(thread) == {(5, 0)}


def test_adding_in_place_can_lose_an_update():
    def scenario():
        array = words(model.Memory(32))
        model.at_end(lambda _: int(array[0]))

        def add():
            array[:1] += 1

        return add, add

    assert {outcome[-1] for outcome in model.outcomes(scenario)} == {1, 2}


def test_atomics_work_on_an_array():
    def add(buf):
        pf.AtomicArray(words(buf).reshape(2, 2)).fetch_add(3, 1)

    assert results(add, add, lambda buf: int(words(buf)[3])) == {0, 1, 2}


def test_a_memmap_is_modelled(tmp_path):
    def scenario():
        array = np.memmap(tmp_path / "f", np.int64, "r+", 8)
        return lambda: array.fill(3), lambda: int(array[0])

    (tmp_path / "f").write_bytes(np.array([1, 2], np.int64).tobytes())
    assert model.outcomes(scenario) == {(None, 2), (None, 3)}


def test_an_array_that_is_loaded_as_a_mapping_is_modelled(tmp_path):
    def mapped():
        return np.load(tmp_path / "a.npy", mmap_mode="r+")

    np.save(tmp_path / "a.npy", np.array([2]))
    threads = lambda: mapped().fill(3), lambda: int(mapped()[0])
    assert model.outcomes(lambda: threads) == {(None, 2), (None, 3)}


def keeps_a_view(array):
    view = array.__array__()  # as C code gets it
    array[0] = 1
    return int(view[0])


@pytest.mark.parametrize(
    "use",
    [
        keeps_a_view,
        lambda array: array.ctypes,
        lambda array: array.view(np.recarray),
        lambda array: np.nan_to_num(array.view(float), copy=False),
        lambda array: np.ndarray.sum(array),
        lambda array: b"".join([array]),
    ],
)
def test_what_cannot_be_followed_is_refused(use):
    with pytest.raises(model.Unsupported):
        model.check(sharing(lambda buf: use(words(buf))))


def test_an_array_that_a_thread_returns_is_read_then():
    def scenario():
        array = words(model.Memory(32))

        @model.at_end
        def saw_it(results):
            assert results[0].tolist() == [1]

        return lambda: array[:1], lambda: array.fill(1)

    assert "at_end raised AssertionError" in str(violation(scenario))


def test_numpy_is_imported_only_if_the_code_imports_it():
    source = """if True:
        import sys
        from pyfence import model
        model.check(lambda: [lambda: None])
        assert "numpy" not in sys.modules
        def scenario():
            import numpy as np
            return [np.frombuffer(model.Memory(b"12"), "u1").sum]
        assert model.outcomes(scenario) == {(99,)}
    """
    subprocess.run([sys.executable, "-c", source], check=True)
