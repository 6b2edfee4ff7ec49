"""Models of what real programs are made of, which a scenario gets in place of the real things."""

import contextlib
from collections.abc import Callable, Iterator
from typing import Any

from .. import _aliases

_aliases.MODELS["builtins"] = {}


@contextlib.contextmanager
def modelled(scenario: Callable[[], Any]) -> Iterator[Callable[[], Any]]:
    """For the length of a check. Yields what to call in place of `scenario`."""
    with _aliases.replaced(scenario):
        yield scenario
