"""The standard library's shared ctypes objects, with pyfence's locks unless `ctx` is given."""

from functools import partial
from multiprocessing import sharedctypes as _standard
from multiprocessing.sharedctypes import (
    RawArray,
    RawValue,
    Synchronized,
    SynchronizedArray,
    SynchronizedBase,
    SynchronizedString,
    copy,
)
from typing import TYPE_CHECKING

from .context import _default_context

__all__ = [
    "Array",
    "RawArray",
    "RawValue",
    "Synchronized",
    "SynchronizedArray",
    "SynchronizedBase",
    "SynchronizedString",
    "Value",
    "copy",
    "synchronized",
]

if TYPE_CHECKING:
    from multiprocessing.sharedctypes import Array, Value, synchronized
else:
    Array = partial(_standard.Array, ctx=_default_context)
    Value = partial(_standard.Value, ctx=_default_context)
    synchronized = partial(_standard.synchronized, ctx=_default_context)

    def __getattr__(name: str) -> object:
        return getattr(_standard, name)
