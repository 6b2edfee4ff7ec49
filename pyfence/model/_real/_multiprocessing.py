"""pyfence.multiprocessing. Its contexts only pass calls on, as the standard ones do."""

import multiprocessing
from functools import partial

import pyfence.multiprocessing as package
from pyfence._channels.opening import DEFAULT_CAPACITY

from .._aliases import MODELS
from . import _channels, _ctypes, _locks, _queues, _sync  # noqa: F401

_LOCKED = ("Array", "Value", "synchronized")


class _JoinableQueue(_queues._Joinable, _queues._PyfenceQueue):
    pass


class _SimpleQueue(_queues._PyfenceQueue):
    def _build(self) -> None:  # type: ignore[override]
        super()._build(capacity=DEFAULT_CAPACITY)

    def _check_open(self, error: type[Exception] = OSError) -> None:
        super()._check_open(error)


if package.Pipe is not multiprocessing.Pipe:  # type: ignore[comparison-overlap]
    _ours = MODELS["pyfence"]
    _SUBMODULES = {
        "connection": {"Pipe": _ours["Pipe"], "Connection": _ours["Connection"]}
        | {"wait": _channels._wait},
        "queues": {
            "Queue": _ours["Queue"],
            "JoinableQueue": _JoinableQueue,
            "SimpleQueue": _SimpleQueue,
        },
        "sharedctypes": {
            name: partial(model, ctx=package.get_context("spawn")) if name in _LOCKED else model
            for name, model in MODELS["multiprocessing.sharedctypes"].items()
        },
        "synchronize": {name: _ours[name] for name in MODELS["multiprocessing.synchronize"]},
    }
    for _name, _models in _SUBMODULES.items():
        MODELS[getattr(package, _name).__name__] = _models
    MODELS[package.__name__] = (
        _SUBMODULES["queues"] | _SUBMODULES["synchronize"] | {"Pipe": _ours["Pipe"]}
    )
