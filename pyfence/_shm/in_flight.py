"""Keeps an array's memory alive between a sender that has dropped it and its receiver.

A pickle holds only a name. So the sender counts up a word in the array's header, the receiver
counts it down once it has the memory open, and the sender keeps the file while the word is not 0.
"""

from __future__ import annotations

import _thread
import os
import sys
from collections.abc import Callable
from contextlib import suppress
from typing import Any, NamedTuple
from weakref import ref

from .._core.backend import ffi, lib
from .._core.timeout import Deadline, nap

_LINGER_SECONDS = 2
_LONGEST_PAUSE = 1


class _Hold(NamedTuple):
    file: object
    word: Any

    def unreceived(self) -> int:
        return int(lib.pyfence_atomic_u64_load(self.word, lib.PYFENCE_SEQ_CST))


_sent: dict[ref[Any], _Hold] = {}
_dropped: set[ref[Any]] = set()  # the keys of _sent that nothing else here holds
_watcher: dict[int, object] = {}  # by process; setdefault() elects one thread


def count_up(owner: object, file: object, word: Any, by: int) -> None:
    """Keeps `file` after `owner` has gone, until there have been as many calls of count_down()."""
    _sent.setdefault(ref(owner, _on_drop), _Hold(file, word))
    lib.pyfence_atomic_u64_fetch_add(word, by, lib.PYFENCE_SEQ_CST)


def count_down(word: Any) -> None:
    """It stops at 0, since a pickle can be loaded twice."""
    seen = ffi.new("uint64_t *", 1)
    swap = lib.pyfence_atomic_u64_compare_exchange
    while seen[0] and not swap(word, seen, seen[0] - 1, lib.PYFENCE_SEQ_CST):
        pass


def _let_go_if_received(key: ref[Any]) -> bool:
    hold = _sent.get(key)
    if hold is not None and hold.unreceived():
        return False
    _sent.pop(key, None)
    _dropped.discard(key)
    return True


def sweep() -> bool:
    """Lets go of what has been received. Returns whether there was any."""
    return sum(map(_let_go_if_received, _dropped.copy())) > 0


def _on_drop(key: ref[Any], is_finalizing: Callable[[], bool] = sys.is_finalizing) -> None:
    """The collector may call this under any lock, so it takes none, as `threading` would."""
    if is_finalizing() or _let_go_if_received(key):
        return
    _dropped.add(key)
    if os.getpid() not in _watcher:
        with suppress(RuntimeError):  # without a thread, the next array that is made sweeps
            _thread.start_new_thread(_watch, ())


def _watch() -> None:
    me, pause = object(), 1e-3
    while _dropped and _watcher.setdefault(os.getpid(), me) is me:
        try:
            while _dropped:
                nap(pause)
                pause = 1e-3 if sweep() else min(2 * pause, _LONGEST_PAUSE)
        finally:
            del _watcher[os.getpid()]


def _outstanding() -> int:
    return sum(hold.unreceived() for hold in _sent.copy().values())


def linger() -> None:
    """Before a child exits: waits for its receivers, for as long as they make progress."""
    while before := _outstanding():
        if not any(_outstanding() < before for _ in Deadline(_LINGER_SECONDS).attempts()):
            return


def _in_child() -> None:
    for inherited in _dropped, _sent, _watcher:
        inherited.clear()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_in_child)
