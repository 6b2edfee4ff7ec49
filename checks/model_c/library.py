"""Builds src/ so that pyfence.model follows its every access, and calls it from scenarios.

A scenario is a function in scenarios/ that is marked with `@scenario(...)`, which names the
orderings that it fails without. It takes a `C`, whose attributes are the library's functions
without their prefix, and returns its threads as any scenario does:

    @scenario("handoff/put_signal.c:publish:release")
    def one_writer(c):
        signal = c.handle()
        c.ok.signal_create(signal, c.address(0), 128, 0)
        ...
        return writer, reader

Shared memory is `c.buf` to Python and `c.address(offset)` to C. A timeout other than 0 never runs
out. Every .c file of scenarios/, and of src/ above os/, is built, so new code needs only a new
scenario.
"""

import contextlib
import ctypes
import functools
import os
import subprocess
import sys
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any
from unittest import mock

import pyfence as pf
from checks.model_c import routed
from checks.model_c.routed import SITES
from checks.orderings import sites
from pyfence import model
from pyfence.model import _run, _sleep, _standins
from pyfence.model._ops import LOAD, ORDERS, STORE, UPDATE, Access, Change
from pyfence.model._state import Inert

HERE = Path(__file__).parent
SCENARIOS: dict[Callable[..., Any], tuple[str, ...]] = {}
FOREVER = -1

_REPLACED = ("os/*.c", "wait/spin.c", "fences.c")
_USUAL_SIZE = 1 << 14
_CODES = {1: "B", 2: "H", 4: "I", 8: "Q"}
_ORDERS = {order.value: ORDERS[order.name.lower()] for order in pf.Order}


def scenario(*needs: str) -> Callable[[Any], Any]:
    """Marks a scenario. `needs` are patterns for the names in checks/orderings/sites.py."""

    def mark(function: Any) -> Any:
        SCENARIOS[function] = needs
        return function

    return mark


class _Request(ctypes.Structure):
    _fields_ = (
        ("verb", ctypes.c_char_p),
        ("caller", ctypes.c_void_p),
        ("offset", ctypes.c_uint64),
        ("size", ctypes.c_uint64),
        ("order", ctypes.c_int),
        ("failure_order", ctypes.c_int),
        ("value", ctypes.c_void_p),
        ("expected", ctypes.c_void_p),
    )


def _call(function: Callable[..., Any], *arguments: Any) -> Any:
    return function(*arguments)


class Library(Inert):
    """The build. `without` is a site to take away, or with `weakly` to make only acq_rel."""

    def __init__(self, folder: Path) -> None:
        self._src, self._path = folder / "src", folder / "libmodel.so"
        self._build(folder)
        self.dll = ctypes.PyDLL(str(self._path), mode=os.RTLD_LAZY)
        self.dll.route_call.restype = ctypes.c_ssize_t
        self.arena = ctypes.addressof(ctypes.c_char.in_dll(self.dll, "route_arena"))
        self.caller: C | None = None
        self.weakened: sites.Site | None = None
        self._callback = ctypes.PYFUNCTYPE(ctypes.c_int, ctypes.POINTER(_Request))(self._serve)
        address = ctypes.cast(self._callback, ctypes.c_void_p).value
        ctypes.c_void_p.in_dll(self.dll, "route_checker").value = address
        symbols = subprocess.check_output(["nm", "-D", self._path], text=True).splitlines()
        offset = next(line.split()[0] for line in symbols if line.endswith(" route_arena"))
        self._base = self.arena - int(offset, 16)
        self._frames: dict[int, Callable[..., Any]] = {}

    def _build(self, folder: Path) -> None:
        objects = routed.compile_library(folder, _REPLACED, HERE.glob("scenarios/*.c"))
        link = ["-fno-builtin", "-shared", "-Wl,-Bsymbolic", HERE / "route.c", *objects]
        subprocess.run([*routed.gcc(folder), *link, "-o", self._path], check=True)

    def check(
        self,
        function: Callable[["C"], Any],
        without: sites.Site | None = None,
        weakly: bool = False,
        **options: Any,
    ) -> model.Result:
        removed = -1 if without is None or weakly else SITES.index(without)
        ctypes.c_int.in_dll(self.dll, "pyfence_mutant").value = removed
        self.weakened = without if weakly else None
        # The C says where it waits. Its accessors' repeated reads must not be taken for a loop.
        with mock.patch.object(_run, "turn_at", lambda *_: None):
            return model.check(lambda: function(C(self)), fixes=False, **options)

    def _serve(self, request: Any) -> int:
        c, request = self.caller, request[0]
        assert c is not None
        try:
            self._frame(request.caller)(c._serve, request)
        except BaseException as error:  # it cannot pass through C
            c._error = error
            return 1
        return 0

    def _frame(self, caller: int) -> Callable[..., Any]:
        """A function that only calls on, but claims to be the line of C at `caller`."""
        if caller not in self._frames:
            command = ["addr2line", "-i", "-e", self._path, hex(caller - 1 - self._base)]
            lines = subprocess.check_output(command, text=True).splitlines()
            place = next(line for line in lines if "atomics.h" not in line).split()[0]
            file, line = place.rsplit(":", 1)
            file = str(sites.SOURCES / os.path.relpath(file, self._src))
            code = _call.__code__.replace(co_filename=file, co_firstlineno=int(line) - 1)
            self._frames[caller] = type(_call)(code, {})
        return self._frames[caller]


