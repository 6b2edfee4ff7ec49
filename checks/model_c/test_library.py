"""Runs the real C hand-offs through pyfence.model: as they are, and without each ordering.

library.py says how to add a scenario.
"""

import fnmatch
import importlib

import pytest

from checks.model_c.library import HERE, SCENARIOS, SITES, Library
from checks.orderings import sites
from pyfence import model

for path in sorted(HERE.glob("scenarios/*.py")):
    importlib.import_module(f"checks.model_c.scenarios.{path.stem}")

NEEDS = [
    (function, site)
    for function, patterns in SCENARIOS.items()
    for site in SITES
    if any(fnmatch.fnmatch(site.name, pattern) for pattern in patterns)
]


def name(value):
    if isinstance(value, sites.Site):
        return value.name
    return f"{value.__module__.rpartition('.')[2]}.{value.__name__}"


@pytest.fixture(scope="module")
def library(tmp_path_factory):
    return Library(tmp_path_factory.mktemp("model_c"))


@pytest.mark.parametrize("function", SCENARIOS, ids=name)
def test_no_execution_fails(library, function):
    assert library.check(function).executions > 0


@pytest.mark.parametrize(("function", "site"), NEEDS, ids=name)
def test_an_execution_fails_without(library, function, site):
    with pytest.raises(model.Violation, match=r"STALE|LATE|OUT OF ORDER"):
        library.check(function, without=site)


@pytest.mark.parametrize(
    ("function", "site"), [need for need in NEEDS if "seq_cst" in need[1].name], ids=name
)
def test_an_execution_fails_with_only_acq_rel_for(library, function, site):
    with pytest.raises(model.Violation):
        library.check(function, without=site, weakly=True)


@pytest.mark.parametrize("site", sites.left_to("model"))
def test_a_scenario_needs_each_ordering_that_threadsanitizer_cannot_see(site):
    assert site in [site.name for _, site in NEEDS], f"add a scenario to {HERE / 'scenarios'}"


@pytest.mark.parametrize("function", SCENARIOS, ids=name)
def test_each_ordering_that_a_scenario_names_exists(function):
    names = [site.name for site in SITES]
    assert [each for each in SCENARIOS[function] if not fnmatch.filter(names, each)] == []
