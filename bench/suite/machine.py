"""The hardware and the versions that a run's figures belong to."""

import json
import os
import platform
import re
import sys
from datetime import UTC, datetime
from importlib.metadata import version
from pathlib import Path

from . import BENCH, ROOT
from .crew import CORES
from .native import CC, FLAGS, output
from .row import Failure

PINNED = re.findall(r"^([\w.-]+)==", (BENCH / "requirements.txt").read_text(), re.MULTILINE)
PYTHON_PEERS = sorted([*PINNED, "numpy"])
DEBIAN_PEERS = ["libck-dev", "libboost-dev", "libreaderwriterqueue-dev"]


def _ask(*command: object) -> str:
    try:
        return output(*command, LC_ALL="C").strip()
    except Failure:
        return "unknown"


def strangers_seconds() -> float:
    """A clock of the processor time that went to other programs, or to other virtual machines."""
    ticks = list(map(int, Path("/proc/stat").read_text().split()[1:9]))
    idle, waiting = ticks[3:5]
    return (sum(ticks) - idle - waiting) / os.sysconf("SC_CLK_TCK") - sum(os.times()[:4])


def describe() -> dict[str, str]:
    cpu = dict(re.findall(r"^\s*(.+?):\s+(.+)$", _ask("lscpu"), re.MULTILINE))
    caches = [f"{name} {cpu[f'{name} cache']}" for name in ["L2", "L3"] if f"{name} cache" in cpu]
    guest = [f"{cpu['Hypervisor vendor']} guest"] if "Hypervisor vendor" in cpu else []
    ours = json.loads(output(sys.executable, "-m", "pyfence", "info", "--json"))["version"]
    commit = _ask("git", "-C", ROOT, "describe", "--always", "--dirty")
    debian = _ask("dpkg-query", "-W", "-f", "${Package} ${Version}, ", *DEBIAN_PEERS).rstrip(",")
    return {
        "Date": f"{datetime.now(UTC):%Y-%m-%d}",
        "Processor": ", ".join([cpu.get("Model name", "unknown"), *caches, *guest]),
        "Cores": f"{len(CORES)}, {platform.machine()}",
        "System": f"Linux {platform.release().partition('-')[0]}, {' '.join(platform.libc_ver())}",
        "Python": f"{platform.python_implementation()} {platform.python_version()}",
        "Compiler": f"{_ask(CC, '--version').splitlines()[0]}, {' '.join(FLAGS)}",
        "pyfence": f"{ours} ({commit})",
        "Python peers": ", ".join(f"{name} {version(name)}" for name in PYTHON_PEERS),
        "C peers": debian,
    }
