"""The compilers and architectures that fences.h serves, and how to see what they emit."""

import re
import tempfile
from dataclasses import dataclass
from pathlib import Path

from checks.common import SOURCES, STRICT, run
from checks.instructions import expected

MICROSOFT_HEADERS = Path(__file__).with_name("msvc")
MICROSOFT_DIALECT = "-Wno-deprecated -Wno-language-extension-token"


@dataclass(frozen=True)
class Target:
    name: str
    architecture: str  # PYFENCE_ARCH
    table: dict[str, str]
    command: str

    def compile(self, source: str, *flags: str) -> str:
        """Runs the compiler on `source`, which needs no C library. Returns what it printed."""
        headers = [f"-I{SOURCES}", *[f"-isystem{MICROSOFT_HEADERS}"] * ("msvc" in self.command)]
        command = [*self.command.split(), "-ffreestanding", *headers, "-xc", *flags, "-"]
        return run(*command, stdin=source + "\n")

    def functions(self, source: str, *flags: str) -> dict[str, list[str]]:
        """The instructions that each function of `source` becomes."""
        with tempfile.TemporaryDirectory() as folder:
            output = f"{folder}/probe.o"
            source = "void first(void) {}\n" + source  # Mach-O hides the first function's name
            self.compile(source, "-O2", *STRICT, *flags, "-ffunction-sections", "-c", "-o", output)
            return disassemble(output)


def disassemble(file: str) -> dict[str, list[str]]:
    options = ["-dr", "--no-show-raw-insn", "--no-leading-addr", "--no-print-imm-hex"]
    functions: dict[str, list[str]] = {}
    for line in run("llvm-objdump-16", *options, file).splitlines():
        if label := re.fullmatch(r"<(.+)>:", line):
            if not label[1].startswith(("$", ".L")):
                body = functions.setdefault(label[1].lstrip("_"), [])
        elif line[:1].isspace() and line.strip():
            body.append(" ".join(re.split(r" [#@] | <(?!unknown)|//|;", line)[0].split()))
    return functions


def _gcc(triple: str, flags: str = "") -> str:
    return f"{triple}-gcc {flags}"


def _clang(triple: str, flags: str = "") -> str:
    return f"clang-16 --target={triple} {flags}"


def _msvc(processor: str, flags: str = "") -> str:
    """Clang in Microsoft's mode, and hiding its own name, takes the branches that MSVC takes."""
    return _clang(f"{processor}-pc-windows-msvc", f"-U__clang__ {MICROSOFT_DIALECT} {flags}")


X86_64, ARMV7 = "x86_64-linux-gnu", "arm-linux-gnueabihf"
ARM64EC = "-U_M_ARM64 -D_M_ARM64EC=1 -D_M_X64=100 -D_M_AMD64=100"
MSVC_NO_SSE2 = "-march=i686 -D_mm_pause=__builtin_ia32_pause"  # Clang declares it for SSE2 alone
BOTH = [
    ("x86_64", "x86_64", expected.X86, X86_64, ""),
    ("x86_64-intel-syntax", "x86_64", expected.X86, X86_64, "-masm=intel"),
    ("x86", "x86", expected.X86, X86_64, "-m32 -msse2 -fno-pic"),
    ("x86-no-sse2", "x86", expected.X86_BEFORE_SSE2, X86_64, "-m32 -march=i686 -fno-pic"),
    ("mingw", "x86_64", expected.X86, "x86_64-w64-mingw32", ""),
    ("aarch64", "aarch64", expected.AARCH64, "aarch64-linux-gnu", ""),
    ("armv7", "armv7", expected.ARMV7, ARMV7, "-march=armv7-a+fp -marm"),
    ("armv7-thumb", "armv7", expected.ARMV7, ARMV7, "-march=armv7-a+fp -mthumb"),
    ("riscv64", "riscv64", expected.RISCV64, "riscv64-linux-gnu", ""),
    ("ppc64le", "ppc64", expected.POWER, "powerpc64le-linux-gnu", ""),
    ("s390x", "s390x", expected.S390X, "s390x-linux-gnu", "-march=z196"),
    ("s390x-z10", "s390x", expected.S390X_BEFORE_Z196, "s390x-linux-gnu", "-march=z10"),
]

TARGETS = [
    *(Target(f"gcc-{n}", arch, table, _gcc(triple, f)) for n, arch, table, triple, f in BOTH),
    *(Target(f"clang-{n}", arch, table, _clang(triple, f)) for n, arch, table, triple, f in BOTH),
    Target("clang-loongarch64", "loongarch", expected.LOONGARCH, _clang("loongarch64-linux-gnu")),
    Target("clang-macos-arm64", "aarch64", expected.AARCH64, _clang("arm64-apple-macos11")),
    Target("clang-macos-x86_64", "x86_64", expected.X86, _clang("x86_64-apple-macos11")),
    Target("clang-cl-x64", "x86_64", expected.X86, _clang("x86_64-pc-windows-msvc")),
    Target("clang-cl-arm64", "aarch64", expected.AARCH64, _clang("aarch64-pc-windows-msvc")),
    Target("msvc-x64", "x86_64", expected.X86, _msvc("x86_64")),
    Target("msvc-x86", "x86", expected.X86, _msvc("i686", "-msse2")),
    Target("msvc-x86-no-sse2", "x86", expected.X86_BEFORE_SSE2, _msvc("i686", MSVC_NO_SSE2)),
    Target("msvc-arm64", "aarch64", expected.AARCH64, _msvc("aarch64")),
    Target("msvc-arm64ec", "aarch64", expected.AARCH64, _msvc("aarch64", ARM64EC)),
    Target("unknown-architecture", "unknown", expected.FALLBACK, _clang("mips64el-linux-gnu")),
    Target(
        "unknown-compiler", "unknown", expected.FALLBACK, _gcc("aarch64-linux-gnu", "-U__GNUC__")
    ),
]
BY_NAME = {target.name: target for target in TARGETS}
