"""A run's full results and targets as tables, for the terminal and for results.md."""

import re
from collections.abc import Sequence
from itertools import groupby

from .measure import Result

Table = list[list[str]]  # the first line is the heading


def number(value: float) -> str:
    """Three significant digits, and never an exponent."""
    return f"{value:,.0f}" if value >= 99.95 else f"{value:.{1 if value >= 9.995 else 2}f}"


def _scaled(value: float, units: Sequence[tuple[float, str]]) -> str:
    scale, unit = next((pair for pair in units if value >= pair[0]), units[-1])
    return f"{number(value / scale)} {unit}"


def quantity(value: float | None, unit: str) -> str:
    if value is None:
        return ""
    if unit == "seconds":
        return _scaled(value, [(1, "s"), (1e-3, "ms"), (1e-6, "µs"), (1e-9, "ns")])
    return f"{number(100 * value)}% of a core" if unit == "cores" else f"{value:g}"


def rate(seconds: float, nbytes: int | None) -> str:
    if nbytes and nbytes >= 4096:
        return f"{number(nbytes / seconds / 1e9)} GB/s"
    return _scaled(1 / seconds, [(1e6, "M/s"), (1e3, "k/s"), (1, "/s")])


def _styled(value: float, style: str, exact: bool = False) -> str:
    if style == "share":
        return f"{value:.0%}" if exact or abs(value) >= 0.1 else f"{value:.2%}"
    if style == "seconds":
        return f"{value:g} s" if exact else quantity(value, style)
    if style == "count":
        return f"{value:g}"
    return f"{value:g}×" if exact else f"{number(value)}×"


def verdict(ratio: Result) -> str:
    if "met" not in ratio:
        return ""
    target = ratio.get("at_least", ratio.get("at_most"))
    close = ratio["low"] < ratio["high"] and ratio["low"] <= target <= ratio["high"]
    close |= ratio["met"] and ratio["median"] > ratio.get("at_most", ratio["median"])
    return ("met" if ratio["met"] else "missed") + (" (within the spread)" if close else "")


def ratio_cells(ratio: Result) -> list[str]:
    """What is compared, the result, its spread, the target and the verdict."""
    style = ratio["style"]
    what = ratio.get("label") or f"{style} of [{ratio['ours']}] to [{ratio['other']}]"
    to = " to " if ratio["low"] < 0 else "–"
    spread = f"{_styled(ratio['low'], style).rstrip('×%')}{to}{_styled(ratio['high'], style)}"
    signs = [("at_least", "≥"), ("at_most", "≤")]
    target = [f"{sign} {_styled(ratio[key], style, True)}" for key, sign in signs if key in ratio]
    spread = spread if ratio["low"] < ratio["high"] else ""
    return [what, _styled(ratio["median"], style), spread, "".join(target), verdict(ratio)]


def contender_table(row: Result) -> Table:
    """The last column is relative to the first contender, which is pyfence."""
    table = [["contender", "median", "spread", "p99", "rate", "relative"]]
    unit, first = row["unit"], next(iter(row["contenders"].values()))["median"]
    for name, found in row["contenders"].items():
        middle = found["median"]
        table.append(
            [
                name,
                quantity(middle, unit),
                f"±{(found['high'] - found['low']) / 2 / middle:.0%}" if middle else "",
                quantity(found["p99"], unit),
                rate(middle, row["nbytes"]) if unit == "seconds" else "",
                f"{number(middle / first)}×" if first else "",
            ]
        )
    return table


def ratio_table(rows: Sequence[Result], targets: bool) -> Table:
    heading = ["row", "ratio", "measured", "spread", "target", "verdict"]
    lines = [
        [row["name"], *ratio_cells(ratio)]
        for row in rows
        for ratio in row["ratios"]
        if ("met" in ratio) == targets
    ]
    return [line if targets else line[:4] for line in [heading, *lines]]


def aligned(table: Table, left: int = 1, indent: str = "  ") -> str:
    widths = [max(map(len, column)) for column in zip(*table, strict=True)]
    return "\n".join(
        indent
        + "  ".join(
            cell.ljust(width) if index < left else cell.rjust(width)
            for index, (cell, width) in enumerate(zip(line, widths, strict=True))
        ).rstrip()
        for line in table
    )


def row_text(row: Result) -> str:
    lines = [f"{row['name']}: {row['title']}"]
    if "failure" in row:
        return f"{lines[0]}\n  FAILED: {row['failure']}\n"
    lines.append(aligned(contender_table(row)))
    for what, measured, spread, target, result in map(ratio_cells, row["ratios"]):
        line = f"  → {what}: {measured}" + (f" ({spread})" if spread else "")
        lines.append(line + (f"; target {target}: {result}" if target else ""))
    return "\n".join(lines) + "\n"


def score(rows: Sequence[Result]) -> str:
    verdicts = [ratio["met"] for row in rows for ratio in row["ratios"] if "met" in ratio]
    return f"{sum(verdicts)} of {len(verdicts)} targets met."


def markdown(table: Table, left: int = 1) -> str:
    rule = ["---" if index < left else "--:" for index in range(len(table[0]))]
    lines = [table[0], rule, *table[1:]]
    text = "\n".join(f"| {' | '.join(line)} |" for line in lines)
    return re.sub(r"\[(.+?)\]", r"*\1*", text)


def all_rows(rows: Sequence[Result]) -> str:
    sections = []
    for group, members in groupby(rows, lambda row: row["name"].partition("/")[0]):
        table: Table = []
        for row in members:
            heading, *lines = contender_table(row)
            table = table or [heading]
            table += [[f"**`{row['name']}`: {row['title']}**", *[""] * (len(heading) - 1)], *lines]
        sections.append(f"### {group}\n\n{markdown(table)}")
    return "\n\n".join(sections)


def machine_table(run: Result) -> Table:
    return [["", ""], *map(list, run["machine"].items()), ["Run", run["effort"]]]


def everything(run: Result) -> str:
    rows = run["rows"]
    sections = [
        "# Results",
        markdown(machine_table(run), left=2),
        "## Targets",
        score(rows),
        markdown(ratio_table(rows, True), left=2),
        "## Other ratios",
        markdown(ratio_table(rows, False), left=2),
        "## All rows",
        all_rows(rows),
    ]
    return "\n\n".join(sections) + "\n"
