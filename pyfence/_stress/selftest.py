"""The C of src/selftest, as `ffi` and `lib`. No other part of pyfence loads it."""

from .._core import backend
from .._selftest import ffi, lib

__all__ = ["ffi", "lib"]

lib._pyfence_selftest_link(backend.lib._pyfence_selftest_imports())
