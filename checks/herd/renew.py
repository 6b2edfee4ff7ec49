"""Asks herd7 again for the verdicts that test_verdicts.py checks.

    python -m checks.herd.renew

It takes about ten minutes, on Debian for x86-64. herdtools7 is in Debian's unstable suite only,
so it is unpacked under build/ with the libraries that it needs, and the system is left as it is.
"""

import argparse
import lzma
import random
import re
import subprocess
import tempfile
from pathlib import Path

from . import assembly, programs

HERE = Path(__file__).parent
VERDICTS = HERE / "verdicts.txt.xz"
TOOLS = HERE.parent.parent / "build" / "herdtools7"
RANDOM = 1200  # programs drawn
MIXED = 60  # of those with mixed sizes, which are slow to judge, the number kept
LIMITED = 400  # of the others, the number that ordered.cat judges too


def unpack():
    for folder in ("lists/partial", "cache/archives/partial", "none"):
        (TOOLS / folder).mkdir(parents=True, exist_ok=True)
    key = "/usr/share/keyrings/debian-archive-keyring.gpg"
    ask = ["apt-get", "indextargets", "--format", "$(REPO_URI)", "Label: Debian"]
    mirror = subprocess.check_output(ask, text=True).split()[0]
    (TOOLS / "sid.list").write_text(f"deb [signed-by={key}] {mirror} sid main\n")
    private = {"Etc::SourceList": "sid.list", "Etc::SourceParts": "none"}
    private |= {"State::Lists": "lists", "Cache": "cache"}
    apt = ["apt-get", "-qq", *(f"-oDir::{name}={TOOLS / path}" for name, path in private.items())]
    subprocess.run([*apt, "update"], check=True)
    subprocess.run([*apt, "download", "herdtools7", "libc6", "libgmp10"], check=True, cwd=TOOLS)
    for package in TOOLS.glob("*.deb"):
        subprocess.run(["dpkg-deb", "-x", package, TOOLS], check=True)
        package.unlink()


def tool(name, *arguments):
    libraries = TOOLS / "usr/lib/x86_64-linux-gnu"
    command = [libraries / "ld-linux-x86-64.so.2", "--library-path", libraries]
    command += [TOOLS / "usr/bin" / name, "-set-libdir", TOOLS / "usr/share/herdtools7/herd"]
    return subprocess.check_output([*command, *arguments], text=True)


def cycles(options, count):
    with tempfile.TemporaryDirectory() as folder:
        tool("diy7", "-arch", "AArch64", "-o", folder, *options.split())
        found = {programs.from_diy(path.read_text()) for path in Path(folder).glob("*.litmus")}
    return random.Random(0).sample(sorted(found), min(count, len(found)))


def judge(batch, *options):
    """The outcomes of each program."""
    with tempfile.TemporaryDirectory() as folder:
        paths = [Path(folder, f"{i}.litmus") for i in range(len(batch))]
        for path, program in zip(paths, batch, strict=True):
            path.write_text(assembly.litmus(f"T{path.stem}", program))
        reports = tool("herd7", *options, *paths).split("Test T")[1:]
    for program, report in zip(batch, reports, strict=True):
        states = [dict(re.findall(r"([\w:]+)\]?=(\d+);", line)) for line in report.splitlines()]
        names = assembly.observed(program)
        yield {",".join(state[name] for name in names) for state in states if state}


def verdicts(batch, *options, limited):
    """A line for each: the program, what Arm allows and perhaps what else ordered.cat does."""
    allowed = list(judge(batch, *options))
    lines = [f"{each}\t{' '.join(sorted(arm))}" for each, arm in zip(batch, allowed, strict=True)]
    if limited:
        for i, limit in enumerate(judge(batch, *options, "-model", HERE / "ordered.cat")):
            assert allowed[i] <= limit, batch[i]
            lines[i] += "\t" + " ".join(sorted(limit - allowed[i]))
    return lines


def record():
    generated = [program for each in programs.CYCLES.items() for program in cycles(*each)]
    written = [f"{first} | {programs.ECHO}" for first in programs.CORNERS]
    drawn = list(dict.fromkeys([*written, *map(programs.random_program, range(RANDOM))]))
    mixed = [program for program in drawn if re.search(r"\b(LD|ST|SWP)\w*[BH] ", program)]
    plain = [program for program in drawn if program not in mixed]
    lines = [f"herd7 {tool('herd7', '-version').strip()}"]
    lines += verdicts(plain[:LIMITED], limited=True)
    lines += verdicts(mixed[:MIXED], "-variant", "mixed", limited=True)
    # The dependencies of diy7 are false ones, such as x ^ x, which ordered.cat would take for real.
    lines += verdicts(list(dict.fromkeys(plain[LIMITED:] + generated)), limited=False)
    VERDICTS.write_bytes(lzma.compress("\n".join(lines).encode(), preset=9 | lzma.PRESET_EXTREME))
    print(f"{len(lines) - 1} programs, judged by {lines[0]}")


def main():
    argparse.ArgumentParser(description=__doc__).parse_args()
    unpack()
    record()


if __name__ == "__main__":
    main()
