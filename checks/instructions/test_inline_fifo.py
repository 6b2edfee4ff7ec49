"""What the inline calls of fixed_fifo.h compile to."""

import re

import pytest

from checks.common import STRICT
from checks.instructions.targets import TARGETS

CALLS = """
#include "fixed_fifo.h"
int relay(pyfence_fixed_fifo *from, pyfence_fixed_fifo *to, uint64_t size)
{{
    uint64_t record[{words}];
    int status = pyfence_fixed_fifo_get(from, record, {size}, 0);
    (void)size;
    return status ? status : pyfence_fixed_fifo_put(to, record, {size}, 0);
}}
"""


@pytest.mark.parametrize(
    "target",
    [target for target in TARGETS if target.name != "unknown-compiler"],
    ids=lambda target: target.name,
)
def test_a_short_buffer_with_a_variable_size_gets_no_warning(target):
    for words in (3, 13):
        target.compile(CALLS.format(words=words, size="size"), "-O3", *STRICT, "-S", "-o-")


@pytest.mark.parametrize(
    "target",
    [target for target in TARGETS if target.name.endswith(("-x86_64", "-aarch64"))],
    ids=lambda target: target.name,
)
def test_a_short_record_of_constant_size_calls_only_the_slow_paths(target):
    code = target.compile(CALLS.format(words=8, size="sizeof record"), "-O2", "-S", "-o-")
    called = set(re.findall(r"mem(?:cpy|move)|pyfence_\w+", code))
    assert called == {"pyfence_fixed_fifo_open_window_", "pyfence_fixed_fifo_wake_"}
