"""The charts of the docs: SVG on no background, in colours that read on light and dark pages."""

from collections.abc import Sequence
from itertools import cycle
from pathlib import Path

import matplotlib
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter, NullLocator

from .calls import ON_CFFI
from .measure import Result
from .report import quantity, rate
from .row import size_text
from .standings import LIMITS, is_ours, library

INK, OURS, PEER = "#78818c", "#2f81f7", "#9aa4b0"
LINES = ["#d9822b", "#2da44e", "#b062d6", "#e5534b", "#1b9aaa", "#bf9b30", "#d16ba5", "#8c6d5a"]
STYLE = {
    "svg.fonttype": "path",  # so that the layout does not depend on the reader's fonts
    "svg.hashsalt": "pyfence",
    "font.size": 10,
    "axes.titlesize": 10.5,
    "axes.titleweight": "bold",
    **dict.fromkeys(["text.color", "axes.labelcolor", "axes.edgecolor"], INK),
    **dict.fromkeys(["xtick.color", "ytick.color"], INK),
}

SIZES = "Fifo: bytes moved between two processes, by message size"
IN_PLACE = "pyfence, in place"
RATE, TIME = "rate", "time"
# Each chart is a grid of panels: a row, its heading, and whether it shows a rate or a time.
BARS = {
    "headline": [
        ("fifo/rate-64B", "Fifo, 64-byte messages", RATE),
        ("fifo/trip-64B", "Fifo, round trip", TIME),
    ],
    "calls": [("calls/fence", "A fence", TIME), ("calls/fetch-add", "Atomic add", TIME)],
    "c": [
        ("c/rate-64B", "64-byte messages in C, all polling", RATE),
        ("c/trip-8B", "8-byte round trip in C, all polling", TIME),
    ],
    "channels": [
        ("pipe/rate-64B", "Pipe, 64-byte messages", RATE),
        ("pipe/trip-64B", "Pipe, round trip", TIME),
        ("queue/4-to-4", "Queue, small tuples, 4 to 4", RATE),
        ("broadcast/rate-64B", "Broadcast to 3, 64-byte messages", RATE),
    ],
    "barriers": [
        ("barrier/python-2", "Barrier, 2 processes", TIME),
        ("barrier/python-8", "Barrier, 8 processes on 2 cores", TIME),
    ],
}


def best_of_each(row: Result) -> list[tuple[str, float]]:
    """Each peer at its best, and pyfence's first contender rather than its best."""
    best: dict[str, tuple[str, float]] = {}
    for name, found in row["contenders"].items():
        key, value = library(name), found["median"]
        if name.endswith(ON_CFFI):
            continue
        if key not in best or (value < best[key][1] and not is_ours(key)):
            best[key] = f"{key}, polling" if "polling" in name else key, value
    return sorted(best.values(), key=lambda item: item[1])


def bars(axes: Axes, row: Result, heading: str, kind: str) -> None:
    labels, seconds = zip(*best_of_each(row), strict=True)
    lengths = [1 / value for value in seconds] if kind == RATE else list(seconds)
    texts = [rate(s, row["nbytes"]) if kind == RATE else quantity(s, "seconds") for s in seconds]
    # A bar that would flatten pyfence's is cut short, and hatched to show it.
    limit = max(lengths)
    if kind == TIME:
        ours = [length for length, label in zip(lengths, labels, strict=True) if is_ours(label)]
        limit = min(limit, 12 * max(ours))
    colours = [OURS if is_ours(label) else PEER for label in labels]
    drawn = axes.barh(labels, [min(length, limit) for length in lengths], 0.62, color=colours)
    for bar, length, label in zip(drawn, lengths, labels, strict=True):
        if label.startswith(LIMITS):
            bar.set(fill=False, edgecolor=INK)
        elif length > limit:
            bar.set(hatch="////", fill=False, edgecolor=PEER, linewidth=0)
    for text, label in zip(axes.bar_label(drawn, texts, padding=4), labels, strict=True):
        if is_ours(label):
            text.set(color=OURS, weight="bold")
    better = "more is better" if kind == RATE else "less is better"
    axes.set_title(heading, loc="left", pad=16)
    axes.annotate(better, (0, 1), (0, 3), "axes fraction", "offset points", size=8.5)
    axes.set(xlim=(0, 1.32 * limit), ylim=(len(labels) - 0.5, -0.5), xticks=[])
    axes.tick_params(length=0)
    axes.spines[["top", "right", "bottom"]].set_visible(False)


def sizes(axes: Axes, rows: Sequence[Result]) -> None:
    series: dict[str, list[tuple[int, float]]] = {}
    for row in rows:
        best = {library(name): seconds for name, seconds in best_of_each(row)}
        if IN_PLACE in row["contenders"]:
            best[IN_PLACE] = row["contenders"][IN_PLACE]["median"]
        for name, seconds in best.items():
            series.setdefault(name, []).append((row["nbytes"], row["nbytes"] / seconds))
    colours = cycle(LINES)
    for name, points in sorted(series.items(), key=lambda item: not is_ours(item[0])):
        if len(points) < 2:
            continue
        if is_ours(name):
            dashes = "--" if "," in name else "-"
            look = {"color": OURS, "linewidth": 2.5, "linestyle": dashes, "zorder": 3}
        else:
            look = (
                {"color": INK, "linestyle": ":"} if name == "memcpy" else {"color": next(colours)}
            )
        axes.loglog(*zip(*points, strict=True), label=name, marker="o", markersize=3.5, **look)
    ticks = [row["nbytes"] for row in rows]
    axes.set_xticks(ticks, map(size_text, ticks))
    axes.yaxis.set_major_formatter(FuncFormatter(lambda value, _: f"{value / 1e9:g} GB/s"))
    for axis in axes.xaxis, axes.yaxis:
        axis.set_minor_locator(NullLocator())
    axes.set_title(SIZES, loc="left")
    axes.grid(axis="y", color=INK, alpha=0.25)
    axes.spines[["top", "right"]].set_visible(False)
    axes.legend(loc="center left", bbox_to_anchor=(1, 0.5), frameon=False)


def draw(rows: Sequence[Result], folder: Path) -> dict[str, str]:
    """Returns the charts' descriptions, by file name."""
    by_name = {row["name"]: row for row in rows}
    folder.mkdir(parents=True, exist_ok=True)

    def save(figure: Figure, name: str) -> None:
        figure.savefig(folder / f"{name}.svg", transparent=True, metadata={"Date": None})

    with matplotlib.rc_context(STYLE):
        for name, panels in BARS.items():
            heights = [
                max(len(best_of_each(by_name[row])) for row, _, _ in panels[first : first + 2])
                for first in range(0, len(panels), 2)
            ]
            figure = Figure((10, sum(0.65 + 0.29 * bars for bars in heights)), layout="constrained")
            figure.get_layout_engine().set(hspace=0.08, wspace=0.05)
            grid = figure.subplots(len(heights), 2, squeeze=False, height_ratios=heights)
            for axes, (row, heading, kind) in zip(grid.flat, panels, strict=True):
                bars(axes, by_name[row], heading, kind)
            save(figure, name)
        figure = Figure((10, 4), layout="constrained")
        sizes(figure.subplots(), [row for row in rows if row["name"].startswith("fifo/rate-")])
        save(figure, "sizes")
    headings = {name: "; ".join(panel[1] for panel in panels) for name, panels in BARS.items()}
    return {f"{name}.svg": text for name, text in (headings | {"sizes": SIZES}).items()}
