"""Print the flags that compile and link C or C++ against this installation.

For example: cc main.c $(pyfence config --cflags --libs)
"""

import argparse
import os
import shlex
import subprocess
from typing import Any

from .._info import get_include


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--cflags", action="store_true", help="flags that find <pyfence/*.h>")
    parser.add_argument("--libs", action="store_true", help="flags that link the static library")
    parser.add_argument(
        "--cmakedir", action="store_true", help="the pyfence_DIR for CMake's find_package(pyfence)"
    )


def run(args: argparse.Namespace) -> dict[str, Any]:
    package = os.path.dirname(get_include())
    libs = os.path.join(package, "libs")
    flags = {"cflags": [f"-I{get_include()}"], "libs": [f"-L{libs}", "-lpyfence", "-pthread"]}
    if os.name == "nt":
        flags["libs"] = [os.path.join(libs, "pyfence.lib"), "synchronization.lib"]
    answers = {**flags, "cmakedir": os.path.join(package, "cmake")}
    return {name: answer for name, answer in answers.items() if getattr(args, name)} or flags


def render(report: dict[str, Any]) -> str:
    """The flags, quoted for a shell, and on a line of its own the directory as it is."""
    join = subprocess.list2cmdline if os.name == "nt" else shlex.join
    flags = join(report.get("cflags", []) + report.get("libs", []))
    return "\n".join(filter(None, [flags, report.get("cmakedir")]))
