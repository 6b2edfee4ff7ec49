"""The shared memory is as docs/channel-layouts.md says, and garbage in it does no harm."""

import contextlib
import hashlib
import mmap
import os
import queue
import random
import re
import struct
import subprocess
from pathlib import Path

import pytest
from peers import child

import pyfence as pf

ROOT = Path(__file__).parents[2]
STRUCTS = {
    "The file": ("pyfence_file_header", 280),
    "The channel header": ("struct pyfence_channel_shared", 462_336),
    "A direction": ("pyfence_direction", 256),
    "Ownership": ("pyfence_ownership", 460_288),
    "A member": ("pyfence_member", 128),
    "A block": ("pyfence_block", 512),
    "A lane": ("pyfence_lane_shared", 256),
    "A reader": ("pyfence_reader", 128),
    "A queue": ("pyfence_queue_shared", 256),
    "A queue's record": ("pyfence_queue_record", 24),
    "A latest": ("pyfence_latest_shared", 144),
}
HEADER = 4096
KIND, OWNERSHIP, BODY = HEADER + 1024, HEADER + 2048, HEADER + 462_848
MEMBERS = OWNERSHIP + 1536
TAG = 2 << 32 | 0x48434650
FIRST_MEMBER = 1 << 12
KINDS = pytest.mark.parametrize("kind", ["pipe", "queue", "broadcast", "latest"])


def file_of(folder, name="name"):
    with open(folder / hashlib.sha256(name.encode()).hexdigest()[:32], "r+b") as file:
        return mmap.mmap(file.fileno(), 0)


def words(memory, offset, count):
    return struct.unpack_from(f"={count}Q", memory, offset)


def entry_of(memory, block):
    return words(memory, OWNERSHIP + 536, 1)[0] + 512 * block


def start_of(memory, block):
    return words(memory, entry_of(memory, block) + 16, 1)[0]


def first_header(memory, kind):
    places = {"pipe": BODY, "broadcast": BODY + 4096, "latest": BODY}
    return places.get(kind) or start_of(memory, 0) + 64 + 16


@contextlib.contextmanager
def named(kind):
    """Functions that send and receive bytes without waiting."""
    if kind == "queue":
        with pf.Queue.create("name", capacity=1 << 18) as tasks:
            yield lambda data: tasks.put_bytes(data, timeout=0), lambda: tasks.get_bytes(timeout=0)
        return
    cls, settings = {
        "pipe": (pf.Connection, {"capacity": 1 << 16}),
        "broadcast": (pf.Broadcast, {"capacity": 1 << 16, "readers": 1}),
        "latest": (pf.Latest, {"keep": 500}),
    }[kind]
    with cls.create("name", **settings) as first, cls.attach("name") as second:
        yield lambda data: first.send_bytes(data, timeout=0), lambda: second.recv_bytes(timeout=0)


@pytest.mark.one_backend
def test_the_tables_match_the_structs():
    checks = ["#include <stddef.h>"]
    checks += [f'#include "channel/{name}.h"' for name in ("lane", "latest", "queue")]
    left = dict(STRUCTS)
    for section in (
        (ROOT / "docs/channel-layouts.md").read_text(encoding="utf-8").split("\n## ")[1:]
    ):
        struct_, whole = left.pop(section.partition("\n")[0])
        checks.append(f'_Static_assert(sizeof({struct_}) == {whole}, "size");')
        for offset, size, field in re.findall(r"\| (\d+) \| (\d+) \| `([\w.]+)`", section):
            place = f"offsetof({struct_}, {field}) == {offset}"
            length = f"sizeof((({struct_} *)0)->{field}) == {size}"
            checks.append(f'_Static_assert({place} && {length}, "{field}");')
    assert not left and len(checks) > 70
    command = ["cc", "-fsyntax-only", f"-I{ROOT / 'src'}", "-xc", "-"]
    subprocess.run(command, input="\n".join(checks), text=True, check=True)


@pytest.mark.parametrize("length", [1, 55, 56, 63, 64, 119, 120, 247, 248, 255])
def test_a_file_is_called_by_the_digest_of_its_name(folder, length):
    name = "".join(random.Random(length).choices("abcdefgh", k=length))
    with pf.Segment.create(name, size=7):
        found = struct.unpack_from(f"=4sIQII{length}s", file_of(folder, name))
    assert found == (b"PFSF", 1, 7, 0, length, name.encode())


