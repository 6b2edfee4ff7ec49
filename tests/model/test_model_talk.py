"""Threads that talk through anything that is not modelled are refused; others are not."""

import collections
import ctypes
import functools
import hashlib
import io
import itertools
import logging
import multiprocessing
import os
import random
import socket
import sqlite3
import sys
import tempfile
import time
import types

import pytest
from scenarios import results

from pyfence import model

pytestmark = pytest.mark.one_backend


def refusal(make, tell, listen):
    def scenario():
        thing = make()
        return lambda: tell(thing), lambda: listen(thing)

    with pytest.raises(model.Unsupported) as caught:
        model.check(scenario)
    return str(caught.value)


def write(path, mode="w"):
    with open(path, mode) as file:
        file.write("1")


def read(path):
    with open(path) as file:
        return file.read()


PATHS = {
    "open": (write, read),
    "append": (lambda path: write(path, "a"), read),
    "in place": (lambda path: write(path, "r+"), read),
    "pathlib": (lambda path: path.write_text("1"), lambda path: path.read_bytes()),
    "touch": (lambda path: path.with_suffix(".x").touch(), lambda p: p.with_suffix(".x").exists()),
    "remove": (lambda path: os.remove(path), lambda path: os.path.exists(path)),
    "folder": (lambda path: os.mkdir(f"{path}.d"), lambda path: os.listdir(path.parent)),
    "rename": (lambda path: os.replace(path, f"{path}.new"), lambda path: os.access(path, os.F_OK)),
    "sqlite": (lambda path: sqlite3.connect(path).close(),) * 2,
}


@pytest.mark.parametrize("how", PATHS)
def test_talk_through_a_file_that_each_run_makes_anew_is_refused(how, tmp_path):
    numbers = itertools.count()

    def make():
        (path := tmp_path / f"{next(numbers)}").write_text("0")
        return path

    assert "looks at" in refusal(make, *PATHS[how])


@pytest.mark.parametrize(
    ("tell", "listen"),
    [
        (lambda file: file.write(b"1"), lambda file: (file.seek(0), file.read())),
        (lambda file: os.write(file.fileno(), b"1"), lambda file: os.read(file.fileno(), 1)),
    ],
)
def test_talk_through_an_open_file_is_refused(tell, listen, tmp_path):
    with open(tmp_path / "file", "w+b") as file:
        assert "looks at" in refusal(lambda: file, tell, listen)


def test_a_thread_that_would_block_on_the_system_is_refused_first():
    ends = socket.socketpair()
    with ends[0], ends[1]:
        text = refusal(lambda: ends, lambda e: e[0].send(b"1"), lambda e: e[1].recv(1))
    assert "`thing[" in text
    assert "a call of socket" in refusal(int, lambda _: socket.socket(), str)
    source, sink = os.pipe()
    with open(source, "rb") as stream, open(sink, "wb"):
        assert "a pipe" in refusal(int, lambda _: os.read(source, 1), str)
        assert "`stream`" in refusal(int, lambda _: stream.read(1), str)


def test_talk_through_the_environment_is_refused(monkeypatch):
    monkeypatch.setenv("READY", "0")
    text = refusal(int, lambda _: os.environ.update(READY="1"), lambda _: os.getenv("READY"))
    assert "variable 'READY'" in text


def test_threads_may_read_the_same_file_and_write_their_own(tmp_path):
    def thread(buf):
        write(tmp_path / "log", "a")
        logging.getLogger("quiet").debug(os.getenv("HOME"))
        print(end="", file=sys.stderr)
        time.sleep(random.random())
        return len(read(__file__)) > 0

    assert results(thread, thread) == {True}


def installed():
    module = types.ModuleType("package")
    source = "flags = {}\ndef tell(): flags['ready'] = 1\ndef listen(): return flags.get('ready')"
    exec(compile(source, os.path.join("site-packages", "package.py"), "exec"), vars(module))
    return module


class Box:
    pass


def held_by_a_generator():
    def hold(shared):
        while True:
            yield shared

    return hold(shared := []), shared


NAME = "".join(["rea", "dy"])
OBJECTS = {
    "an installed package": (installed, lambda m: m.tell(), lambda m: m.listen()),
    "a computed name": (Box, lambda b: setattr(b, NAME, 1), lambda b: getattr(b, NAME, 0)),
    "vars": (Box, lambda b: vars(b).update({NAME: 1}), lambda b: len(vars(b))),
    "a computed name on a class": (
        lambda: type("Box", (), {}),
        lambda kind: setattr(kind, NAME, 1),
        lambda kind: hasattr(kind, NAME),
    ),
    "a key that is an object": (
        lambda: {Box(): []},
        lambda d: next(iter(d.values())).append(1),
        lambda d: len(*d.values()),
    ),
    "a late item": (lambda: [[] for _ in range(999)], lambda x: x[-1].append(1), lambda x: x[-1]),
    "a UserDict": (collections.UserDict, lambda d: d.update(a=1), len),
    "a StringIO": (io.StringIO, lambda s: s.write("1"), lambda s: s.getvalue()),
    "a pointer": (
        lambda: ctypes.pointer(ctypes.c_int()),
        lambda p: p.__setitem__(0, 1),
        lambda p: p[0],
    ),
    "a generator": (held_by_a_generator, lambda x: next(x[0]).append(1), lambda x: len(x[1])),
    "a cached singleton": (
        lambda: functools.cache(lambda: Box()),
        lambda get: setattr(get(), "ready", 1),
        lambda get: hasattr(get(), "ready"),
    ),
    "a hash": (hashlib.sha256, lambda h: h.update(b"1"), lambda h: h.digest()),
}


@pytest.mark.parametrize("how", OBJECTS)
def test_talk_through_a_python_object_is_refused(how):
    assert "model.Memory" in refusal(*OBJECTS[how])


def test_talk_through_a_module_of_the_library_is_refused(monkeypatch):
    monkeypatch.setattr(tempfile, "ready", 0, raising=False)
    assert "`tempfile.ready`" in refusal(
        int, lambda _: setattr(tempfile, "ready", 1), lambda _: tempfile.ready
    )


@pytest.mark.skipif(os.name != "posix", reason="loads the C library")
def test_talk_through_a_c_library_is_refused():
    libc = ctypes.CDLL(None)
    assert "cannot see" in refusal(lambda: libc, lambda c: c.srand(1), lambda c: c.rand())


@pytest.mark.parametrize("make", [multiprocessing.Lock, multiprocessing.Event])
def test_a_lock_from_outside_the_scenario_is_refused(make):
    gate = make()
    assert "inside the scenario" in refusal(lambda: gate, id, id)


def test_a_named_attribute_does_not_count_as_a_computed_one():
    def scenario():
        box = Box()
        box.mine = 0
        return lambda: setattr(box, "mine", 1), lambda: getattr(box, "yours", None)

    assert model.outcomes(scenario) == {(None, None)}


def test_a_thread_may_end_its_process():
    assert results(lambda buf: os._exit(0)) == {None}
