"""Notices threads that talk through the operating system: files, sockets or the environment.

A thread may read files, and it may write them. It is refused only if another thread might look at
what it changes. A scenario can make its files anew each time, under other names, so that goes for
a look at anything but a file that is older than the check.
"""

import contextlib
import functools
import io
import mmap
import os
import pathlib
import socket
import stat
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

from . import _real  # noqa: F401  (its models come first)
from ._aliases import METHODS, MODELS
from ._errors import Unsupported
from ._run import Run, current
from ._sharing import ABSENT, Reach
from ._source import frames_above
from ._state import Inert

_LOOKS, _CHANGES = 1, 2
_COMPARED_BYTES = 1 << 20
_CLOCK_STEP = 0.02  # of the times that a file system records
_RECEIVERS = frozenset("recv recv_into recvfrom recvfrom_into recvmsg accept makefile".split())
_CANNOT_REPLAY = (
    "cannot be followed, since each thread is run alone and many times; keep shared state in a "
    "model.Memory, or use a Pipe, Queue or Lock that the scenario makes"
)


class _Thing(NamedTuple):
    name: str
    is_fixed: bool  # whether it is the same thing in every run
    is_file: bool = True


def _file(file: Any) -> _Thing:
    if not isinstance(file, str | bytes | os.PathLike):
        return _Thing("an open file", False)
    path, is_old = os.path.realpath(os.fsdecode(file)), False
    with contextlib.suppress(OSError, ValueError):
        status = os.stat(path)
        is_old = not stat.S_ISDIR(status.st_mode) and status.st_ctime < _local.began - _CLOCK_STEP
    return _Thing(f"the file {path}", is_old)


def _fingerprint(descriptor: int) -> tuple[int, bytes]:
    size = os.fstat(descriptor).st_size
    try:
        with mmap.mmap(descriptor, min(size, _COMPARED_BYTES), access=mmap.ACCESS_READ) as mapping:
            return size, mapping[:]
    except (OSError, ValueError):  # it is empty, or not open for reading
        return size, b""


class Outside:
    """What each thread has looked at and changed, over all runs."""

    def __init__(self, reaches: Sequence[Reach], names: Sequence[str]) -> None:
        self._names = names
        self._uses: dict[int, set[tuple[int, _Thing]]] = {_LOOKS: set(), _CHANGES: set()}
        self._open: list[tuple[Any, int, _Thing, Any]] = []
        self._streams: list[list[Any]] = []
        standard = [
            vars(sys)[form % name] for form in ("%s", "__%s__") for name in ("stdout", "stderr")
        ]
        for name, reach in zip(names, reaches, strict=True):
            self._streams.append([])
            for value, route in reach.found.values():
                is_stream = isinstance(value, io.IOBase | tempfile._TemporaryFileWrapper)
                is_file = is_stream and _descriptor(value) is not None
                if is_file and not any(value is each for each in (*standard, sys.stdin)):
                    self._streams[-1].append(route)
                    receives = value.readable() and not value.seekable()
                else:
                    receives = isinstance(value, socket.socket) and bool(reach.names & _RECEIVERS)
                if receives:
                    raise Unsupported(f"{name} may read `{route.name}`, which {_CANNOT_REPLAY}")
        _local.outside, _local.began = self, time.time()

    def note(self, run: Run, thread: int, how: int, thing: _Thing) -> None:
        for use in (_LOOKS, _CHANGES):
            if how & use:
                self._uses[use].add((thread, thing))
        for changer, changed in self._uses[_CHANGES]:
            for looker, seen in self._uses[_LOOKS]:
                may_be_one = changed.name == seen.name or (changed.is_file and not seen.is_fixed)
                if changer != looker and may_be_one and run.refusal is None:
                    run.refusal = (
                        f"{self._names[changer]} changes {changed.name} and {self._names[looker]} "
                        f"looks at {seen.name}; talk through those {_CANNOT_REPLAY}"
                    )

    def opened(self, run: Run, thread: int, stream: Any) -> None:
        """The methods of a file cannot be replaced, so it is compared when the run ends."""
        if (descriptor := _descriptor(stream)) is not None:
            thing = _file(stream.name)
            if stream.readable():
                self.note(run, thread, _LOOKS, thing)
            if stream.writable():
                self._open.append((stream, os.dup(descriptor), thing, _fingerprint(descriptor)))

    @contextlib.contextmanager
    def watching(self, run: Run, thread: int) -> Iterator[None]:
        for route in self._streams[thread]:
            if (stream := route.follow(run.threads[thread])) is not ABSENT:
                self.opened(run, thread, stream)
        try:
            yield
        finally:
            while self._open:
                stream, descriptor, thing, before = self._open.pop()
                with contextlib.suppress(ValueError, OSError):
                    stream.flush()
                if _fingerprint(descriptor) != before:
                    self.note(run, thread, _CHANGES, thing)
                os.close(descriptor)


