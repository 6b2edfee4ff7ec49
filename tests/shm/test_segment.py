import contextlib
import copy
import errno
import gc
import json
import mmap
import os
import pickle
import stat
import sys
import time

import numpy as np
import pytest
from peers import child, die, eventually, needs_holes, victim, with_mount, with_room
from support import in_thread, python

import pyfence as pf
from pyfence._cli import main

KINDS = {
    "Segment": {"size": 10},
    "Queue": {},
    "Connection": {},
    "Broadcast": {"readers": 2},
}


@pytest.fixture(params=KINDS)
def kind(request):
    """A function that creates, and one that attaches."""
    cls = getattr(pf, request.param)
    return lambda name: cls.create(name, **KINDS[request.param]), cls.attach


@pytest.fixture(params=["name", None])
def name(request):
    return request.param


def test_a_new_segment_is_zeroed_and_has_the_size_asked(name):
    with pf.Segment.create(name, size=5000) as segment:
        assert (segment.buf.tobytes(), segment.size) == (bytes(5000), 5000)


def test_attaching_gives_the_same_memory(name):
    with pf.Segment.create(name, size=8) as first, pf.Segment.attach(first.name) as second:
        first.buf[3] = 9
        assert (second.buf[3], second.name, second.size) == (9, first.name, 8)


def test_only_its_user_may_open_it(folder):
    with pf.Segment.create("name", size=1):
        modes = [stat.S_IMODE(path.stat().st_mode) for path in (folder, *folder.iterdir())]
    assert modes == [0o700, 0o600]


def test_a_folder_that_others_can_enter_is_refused(folder):
    folder.mkdir()
    folder.chmod(0o755)
    with pytest.raises(PermissionError, match="only this user"):
        pf.Segment.create("name", size=1)


def test_its_memory_is_reserved(folder):
    with pf.Segment.create("name", size=1 << 20):
        assert next(folder.iterdir()).stat().st_blocks * 512 >= 1 << 20


def test_more_than_is_free_is_refused_with_both_sizes(name):
    with pytest.raises(OSError, match=rf"{1 << 50} bytes .* and \d+ are free") as caught:
        pf.Segment.create(name, size=1 << 50)
    assert caught.value.errno == errno.ENOSPC


@needs_holes
def test_every_kind_is_refused_when_memory_is_short(kind):
    @with_room(4096)
    def create():
        with pytest.raises(OSError, match="are free") as caught:
            kind[0]("name")
        assert caught.value.errno == errno.ENOSPC


@pytest.mark.one_backend
@pytest.mark.parametrize(
    "figures",
    ["", "MemTotal: lots\nMemAvailable:\n", "Odd:12 kB\nMemTotal: 9999999 kB\n\xff\n"],
    ids=["empty", "words", "partial"],
)
def test_figures_for_free_memory_that_cannot_be_read_refuse_nothing(figures, tmp_path):
    (stand_in := tmp_path / "meminfo").write_text(figures, "latin-1")
    with_mount(
        lambda: (pf.Segment.create(size=1 << 20), pf.Queue()), "-B", stand_in, "/proc/meminfo"
    )


@pytest.mark.one_backend
@pytest.mark.skipif(not os.path.exists("/proc/meminfo"), reason="needs /proc")
def test_more_than_the_machine_has_left_is_refused_before_the_kernel_kills(tmp_path):
    def create():
        with pytest.raises(OSError, match="are free"):
            pf.Segment.create(size=64 << 20)

    (stand_in := tmp_path / "meminfo").write_text("MemTotal: 65536 kB\nMemAvailable: 32768 kB\n")
    with_mount(create, "-B", stand_in, "/proc/meminfo")


@pytest.mark.parametrize(("size", "error"), [(0, ValueError), (None, TypeError), (1.0, TypeError)])
def test_a_bad_size_is_refused(size, error):
    with pytest.raises(error, match="size"):
        pf.Segment.create(size=size)


@pytest.mark.one_backend
def test_it_outlives_a_program_that_attaches_and_exits(name):
    with pf.Segment.create(name, size=1) as segment:
        code = "import sys, pyfence; s = pyfence.Segment.attach(sys.argv[1]); s.buf[0] = 3"
        assert python(code, segment.name).stderr == ""
        assert pf.Segment.attach(segment.name).buf[0] == 3


def test_it_outlives_its_creator(name):
    first = pf.Segment.create(name, size=1)
    with pf.Segment.attach(first.name):
        first.close()
        pf.Segment.attach(first.name).close()


def test_it_ends_with_its_last_holder(name):
    with pf.Segment.create(name, size=1) as segment:
        pass
    with pytest.raises(FileNotFoundError):
        pf.Segment.attach(segment.name)


def test_a_forked_child_that_closes_it_leaves_the_name(kind):
    with kind[0]("name") as made:
        with child(made.close):
            pass
        kind[1]("name").close()


def test_a_child_that_exits_without_closing_leaves_nothing(kind, folder):
    kept = []
    with child(lambda: kept.append(kind[0]("name"))):
        pass
    assert list(folder.iterdir()) == []


