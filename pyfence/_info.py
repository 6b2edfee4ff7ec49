"""What this installation was built for, and where its headers are."""

from __future__ import annotations

import os

from ._core.backend import NAME, ffi, lib

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import TypedDict

    class Info(TypedDict):
        version: str
        architecture: str
        compiler: str
        backend: str
        fallback: bool
        fences: dict[str, str]
else:
    Info = dict


def _text(pointer: object) -> str:
    return str(ffi.string(pointer).decode())


def _instruction(assembly: str) -> str:
    """GNU inline assembly as a person would write it."""
    import re

    first_dialect = re.sub(r"\{(.*)\|.*\}", r"\1", assembly).replace("%%", "%")
    return first_dialect.replace(".4byte 0x0100000F", "pause") or "compiler barrier"


def info() -> Info:
    """The architecture, compiler and backend, and the instruction behind each fence.

    "fallback" is true on an architecture that pyfence does not know, where each fence is the
    compiler's sequentially consistent one and promises nothing about devices.
    """
    import itertools

    from . import __version__

    names = itertools.takewhile(bool, map(lib.pyfence_info_fence, itertools.count()))
    architecture = _text(lib.pyfence_info_architecture())
    return {
        "version": __version__,
        "architecture": architecture,
        "compiler": _text(lib.pyfence_info_compiler()),
        "backend": NAME,
        "fallback": architecture == "unknown",
        "fences": {
            _text(name): _instruction(_text(lib.pyfence_info_assembly(index)))
            for index, name in enumerate(names)
        },
    }


def get_include() -> str:
    """The directory to give a compiler with -I, so that <pyfence/fences.h> is found."""
    return os.path.join(os.path.dirname(os.path.abspath(__file__)), "include")
