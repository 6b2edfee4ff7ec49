"""The public face of arrays in shared memory. numpy is imported only when one is made."""

from __future__ import annotations

from collections.abc import Sequence
from importlib import import_module
from typing import TYPE_CHECKING, Any, SupportsIndex, final

from .._core.forward import define
from .array_memory import Named, memory_of

if TYPE_CHECKING:
    from numpy import ndarray as _Base
    from numpy.typing import DTypeLike
else:
    _Base = object


def _numpy_side() -> Any:
    try:
        import_module("numpy")
    except ModuleNotFoundError:
        raise ModuleNotFoundError(
            "a SharedArray is a numpy array; install numpy, or use a Segment", name="numpy"
        ) from None
    from . import ndarrays

    return ndarrays


class _ByMemory(type):
    def __instancecheck__(cls, instance: Any) -> bool:
        """`subok=True` makes numpy give a private copy the class of the original."""
        return isinstance(instance, Named) and memory_of(instance) is not None


@final
class SharedArray(Named, _Base, metaclass=_ByMemory):
    """A zeroed numpy array in shared memory, which lives as long as any view of it in any process.

    It and its views go by reference through pyfence's channels and through multiprocessing. Copies
    and results of arithmetic are plain arrays, and so is what pickle.dumps() stores.
    """

    __module__ = "pyfence"
    __slots__ = ()

    def __new__(
        cls, shape: SupportsIndex | Sequence[SupportsIndex], dtype: DTypeLike = float
    ) -> SharedArray:
        return cls.create(None, shape, dtype)

    @classmethod
    def create(
        cls,
        name: str | None = None,
        shape: SupportsIndex | Sequence[SupportsIndex] | None = None,
        dtype: DTypeLike = float,
    ) -> SharedArray:
        """Make an array that other programs can attach to, with all its memory reserved.

        Raises FileExistsError if a running process holds the name, and OSError if there is no room.
        """
        array: SharedArray = _numpy_side().create(name, shape, dtype)
        return array

    @classmethod
    def attach(cls, name: str, timeout: float | None = 0) -> SharedArray:
        """Open the whole array by its name. Raises FileNotFoundError after `timeout` seconds."""
        array: SharedArray = _numpy_side().attach(name, timeout)
        return array


define(globals())
