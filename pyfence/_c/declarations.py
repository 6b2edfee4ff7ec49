"""What cffi is told about the C: read from the headers, so that it is declared once.

Run at build time only. A header's declarations are those of its ``extern "C"`` section, and
the inline functions after it. The functions and constants of a private header get a leading
underscore in ``pyfence.lib``. A function whose name ends in one is left out.
"""

import re
from collections.abc import Iterable, Iterator
from pathlib import Path

SECTION = re.compile(r'extern "C" \{\n#endif\n(.*?)#ifdef __cplusplus\n\}', re.DOTALL)
COMMENT = re.compile(r"/\*.*?\*/", re.DOTALL)
ENUM = re.compile(r"\benum\s*\{(.*?)\}", re.DOTALL)
INLINE = re.compile(r"^PYFENCE_INLINE_ (\w+ pyfence_\w+\([^(){};]*\))$", re.MULTILINE)
INTERNAL = re.compile(r"^\w+ pyfence_\w+_\([^(){};]*\);$", re.MULTILINE)
FUNCTION = re.compile(r"\b(pyfence_\w+)\(")

INTEGERS = {
    f"{letter}{bits}": f"{prefix}int{bits}_t"
    for letter, prefix in (("u", "u"), ("i", ""))
    for bits in (8, 16, 32, 64)
}
FLOATS = {"f32": "float", "f64": "double"}


def atomics() -> Iterator[str]:
    """The inline functions that atomics.h generates."""
    for name, ctype in (INTEGERS | FLOATS).items():
        stem = f"pyfence_atomic_{name}"
        updates = ["exchange", "fetch_add", "fetch_sub", "fetch_min", "fetch_max"]
        if name in INTEGERS:
            updates += ["fetch_and", "fetch_or", "fetch_xor"]
        yield f"{ctype} {stem}_load(const {ctype} *, int);"
        yield f"void {stem}_store({ctype} *, {ctype}, int);"
        yield f"bool {stem}_compare_exchange({ctype} *, {ctype} *, {ctype}, int);"
        yield from (f"{ctype} {stem}_{update}({ctype} *, {ctype}, int);" for update in updates)


def section(header: Path) -> str:
    text = header.read_text(encoding="utf-8")
    if not (found := SECTION.search(text)):
        return ""
    inline = [f"{prototype};\n" for prototype in INLINE.findall(text, found.end())]
    return INTERNAL.sub("", "".join([COMMENT.sub("", found[1]), *inline]))


def gather(public: Iterable[Path], private: Iterable[Path]) -> tuple[str, str]:
    """The text for ``cdef()`` and the text for ``set_source()``."""
    declared: list[str] = []
    source: list[str] = []
    aliases: list[str] = []
    for headers, hidden in ((public, False), (private, True)):
        for header in in_dependency_order(list(headers)):
            text = section(header)
            if not text:
                continue
            source.append(f'#include "{header.as_posix()}"')
            if hidden:
                constants = re.findall(r"\bPYFENCE_\w+", " ".join(ENUM.findall(text)))
                for name in sorted({*FUNCTION.findall(text), *constants}):
                    aliases.append(f"#define _{name} {name}")
                    text = re.sub(rf"\b{name}\b", f"_{name}", text)
            declared.append(text)
    return "\n".join(declared), "\n".join(source + aliases)


def in_dependency_order(headers: list[Path]) -> list[Path]:
    """Each header after those that it includes."""
    by_name = {header.name: header for header in headers}
    ordered: dict[Path, None] = {}

    def visit(header: Path) -> None:
        text = header.read_text(encoding="utf-8")
        for name in re.findall(r'#include "(?:.*/)?(.*)"', text):
            if name in by_name and name != header.name:
                visit(by_name[name])
        ordered[header] = None

    for header in sorted(headers):
        visit(header)
    return list(ordered)
