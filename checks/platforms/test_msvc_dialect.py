"""The library as MSVC would see it: its branches of each #if, and no extension of GCC's.

Clang in Microsoft's mode reads it with MinGW's C library. That is no run of MSVC itself.
"""

import re
from pathlib import Path

import pytest

from checks.common import SOURCES, STRICT, run
from checks.instructions.targets import BY_NAME

PRELUDE = Path(__file__).with_name("stand_ins") / "microsoft_crt.h"
HEADERS = ["-ffreestanding", "-include", PRELUDE, "-idirafter", "/usr/share/mingw-w64/include"]
FLAGS = ["-std=c11", *STRICT, "-Wvla", *HEADERS]
# Clang takes these in any mode.
GCC_ONLY = r"__attribute__|__builtin_(?!va_|offsetof)\w+|__atomic_\w+|__asm__|__typeof__|__int128"
GCC_ONLY += r"|__thread\b|__restrict__|\[static\b"


def faults(source):
    compiler = [*BY_NAME["msvc-x64"].command.split(), *FLAGS]
    run(*compiler, "-fsyntax-only", source)
    # Without the system's headers, which this pass would only expand into extensions of their own.
    parts = re.split(r'(?m)^# \d+ "(.*)"(.*)$', run(*compiler, "-E", source))
    pieces = zip(parts[2::3], parts[3::3], strict=True)
    return re.findall(GCC_ONLY, "".join(text for flags, text in pieces if "3" not in flags))


def test_the_library_keeps_to_it():
    found = {path.name: faults(path) for path in sorted(SOURCES.rglob("*.c"))}
    assert {name: words for name, words in found.items() if words} == {}


@pytest.mark.parametrize(
    "code",
    [
        "int f(int x) { return __builtin_expect(x, 0); }",
        "#include <string.h>\n__attribute__((noinline)) void f(void) {}",
        "int f(int n) { int a[n]; return a[0] = 0; }",
        "void *f(void *p) { return p + 1; }",
    ],
)
def test_an_extension_is_noticed(tmp_path, code):
    (source := tmp_path / "probe.c").write_text(code + "\n")
    with pytest.raises(AssertionError):
        assert not faults(source)
