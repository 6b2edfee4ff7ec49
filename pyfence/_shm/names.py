"""Names as C takes them, and the folder that holds their files."""

import os
import re
from typing import Any

from .._core.backend import ffi, lib
from .errors import check

_LONGEST: int = lib._PYFENCE_LONGEST_NAME
_RESERVED = "anonymous:"
_DIGEST = re.compile(r"[0-9a-f]{32}")


def encode(name: object) -> dict[str, Any]:
    """A pyfence_name."""
    if not isinstance(name, str):
        raise TypeError(f"name must be a str, not {type(name).__name__}")
    text = name.encode("utf-8", "surrogatepass")
    if not 0 < len(text) <= _LONGEST:
        raise ValueError(
            f"the name has {len(text)} bytes in UTF-8; it must have from 1 to {_LONGEST}"
        )
    return {"text": ffi.new("char[]", text), "length": len(text)}


def encode_new(name: str | None) -> dict[str, Any]:
    """Likewise, for an object that is to be created."""
    if name is None:
        return {"text": ffi.NULL, "length": 0}
    encoded = encode(name)
    if name.startswith(_RESERVED):
        raise ValueError(f"names that start with {_RESERVED!r} are reserved; use another")
    return encoded


def decode(name: Any) -> str:
    text: bytes = ffi.unpack(name.text, name.length)
    try:
        return text.decode("utf-8", "surrogatepass")
    except UnicodeError:  # a C program's
        return text.decode("utf-8", "backslashreplace")


def paths() -> list[str]:
    """The files of this user's named objects."""
    found = ffi.new("char[]", lib._PYFENCE_LONGEST_PATH)
    if (status := lib._pyfence_names_folder(found)) == lib.PYFENCE_NOT_FOUND:
        return []
    check(status, "Segment")
    folder = os.fsdecode(ffi.string(found))
    return [os.path.join(folder, name) for name in os.listdir(folder) if _DIGEST.fullmatch(name)]
