"""The one change that is ever made to the standard library, and only on request."""

import multiprocessing
from collections.abc import Callable
from multiprocessing.context import BaseContext, DefaultContext

PREFIX = "pyfence-"

_by_name: dict[str, BaseContext] = multiprocessing.context._concrete_contexts  # type: ignore[attr-defined]
_default: DefaultContext = multiprocessing.context._default_context


def get_all_start_methods() -> list[str]:
    """The supported start methods, the default first."""
    # Before Python 3.14 the standard list is a constant.
    listed = _default.get_all_start_methods()
    return listed + [name for name in _by_name if name.startswith(PREFIX) and name not in listed]


def add_start_methods(get_context: Callable[[str], BaseContext]) -> None:
    for method in {"fork", "spawn", "forkserver"} & {*_default.get_all_start_methods()}:
        _by_name[PREFIX + method] = get_context(method)
    multiprocessing.get_all_start_methods = get_all_start_methods
