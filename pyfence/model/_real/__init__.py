"""Models of what real programs are made of, which a scenario gets in place of the real things.

Each module enters its own in the tables of `_aliases`.
"""

from .. import _aliases
from . import (  # noqa: F401
    _atomics,
    _buffers,
    _channels,
    _ctypes,
    _latest,
    _locks,
    _mapped,
    _multiprocessing,
    _queues,
    _shared_array,
    _struct,
    _sync,
)
from ._world import modelled

_aliases.OPTIONAL["numpy"] = f"{__name__}._numpy"

__all__ = ["modelled"]
