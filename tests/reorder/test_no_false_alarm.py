"""A correct program behaves as it does without the command."""

import ctypes
import signal
import textwrap

import pytest

pytestmark = pytest.mark.one_backend

START = """
import mmap, os, signal, sys, threading, time
import pyfence as pf
memory = mmap.mmap(-1, 8192)
view = memoryview(memory)
words = view.cast("Q")

def fork(function, *arguments):
    if (pid := os.fork()) == 0:
        try:
            function(*arguments)
        except BaseException:
            sys.excepthook(*sys.exc_info())
            os._exit(1)
        os._exit(0)
    return pid

def join(*pids):
    assert [os.waitpid(pid, 0)[1] for pid in pids] == [0] * len(pids)
"""


def program(code):
    return START + textwrap.dedent(code)


@pytest.mark.parametrize(
    "backend, rounds",
    [
        ("direct", 6),
        pytest.param("direct", 100, marks=pytest.mark.slow),
        pytest.param("cffi", 30, marks=pytest.mark.slow),
    ],
)
def test_whatever_synchronises_orders_memory(passing, monkeypatch, backend, rounds):
    monkeypatch.setenv("PYFENCE_BACKEND", backend)
    assert passing("synchronised.py", str(rounds))["stores"] > 10 * rounds


@pytest.mark.slow
@pytest.mark.parametrize(
    "without",
    ["", "-AVX512F,-AVX512VL", "-AVX512F,-AVX512VL,-AVX2,-AVX,-AVX_Fast_Unaligned_Load"],
    ids=["widest", "avx2", "sse2"],
)
def test_each_instruction_does_what_the_cpu_would(passing, monkeypatch, without):
    monkeypatch.setenv("GLIBC_TUNABLES", f"glibc.cpu.hwcaps={without}")
    report = passing("instructions.py", "600")
    assert report["loads"] > 5000 and report["stores"] > 2000


def test_neighbours_in_a_word_lose_nothing_and_rivals_tear_nothing(passing):
    code = """
        import struct
        count = pf.AtomicU16.from_buffer(memory, 6)
        def work(me):
            words[8 + me] = 1
            while not all(words[8:12]):
                os.sched_yield()
            mine = 0xFF << 8 * me | me << 56
            for n in range(200):
                assert view[me] == n
                view[me] = n + 1
                words[1] = mine
                struct.pack_into("<Q", memory, 16, mine)
                os.sched_yield()
                for found in words[1], *struct.unpack_from("<Q", memory, 16):
                    assert found == 0xFF << 8 * (found >> 56) | found >> 56 << 56, hex(found)
                count.fetch_add(1, pf.RELAXED)
        join(*[fork(work, me) for me in range(4)])
        assert struct.unpack_from("4B2xH", memory) == (200, 200, 200, 200, 800)
    """
    assert passing(program(code))["stale"]


def test_stores_arrive_though_their_process_is_killed_stopped_blocked_or_replaced(passing):
    code = """
        def store_then(n, end):
            words[0] = n
            end()
        def spin():
            while True:
                pass
        ends = [lambda: os.kill(os.getpid(), 9), lambda: os.kill(os.getpid(), signal.SIGSTOP),
                lambda: time.sleep(99), lambda: os.execv("/bin/sh", ["sh", "-c", ":"]), spin]
        for n, end in enumerate(ends, 1):
            pid = fork(store_then, n, end)
            while words[0] != n:
                os.sched_yield()
            os.kill(pid, 9)
            os.waitpid(pid, 0)
    """
    assert passing(program(code))["stores"] == 5


def test_the_kernel_can_read_and_write_a_mapping(passing):
    code = """
        import ctypes, functools, socket
        view[8:13] = view[100:105] = b"hello"
        with open("file", "w+b", buffering=0) as file:
            file.writelines(view[at : at + 5] for at in (8, 100))
            functools.partial(file.write, view[8:13])()
            write = ctypes.CDLL(None).write
            assert write(file.fileno(), (ctypes.c_char * 5).from_buffer(memory, 8), 5) == 5
            os.writev(*(file.fileno(), [view[8:13]]))
            list(map(file.write, [view[8:13]]))
            file.seek(0)
            file.readinto(view[4090:])
        assert view[4090:4121] == b"hello" * 6 + b"\\0"

        ours, theirs = socket.socketpair()
        receiver = threading.Thread(target=ours.recv_into, args=(view[200:205],))
        receiver.start()
        for n in range(50):  # this thread goes on while that one is in the kernel
            words[0] = n
            time.sleep(0.0002)
        theirs.send(view[8:13])
        receiver.join()
        assert view[200:205] == b"hello"
    """
    assert passing(program(code))["stores"]


