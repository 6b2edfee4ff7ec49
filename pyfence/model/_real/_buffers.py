"""`memoryview`, and the functions that read all of a buffer and keep nothing of it."""

import functools
import importlib
from collections.abc import Callable
from typing import Any

from .._aliases import MODELS
from .._view import Buffer, as_view

_READERS = {
    "pickle": "loads",
    "marshal": "loads",
    "zlib": "crc32 adler32 compress decompress",
    "binascii": "crc32 hexlify",
    "base64": "b64encode",
    "codecs": "decode",
    "hashlib": "md5 sha1 sha256 sha512 blake2b blake2s",
}


def _on_a_copy(function: Callable[..., Any], *arguments: Any, **keywords: Any) -> Any:
    copies = [bytes(each) if isinstance(each, Buffer) else each for each in arguments]
    return function(*copies, **keywords)


MODELS.setdefault("builtins", {})["memoryview"] = lambda object: as_view(object)
for _name, _functions in _READERS.items():
    _module = importlib.import_module(_name)
    MODELS[_name] = {
        each: functools.partial(_on_a_copy, getattr(_module, each)) for each in _functions.split()
    }
