"""Plain loads and stores of any length, and the places at which they can be seen to come apart."""

from ._ops import LOAD, STORE, Access
from ._run import Block

_WORD = 8


def transfer(
    block: Block,
    start: int,
    end: int,
    data: bytes | None = None,
    *,
    item: int = 0,
    grain: int = 1,
    code: str = "",
    verb: str = "",
) -> bytes:
    """Load the bytes `start:end`, or store `data` there.

    They move as items of `item` bytes, or if that is 0 as memcpy moves items of `grain` bytes.
    """
    size = end - start
    if not item and size in (4, 8, 16) and start % min(size, _WORD) == 0:
        item = min(size, _WORD)  # memcpy has no loop for these, but moves 2 bytes singly
    grain = item or grain
    if start % grain:
        grain = 1
    tears = () if size <= grain else _tears(block, start, end, grain, data)
    kind = LOAD if data is None else STORE
    return block.perform(
        Access(kind, block.index, start, end, 0, data or b"", None, tears, verb, code)
    )


def _tears(block: Block, start: int, end: int, grain: int, data: bytes | None) -> tuple[int, ...]:
    """After the first word, before the last, in the middle, and in the middle of what changes."""
    middle = start + (end - start) // grain // 2 * grain
    if end - start >= 2 * _WORD:
        middle = (middle + _WORD // 2) // _WORD * _WORD
    cuts = {start // _WORD * _WORD + _WORD, middle, (end - 1) // _WORD * _WORD}
    if data is not None and (run := block.follower()) is not None:
        key = block.index, start, end
        old = run.stored.get(key) or block.data[start:end]
        run.stored[key] = data
        changed = int.from_bytes(old, "little") ^ int.from_bytes(data, "little")
        first = ((changed & -changed).bit_length() - 1) // (8 * grain)
        last = (changed.bit_length() - 1) // (8 * grain)
        if first != last and not any(first < (cut - start) // grain <= last for cut in cuts):
            cuts.add(start + (first + last + 1) // 2 * grain)
    return tuple(sorted(cut for cut in cuts if start < cut < end))
