"""Ways to run a piece of a test in another thread, process or interpreter."""

import contextlib
import itertools
import multiprocessing
import os
import subprocess
import sys
import tempfile
import textwrap
import threading
import time
from concurrent.futures import Future

import pytest

PATIENCE = 60  # seconds; only a hang takes this long

needs_fork = pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork()")


def in_thread(function, *arguments):
    """Starts the call, and returns a Future for its result."""
    future = Future()

    def run():
        try:
            future.set_result(function(*arguments))
        except BaseException as error:
            future.set_exception(error)

    threading.Thread(target=run, daemon=True).start()
    return future


def while_asleep(*functions):
    """Makes the calls in another thread while this one sleeps.

    Without the GIL, an object that another thread drops is not freed until its maker runs again.
    """
    in_thread(lambda: [time.sleep(0.02), *(function() for function in functions)]).result(PATIENCE)


@contextlib.contextmanager
def forked(function, *arguments):
    """Runs the call in a forked child during the block, and requires that it succeeds."""
    child = multiprocessing.get_context("fork").Process(target=function, args=arguments)
    child.start()
    try:
        yield child
        child.join(PATIENCE)
        assert child.exitcode == 0
    finally:
        child.kill()
        child.join()


def interrupt_after(lines):
    """A trace function that raises KeyboardInterrupt once so many lines have run."""
    countdown = itertools.count(lines, -1)

    def trace(frame, event, _):
        if event == "line" and next(countdown) == 0:
            raise KeyboardInterrupt
        return trace

    return trace


def python(code, *arguments, check=True, **environment):
    """Runs code as a script in a new interpreter, away from the checkout."""
    with tempfile.TemporaryDirectory() as folder:
        script = os.path.join(folder, "script.py")
        with open(script, "w", encoding="utf-8") as file:
            file.write(textwrap.dedent(code))
        done = subprocess.run(
            [sys.executable, script, *arguments],
            cwd=folder,
            env={**os.environ, **environment},
            capture_output=True,
            text=True,
            timeout=PATIENCE,
        )
    assert not check or done.returncode == 0, done.stdout + done.stderr
    return done
