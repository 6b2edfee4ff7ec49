"""What a Violation says, and that the fences it proposes work when they are typed in."""

import pickle
import runpy
import textwrap

import pytest
from scenarios import raise_flag, sharing, violation
from support import python

import pyfence as pf
from pyfence import model

pytestmark = pytest.mark.one_backend

MESSAGE_PASSING = """\
import pyfence as pf
from pyfence import model

def scenario():
    buf = model.Memory(64)

    def writer():
        buf[8] = 42
        buf[0] = 1

    def reader():
        while not buf[0]:
            pass
        if buf[8] != 42:
            raise ValueError("no data")

    return writer, reader
"""

REPORT = """\
reader raised ValueError: no data

The shortest failing execution found, with memory="weak":

     writer              reader
     -----------------   ----------------
  1  write buf[8] = 42                      mp.py:8  buf[8] = 42
     ^ missed by the read at 4
  2  write buf[0] = 1                       mp.py:9  buf[0] = 1
  3                      read buf[0]: 1     mp.py:12  while not buf[0]:
  4                      read buf[8]: 0     mp.py:14  if buf[8] != 42:
                         ^ STALE: missed the write at 1
                         raise ValueError   mp.py:15  raise ValueError("no data")

With these fences, every execution was checked and none fails:
  mp.py:9: pf.wmb() before `buf[0] = 1`
  mp.py:14: pf.rmb() before `if buf[8] != 42:`"""


