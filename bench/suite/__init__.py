"""The benchmark suite behind bench/run.py. bench/README.md says how to run it.

groups/      the rows: what is compared with what, and the targets
links        each library's fastest documented way to pass a message
workloads    what the processes do with a link
crew, native, calls, counts      the four ways to take a sample
measure      calibration, interleaving and statistics
report       the full results and the targets
standings, causes, charts, manual      the figures of the README and docs/performance.md
"""

from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
BENCH = ROOT / "bench"
BUILD = ROOT / "build/bench"
KIB, MIB = 1 << 10, 1 << 20
