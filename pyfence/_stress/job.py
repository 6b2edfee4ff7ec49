"""What a workload is told, and how it answers."""

import dataclasses
from collections.abc import Callable


class Failure(Exception):
    """A workload found a fault. The first line says what; `label      detail` lines follow."""


@dataclasses.dataclass
class Job:
    seed: int
    seconds: float
    patience: float = 10.0  # this many seconds without progress are a hang
    kills: int | None = None
    sabotage: int = 0  # a kind of damage from src/selftest/rings.h, to prove the checker
    on_update: Callable[["Job"], None] | None = None

    count: int = 0
    nbytes: int = 0
    fraction: float | None = None
    memory: float | None = None  # the most that was seen in use, as a share of what is promised
    skipped: dict[str, str] = dataclasses.field(default_factory=dict)  # what, and why

    def update(self, count: int, nbytes: int = 0, fraction: float | None = None) -> None:
        """Reports the totals and, if the clock does not tell, how far the job has come."""
        self.count, self.nbytes, self.fraction = count, nbytes, fraction
        if self.on_update:
            self.on_update(self)
