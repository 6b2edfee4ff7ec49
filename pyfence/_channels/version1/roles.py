"""An end of a pipe or a broadcast has a role, which its copies in other processes share."""

from __future__ import annotations

import errno
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

from ..._core.backend import lib
from ..._shm.descriptors import Descriptor
from . import locks
from .client import Client, Failure
from .lane import DROPPED, Lane, Record
from .shared import Shared
from .writing import Writer

VACANT, KEPT, CLOSED, DIED = range(4)  # any larger value is the seat that last took the role


def peer_gone(state: int) -> Failure:
    return Failure(lib.PYFENCE_SHUTDOWN if state == CLOSED else lib.PYFENCE_PEER_DIED)


class RoleClient(Client):
    """Until it is used, a handle only keeps its role, by a lock that forked children inherit."""

    def __init__(self, shared: Shared, role: int, keep: Descriptor | None = None) -> None:
        if not 0 <= role <= shared.readers:
            raise shared.corrupt()
        super().__init__(shared)
        self.role, self.keep = role, keep
        self.taken = False
        self.taken_from = VACANT
        self.reserved: dict[int, list[int]] = {}  # by thread: the bytes reserved, and to be sent

    def role_word(self, role: int) -> int:
        raise NotImplementedError

    def may_take(self, state: int) -> bool:
        return True

    def successor(self, kept: bool) -> int:
        """The role's state once this handle has left."""
        return CLOSED

    def status_of(self, role: int) -> int:
        word = self.role_word(role)
        while (state := self.shared.load(word)) not in (VACANT, CLOSED, DIED):
            if state == KEPT and locks.is_locked(self.shared, locks.keeper(role), 2):
                break
            if locks.is_seated(self.shared, state):
                break
            self.shared.swap(word, state, DIED)
        return state

    def _new_keep(self) -> Descriptor:
        keep = locks.reopen(self.shared)
        locks.lock(keep, locks.keeper(self.role))
        return keep

    def claim(self) -> bool:
        """Keeps the role, if nobody has had it yet."""
        word = self.role_word(self.role)
        if self.shared.load(word) == VACANT:
            keep = self._new_keep()
            if self.shared.swap(word, VACANT, KEPT):
                self.keep = keep
                return True
            keep.close()
        return False

    def prepare(self) -> None:
        super().prepare()
        word = self.role_word(self.role)
        while not self.taken:
            self.taken_from = self.shared.load(word)
            if not self.may_take(self.taken_from):
                raise Failure(lib._PYFENCE_DROPPED)
            if self.shared.swap(word, self.taken_from, self.seat):
                self.taken = True
                if self.keep:
                    self.keep.close()
                    self.keep = None

    def pass_on(self) -> Descriptor:
        """What keeps the role on its way to another process."""
        if self.keep is None:
            self.keep = self._new_keep()
            if self.seat:
                self.shared.swap(self.role_word(self.role), self.seat, KEPT)
        return self.keep

    def leave(self) -> None:
        """A role is closed by the handle that has it, or by the last of those that keep it."""
        keep, self.keep = self.keep, None
        if not (keep or self.taken):
            return
        word, byte, leaving = self.role_word(self.role), locks.keeper(self.role), None
        with suppress(OSError):  # then the role may seem to have died
            locks.lock(leaving := locks.reopen(self.shared), byte + 1)
        if keep:
            keep.close()
        state, kept = self.shared.load(word), locks.is_locked(self.shared, byte)
        if (self.taken and state == self.seat) or (state == KEPT and not kept):
            self.shared.swap(word, state, self.successor(kept))
        if leaving:
            locks.unlock(leaving, byte + 1)
            leaving.close()

    def forget_seat(self) -> None:
        super().forget_seat()
        self.taken = False

    def head(self) -> tuple[Lane, Record]:
        if (head := self.incoming.head(self.reader)).cursor == DROPPED:
            raise Failure(lib._PYFENCE_DROPPED)
        return self.incoming, head

    def write(self, writer: Writer, pieces: Sequence[Any] | None, size: int) -> bool:
        try:
            slot = writer.place(size)
        except OSError as error:
            # Memory that earlier messages are about to give back is worth waiting for.
            if error.errno != errno.ENOSPC or (tail := writer.tail()).first == tail.write:
                raise
            writer.note_starvation(tail)
            return False
        if slot and pieces is not None:
            writer.fill(slot, pieces, size)
            writer.publish(slot)
            self.announce(writer.lane)
        return slot is not None
