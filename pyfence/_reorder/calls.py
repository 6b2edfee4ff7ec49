"""What a call of native code does to memory.

A call that is not listed here may do anything: it orders all memory, and meets it as it really is.
So a list that is too short hides a fault, but raises no false alarm.
"""

from __future__ import annotations

from types import BuiltinFunctionType, FunctionType, ModuleType

from .._reordering import is_builtin

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

# As in pyfence/_c/reorder/events.h.
PLAIN, ACQUIRES, RELEASES, FULL = 0, 1, 2, 7
FENCE, DEFERS, WAITS, OWN, OPAQUE = range(8, 13)

# Modules that only compute, but for the names in _EXCEPTIONS.
_COMPUTING = """builtins _abc array binascii _bisect _blake2 cmath _codecs collections _collections
    _contextvars _ctypes datetime _datetime decimal _functools _hashlib _heapq itertools _json math
    _md5 mmap numpy _operator operator _random re _sha1 _sha2 _sha256 _sha512 _sre _stat _string
    _struct time types _typing typing unicodedata weakref _weakref zlib""".split()
_EXCEPTIONS = """print input open breakpoint tofile fromfile dump _load_from_filelike flush close
    madvise resize __exit__ dlopen call_function call_cdeclfunction CFuncPtr run call
    methodcaller""".split()
_DEFERRING = ["map", "filter", "iter", "starmap", "reduce"]  # these call their first argument

_KINDS = {
    **dict.fromkeys(
        """posix.sched_yield posix.getpid posix.getppid posix.fspath posix.urandom sys._getframe
        sys.exc_info sys.intern _thread.get_ident _pickle.dumps _pickle.loads marshal.dumps
        marshal.loads functools._lru_cache_wrapper""".split(),
        PLAIN,
    ),
    # These can block for long, and take no buffer, so other threads are followed meanwhile.
    **dict.fromkeys(
        """_thread _queue _multiprocessing select posix.read posix.waitpid posix.waitid
        _socket.recv _socket._accept _signal.pause""".split(),
        WAITS,
    ),
    "pyfence": OWN,
    "_cffi_backend": OWN,
}

_FENCES = {"mb": FULL, "wmb": RELEASES, "rmb": ACQUIRES}
_FENCES |= {f"{to}_{name}": kind for to in ("dma", "io") for name, kind in _FENCES.items()}
_FENCES |= {"release_fence": RELEASES, "acquire_fence": ACQUIRES, "seq_cst_fence": FULL}
_FENCES |= {"fence": FENCE, "cpu_relax": PLAIN, "call_load": PLAIN, "call_write": PLAIN}


def _module(cls: type) -> object:
    """A native class that names no module claims to be a built-in."""
    module = getattr(cls, "__module__", None)
    return None if module == "builtins" and not is_builtin(cls) else module


def _kind(module: object, name: str) -> int:
    package = str(module).partition(".")[0]
    if package == "pyfence" and name.removeprefix("pyfence_") in _FENCES:
        return _FENCES[name.removeprefix("pyfence_")]
    if package in _COMPUTING:
        return OPAQUE if name in _EXCEPTIONS else DEFERS if name in _DEFERRING else PLAIN
    return _KINDS.get(f"{package}.{name}", _KINDS.get(package, OPAQUE))


def _kind_of_class(cls: type, *methods: str) -> int:
    """The worst of the native classes from which `cls` has these methods."""
    return max(
        (
            _kind(_module(base), base.__name__)
            for base in cls.__mro__
            for name in methods
            if not issubclass(type(vars(base).get(name, _kind)), FunctionType | staticmethod)
        ),
        default=PLAIN,
    )


def kind_of(it: Any) -> int:
    """One of the numbers above. It runs none of the program's code, as an attribute might."""
    cls = type(it)
    if issubclass(cls, type):
        return _kind_of_class(it, "__new__", "__init__")
    if _module(cls) == "builtins" and "__objclass__" in vars(cls):
        if cls.__name__ == "method-wrapper":  # one answer must serve them all
            return OPAQUE
        return _kind(_module(it.__objclass__), it.__name__)
    if not issubclass(cls, BuiltinFunctionType):
        return _kind_of_class(cls, "__call__")
    if it.__module__ is not None or type(it.__self__) is ModuleType:
        return _kind(it.__module__ or it.__self__.__name__, it.__name__)
    owner = it.__self__
    bases = (*(owner.__mro__ if issubclass(type(owner), type) else ()), *type(owner).__mro__)
    return max(
        (
            _kind(_module(base), it.__name__)
            for base in bases
            if not isinstance(vars(base).get(it.__name__, _kind), FunctionType)
        ),
        default=OPAQUE,
    )
