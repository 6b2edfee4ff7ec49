"""model.Memory as a memoryview and as an mmap, and how its slices tear."""

import mmap

import pytest
from scenarios import raise_flag, results, sharing

import pyfence as pf
from pyfence import model

pytestmark = pytest.mark.one_backend

START = bytes(range(32))
EITHER = [
    "len(b)", "b[3]", "b[-1]", "b[32]", "b[-33]", "b['0']", "bytes(b[4:9])", "bytes(b[30:99])",
    "bytes(b[9:4])", "bytes(b[::-3])", "b[4:9] == START[4:9]", "START[4:9] != b[4:9]",
    "int.from_bytes(b[1:4], 'little')", "list(b[2:5])", "b[2:5].hex()", "b[4:12][1:3][1]",
    "put(b, 3, 255)", "put(b, -1, 7)", "put(b, 3, 256)", "put(b, 3, b'a')", "put(b, 32, 0)",
    "put(b, slice(2, 5), b'abc')", "put(b, slice(2, 5), b'ab')", "put(b, slice(2, 5), 'abc')",
    "put(b, slice(0, 6, 2), b'abc')", "put(b, slice(2, 6), b[0:4])", "put(b, slice(3, 3), b'')",
]  # fmt: skip
VIEWS = [
    "b[2:5].tobytes()", "b[2:5].tolist()", "b.cast('Q')[1]", "b.cast('h')[-2]", "b.cast('d')[0]",
    "b[1:9].cast('I').tolist()", "b.cast('I')[1:3].cast('B').tolist()", "b[:5].cast('I')",
    "b.cast('I').cast('H')", "b.cast('Z')", "b[::2].cast('H')", "b.cast('I').shape",
    "b.cast('I')[1:].nbytes", "b[::2].contiguous", "put(b[8:], 1, 9)", "put(b.cast('i'), 2, -5)",
    "put(b.cast('H'), 0, 1 << 16)", "put(b.cast('I'), slice(0, 1), b'abcd')",
    "put(b.toreadonly()[1:], 0, 1)", "bytearray(b[2:5]).hex()", "b == 'text'",
    "b'a' + b[:2]", "b[::2].strides", "isinstance(b, memoryview)",
    "b.cast('H', (4, 4))[2, 1]", "b.cast('H', (4, 4))[1:3].tolist()", "b.cast('H', (3, 4))",
    "put(b.cast('I', (2, 4)), (1, -1), 7)", "b.cast('I', (2, 4))[2, 0]", "len(b.cast('I', (2, 4)))",
    "b.cast('I', (2, 4)).strides",
]  # fmt: skip


def effect(expression, buffer):
    def put(target, key, value):
        target[key] = value

    try:
        result = repr(eval(expression, {"b": buffer, "put": put, "START": START}))
    except (TypeError, ValueError, IndexError) as error:
        result = type(error).__name__
    return result, bytes(buffer[:])


def effect_in_a_thread(expression, **like):
    def scenario():
        buf = model.Memory(START, **like)
        return [lambda: effect(expression, buf)]

    ((outcome,),) = model.outcomes(scenario)
    return outcome


@pytest.mark.parametrize("expression", EITHER + VIEWS)
def test_behaves_as_a_memoryview(expression):
    assert effect_in_a_thread(expression) == effect(expression, memoryview(bytearray(START)))


@pytest.mark.parametrize("expression", [*EITHER, "b[2:5]"])
def test_behaves_as_an_mmap(expression):
    real = mmap.mmap(-1, len(START))
    real[:] = START
    assert effect_in_a_thread(expression, like="mmap") == effect(expression, real)


def test_is_plain_storage_outside_a_check():
    buf = model.Memory(16)
    buf[:2] = b"hi"
    pf.AtomicU64.from_buffer(buf, 8).fetch_add(5)
    assert (bytes(buf[:2]), buf.cast("Q")[1]) == (b"hi", 5)


def test_an_unknown_likeness_is_an_error():
    with pytest.raises(ValueError, match='"memoryview" or "mmap"'):
        model.Memory(8, like="list")


