#!/usr/bin/env python3
"""Installs pyfence and its peers into .venv, then runs the benchmarks. See --help.

To run the Python rows on another build, set BENCH_CHECKOUT to the folder that holds its pyfence/.
"""

import os
import shutil
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
DEBIAN = ["g++", "strace", "libck-dev", "libboost-dev", "libreaderwriterqueue-dev"]
HEADERS = ["ck_ring.h", "boost/lockfree/spsc_queue.hpp", "readerwriterqueue/readerwriterqueue.h"]


def have_native_peers() -> bool:
    compiler = os.environ.get("CXX", "c++")
    if not (shutil.which(compiler) and shutil.which("strace")):
        return False
    probe = "".join(f"#if !__has_include(<{name}>)\n#error\n#endif\n" for name in HEADERS)
    command = [compiler, "-E", "-x", "c++", "-"]
    return not subprocess.run(command, input=probe, text=True, capture_output=True).returncode


def install_native_peers() -> None:
    if have_native_peers():
        return
    if os.geteuid() == 0 and shutil.which("apt-get"):
        print(f"Installing {' '.join(DEBIAN)} ...", file=sys.stderr, flush=True)
        subprocess.call(["bash", "-c", 'source .ci/lib.sh; need_apt "$@"', "-", *DEBIAN], cwd=ROOT)
    if not have_native_peers():
        print(
            "The rows in C will fail without these packages, or your system's equivalents:\n"
            f"    sudo apt-get install {' '.join(DEBIAN)}",
            file=sys.stderr,
        )


def main() -> None:
    if sys.platform != "linux":
        sys.exit("The benchmarks need Linux: they pin processes to cores and trace system calls.")
    sys.path.insert(0, str(ROOT))
    import dev

    dev.setup("test")
    peers = ROOT / "bench/requirements.txt"
    dev.once("benchmark peers", [peers], *dev.PIP, "--requirement", str(peers))
    install_native_peers()
    path = os.pathsep.join([str(ROOT / "bench"), str(ROOT)])
    environment = {**os.environ, "PYTHONPATH": path, "OPENBLAS_NUM_THREADS": "1"}
    os.execve(dev.PYTHON, [dev.PYTHON, "-P", "-m", "suite", *sys.argv[1:]], environment)


if __name__ == "__main__":
    main()
