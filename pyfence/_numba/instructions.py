"""The operations of AtomicArray, as LLVM's atomic instructions."""

from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.core.errors import TypingError
from numba.extending import intrinsic

from .._core.order import ACQ_REL, ACQUIRE, RELAXED, RELEASE, Order
from .orders import LLVM_NAMES, ORDER, by_order, check_order

_BITWISE = ("fetch_and", "fetch_or", "fetch_xor")
_ON_FAILURE = {RELEASE: RELAXED, ACQ_REL: ACQUIRE}


def _check(items: Any, index: Any, operation: str, operands: Any) -> None:
    places = list(index) if isinstance(index, types.BaseTuple) else [index]
    if not all(isinstance(each, types.Integer) and each != ORDER for each in places):
        raise TypingError(f"index must be an integer or a tuple of them, not {index.name}")
    if isinstance(index, types.BaseTuple) and len(places) != items.ndim:
        raise TypingError(
            f"the index has {len(places)} entries; pass {items.ndim}, or a flat index"
        )
    if operands and not items.mutable:
        raise TypingError(f"the buffer is read-only, so {operation} cannot write; only load works")
    floats = isinstance(items.dtype, types.Float)
    if floats and operation in _BITWISE:
        raise TypingError(f"{operation} needs an integer type, not {items.dtype}")
    numbers = (types.Integer, types.Boolean, *[types.Float] * floats)
    for each in operands:
        if each == ORDER or not isinstance(each, numbers):
            raise TypingError(f"a value for {items.dtype} cannot be {each.name}")


def _address(context: Any, builder: Any, items: Any, array: Any, kind: Any, index: Any) -> Any:
    """Of the item, as an integer of its width. An index out of range raises."""
    array = context.make_array(items)(context, builder, array)
    axes = [(kind, index, array.nitems)]
    if isinstance(kind, types.BaseTuple):
        parts = (cgutils.unpack_tuple(builder, each) for each in (index, array.shape))
        axes = list(zip(kind, *parts, strict=True))
    flat = context.get_constant(types.intp, 0)
    for kind, index, extent in axes:
        at = context.cast(builder, index, kind, types.intp if kind.signed else types.uintp)
        if kind.signed:
            at = builder.select(cgutils.is_neg_int(builder, at), builder.add(at, extent), at)
        with cgutils.if_unlikely(builder, builder.icmp_unsigned(">=", at, extent)):
            context.call_conv.return_user_exc(builder, IndexError, ("index is out of range",))
        flat = builder.add(builder.mul(flat, extent), at)
    word = ir.IntType(items.dtype.bitwidth)
    return builder.bitcast(builder.gep(array.data, [flat]), word.as_pointer())


def _swap(builder: Any, address: Any, expected: Any, desired: Any, order: Order) -> Any:
    failure = LLVM_NAMES[_ON_FAILURE.get(order, order)]
    pair = builder.cmpxchg(address, expected, desired, LLVM_NAMES[order], failure)
    return builder.extract_value(pair, 0)


def _update_float(
    builder: Any, address: Any, operation: str, value: Any, order: Order, size: int
) -> Any:
    """The loop of atomics.h."""
    first, before = builder.load_atomic(address, "monotonic", size), builder.block
    again, done = builder.append_basic_block("again"), builder.append_basic_block("updated")
    builder.branch(again)
    builder.position_at_end(again)
    bits = builder.phi(first.type)
    old = builder.bitcast(bits, value.type)
    if operation in ("fetch_add", "fetch_sub"):
        new = (builder.fadd if operation == "fetch_add" else builder.fsub)(old, value)
    else:
        wins = builder.fcmp_ordered("<" if operation == "fetch_min" else ">", value, old)
        new = builder.select(builder.or_(wins, builder.fcmp_unordered("uno", old, old)), value, old)
    seen = _swap(builder, address, bits, builder.bitcast(new, bits.type), order)
    bits.add_incoming(first, before)
    bits.add_incoming(seen, again)
    builder.cbranch(builder.icmp_unsigned("==", seen, bits), done, again)
    builder.position_at_end(done)
    return bits


def _perform(
    builder: Any, address: Any, dtype: Any, operation: str, values: Any, order: Order
) -> Any:
    """Returns the bits that were there, if it reads them."""
    name, size = LLVM_NAMES[order], dtype.bitwidth // 8
    bits = [builder.bitcast(each, ir.IntType(dtype.bitwidth)) for each in values]
    if operation == "load":
        return builder.load_atomic(address, name, size)
    if operation == "store":
        builder.store_atomic(bits[0], address, name, size)
        return bits[0]
    if operation == "compare_exchange":
        return _swap(builder, address, bits[0], bits[1], order)
    if operation == "exchange":
        return builder.atomic_rmw("xchg", address, bits[0], name)
    if isinstance(dtype, types.Float):
        return _update_float(builder, address, operation, values[0], order, size)
    verb = operation.removeprefix("fetch_")
    unsigned = verb in ("min", "max") and not dtype.signed
    return builder.atomic_rmw("u" * unsigned + verb, address, bits[0], name)


def instruction(operation: str) -> Any:
    """A function of an array, an index, a tuple of operands and an order."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        (items, index, operands, _), dtype = signature.args, signature.args[0].dtype
        address = _address(context, builder, items, arguments[0], index, arguments[1])
        given = zip(cgutils.unpack_tuple(builder, arguments[2]), operands, strict=True)
        values = [context.cast(builder, value, kind, dtype) for value, kind in given]
        place = cgutils.alloca_once(builder, ir.IntType(dtype.bitwidth))

        def emit(order: Order) -> None:
            builder.store(_perform(builder, address, dtype, operation, values, order), place)

        by_order(context, builder, arguments[3], operation, emit)
        if operation == "store":
            return context.get_dummy_value()
        bits = builder.load(place)
        old = builder.bitcast(bits, context.get_value_type(dtype))
        if operation != "compare_exchange":
            return old
        swapped = builder.icmp_unsigned("==", bits, builder.bitcast(values[0], bits.type))
        return context.make_tuple(builder, signature.return_type, [swapped, old])

    def typed(_: Any, items: Any, index: Any, operands: Any, order: Any) -> Any:
        _check(items, index, operation, operands)
        check_order(order, operation)
        pair = types.Tuple([types.boolean, items.dtype])
        result = {"store": types.none, "compare_exchange": pair}.get(operation, items.dtype)
        return result(items, index, operands, order), generate

    return intrinsic(typed)
