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
# What a compiled program holds of the library, where pointers have 64 bits.
ABI = """
#include "fixed_fifo.h"
#define AT(field, offset) _Static_assert(offsetof(pyfence_fixed_fifo, field) == offset, #field);
AT(shared, 0) AT(record_size, 8) AT(polled_size, 24) AT(writing, 160) AT(reading, 328)
AT(writing.position, 160) AT(writing.end, 168) AT(writing.origin, 176) AT(writing.ahead, 184)
_Static_assert(sizeof(pyfence_fixed_fifo) == 496, "the size");
int pyfence_fixed_fifo_open_window_(pyfence_fixed_fifo *, pyfence_window_ *, uint64_t, int64_t);
void pyfence_fixed_fifo_copy_long_(void *, const void *, uint64_t);
void pyfence_fixed_fifo_wake_(uint32_t *);
"""
MAIN_TARGETS = [target for target in TARGETS if target.name.endswith(("-x86_64", "-aarch64"))]


@pytest.mark.parametrize(
    "target",
    [target for target in TARGETS if target.name != "unknown-compiler"],
    ids=lambda target: target.name,
)
def test_a_short_buffer_with_a_variable_size_gets_no_warning(target):
    for words in (3, 13):
        target.compile(CALLS.format(words=words, size="size"), "-O3", *STRICT, "-S", "-o-")


@pytest.mark.parametrize("target", MAIN_TARGETS, ids=lambda target: target.name)
def test_a_short_record_of_constant_size_calls_only_the_slow_paths(target):
    code = target.compile(CALLS.format(words=8, size="sizeof record"), "-O2", "-S", "-o-")
    called = set(re.findall(r"mem(?:cpy|move)|pyfence_\w+", code))
    assert called == {"pyfence_fixed_fifo_open_window_", "pyfence_fixed_fifo_wake_"}


@pytest.mark.parametrize("target", MAIN_TARGETS, ids=lambda target: target.name)
def test_the_handle_and_the_slow_paths_keep_their_abi(target):
    code = target.compile(ABI + CALLS.format(words=512, size="size"), "-O2", "-S", "-o-")
    assert set(re.findall(r"pyfence_\w+", code)) == set(re.findall(r"(pyfence_\w+)\(", ABI))