class C(Inert):
    """The library and its shared memory, for one call of a scenario."""

    def __init__(self, library: Library, must_succeed: "C | None" = None) -> None:
        self._library = library
        self._error: BaseException | None = None
        self._poll_began = 0
        self._must_succeed = must_succeed is not None
        self.buf = must_succeed.buf if must_succeed else model.Memory(_USUAL_SIZE)

    @functools.cached_property
    def ok(self) -> "C":
        """The same functions, asserting that they return PYFENCE_OK."""
        return C(self._library, must_succeed=self)

    @contextlib.contextmanager
    def setting_up(self, size: int) -> Iterator[None]:
        """Makes `buf` so large, and what the calls within leave there. They run at full speed."""
        bypassed = ctypes.c_bool.in_dll(self._library.dll, "route_bypassed")
        ctypes.memset(self._library.arena, 0, size)
        bypassed.value = True
        try:
            yield
        finally:
            bypassed.value = False
        self.buf = self.ok.buf = model.Memory(
            ctypes.string_at(self._library.arena, size), name="file"
        )

    def address(self, offset: int) -> int:
        return self._library.arena + offset

    def view(self, address: int, size: int) -> model.Memory:
        return self.buf[address - self._library.arena :][:size]

    @staticmethod
    def handle() -> Any:
        """Room for any handle. Give each thread its own, unless calls leave it as it is."""
        return (ctypes.c_uint64 * 128)()

    def __getattr__(self, name: str) -> Callable[..., int]:
        if name.startswith("_"):
            raise AttributeError(name)

        def call(*arguments: Any) -> int:
            """Bytes and ctypes objects are passed by address."""
            function = getattr(self._library.dll, f"pyfence_{name}")
            self._library.caller = self
            words = (ctypes.c_ssize_t * 8)(*map(_word, arguments))
            status = ctypes.c_int(self._library.dll.route_call(function, words)).value
            if self._error is not None:
                error, self._error = self._error, None
                raise error
            assert not (self._must_succeed and status), f"{name} returned status {status}"
            return status

        return call

    def _serve(self, request: _Request) -> None:
        verb, start, size = request.verb.decode(), request.offset, request.size
        block = self.buf._block
        run = block.follower()
        given = ctypes.string_at(request.value, size) if request.value else b""
        order, is_weakened = _ORDERS[request.order], self._is_weakened(sys._getframe(1))
        if is_weakened:
            order = ORDERS[{"load": "acquire", "store": "release"}.get(verb, "acq_rel")]
        word = Access(LOAD, block.index, start, start + size, order)
        word = word._replace(verb=verb, code=_CODES.get(size, ""))
        read = b""
        if verb == "load":
            read = block.perform(word)
        elif verb == "store":
            block.perform(word._replace(kind=STORE, data=given))
        elif verb == "compare_exchange":
            expected = ctypes.string_at(request.expected, size)
            failure = ORDERS["acquire"] if is_weakened else _ORDERS[request.failure_order]
            change = Change(_standins.swapped, (expected, given), failure)
            read = block.perform(word._replace(kind=UPDATE, change=change))
        elif verb == "exchange" or verb.startswith("fetch_"):
            change = Change(_standins.updated, (f"u{8 * size}", verb, given))
            read = block.perform(word._replace(kind=UPDATE, change=change))
        elif verb == "copy out":
            read = bytes(self.buf[start : start + size])
        elif verb == "copy in":
            self.buf[start : start + size] = given
        elif verb == "aggregate":
            raise NotImplementedError("a struct in shared memory is assigned whole; use memcpy")
        elif run is None:
            assert verb not in ("sleep", "nap", "short nap", "yield"), "it would wait for ever"
        elif verb == "fence":
            run.fence("acq_rel" if is_weakened else given.decode())
        elif verb == "poll":
            self._poll_began = len(run.log)
        elif verb == "nap":
            assert run.last_write <= self._poll_began, "a poll wrote to shared memory"
            run.wait(len(run.log) - self._poll_began)
        elif verb == "short nap":
            run.wait(len(run.log) - run.last_write)
        elif verb == "yield":
            run.wait(1)
        elif verb == "sleep":
            if block.perform(word._replace(verb="the kernel reads")) == given:
                _sleep.sleep(run, word, given)
        else:
            _sleep.wake(run, word, everybody={"wake all": True, "wake one": False}[verb])
        if run is not None and verb in ("load", "compare_exchange") and _undid_a_swap(run):
            run.discard()
        if read:
            ctypes.memmove(request.value, read, size)

    def _is_weakened(self, frame: Any) -> bool:
        site = self._library.weakened
        here = frame.f_code.co_filename, frame.f_lineno
        return site is not None and here == (str(sites.SOURCES / site.file), site.line)


def _undid_a_swap(run: Any) -> bool:
    """Whether the thread has just read the value that its own seq_cst compare-exchange replaced.

    Behind a late read, the checker also tries each exchange as failed while the thread goes on as
    if it had succeeded, and a retry loop would do that without end. In no scenario does another
    thread put such a value back.
    """
    *earlier, (last, value) = run.log
    for node, old in reversed(earlier):
        access = node.access
        if access.kind != LOAD and access.overlaps(last.access):
            is_swap = access.verb == "compare_exchange" and access.order == ORDERS["seq_cst"]
            return is_swap and old == value and any(new != old for new in access.change(old))
    return False


def _word(argument: Any) -> int:
    if isinstance(argument, bytes):
        return ctypes.cast(argument, ctypes.c_void_p).value or 0
    return argument if isinstance(argument, int) else ctypes.addressof(argument)
