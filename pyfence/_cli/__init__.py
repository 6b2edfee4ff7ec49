"""The pyfence command.

Each public module of this package is a subcommand. Its docstring is the help, and it defines

    run(args) -> report           a dict that JSON can hold; "ok": False makes the exit status 1
    render(report) -> str         the same for people
    add_arguments(parser)         only if it has any
    ON_STDERR = True              only if it runs a program, whose exit status is "status"
"""

import argparse
import importlib
import io
import json
import os
import pkgutil
import sys
from collections.abc import Sequence

from .. import Error, __version__


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="pyfence", description="Fences, atomics and hand-offs: test them on this machine."
    )
    parser.add_argument("--version", action="version", version=f"pyfence {__version__}")
    commands = parser.add_subparsers(title="commands", metavar="COMMAND", required=True)
    for found in pkgutil.iter_modules(__path__):
        if found.name.startswith("_"):
            continue
        module = importlib.import_module(f"{__name__}.{found.name}")
        doc = module.__doc__ or found.name
        command = commands.add_parser(found.name, help=doc.splitlines()[0], description=doc)
        command.add_argument("--json", action="store_true", help="print the result as JSON")
        command.set_defaults(command=module)
        if hasattr(module, "add_arguments"):
            module.add_arguments(command)
    return parser


def main(argv: Sequence[str] | None = None) -> int:
    """Returns 0, or 1 on a failure, 2 on bad usage and 130 after Ctrl-C."""
    if isinstance(sys.stdout, io.TextIOWrapper):  # a name may be any text, a terminal may not
        sys.stdout.reconfigure(errors="backslashreplace")
    args = _parser().parse_args(argv)
    try:
        report = args.command.run(args)
    except KeyboardInterrupt:
        print("pyfence: interrupted", file=sys.stderr)
        return 130
    except (Error, OSError) as error:
        if args.json:
            print(json.dumps({"ok": False, "error": str(error)}))
        print(f"pyfence: {error}", file=sys.stderr)
        return 1
    text = json.dumps(report, indent=2) if args.json else args.command.render(report)
    runs_program = hasattr(args.command, "ON_STDERR")
    try:
        print(text, file=sys.stderr if runs_program and not args.json else sys.stdout, flush=True)
    except BrokenPipeError:  # as in `pyfence info | head -1`
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    return int(report["status"] if runs_program else not report.get("ok", True))
