"""Pass data between threads and processes, and check its order and every byte.

It stops at the first fault or hang, and shows the state in which it found things.
"""

import argparse
import random
import time
from typing import Any

from .. import Error, _stress
from .._core.progress import Progress, paint, scaled, symbol
from .._info import info
from .._stress import native
from .._stress.job import Job
from .._stress.worker import explain
from . import _options

Report = dict[str, Any]


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add(
        "--seconds",
        type=_options.seconds,
        default=10.0,
        metavar="N",
        help="how long to run, shared among the workloads (default: 10)",
    )
    add(
        "--seed",
        type=_options.integer(0),
        metavar="N",
        help="decides the rings, messages and calls (default: a new one, which is printed)",
    )
    choice = parser.add_mutually_exclusive_group().add_argument
    choice(
        "--only",
        type=_filter,
        default="",
        metavar="TEXT",
        help='run only the workloads whose "group: name" contains TEXT',
    )
    choice("--kill", action="store_true", help="instead, kill and stop users of channels and locks")
    parser.add_argument(
        "--kills",
        type=_options.integer(1),
        metavar="N",
        help="--kill, N times however long it takes",
    )
    # For the tests of the checker itself.
    add("--sabotage", choices=native.damages(), help=argparse.SUPPRESS)
    add("--patience", type=_options.seconds, default=Job.patience, help=argparse.SUPPRESS)


def _title(group: str, name: str) -> str:
    return f"{group}: {name}"


def _matching(text: str) -> list[_stress.Workload]:
    return [w for w in _stress.workloads() if text.lower() in _title(w.group, w.name).lower()]


def _filter(text: str) -> str:
    if not _matching(text):
        titles = "".join(f"\n  {_title(w.group, w.name)}" for w in _stress.workloads())
        raise argparse.ArgumentTypeError(
            f"no workload has {text!r} in its title. They are:{titles}"
        )
    return text


def _run_one(
    workload: _stress.Workload, job: Job, progress: Progress, turn: int, of: int
) -> Report:
    began = time.monotonic()

    def show(job: Job) -> None:
        done = (time.monotonic() - began) / job.seconds if job.fraction is None else job.fraction
        text = f"{workload.name}: {scaled(job.count)} {workload.unit}"
        progress.update(text, (turn + min(done, 1)) / of)

    job.on_update = show
    try:
        show(job)
        workload.run(job)
        failure = None if job.count else "the workload ended without checking anything"
    except Exception as error:
        failure = explain(error)
    finally:
        progress.clear()
    return {
        "group": workload.group,
        "name": workload.name,
        "unit": workload.unit,
        "count": job.count,
        "bytes": job.nbytes,
        "seconds": round(time.monotonic() - began, 3),
        "memory": job.memory,
        "skipped": job.skipped,
        "failure": failure,
    }


def run(args: argparse.Namespace) -> Report:
    def say(line: str) -> None:
        if not args.json:
            print(line, flush=True)

    killing = args.kill or args.kills is not None
    if killing and args.only:
        raise Error("--kills runs one workload, so leave --only out")
    chosen = [_stress.KILL] if killing else _matching(args.only)
    seed = random.randrange(10**6) if args.seed is None else args.seed
    machine, cpus, began = info(), _options.cpus(), time.monotonic()
    say(
        f"{paint('pyfence stress', 'bold')} on {machine['architecture']}, {cpus} "
        f"CPU{'s' * (cpus > 1)}, {machine['backend']} backend, seed {seed}"
    )
    results: list[Report] = []
    sabotage = native.damages().get(args.sabotage, 0)
    with Progress() as progress:
        for turn, workload in enumerate(chosen):
            if turn == 0 or workload.group != chosen[turn - 1].group:
                say(f"\n{workload.group}")
            job = Job(seed, args.seconds / len(chosen), args.patience, args.kills, sabotage)
            results.append(_run_one(workload, job, progress, turn, len(chosen)))
            say(_row(results[-1]))
            if results[-1]["failure"]:
                break
    last = results[-1]
    again = f'--only "{_title(last["group"], last["name"])}"'
    if killing:
        again = f"--kills {args.kills}" if args.kills else "--kill"
    return {
        "ok": not last["failure"],
        "architecture": machine["architecture"],
        "backend": machine["backend"],
        "cpus": cpus,
        "seed": seed,
        "seconds": round(time.monotonic() - began, 3),
        "workloads": results,
        "repeat": f"pyfence stress --seed {seed} {again}" if last["failure"] else None,
    }


def _figure(number: float, unit: str = "", width: int = 1) -> str:
    """`scaled`, with the digits in one column and the prefix in another."""
    digits, _, suffix = scaled(number, unit).partition(" ")
    return f"{digits:>4} {suffix:<{width}}"


def _row(result: Report) -> str:
    if result["failure"]:
        mark = paint(symbol("✗", "FAIL"), "red")
    else:
        mark = paint(symbol("✓", "ok  "), "green")
    row = f"  {mark} {result['name']:<24}{_figure(result['count'])} {result['unit']:<11}"
    if result["bytes"]:
        row += _figure(result["bytes"], "B", 2)
    lines = [row.rstrip()]
    if result["memory"] is not None:
        lines.append(f"    queues took at most {result['memory']:.0%} of the memory that they may")
    lines += [f"    not tried: {what} ({why})" for what, why in result["skipped"].items()]
    return "\n".join(lines)


def render(report: Report) -> str:
    results = report["workloads"]
    if not report["ok"]:
        last = results[-1]
        summary, *details = last["failure"].splitlines()
        title = _title(last["group"], last["name"])
        lines = [summary, "", *details, f"repeat     {report['repeat']}"]
        body = "\n".join(f"  {line}".rstrip() for line in lines)
        return f"\n{paint('FAILED', 'red')}  {title}\n{body}"
    nbytes = sum(result["bytes"] for result in results)
    checked = f"{scaled(nbytes, 'B')} checked, and " if nbytes else ""
    verdict = (
        f"\n{paint('Passed', 'green')} in {report['seconds']:.1f} s: "
        f"{checked}nothing lost, torn, out of order or stuck."
    )
    if report["cpus"] == 1:
        verdict += "\nOn one CPU the two sides only take turns, so a missing fence cannot show."
    return verdict