def test_the_bytes_of_a_queue(folder):
    with pf.Queue.create("é", maxsize=9) as tasks:
        tasks.put_bytes(b"first"), tasks.put_bytes(b"x" * 20_000)
        memory = file_of(folder, "é")
        assert words(memory, MEMBERS, 4) == (FIRST_MEMBER, 0, 0, 0)
    assert struct.unpack_from("=4sIQII2s", memory) == (b"PFSF", 1, 462_848, 2, 2, "é".encode())
    assert words(memory, HEADER, 7) == (TAG, 2, 0, 0, 9, 0, 0)
    assert words(memory, KIND, 1) == words(memory, KIND + 128, 1) == (1 << 37 | 8,)
    chunk, block = start_of(memory, 0), start_of(memory, 1)
    assert words(memory, chunk, 1) == (96,)
    assert memory[chunk + 64 : chunk + 96] == struct.pack("=3Q8s", 0, 0, 5 << 8 | 5, b"first")
    assert words(memory, chunk + 96, 7) == (1, 37, 20_000 << 8 | 7, 1, 0, 0, 0)
    assert memory[block : block + 20_001] == b"x" * 20_000 + b"\0"
    queued = (2 * 8 + 4, 1 << 37 | 128 // 8, block, 0, 20_480, 0, 0, 0, 0)
    assert words(memory, entry_of(memory, 1), 9) == queued


def test_the_bytes_of_a_broadcast(folder):
    with pf.Broadcast.create("name", readers=2) as writer, pf.Broadcast.attach("name") as reader:
        writer.send_bytes(b"12345678"), writer.send_bytes(bytes(100_000))
        reader.recv_bytes()
        memory = file_of(folder)
        assert (
            words(memory, HEADER + 64, 1) == words(memory, BODY + 64, 1) == (8 * FIRST_MEMBER + 1,)
        )
        assert (words(memory, BODY, 1), words(memory, BODY + 128, 9)) == ((16,), (0,) * 9)
        with reader.borrow():
            assert words(memory, entry_of(memory, 0) + 64, 1) == (1,)
    ring = BODY + 4096
    assert memory[ring : ring + 16] == struct.pack("=Q8s", 8 << 8 | 0x4D, b"12345678")
    assert words(memory, ring + 16, 4) == (16 << 8 | 0x42, 0, 100_000, 0)
    assert words(memory, KIND, 2) == (0, 40) and words(memory, KIND + 112, 2) == (40, 100_000)
    assert words(memory, HEADER + 64, 1) == words(memory, BODY + 64, 1) == (3,)


def test_the_bytes_of_a_latest(folder):
    with pf.Latest.create("name", keep=1000) as writer:
        writer.send_bytes_many([b"12345678", b"a" * 257, b"b" * 2048, bytes(2049), bytes(65_537)])
        memory = file_of(folder)
    assert struct.unpack_from("=QI", memory, 8) == (462_848 + 1024 * 320, 4)
    assert words(memory, HEADER, 7) == (TAG, 4, 0, 0, 1000, 0, 0)
    assert (words(memory, KIND, 1), words(memory, KIND + 128, 2)) == ((5,), (0, 2))
    assert memory[BODY : BODY + 16] == struct.pack("=Q8s", 8, b"12345678")
    slots = [words(memory, BODY + 320 * number, 3) for number in range(1, 5)]
    assert slots == [(257, 0, 0), (2048, 0, 264), (2049, 1, 0), (65_537, 2, 0)]
    assert memory[start_of(memory, 0) :][256:265] == b"a" + bytes(7) + b"b"
    untils = [words(memory, entry_of(memory, block) + 8, 1)[0] for block in range(3)]
    assert untils == [1002 + 13, 1003 + 4, 1004 + 1]


@KINDS
def test_an_overwritten_header_is_a_layout_error(kind, folder):
    with named(kind) as (send, receive):
        send(b"1")
        file_of(folder)[HEADER : HEADER + 64] = os.urandom(64)
        for call in (receive, lambda: send(b"2")):
            with pytest.raises(pf.LayoutError, match="corrupt"):
                call()


@KINDS
def test_an_overwritten_record_is_a_layout_error(kind, folder):
    with named(kind) as (send, receive):
        send(b"1")
        memory = file_of(folder)
        struct.pack_into("=Q", memory, first_header(memory, kind), 2**64 - 1)
        with pytest.raises(pf.LayoutError, match="corrupt"):
            receive()


@pytest.mark.parametrize(("offset", "value"), [(0, TAG + (1 << 32)), (48, 1 << 20)])
def test_a_later_version_or_an_unknown_feature_is_refused(folder, offset, value):
    with pf.Queue.create("name"):
        struct.pack_into("=Q", file_of(folder), HEADER + offset, value)
        with pytest.raises(pf.LayoutError, match="version"):
            pf.Queue.attach("name")


@KINDS
@pytest.mark.parametrize("rounds", [25, pytest.param(1000, marks=pytest.mark.slow)])
def test_garbage_anywhere_neither_crashes_nor_hangs(kind, rounds, folder):
    def damage(chance):
        memory = file_of(folder)
        places = [
            (HEADER + 8, 9),
            (HEADER + 128, 3),
            (HEADER + 256, 8),
            (KIND, 17),
            (KIND + 512, 3),
        ]
        places += [(OWNERSHIP, 9), (OWNERSHIP + 512, 5), (OWNERSHIP + 768, 2), (MEMBERS, 2)]
        places += [(entry_of(memory, 0), 9), (entry_of(memory, 1), 9), (BODY, 9)]
        places += [(first_header(memory, kind) - 16, 16)]
        if kind == "latest":  # its `packed`, and the slot of that value
            places += [(KIND + 136, 1), (BODY + 4 * 576, 3)] * 2
        for start, count in chance.choices(places, k=3):
            value = chance.choice([0, 2**64 - 1, 4096, chance.getrandbits(chance.randint(1, 64))])
            struct.pack_into("=Q", memory, start + 8 * chance.randrange(count), value)

    def use(send, receive):
        for size in (10, 30_000, 900, 70_000, 900):
            with contextlib.suppress(pf.Error, OSError, queue.Full):
                send(bytes(size))
        for _ in range(4):
            with contextlib.suppress(pf.Error, OSError, EOFError, queue.Empty):
                receive()

    def run():
        for seed in range(rounds):
            with named(kind) as calls:
                use(*calls)
                damage(random.Random(seed))
                use(*calls)

    with child(run):
        pass
