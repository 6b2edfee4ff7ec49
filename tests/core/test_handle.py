"""close() waits for the calls in flight, and for nothing else."""

import mmap
import signal
import time

import pytest
from support import PATIENCE, forked, in_thread, needs_fork, python

import pyfence as pf

# With the re-check off, a wait stays in C until it is woken: a call that is as long as we like.
LONG_CALL = """
    import _thread, mmap, threading, time
    import pyfence as pf

    memory = mmap.mmap(-1, 4096)
    word, other = pf.AtomicU32.from_buffer(memory), pf.AtomicU32.from_buffer(memory)
    threading.Thread(target=word.wait, args=[0], daemon=True).start()
    while not word._in_use():
        time.sleep(0.001)

    def wake():
        other.store(1)
        other.notify_all()
        other.close()
"""


def with_a_long_call(code):
    return python(LONG_CALL + code, PYFENCE_RECHECK_MS="0").stdout


@pytest.mark.parametrize("seconds", [0.2, pytest.param(6, marks=pytest.mark.slow)])
def test_close_waits_for_a_call_however_long(seconds):
    code = f"""
    closer = threading.Thread(target=word.close)
    closer.start()
    closer.join({seconds})
    print(closer.is_alive(), word.closed)
    wake()
    closer.join()
    memory.close()
    """
    assert with_a_long_call(code) == "True True\n"


def test_ctrl_c_ends_close_and_the_next_close_finishes_it():
    code = """
    import signal
    signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        threading.Timer(0.05, _thread.interrupt_main).start()
        word.close()
    except KeyboardInterrupt:
        print("interrupted")
    wake()
    word.close()
    memory.close()
    """
    assert with_a_long_call(code) == "interrupted\n"


def test_close_as_the_interpreter_ends_does_not_wait_for_a_daemon_thread():
    code = """
    import os
    class Closer:
        def __del__(self, word=word, write=os.write):
            word.close()
            write(1, b"closed")
    closer = Closer()
    """
    assert with_a_long_call(code) == "closed"


@needs_fork
@pytest.mark.parametrize("used", [False, True])
def test_calls_of_threads_that_a_fork_left_behind_do_not_count(used):
    memory = mmap.mmap(-1, 4096)
    flag = pf.Signal.create(memory)
    waiter = in_thread(flag.wait_until, ">", 0)
    while not flag._in_use():
        time.sleep(0.001)

    def close_all():
        assert not used or flag.load() == 0
        flag.close()
        memory.close()

    with forked(close_all):
        pass
    flag.set(1)
    assert waiter.result(PATIENCE) == 1


@pytest.mark.parametrize("call", ["get", "borrow"])
def test_a_traceback_does_not_keep_the_buffer(call):
    memory = mmap.mmap(-1, 4096)
    with pytest.raises(TimeoutError) as caught, pf.Fifo.create(memory) as fifo:
        getattr(fifo, call)(0.001).__enter__()
    memory.close()
    assert caught.value.__traceback__


def test_racing_closers_release_once_and_after_every_interrupt():
    class Logged(pf.AtomicU32):
        def _interrupt(self, lease):
            time.sleep(0.001)
            self.log.append("interrupt")

        def _release(self, lease):
            self.log.append("release")

    for _ in range(10):
        word = Logged()
        word.log = []
        for closer in [in_thread(word.close) for _ in range(4)]:
            closer.result(PATIENCE)
        assert word.log[-2:] == ["interrupt", "release"] and word.log.count("release") == 1


@pytest.mark.skipif(not hasattr(signal, "setitimer"), reason="needs setitimer()")
def test_a_signal_handler_may_close_at_any_moment_of_a_call():
    code = """
        import signal, pyfence as pf
        for n in range(200):
            fifo = pf.Fifo(4096)
            signal.signal(signal.SIGALRM, lambda *_: fifo.close())
            signal.setitimer(signal.ITIMER_REAL, 1e-6 * (n + 1))
            try:
                while True:
                    with fifo.reserve(1):
                        pass
                    fifo.get()
            except ValueError as error:
                assert "closed" in str(error)
        print(fifo.closed)
    """
    assert python(code).stdout == "True\n"


def test_a_copy_keeps_the_memory_of_a_signal_that_is_closed_meanwhile():
    memory, source = mmap.mmap(-1, 4096), bytes(1 << 24)
    flag = pf.Signal.create(memory)
    with pf.CopyEngine() as engine:
        engine.put_signal(bytearray(len(source)), source, flag, 7)
        flag.close()
        with pytest.raises(BufferError):
            memory.close()
    with pf.Signal.attach(memory) as again:
        assert again.load() == 7
    memory.close()


def test_released_pickles_find_the_function_that_opens_a_handle():
    code = """
        import pickle
        print(pickle.loads(b"cpyfence._handle\\n_open_in_segment\\n.").__module__)
    """
    assert python(code).stdout == "pyfence._handle\n"
