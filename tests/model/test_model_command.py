"""pyfence check, and the hardware's litmus results against the models."""

import json
import sys
from pathlib import Path

import pytest
from litmus_programs import SHAPES, outcomes

from pyfence._cli import main

pytestmark = pytest.mark.one_backend

PETERSON = Path(__file__).parents[2] / "examples" / "model" / "peterson.py"


@pytest.fixture
def pyfence(capsys, monkeypatch):
    monkeypatch.setattr(sys, "path", sys.path[:])

    def run(*arguments):
        status = main(arguments)
        text = capsys.readouterr().out
        return status, json.loads(text) if "--json" in arguments else text

    return run


def test_a_pass_exits_with_0(pyfence):
    status, text = pyfence("check", f"{PETERSON}:scenario")
    assert (status, text.split(":")[0]) == (0, "passed")


def test_a_violation_prints_the_report_and_exits_with_1(pyfence):
    status, text = pyfence("check", "--memory", "x86", f"{PETERSON}:without_fences")
    assert status == 1
    assert "STALE" in text
    assert "pf.mb() before" in text


def test_json_has_the_fixes(pyfence):
    _, report = pyfence("check", "--json", "--memory=x86", f"{PETERSON}:without_fences")
    assert (report["ok"], report["result"]) == (False, "exception")
    assert [(fix["file"], fix["fence"]) for fix in report["fixes"]] == [(str(PETERSON), "pf.mb()")]


def test_reaching_a_bound_exits_with_1(pyfence):
    status, report = pyfence("check", "--json", "--max-steps=2", f"{PETERSON}:scenario")
    assert (status, report["result"]) == (1, "incomplete")


def test_an_unfinished_search_says_how_far_it_got_and_with_which_seed(pyfence):
    status, text = pyfence("check", "--max-executions=1", "--seed=7", f"{PETERSON}:scenario")
    assert status == 1
    assert "% of the whole search" in text
    assert "(seed=7)" in text


def test_a_file_imports_its_neighbours_and_its_prints_stay_out_of_the_json(pyfence, tmp_path):
    (tmp_path / "neighbour_of_check.py").write_text("ANSWER = 42")
    (tmp_path / "a.py").write_text(
        "from neighbour_of_check import ANSWER\n"
        "print('hello')\n"
        "def scenario(): return [lambda: ANSWER]\n"
        "assert __name__ != '__main__'\n"
    )
    status, report = pyfence("check", "--json", "--outcomes", f"{tmp_path / 'a.py'}:scenario")
    assert (status, report["outcomes"]) == (0, ["(42,)"])


def test_a_missing_function_is_named(pyfence):
    status, text = pyfence("check", f"{PETERSON}:nothing")
    assert (status, "has no function 'nothing'" in text) == (1, True)


@pytest.mark.parametrize(
    "arguments", [[str(PETERSON)], ["missing.py:scenario"], [f"{PETERSON}:scenario", "--timeout=0"]]
)
def test_bad_usage_exits_with_2(pyfence, arguments):
    with pytest.raises(SystemExit, match="2"):
        pyfence("check", *arguments)


@pytest.mark.thorough
def test_the_matching_model_allows_whatever_the_hardware_does(pyfence):
    _, report = pyfence("litmus", "--json", "--seconds", "1")
    memory = "x86" if "86" in report["architecture"] else "weak"
    assert {result["shape"] for result in report["results"]} == {"SB", "MP", "LB"}
    for result in report["results"]:
        first, _, second = result["fence"].replace("none", "").partition("+")
        text = SHAPES[result["shape"]][0].format(first, second or first)
        seen = {outcome.replace(",", "") for outcome, count in result["outcomes"].items() if count}
        assert seen <= {outcome[:2] for outcome in outcomes(text, memory)}, result
