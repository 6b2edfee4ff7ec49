"""What arguments may be, for type checkers. Import it under TYPE_CHECKING."""

from typing import Protocol, SupportsFloat, SupportsIndex, TypeAlias


class SupportsBuffer(Protocol):
    def __buffer__(self, flags: int, /) -> memoryview: ...


class NumpyData(Protocol):
    """An array or a scalar. numpy's stubs declare `__buffer__` only from Python 3.12 on."""

    @property
    def __array_struct__(self) -> object: ...


Buffer: TypeAlias = SupportsBuffer | NumpyData
Integer: TypeAlias = SupportsIndex
Real: TypeAlias = SupportsFloat | SupportsIndex
