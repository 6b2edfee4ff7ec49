"""Pickles and a queue's file, recorded from pyfence 0.1.0. checks/released runs that build."""

import contextlib
import errno
import os
import pickle
import queue
import random
import sys

import pytest
from peers import with_room

import pyfence as pf

# Of (segment, an AtomicU32 at 8, a Fifo at 4096), and of a queue. Each has a device and an inode.
SEGMENT = (
    b"(cpyfence._segment\n_load\np0\n(cpyfence._segment_file\n_find_again\np1\n(Vrecorded\np2\n"
    b"VSegment\np3\n(I%d\nI%d\ntp4\ntp5\nRp6\ntp7\nRp8\ncpyfence._handle\n_open_in_segment\np9\n"
    b"(c__builtin__\ngetattr\np10\n(cpyfence\nAtomicU32\np11\nVfrom_buffer\np12\ntp13\nRp14\ng0\n"
    b"(g6\ntp15\nRp16\nI8\ntp17\nRp18\ng9\n(g10\n(cpyfence\nFifo\np19\nVattach\np20\ntp21\nRp22\n"
    b"g0\n(g6\ntp23\nRp24\nI4096\ntp25\nRp26\ntp27\n."
)
QUEUE = (
    b"cpyfence._channels.queue\n_load\np0\n(cpyfence\nQueue\np1\ncpyfence._segment_file\n"
    b"_find_again\np2\n(Vtasks\np3\nVQueue\np4\n(I%d\nI%d\ntp5\ntp6\nRp7\ntp8\nRp9\n."
)

# Queue.create("tasks", 3) after put("first") and put([2]), by offset. The rest is zero.
FILE_NAME, FILE_SIZE = "085154084c7427596104bc42f51f59f6", 4718592
FILE = {
    0: "5046534601000000800146000000000002000000050000007461736b73",
    4096: "5046434801000000020000000000000001000000000000000000010000000000"
    "0300000000000000000000000000000001",
    4226: "48000000000001",
    4353: "08",
    4488: "8001000000000000000001000000000000000000000000000200000000000000"
    "5c00000000000000e1000000000000002800000000000000010000000000000034",
    4609: "10",
    4738: "470000000000000001",
    4653056: "4d2c",
    4653088: "80059509000000000000008c056669727374942e000000004d20000000000000"
    "00040000000000000100000000000000340000000000000080055d284b02652e",
}

pytestmark = pytest.mark.skipif(sys.byteorder != "little", reason="recorded on x86-64")


@contextlib.contextmanager
def recorded_queue(folder, changes=()):
    """Holds the file's name during the block, as its creator would. Gives its pickle."""
    folder.mkdir(0o700, exist_ok=True)
    with open(folder / FILE_NAME, "w+b", buffering=0) as file:
        file.truncate(FILE_SIZE)
        for offset, text in [*FILE.items(), *changes]:
            os.pwrite(file.fileno(), bytes.fromhex(text), offset)
        assert pf.lib._pyfence_file_lock(file.fileno(), 0, pf.lib._PYFENCE_SHARED) == 0
        found = os.fstat(file.fileno())
        try:
            yield QUEUE % (found.st_dev, found.st_ino)
        finally:
            os.unlink(file.name)


def test_a_segments_pickle_loads_and_has_not_changed(folder):
    with pf.Segment.create("recorded", 8192) as segment:
        made = pf.AtomicU32.from_buffer(segment.buf, 8), pf.Fifo.create(segment.buf, 4096)
        found = next(folder.iterdir()).stat()
        recorded = SEGMENT % (found.st_dev, found.st_ino)
        again, counter, fifo = pickle.loads(recorded)
        counter.store(7)
        fifo.put(b"message")
        assert (again.name, made[0].load(), made[1].get()) == ("recorded", 7, b"message")
        assert pickle.dumps((segment, *made), 0) == recorded
        again.close()


def test_a_queues_pickle_loads_and_has_not_changed(folder):
    with recorded_queue(folder) as recorded, pickle.loads(recorded) as tasks:
        assert isinstance(tasks, pf.Queue)
        assert pickle.dumps(tasks, 0) == recorded
        assert tasks.put_many([bytes(100_000), "too many"], timeout=0) == 1
        assert tasks.get_many(9) == ["first", [2], bytes(100_000)]
        with pytest.raises(OSError, match="upgrade its creator"):
            tasks.fileno()


def test_an_unknown_version_is_refused(folder):
    with recorded_queue(folder, [(4100, "03")]), pytest.raises(pf.LayoutError, match="version"):
        pf.Queue.attach("tasks")


def test_a_message_without_memory_is_refused(folder):
    @with_room(1 << 20)
    def _():
        with recorded_queue(folder), pf.Queue.attach("tasks") as tasks:
            with pytest.raises(OSError, match="are free") as raised:
                tasks.put(bytes(2 << 20))
            assert raised.value.errno == errno.ENOSPC
            tasks.put(3)
            assert tasks.get_many(9) == ["first", [2], 3]


def test_a_put_inside_a_put_is_refused(folder):
    """As a signal handler may make one."""

    def handler(frame, event, argument):
        if frame.f_code.co_name == "publish":
            with pytest.raises(RuntimeError, match="signal handler"):
                tasks.put("inner")
            got.append(tasks.get())
            tasks.close()

    with recorded_queue(folder), pf.Queue.attach("tasks") as tasks:
        got = []
        sys.settrace(handler)
        try:
            tasks.put("outer")
        finally:
            sys.settrace(None)
        with pf.Queue.attach("tasks") as other:
            assert got + other.get_many(9) == ["first", [2], "outer"]


def test_corruption_gives_an_error_or_a_message(folder):
    draw, refused = random.Random(1), 0
    words = [*range(4104, 4160, 8), 4224, 4232, 4352, *range(4480, 4768, 8), *range(8832, 8880, 8)]
    for at in [*words, *range(4653056, 4653152, 8)]:
        value = draw.getrandbits(draw.choice([4, 12, 20, 40, 64])).to_bytes(8, "little")
        try:
            with recorded_queue(folder, [(at, value.hex())]), pf.Queue.attach("tasks") as tasks:
                for size in 10, 100_000:
                    with contextlib.suppress(queue.Empty):
                        assert type(tasks.get_bytes(False)) is bytes
                    with contextlib.suppress(queue.Full):
                        tasks.put_bytes(bytes(size), False)
        except pf.LayoutError:
            refused += 1
    assert refused > 5
