"""What a Pool gets for an array that cannot be opened.

A Pool takes an OSError from its queue for the end of that queue, says nothing, and waits for ever.
So there the error is put off until the array is used.
"""

import copy
import sys
from traceback import walk_stack
from typing import NoReturn

_QUEUES = ("pyfence.", "multiprocessing.connection", "multiprocessing.queues")


class LostSharedArray:
    """Any use of it raises the error."""

    def __init__(self, error: OSError) -> None:
        self._error = copy.copy(error)  # without the traceback, and all that it holds

    def __repr__(self) -> str:
        return f"<lost SharedArray: {self._error}>"

    def _raise(self, *_: object) -> NoReturn:
        raise copy.copy(self._error)

    __getattr__ = __getitem__ = __setitem__ = __len__ = __iter__ = __bool__ = __reduce_ex__ = _raise
    __eq__ = __ne__ = __lt__ = __le__ = __gt__ = __ge__ = _raise
    __add__ = __sub__ = __mul__ = __truediv__ = __matmul__ = _raise
    __radd__ = __rsub__ = __rmul__ = __rtruediv__ = _raise


def pool_is_receiving() -> bool:
    modules = (frame.f_globals.get("__name__", "") for frame, _ in walk_stack(sys._getframe()))
    return next((it for it in modules if not it.startswith(_QUEUES)), "") == "multiprocessing.pool"
