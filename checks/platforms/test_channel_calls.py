"""Every call of segment.h, channel.h and lock.h, from C: under sanitizers, and on other CPUs."""

import re
from pathlib import Path

import pytest

from checks.common import SOURCES, STRICT, library_sources, run

TESTS = sorted(Path(__file__).with_name("channel_calls").glob("*.c"))
FLAGS = ["-std=c99", *STRICT, "-pthread", f"-I{SOURCES}"]


@pytest.mark.parametrize(
    "compiler, emulator",
    [
        pytest.param(
            "gcc -O1 -g -fsanitize=address,undefined -fno-sanitize-recover", "", id="asan"
        ),
        pytest.param("musl-gcc -O2 -static", "", id="musl"),
        pytest.param("aarch64-linux-gnu-gcc -O2 -static", "qemu-aarch64", id="aarch64"),
        pytest.param("arm-linux-gnueabihf-gcc -O2 -static", "qemu-arm", id="armv7"),
        pytest.param("s390x-linux-gnu-gcc -O2 -static", "qemu-s390x", id="s390x"),
    ],
)
def test_the_calls_do_what_the_headers_say(compiler, emulator, tmp_path):
    run(*compiler.split(), *FLAGS, *library_sources(), *TESTS, "-o", tmp_path / "calls")
    output = run(*emulator.split(), tmp_path / "calls", PYFENCE_DIR=tmp_path)
    assert output.endswith(" ok\npassed\n")


def test_no_call_is_left_out():
    def functions(*paths):
        return set(re.findall(r"\b(pyfence_\w+)\(", "".join(map(Path.read_text, paths))))

    headers = [SOURCES / f"{name}.h" for name in ("segment", "channel", "lock")]
    assert functions(*headers) == functions(*TESTS)
