"""The rules that keep src/ in layers. Each yields what breaks it."""

import graphlib
import re
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from checks.common import run

# A layer uses only itself and those before it. The first is the files in src/ itself.
LAYERS = [".", "os", "wait", "handoff", "shm", "sync", "channel", "cuda", "selftest"]
PORTABLE = ["shm", "sync", "channel", "selftest"]
ISO_C = """assert ctype errno float inttypes limits math stdarg stdbool stddef stdint stdio stdlib
    string time"""
SYSTEM_TEST = re.compile(
    r"^\s*#\s*(?:el)?if.*?\b(_WIN(?:32|64)|__(?:linux|unix|APPLE|MACH|ANDROID|CYGWIN|GLIBC|\w*BSD)"
    r"\w*|_POSIX_\w+|PYFENCE_HAS_SEGMENTS)\b",
    re.MULTILINE,
)

Graph = dict[Path, set[Path]]


def texts(src: Path) -> dict[Path, str]:
    """By the path from `src`, with continued lines joined."""
    return {
        path.relative_to(src): path.read_text(encoding="utf-8").replace("\\\n", "")
        for path in sorted(src.rglob("*"))
        if path.suffix in (".c", ".h", ".cuh")
    }


def includes(src: Path) -> Graph:
    def find(file: Path, name: str) -> Path:
        beside = src / file.parent / name
        return (beside if beside.exists() else src / name).resolve().relative_to(src.resolve())

    return {
        file: {find(file, name) for name in re.findall(r'#\s*include\s*"(.*?)"', text)}
        for file, text in texts(src).items()
    }


def calls(src: Path, scratch: Path) -> Graph:
    """Which object file needs a symbol of which, on this system."""

    def symbols(file: Path) -> list[list[str]]:
        target = scratch / f"{'-'.join(file.parts)}.o"
        run("cc", "-c", f"-I{src}", src / file, "-o", target)
        return [line.split()[:2] for line in run("nm", "-gP", target).splitlines()]

    files = [file for file in texts(src) if file.suffix == ".c"]
    with ThreadPoolExecutor(2) as pool:
        tables = dict(zip(files, pool.map(symbols, files), strict=True))
    home = {name: file for file in files for name, kind in tables[file] if kind != "U"}
    return {
        file: {home[name] for name, _ in tables[file] if name in home} - {file} for file in files
    }


def out_of_order(graph: Graph) -> Iterator[str]:
    for file, used in graph.items():
        if str(file.parent) not in LAYERS:
            yield f"{file} is in no layer; add its folder to LAYERS"
            continue
        allowed = LAYERS[: LAYERS.index(str(file.parent)) + 1]
        yield from (f"{file} uses {it}" for it in sorted(used) if str(it.parent) not in allowed)
    try:
        graphlib.TopologicalSorter(graph).prepare()
    except graphlib.CycleError as error:
        yield "a circle: " + " -> ".join(map(str, reversed(error.args[1])))


def system_tests(src: Path) -> Iterator[str]:
    for file, text in texts(src).items():
        if file.parent.name != "os":
            yield from (f"{file} tests {macro}" for macro in SYSTEM_TEST.findall(text))


def system_headers(src: Path) -> Iterator[str]:
    """In the portable layers, and in the headers of src/os that they include."""
    found, graph = texts(src), includes(src)
    files = [file for file in found if file.parent.name in PORTABLE]
    for file in files:
        files += [it for it in graph[file] if it.parent.name == "os" and it not in files]
        for name in re.findall(r"#\s*include\s*<(.*?)>", found[file]):
            if name.removesuffix(".h") not in ISO_C.split():
                yield f"{file} includes <{name}>"


def broken(src: Path, scratch: Path) -> list[str]:
    return [
        *(f"includes: {problem}" for problem in out_of_order(includes(src))),
        *(f"calls: {problem}" for problem in out_of_order(calls(src, scratch))),
        *system_tests(src),
        *system_headers(src),
    ]
