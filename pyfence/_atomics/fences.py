"""The fences. The names are Open MPI's; src/fences.h has the instructions."""

from __future__ import annotations

from .._core import hook
from .._core.backend import fast, lib
from .._core.order import ACQUIRE, RELAXED, RELEASE, SEQ_CST, Order, checked_order

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable


def _fence(name: str, doc: str) -> Callable[[], None]:
    instruction = getattr(lib, f"pyfence_{name}")

    def function() -> None:
        if hook.checker is not None:
            hook.checker.fence(name)
        instruction()

    function.__name__ = function.__qualname__ = name
    function.__doc__ = doc
    function.__module__ = "pyfence"
    return fast("fence", function)


mb = _fence(
    "mb",
    "Order earlier loads and stores before later ones, between CPUs.\n\n"
    "This is Linux's smp_mb(). Linux's mb() is io_mb() here.",
)
wmb = _fence(
    "wmb",
    "Order earlier stores before later stores, between CPUs. Pairs with rmb().\n\n"
    "It does not order loads: to hand a slot back after reading it, use fence(RELEASE).\n"
    "This is Linux's smp_wmb(). Linux's wmb() is io_wmb() here.",
)
rmb = _fence(
    "rmb",
    "Order earlier loads before later loads, between CPUs. Pairs with wmb().\n\n"
    "This is Linux's smp_rmb(). Linux's rmb() is io_rmb() here.",
)
dma_mb = _fence("dma_mb", "Like mb(), for coherent memory shared with a GPU or a NIC.")
dma_wmb = _fence("dma_wmb", "Like wmb(), for coherent memory shared with a GPU or a NIC.")
dma_rmb = _fence("dma_rmb", "Like rmb(), for coherent memory shared with a GPU or a NIC.")
io_mb = _fence(
    "io_mb", "Like mb(), for device registers and write-combining memory. This is Linux's mb()."
)
io_wmb = _fence(
    "io_wmb", "Like wmb(), for device registers and write-combining memory. This is Linux's wmb()."
)
io_rmb = _fence(
    "io_rmb", "Like rmb(), for device registers and write-combining memory. This is Linux's rmb()."
)
cpu_relax = _fence("cpu_relax", "Tell the CPU that this is a polling loop. It orders nothing.")


def fence(order: Order) -> None:
    """A fence of C11: ACQUIRE, RELEASE, ACQ_REL or SEQ_CST.

    RELEASE orders earlier loads and stores before later stores, and pairs with ACQUIRE, which
    orders earlier loads before later loads and stores. SEQ_CST orders everything.
    """
    if type(order) is not Order or order is RELAXED:
        checked_order(order, "fence")
    if hook.checker is not None:
        hook.checker.fence(order.name.lower())
    if order is SEQ_CST:
        lib.pyfence_seq_cst_fence()
        return
    if order is not ACQUIRE:
        lib.pyfence_release_fence()
    if order is not RELEASE:
        lib.pyfence_acquire_fence()


fence = fast("fence", fence)
