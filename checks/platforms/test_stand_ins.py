"""Systems that cannot be run here, through stand-ins for what their sources describe.

A stand-in shows that pyfence and its tests cope with one behaviour, not that they pass there.
"""

import os
import sys
from pathlib import Path

import pytest

from checks.common import ROOT, SOURCES, library_sources, run
from checks.wheels import PYTEST

pytestmark = pytest.mark.timeout(600)

STAND_INS = Path(__file__).with_name("stand_ins")
WAITS = [path for path in library_sources() if path.parent.name not in ("shm", "sync", "channel")]
CHANNELS = ["tests/shm", "tests/channels", "--ignore=tests/channels/test_like_multiprocessing.py"]


def preload(folder, *names):
    """The environment of a program that meets these stand-ins."""
    library = folder / "stand_in.so"
    run("gcc", "-shared", "-fPIC", *(STAND_INS / f"{name}.c" for name in names), "-o", library)
    return {"LD_PRELOAD": library}


def python(code, **env):
    return run(sys.executable, "-c", code, timeout=60, **env)


def passes(*arguments, **env):
    run(sys.executable, *PYTEST, "-m", "not slow", *arguments, cwd=ROOT, **env)


def test_with_the_files_and_the_python_of_macos(tmp_path):
    env = preload(tmp_path, "no_proc", "filled_holes", "silent_fifos")
    env["PYTHONPATH"] = STAND_INS / "python_of_macos"
    has = "import os; print(os.path.exists('/proc/self'), hasattr(os, 'waitid'))"
    assert python(has, **env) == "False False\n"
    os.mkfifo(fifo := tmp_path / "fifo")
    hang_up = f"""if True:
        import os, select
        poll = select.poll()
        poll.register(os.open({str(fifo)!r}, os.O_RDONLY | os.O_NONBLOCK))
        open({str(fifo)!r}, "w").close()
        print(poll.poll(0))
    """
    assert python(hang_up, **env) == "[]\n"
    # macOS reserves by code of its own, and lets nobody mount.
    left_out = "is_reserved or figures or before_the_kernel_kills"
    passes(*CHANNELS, "tests/sync", "tests/multiprocessing", "-k", f"not ({left_out})", **env)


def test_where_holes_cannot_be_punched(tmp_path):
    env = preload(tmp_path, "no_punching")
    with pytest.raises(AssertionError, match="not implemented"):
        python("import mmap; mmap.mmap(-1, 1).madvise(mmap.MADV_REMOVE)", **env)
    passes(*CHANNELS, "-k", "memory or large or refuse", **env)


def test_a_timeout_does_not_end_early_by_a_coarse_clock():
    code = """if True:
        import coarse_clock, time, pyfence as pf
        for _ in range(5):
            tick = time.monotonic()
            while time.monotonic() == tick:
                pass
            time.sleep(0.014)  # so the next 50 ms seem to be 62.5
            start = time.perf_counter()
            try:
                pf.AtomicU32().wait(0, timeout=0.06)
            except TimeoutError:
                print(time.perf_counter() - start)
    """
    assert min(map(float, python(code, PYTHONPATH=STAND_INS).split())) >= 0.06


def test_with_a_coarse_clock():
    words = "time or sleep or wait or deadline"
    words = f"({words}) and not time_passes_for_a_thread"  # which measures 2 ms by monotonic()
    passes(
        "-pcoarse_clock",
        "--ignore=tests/shm",
        "--ignore=tests/channels",
        "-k",
        words,
        PYTHONPATH=STAND_INS,
    )


def with_timed_pause(folder, program):
    flags = ["-iquote", SOURCES, "-include", STAND_INS / "timed_pause.h", "-pthread"]
    run("gcc", *flags, STAND_INS / program, *WAITS, "-o", folder / "main")
    return folder / "main"


def test_a_wait_spins_for_microseconds_whatever_a_pause_costs(tmp_path):
    main = with_timed_pause(tmp_path, "timed_pause.c")
    for pause_ns in (1, 15, 100):
        assert 2000 < int(run(main, pause_ns, timeout=60)) < 15000


@pytest.mark.parametrize("mode", [[], ["naps"]], ids=["sleeping", "polling"])
def test_a_ping_pong_gets_back_to_spinning_however_slow_a_wake_up_is(tmp_path, mode):
    main = with_timed_pause(tmp_path, "slow_wake_ups.c")
    for wake_up_us in (5, 15, 50, 150, 500, 1500):
        for slow_moves, alone in [(2, 0), (9, 3), (40, 0), (301, 20), (1000, 0), (1033, 100)]:
            printed = run(main, 1000 * wake_up_us, slow_moves, alone, *mode, timeout=60)
            sleeps, thousandths_polling = map(int, printed.split())
            assert sleeps <= 150, (wake_up_us, slow_moves)
            assert slow_moves < 1000 or thousandths_polling <= 25, (wake_up_us, slow_moves)


@pytest.fixture(scope="module")
def library_for_xnu(tmp_path_factory):
    """The library's objects: the files that sleep as for macOS, and the others as for Linux."""
    folder = tmp_path_factory.mktemp("xnu")
    as_macos = ["-U__linux__", "-D__APPLE__", f"-I{STAND_INS}/xnu"]
    for number, source in enumerate(WAITS):
        flags = as_macos if source.name.startswith("futex_") else []
        run("gcc", "-Werror", *flags, "-c", source, "-o", folder / f"{number}.o")
    return list(folder.iterdir())


def wait_on_xnu(folder, objects, *flags):
    includes = [f"-I{STAND_INS}/xnu", "-iquote", SOURCES]
    program = [STAND_INS / "xnu/ulock.c", *objects, "-pthread", "-rdynamic"]
    run("gcc", *includes, *flags, *program, "-o", folder / "main")
    run(folder / "main", timeout=60)


@pytest.mark.parametrize("calls", [[], ["-DPUBLIC_CALLS"]], ids=["macOS 11", "macOS 14.4"])
def test_a_sleeper_on_xnu_is_woken_after_a_fork(tmp_path, library_for_xnu, calls):
    wait_on_xnu(tmp_path, library_for_xnu, "-DPATIENCE=20", *calls)


@pytest.mark.parametrize("claim", [0, 1], ids=["private", "shared"])
def test_it_would_not_be_if_all_memory_were_taken_for(tmp_path, library_for_xnu, claim):
    with pytest.raises(AssertionError, match="a wake-up was missed"):
        wait_on_xnu(tmp_path, library_for_xnu, "-DPATIENCE=1", f"-DCLAIM={claim}")
