"""Runs the C hand-offs under ThreadSanitizer: as they are, and without each ordering in turn.

Each C file in scenarios/ is a program that hands plain data between threads (see scenario.h).
Taking any ordering out of src/ or pyfence/_c/ must make one of them report a data race. An ordering
that ThreadSanitizer cannot see is listed, with the reason, in a TOML file there: under [model],
[instructions] or [crashes] for the check that shows the need for it, or under [none].
"""

import os
import subprocess
import sysconfig
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from checks.orderings import sites

SITES = sites.find()
LEFT = {name: why for checker in sites.CHECKERS for name, why in sites.left_to(checker).items()}
SCENARIOS = sorted(path.stem for path in sites.SCENARIOS.glob("*.c"))
HERE = Path(__file__).parent

# Without -fno-builtin, GCC inlines a copy of constant size where the sanitizer cannot see it.
FLAGS = ["-std=gnu99", "-O1", "-g", "-fsanitize=thread", "-fno-builtin", "-pthread"]
WARNINGS = ["-Wall", "-Wextra", "-Werror"]
# A scenario may include a file of the bindings, and define only what it reaches of Python.
LINKING = ["-ffunction-sections", "-fdata-sections", "-Wl,--gc-sections"]
LINKING += ["-Wl,--wrap=pyfence_file_map,--wrap=pyfence_file_unmap"]
RACE = "ThreadSanitizer: data race"


@pytest.fixture(scope="module")
def programs(tmp_path_factory):
    """The folder of the scenarios' programs."""
    build = tmp_path_factory.mktemp("orderings")
    src = build / "src"
    sites.switchable_copy(SITES, src)
    (build / "mutant.h").write_text("extern int pyfence_mutant;\n")

    def gcc(*arguments):
        includes = ["-include", build / "mutant.h", f"-I{src}", f"-I{HERE}", f"-I{src}/_c"]
        includes += ["-isystem", sysconfig.get_path("include")]
        subprocess.run(["gcc", *FLAGS, *WARNINGS, *includes, *arguments], check=True)

    def compile_(source):
        output = build / f"{source.parent.name}-{source.stem}.o"
        gcc("-c", source, "-o", output)
        return output

    def link(name):
        gcc(*LINKING, sites.SCENARIOS / f"{name}.c", *objects, "-o", build / name)

    with ThreadPoolExecutor(os.cpu_count()) as pool:
        bindings = [src / "_c/guarded_fifo.c", src / "_c/fifo_rows.c"]
        sources = [*sites.library_in(src), *bindings, HERE / "scenario.c"]
        objects = list(pool.map(compile_, sources))
        list(pool.map(link, SCENARIOS))
    return build


def run(program, mutant):
    # The sanitizer's address space clashes with the wide randomisation of newer kernels.
    return subprocess.run(
        ["setarch", "-R", program, str(mutant)],
        env=os.environ | {"TSAN_OPTIONS": "halt_on_error=1 atexit_sleep_ms=0"},
        capture_output=True,
        text=True,
        timeout=120,
    )


def is_about(scenario, site):
    is_shared_layer = site.file.startswith(("shm/", "wait/"))
    return scenario.replace("direct_", "direct/") in site.file or (
        scenario == "channel" and is_shared_layer
    )


@pytest.mark.parametrize("scenario", SCENARIOS)
def test_the_library_has_no_race(programs, scenario):
    result = run(programs / scenario, mutant=-1)
    assert (result.returncode, result.stderr) == (0, ""), result.stderr


@pytest.mark.parametrize(
    "site", [site for site in SITES if site.name not in LEFT], ids=lambda site: site.name
)
def test_a_race_is_reported_without(programs, site):
    likeliest_first = sorted(SCENARIOS, key=lambda name: not is_about(name, site))
    # The sanitizer remembers only a few accesses to each word, so it may miss a race in one run.
    caught = any(
        RACE in run(programs / name, SITES.index(site)).stderr for name in likeliest_first * 3
    )
    assert caught, (
        f"no scenario needs the ordering at {site.file}:{site.line}; add one to "
        f'{sites.SCENARIOS}, or leave "{site.name}" to the model checker in a TOML file there'
    )


@pytest.mark.parametrize("name", LEFT)
def test_a_site_left_to_another_check_exists_and_has_a_reason(name):
    assert name in [site.name for site in SITES]
    assert LEFT[name].strip()


def test_every_kind_of_ordering_is_found(tmp_path):
    src, bindings = tmp_path / "src", tmp_path / "_c"
    src.mkdir(), bindings.mkdir()
    (bindings / "b.c").write_text(
        "int h(int o)\n{\n    return o == PYFENCE_ACQUIRE && load(p, PYFENCE_ACQUIRE);\n}\n"
    )
    (src / "a.c").write_text(
        "/* PYFENCE_ACQUIRE */\n"
        "static int f(int *p)\n{\n"
        "    load(p, PYFENCE_ACQUIRE), load(p, PYFENCE_RELAXED), load(p, PYFENCE_ACQUIRE);\n"
        "    add(p, 1, PYFENCE_ACQ_REL);\n"
        "    PYFENCE_WMB(), PYFENCE_COMPILER_BARRIER();\n"
        "}\n"
        "#define G(p) store(p, 1, PYFENCE_SEQ_CST); PYFENCE_RELEASE_FENCE()\n"
    )
    assert [(site.name, site.line) for site in sites.find(src, bindings)] == [
        ("a.c:f:acquire", 4),
        ("a.c:f:acquire:2", 4),
        ("a.c:f:acquire:3", 5),
        ("a.c:f:release", 5),
        ("a.c:f:wmb", 6),
        ("a.c:f:compiler_barrier", 6),
        ("a.c:G:seq_cst", 8),
        ("a.c:G:release_fence", 8),
        ("_c/b.c:h:acquire", 3),
    ]
