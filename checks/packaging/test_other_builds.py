"""C, C++, Cython and numba code uses pyfence, from a wheel or through CMake."""

import shlex
import shutil
import sys

import pytest

from checks import wheels
from checks.common import ROOT, SOURCES, STRICT, run

pytestmark = pytest.mark.timeout(600)

EXAMPLES = ROOT / "examples"
CMAKE = wheels.TOOLS / "cmake"
# It takes each slow path of the inline calls, which a shared library must therefore export.
INLINE_FIFO = """
#include <pyfence/fixed_fifo.h>
static uint64_t memory[1024], sent[512] = {42}, got[512];
int main(void)
{
    pyfence_fixed_fifo fifo;
    return pyfence_fixed_fifo_create(&fifo, memory, sizeof memory, sizeof sent, 0) ||
           pyfence_fixed_fifo_put(&fifo, sent, sizeof sent, 0) ||
           pyfence_fixed_fifo_get(&fifo, got, sizeof got, 0) || got[0] != 42;
}
"""


@pytest.fixture(scope="module")
def python(site):
    """Runs this interpreter, which has Cython and numba, with the wheel's pyfence in front."""

    def python(*arguments, cwd=site):
        return run(sys.executable, *arguments, cwd=cwd, PYTHONPATH=site)

    assert python("-c", "import pyfence; print(pyfence.__file__)", cwd="/").startswith(str(site))
    return python


def assert_c_feeds_python(python, flags, folder):
    producer, example = folder / "producer", EXAMPLES / "c_producer"
    run("cc", *STRICT, example / "producer.c", *shlex.split(flags), "-o", producer)
    output = python(example / "consumer.py", producer)
    assert output == "100000 samples in order, with a sum of 2499975000.0\n"


def cmake_build(source, build, *options):
    run(CMAKE, "-S", source, "-B", build, "-Werror=dev", *options)
    run(CMAKE, "--build", build, "--parallel", 2)


def assert_cpp_runs(build, *options):
    cmake_build(EXAMPLES / "cpp_cmake", build, f"-DCMAKE_CXX_FLAGS={' '.join(STRICT)}", *options)
    assert run(build / "flag") == "data = 42\n"
    assert run(build / "lines").splitlines() == [f"line {i + 1}" for i in range(1000)]
    assert "pyfence" not in run("nm", "--extern-only", build / "flag") + run("ldd", build / "flag")


def test_a_c_producer_built_with_pyfence_config(python, tmp_path):
    assert_c_feeds_python(python, python("-m", "pyfence", "config", "--cflags", "--libs"), tmp_path)


def test_a_cython_module(python, tmp_path):
    folder = shutil.copytree(EXAMPLES / "cython_module", tmp_path / "example")
    python("setup.py", "build_ext", "--inplace", cwd=folder)
    assert python("main.py", cwd=folder) == "data = 42\nsum = 332833500\n"


def test_numba_code(python):
    output = python(EXAMPLES / "numba_kernel/main.py")
    assert output == f"histogram = {[1_000_000] * 4}\nsum = 499500\n"


def test_cmake_add_subdirectory_from_the_sdist(sdist, tmp_path):
    run("tar", "-xf", sdist, cwd=tmp_path)
    [checkout] = tmp_path.iterdir()
    assert_cpp_runs(tmp_path / "build", f"-DPYFENCE_CHECKOUT={checkout}")


@pytest.mark.parametrize(("shared", "build_type"), [("OFF", ""), ("ON", "None")])
def test_cmake_find_package_and_pkg_config_after_a_move(python, shared, build_type, tmp_path):
    options = [f"-DBUILD_SHARED_LIBS={shared}", f"-DCMAKE_BUILD_TYPE={build_type}"]
    options.append("-DCMAKE_INSTALL_LIBDIR=lib")
    cmake_build(ROOT, tmp_path / "library", f"-DCMAKE_C_FLAGS={' '.join(STRICT)}", *options)
    run(CMAKE, "--install", tmp_path / "library", "--prefix", tmp_path / "first")
    shutil.rmtree(tmp_path / "library")
    prefix = (tmp_path / "first").rename(tmp_path / "moved")

    for pattern in ["*.h", "cuda/*.cuh"]:
        installed = {path.name for path in (prefix / "include/pyfence").glob(pattern)}
        assert installed == {path.name for path in SOURCES.glob(pattern)}
    assert_cpp_runs(tmp_path / "build", f"-DCMAKE_PREFIX_PATH={prefix}")

    def pkg_config(*options):
        return run("pkg-config", *options, "pyfence", PKG_CONFIG_PATH=prefix / "lib/pkgconfig")

    assert f"pyfence {pkg_config('--modversion')}" == python("-m", "pyfence", "--version")
    flags = f"{pkg_config('--cflags', '--libs')} -Wl,-rpath,{prefix}/lib"
    assert_c_feeds_python(python, flags, tmp_path)
    (tmp_path / "inline.c").write_text(INLINE_FIFO)
    run("cc", *STRICT, tmp_path / "inline.c", *shlex.split(flags), "-o", tmp_path / "inline")
    run(tmp_path / "inline")