def _descriptor(stream: Any) -> int | None:
    try:
        return int(stream.fileno())
    except (OSError, ValueError):
        return None


class _Local(threading.local):
    outside: Outside | None = None
    began = 0.0


_local = _Local()


def _thread_s_run() -> Run | None:
    """The run, if one of its threads makes this call; and not some part of a checker."""
    run = current()
    if run is None or run.thread is None or _local.outside is None:
        return None
    callers = frames_above(None)[:1]
    return None if any(isinstance(f.f_locals.get("self"), Inert) for f in callers) else run


def _use(how: int, *things: _Thing) -> None:
    if (run := _thread_s_run()) is not None:
        assert _local.outside is not None and run.thread is not None
        for thing in things:
            _local.outside.note(run, run.thread, how, thing)
        if run.refusal is not None:
            reason, run.refusal = run.refusal, None
            run.refuse(reason)


# Each of these is called with the real function and the arguments of a call.


def _on_file(how: int, real: Any, *arguments: Any, **keywords: Any) -> Any:
    file = next(iter([*arguments, *keywords.values()]), ".")
    if type(file) is not int or file > 2:
        _use(how, _file(file))
    return real(*arguments, **keywords)


def _on_two_files(real: Any, source: Any, target: Any, *arguments: Any, **keywords: Any) -> Any:
    _use(_CHANGES, _file(source), _file(target))
    return real(source, target, *arguments, **keywords)


def _open(real: Any, file: Any, mode: str = "r", *arguments: Any, **keywords: Any) -> Any:
    if (run := _thread_s_run()) is None:
        return real(file, mode, *arguments, **keywords)
    assert _local.outside is not None and run.thread is not None
    _refuse_a_pipe(file)
    creates = "w" in mode or "x" in mode or ("a" in mode and not os.access(file, os.F_OK))
    _use(_CHANGES * creates | _LOOKS * ("r" in mode or "x" in mode), _file(file))
    stream = real(file, mode, *arguments, **keywords)
    _local.outside.opened(run, run.thread, stream)
    return stream


def _os_open(real: Any, path: Any, flags: int, *arguments: Any, **keywords: Any) -> Any:
    _refuse_a_pipe(path)
    creates = flags & os.O_TRUNC or (flags & os.O_CREAT and not os.access(path, os.F_OK))
    looks = flags & os.O_EXCL or not flags & os.O_WRONLY
    _use(_CHANGES * bool(creates) | _LOOKS * bool(looks), _file(path))
    return real(path, flags, *arguments, **keywords)


def _refuse_a_pipe(file: Any) -> None:
    with contextlib.suppress(OSError, ValueError):
        mode = os.stat(file).st_mode
        if (stat.S_ISFIFO(mode) or stat.S_ISSOCK(mode)) and (run := _thread_s_run()) is not None:
            run.refuse(f"a pipe or a socket of the system {_CANNOT_REPLAY}")


def _read(real: Any, descriptor: int, *arguments: Any) -> Any:
    _refuse_a_pipe(descriptor)
    return _on_file(_LOOKS, real, descriptor, *arguments)


