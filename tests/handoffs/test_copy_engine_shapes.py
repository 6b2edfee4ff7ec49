"""What a CopyEngine copies where: shapes, strides, zero fill and overlap, against numpy."""

import array
import ctypes

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.lib.stride_tricks import as_strided

import pyfence as pf

pytestmark = pytest.mark.one_backend  # the engine has no fast paths


@pytest.fixture(scope="module")
def copy():
    with pf.CopyEngine() as engine:
        yield lambda *given, **named: (engine.copy(*given, **named), engine.wait_all())


def noise(shape, itemsize=1, seed=0):
    count = int(np.prod(shape))
    data = np.random.default_rng(seed).integers(1, 256, count * itemsize, np.uint8)
    return data.view(f"S{itemsize}").reshape(shape)


@st.composite
def cuts(draw, shape):
    """The shape of a whole array, and a function that cuts a view of `shape` from one."""
    order = draw(st.permutations(range(len(shape))))
    steps = [draw(st.sampled_from([1, 1, 2, -1, -3])) for _ in shape]
    sizes = [shape[axis] for axis in order]
    whole = [
        abs(step) * size + draw(st.integers(0, 2)) for step, size in zip(steps, sizes, strict=True)
    ]

    def cut(values):
        stepped = values[(*(slice(None, None, step) for step in steps), ...)]
        return stepped[(*map(slice, sizes), ...)].transpose(np.argsort(order))

    return whole, cut


SHAPES = st.lists(st.sampled_from([1, 2, 3, 5, 0, 4]), max_size=4)
ITEMSIZES = st.sampled_from([1, 2, 3, 4, 8, 12, 16])


@settings(max_examples=80)
@given(st.data(), SHAPES, ITEMSIZES, st.booleans())
def test_any_two_views_are_copied_by_shape(copy, data, shape, itemsize, zero_fill):
    smaller = [data.draw(st.integers(0, n)) if zero_fill else n for n in shape]
    (dest_whole, cut_dest), (src_whole, cut_src) = data.draw(cuts(shape)), data.draw(cuts(smaller))
    memory, src = noise(dest_whole, itemsize), cut_src(noise(src_whole, itemsize, seed=1))
    expected = memory.copy()
    cut_dest(expected)[...] = b""
    cut_dest(expected)[(*map(slice, smaller), ...)] = src
    copy(cut_dest(memory), src, zero_fill=zero_fill)
    assert memory.tobytes() == expected.tobytes()


@settings(max_examples=50)
@given(st.data(), SHAPES, ITEMSIZES)
def test_flat_bytes_fill_any_view_in_c_order(copy, data, shape, itemsize):
    whole, cut = data.draw(cuts(shape))
    memory = noise(whole, itemsize)
    expected, nbytes = memory.copy(), cut(memory).nbytes
    src = noise(nbytes - data.draw(st.integers(0, nbytes)), seed=1).tobytes()
    cut(expected)[...] = np.frombuffer(src.ljust(nbytes, b"\0"), memory.dtype).reshape(shape)
    copy(cut(memory), src, zero_fill=len(src) < nbytes)
    assert memory.tobytes() == expected.tobytes()


@given(st.data(), SHAPES, ITEMSIZES, st.sampled_from([0, 5]))
def test_any_view_is_packed_into_flat_bytes_in_c_order(copy, data, shape, itemsize, spare):
    whole, cut = data.draw(cuts(shape))
    src = cut(noise(whole, itemsize))
    memory = bytearray(b"x" * (src.nbytes + spare + 2))
    copy(memoryview(memory)[1:-1], src, zero_fill=spare > 0)
    assert memory == b"x" + src.tobytes() + bytes(spare) + b"x"


@pytest.mark.parametrize("itemsize", range(1, 17))
def test_a_matrix_of_several_tiles_is_transposed(copy, itemsize):
    src, dest = noise((2, 70, 33), itemsize), noise((33, 70, 2), itemsize, seed=1)
    copy(dest, src.T)
    assert dest.tobytes() == src.T.tobytes()


def test_zero_fill_pads_an_edge_tile_along_each_axis(copy):
    tile = np.full((3, 3), 9)
    copy(tile, np.array([[1, 2], [3, 4]]), zero_fill=True)
    assert tile.tolist() == [[1, 2, 0], [3, 4, 0], [0, 0, 0]]


