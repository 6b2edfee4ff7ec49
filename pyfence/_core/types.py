"""What arguments may be, for type checkers. Import it under TYPE_CHECKING."""

from collections.abc import Sequence
from typing import Any, Protocol, SupportsFloat, SupportsIndex, TypeAlias


class SupportsBuffer(Protocol):
    def __buffer__(self, flags: int, /) -> memoryview: ...


class NumpyData(Protocol):
    """An array or a scalar. numpy's stubs declare `__buffer__` only from Python 3.12 on."""

    @property
    def __array_struct__(self) -> object: ...


class SupportsArray(Protocol):
    """Such as a tensor."""

    def __array__(self) -> Any: ...


Buffer: TypeAlias = SupportsBuffer | NumpyData
Integer: TypeAlias = SupportsIndex
Real: TypeAlias = SupportsFloat | SupportsIndex
Index: TypeAlias = Integer | tuple[Integer, ...]
Numbers: TypeAlias = Buffer | SupportsArray
Indices: TypeAlias = Integer | Numbers | Sequence[Integer | Numbers | Sequence[Integer]]
Values: TypeAlias = Real | Numbers | Sequence[Real]
