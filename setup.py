"""Builds the C library and the extension modules. Everything else is in pyproject.toml."""

import os
import runpy
import shutil
import sys
import sysconfig
from pathlib import Path

from setuptools import Extension, setup
from setuptools.command.build_ext import build_ext

CPYTHON = sys.implementation.name == "cpython"
ABI3 = CPYTHON and not sysconfig.get_config_var("Py_GIL_DISABLED")
LINUX = sysconfig.get_platform().startswith("linux")
REORDERING = ABI3 and sysconfig.get_platform() == "linux-x86_64" and sys.maxsize > 2**32

PLAN = runpy.run_path("pyfence/_c/modules.py")
files, library_sources = PLAN["files"], PLAN["library_sources"]
MODULES = {f"pyfence.{module.name}": module for module in PLAN["modules"](CPYTHON, REORDERING)}


class BuildExtensions(build_ext):
    def flags(self) -> list[str]:
        if self.compiler.compiler_type == "msvc":
            return ["/std:c11"]  # its default is C89 with extensions, and has no _Static_assert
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
            [path.as_posix() for path in library_sources()],
            output_dir=self.build_temp,
            extra_postargs=[*self.flags(), no_lto],
        )
        super().build_extensions()

    def build_extension(self, ext: Extension) -> None:
        ext.sources = [path.as_posix() for path in MODULES[ext.name].sources]
        ext.extra_compile_args = self.flags()
        ext.extra_link_args = ["-pthread"] if LINUX else []
        if ext.name == "pyfence._reordering":
            ext.libraries = ["dl", "rt"]  # parts of libc only since glibc 2.34
        if MODULES[ext.name].has_library:
            ext.extra_objects = self.library_objects
        elif self.compiler.compiler_type != "msvc":
            ext.extra_compile_args.append("-fcommon")  # merges tentative definitions, as MSVC does
        super().build_extension(ext)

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


extensions = [
    Extension(
        name,
        sources=[],  # build_extension() adds them, so that no sdist has the generated ones
        depends=[path.as_posix() for path in files("**/*.[ch]", "src", "pyfence/_c")],
        include_dirs=["src", "."],
        define_macros=[*module.macros.items(), *[("Py_LIMITED_API", "0x030B0000")] * ABI3],
        py_limited_api=ABI3,
    )
    for name, module in MODULES.items()
]

setup(
    ext_modules=extensions,
    cmdclass={"build_ext": BuildExtensions},
    options={"bdist_wheel": {"py_limited_api": "cp311"}} if ABI3 else {},
)
