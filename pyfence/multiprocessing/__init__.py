"""multiprocessing, with pyfence's pipes, queues and locks underneath.

    import pyfence.multiprocessing as mp

Processes, managers and the start method are the standard library's own. On a system that has no
channels, so is everything else.
"""

import sys as _sys
from importlib import import_module as _import_module
from importlib.util import find_spec as _find_spec
from multiprocessing import (
    AuthenticationError,
    BufferTooShort,
    Manager,
    Process,
    ProcessError,
    RawArray,
    RawValue,
    TimeoutError,
    active_children,
    allow_connection_pickling,
    cpu_count,
    current_process,
    freeze_support,
    get_logger,
    get_start_method,
    log_to_stderr,
    parent_process,
    reducer,
    set_executable,
    set_forkserver_preload,
    set_start_method,
)
from typing import TYPE_CHECKING as _TYPE_CHECKING

from ._registering import add_start_methods as _add_start_methods
from ._registering import get_all_start_methods

__all__ = [
    "Array",
    "AuthenticationError",
    "Barrier",
    "BoundedSemaphore",
    "BufferTooShort",
    "Condition",
    "Event",
    "JoinableQueue",
    "Lock",
    "Manager",
    "Pipe",
    "Pool",
    "Process",
    "ProcessError",
    "Queue",
    "RLock",
    "RawArray",
    "RawValue",
    "Semaphore",
    "SimpleQueue",
    "TimeoutError",
    "Value",
    "active_children",
    "allow_connection_pickling",
    "cpu_count",
    "current_process",
    "freeze_support",
    "get_all_start_methods",
    "get_context",
    "get_logger",
    "get_start_method",
    "log_to_stderr",
    "parent_process",
    "reducer",
    "register",
    "set_executable",
    "set_forkserver_preload",
    "set_start_method",
]

if _TYPE_CHECKING or _sys.platform in ("linux", "darwin"):
    from .._channels.connection import Pipe
    from .context import _default_context
    from .queues import JoinableQueue, Queue, SimpleQueue
    from .synchronize import Barrier, BoundedSemaphore, Condition, Event, Lock, RLock, Semaphore

    Array, Value, Pool = _default_context.Array, _default_context.Value, _default_context.Pool
    get_context = _default_context.get_context
else:
    _OURS = ("connection", "context", "pool", "queues", "reduction", "sharedctypes", "synchronize")
    for _name in _OURS:
        _sys.modules[f"{__name__}.{_name}"] = _import_module(f"multiprocessing.{_name}")
    for _name in {*__all__} - {"register"}:
        globals().setdefault(_name, getattr(_sys.modules["multiprocessing"], _name))


def register() -> None:
    """Add the start methods "pyfence-fork", "pyfence-spawn" and "pyfence-forkserver" to the
    standard library, for code that takes a context only by name."""
    _add_start_methods(get_context)


if _TYPE_CHECKING:
    from . import connection as connection
    from . import context as context
    from . import managers as managers
    from . import pool as pool
    from . import queues as queues
    from . import reduction as reduction
    from . import shared_memory as shared_memory
    from . import sharedctypes as sharedctypes
    from . import synchronize as synchronize

if not _TYPE_CHECKING:

    def __getattr__(name: str) -> object:
        """A submodule. Programs count on those that the standard library loads as it goes."""
        for module in (f"{__name__}.{name}", f"multiprocessing.{name}"):
            if name.isidentifier() and _find_spec(module):
                return _import_module(module)
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