def test_an_empty_source_clears_dest(copy):
    matrix = np.ones((2, 3))
    copy(matrix[:, 1:], b"", zero_fill=True)
    assert matrix.tolist() == [[1, 0, 0]] * 2


def test_a_broadcast_source_is_repeated(copy):
    dest = np.zeros((3, 2), int)
    copy(dest, np.broadcast_to([4, 5], (3, 2)))
    assert dest.tolist() == [[4, 5]] * 3


def test_buffers_other_than_numpy_arrays_serve_too(copy):
    dest = (ctypes.c_int16 * 6)()
    copy(dest, memoryview(array.array("h", range(12)))[::-2])
    assert list(dest) == [11, 9, 7, 5, 3, 1]
    rows = bytearray(b"........")
    copy(memoryview(rows).cast("B", (4, 2))[1::2], b"dcba")
    assert rows == b"..dc..ba"


def test_axes_of_length_one_do_not_count_towards_the_limit(copy):
    dest = bytearray(4)
    copy(memoryview(dest).cast("B", [2] + [1] * 60 + [2]), b"abcd")
    assert dest == b"abcd"


@pytest.mark.parametrize(
    ("make_dest", "src", "zero_fill", "words"),
    [
        (lambda m: m.ravel()[:4], b"abc", False, "fewer bytes.*4 bytes.*3 bytes.*zero_fill"),
        (lambda m: m.ravel()[:4], b"abcde", True, "more bytes"),
        (lambda m: m[:2], np.ones((4, 2), "u1"), False, r"\(2, 4\).*\(4, 2\).*transpose"),
        (lambda m: m[:2], np.ones((3, 1), "u1"), True, "does not fit"),
        (lambda m: m, np.ones((4, 3), "u1"), False, "smaller.*zero_fill"),
        (lambda m: m, np.ones((4, 4), "u2"), False, "items of different sizes"),
        (lambda m: m.T, np.ones((2, 2, 4), "u1").T, False, "numbers of axes"),
        (lambda m: as_strided(m, (1 << 28,), (0,)), b"", True, "items of dest overlap"),
    ],
)
def test_views_that_do_not_go_together_are_refused(copy, make_dest, src, zero_fill, words):
    memory = np.full((4, 4), 7, "u1")
    with pytest.raises(ValueError, match=words):
        copy(make_dest(memory), src, zero_fill=zero_fill)
    assert (memory == 7).all()


def test_views_that_interleave_do_not_overlap(copy):
    matrix = np.arange(4096 * 8).reshape(4096, 8)
    for dest, src in [
        (matrix[:, :4], matrix[:, 4:]),
        (matrix[::2], matrix[1::2]),
        (matrix[:, ::2], matrix[::-1, 1::2]),
        (matrix[:2000:2, :3], matrix[:3000:3, 5:]),
    ]:
        expected = src.copy()
        copy(dest, src)
        assert (dest == expected).all()


def test_a_copy_is_refused_exactly_when_its_views_share_a_byte(copy):
    rng, memory, refusals = np.random.default_rng(0), np.zeros(600, np.uint8), 0
    for _ in range(500):
        shape, dtype = rng.integers(1, 4, rng.integers(1, 4)), f"S{rng.integers(1, 5)}"
        dest, src = (
            np.ndarray(
                shape, dtype, memory, rng.integers(280, 320), rng.integers(-40, 40, len(shape))
            )
            for _ in range(2)
        )
        try:
            copy(dest, src)
        except ValueError as error:
            if "items of dest" not in str(error):
                assert np.shares_memory(dest, src)
                refusals += 1
        else:
            assert not np.shares_memory(dest, src)
    assert 50 < refusals < 400


def test_a_barrier_may_lie_between_the_rows_of_dest_but_not_in_one(copy):
    matrix = np.zeros((3, 256), np.uint8)
    barrier = pf.MBarrier.create(matrix[1], 128, count=1)
    with pytest.raises(ValueError, match="barrier lies inside dest"):
        copy(matrix[:, :129], b"", barrier, zero_fill=True)
    copy(matrix[:, :128], b"", barrier, zero_fill=True)
    barrier.arrive_and_wait(0)