def test_a_name_in_use_cannot_be_created(kind):
    with kind[0]("name"), pytest.raises(FileExistsError, match="'name'"):
        kind[0]("name")


def test_a_name_in_use_is_reported_before_a_lack_of_memory():
    with pf.Segment.create("name", size=1), pytest.raises(FileExistsError):
        pf.Segment.create("name", size=1 << 50)


def test_a_missing_name_is_reported_once_the_timeout_is_over(kind):
    start = time.monotonic()
    with pytest.raises(FileNotFoundError, match="'no such name'"):
        kind[1]("no such name", timeout=0.05)
    assert time.monotonic() - start >= 0.05


def test_attach_waits_for_the_creator(kind):
    attached = in_thread(kind[1], "name", None)
    time.sleep(0.02)
    with kind[0]("name"):
        attached.result().close()


def test_attach_never_sees_a_half_made_segment():
    for _ in range(10):
        created = in_thread(pf.Segment.create, "name", 4 << 20)
        while True:
            with contextlib.suppress(FileNotFoundError), pf.Segment.attach("name") as attached:
                assert (attached.size, attached.buf[-1]) == (4 << 20, 0)
                break
        created.result().close()


def test_of_racing_creators_one_wins():
    for _ in range(20):
        tries = [in_thread(pf.Segment.create, "name", 1) for _ in range(4)]
        errors = [attempt.exception() for attempt in tries]
        assert sorted(type(error).__name__ for error in errors if error) == ["FileExistsError"] * 3
        tries[errors.index(None)].result().close()


def test_the_wrong_kind_says_what_it_is():
    with pf.Queue.create("name"), pytest.raises(pf.LayoutError, match=r"Queue\.attach"):
        pf.Segment.attach("name")


@pytest.mark.parametrize("odd", ["/a", "../a", ".", "a b", "é漢", "x" * 255, "a\0b", "\udc80"])
def test_an_odd_name_works_and_stays_in_the_folder(odd, folder):
    with pf.Segment.create(odd, size=1), pf.Segment.attach(odd) as attached:
        assert attached.name == odd
        assert len(list(folder.iterdir())) == len(list(folder.parent.iterdir())) == 1


def test_names_that_differ_in_case_differ():
    with pf.Segment.create("a", size=1), pytest.raises(FileNotFoundError):
        pf.Segment.attach("A")


@pytest.mark.parametrize(
    ("bad", "rule"), [("", "1 to 255"), ("é" * 128, "1 to 255"), ("anonymous:1", "reserved")]
)
def test_a_bad_name_is_refused_with_the_rule(bad, rule):
    with pytest.raises(ValueError, match=rule):
        pf.Segment.create(bad, size=1)


def test_views_stay_valid_after_close(name):
    with pf.Segment.create(name, size=64) as segment:
        view, array = segment.buf[8:], np.ndarray(8, np.int64, buffer=segment.buf)
    view[0] = 5
    del view
    assert array[1] == 5
    with pytest.raises(ValueError, match="closed"):
        _ = segment.buf


def test_a_view_holds_the_name_of_a_segment_that_was_never_closed():
    view = pf.Segment.create("name", size=1).buf
    view[0] = 1
    assert pf.Segment.attach("name").buf[0] == 1


def test_garbage_is_freed_though_a_traceback_has_a_handle_that_was_closed(folder):
    errors = []
    with pf.Queue.create("queue"):
        for number in range(16):
            try:
                pf.Segment.attach("queue")
            except pf.LayoutError as error:
                errors.append(error)
            pf.Segment.create(str(number), 1)
    gc.collect()
    assert len(errors) == 16 and list(folder.iterdir()) == []


def test_ctrl_c_while_the_system_makes_the_memory_leaves_the_name_free(kind, folder):
    def create_interrupted():
        def interrupt(frame, event, function):
            if event == "c_return" and folder.exists() and any(folder.iterdir()):
                raise KeyboardInterrupt

        sys.setprofile(interrupt)
        with pytest.raises(KeyboardInterrupt) as kept:
            kind[0]("name")
        assert kept.tb and list(folder.iterdir()) == []
        kind[0]("name").close()

    with child(create_interrupted):
        pass


def test_a_pickle_is_a_reference(name):
    with pf.Segment.create(name, size=1024) as segment:
        counter = pf.AtomicU64.from_buffer(segment.buf, 8)
        loaded, other = pickle.loads(pickle.dumps((segment, counter)))
        other.store(0x0101010101010101)
        assert counter.load() == other.load() and loaded.buf[8] == 1
        loaded.close()


def test_a_pickle_needs_a_holder_and_never_finds_a_namesake():
    with pf.Segment.create("name", size=1) as segment:
        pickled, same_inode = pickle.dumps(segment), segment.buf
    with pf.Segment.create("name", size=1), pytest.raises(FileNotFoundError, match="pickled"):
        pickle.loads(pickled)
    del same_inode


