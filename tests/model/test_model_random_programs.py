"""The checker against itself and against reference models, on random small programs."""

import functools
import random

import pytest
from litmus_programs import outcomes, parse, scenario_of
from reference_models import candidates, machine, rc11

import pyfence as pf
from pyfence import model

pytestmark = pytest.mark.one_backend

C11_FENCES = ["acquire", "release", "acq_rel", "mb", "mb"]
ORDERS = {
    "R": ["", "", ".acquire", ".seq_cst"],
    "W": ["", "", ".release", ".seq_cst"],
    "A": ["", "", ".acquire", ".release", ".acq_rel", ".seq_cst"],
}


def program(seed, fences=(*C11_FENCES, "wmb", "wmb", "rmb", "rmb"), most=6):
    rng = random.Random(seed)
    lengths = rng.choice([(2, 2), (2, 3), (3, 3), (1, 2, 2), (2, 2, 2), (3, 2, 2), (1, 1, 2, 2)])
    while sum(lengths) > most:
        lengths = lengths[1:]
    style = rng.choice([None, None, 0, -1])  # mixed, all relaxed, or all seq_cst
    threads = []
    for length in lengths:
        words, place = [], rng.randrange(2)
        for i in range(length):
            if i and rng.random() < 0.4:
                words.append(rng.choice(fences))
            kind = rng.choice("RRRWWWAC")
            orders = ORDERS.get(kind, ORDERS["A"])
            order = rng.choice(orders) if style is None or rng.random() < 0.2 else orders[style]
            operands = {"R": "", "A": "1", "W": rng.choice("12"), "C": rng.choice(["02", "12"])}
            place = 1 - place if rng.random() < 0.8 else place
            words.append(f"{kind}{'xy'[place]}{operands[kind]}{order}")
        threads.append(" ".join(words))
    return " | ".join(threads)


def seeds(quick, slow):
    """Batches of seeds: the first for the quick suite, the rest for CI."""
    batches = [range(start, start + quick) for start in range(0, slow, quick)]
    rest = [pytest.param(batch, marks=pytest.mark.slow) for batch in batches[1:]]
    return pytest.mark.parametrize("batch", [batches[0], *rest], ids=lambda batch: batch.start)


@seeds(5, 150)
def test_each_model_allows_all_that_a_stronger_one_does(batch):
    for text in map(program, batch):
        assert outcomes(text, "sc") <= outcomes(text, "x86") <= outcomes(text, "weak"), text


@seeds(8, 80)
@pytest.mark.parametrize("memory", ["sc", "x86", "weak"])
def test_pruned_search_finds_what_the_unpruned_one_does(batch, memory):
    for text in (program(seed, most=5) for seed in batch):
        assert outcomes(text, memory) == outcomes(text, memory, prune=False), text


@seeds(15, 150)
@pytest.mark.parametrize("memory", ["sc", "x86"])
def test_outcomes_are_those_of_the_abstract_machine(batch, memory):
    for text in map(program, batch):
        assert outcomes(text, memory) == machine(parse(text), buffered=memory == "x86"), text


@seeds(15, 150)
def test_weak_allows_all_of_rc11_and_only_load_buffering_besides(batch):
    for text in (program(seed, C11_FENCES) for seed in batch):
        threads = parse(text)
        assert rc11(threads) <= outcomes(text) <= rc11(threads, load_buffering=True), text


@seeds(4, 100)
def test_wmb_and_rmb_lie_between_no_fence_and_release_and_acquire(batch):
    for text in (program(seed, ["wmb", "rmb"]) for seed in batch):
        stronger = text.replace("wmb", "release").replace("rmb", "acquire")
        unfenced = text.replace("wmb", "").replace("rmb", "")
        assert outcomes(stronger) <= outcomes(text) <= outcomes(unfenced), text


