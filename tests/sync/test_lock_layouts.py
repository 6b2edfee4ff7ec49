"""The shared memory is as docs/lock-layouts.md says, and garbage in it does no harm."""

import contextlib
import hashlib
import mmap
import random
import re
import struct
import subprocess
import threading
from pathlib import Path

import pytest
from peers import child

import pyfence as pf

ROOT = Path(__file__).parents[2]
STRUCTS = ["pyfence_sync_header", "pyfence_sync_object", "pyfence_sync_record"]
FIRST_MEMBER = 4096


def cells_of(folder):
    with open(folder / hashlib.sha256(b"name").hexdigest()[:32], "r+b") as file:
        return memoryview(mmap.mmap(file.fileno(), 8192))[4096:].cast("Q")


def tag(text, number):
    return number << 32 | struct.unpack("<I", text)[0]


@pytest.mark.one_backend
def test_the_tables_match_the_structs():
    _, *sections = (ROOT / "docs/lock-layouts.md").read_text(encoding="utf-8").split("\n## ")
    checks = [
        f"_Static_assert(offsetof({name}, {field}) == {offset} &&"
        f' sizeof((({name} *)0)->{field}) == {size}, "{field}");'
        for name, section in zip(STRUCTS, sections, strict=True)
        for offset, size, field in re.findall(r"\| (\d+) \| (\d+) \| `([\w.]+)`", section)
    ]
    assert len(checks) == 23
    command = ["cc", "-fsyntax-only", "-include", "stddef.h", "-xc", "-"]
    command += ["-include", ROOT / "src/sync/sync_layout.h"]
    subprocess.run(command, input="\n".join(checks), text=True, check=True)


def test_the_words_of_a_lock(folder):
    with contextlib.closing(pf.RLock.create("name")) as lock, lock, lock:
        words = cells_of(folder)
        assert list(words[:5]) == [tag(b"PFSY", 1), 0, 1, 2, 4096]
        assert list(words[16:19]) == [tag(b"PFSO", 6), FIRST_MEMBER, 0]
        assert (words[20], words[29]) == (2, 1)


def test_the_words_of_a_borrowed_permit(folder):
    with contextlib.closing(pf.BoundedSemaphore.create("name", 5)) as semaphore, semaphore:
        words = cells_of(folder)
        assert list(words[16:18]) == [tag(b"PFSO", 8), 1 << 47 | 2 << 31 | 4]
        assert list(words[29:35]) == [5, 2, 0, FIRST_MEMBER + 1, 1, 0]


@pytest.mark.parametrize(("word", "value"), [(0, tag(b"PFSY", 2)), (1, 1)])
def test_a_later_version_or_feature_is_refused(folder, word, value):
    with pf.Event.create("name"):
        cells_of(folder)[word] = value
        with pytest.raises(pf.LayoutError, match="another layout version"):
            pf.Event.attach("name")


USES = {
    pf.Lock: lambda it: (it.acquire(timeout=1e-4), it.release()),
    pf.Semaphore: lambda it: it.acquire(timeout=1e-4) and (it.release(), it.__exit__()),
    pf.Condition: lambda it: it.acquire(False) and (it.notify(), it.notify_all(), it.release()),
    pf.Barrier: lambda it: (it.reset(), it.wait(1e-4)),
}


@pytest.mark.one_backend
@pytest.mark.parametrize("kind", USES)
def test_garbage_neither_crashes_nor_hangs(folder, kind):
    def scribble_and_use():
        chance = random.Random(1)
        for _ in range(40):
            it = kind.create("name", *[2] * (kind is pf.Barrier))
            words = cells_of(folder)
            for _ in range(12):
                number = chance.getrandbits(chance.choice([2, 3, 13, 18, 64]))
                words[chance.randrange(17, 64)] = number
            errors = pf.Error, ValueError, AssertionError, threading.BrokenBarrierError
            with contextlib.closing(it), contextlib.suppress(*errors):
                USES[kind](it), repr(it)

    with child(scribble_and_use):
        pass
