"""The public headers compile cleanly wherever a caller puts them, and keep to their own names."""

import json
import re
import shutil

import pytest

from checks.common import SOURCES, STRICT, run
from checks.instructions.expected import FENCES
from checks.instructions.targets import BY_NAME, TARGETS

HEADERS = sorted(path.name for path in SOURCES.glob("*.h"))
OURS = "".join(f'#include "{name}"\n' for name in HEADERS)
LANGUAGES = {"c99": "c", "c11": "c", "c++17": "c++"}

# Each fence must be a single statement.
USE = "void use(int x) {{ {} }}\n".format(
    "".join(f"if (x) {macro}(); else {macro}();\n" for macro in FENCES.values())
)

COMMON_NAMES = "mb wmb rmb smp_mb dma_wmb barrier likely unlikely cpu_relax fence acquire release"
CALLERS_MACROS = "".join(
    f"#define {name}(...) not C\n#define {name.upper()} not C\n" for name in COMMON_NAMES.split()
)

POSIX = "pthread.h signal.h stdio.h stdlib.h string.h sys/mman.h sys/socket.h time.h unistd.h"
WINDOWS = "windows.h intrin.h stdio.h stdlib.h"


def includes(names):
    return "".join(f"#include <{name}>\n" for name in names.split())


@pytest.mark.parametrize("target", TARGETS, ids=lambda target: target.name)
def test_the_headers_are_clean_for_every_target(target):
    headers, standards = OURS, LANGUAGES
    if target.name.startswith("gcc"):  # the cross compilers come without C++
        standards = ["c99", "c11"]
    elif target.name == "unknown-compiler":
        headers, standards = '#include "fences.h"\n', ["c11"]
    for standard in standards:
        language = [f"-x{LANGUAGES[standard]}", f"-std={standard}"]
        target.compile(headers + USE, *language, *STRICT, "-fsyntax-only")


@pytest.mark.parametrize(
    "compiler, standard",
    [(compiler, standard) for compiler in ["gcc", "clang-16"] for standard in LANGUAGES]
    + [("x86_64-w64-mingw32-gcc", "c99")],
)
@pytest.mark.parametrize("ours_first", [True, False])
def test_the_headers_go_before_or_after_the_callers(compiler, standard, ours_first):
    system = includes(WINDOWS if "mingw" in compiler else POSIX)
    system += includes({"c99": "", "c11": "stdatomic.h", "c++17": "atomic thread"}[standard])
    parts = [OURS, system + CALLERS_MACROS]
    source = "".join(parts if ours_first else reversed(parts)) + USE
    language = [f"-x{LANGUAGES[standard]}", f"-std={standard}"]
    run(compiler, *language, *STRICT, f"-I{SOURCES}", "-fsyntax-only", "-", stdin=source)


@pytest.mark.parametrize("header", HEADERS)
def test_a_header_needs_no_other_before_it_and_may_come_twice(header):
    run(
        "gcc",
        "-xc",
        "-std=c99",
        *STRICT,
        f"-I{SOURCES}",
        "-fsyntax-only",
        "-",
        stdin=f'#include "{header}"\n' * 2,
    )


def test_the_fence_header_stands_alone(tmp_path):
    shutil.copy(SOURCES / "fences.h", tmp_path)
    source = '#include "fences.h"\n' + USE + "int main(void) { use(1); return 0; }\n"
    run("gcc", "-xc", "-nostdinc", f"-I{tmp_path}", "-o", f"{tmp_path}/alone", "-", stdin=source)
    run(tmp_path / "alone")


def test_no_macro_is_outside_the_prefix():
    text = "".join((SOURCES / name).read_text() for name in HEADERS)
    macros = re.findall(r"^\s*#\s*(?:define|undef)\s+(\w+)", text, re.MULTILINE)
    assert "PYFENCE_MB" in macros
    assert [name for name in macros if not name.startswith("PYFENCE_")] == []


def declared(target, source):
    """The names that `source` puts at file scope."""
    tree = json.loads(target.compile(source, "-Xclang", "-ast-dump=json", "-fsyntax-only"))
    names, nodes = set(), tree["inner"]
    for node in nodes:
        if "name" in node and not node.get("isImplicit"):
            names.add(node["name"])
        if node["kind"] == "EnumDecl":
            nodes += node["inner"]
    return names


@pytest.mark.parametrize("name", ["clang-x86_64", "msvc-arm64"])
def test_no_declaration_is_outside_the_prefix(name):
    target = BY_NAME[name]
    standard = includes("stdbool.h stddef.h stdint.h" + " intrin.h string.h" * ("msvc" in name))
    names = declared(target, OURS) - declared(target, standard)
    assert {"pyfence_mb", "PYFENCE_OK", "pyfence_atomic_u8_load"} <= names
    assert [name for name in names if not name.startswith(("pyfence_", "PYFENCE_"))] == []
