"""What each process of a run does before its program starts."""

import os
import sys
from types import CodeType

from .. import _reordering
from .._atomics.array import AtomicArray
from .._atomics.atomic import Atomic
from .._atomics.words import HOT
from .._core.order import Order
from . import VARIABLE, events, mappings
from .calls import kind_of

_PYFENCE = os.path.dirname(os.path.dirname(__file__)) + os.sep


def _file_of(code: CodeType) -> int:
    """The number of the code's file, or 0 if the report should name its caller instead."""
    file = code.co_filename
    accessor = file.endswith(("<string>", "sharedctypes.py")) and code.co_name.endswith(
        ("value", "raw", "item__")
    )
    if accessor or file.startswith(_PYFENCE):
        return 0
    return _reordering.text_number(file.encode(errors="backslashreplace").replace(b"\0", b""))


def attach() -> None:
    board = os.environ.get(VARIABLE, "")
    if not os.access(board, os.W_OK):  # the run is over, or this process has changed its user
        return
    modules = next((path for path in sys.path if path.endswith("lib-dynload")), "lib-dynload")
    _reordering.join(
        os.fsencode(board),
        os.fsencode(modules),
        kind_of,
        _file_of,
        events.stop,
        mappings.check_threads,
        Order,
    )
    for cls in (*Atomic.__subclasses__(), AtomicArray):
        for name in HOT.split():
            setattr(cls, name, _reordering.atomic(getattr(cls, name), name != "load"))
    events.set_up()
    mappings.set_up()
