"""The types that an atomic word can have, and the values that each takes."""

from __future__ import annotations

import sys

from .._core.backend import ffi, lib
from .._core.memory import whole_number
from .._core.order import refuse_order

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

WRAPPING = ("fetch_add", "fetch_sub", "fetch_and", "fetch_or", "fetch_xor")
_BITWISE = WRAPPING[2:]
_CODES = {"u": "BHIQ", "i": "bhiq", "f": "  fd"}
_FLOAT_OVERFLOW = {32: 2.0**128 - 2.0**103, 64: float("inf")}  # what would round to infinity


class Scalar:
    """One of u8 ... u64, i8 ... i64, f32 and f64."""

    __slots__ = ("_on_ints", "bits", "code", "ctype", "kind", "name", "size")

    def __init__(self, kind: str, bits: int) -> None:
        self.kind = kind
        self.bits = bits
        self.size = bits // 8
        self.name = f"{kind}{bits}"
        self.code: Any = _CODES[kind][self.size.bit_length() - 1]  # of the struct module
        floats = {"f32": "float", "f64": "double"}
        self.ctype = floats.get(self.name, f"{'u' * (kind == 'u')}int{bits}_t")
        self._on_ints: dict[str, Any] = {}

    def function(self, operation: str) -> Any:
        return getattr(lib, f"pyfence_atomic_{self.name}_{operation}")

    def on_ints(self) -> dict[str, Any]:
        """The functions that write, by operation, if cffi checks their operands' range itself."""
        if self.kind != "f" and not self._on_ints:
            names = "store", "exchange", "fetch_min", "fetch_max", *WRAPPING
            swap = getattr(lib, f"_pyfence_swap_{self.name}")
            self._on_ints = {"swap": swap} | {name: self.function(name) for name in names}
        return self._on_ints

    def operand(self, value: Any, operation: str = "store") -> int | float:
        """`value` as the word's type. An addend or a mask may have either sign, and wraps."""
        if self.kind == "f":
            if operation in _BITWISE:
                raise TypeError(f"{operation} needs an integer type, not {self.name}")
            return self._float(value)
        number = whole_number(value, f"a value for {self.name}")
        span = 1 << self.bits
        low = -span // 2 if self.kind == "i" else 0
        least, beyond = (-span, span) if operation in WRAPPING else (low, low + span)
        if not least <= number < beyond:
            shown = number if number.bit_length() < 256 else "the value"
            raise OverflowError(
                f"{shown} is out of range: {operation} on {self.name} takes {least} to {beyond - 1}"
            )
        return (number - low) % span + low

    def _float(self, value: Any) -> float:
        refuse_order(value, f"a value for {self.name}")
        if not hasattr(type(value), "__float__") and not hasattr(type(value), "__index__"):
            raise TypeError(f"a value for {self.name} must be a number, not {type(value).__name__}")
        number = float(value)
        if _FLOAT_OVERFLOW[self.bits] <= abs(number) < float("inf"):
            raise OverflowError(f"{number} is out of range for f32; use a 64-bit float")
        return number

    def waitable(self) -> Scalar:
        """The unsigned type with the same bits, if the system can sleep on this size."""
        if self.bits < 32:
            raise TypeError(f"wait and notify need a 32-bit or 64-bit word, not {self.name}")
        return SCALARS[f"u{self.bits}"]

    def reinterpret(self, value: int | float, other: Scalar) -> Any:
        """The value of type `other` that has the same bits."""
        cell = ffi.new(f"{self.ctype} *", value)
        return ffi.cast(f"{other.ctype} *", cell)[0]


# The direct module knows a type by its place here.
SCALARS = {
    f"{kind}{bits}": Scalar(kind, bits)
    for kind, widths in (("u", (8, 16, 32, 64)), ("i", (8, 16, 32, 64)), ("f", (32, 64)))
    for bits in widths
}


def scalar_of(format: str) -> Scalar:
    """The type of a buffer's items, from its format in the struct module's notation."""
    import struct

    native = "@=" + ("<" if sys.byteorder == "little" else ">!")
    code = format.lstrip(native)
    for kind, codes in (("u", "BHILQN"), ("i", "bhilqn"), ("f", "fd")):
        if len(code) == 1 and code in codes:
            return SCALARS[f"{kind}{8 * struct.calcsize(format)}"]
    raise TypeError(
        f"the buffer's format is {format!r}; atomics need integers, float32 or float64 in this "
        "machine's byte order, so make the array with such a dtype, or view() it as one"
    )