@pytest.fixture
def load(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def load(source, name="mp.py"):
        (tmp_path / name).write_text(source)
        return runpy.run_path(str((tmp_path / name).resolve()))["scenario"]

    return load


def test_the_whole_report(load):
    assert str(violation(load(MESSAGE_PASSING))) == REPORT


def test_the_report_is_the_same_in_every_process():
    script = MESSAGE_PASSING + "model.check(scenario)"
    errors = [python(script, check=False, PYTHONHASHSEED=seed).stderr for seed in "12"]
    first, second = (text[text.index("model.Violation") :] for text in errors)
    assert first == second
    assert "STALE" in first


def test_a_violation_is_an_assertion_error_with_the_thread_s_error_as_its_cause(load):
    failure = violation(load(MESSAGE_PASSING))
    assert isinstance(failure, AssertionError)
    assert isinstance(failure, pf.Error)
    assert (failure.kind, repr(failure.__cause__)) == ("exception", "ValueError('no data')")


def test_a_violation_can_be_pickled(load):
    failure = violation(load(MESSAGE_PASSING))
    copy = pickle.loads(pickle.dumps(failure))
    assert (str(copy), copy.kind, copy.fixes) == (REPORT, "exception", failure.fixes)


def test_pytest_fail_in_a_thread_is_a_violation():
    assert "Failed: no" in str(violation(sharing(lambda buf: pytest.fail("no"))))


def test_outcomes_reports_a_failure_too():
    with pytest.raises(model.Violation):
        model.outcomes(sharing(raise_flag, lambda buf: 1 // buf[0]))


def test_the_shortest_failure_is_shown_and_not_the_first_found():
    def write(buf):
        for value in range(1, 6):
            buf[0] = value

    def read(buf):
        assert buf[0] not in (2, 5)

    text = str(violation(sharing(write, read)))
    assert "write buf[0] = 2" in text
    assert "write buf[0] = 3" not in text


def test_what_has_no_bearing_on_the_failure_is_left_out():
    def bystander(buf):
        buf[99] = 1

    scenario = sharing(bystander, raise_flag, lambda buf: 1 // (buf[0] - 1))
    assert "buf[99]" not in str(violation(scenario))


def test_a_plain_race_has_no_stale_read_and_no_fence_for_it():
    def scenario():
        buf = model.Memory(8, name="counter")

        def add():
            buf[0] += 1

        @model.at_end
        def both_count(results):
            assert buf[0] == 2

        return add, add

    failure = violation(scenario)
    assert "write counter[0] = 1" in str(failure)
    assert "STALE" not in str(failure)
    assert "No fence can fix this" in str(failure)
    assert failure.fixes == ()


def test_a_hang_shows_the_value_that_never_changes():
    def wait(buf):
        while buf[0] != 2:
            pass

    assert "buf[0] stays 1" in str(violation(sharing(raise_flag, wait)))


def test_fixes_can_be_turned_off(load):
    failure = violation(load(MESSAGE_PASSING), fixes=False)
    assert (failure.fixes, str(failure)) == ((), REPORT.partition("\n\nWith")[0])


def with_fixes(source, fixes):
    lines = source.splitlines(keepends=True)
    for fix in reversed(fixes):
        head, _, tail = lines[fix.line - 1].partition(fix.before)
        joint = "; " if head.strip() else f"\n{head}"
        lines[fix.line - 1] = f"{head}{fix.fence}{joint}{fix.before}{tail}"
    return "".join(lines)


def protocol(threads):
    head = MESSAGE_PASSING.partition("    def writer")[0]
    return head + textwrap.indent(textwrap.dedent(threads), "    ") + "\n    return one, two\n"


PROTOCOLS = {
    "on one line": (
        """
        def one(): buf[8] = 42; buf[0] = 1
        def two(): flag = buf[0]; assert buf[8] or not flag
        """,
        ["pf.wmb()", "pf.rmb()"],
    ),
    "through helpers": (
        """
        def put(at, value):
            buf[at] = value
        def get(at):
            return buf[at]
        def one():
            put(8, 42)
            put(0, 1)
        def two():
            if get(0):
                assert get(8)
        """,
        ["pf.wmb()", "pf.rmb()"],
    ),
    "in a loop": (
        """
        def one():
            for at in (2, 1, 0):
                buf[at] = 1
        def two():
            seen = []
            for at in (0, 1, 2):
                seen.append(buf[at])
            assert seen == sorted(seen)
        """,
        ["pf.wmb()", "pf.rmb()"],
    ),
    "half fenced": (
        """
        def one():
            buf[8] = 42
            pf.wmb()
            buf[0] = 1
        def two():
            if buf[0]:
                assert buf[8]
        """,
        ["pf.rmb()"],
    ),
    "store buffering": (
        """
        def one():
            buf[0] = 1
            pf.wmb()
            return buf[1]
        def two():
            buf[1] = 1
            return buf[0]
        model.at_end(lambda seen: 1 // sum(seen))
        """,
        ["pf.mb()", "pf.mb()"],
    ),
    "a hang": (
        """
        def one():
            buf[8] = 1
            buf[0] = 1
            while buf[8] != 2:
                pass
        def two():
            while not buf[0]:
                pass
            buf[8] = 2
        """,
        ["pf.wmb()", "pf.fence(pf.ACQUIRE)"],
    ),
}


@pytest.mark.parametrize("name", PROTOCOLS)
def test_the_proposed_fences_are_the_weakest_and_work_when_typed_in(load, name):
    threads, expected = PROTOCOLS[name]
    source = protocol(threads)
    fixes = violation(load(source)).fixes
    assert [fix.fence for fix in fixes] == expected
    assert model.check(load(with_fixes(source, fixes), "fixed.py")).executions > 0


def test_a_fence_between_two_accesses_of_one_statement_says_to_split_it(load):
    source = protocol("""
        def one():
            buf[8] = 42
            buf[0] = 1
        def two():
            assert (buf[0], buf[8]) != (1, 0)
        """)
    assert "split the statement, with pf.rmb() just before `buf[8]`" in str(violation(load(source)))


def test_code_without_a_source_file_still_gets_its_fences():
    exec(compile(MESSAGE_PASSING, "<typed in>", "exec"), namespace := {})
    fixes = violation(namespace["scenario"]).fixes
    assert [(fix.line, fix.fence) for fix in fixes] == [(9, "pf.wmb()"), (14, "pf.rmb()")]


def test_a_read_of_a_half_written_slice_is_marked_torn(load):
    source = protocol("""
        def one():
            buf[0:6] = (257).to_bytes(6, "little")
        def two():
            assert int.from_bytes(buf[0:6], "little") in (0, 257)
        """)
    assert "^ TORN: saw only part of the write of buf[0:6] at " in str(violation(load(source)))


def test_a_read_of_two_whole_writes_is_not_marked_torn(load):
    source = protocol("""
        def one():
            buf[0:4] = b"abcd"
            buf[0] = 42
        def two():
            assert bytes(buf[0:4]) != b"*bcd"
        """)
    assert "TORN" not in str(violation(load(source), "sc"))
