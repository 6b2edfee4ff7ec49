"""Count the reorderings that this CPU makes, without and with each fence.

Two native threads run store buffering, message passing and load buffering. It fails if a fence lets
through what it forbids.
"""

import argparse
import itertools
import textwrap
from typing import Any

from .. import Error
from .._core import backend
from .._core.progress import Progress, paint, scaled
from .._info import info
from .._stress.native import names, text
from .._stress.selftest import ffi, lib
from . import _options

Report = dict[str, Any]

_OUTCOMES = ("0,0", "0,1", "1,0", "1,1")
_SLICE = 0.04  # seconds in one call, during which Ctrl-C waits
_EXTRA_SLICES = 8  # for a test whose threads have not overlapped
_IN_ORDER = ("x86_64", "x86", "s390x")  # these reorder nothing but a store and a later load
_COLUMN = 21

# The title, what each thread does before and after the fence, and the outcome that is counted.
_SHAPES = {
    "SB": ("store buffering", "x = 1;  r0 = y", "y = 1;  r1 = x", "r0 = 0, r1 = 0"),
    "MP": ("message passing", "x = 1;  y = 1", "r0 = y; r1 = x", "r0 = 1, r1 = 0"),
    "LB": ("load buffering", "r0 = x; y = 1", "r1 = y; x = 1", "r0 = 1, r1 = 1"),
}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--seconds",
        type=_options.seconds,
        default=4.0,
        metavar="N",
        help="how long to run, shared among the tests (default: 4)",
    )


def _measure(shape: int, fence: int, seconds: float, counts: Any) -> None:
    status = lib._pyfence_litmus_run(shape, fence, int(seconds * 1e9), counts)
    if status != backend.lib.PYFENCE_OK:
        raise Error(f"cannot run a litmus test: {text(backend.lib.pyfence_status_text(status))}")


def run(args: argparse.Namespace) -> Report:
    shapes, fences = names(lib._pyfence_litmus_shape), names(lib._pyfence_litmus_fence)
    tests = {
        test: ffi.new("pyfence_litmus_counts *")
        for test in itertools.product(range(len(shapes)), range(len(fences)))
    }
    cpus = _options.cpus()
    passes = max(1, round(args.seconds / len(tests) / _SLICE))
    seconds = args.seconds / len(tests) / passes
    with Progress() as progress:
        # Each pass visits every test, so that a busy moment of the machine spoils none outright.
        for turn in range(passes + (_EXTRA_SLICES if cpus > 1 else 0)):
            for index, ((shape, fence), counts) in enumerate(tests.items()):
                if turn < passes or counts.overlapped < lib._PYFENCE_LITMUS_ENOUGH:
                    label = f"{_SHAPES[shapes[shape]][0]}, {fences[fence]}"
                    progress.update(label, (turn + index / len(tests)) / passes)
                    _measure(shape, fence, seconds, counts)
            if turn >= passes and not any(counts.overlapped for counts in tests.values()):
                break
    results = [
        {
            "shape": shapes[shape],
            "fence": fences[fence],
            "runs": counts.runs,
            "overlapped": counts.overlapped,
            "outcomes": dict(zip(_OUTCOMES, counts.outcomes, strict=True)),
            "reordered": _OUTCOMES[lib._pyfence_litmus_reordered(shape)],
            "forbidden": bool(lib._pyfence_litmus_forbids(shape, fence)),
        }
        for (shape, fence), counts in tests.items()
    ]
    return {
        "ok": not any(map(_broken, results)),
        "architecture": info()["architecture"],
        "cpus": cpus,
        "results": results,
    }


def _seen(result: Report) -> int:
    return int(result["outcomes"][result["reordered"]])


def _broken(result: Report) -> bool:
    return bool(result["forbidden"] and _seen(result))


def _blind(result: Report) -> bool:
    """Is its count of 0 worth nothing?"""
    return not _seen(result) and result["overlapped"] < lib._PYFENCE_LITMUS_ENOUGH


def _cell(result: Report) -> str:
    seen = _seen(result)
    if _broken(result):
        note, colour = "FORBIDDEN", "red"
    elif _blind(result):
        note, colour = "no overlap", "dim"
    elif seen:
        share = seen / result["runs"]
        note, colour = f"{share:.1%}" if share >= 0.001 else "<0.1%", "yellow"
    else:
        note, colour = ("ruled out", "green") if result["forbidden"] else ("not seen", "dim")
    return paint(f"{seen:>7,}  {note:<{_COLUMN - 9}}", colour)


def _table(results: list[Report]) -> list[str]:
    lines = [
        f"{label:<16}" + "".join(f"  {shape[row]:<{_COLUMN - 2}}" for shape in _SHAPES.values())
        for row, label in enumerate(("", "thread 0", "thread 1", "reordered if"))
    ]
    lines = [paint(lines[0].rstrip(), "bold"), *lines[1:], "", paint("fence at the ;", "bold")]
    for fence in dict.fromkeys(result["fence"] for result in results):
        lines.append(f"{fence:<16}" + "".join(_cell(r) for r in results if r["fence"] == fence))
    return [line.rstrip() for line in lines]


def _remarks(report: Report) -> list[str]:
    """What the table does not prove, in plain words."""
    results, remarks = report["results"], []
    blind = sum(map(_blind, results))
    if blind:
        remedy = "This process has one CPU, and it takes two."
        if report["cpus"] > 1:
            remedy = "Try more --seconds, or a machine with two idle CPUs."
        remarks.append(
            f"The two threads did not overlap enough in {blind} of {len(results)} tests, so those "
            f"zeros prove nothing. {remedy}"
        )
    unseen = [s for s in _SHAPES if not any(_seen(r) for r in results if r["shape"] == s)]
    never = [s for s in unseen if s != "SB" and report["architecture"] in _IN_ORDER]
    if never:
        remarks.append(
            f"This CPU cannot show {' or '.join(_SHAPES[s][0] for s in never)}: "
            f"{report['architecture']} keeps those accesses in order with no fence. Arm, POWER and "
            "RISC-V do not, so code that passes here may fail there. `pyfence check` looks for "
            "missing fences on any CPU."
        )
    missed = " or ".join(_SHAPES[s][0] for s in unseen if s not in never)
    if missed and blind < len(results):
        remarks.append(
            f"This run saw no {missed} even without a fence, so it says nothing of the fences "
            "against that. Other CPUs of this architecture may reorder more."
        )
    return remarks


def _verdict(results: list[Report]) -> str:
    broken = [result for result in results if _broken(result)]
    if broken:
        return "\n".join(
            f"{paint('FAILED', 'red')}  {r['fence']} forbids {_SHAPES[r['shape']][0]}, but let it "
            f"through {_seen(r):,} times in {r['runs']:,} runs."
            for r in broken
        )
    if not any(map(_seen, results)):
        return f"{paint('Inconclusive', 'yellow')}: nothing was reordered, even without a fence."
    return f"{paint('Passed', 'green')}: no fence let through what it forbids."


def render(report: Report) -> str:
    results, cpus = report["results"], report["cpus"]
    runs = scaled(sum(result["runs"] for result in results))
    paragraphs = [
        f"{paint('pyfence litmus', 'bold')} on {report['architecture']}, {cpus} "
        f"CPU{'s' * (cpus > 1)}, {runs} runs",
        "\n".join(_table(results)),
        "Each figure counts the runs that were reordered. a+b is a in thread 0, b in 1.",
        *(textwrap.fill(remark, 79) for remark in _remarks(report)),
        _verdict(results),
    ]
    return "\n\n".join(paragraphs)
