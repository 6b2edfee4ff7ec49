"""Runs a program once, and gathers what was done to it."""

import contextlib
import os
import signal
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from importlib.util import find_spec
from typing import IO, Any

from .._core.errors import Error
from . import VARIABLE

CAUSES = ("withheld", "overtaken", "early")  # as in pyfence/_c/reorder/board.h


@dataclass
class Access:
    pid: int
    file: str
    line: int


@dataclass
class Miss:
    """The loads of one line that missed the stores of another. The pids are the last time's."""

    cause: str
    times: int
    store: Access
    load: Access


@dataclass
class Run:
    seed: int
    status: int | None  # negative for a signal, and None if the time ran out
    stores: int
    loads: int
    stale: int
    misses: list[Miss]  # the latest first
    notices: list[str]


class _Signalled(KeyboardInterrupt):
    """Its argument is the signal."""


@contextlib.contextmanager
def _raising_signals() -> Iterator[None]:
    def handle(number: int, frame: object) -> None:
        raise _Signalled(number)

    numbers = [signal.SIGINT, signal.SIGTERM, signal.SIGHUP]
    heeded = [it for it in numbers if signal.getsignal(it) != signal.SIG_IGN]  # as under nohup
    before = {it: signal.signal(it, handle) for it in heeded}
    try:
        yield
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)


def _wait(command: list[str], timeout: float | None, **options: Any) -> int | None:
    # Only a session of its own lets all of a program be ended, but it has no terminal then.
    alone = timeout is not None
    with (
        _raising_signals(),
        subprocess.Popen(command, close_fds=False, start_new_session=alone, **options) as program,
    ):
        status = None
        try:
            status = program.wait(timeout)
        except subprocess.TimeoutExpired:
            pass
        except _Signalled as signalled:
            (number,) = signalled.args
            status = -number
            with contextlib.suppress(ProcessLookupError, subprocess.TimeoutExpired):
                if alone:
                    os.killpg(program.pid, number)
                elif number != signal.SIGINT:  # which the terminal has sent to the program too
                    program.send_signal(number)
                program.wait(2)
        finally:
            if alone and status != 0:
                _end_group(program.pid)
            program.kill()
    return status


def _end_group(leader: int) -> None:
    """multiprocessing's resource tracker ignores SIGTERM, and so gets to remove what is left."""
    with contextlib.suppress(ProcessLookupError, PermissionError):
        os.killpg(leader, signal.SIGTERM)
        for _ in range(50):
            time.sleep(0.01)
            os.killpg(leader, 0)
        os.killpg(leader, signal.SIGKILL)


def run(
    arguments: Sequence[str], seed: int, timeout: float | None, stdout: IO[Any] | None = None
) -> Run:
    """Runs this Python with the arguments."""
    if find_spec("pyfence._reordering") is None:
        raise Error(
            "reorder needs Linux on x86-64, and a CPython with the GIL; "
            "elsewhere, use `pyfence check` on a scenario"
        )
    from .._reordering import results

    site = os.path.join(os.path.dirname(os.path.abspath(__file__)), "site")
    path = os.pathsep.join(filter(None, [site, os.environ.get("PYTHONPATH")]))
    with tempfile.NamedTemporaryFile(prefix="pyfence-reorder-") as board:
        board.write(seed.to_bytes(8, sys.byteorder))
        board.flush()
        environment = {**os.environ, "PYTHONPATH": path, VARIABLE: board.name}
        status = _wait([sys.executable, *arguments], timeout, env=environment, stdout=stdout)
        stores, loads, stale, rows, notices = results(os.fsencode(board.name))
    misses = [
        Miss(
            CAUSES[cause],
            times,
            Access(writer, store_file.decode(errors="replace"), store_line),
            Access(reader, load_file.decode(errors="replace"), load_line),
        )
        for _, cause, times, writer, store_file, store_line, reader, load_file, load_line in sorted(
            rows, reverse=True
        )
    ]
    return Run(seed, status, stores, loads, stale, misses, sorted(map(bytes.decode, notices)))