def test_a_mapping_can_be_resized_closed_read_only_private_and_mapped_twice(passing):
    code = """
        import gc
        with open("file", "w+b") as file:
            file.truncate(100)
            for n in range(1, 4):
                first = mmap.mmap(file.fileno(), 0)
                first.resize(n * 5000)
                second = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)
                private = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_COPY)
                first[-1] = n; private[-1] = 9; assert second[-1] == n
                with memoryview(first):
                    try:
                        first.close()
                    except BufferError:
                        first[0] = n
                first.close()
                cycle = [second]; cycle.append(cycle)
                del second, cycle
                gc.collect()
                assert os.pread(file.fileno(), 1, 0)[0] == n
        assert open("/proc/self/maps").read().count(os.path.abspath("file")) == 1
    """
    assert passing(program(code))["stores"] == 6


def test_machine_code_runs_from_a_mapping_and_mocks_see_only_the_program(passing):
    code = """
        import builtins, ctypes
        text = mmap.mmap(-1, 6, prot=mmap.PROT_READ | mmap.PROT_WRITE | mmap.PROT_EXEC)
        text[:] = bytes.fromhex("b807000000 c3")  # return 7
        start = ctypes.addressof(ctypes.c_char.from_buffer(text))
        assert ctypes.CFUNCTYPE(ctypes.c_int)(start)() == 7

        builtins.open = os.listdir = time.sleep = None
        done = threading.Event()
        threading.Thread(target=done.wait, daemon=True).start()
        mmap.mmap(-1, 1)[0] = 1
    """
    assert passing(program(code))["stores"] == 1


def test_nothing_of_the_program_is_kept_alive(passing):
    code = """
        import gc, weakref
        class Last:
            def __del__(self, write=os.write):
                write(1, b"finalised")
        last = Last()
        gone = weakref.ref(type(type("Gone", (), {})()))
        gc.collect()
        assert gone() is None
    """
    assert passing(program(code))["output"] == "finalised"


def test_the_gil_orders_threads(passing):
    code = """
        sys.setswitchinterval(1e-4)
        written = 0
        def write():
            global written
            for n in range(1, 30):
                while words[2] != n - 1:
                    time.sleep(0)
                pf.mb()
                words[1] = n
                written = n
        def publish():
            for n in range(1, 30):
                while written != n:
                    time.sleep(0)
                pf.wmb()
                words[0] = n
        def read():
            for n in range(1, 30):
                while words[0] != n:
                    time.sleep(0)
                pf.rmb()
                assert words[1] == n
                pf.mb()
                words[2] = n
        pid = fork(read)
        threading.Thread(target=write).start()
        publish()
        join(pid)
    """
    assert passing(program(code))["stores"] >= 58


def test_a_mapping_that_a_native_thread_uses_is_left_alone(passing):
    code = """
        large = mmap.mmap(-1, 1 << 24)
        with pf.CopyEngine() as engine:
            engine.copy(large, b"\\1" * len(large))
            while not large[-1]:
                time.sleep(0.001)
        assert large.find(b"\\0") == -1
    """
    (notice,) = passing(program(code))["notices"]
    assert "an anonymous mapping was left alone" in notice


def test_a_process_whose_native_thread_blocks_faults_is_left_alone(passing):
    code = """
        import ctypes
        libc, thread = ctypes.CDLL(None), ctypes.c_ulong()
        semaphore = (ctypes.c_char * 64).from_buffer(memory)
        libc.sem_init(semaphore, 0, 0)
        attributes, signals = ctypes.create_string_buffer(256), b"\\xff" * 128
        libc.pthread_attr_init(attributes)
        libc.pthread_attr_setsigmask_np(attributes, signals)
        libc.pthread_create(ctypes.byref(thread), attributes, libc.sem_wait, semaphore)
        libc.sem_post(semaphore)
        time.sleep(0.02)
        libc.pthread_join(thread, None)
    """
    if not hasattr(ctypes.CDLL(None), "pthread_attr_setsigmask_np"):
        pytest.skip("needs glibc 2.32")
    (notice,) = passing(program(code))["notices"]
    assert "blocks SIGSEGV" in notice


@pytest.mark.parametrize("handler", ["enabled", pytest.param("disabled", marks=pytest.mark.slow)])
def test_faulthandler_sees_only_a_real_crash(command, handler):
    code = """
        import ctypes, faulthandler, resource
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        faulthandler.enable()
        signal.pthread_sigmask(signal.SIG_BLOCK, signal.valid_signals())
        words[0] = 7
        if sys.argv[1] == "disabled":
            faulthandler.disable()
        print(words[0], flush=True)
        ctypes.c_int.from_address(8).value
    """
    status, out, err = command(program(code), handler)
    assert (status, out) == (128 + signal.SIGSEGV, "7\n")
    assert err.count("Fatal Python error") == (handler == "enabled")


@pytest.mark.slow
def test_a_tracer_of_the_program_works_and_so_does_a_long_computation(passing):
    code = """
        for n in range(4_000_000):
            pass
        end = time.process_time() + 0.03  # accesses are followed again by then
        while time.process_time() < end and not words[0]:
            pass
        words[0] = 1
        lines = []
        def trace(frame, event, argument):
            lines.append(event)
            return trace
        def store():
            words[1] = 2
        sys.settrace(trace)
        store()
        sys.settrace(None)
        assert lines == ["call", "line", "return"] and words[:2].tolist() == [1, 2]
    """
    assert passing(program(code))["loads"] > 100
