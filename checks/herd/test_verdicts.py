"""memory="weak" against herd7's recorded verdicts, which renew.py makes.

It must allow all that Arm's model of AArch64 does, and nothing that ordered.cat forbids, where that
was asked.
"""

import lzma

import pytest

from checks.herd import assembly
from checks.herd.renew import VERDICTS

LINES = lzma.decompress(VERDICTS.read_bytes()).decode().splitlines()[1:]
BATCH = 100


def differences(line):
    program, arm, *besides = line.split("\t")
    found = assembly.outcomes(program)
    if missed := set(arm.split()) - found:
        yield f"{program}: misses {sorted(missed)}"
    if besides and (forbidden := found - {*arm.split(), *besides[0].split()}):
        yield f"{program}: allows {sorted(forbidden)}"


def test_there_are_enough_programs():
    assert len(LINES) >= 2000


@pytest.mark.parametrize("start", range(0, len(LINES), BATCH))
def test_weak_lies_between_aarch64_and_what_is_ordered(start):
    assert [each for line in LINES[start : start + BATCH] for each in differences(line)] == []
