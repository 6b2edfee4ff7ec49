"""The type of an AtomicArray in compiled code, where it is a numpy array under another name."""

from typing import Any

import numpy as np
from numba import from_dtype, types
from numba.core import cgutils, ir_utils
from numba.core.errors import TypingError
from numba.extending import (
    NativeValue,
    intrinsic,
    make_attribute_wrapper,
    models,
    overload,
    register_model,
    typeof_impl,
    unbox,
)

from .._atomics.array import AtomicArray
from .._core.views import owned_view


class AtomicArrayType(types.Type):
    def __init__(self, items: Any) -> None:
        self.items = items
        super().__init__(f"AtomicArray({items})")


@register_model(AtomicArrayType)
class _Model(models.StructModel):
    def __init__(self, manager: Any, kind: AtomicArrayType) -> None:
        super().__init__(manager, kind, [("items", kind.items)])


make_attribute_wrapper(AtomicArrayType, "items", "_items")


def _holding(context: Any, builder: Any, kind: AtomicArrayType, items: Any) -> Any:
    made = cgutils.create_struct_proxy(kind)(context, builder)
    made.items = items
    return made._getvalue()


@intrinsic
def _wrap(_: Any, items: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        context.nrt.incref(builder, items, arguments[0])
        return _holding(context, builder, signature.return_type, arguments[0])

    return AtomicArrayType(items.copy(layout="C"))(items), generate


@overload(AtomicArray)
def _make(buffer):
    kind = getattr(buffer, "dtype", None)
    if not isinstance(buffer, types.Array) or not isinstance(kind, types.Integer | types.Float):
        raise TypingError(f"AtomicArray needs an array of integers or floats, not {buffer}")

    def make(buffer):
        if buffer.size and not buffer.flags.c_contiguous:
            raise ValueError(
                "the buffer is not contiguous in C order; pass the array that it is a view of"
            )
        if buffer.size and buffer.ctypes.data % buffer.itemsize:
            raise ValueError("the buffer's items are not aligned to their size, which atomics need")
        return _wrap(buffer)

    return make


overload(len)(
    lambda self: (lambda self: self._items.size) if type(self) is AtomicArrayType else None
)

# Or parallel=True would drop a store to an array that is only read through its AtomicArray.
ir_utils.alias_func_extensions["AtomicArray", "pyfence"] = lambda result, given, *known: [
    ir_utils._add_alias(result, each.name, *known) for each in given
]


# One that Python passes in.


@typeof_impl.register(AtomicArray)
def _typeof(value: AtomicArray, _: Any) -> AtomicArrayType:
    dtype = from_dtype(np.dtype(value._scalar.code))
    return AtomicArrayType(types.Array(dtype, len(value._shape), "C", readonly=value._readonly))


def _items_of(value: AtomicArray) -> Any:
    """An array that holds the buffer by itself, since another thread may close `value`."""
    memory, scalar = value._leased().memory, value._scalar
    view = owned_view(memory.address, len(value) * scalar.size, *memory.holds())
    value._leased()  # or the holds may have come too late
    return np.ndarray(value._shape, scalar.code, view)


@unbox(AtomicArrayType)
def _unbox(kind: AtomicArrayType, value: Any, c: Any) -> Any:
    api, builder = c.pyapi, c.builder
    items = cgutils.alloca_once(builder, c.context.get_value_type(kind.items), zfill=True)
    failed = cgutils.alloca_once_value(builder, cgutils.true_bit)
    function = api.unserialize(api.serialize_object(_items_of))
    array = api.call_function_objargs(function, [value])
    api.decref(function)
    with builder.if_then(cgutils.is_not_null(builder, array)):
        native = c.unbox(kind.items, array)
        builder.store(native.value, items)
        builder.store(native.is_error, failed)
        api.decref(array)
    return NativeValue(
        _holding(c.context, builder, kind, builder.load(items)), builder.load(failed)
    )