def _variable(how: int, real: Any, environment: Any, name: str, *value: str) -> Any:
    _use(how, _Thing(f"the environment variable {name!r}", True, is_file=False))
    return real(environment, name, *value)


def _anything(real: Any, *arguments: Any, **keywords: Any) -> Any:
    _use(_LOOKS | _CHANGES, _Thing(f"any file, by {real.__qualname__}", False))
    return real(*arguments, **keywords)


def _never(real: Any, *arguments: Any, **keywords: Any) -> Any:
    if (run := _thread_s_run()) is not None:
        run.refuse(f"a call of {real.__qualname__.removesuffix('.__init__')} {_CANNOT_REPLAY}")
    return real(*arguments, **keywords)


def _kill(real: Any, process: int, signal: int) -> Any:
    return _never(real, process, signal) if signal else real(process, signal)


def _select(real: Any, *arguments: Any) -> Any:
    if any(arguments[:3]) or len(arguments) < 4:
        return _never(real, *arguments)
    MODELS["time"]["sleep"](arguments[3])
    return [], [], []


def _exit(real: Any, status: int) -> None:
    raise SystemExit(status)


_look, _change = functools.partial(_on_file, _LOOKS), functools.partial(_on_file, _CHANGES)
_FUNCTIONS: dict[tuple[str, str], Callable[..., Any]] = {
    ("builtins", "open"): _open,
    ("io", "open"): _open,
    ("os", "open"): _os_open,
    ("os", "stat lstat fstat access listdir scandir readlink walk"): _look,
    ("os", "remove unlink mkdir makedirs rmdir truncate ftruncate utime chmod"): _change,
    ("os", "write pwrite writev pwritev"): _change,
    ("os", "read pread readv preadv"): _read,
    ("os", "rename replace link symlink"): _on_two_files,
    ("os", "system popen"): _anything,
    ("os", "fork eventfd_read lockf waitpid"): _never,
    ("os", "kill"): _kill,
    ("os", "_exit"): _exit,
    (os.path.__name__, "exists lexists isfile isdir getsize getmtime"): _look,
    ("glob", "glob iglob"): _look,
    ("shutil", "copy copy2 copyfile copytree move"): _on_two_files,
    ("shutil", "rmtree"): _change,
    ("sqlite3", "connect"): _anything,
    ("dbm", "open"): _anything,
    ("shelve", "open"): _anything,
    ("fcntl", "flock lockf"): _never,
    ("signal", "alarm setitimer pause sigwait raise_signal pthread_kill"): _never,
    ("select", "select"): _select,
}
_METHODS: dict[tuple[type, str], Callable[..., Any]] = {
    (pathlib.Path, "open"): _open,
    (pathlib.Path, "stat exists is_file is_dir iterdir glob rglob"): _look,
    (pathlib.Path, "touch mkdir unlink rmdir symlink_to"): _change,
    (pathlib.Path, "rename replace"): _on_two_files,
    (type(os.environ), "__getitem__"): functools.partial(_variable, _LOOKS),
    (type(os.environ), "__setitem__ __delitem__"): functools.partial(_variable, _CHANGES),
    (socket.socket, "__init__"): _never,
    (subprocess.Popen, "__init__"): _anything,
}


def _model(check: Callable[..., Any], module: str, name: str) -> Callable[..., Any]:
    """On top of any model that there is. The module need not have been imported yet."""
    inner = MODELS.get(module, {}).get(name)
    return lambda *a, **k: check(inner or vars(sys.modules[module])[name], *a, **k)


def _install() -> None:
    for (module, names), check in _FUNCTIONS.items():
        for name in names.split():
            MODELS.setdefault(module, {})[name] = _model(check, module, name)
    for (kind, names), check in _METHODS.items():
        for name in names.split():
            owner = next(base for base in kind.__mro__ if name in vars(base))
            METHODS[owner, name] = functools.partial(check, vars(owner)[name])


_install()
