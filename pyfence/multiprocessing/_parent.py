"""How a pool's worker learns that it has been orphaned."""

import os
from multiprocessing import get_start_method, parent_process

from .._core.backend import now

RECHECK = 1.0  # seconds


class Parent:
    """The process that started this one."""

    def __init__(self) -> None:
        self._due = 0
        # Forked siblings inherit the descriptor by which is_alive() knows.
        self._forked = get_start_method(allow_none=True) == "fork"

    def gone(self) -> bool:
        """Cheap enough for every task: it looks about once in RECHECK."""
        if now() < self._due or (parent := parent_process()) is None:
            return False
        if os.getppid() != parent.pid if self._forked else not parent.is_alive():
            return True
        self._due = now() + int(RECHECK * 0.9e9)
        return False
