"""A broadcast has one lane with a cursor for each reader. Its roles say who has gone."""

from __future__ import annotations

from ..._core.backend import lib
from ..._shm.descriptors import Descriptor
from . import lane as fields
from . import locks
from .client import Failure
from .lane import Lane
from .roles import CLOSED, DIED, KEPT, RoleClient, peer_gone
from .shared import Shared

# A forked child's copies of the ends that it was not given.
strangers: set[BroadcastClient] = set()


class BroadcastClient(RoleClient):
    def __init__(self, shared: Shared, role: int, keep: Descriptor | None = None) -> None:
        super().__init__(shared, role, keep)
        self.incoming, self.reader = Lane(shared, 0), max(role - 1, 0)

    def role_word(self, role: int) -> int:
        lane = self.incoming
        return lane.reader(role - 1) + fields.READER_ROLE if role else lane.at + fields.ROLE

    def outgoing(self) -> Lane:
        return self.incoming

    def may_take(self, state: int) -> bool:
        return state not in (CLOSED, DIED)

    def successor(self, kept: bool) -> int:
        """The role goes back to its other holders."""
        if not self.taken:
            return CLOSED
        if self.taken_from != self.seat and locks.is_seated(self.shared, self.taken_from):
            return self.taken_from
        return KEPT if kept else CLOSED

    def prepare(self) -> None:
        if not self.taken:
            super().prepare()
            self.disown_strangers()

    def disown_strangers(self) -> None:
        """A forked reader must not keep the writer or the other readers alive."""
        strangers.discard(self)
        for other in strangers.copy():
            if other.shared.file.description.identity == self.shared.file.description.identity:
                strangers.discard(other)
                other.leave()

    def descriptors_closed(self) -> None:
        strangers.discard(self)

    def check_peers(self) -> None:
        lane = self.incoming
        self.look_after(lane)
        self.drop_if_dead(lane.at + fields.HOLD)
        if (writer := self.status_of(0)) in (CLOSED, DIED):
            raise peer_gone(writer) if self.role else Failure(lib._PYFENCE_DROPPED)
        if self.role:
            return
        gone = []
        for index in range(self.shared.readers):
            self.drop_if_dead(lane.reader(index) + fields.READER_HOLD)
            if (state := self.status_of(index + 1)) in (CLOSED, DIED):
                self.shared.store(lane.reader(index) + fields.CURSOR, fields.DROPPED)
                gone.append(state)
        if len(gone) == self.shared.readers:
            raise peer_gone(max(gone))

    def dropped(self) -> tuple[int, ...]:
        return tuple(i for i in range(self.shared.readers) if self.status_of(i + 1) == DIED)
