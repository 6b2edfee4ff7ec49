"""Finds every ordering in the C library and its bindings, and makes a copy in which each can be
taken away."""

import re
import shutil
import tomllib
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from checks.common import ROOT, SOURCES, library_sources

SCENARIOS = Path(__file__).resolve().parent / "scenarios"
BINDINGS = ROOT / "pyfence" / "_c"

# The first four define the orderings or pass on the caller's, the self-tests leave fences out on
# purpose, and no host runs device code.
NOT_HAND_OFFS = ("atomics.h", "fences.h", "fences.c", "_c/direct/fences.c", "selftest/", "cuda/")

# The tables of the TOML files: see test_mutations.py.
CHECKERS = ("model", "instructions", "crashes", "none")

# For each order of an access: what can be taken from it, and the order that is then left.
WEAKER = {
    "ACQUIRE": {"acquire": "PYFENCE_RELAXED"},
    "RELEASE": {"release": "PYFENCE_RELAXED"},
    "ACQ_REL": {"acquire": "PYFENCE_RELEASE", "release": "PYFENCE_ACQUIRE"},
    "SEQ_CST": {"seq_cst": "PYFENCE_RELAXED"},
}

ORDERING = re.compile(
    rf"\bPYFENCE_(?:(?P<order>{'|'.join(WEAKER)})\b"
    r"|(?P<fence>(?:ACQUIRE|RELEASE|SEQ_CST)_FENCE|(?:DMA_|IO_)?[RW]?MB|COMPILER_BARRIER)"
    r"\s*\(\s*\))"
)
NOT_CODE = re.compile(r'/\*.*?\*/|//[^\n]*|"(?:\\.|[^"\\\n])*"', re.DOTALL)
DEFINITION = re.compile(r"^(?:#define\s+(\w+)|[A-Za-z_][^\n;(]*?\b(\w+)\()", re.MULTILINE)


@dataclass(frozen=True)
class Site:
    """One ordering that can be taken away."""

    name: str  # FILE:FUNCTION:WHAT, then :2, :3 and so on for more of the same in that function
    file: str  # relative to src/, or for the bindings to pyfence/
    line: int
    span: tuple[int, int]  # of its text in the file
    weaker: str  # the text that takes its place
    is_fence: bool


def find(sources: Path = SOURCES, bindings: Path = BINDINGS) -> list[Site]:
    files = {
        path.relative_to(base).as_posix(): path
        for folder, base in ((sources, sources), (bindings, bindings.parent))
        for path in sorted(folder.rglob("*.[ch]"))
    }
    return [
        site
        for file, path in files.items()
        if not file.startswith(NOT_HAND_OFFS)
        for site in _find_in(file, path.read_text())
    ]


def _find_in(file: str, text: str) -> Iterator[Site]:
    code = NOT_CODE.sub(lambda match: re.sub(r"[^\n]", " ", match[0]), text)
    seen: Counter[str] = Counter()
    for match in ORDERING.finditer(code):
        before = code[: match.start()]
        fence = match["fence"]
        is_last_argument = before.rstrip().endswith(",") and code[match.end()] == ")"
        if file.startswith("_c/") and not fence and not is_last_argument:
            continue  # the bindings also compare and list the orders that Python passes
        function = "".join(DEFINITION.findall(before)[-1])
        left = "(void)0" if fence == "COMPILER_BARRIER" else "PYFENCE_COMPILER_BARRIER()"
        choices = {fence.lower(): left} if fence else WEAKER[match["order"]]
        for what, weaker in choices.items():
            name = f"{file}:{function}:{what}"
            seen[name] += 1
            if seen[name] > 1:
                name += f":{seen[name]}"
            yield Site(name, file, before.count("\n") + 1, match.span(), weaker, bool(fence))


def left_to(checker: str) -> dict[str, str]:
    """The sites that ThreadSanitizer leaves to one of CHECKERS, with the reasons."""
    return {
        name: reason
        for path in sorted(SCENARIOS.glob("*.toml"))
        for name, reason in tomllib.loads(path.read_text()).get(checker, {}).items()
    }


def switchable_copy(sites: Sequence[Site], destination: Path) -> None:
    """Copies src/ and _c/ so that one build serves all: `sites[pyfence_mutant]` is taken away.

    The build declares and defines `int pyfence_mutant`; -1 keeps every ordering.
    """
    shutil.copytree(SOURCES, destination, dirs_exist_ok=True)
    shutil.copytree(BINDINGS, destination / BINDINGS.name, dirs_exist_ok=True)
    for file, (start, end) in sorted({(site.file, site.span) for site in sites}, reverse=True):
        text = (destination / file).read_text()
        piece = text[start:end]
        for number, site in enumerate(sites):
            if (site.file, site.span) == (file, (start, end)):
                piece = _switch(f"pyfence_mutant == {number}", site, piece)
        (destination / file).write_text(text[:start] + piece + text[end:])


def library_in(copy: Path) -> list[Path]:
    """The library's C files in a switchable copy."""
    return [copy / path.relative_to(SOURCES) for path in library_sources()]


def _switch(chosen: str, site: Site, text: str) -> str:
    if site.is_fence:
        return f"do {{ if ({chosen}) {site.weaker}; else {text}; }} while (0)"
    return f"({chosen} ? {site.weaker} : {text})"
