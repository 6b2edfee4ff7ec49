"""Chooses the backend, once, and swaps the direct module's fast paths in for Python functions."""

from __future__ import annotations

import os
import sys

from .order import Order

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any, TypeVar

    F = TypeVar("F", bound=Callable[..., Any])

_FOLDER = os.path.dirname(os.path.dirname(__file__))

if "t" in getattr(sys, "abiflags", ""):
    from importlib.util import find_spec

    # Free-threaded Python would load an abi3 module, and crash.
    if ".abi3." in str(getattr(find_spec("pyfence._direct"), "origin", "")):
        raise ImportError(
            f"pyfence in {_FOLDER} is built for a Python with the GIL; install "
            "it with this interpreter's pip, and start Python from outside that directory"
        )

REFCOUNTED = sys.implementation.name == "cpython"

try:
    if REFCOUNTED:
        # On either backend, and first: it holds _cffi, and refuses a second interpreter.
        from .._direct import configure, fast_path, set_declining

    # _cffi imports this from C, where PyInstaller and its like do not look.
    import _cffi_backend  # noqa: F401

    from .._cffi import ffi, lib
except ModuleNotFoundError as error:
    if error.name not in ("pyfence._cffi", "pyfence._direct"):
        raise
    raise ImportError(
        f"pyfence's C extension is not built in {_FOLDER}. In a checkout, run "
        "`python3 dev.py setup` and use .venv, or `pip install -e .`; to use an installed pyfence, "
        "start Python from another directory."
    ) from None

__all__ = ["NAME", "RECHECK_NS", "REFCOUNTED", "Base", "accelerate", "decline_all", "fast", "ffi"]
__all__ += ["TWINS", "lib", "now"]

NAME = os.environ.get("PYFENCE_BACKEND", "").strip().lower() or ("direct" if REFCOUNTED else "cffi")
if NAME not in ("direct", "cffi"):
    raise ImportError(f"PYFENCE_BACKEND is {NAME!r}; set it to 'direct' or 'cffi', or unset it")

FOREVER_NS = 1 << 62


def _recheck_ns() -> int:
    """How long a wait may stay in C. Without the variable, C keeps its own intervals."""
    text = os.environ.get("PYFENCE_RECHECK_MS", "").strip()
    if not text:
        return 50_000_000
    if not (text.isascii() and text.isdigit()):
        raise ImportError(
            f"PYFENCE_RECHECK_MS is {text!r}; set it to whole milliseconds, or to 0 for no re-check"
        )
    ns = min(int(text) * 1_000_000, FOREVER_NS) or FOREVER_NS
    lib._pyfence_sleep_set_recheck(ns, ns)
    return ns


RECHECK_NS = _recheck_ns()

if TYPE_CHECKING or REFCOUNTED:
    from .._direct import Base, now
else:
    from .portable import Base

    now = lib._pyfence_os_now

if NAME == "direct":
    configure(tuple(Order), RECHECK_NS)


def decline_all(on: bool) -> None:
    """Makes every fast path hand its calls to the Python function, or stop doing so."""
    if REFCOUNTED:  # Base._call() asks too, on either backend
        set_declining(on)


_docstrings: dict[object, bytes] = {}

# By fast path: its group, and the Python function that it declines to.
TWINS: dict[object, tuple[str, Callable[..., Any]]] = {}


def _docstring(function: Callable[..., Any], method: bool) -> bytes:
    """A built-in's docstring, which starts with its signature."""
    code = function.__code__
    names = list(code.co_varnames[method : code.co_argcount])
    for i, default in enumerate(reversed(function.__defaults__ or ()), 1):
        shown = f"pyfence.{default.name}" if isinstance(default, Order) else repr(default)
        names[-i] += f"={shown}"
    if function.__kwdefaults__:
        names += "*", *(f"{name}={value!r}" for name, value in function.__kwdefaults__.items())
    signature = ", ".join(["$self" if method else "$module", "/", *names])
    return f"{function.__name__}({signature})\n--\n\n{function.__doc__}".encode()


def fast(group: str, function: F, owner: type | None = None) -> F:
    """The fast path that has this function's name, or on cffi the function itself."""
    if NAME != "direct":
        return function
    if function not in _docstrings:  # the ten atomic classes share their methods
        _docstrings[function] = _docstring(function, owner is not None)
    path: F = fast_path(group, function.__name__, function, _docstrings[function], owner)
    TWINS[path] = group, function
    return path


def accelerate(cls: type, group: str, names: str) -> None:
    """Replaces these methods, given as words, by the fast paths of a group."""
    for name in names.split():
        setattr(cls, name, fast(group, getattr(cls, name), cls))
