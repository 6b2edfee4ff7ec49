"""Compares pyfence with its peers and with the hardware's limits. Results go to build/bench/."""

import argparse
import json
import signal
import sys
import time
from dataclasses import replace
from fnmatch import fnmatch
from pathlib import Path

from . import BUILD, MIB, ROOT, machine, report
from .groups import all_rows
from .measure import Result, has_target, measure, needs
from .row import Effort, Row


def parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser("python3 bench/run.py", description=__doc__)
    add = parser.add_argument
    add(
        "rows",
        nargs="*",
        metavar="ROW",
        help="a group, a row or a pattern: c, c/rate-64B, '*trip*'",
    )
    add("--list", action="store_true", help="name the rows, and measure nothing")
    add("--targets", action="store_true", help="run only what a target needs")
    add("--only", metavar="PATTERN", help="run only these contenders, as for a profiler: pyfence")
    add("--rounds", type=int, default=9, help="trials of each contender (default: 9)")
    add("--seconds", type=float, default=0.05, help="the length of a trial (default: 0.05)")
    add("--smoke", action="store_true", help="check that every row works; the times mean nothing")
    add("--json", type=Path, default=BUILD / "results.json", metavar="FILE", help="write it here")
    add("--load", type=Path, metavar="FILE", help="report an earlier run instead of measuring")
    add(
        "--docs", action="store_true", help="rewrite the figures and charts of the README and docs/"
    )
    return parser


def chosen_rows(options: argparse.Namespace) -> list[Row]:
    def matches(row: Row, pattern: str) -> bool:
        return fnmatch(row.name, pattern) or fnmatch(row.name, f"{pattern}/*")

    rows = all_rows(4 * MIB, 4) if options.smoke else all_rows(64 * MIB, 1024)
    for pattern in options.rows:
        if not any(matches(row, pattern) for row in rows):
            parser().error(f"no row matches {pattern!r}; --list names them")
    chosen = []
    for row in rows:
        needed = {name for ratio in row.ratios if has_target(ratio) for name in needs(ratio)}
        contenders = [
            contender
            for contender in row.contenders
            if (contender.name in needed or not options.targets)
            and fnmatch(contender.name, options.only or "*")
        ]
        if contenders and any(matches(row, pattern) for pattern in options.rows or ["*"]):
            chosen.append(replace(row, contenders=contenders))
    if not chosen:
        parser().error("these options leave no contender to run")
    return chosen


def run_rows(options: argparse.Namespace) -> Result:
    effort = Effort(1, 0, True) if options.smoke else Effort(options.rounds, options.seconds)
    began, strangers, results = time.monotonic(), machine.strangers_seconds(), []
    for row in chosen_rows(options):
        results.append(measure(row, effort))
        print(report.row_text(results[-1]), flush=True)
    took = time.monotonic() - began
    noise = max(0, machine.strangers_seconds() - strangers) / took
    return {
        "machine": machine.describe(),
        "effort": (
            f"up to {effort.rounds} rounds of {effort.seconds:g} s trials, {took:.0f} s in all; "
            f"other programs used {noise:.0%} of a core"
        ),
        "whole": not is_partial(options),
        "every row": not is_filtered(options),
        "rows": results,
    }


def is_filtered(options: argparse.Namespace) -> bool:
    return bool(options.rows or options.only or options.targets)


def is_partial(options: argparse.Namespace) -> bool:
    return is_filtered(options) or options.smoke


def main() -> int:
    options = parser().parse_args()
    if options.rounds < 1 or not 0 < options.seconds <= 30:
        parser().error("--rounds must be 1 or more, and --seconds above 0 and at most 30")
    if options.docs and is_partial(options):
        parser().error("--docs takes its figures from one whole run; leave out the filters")
    if options.list:
        print(report.aligned([[row.name, row.title] for row in chosen_rows(options)], 2, ""))
        return 0
    if options.load:
        try:
            run = json.loads(options.load.read_text(encoding="utf-8"))
        except (OSError, ValueError) as error:
            parser().error(f"--load needs the JSON of an earlier run: {error}")
        print(*map(report.row_text, run["rows"]), sep="\n")
    else:
        run = run_rows(options)
        options.json.parent.mkdir(parents=True, exist_ok=True)
        options.json.write_text(json.dumps(run, indent=1), encoding="utf-8")

    rows = run["rows"]
    if len(rows) > 1 and not options.smoke:
        print(report.aligned(report.ratio_table(rows, True), 2, ""), report.score(rows), sep="\n")
    print(f"{run['effort']}\nThe results are in {options.load or options.json}")
    if failed := [row["name"] for row in rows if "failure" in row]:
        print(f"FAILED: {' '.join(failed)}", file=sys.stderr)
        return 1
    if options.docs and not run["whole"]:
        parser().error(f"--docs needs a whole run, and {options.load} holds part of one")
    if run["whole"] or run.get("every row"):
        publish(run, options.docs)
    return 0


def publish(run: Result, into_docs: bool) -> None:
    """Without `into_docs`, the manual's pages and charts go to copies under build/."""
    from . import charts, manual

    BUILD.mkdir(parents=True, exist_ok=True)
    (BUILD / "results.md").write_text(report.everything(run), encoding="utf-8")
    target = ROOT if into_docs else BUILD
    manual.rewrite(ROOT, target, run, charts.draw(run["rows"], target / "docs/charts"))
    print(f"Every row and target is in {BUILD / 'results.md'}")
    print(f"The main figures are in {target / manual.README} and {target / manual.PAGE}")


if __name__ == "__main__":
    signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
    try:
        sys.exit(main())
    except KeyboardInterrupt:
        sys.exit(130)
