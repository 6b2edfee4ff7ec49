"""Turns off loop fusion in a function that has an AtomicArray.

numba takes no call in a `prange` for a write. So it would move a read of the array from after the
loop to before it, or fuse the loop with one that reads. It has no hook by which to say otherwise.
"""

from typing import Any

from numba.core.cpu_options import ParallelOptions
from numba.parfors.parfor import ParforFusionPass

_run = ParforFusionPass.run


def _run_unless_atomic(self: Any) -> Any:
    if any("AtomicArray(" in kind.name for kind in self.typemap.values()):  # or a tuple of them
        self.options = ParallelOptions(self.options)  # other signatures share the original
        self.options.fusion = False
    return _run(self)


ParforFusionPass.run = _run_unless_atomic
