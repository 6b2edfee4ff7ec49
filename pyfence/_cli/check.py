"""Run a scenario through every execution that a memory model allows, to find a missing fence."""

import argparse
import contextlib
import dataclasses
import os
import runpy
import sys
from collections.abc import Callable
from typing import Any


def _target(text: str) -> tuple[str, str]:
    file, _, function = text.rpartition(":")
    if not file or not function.isidentifier():
        raise argparse.ArgumentTypeError(f"{text!r} is not FILE:FUNCTION, such as ring.py:scenario")
    if not os.path.isfile(file):
        raise argparse.ArgumentTypeError(f"there is no file {file!r}")
    return os.path.abspath(file), function


def _positive(kind: Callable[[str], float]) -> Callable[[str], float]:
    def number(text: str) -> float:
        if not kind(text) > 0:
            raise argparse.ArgumentTypeError(f"{text} is not more than 0")
        return kind(text)

    return number


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("target", metavar="FILE:FUNCTION", type=_target, help="a function that returns the threads")
    add("--memory", choices=("weak", "x86", "sc"), default="weak", help="the model (default: weak)")
    add("--outcomes", action="store_true", help="also list every tuple of the threads' results")
    add("--max-steps", metavar="N", type=_positive(int), help="accesses of one thread")
    add("--max-executions", metavar="N", type=_positive(int), help="executions to try")
    add("--timeout", metavar="SECONDS", type=_positive(float), help="time to spend")
    add("--seed", metavar="N", type=int, default=0, help="picks a long search's random executions")
    add("--no-fixes", action="store_true", help="do not look for fences that fix a failure")


def run(args: argparse.Namespace) -> dict[str, Any]:
    from .. import model

    file, name = args.target
    bounds = ("max_steps", "max_executions", "timeout")
    options: Any = {bound: vars(args)[bound] for bound in bounds if vars(args)[bound] is not None}
    options |= {"fixes": not args.no_fixes, "progress": True, "seed": args.seed}
    report: dict[str, Any] = {"ok": False, "memory": args.memory}
    sys.path.insert(0, os.path.dirname(file))  # as for a script
    try:
        with contextlib.redirect_stdout(sys.stderr if args.json else sys.stdout):
            scenario = runpy.run_path(file, run_name="__pyfence_check__").get(name)
            if not callable(scenario):
                return report | {"result": "error", "text": f"{file} has no function {name!r}"}
            if args.outcomes:
                found = model.outcomes(scenario, args.memory, **options)
                report["outcomes"] = sorted(map(repr, found))
            else:
                report |= dataclasses.asdict(model.check(scenario, args.memory, **options))
    except model.Violation as violation:
        fixes = [dataclasses.asdict(fix) for fix in violation.fixes]
        return report | {"result": violation.kind, "text": str(violation), "fixes": fixes}
    except (model.Incomplete, model.Unsupported) as error:
        result = type(error).__name__.lower()
        return report | {"result": result, "text": f"{result}: {error}"}
    count = f" (executions: {report['executions']:,})" if "executions" in report else ""
    text = f'passed: no execution fails with memory="{args.memory}"{count}'
    if report.get("bounds"):
        text = "\n  ".join([f"{text}, within these bounds:", *report["bounds"]])
    return report | {"ok": True, "result": "passed", "text": text}


def render(report: dict[str, Any]) -> str:
    return "\n".join([*report.get("outcomes", ()), report["text"]])