@pytest.mark.parametrize(("like", "expected"), [("memoryview", b"\1"), ("mmap", b"\0")])
def test_a_slice_is_read_when_the_real_buffer_would_be(like, expected):
    def thread(buf):
        part = buf[0:1]
        buf[0] = 1
        return bytes(part)

    assert model.outcomes(sharing(thread, like=like)) == {(expected,)}


def test_a_view_that_a_thread_returns_is_read():
    assert results(raise_flag, lambda buf: [buf[0:1]]) == {(b"\0",), (b"\1",)}


@pytest.mark.parametrize("memory", ["weak", "x86", "sc"])
@pytest.mark.parametrize("size", [2, 6, 400])
def test_a_slice_can_be_seen_half_written(size, memory):
    def write(buf):
        buf[:size] = b"x" * size

    seen = results(write, lambda buf: bytes(buf[:size]).count(b"x"), memory=memory)
    assert seen >= {0, size // 2, size}


@pytest.mark.parametrize("memory", ["weak", "x86", "sc"])
def test_equal_stamps_at_both_ends_do_not_vouch_for_a_slice(memory):
    def write(buf):
        buf[:256] = b"x" * 256

    seen = results(write, lambda buf: bytes(buf[:256]), memory=memory)
    assert b"x" * 8 + bytes(240) + b"x" * 8 in seen
    assert bytes(8) + b"x" * 240 + bytes(8) in seen


@pytest.mark.parametrize(
    ("start", "size", "parts"), [(8, 8, 1), (4, 4, 1), (4, 8, 2), (8, 16, 2), (2, 2, 2)]
)
def test_a_slice_does_not_tear_within_an_aligned_word(start, size, parts):
    def write(buf):
        buf[start : start + size] = b"x" * size

    assert len(results(write, lambda buf: bytes(buf[start : start + size]))) == 2**parts


def test_a_slice_tears_where_it_changes():
    def write(buf):
        buf[:64] = b"hi".ljust(64, b"\0")

    assert b"h\0" in results(write, lambda buf: bytes(buf[:64])[:2])


def test_a_counter_kept_in_a_misaligned_slice_tears_when_it_carries():
    def write(buf):
        buf[1:9] = (255).to_bytes(8, "little")
        buf[1:9] = (256).to_bytes(8, "little")

    assert 511 in results(write, lambda buf: int.from_bytes(buf[1:9], "little"))


@pytest.mark.parametrize(("start", "torn"), [(8, False), (9, True)])
def test_an_item_tears_only_if_it_is_misaligned(start, torn):
    def word(buf):
        return buf[start : start + 8].cast("q")

    def write(buf):
        word(buf)[0] = -1

    assert (results(write, lambda buf: word(buf)[0]) != {0, -1}) == torn


def test_a_word_stays_whole_although_its_bytes_are_also_read_singly():
    def write(buf):
        buf.cast("h")[0] = -1

    assert results(write, lambda buf: buf[1], lambda buf: buf.cast("h")[0]) == {0, -1}


def test_a_word_can_be_read_from_two_narrower_writes():
    def write(buf):
        buf[1] = 1

    assert results(raise_flag, write, lambda buf: buf.cast("H")[0]) == {0, 1, 256, 257}


def test_neighbouring_bytes_are_ordered_no_more_than_distant_ones():
    def write(buf):
        buf[1] = 42
        buf[0] = 1

    assert (1, 0) in results(write, lambda buf: (buf[0], buf[1]))


def test_each_memory_is_separate():
    def scenario():
        one, two = model.Memory(8), model.Memory(b"\7")
        return lambda: raise_flag(one), lambda: two[0]

    assert model.outcomes(scenario) == {(None, 7)}


def test_a_copy_of_a_megabyte_is_a_few_events():
    def write(buf):
        buf[8:] = b"x" * (1 << 20)
        pf.wmb()
        buf[0] = 1

    def read(buf):
        if buf[0]:
            pf.rmb()
            assert bytes(buf[8:]).count(b"x") == 1 << 20

    assert model.check(sharing(write, read, size=8 + (1 << 20))).executions == 2
