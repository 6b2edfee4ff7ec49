"""Run a program so that it sees shared memory as a weak CPU might, to find a missing fence."""

import argparse
import dataclasses
import linecache
import os
import random
import signal
import sys
from typing import Any

from .._core.progress import Progress
from ._options import integer, seconds

ON_STDERR = True  # stdout is the program's

_SHOWN = 6
_CAUSES = {
    "overtaken": "a later store of the writer arrived first; pf.wmb() between them may be missing",
    "early": "the reader had seen a later, fenced store; pf.rmb() before the load may be missing",
    "withheld": "it was only late; if the reader had just stored, pf.mb() may be missing",
}


class _Program(argparse.Action):
    """Takes the rest of the line, as python does."""

    def __call__(self, parser: Any, args: Any, words: Any, option: str | None = None) -> None:
        if option is None and args.program:
            args.program += words
        elif words in ([], ["--"]):
            parser.error("name a script, or a module after -m")
        elif option is None and not os.path.exists(words[words[0] == "--"]):
            parser.error(f"there is no file {words[words[0] == '--']!r}")
        else:
            args.program = [option, *words] if option else words


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.usage = "%(prog)s [options] (SCRIPT | -m MODULE) [ARGUMENTS]"
    add = parser.add_argument
    add("--seed", metavar="N", type=integer(0), help="picks the delays (default: a new one)")
    add("--runs", metavar="N", type=integer(1), default=1, help="stop at a failure or after N runs")
    add("--timeout", metavar="SECONDS", type=seconds, help="end a longer run, as a hang")
    rest: Any = {"nargs": argparse.REMAINDER, "action": _Program}
    add("-m", dest="program", help="a module to run, and its arguments", **rest)
    add("program", metavar="SCRIPT", help="a script to run, and its arguments", **rest)


def run(args: argparse.Namespace) -> dict[str, Any]:
    from .._reorder.run import run

    first = random.randrange(1_000_000) if args.seed is None else args.seed
    runs = []
    with Progress() as progress:
        for number in range(args.runs):
            if args.runs > 1:  # on a line of its own, for the program may print
                progress.update(f"run {number + 1} of {args.runs}", number / args.runs)
                progress.keep()
            seed = (first + number) % 2**64
            runs.append(run(args.program, seed, args.timeout, sys.stderr if args.json else None))
            if runs[-1].status != 0:
                break
    last = runs[-1]
    status = 124 if last.status is None else last.status
    return {
        "ok": status == 0,
        "status": 128 - status if status < 0 else status,
        "signal": signal.strsignal(-status) if status < 0 else None,
        "timed_out": last.status is None,
        "runs": len(runs),
        "seed": last.seed,
        **{key: sum(getattr(it, key) for it in runs) for key in ("stores", "loads", "stale")},
        "misses": [dataclasses.asdict(miss) for miss in last.misses],
        "notices": sorted({notice for it in runs for notice in it.notices}),
    }


def _access(label: str, access: dict[str, Any]) -> str:
    file, line = access["file"], access["line"]
    short = os.path.relpath(file) if os.path.isabs(file) else file
    where = f"{file if short.startswith('..') else short}:{line}" if file else "unknown"
    text = f"    {label:5} pid {access['pid']}  {where}  {linecache.getline(file, line).strip()}"
    return text.rstrip()


def _failure(report: dict[str, Any]) -> list[str]:
    how = "hung" if report["timed_out"] else f"failed with status {report['status']}"
    how += f" ({report['signal']})" if report["signal"] else ""
    lines = [f"run {report['runs']} {how}; repeat it with --seed {report['seed']}"]
    if not report["misses"]:
        return [*lines, "Nothing was reordered in that run, so it may fail on plain x86 too."]

    # Every flag that is polled comes late, which says little.
    misses = sorted(report["misses"], key=lambda miss: miss["cause"] == "withheld")
    lines += ["", "The last stores that a load missed:"]
    for miss in misses[:_SHOWN]:
        times = "once" if miss["times"] == 1 else f"{miss['times']:,} times"
        lines += ["", f"  {miss['cause']}, {times}: {_CAUSES[miss['cause']]}"]
        lines += [_access("store", miss["store"]), _access("load", miss["load"])]
    return [
        *lines,
        "",
        "Not all of these need be faults. For a proof, and the fences that mend it, put those",
        "lines in a scenario and run `pyfence check FILE:FUNCTION`.",
    ]


def render(report: dict[str, Any]) -> str:
    if not report["ok"]:
        lines = _failure(report)
    else:
        runs = "1 run" if report["runs"] == 1 else f"{report['runs']:,} runs"
        lines = [
            f"no failure in {runs}; {report['stale']:,} of {report['loads']:,} loads missed one "
            f"of {report['stores']:,} stores",
            "That is no proof; `pyfence check` gives one for a scenario."
            if report["stale"]
            else "warning: nothing was reordered, so this shows no more than an ordinary run",
        ]
    return "pyfence reorder: " + "\n".join([*lines, *(f"note: {it}" for it in report["notices"])])
