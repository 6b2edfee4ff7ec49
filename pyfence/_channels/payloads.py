"""Where a pickle's large arrays lie, so that a receiver can use them in place.

The message stays a plain pickle. It only gains links: bytes that are pushed and popped again. One
stands after the protocol, and one after each linked payload but the last. Its padding aligns the
next payload, and it says how far on that starts. docs/arrays.md has the format.
"""

from __future__ import annotations

from collections.abc import Container, Sequence
from mmap import ACCESS_COPY, mmap
from pickle import NEXT_BUFFER, POP, SHORT_BINBYTES, PickleBuffer
from struct import Struct
from typing import Any

from .messages import Strided

_ALIGNMENT = 64
_LINKED_FROM = 65536  # the pickle module hands over a buffer of this size by itself
_MARK = b"pf"
_LINK = Struct("<cB2s?Q")  # opcode, length, mark, whether it must be writable, distance
_SIZE = Struct("<xQ")  # the BYTEARRAY8 before a payload


class _StandIn(mmap):
    """Untouched memory, which the pickle module hands over in place of `items`."""

    items: Strided


def buffer_for(items: Strided) -> PickleBuffer:
    """The pickle module takes only flat buffers, and packing a large one would be a second copy."""
    if len(items) < _LINKED_FROM:
        return PickleBuffer(items.packed())
    stand_in = _StandIn(-1, len(items), access=ACCESS_COPY)
    stand_in.items = items
    return PickleBuffer(stand_in)


def linked(pieces: Sequence[Any], written_to: Container[PickleBuffer]) -> list[Any]:
    """What the pickle module wrote, as flat buffers and with links."""
    flat: list[Any] = [pieces[0][:2], b"", pieces[0][2:]]
    link, at, distance = 1, 2, len(flat[2])
    for piece in pieces[1:]:
        data: Any = piece if type(piece) is bytes else PickleBuffer(piece).raw()
        if type(piece) is not PickleBuffer or data.readonly:
            flat.append(data)
            distance += len(data)
            continue
        flat.append(data.obj.items if type(data.obj) is _StandIn else data)
        padding = -(at + _LINK.size + len(POP) + distance) % _ALIGNMENT
        length = _LINK.size - 2 + padding
        head = _LINK.pack(SHORT_BINBYTES, length, _MARK, piece in written_to, distance)
        flat[link] = head + bytes(padding) + POP
        link, at, distance = len(flat), at + len(flat[link]) + distance + len(data), 0
        flat.append(b"")
    return [piece for piece in flat if len(piece)]


def has_links(message: memoryview, at: int = 2) -> bool:
    return (
        len(message) - at > _LINKED_FROM
        and message[at] == SHORT_BINBYTES[0]
        and message[at + 2 : at + 4] == _MARK
        and message[at + 2 + message[at + 1]] == POP[0]
    )


def split(message: memoryview) -> tuple[bytes, list[Any]]:
    """The same pickle with its linked payloads out of band, and views of those."""
    texts: list[Any] = [message[:2]]
    buffers: list[Any] = []
    at = 2
    while has_links(message, at):
        _, length, _, written_to, distance = _LINK.unpack_from(message, at)
        text = at + 2 + length + len(POP)
        start = text + distance
        at = start + _SIZE.unpack_from(message, start - _SIZE.size)[0]
        texts += message[text : start - _SIZE.size], NEXT_BUFFER
        payload = message[start:at]
        buffers.append(bytearray(payload) if written_to and payload.readonly else payload)
    return b"".join([*texts, message[at:]]), buffers
