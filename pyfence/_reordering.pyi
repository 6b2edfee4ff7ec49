from collections.abc import Callable
from types import CodeType
from typing import Any
from weakref import ref

followed: dict[int, tuple[Any, ...]]
"""The arguments of each `add` that has not been dropped, by the id of the first."""

def join(
    board: bytes,
    modules_folder: bytes,
    kind_of: Callable[[Any], int],
    file_of: Callable[[CodeType], int],
    stop: Callable[[bool], bool],
    check_threads: Callable[[], int],
    order: type,
    /,
) -> None:
    """Makes this process one of a run. Only `results` may be called before."""

def text_number(text: bytes, is_notice: bool = ..., /) -> int:
    """Puts a text on the board. The report shows a notice."""

def add(
    owner: ref[Any],
    start: int,
    size: int,
    device: int,
    inode: int,
    offset: int,
    writable: bool,
    notice: int,
    /,
) -> bool:
    """Follows a shared mapping from this thread's next event on, if it can."""

def drop(owner: ref[Any], /) -> None:
    """Undoes the `add` of this reference, if there was one."""

def is_builtin(cls: type, /) -> bool:
    """Whether the class is a static one of the interpreter."""

def expect_set_up() -> None:
    """Puts the next pause of the events off."""

def set_trace(on: bool, everywhere: bool = ..., /) -> None:
    """On Python 3.11: turns events on or off in this thread, or on in all."""

def on_line(*arguments: Any) -> None: ...
def on_jump(*arguments: Any) -> None: ...
def on_call(*arguments: Any) -> None: ...
def on_enter(*arguments: Any) -> None: ...
def on_leave(*arguments: Any) -> None: ...
def on_raise(*arguments: Any) -> None: ...
def atomic(method: Any, writes: bool, /) -> Any:
    """The method of an atomic, made to order as its `order` says."""

def results(
    board: bytes, /
) -> tuple[
    int, int, int, list[tuple[int, int, int, int, bytes, int, int, bytes, int]], list[bytes]
]:
    """The numbers of stores, loads and stale loads; the misses; and the notices."""
