"""What has kept its layout is shared with the released build, whichever made it."""

import os
import pickle
import sys

import pytest

import pyfence as pf
from checks.common import run

MAKE = """
segment = pf.Segment.create(name, 1 << 16)
made = pf.Fifo.create(segment.buf, 4096), pf.Signal.create(segment.buf, 0)
made += pf.MBarrier.create(segment.buf, 1024, count=2), pf.AtomicU64.from_buffer(segment.buf, 2048)
"""
ATTACH = """
segment = pf.Segment.attach(name)
made = pf.Fifo.attach(segment.buf, 4096), pf.Signal.attach(segment.buf, 0)
made += pf.MBarrier.attach(segment.buf, 1024), pf.AtomicU64.from_buffer(segment.buf, 2048)
"""
LOAD = "segment, made = pickle.loads(data)"


def here():
    """Runs statements in this process, as a Peer does in its own."""
    names = {"pf": pf, "pickle": pickle}

    def call(code, **more):
        names.update(more)
        try:
            return eval(compile(code, "<test>", "eval"), names)
        except SyntaxError:
            return exec(code, names)

    return call


@pytest.mark.parametrize("name", [None, "name"])
@pytest.mark.parametrize("opening", [ATTACH, LOAD], ids=["attach", "pickle"])
@pytest.mark.parametrize("creator", ["old", "new"])
def test_a_segment_and_what_lies_in_it(old, creator, opening, name):
    first, second = (old, here()) if creator == "old" else (here(), old)
    first(MAKE, name=name)
    second(opening, name=first("segment.name"), data=first("pickle.dumps((segment, made))"))
    first("made[0].put(b'message'), made[1].set(5), made[3].store(1), made[2].arrive()")
    second("made[2].arrive_and_wait(timeout=10), made[1].wait_until('==', 5, timeout=10)")
    assert second("made[0].get(), made[3].fetch_add(2)") == (b"message", 1)
    assert first("made[3].load()") == 3
    for side in first, second:
        side("segment.close()")


def test_rows_are_ordinary_messages_to_the_released_build(old):
    data = bytes(range(240))
    with pf.Segment.create(None, 4096) as segment, pf.Fifo.create(segment.buf) as fifo:
        old("segment = pf.Segment.attach(name)", name=segment.name)
        old("fifo = pf.Fifo.attach(segment.buf)")
        for _ in range(30):  # several laps
            out = bytearray(len(data))
            assert fifo.put_rows(memoryview(data).cast("B", (20, 12))) == 20
            assert old("fifo.put_many(fifo.get_many(99))") == 20
            assert (fifo.get_rows(memoryview(out).cast("B", (20, 12))), out) == (20, data)


def test_sizes_are_unchanged(old):
    structs = "[name for name in pf.ffi.list_types()[0] if name in wanted]"
    wanted = {"pyfence_fifo", "pyfence_signal", "pyfence_mbarrier"}
    assert set(old(structs, wanted=wanted)) == wanted
    for code in [
        "{name: pf.ffi.sizeof(name) for name in wanted}",
        "[pf.Fifo.nbytes(size) for size in (256, 1000, 1 << 20)]",
        "pf.Signal.nbytes(), pf.MBarrier.nbytes()",
    ]:
        assert here()(code, wanted=wanted) == old(code)


def test_the_released_build_refuses_a_new_channel(old):
    with (
        pf.Queue.create("Queue"),
        pf.Connection.create("Connection"),
        pf.Broadcast.create("Broadcast", readers=1),
    ):
        for kind in ["Queue", "Broadcast", "Connection"]:
            with pytest.raises(pf.LayoutError, match="layout version"):
                old(f"pf.{kind}.attach({kind!r})")
            old("gc.collect()")


def test_neither_sweep_removes_the_others_live_names(start_old, folder):
    old, dead = start_old(), start_old()
    make = "[pf.Segment.create(it + 's', 9), pf.Queue.create(it + 'q'), pf.Connection.create(it)]"
    old(f"held = {make}", it="old")
    held = here()(make, it="new")
    live = set(os.listdir(folder))
    dead(f"held = {make}", it="dead")
    dead.stop()
    run(sys.executable, "-m", "pyfence", "clean")
    assert set(os.listdir(folder)) == live
    old("command('clean')")
    assert set(os.listdir(folder)) == live
    with pf.Queue.attach("oldq") as tasks:
        tasks.put(1)
        old.exit()
        assert pf.Queue.attach("oldq").get() == 1
    with pytest.raises(FileNotFoundError):
        pf.Queue.attach("oldq")
    for each in held:
        each.close()
