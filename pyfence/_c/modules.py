"""What the extension modules are made of. Run at build time only, in the project's root.

The C library is linked into one of them, so its process-wide state exists once. On CPython that is
`pyfence._direct`, which also holds and starts the cffi module; elsewhere it is `pyfence._cffi`.
`pyfence._selftest` calls the library there through pointers, which it is given when it is loaded.
`pyfence._reordering`, for `pyfence reorder`, needs nothing of the library.
"""

import re
import runpy
from pathlib import Path
from typing import NamedTuple

import cffi

_declarations = runpy.run_path(str(Path(__file__).with_name("declarations.py")))
atomics, gather = _declarations["atomics"], _declarations["gather"]

GENERATED = Path("build/generated")
PROTOTYPE = re.compile(r"^(?!static|typedef)[a-z][\w *]*?\b(pyfence_\w+)\([^{};]*\);", re.MULTILINE)

# cffi lets go of the GIL and keeps errno around each call. That costs more than these take, and far
# more if another thread wants the GIL. Only the second kind sets errno, or waits: as in the fast
# paths, briefly and for another call in C, which needs no GIL to end.
BRIEF = (
    r"\w*mb|(?:acquire|release|seq_cst)_fence|swap_[ui]\d+|gate_(?:try_\w+|free_count)|"
    r"atomic_\w+_(?:load|store|exchange|fetch_\w+)"
)
BRIEF_WITH_ERRNO = r"channel_(?:try_send|try_recv|try_peek|fileno)"


class Module(NamedTuple):
    name: str
    sources: list[Path]
    macros: dict[str, str]
    has_library: bool


def files(pattern: str, *folders: str) -> list[Path]:
    return sorted(path for folder in folders for path in Path(folder).glob(pattern))


def library(pattern: str) -> list[Path]:
    """The library's files below src/ itself."""
    return [path for path in files(f"*/{pattern}", "src") if path.parent.name != "selftest"]


def library_sources() -> list[Path]:
    return files("*.c", "src") + library("*.c")


def selftest_imports() -> dict[str, Path]:
    """The library's functions that the self-tests or inline functions call, with their headers."""
    text = "".join(path.read_text(encoding="utf-8") for path in files("*.[ch]", "src/selftest"))
    named = set(re.findall(r"\bpyfence_\w+", text))
    return {
        name: header
        for header in files("*.h", "src") + library("*.h")
        for name in PROTOTYPE.findall(header.read_text(encoding="utf-8"))
        if name in named or name.endswith("_")
    }


def keeping_the_gil(source: str) -> str:
    """If cffi ever writes its wrappers differently, nothing matches and the calls stay correct."""
    for names, kept in ((BRIEF, r"\2"), (BRIEF_WITH_ERRNO, r"\1\2\3")):
        wrapper = (
            r"  Py_BEGIN_ALLOW_THREADS\n(  _cffi_restore_errno\(\);\n)"
            rf"(  \{{ (?:result = )?_?pyfence_(?:{names})\(.*\n)"
            r"(  _cffi_save_errno\(\);\n)  Py_END_ALLOW_THREADS\n"
        )
        source = re.sub(wrapper, kept, source)
    return source


def write_cffi_source(name: str, declared: str, source: str) -> Path:
    ffi = cffi.FFI()
    ffi.cdef(declared)
    ffi.set_source(f"pyfence.{name}", source, compiler_verbose=False)
    GENERATED.mkdir(parents=True, exist_ok=True)
    path = GENERATED / f"{name}.c"
    ffi.emit_c_code(str(path))
    path.write_text(keeping_the_gil(path.read_text(encoding="utf-8")), encoding="utf-8")
    return path


def modules(cpython: bool, reordering: bool = False) -> list[Module]:
    """Also writes their generated sources."""
    imports = selftest_imports()
    includes = "".join(f'\n#include "{path.as_posix()}"' for path in sorted({*imports.values()}))

    declared, source = gather(files("*.h", "src"), library("*.h") + files("*.h", "pyfence/_c"))
    table = ", ".join(f"(void (*)(void)){name}" for name in imports)
    bindings = write_cffi_source(
        "_cffi",
        "\n".join([declared, *atomics(), "void *_pyfence_selftest_imports(void);"]),
        f"{source}{includes}\nstatic void (*imports[])(void) = {{{table}}};\n"
        "static void *_pyfence_selftest_imports(void) { return imports; }",
    )

    # These macros turn each prototype into the tentative definition of a pointer.
    pointers = {name: f"(*{name}_import)" for name in imports}
    declared, source = gather([], files("*.h", "src/selftest"))
    copies = "".join(
        f"memcpy(&{name}_import, table + {i}, sizeof *table);\n" for i, name in enumerate(imports)
    )
    selftest = write_cffi_source(
        "_selftest",
        f"{declared}\nvoid _pyfence_selftest_link(void *);",
        f"#include <string.h>\n{source}{includes}\n"
        "static void _pyfence_selftest_link(void *imports) {\n"
        f"void (**table)(void) = imports;\n{copies}}}",
    )

    main = [bindings, *files("*.c", "pyfence/_c", *["pyfence/_c/direct"] * cpython)]
    return [
        Module("_direct" if cpython else "_cffi", main, {}, True),
        Module("_selftest", [selftest, *files("*.c", "src/selftest")], pointers, False),
        *[Module("_reordering", files("*.c", "pyfence/_c/reorder"), {}, False)] * reordering,
    ]
