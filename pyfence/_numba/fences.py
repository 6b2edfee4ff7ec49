"""The fences, as the inline assembly of fences.h."""

from typing import Any

from llvmlite import binding, ir
from numba import types
from numba.extending import intrinsic, overload

from .._atomics import fences
from .._core.order import ACQ_REL, ACQUIRE, RELEASE, SEQ_CST, Order
from .._info import info
from .orders import by_order, check_order

binding.initialize_native_asmparser()  # without it, inline assembly aborts the process

INSTRUCTIONS = {} if info()["fallback"] else info()["fences"]

_ROWS = {
    ACQUIRE: ["acquire"],
    RELEASE: ["release"],
    ACQ_REL: ["release", "acquire"],
    SEQ_CST: ["seq_cst"],
}


def _emit(builder: Any, row: str) -> None:
    # On x86 the row of seq_cst names an operand, in a syntax of GCC's.
    if row == "seq_cst" or row not in INSTRUCTIONS:
        builder.fence("seq_cst")
    else:
        assembly = INSTRUCTIONS[row].replace("compiler barrier", "")
        builder.asm(ir.FunctionType(ir.VoidType(), []), assembly, "~{memory}", [], side_effect=True)


def _teach(name: str) -> None:
    def instruction(_: Any) -> Any:
        return types.none(), lambda context, builder, *_: _emit(builder, name)

    inline = intrinsic(instruction)
    overload(getattr(fences, name))(lambda: lambda: inline())


for _name in "mb wmb rmb dma_mb dma_wmb dma_rmb io_mb io_wmb io_rmb cpu_relax".split():
    _teach(_name)


@intrinsic
def _fence(_: Any, order: Any) -> Any:
    def generate(context: Any, builder: Any, _: Any, arguments: Any) -> None:
        def emit(order: Order) -> None:
            for row in _ROWS[order]:
                _emit(builder, row)

        by_order(context, builder, arguments[0], "fence", emit)

    check_order(order, "fence")
    return types.none(order), generate


overload(fences.fence)(lambda order: lambda order: _fence(order))
