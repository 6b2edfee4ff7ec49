"""A pytest plugin: the clocks of Windows before Python 3.13, which move 64 times a second."""

import time

STEP_NS = 15_625_000


def _coarsen(name):
    real = getattr(time, f"{name}_ns")
    setattr(time, f"{name}_ns", lambda: real() // STEP_NS * STEP_NS)
    setattr(time, name, lambda: real() // STEP_NS * STEP_NS / 1e9)


_coarsen("monotonic")
_coarsen("time")
