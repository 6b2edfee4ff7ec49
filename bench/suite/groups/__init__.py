"""The rows, in the order in which they run. Each module's rows() yields one or more groups."""

from importlib import import_module

from ..row import Row
from . import crowds

MODULES = [
    "calls",
    "fifo",
    "c_fifo",
    "barriers",
    "locks",
    "copies",
    "bulk",
    "channels",
    "arrays",
    "latest",
    "conditions",
    "wakeups",
    "pools",
    "checker",
    "reorder",
]


def all_rows(largest: int, most_peers: int) -> list[Row]:
    """`largest` is the size of the largest messages, and no crowd has more than `most_peers`."""
    rows = [row for name in MODULES for row in import_module(f"{__name__}.{name}").rows(largest)]
    return [*rows, *crowds.rows(most_peers)]
