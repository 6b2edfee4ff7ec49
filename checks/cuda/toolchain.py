"""Finds and runs nvcc and NVRTC. Neither needs a GPU."""

import ctypes
import functools
import os
import runpy
import shutil
import subprocess
import sysconfig
import tempfile
from pathlib import Path

HERE = Path(__file__).resolve().parent
ROOT = HERE.parent.parent
library_sources = runpy.run_path(str(HERE.parent / "common.py"))["library_sources"]
WHEELS = Path(sysconfig.get_path("platlib"), "nvidia")
TARGETS = (75, 80, 90)
STRICT = ("-std=c++17", "-Werror", "all-warnings", "-Xcompiler", "-Wall,-Wextra,-Werror")


class CompileError(Exception):
    """Carries the compiler's output."""


def run(*command: object) -> str:
    done = subprocess.run(
        [str(word) for word in command], capture_output=True, text=True, timeout=300, check=False
    )
    if done.returncode != 0:
        raise CompileError(f"{command[0]} returned {done.returncode}:\n{done.stdout}{done.stderr}")
    return done.stdout + done.stderr


@functools.cache
def _scratch() -> tempfile.TemporaryDirectory[str]:
    return tempfile.TemporaryDirectory(prefix="pyfence-cuda-")


def scratch() -> Path:
    """A new directory, which goes when the process ends."""
    return Path(tempfile.mkdtemp(dir=_scratch().name))


@functools.cache
def include_directory() -> Path:
    """Shows this checkout's headers under their installed names."""
    directory = scratch()
    (directory / "pyfence").symlink_to(ROOT / "src")
    return directory


@functools.cache
def find_nvcc() -> str:
    """The machine's nvcc, or else the one from PyPI."""
    wheel = WHEELS / "cu13" / "bin"
    found = shutil.which("nvcc", path=f"{os.environ['PATH']}{os.pathsep}{wheel}")
    if found is None:
        raise CompileError("no nvcc: install the CUDA toolkit, or run .ci/steps/70-cuda once")
    return found


@functools.cache
def toolkit() -> Path:
    """Asks nvcc where its toolkit is, since the program on PATH may be a wrapper."""
    plan = run(find_nvcc(), "--dryrun", "-ptx", HERE / "probes.cu")
    top = next(line for line in plan.splitlines() if line.startswith("#$ TOP="))
    return Path(top.partition("=")[2].strip()).resolve()


def include_options() -> list[str]:
    """What a compiler other than the native nvcc needs, to find these headers and libcu++."""
    directories = (include_directory(), toolkit() / "include" / "cccl", toolkit() / "include")
    return [f"-I{directory}" for directory in directories]


def nvcc(*arguments: object) -> str:
    # The wheels keep their libraries in lib/, and nvcc looks in lib64/.
    return run(find_nvcc(), f"-I{include_directory()}", f"-L{toolkit() / 'lib'}", *arguments)


def nvcc_ptx(source: Path, sm: int, *options: str) -> str:
    output = scratch() / "out.ptx"
    nvcc("-std=c++17", *options, f"-arch=sm_{sm}", "-ptx", source, "-o", output)
    return output.read_text()


def assemble(ptx: str, sm: int) -> bytes:
    """Only this step rejects an instruction that the target lacks."""
    directory = scratch()
    (directory / "in.ptx").write_text(ptx)
    nvcc(f"-arch=sm_{sm}", "-cubin", directory / "in.ptx", "-o", directory / "out.cubin")
    return (directory / "out.cubin").read_bytes()


@functools.cache
def _nvrtc(major: int) -> ctypes.CDLL:
    """Through ctypes, since the CUDA bindings can load only their own version."""
    folder = WHEELS / {12: "cuda_nvrtc", 13: "cu13"}[major] / "lib"
    library = folder / f"libnvrtc.so.{major}"
    if not library.exists():
        raise CompileError(f"no NVRTC {major}: run .ci/steps/70-cuda once")
    for builtins in folder.glob("libnvrtc-builtins.so.*"):  # NVRTC asks for it by name alone
        ctypes.CDLL(str(builtins))
    return ctypes.CDLL(str(library))


@functools.cache
def nvrtc_ptx(source: str, sm: int, *, oldest: bool = False) -> str:
    """Compiles as CuPy does: at run time, and with no system header in reach.

    `oldest` takes the compiler and the libcu++ of requirements-oldest.txt.
    """
    nvrtc, program = _nvrtc(12 if oldest else 13), ctypes.c_void_p()
    includes = [f"-I{include_directory()}", f"-I{WHEELS / 'cuda_cccl' / 'include'}"]
    options = ["-std=c++17", f"-arch=compute_{sm}", *(includes if oldest else include_options())]
    words = (ctypes.c_char_p * len(options))(*map(str.encode, options))

    def fetch(what: str) -> str:
        size = ctypes.c_size_t()
        nvrtc[f"nvrtcGet{what}Size"](program, ctypes.byref(size))
        text = ctypes.create_string_buffer(size.value)
        nvrtc[f"nvrtcGet{what}"](program, text)
        return text.value.decode()

    nvrtc.nvrtcCreateProgram(ctypes.byref(program), source.encode(), b"source.cu", 0, None, None)
    try:
        if nvrtc.nvrtcCompileProgram(program, len(words), words):
            raise CompileError(fetch("ProgramLog"))
        return fetch("PTX")
    finally:
        nvrtc.nvrtcDestroyProgram(ctypes.byref(program))


def build_program(source: Path, *options: str) -> Path:
    """Links a .cu program with the C library."""
    output = scratch() / source.stem
    nvcc(*STRICT, "-O2", *options, source, *_library_objects(), "-lpthread", "-o", output)
    return output


@functools.cache
def _library_objects() -> list[Path]:
    library = scratch() / "pyfence.o"
    run("gcc", "-O2", "-fPIC", "-r", *library_sources(), "-o", library)
    return [library]
