"""A receiver that has just sent spins briefly for the answer, with the GIL held."""

import signal
import sys

import pytest
from support import PATIENCE, in_thread, python

import pyfence as pf

KINDS = ["Fifo"] + ["Pipe"] * (sys.platform != "win32")


@pytest.mark.skipif(not hasattr(signal, "setitimer"), reason="needs setitimer()")
@pytest.mark.parametrize("kind", KINDS)
def test_a_signal_handler_may_close_the_object_and_its_memory_meanwhile(kind):
    code = """
        import mmap, signal, sys, pyfence as pf
        for n in range(100):
            if sys.argv[1] == "Fifo":
                out, into = pf.Fifo(4096), pf.Fifo.create(memory := mmap.mmap(-1, 4096))
                send, receive, closing = out.put, into.get, [into, memory]
            else:
                end, peer = pf.Pipe()
                send, receive, closing = end.send_bytes, end.recv_bytes, [end]
            signal.signal(signal.SIGALRM, lambda *_: [each.close() for each in closing])
            send(b"?")
            try:
                signal.setitimer(signal.ITIMER_REAL, 1e-6 * (n % 10 + 1))
                receive()
            except (ValueError, OSError) as error:
                assert "closed" in str(error), error
        print(closing[0].closed)
    """
    assert python(code, kind).stdout == "True\n"


@pytest.mark.parametrize("kind", KINDS)
def test_an_answer_that_needs_the_gil_still_comes(kind):
    if kind == "Fifo":
        there, back = pf.Fifo(), pf.Fifo()
        ask, hear, answer, receive = there.put, there.get, back.put, back.get
    else:
        ours, theirs = pf.Pipe()
        ask, hear, answer, receive = ours.send, theirs.recv, theirs.send, ours.recv
    echo = in_thread(lambda: [answer(hear(PATIENCE)) for _ in range(200)])
    for n in range(200):
        ask(b"%d" % n)
        assert receive(PATIENCE) == b"%d" % n
    echo.result(PATIENCE)
