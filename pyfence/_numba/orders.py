"""Memory orders in compiled code. They are integers, and LLVM folds a constant one away."""

from collections.abc import Callable
from typing import Any

from numba import types
from numba.core.errors import TypingError
from numba.core.imputils import lower_constant
from numba.extending import models, register_model, typeof_impl

from .._core.order import Order, allowed_orders

LLVM_NAMES = dict(
    zip(Order, ("monotonic", "acquire", "release", "acq_rel", "seq_cst"), strict=True)
)


class OrderType(types.Integer):
    """An int64 to other functions, such as those of `pyfence.lib`."""

    def __init__(self) -> None:
        super().__init__("pyfence.Order", bitwidth=64, signed=True)

    def __str__(self) -> str:
        """numba makes a dtype of this."""
        return "int64"

    def can_convert_to(self, context: Any, other: Any) -> Any:
        return context.can_convert(types.int64, other)

    def unify(self, context: Any, other: Any) -> Any:
        return context.unify_pairs(types.int64, other)


ORDER = OrderType()
register_model(OrderType)(models.IntegerModel)
typeof_impl.register(Order)(lambda value, context: ORDER)
lower_constant(OrderType)(lambda context, builder, _, v: context.get_constant(types.int64, int(v)))


def check_order(given: Any, operation: str) -> None:
    if given != ORDER:
        raise TypingError(f"{operation} takes an order such as pyfence.SEQ_CST, not {given}")


def by_order(
    context: Any, builder: Any, order: Any, operation: str, emit: Callable[[Order], None]
) -> None:
    """Emits a branch for each order that makes sense for the operation."""
    allowed = allowed_orders(operation)
    wrong, done = builder.append_basic_block("wrong_order"), builder.append_basic_block("ordered")
    switch = builder.switch(order, wrong)
    for each in allowed:
        switch.add_case(order.type(int(each)), block := builder.append_basic_block(each.name))
        builder.position_at_end(block)
        emit(each)
        builder.branch(done)
    builder.position_at_end(wrong)
    text = f"{operation} cannot take this order; use one of {allowed}"
    context.call_conv.return_user_exc(builder, ValueError, (text,))
    builder.position_at_end(done)
