"""Builds the C library and the two extension modules. Everything else is in pyproject.toml."""

import os
import runpy
import shutil
import sys
import sysconfig
from pathlib import Path

import cffi
from setuptools import Extension, setup
from setuptools.command.build_ext import build_ext

CPYTHON = sys.implementation.name == "cpython"
ABI3 = CPYTHON and not sysconfig.get_config_var("Py_GIL_DISABLED")
LINUX = sysconfig.get_platform().startswith("linux")
LIBRARY = ("src", "src/os", "src/wait", "src/handoff", "src/shm", "src/channel")


def files(pattern: str, *folders: str) -> list[Path]:
    return sorted(path for folder in folders for path in Path(folder).glob(pattern))


def extension(name: str, *folders: str) -> Extension:
    return Extension(
        name,
        sources=[path.as_posix() for path in files("*.c", *folders)],
        depends=[path.as_posix() for path in files("*.[ch]", *LIBRARY, *folders)],
        include_dirs=["src", "."],
        define_macros=[("Py_LIMITED_API", "0x030B0000")] if ABI3 else [],
        py_limited_api=ABI3,
    )


class BuildExtensions(build_ext):
    def flags(self) -> list[str]:
        if self.compiler.compiler_type == "msvc":
            return []
        flags = ["-O2", "-fvisibility=hidden"]
        if "CFLAGS" not in os.environ:
            flags.append("-g0")  # Python's own -g slows the build and swells the wheel
        if LINUX:
            flags += ["-fno-plt", "-pthread"]
        if sysconfig.get_platform() == "linux-aarch64":
            flags.append("-moutline-atomics")
        return flags

    def build_extensions(self) -> None:
        # Users link these objects too, with any compiler, so they must hold machine code.
        no_lto = "/GL-" if self.compiler.compiler_type == "msvc" else "-fno-lto"
        self.library_objects = self.compiler.compile(
            [path.as_posix() for path in files("*.c", *LIBRARY)],
            output_dir=self.build_temp,
            extra_postargs=[*self.flags(), no_lto],
        )
        super().build_extensions()

    def build_extension(self, ext: Extension) -> None:
        ext.extra_objects = self.library_objects
        ext.extra_compile_args = self.flags()
        ext.extra_link_args = ["-pthread"] if LINUX else []
        if ext.name == "pyfence._cffi":
            ext.sources = [self.write_cffi_source(), *ext.sources]
        super().build_extension(ext)

    def write_cffi_source(self) -> str:
        gather = runpy.run_path("pyfence/_c/declarations.py")["gather"]
        declared, source = gather(
            files("*.h", "src"), files("*.h", *LIBRARY[1:], "src/selftest", "pyfence/_c")
        )
        ffi = cffi.FFI()
        ffi.cdef(declared)
        ffi.set_source("pyfence._cffi", source)
        path = Path("build/generated/_cffi.c")
        path.parent.mkdir(parents=True, exist_ok=True)
        ffi.emit_c_code(str(path))
        return str(path)

    def run(self) -> None:
        """Also puts what `pyfence config` points at into the package."""
        super().run()
        package = Path("pyfence") if self.inplace else Path(self.build_lib, "pyfence")
        for stale in ("cmake", "include", "libs"):
            shutil.rmtree(package / stale, ignore_errors=True)
        for header in files("*.h", "src") + files("*.cuh", "src/cuda"):
            target = package / "include" / "pyfence" / header.relative_to("src")
            target.parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(header, target)
        (package / "libs").mkdir()
        self.compiler.create_static_lib(self.library_objects, "pyfence", str(package / "libs"))
        (package / "cmake").mkdir()
        for template in files("*.cmake", "cmake/wheel"):
            text = template.read_text(encoding="utf-8")
            text = text.replace("@version@", self.distribution.get_version())
            text = text.replace("@library@", self.compiler.library_filename("pyfence"))
            (package / "cmake" / template.name).write_text(text, encoding="utf-8")


extensions = [extension("pyfence._cffi", "src/selftest", "pyfence/_c")]
if CPYTHON:
    extensions.append(extension("pyfence._direct", "pyfence/_c", "pyfence/_c/direct"))

setup(
    ext_modules=extensions,
    cmdclass={"build_ext": BuildExtensions},
    options={"bdist_wheel": {"py_limited_api": "cp311"}} if ABI3 else {},
)
