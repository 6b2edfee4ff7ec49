"""The methods of an AtomicArray in compiled code."""

from typing import Any

from numba import objmode, types
from numba.extending import overload, overload_method

from .._atomics.array import AtomicArray
from .._core.order import SEQ_CST, Order
from .atomic_array import AtomicArrayType
from .instructions import instruction
from .orders import check_order


def _method(name: str, body: Any) -> None:
    def choose(*_: Any, **__: Any) -> Any:
        return body

    choose.__wrapped__ = body  # type: ignore[attr-defined]  # for its signature
    overload_method(AtomicArrayType, name, inline="always")(choose)


_load, _compare_exchange = instruction("load"), instruction("compare_exchange")


def _update(name: str) -> None:
    inline = instruction(name)
    _method(
        name, lambda self, index, value, order=SEQ_CST: inline(self._items, index, (value,), order)
    )


_method("load", lambda self, index, order=SEQ_CST: _load(self._items, index, (), order))
_method(
    "compare_exchange",
    lambda self, index, expected, desired, order=SEQ_CST: _compare_exchange(
        self._items, index, (expected, desired), order
    ),
)
for _name in "store exchange".split() + [
    f"fetch_{it}" for it in "add sub and or xor min max".split()
]:
    _update(_name)


# The rest may sleep or take long, so they call the Python methods, which obey Ctrl-C.


def _in_python(items: Any, name: str, arguments: tuple[Any, ...], order: int | None) -> Any:
    ordered = () if order is None else (Order(order),)
    return getattr(AtomicArray(items), name)(*arguments, *ordered)


@overload(_in_python)
def _call_back(items, name, arguments, order):
    if order != types.none:
        check_order(order, "this method")

    def call(items, name, arguments, order):
        with objmode():
            _in_python(items, name, arguments, order)

    return call


def _wait(items: Any, index: Any, old: Any, timeout: Any, order: int) -> Any:
    return _in_python(items, "wait", (index, old, timeout), order)


@overload(_wait)
def _wait_in_python(items, index, old, timeout, order):
    check_order(order, "wait")
    dtype = items.dtype

    def call(items, index, old, timeout, order):
        with objmode(seen=dtype):
            seen = _wait(items, index, old, timeout, order)
        return seen

    return call


def _bulk(name: str) -> None:
    _method(
        name,
        lambda self, indices, values, order=SEQ_CST: _in_python(
            self._items, name, (indices, values), order
        ),
    )


def _notify(name: str) -> None:
    _method(name, lambda self, index: _in_python(self._items, name, (index,), None))


_method(
    "wait",
    lambda self, index, old, timeout=None, order=SEQ_CST: _wait(
        self._items, index, old, timeout, order
    ),
)
for _name in "notify_one", "notify_all":
    _notify(_name)
for _name in "add min max and or xor".split():
    _bulk(f"{_name}_at")