def test_without_proc_an_anonymous_channel_is_a_named_one(folder):
    def use():
        first, second = pf.Pipe()
        with second:
            with first:
                first.send(1)
            assert list(second) == [1] and any(folder.iterdir())
        assert list(folder.iterdir()) == []

    with_mount(use, "-t", "tmpfs", "tmpfs", "/proc")


@pytest.mark.parametrize(("offset", "text"), [(0, "corrupt"), (4, "version"), (8, "corrupt")])
def test_a_damaged_header_is_refused(offset, text, folder):
    with pf.Segment.create("name", size=1), open(next(folder.iterdir()), "r+b") as file:
        mmap.mmap(file.fileno(), 0)[offset : offset + 4] = b"\xff" * 4
        with pytest.raises(pf.LayoutError, match=text):
            pf.Segment.attach("name")


def crash_holding(create, name):
    with victim(lambda: die(create(name))):
        pass


def test_after_a_crash_the_name_can_be_created_at_once(kind):
    crash_holding(kind[0], "name")
    kind[0]("name").close()


def test_after_a_crash_there_is_nothing_to_attach_to(kind):
    crash_holding(kind[0], "name")
    with pytest.raises(FileNotFoundError):
        kind[1]("name")


def test_a_later_create_reclaims_dead_segments(kind, name, folder):
    crash_holding(kind[0], "dead")
    eventually(lambda: pf.Segment.create(name, size=1).close() or not any(folder.iterdir()))


def command(capsys, *words):
    assert main(words) == 0
    output = capsys.readouterr().out
    return json.loads(output) if "--json" in words else output


@pytest.mark.one_backend
def test_clean_removes_the_dead_and_only_them(capsys):
    with pf.Segment.create("alive", size=1):
        crash_holding(pf.Queue.create, "dead")
        assert "pyfence clean" in command(capsys, "ls")
        assert "Removed 'dead'" in command(capsys, "clean")
        assert command(capsys, "clean", "--json") == {"removed": []}
        pf.Segment.attach("alive").close()


@pytest.mark.one_backend
def test_ls_shows_holders_and_how_full_channels_are(capsys):
    reader, writer = pf.Pipe(False, 8192)
    with pf.Queue.create("jobs", maxsize=10) as jobs, reader, writer:
        jobs.put_many("abc".split("b"))
        writer.send_bytes_many([b"12345", bytes(100_000)])
        listed = {entry["name"]: entry for entry in command(capsys, "ls", "--json")["segments"]}
        assert "2 of 10" in command(capsys, "ls")
    assert (listed["jobs"]["kind"], listed["jobs"]["messages"]) == ("Queue", 2)
    assert (listed[reader.name]["messages"], listed[reader.name]["unread"]) == (2, 100_005)
    if os.path.isdir("/proc/self"):
        assert listed["jobs"]["holders"] == listed[reader.name]["holders"] == [os.getpid()]


def test_a_parent_keeps_its_names_while_it_waits_for_its_children_at_exit():
    code = """
        import atexit, multiprocessing, multiprocessing.util, pyfence as pf

        def late(exiting):
            exiting.recv()
            print(pf.Queue.attach("jobs").get())

        if __name__ == "__main__":
            reader, writer = multiprocessing.Pipe(False)
            atexit.register(writer.send, None)  # runs after pyfence's own, before the join
            jobs = pf.Queue.create("jobs")
            jobs.put("still there")
            multiprocessing.get_context("spawn").Process(target=late, args=(reader,)).start()
    """
    assert python(code).stdout == "still there\n"


def test_a_size_in_the_place_of_the_name_is_refused_with_the_remedy():
    with pytest.raises(TypeError, match="size=nbytes"):
        pf.Segment.create(4096)


def test_a_copy_holds_the_name_by_itself():
    with pf.Segment.create("name", size=1) as first, copy.copy(first) as second:
        first.close()
        second.buf[0] = 4
        assert pf.Segment.attach("name").buf[0] == 4


def test_a_name_that_this_very_process_holds_says_how_to_let_go(kind):
    with kind[0]("name"), pytest.raises(FileExistsError, match=r"this (very )?process.*close"):
        kind[0]("name")


def test_a_missing_folder_for_names_is_reported_with_its_variable(kind, monkeypatch, tmp_path):
    monkeypatch.setenv("PYFENCE_DIR", str(tmp_path / "absent"))
    with pytest.raises(OSError, match=r"PYFENCE_DIR.*absent"):
        kind[0]("name")


@pytest.mark.skipif(os.geteuid() != 0, reason="needs the privilege to change its user")
def test_another_user_is_told_that_the_users_differ(kind, folder):
    def attach():
        os.setuid(65534)
        with pytest.raises(OSError, match="users differ"):
            kind[1]("name")

    folder.parent.chmod(0o1777)
    with kind[0]("name"), child(attach):
        pass


@pytest.mark.one_backend
def test_ls_and_clean_serve_a_file_whose_header_is_unreadable(capsys, folder):
    folder.mkdir(0o700)
    (folder / ("0" * 32)).write_bytes(b"unfinished")
    assert "pyfence clean" in command(capsys, "ls")
    assert "an unfinished segment" in command(capsys, "clean")
