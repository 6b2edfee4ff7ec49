"""A pipe's end has a socket: its hang-up is the end of the file, and a byte in it the doorbell."""

from __future__ import annotations

import os
import select
import socket
from contextlib import suppress

from ..._core.backend import lib
from ..._core.timeout import now
from ..._shm.descriptors import Descriptor
from . import lane as fields
from .lane import BELL, Lane
from .roles import RoleClient, peer_gone
from .shared import ONES, Shared
from .writing import Writer

_RINGING, _RUNG = ONES - 1, ONES  # otherwise the bell holds the cursor at which it was armed
_BELL_PATIENCE_NS = 100_000_000  # for a byte that a sender is about to write
_FETCH_PATIENCE_S = 3  # at least, for a creator that is running but holds the GIL


def fetch(path: bytes, seconds: float) -> Descriptor | None:
    """The socket that a named pipe's creator offers. Raises TimeoutError if that is silent."""
    folder, name = os.path.split(os.fsdecode(path) + ".socket")
    opened = Descriptor(os.open(folder, os.O_RDONLY))
    short = f"/proc/self/fd/{opened.fileno()}"  # a socket's path has about 100 bytes at most
    with socket.socket(socket.AF_UNIX) as unix:
        unix.settimeout(min(max(seconds, _FETCH_PATIENCE_S), 1e6))
        try:
            unix.connect(os.path.join(short if os.path.isdir(short) else folder, name))
            numbers = socket.recv_fds(unix, 1, 1)[1]
        except (FileNotFoundError, ConnectionError, BlockingIOError):
            return None
        finally:
            opened.close()
    for number in numbers:
        os.set_inheritable(number, False)
        return Descriptor(number)
    return None


class PipeClient(RoleClient):
    def __init__(
        self, shared: Shared, role: int, its_socket: Descriptor, keep: Descriptor | None = None
    ) -> None:
        super().__init__(shared, role, keep)
        self._outgoing, self.incoming = Lane(shared, role), Lane(shared, 1 - role)
        self.socket = its_socket
        os.set_blocking(its_socket.fileno(), False)

    def role_word(self, role: int) -> int:
        return Lane(self.shared, role).at + fields.ROLE

    def outgoing(self) -> Lane:
        return self._outgoing

    def writable(self) -> int:
        return self._outgoing.writable

    def check_peers(self) -> None:
        self.look_after(self._outgoing)
        self.drop_if_dead(self._outgoing.at + fields.HOLD)
        events = select.poll()
        events.register(self.socket, select.POLLIN)
        if any(seen & (select.POLLHUP | select.POLLERR) for _, seen in events.poll(0)):
            raise peer_gone(self.incoming.load(fields.ROLE))
        self.drop_if_dead(self._outgoing.reader(0) + fields.READER_HOLD)

    def descriptors_closed(self) -> None:
        self.socket.close()

    def _on_socket(self, verb: str, argument: bytes | int, flags: int = 0) -> bytes:
        """Sends or receives, and never waits."""
        wrapper = socket.SocketType(socket.AF_UNIX, socket.SOCK_STREAM, 0, self.socket.fileno())
        try:
            wrapper.setblocking(False)
            with suppress(BlockingIOError, ConnectionError):
                result: bytes = getattr(wrapper, verb)(argument, flags)
                return result
            return b""
        finally:
            wrapper.detach()

    def recover(self, writer: Writer) -> None:
        self.shared.swap(writer.lane.at + BELL, _RINGING, 0)
        super().recover(writer)

    def announce(self, lane: Lane) -> None:
        super().announce(lane)
        while (seen := lane.load(BELL)) < lane.load(fields.WRITE):
            if self.shared.swap(lane.at + BELL, seen, _RINGING):
                self._on_socket("sendall", b"\0", getattr(socket, "MSG_NOSIGNAL", 0))
                self.shared.swap(lane.at + BELL, _RINGING, _RUNG)
                return

    def use_doorbell(self) -> None:
        self.prepare()
        self.shared.store(self.incoming.reader(0) + fields.DOORBELL, 1)
        self.after_looking()

    def after_looking(self) -> None:
        """Arms the bell if the lane is empty, and takes the old bytes if it still is."""
        lane, reader = self.incoming, self.incoming.reader(0)
        if not self.shared.load(reader + fields.DOORBELL) or lane.head().data:
            return
        end = now() + _BELL_PATIENCE_NS
        try:
            while not self.take_over(reader + fields.SETTLING):
                if now() > end + _BELL_PATIENCE_NS:
                    return
                lib._pyfence_os_nap(50_000)
            while not (head := lane.head()).data:
                if (seen := lane.load(BELL)) == _RINGING and now() < end:
                    lib._pyfence_os_nap(50_000)
                    continue
                pending = len(self._on_socket("recv", 64, socket.MSG_PEEK))
                if self.shared.swap(lane.at + BELL, seen, head.cursor):
                    if pending and not lane.head().data:
                        self._on_socket("recv", pending)
                    return
        finally:
            self.shared.swap(reader + fields.SETTLING, self.seat, 0)
