"""Messages that can be checked by their sender and number alone."""

import random

from .round import require

LARGEST = 1 << 18  # with what pickling adds
_PATTERN = random.Random(0).randbytes(2 * LARGEST)

Message = tuple[int, int, bytes]


def message(sender: int, number: int) -> Message:
    """Mostly small. One in eight has any size up to the largest, as likely 1 KiB as 100."""
    mixed = (number * 2654435761 + sender * 40503) % 65521
    size = mixed % 200 if mixed % 8 else mixed * 4 >> mixed % 9
    return sender, number, _PATTERN[mixed : mixed + min(size, LARGEST - 1024)]


def verify(received: Message, expected: int | None = None) -> None:
    sender, number, _ = received
    require(received == message(sender, number), f"message {number} was torn")
    require(expected in (None, number), f"message {number} came in place of {expected}")
