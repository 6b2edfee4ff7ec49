"""The memory orders, and which of them each kind of operation takes."""

from __future__ import annotations

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator


class _Members(type):
    def __iter__(cls) -> Iterator[Order]:
        return iter(_ALL)

    def __len__(cls) -> int:
        return len(_ALL)

    def __getitem__(cls, name: str) -> Order:
        return {order.name: order for order in _ALL}[name]


# It acts like an IntEnum without being one, because importing enum would double our import time.
class Order(int, metaclass=_Members):
    """A memory order of C11. The values are those of the C API."""

    __module__ = "pyfence"

    RELAXED: Order
    ACQUIRE: Order
    RELEASE: Order
    ACQ_REL: Order
    SEQ_CST: Order

    def __new__(cls, value: int) -> Order:
        if value not in _ALL:
            raise ValueError(f"{value!r} is not an Order; use one of {_ALL}")
        return _ALL[_ALL.index(value)]

    @property
    def name(self) -> str:
        """Such as "ACQUIRE"."""
        return _NAMES[self]

    @property
    def value(self) -> int:
        """The number that C uses."""
        return int(self)

    def __repr__(self) -> str:
        return f"pyfence.{self.name}"

    def __reduce__(self) -> str:
        return self.name


_NAMES = {0: "RELAXED", 2: "ACQUIRE", 3: "RELEASE", 4: "ACQ_REL", 5: "SEQ_CST"}
_ALL = tuple(int.__new__(Order, value) for value in _NAMES)
RELAXED, ACQUIRE, RELEASE, ACQ_REL, SEQ_CST = _ALL
Order.RELAXED, Order.ACQUIRE, Order.RELEASE, Order.ACQ_REL, Order.SEQ_CST = _ALL

_ALLOWED = {
    "load": (RELAXED, ACQUIRE, SEQ_CST),
    "wait": (RELAXED, ACQUIRE, SEQ_CST),
    "store": (RELAXED, RELEASE, SEQ_CST),
    "fence": (ACQUIRE, RELEASE, ACQ_REL, SEQ_CST),
}


def allowed_orders(operation: str) -> tuple[Order, ...]:
    return _ALLOWED.get(operation, _ALL)


def checked_order(order: object, operation: str) -> Order:
    """Returns `order` if it makes sense for the operation."""
    allowed = allowed_orders(operation)
    if isinstance(order, Order) and order in allowed:
        return order
    *others, last = map(repr, allowed)
    error = ValueError if isinstance(order, int) else TypeError
    raise error(f"{operation} cannot take the order {order!r}; use {', '.join(others)} or {last}")


def refuse_order(value: object, name: str) -> None:
    """An Order is an int, so one in the wrong place would pass for a small number."""
    if isinstance(value, Order):
        raise TypeError(
            f"{name} cannot be {value!r}; the order comes last, or pass order={value!r}"
        )
