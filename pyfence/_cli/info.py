"""Show the architecture, compiler and backend, and the instruction behind each fence."""

import argparse
from typing import TYPE_CHECKING

from .._info import info

if TYPE_CHECKING:
    from .._info import Info


def run(args: argparse.Namespace) -> "Info":
    return info()


def render(report: "Info") -> str:
    lines = [
        f"pyfence {report['version']}",
        f"architecture  {report['architecture']}",
        f"compiler      {report['compiler']}",
        f"backend       {report['backend']}",
        "",
        *(f"{name:<13} {instruction}" for name, instruction in report["fences"].items()),
    ]
    if report["fallback"]:
        lines.append("\nThese fences are the compiler's fallback: they may not order a device.")
    return "\n".join(lines)
