"""Pickles of the file behind a segment or a channel name this module."""

import os
from typing import NamedTuple

from ._shm import file
from ._shm.descriptors import Descriptor
from ._shm.file import find_again as _find_again

__all__ = ["File", "Header", "_find_again"]


class Header(NamedTuple):
    name: str
    kind: str
    size: int


def File(
    header: Header, memory: Descriptor, path: str | None, hold: Descriptor | None
) -> file.File:
    """How pyfence 0.1.0 passes a file with its descriptors."""
    return file.imported(memory, hold, None if path is None else os.fsencode(path))