@pytest.mark.parametrize(
    "text", ["Wx1 | Wx2 | Rx | Rx.acquire", "Ax1 | Ax2 | Wx5 | Rx", "Wx1 | Cx12 | Wy1"]
)
def test_each_execution_is_searched_exactly_once(text):
    events = {(t, 0): step for t, (step,) in enumerate(parse(text))}
    assert model.check(scenario_of(text)).executions == len(list(candidates(events)))


# Statements with loops, branches, sleeping and mixed sizes. {p} and {q} are places, {v} a value.
STATEMENTS = [
    *["buf[{p}] = {v}", "seen.append(buf[{p}])"] * 3,
    "seen.append(buf[{p}]); buf[{q}] = {v}",
    "if buf[{p}] != {v}: buf[{q}] = 1",
    "while not buf[{p}]:\n        pass",
    "while buf[{p}] == {v} or buf[{q}] == 1:\n        pass",
    "while byte.exchange({p}, 1, pf.RELAXED):\n        pass",
    "while not byte.compare_exchange({p}, 0, {v}, pf.ACQUIRE)[0]:\n        pass",
    "byte.store({p}, 0, pf.RELEASE)",
    "seen.append(byte.fetch_add({p}, 1))",
    "buf[0:2] = bytes([{v}, {v}])",
    "seen.append(bytes(buf[0:2]))",
    "word.store(0x101 * {v}, pf.RELAXED)",
    "seen.append(word.load(pf.RELAXED))",
    "seen.append(word.wait(0, None, pf.RELAXED))",
    "word.fetch_add({v}, pf.RELAXED); word.notify_one()",
    "buf[{p}] = {v}; word.notify_all()",
    "pf.wmb()",
    "pf.rmb()",
    "pf.mb()",
]


def protocol(seed, shapes=((2, 2), (1, 1, 1), (1, 2)), copies=(1, 1, 1), apart=False):
    """Each function is run by so many `copies`; if `apart`, each first reads a byte of its own."""
    rng = random.Random(seed)
    sources, functions = [], []
    for length in rng.choice(shapes):
        lines = ["def thread(buf, byte, word):", "seen = []"]
        for p in rng.choices((0, 1), k=length):
            lines.append(rng.choice(STATEMENTS).format(p=p, q=1 - p, v=rng.choice((1, 2))))
        sources.append("\n    ".join([*lines, "return seen"]))
        exec(sources[-1], namespace := {"pf": pf})
        functions.append(namespace["thread"])

    threads = [each for each, n in zip(functions, copies, strict=False) for _ in range(n)]
    rng.shuffle(threads)

    def scenario():
        buf = model.Memory(16)
        model.at_end(lambda results: (bytes(buf[:4]), results[0]))
        shared = buf, pf.AtomicArray(buf), pf.AtomicU32.from_buffer(buf)

        def own(t):
            return buf[8 + t] or threads[t](*shared)

        if apart:
            return [functools.partial(own, t) for t in range(len(threads))]
        return [functools.partial(function, *shared) for function in threads]

    return scenario, "\n".join(sources)


def verdict(scenario, memory, **options):
    try:
        return model.outcomes(scenario, memory, fixes=False, **options)
    except model.Violation as violation:
        return violation.kind


@seeds(10, 200)
def test_pruning_loses_no_outcome_or_hang_of_a_program_with_loops(batch):
    for scenario, source in map(protocol, batch):
        assert verdict(scenario, "weak") == verdict(scenario, "weak", prune=False), source


@seeds(12, 120)
def test_identical_threads_lose_no_outcome_or_hang_by_being_searched_once(batch):
    for seed in batch:
        shapes, copies = [([(2,), (3,)], [2]), ([(1,), (2,)], [3]), ([(1, 1), (2, 1)], [2, 1])][
            seed % 3
        ]
        (twins, source), (apart, _) = (
            protocol(seed, shapes, copies, each) for each in (False, True)
        )
        memory = "x86" if seed % 4 == 0 else "weak"
        assert verdict(twins, memory) == verdict(apart, memory), source
