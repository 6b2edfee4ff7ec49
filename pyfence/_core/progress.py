"""A progress line that redraws itself on a terminal, and the little styling that goes with it."""

import os
import sys
import time
from typing import Self, TextIO

_BAR = 24
_REDRAW = 0.08
_COLOURS = {"bold": 1, "dim": 2, "red": 31, "green": 32, "yellow": 33}


def _is_terminal(stream: TextIO | None) -> bool:
    return stream is not None and stream.isatty() and os.environ.get("TERM") != "dumb"


def symbol(fancy: str, plain: str, stream: TextIO | None = None) -> str:
    """`fancy` if the stream, by default stdout, can encode it."""
    try:
        fancy.encode((stream or sys.stdout).encoding)
    except (AttributeError, LookupError, TypeError, UnicodeError):
        return plain
    return fancy


def paint(text: str, colour: str) -> str:
    """`text` in bold, dim, red, green or yellow, if stdout shows colours and they are welcome."""
    understood = sys.platform != "win32" or "WT_SESSION" in os.environ
    if understood and _is_terminal(sys.stdout) and not os.environ.get("NO_COLOR"):
        return f"\x1b[{_COLOURS[colour]}m{text}\x1b[0m"
    return text


def scaled(number: float, unit: str = "") -> str:
    """Three digits and an SI prefix: "4.21 M", or "184 MB" for the unit "B"."""
    if number < 999.5:
        return f"{number:.0f} {unit}".rstrip()
    prefixes = "kMGTPE"
    while (number := number / 1000) >= 999.5 and len(prefixes) > 1:
        prefixes = prefixes[1:]
    decimals = 2 if number < 9.995 else 1 if number < 99.95 else 0
    return f"{number:.{decimals}f} {prefixes[0]}{unit}"


class Progress:
    """One line on stderr, if that is a terminal. Leaving the `with` block erases it."""

    def __init__(self) -> None:
        self._shown = _is_terminal(sys.stderr)
        self._width = 0
        self._next_draw = 0.0

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.clear()

    def update(self, text: str, fraction: float | None = None) -> None:
        """Shows `text`, after a bar if `fraction` is known. It is cheap to call often."""
        if not self._shown or time.monotonic() < self._next_draw:
            return
        self._next_draw = time.monotonic() + _REDRAW
        if fraction is not None:
            fraction = min(max(fraction, 0.0), 1.0)
            full, empty = symbol("█", "#", sys.stderr), symbol("░", "-", sys.stderr)
            bar = (full * round(fraction * _BAR)).ljust(_BAR, empty)
            text = f"  {bar} {fraction:4.0%}  {text}"
        self._draw(text, "")

    def keep(self) -> None:
        """Ends the line, so that what another process prints comes below it."""
        if self._width:
            self._width = 0
            print(file=sys.stderr, flush=True)

    def clear(self) -> None:
        """Erases the line, to make room for other output."""
        if self._width:
            self._width += 2  # a terminal may have echoed "^C"
            self._draw("", "\r")
            self._next_draw = 0.0

    def _draw(self, text: str, end: str) -> None:
        try:
            columns = os.get_terminal_size(sys.stderr.fileno()).columns or 80
        except OSError:
            columns = 80
        line = text.ljust(self._width)[: columns - 1]  # a line that wraps could not be redrawn
        self._width = len(line.rstrip())
        print(f"\r{line}", end=end, file=sys.stderr, flush=True)
