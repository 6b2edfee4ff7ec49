"""Writes a run's figures into the README and docs/performance.md, so that none is typed by hand."""

import sys
from collections import defaultdict
from collections.abc import Mapping, Sequence
from fnmatch import fnmatch
from pathlib import Path
from textwrap import fill

from .causes import CAUSES
from .measure import Result
from .report import Table, machine_table, markdown, number, quantity
from .standings import Standing, fastest, fastest_peer, library, loss, modes, standing

README, PAGE = "README.md", "docs/performance.md"
STANDARD = "multiprocessing"

# The rows of the page's table, and whether the README has each too.
MAIN = [
    ("calls/fence", "`pyfence.wmb()`", True),
    ("calls/load", "Atomic `load`", False),
    ("calls/store", "Atomic `store`", False),
    ("calls/fetch-add", "Atomic `fetch_add`", True),
    ("calls/compare-exchange", "Atomic `compare_exchange`", False),
    ("fifo/rate-64B", "`Fifo`, a stream of 64 B messages", True),
    ("fifo/trip-64B", "`Fifo`, a round trip", True),
    ("fifo/rows-64B", "`Fifo`, 64 B rows of an array", False),
    ("c/rate-8B", "C, a stream of 8 B messages", False),
    ("c/rate-64B", "C, a stream of 64 B messages", True),
    ("c/rate-4KiB", "C, a stream of 4 KiB messages", False),
    ("c/trip-8B", "C, a round trip", False),
    ("pipe/rate-64B", "`Pipe`, a stream of 64 B messages", True),
    ("pipe/trip-64B", "`Pipe`, a round trip", False),
    ("queue/1-to-1", "`Queue`, small tuples", True),
    ("queue/instances", "`Queue`, class instances", True),
    ("arrays/queue-tensors-10MB", "`Queue`, tensors of 10 MB", False),
    ("broadcast/rate-64B", "`Broadcast`, 64 B to 3 readers", False),
    ("latest/read-48B", "`Latest`, reading a new value", False),
    ("locks/with-2", "`Lock`, 2 processes", True),
    ("barrier/python-2", "`MBarrier`, 2 processes", False),
    ("pool/map", "`Pool.map`, chunks of one", False),
]


def wrapped(text: str) -> str:
    return fill(text, 100, break_on_hyphens=False)


def times(speed: float) -> str:
    return f"{number(speed)}×"


def _time(row: Result, name: str) -> str:
    return quantity(row["contenders"][name]["median"], row["unit"])


def _mode(name: str) -> str:
    return "" if name.startswith("pyfence.") else name.removeprefix("pyfence").lstrip(", ")


def _against(row: Result, prefix: str = "") -> Standing | None:
    other = fastest_peer(row, prefix)
    return standing(row, modes(row)[0], other) if other else None


def _what(ours: str, label: str) -> str:
    return f"{label} ({_mode(ours)})" if _mode(ours) else label


def headline(run: Result, rows: Mapping[str, Result]) -> str:
    table = [["", "against the fastest peer", "against `multiprocessing`"]]
    for name, label in [(name, label) for name, label, chosen in MAIN if chosen]:
        peer, standard = _against(rows[name]), _against(rows[name], STANDARD)
        table.append(
            [
                _what(modes(rows[name])[0], label),
                f"{times(peer.speed)} {library(peer.other)}" if peer else "",
                times(standard.speed) if standard else "",
            ]
        )
    machine = run["machine"]
    cores, processor = machine["Cores"].partition(",")[0], machine["Processor"].partition(",")[0]
    where = f"{cores} cores of {processor}{', virtual' * ('guest' in machine['Processor'])}"
    said = f"How many times as fast pyfence is, on {where}, with {machine['Python']}:"
    return f"{wrapped(said)}\n\n{markdown(table, left=3)}"


def main_table(rows: Mapping[str, Result]) -> Table:
    table = [["", "pyfence", "fastest peer", "its time", "speed", "spread", STANDARD, "speed"]]
    for name, label, _ in MAIN:
        row = rows[name]
        line = [_what(modes(row)[0], label), _time(row, modes(row)[0])]
        if peer := _against(row):
            spread = f"{number(peer.low)}–{times(peer.high)}" if peer.low < peer.high else ""
            line += [peer.other, _time(row, peer.other), f"**{times(peer.speed)}**", spread]
        else:
            line += [""] * 4
        standard = _against(row, STANDARD)
        line += [_time(row, standard.other), times(standard.speed)] if standard else ["", ""]
        table.append(line)
    return table


def cause_of(name: str) -> str:
    for patterns, cause in CAUSES.items():
        if any(fnmatch(name, pattern) for pattern in patterns):
            return cause
    print(f"pyfence loses {name}, and bench/suite/causes.py does not say why", file=sys.stderr)
    return "The cause is not known."


def _lost(row: Result, lost: Standing) -> str:
    text = _what(lost.ours, f"`{row['name']}`") + f" {times(lost.speed)} {lost.other}"
    best = fastest(row, modes(row))
    if best != lost.ours and _mode(best):
        text += f"; {_mode(best)} {times(standing(row, best, lost.other).speed)}"
    return text


def losses(rows: Sequence[Result]) -> str:
    by_cause, level = defaultdict(list), []
    for row in rows:
        if (lost := loss(row)) and lost.high < 1:
            by_cause[cause_of(row["name"])].append(_lost(row, lost))
        elif lost:
            level.append(f"`{row['name']}`")
    on_cffi = [
        f"`{row['name']}` {times(lost.speed)}" for row in rows if (lost := loss(row, cffi=True))
    ]
    table = [["<br>".join(lost), cause] for cause, lost in by_cause.items()]
    parts = [markdown([["row, and pyfence's speed", "cause"], *table], left=2)] if table else []
    if level:
        parts.append(wrapped(f"Behind, but within the spread: {', '.join(level)}."))
    if on_cffi:
        parts.append(wrapped(f"The cffi backend is behind `{STANDARD}` in {', '.join(on_cffi)}."))
    return "\n\n".join(parts) or "In this run, nowhere."


def filled(page: Path, parts: Mapping[str, str]) -> str:
    """The page, with new text between each <!-- begin NAME --> and <!-- end NAME -->."""
    text = page.read_text(encoding="utf-8")
    for name, part in parts.items():
        before, begin, rest = text.partition(f"<!-- begin {name} -->")
        _, end, after = rest.partition(f"<!-- end {name} -->")
        if not end:
            raise SystemExit(f"{page} lacks <!-- begin {name} --> or <!-- end {name} -->")
        text = f"{before}{begin}\n{part}\n{end}{after}"
    return text


def rewrite(source: Path, target: Path, run: Result, charts: Mapping[str, str]) -> None:
    """Reads both pages under `source`, and writes them under `target`."""
    rows = {row["name"]: row for row in run["rows"]}
    pictures = [f"![{text}](charts/{file})" for file, text in charts.items()]
    parts = {
        "table": markdown(main_table(rows), left=3),
        "charts": "\n".join(pictures),
        "losses": losses(run["rows"]),
        "machine": markdown(machine_table(run), left=2),
    }
    pages = {
        README: filled(source / README, {"headline": headline(run, rows)}),
        PAGE: filled(source / PAGE, parts),
    }
    for name, text in pages.items():
        (target / name).parent.mkdir(parents=True, exist_ok=True)
        (target / name).write_text(text, encoding="utf-8")
