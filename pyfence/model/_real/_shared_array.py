"""pyfence's SharedArray. The real one checks the arguments, and numpy is imported on demand."""

import importlib
import math
from typing import Any

from .._aliases import MODELS
from .._run import Block
from .._view import Buffer
from ._handle import Named
from ._world import constant, world


class _Array(Named):
    """What the name stands for. A view has no close(), so the name is held for the whole run."""

    def _build(self, shape: tuple[int, ...], dtype: Any) -> None:
        self._shape, self._dtype = shape, dtype.value
        self._size = max(math.prod(shape) * self._dtype.itemsize, 1)

    def whole(self) -> Any:
        place = self.name, (self._serial, self._size), self._size
        return view_of(place, 0, self._shape, self._dtype, None, True)


def _numpy_side() -> Any:
    return importlib.import_module(f"{__package__}._numpy")


def view_of(place: tuple[str, Any, int], start: int, *geometry: Any) -> Any:
    """What the pickle of a view calls. `place` is the array's name, its block's key and size."""
    block: Block = world().block(place[1], place[2], None)
    return _numpy_side().shared_view(block, start, *geometry, (view_of, place))


class _ByOrigin(type):
    def __instancecheck__(cls, instance: Any) -> bool:
        return isinstance(instance, Buffer) and instance._by_reference() is not None


class _SharedArray(metaclass=_ByOrigin):
    def __new__(cls, shape: Any, dtype: Any = float) -> Any:
        return cls.create(None, shape, dtype)

    @staticmethod
    def create(name: str | None = None, shape: Any = None, dtype: Any = float) -> Any:
        from pyfence._shm.ndarrays import checked

        shape, dtype, _ = checked(shape, dtype)
        return _Array.create(name, shape, constant(dtype, dtype.char)).whole()

    @staticmethod
    def attach(name: str, timeout: float | None = 0) -> Any:
        return _Array.attach(name, timeout).whole()


MODELS.setdefault("pyfence", {})["SharedArray"] = _SharedArray
