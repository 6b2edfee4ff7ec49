"""The ndarray subclass that a SharedArray is made of, and how its dtype and shape are stored."""

from __future__ import annotations

import ast
import functools
import math
from collections.abc import Callable
from contextlib import suppress
from multiprocessing.reduction import ForkingPickler
from typing import Any

import numpy as np
from numpy.lib.format import descr_to_dtype, dtype_to_descr

from .._core.forward import load
from .array_memory import ArrayMemory, Named, corrupt, memory_of
from .lost import LostSharedArray

_ndarray: Any = np.ndarray

# The methods that can give new memory the class of `self`.
_COPYING = """argmax argmin argpartition argsort astype byteswap choose compress conj conjugate copy
    cumprod cumsum dot flatten ravel repeat reshape round searchsorted take trace __copy__
    __deepcopy__"""


def _plain(array: Any) -> Any:
    return _ndarray.view(array, _ndarray)


def _demoted(result: Any) -> Any:
    """`result`, with each private array in it as a plain one."""
    if type(result) is View:
        return result if memory_of(result) else _plain(result)
    if isinstance(result, tuple | list) and View in map(type, result):
        return getattr(result, "_make", type(result))(map(_demoted, result))
    return result


class View(Named, np.ndarray[Any, Any]):
    """A pyfence.SharedArray, or a view of one."""

    __array_priority__ = -100.0  # a plain array wins where numpy chooses a class

    def __getitem__(self, key: Any, _get: Any = _ndarray.__getitem__) -> Any:
        item = _get(self, key)
        # A copy that an index array has made has no base, or one that is just as new.
        if type(item) is View and item.base is not self and item.base is not self.base:
            return _demoted(item)
        return item

    def __array_wrap__(self, array: Any, context: Any = None, return_scalar: Any = None) -> Any:
        if array is self:  # it was the output
            return self
        scalar = not array.ndim if return_scalar is None else return_scalar
        return array[()] if scalar else _demoted(array)

    def __array_function__(self, func: Any, types: Any, args: Any, kwargs: Any) -> Any:
        return _demoted(super().__array_function__(func, types, args, kwargs))

    def __reduce__(self) -> Any:
        return _plain(self).__reduce__()

    def __reduce_ex__(self, protocol: Any) -> Any:
        return _plain(self).__reduce_ex__(protocol)


def _copying(real: Callable[..., Any]) -> Callable[..., Any]:
    """Calls a method on a plain view, so that a copy is plain and owns its data."""

    @functools.wraps(real)
    def method(self: View, *arguments: Any, **keywords: Any) -> Any:
        result = real(plain := _plain(self), *arguments, **keywords)
        if result is plain:
            return self
        shared = type(result) is _ndarray and memory_of(result)
        return result.view(View) if shared else _demoted(result)

    return method


for _name in _COPYING.split():
    setattr(View, _name, _copying(getattr(_ndarray, _name)))
View.__name__ = "SharedArray"  # for repr() and for errors


def _description(shape: tuple[int, ...], dtype: Any) -> bytes:
    """As in the header of a .npy file."""
    if dtype.hasobject:
        raise TypeError(
            f"dtype {dtype} refers to objects of one process, which others cannot reach; "
            "use numbers, or strings of a fixed length"
        )
    with suppress(TypeError, ValueError):
        if descr_to_dtype(descr := dtype_to_descr(dtype)) == dtype:
            return repr({"descr": descr, "shape": shape}).encode()
    raise TypeError(
        f"dtype {dtype} has no description that attach() could read; make the array with "
        f"dtype 'V{dtype.itemsize}', and view() it as yours"
    )


def checked(shape: Any, dtype: Any) -> tuple[tuple[int, ...], Any, bytes]:
    """The shape and dtype that np.zeros() would make of these, and their description."""
    if shape is None:
        raise TypeError("the first argument is the name, and shape is missing; pass shape=(n, ...)")
    item = np.empty(0, dtype)  # numpy moves the axes of a dtype such as "3f4" into the shape
    shape = np.broadcast_to(False, shape).shape + item.shape[1:]
    return shape, item.dtype, _description(shape, item.dtype)


def create(name: str | None, shape: Any, dtype: Any) -> Any:
    shape, dtype, description = checked(shape, dtype)
    memory = ArrayMemory.create(name, description, math.prod(shape) * dtype.itemsize)
    return _view(memory, shape, dtype)


def attach(name: str, timeout: float | None) -> Any:
    memory = ArrayMemory.attach(name, timeout)
    with suppress(SyntaxError, ValueError, TypeError, LookupError, RecursionError, MemoryError):
        stored = ast.literal_eval(memory.description.decode())
        if not (dtype := descr_to_dtype(stored["descr"])).hasobject:
            return _view(memory, stored["shape"], dtype)
    del memory  # or the traceback would hold the name
    raise corrupt()


def _view(
    memory: ArrayMemory | LostSharedArray,
    shape: tuple[int, ...],
    dtype: Any,
    offset: int = 0,
    strides: tuple[int, ...] | None = None,
    writeable: bool = True,
) -> Any:
    """numpy checks that it stays within the memory."""
    if isinstance(memory, LostSharedArray):
        return memory
    view = _ndarray.__new__(View, shape, dtype, memory.buf.obj, offset, strides)
    view.flags.writeable = writeable
    return view


def _by_reference(view: View) -> Any:
    if (memory := memory_of(view)) is None:
        return view.__reduce__()
    address, readonly = view.__array_interface__["data"]
    dtype = view.dtype.str if view.dtype.isbuiltin == 1 else view.dtype
    place = (address - memory.addresses.start, view.strides) if view.size else (0, None)
    return _view, (memory, view.shape, dtype, *place, not readonly)


ForkingPickler.register(View, _by_reference)
load("_shm.shared_array")  # for isinstance(), in a process that only receives arrays
