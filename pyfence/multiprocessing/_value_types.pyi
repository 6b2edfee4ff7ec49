"""For type checkers only: a Value or an Array may be given one of pyfence's locks."""

# mypy: disable-error-code="override"

from collections.abc import Sequence
from ctypes import _SimpleCData, c_char
from multiprocessing import synchronize
from multiprocessing.context import BaseContext
from multiprocessing.sharedctypes import Synchronized, SynchronizedArray, SynchronizedString
from typing import Any, Literal, TypeVar, overload

from .._sync.lock import Lock, RLock

T = TypeVar("T")
Locked = Literal[True] | Lock | RLock | synchronize.Lock | synchronize.RLock
Items = int | Sequence[Any]

class WithValues(BaseContext):
    @overload
    def Value(
        self, typecode_or_type: type[_SimpleCData[T]], *args: Any, lock: Locked = True
    ) -> Synchronized[T]: ...
    @overload
    def Value(
        self, typecode_or_type: str, *args: Any, lock: Locked = True
    ) -> Synchronized[Any]: ...
    @overload
    def Value(
        self, typecode_or_type: str | type, *args: Any, lock: Locked | bool = True
    ) -> Any: ...
    @overload
    def Array(
        self, typecode_or_type: type[c_char], size_or_initializer: Items, *, lock: Locked = True
    ) -> SynchronizedString: ...
    @overload
    def Array(
        self,
        typecode_or_type: type[_SimpleCData[T]],
        size_or_initializer: Items,
        *,
        lock: Locked = True,
    ) -> SynchronizedArray[T]: ...
    @overload
    def Array(
        self,
        typecode_or_type: str | type,
        size_or_initializer: Items,
        *,
        lock: Locked | bool = True,
    ) -> Any: ...
