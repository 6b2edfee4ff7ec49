"""The published verdicts on the classic shapes: C11's for "weak", x86-TSO's for "x86"."""

import itertools

import pytest
from litmus_programs import SHAPES, outcomes

pytestmark = pytest.mark.one_backend

ANY = ("", "wmb", "rmb", "acquire", "release", "acq_rel", "mb")
FULL = ("mb",)
BOTH = ("acq_rel", *FULL)
ACQUIRES, RELEASES = ("acquire", *BOTH), ("release", *BOTH)
LOADS, STORES = ("rmb", *ACQUIRES), ("wmb", *RELEASES)
LOAD_STORE = ("acquire", *RELEASES)

# The outcome is forbidden exactly if each thread's fence is one of these.
FORBIDDEN_BY = {
    "MP": {"weak": (STORES, LOADS), "x86": (ANY, ANY)},
    "SB": {"weak": (FULL, FULL), "x86": (FULL, FULL)},
    "LB": {"weak": (LOAD_STORE, LOAD_STORE), "x86": (ANY, ANY)},
    "S": {"weak": (STORES, ACQUIRES), "x86": (ANY, ANY)},
    "R": {"weak": (FULL, FULL), "x86": (ANY, FULL)},
    "2+2W": {"weak": (FULL, FULL), "x86": (ANY, ANY)},
    "WRC": {"weak": (RELEASES, LOADS), "x86": (ANY, ANY)},
    "RWC": {"weak": (FULL, FULL), "x86": (ANY, FULL)},
    "ISA2": {"weak": (STORES, BOTH, LOADS), "x86": (ANY, ANY, ANY)},
    "IRIW": {"weak": (FULL, FULL), "x86": (ANY, ANY)},
}


def allowed(shape, fences, memory="weak"):
    text, outcome = SHAPES[shape]
    return outcome in outcomes(text.format(*fences), memory)


def wrong_verdicts(shape, memory, combinations):
    needs = FORBIDDEN_BY[shape][memory]
    return [
        fences
        for fences in combinations
        if allowed(shape, fences, memory) == all(map(tuple.__contains__, needs, fences))
    ]


def places(shape):
    return SHAPES[shape][0].count("{}")


@pytest.mark.parametrize("shape", SHAPES)
def test_sc_forbids_the_outcome_with_no_fence(shape):
    assert not allowed(shape, [""] * places(shape), "sc")


@pytest.mark.parametrize("shape", SHAPES)
def test_x86_with_one_fence_everywhere(shape):
    assert wrong_verdicts(shape, "x86", [[f] * places(shape) for f in ("", "acq_rel", "mb")]) == []


@pytest.mark.parametrize("shape", ["MP", "SB", "LB", "WRC"])  # the next test has the rest
def test_weak_with_each_fence_in_each_thread(shape):
    weakest = [fences[0] for fences in FORBIDDEN_BY[shape]["weak"]]
    varied = {(*weakest[:i], f, *weakest[i + 1 :]) for i in range(len(weakest)) for f in ANY}
    assert wrong_verdicts(shape, "weak", [*sorted(varied), [""] * len(weakest)]) == []


@pytest.mark.slow
@pytest.mark.parametrize("memory", ["weak", "x86"])
@pytest.mark.parametrize("shape", SHAPES)
def test_every_combination_of_fences(shape, memory):
    # Between two full fences, half a fence is enough to carry ISA2's chain.
    halves = [("mb", "acquire", "mb"), ("mb", "release", "mb")]
    exceptions = halves if (shape, memory) == ("ISA2", "weak") else []
    assert wrong_verdicts(shape, memory, itertools.product(ANY, repeat=places(shape))) == exceptions


@pytest.mark.parametrize("prefix", ["dma_", "io_"])
def test_device_fences_order_as_the_plain_ones_do(prefix):
    assert not allowed("MP", [f"{prefix}wmb", f"{prefix}rmb"])
    assert not allowed("SB", [f"{prefix}mb", "seq_cst"])
    assert allowed("MP", [f"{prefix}rmb", f"{prefix}wmb"])


def test_cpu_relax_orders_nothing():
    assert allowed("MP", ["cpu_relax", "mb"])


def with_orders(shape, load, store):
    text, outcome = SHAPES[shape]
    orders = {"R": f".{load}", "W": f".{store}", "|": ""}
    words = text.replace("{}", "").split()
    return " ".join(word + orders[word[0]] for word in words), outcome


@pytest.mark.parametrize("shape", SHAPES)
def test_release_stores_and_acquire_loads(shape):
    text, outcome = with_orders(shape, "acquire", "release")
    assert (outcome in outcomes(text)) == (shape in ("SB", "R", "2+2W", "RWC", "IRIW"))
    assert (outcome in outcomes(text, "x86")) == (shape in ("SB", "R", "RWC"))


@pytest.mark.parametrize("memory", ["weak", "x86"])
@pytest.mark.parametrize("shape", SHAPES)
def test_seq_cst_accesses_give_only_interleavings(shape, memory):
    text, _ = with_orders(shape, "seq_cst", "seq_cst")
    assert outcomes(text, memory) == outcomes(text, "sc")


@pytest.mark.parametrize("orders", [("relaxed", "release"), ("acquire", "relaxed")])
@pytest.mark.parametrize("shape", ["MP", "S", "WRC", "ISA2"])
def test_a_release_or_an_acquire_alone_is_not_enough(shape, orders):
    text, outcome = with_orders(shape, *orders)
    assert outcome in outcomes(text)


@pytest.mark.parametrize("memory", ["weak", "x86", "sc"])
@pytest.mark.parametrize(
    ("text", "expected"),
    [
        pytest.param("Wx1 Wx2", {"/2"}, id="CoWW"),
        pytest.param("Rx Wx1", {"0/1"}, id="CoRW1"),
        pytest.param("Wx1 | Rx Rx", {"00/1", "01/1", "11/1"}, id="CoRR"),
        pytest.param("Wx1 Rx | Wx2", {"1/1", "1/2", "2/2"}, id="CoWR"),
        pytest.param("Rx Wx1 | Wx2", {"0/1", "0/2", "2/1"}, id="CoRW2"),
        pytest.param("Ax1 | Ax1", {"01/2", "10/2"}, id="atomicity"),
        pytest.param("Cx01 | Wx2", {"0/2", "2/2"}, id="atomicity-against-a-store"),
    ],
)
def test_coherence(text, expected, memory):
    assert {outcome[:-2] for outcome in outcomes(text, memory)} == expected


def test_two_readers_agree_on_the_order_of_two_writes():
    seen = {outcome[:4] for outcome in outcomes("Wx1 | Wx2 | Rx Rx | Rx Rx")}
    assert {"1212", "2121"} <= seen
    assert not {"1221", "2112"} & seen


@pytest.mark.parametrize(
    ("text", "outcome", "possible"),
    [
        # Release sequences: read-modify-writes continue one, and since C++20 nothing else does.
        ("Wx1 Wy1.release | Ay1 | Ry.acquire Rx", "120/120", False),
        ("Wx1 Wy1.release | Cy12 | Ry.acquire Rx", "120/120", False),
        ("Wx1 release Wy1 | Ay1 | Ry acquire Rx", "120/120", False),
        ("Wx1 wmb Wy1 | Ay1 | Ry rmb Rx", "120/120", False),
        ("Wx1 Wy1.release Ay1 | Ry.acquire Rx", "120/120", False),
        ("Wx1 Wy1.release | Ry Wy2 | Ry.acquire Rx", "120/120", True),
        ("Wx1 Wy1.release Wy2 | Ry.acquire Rx", "20/120", True),
        # Fences pair with accesses.
        ("Wx1 Wy1.release | Ry rmb Rx", "10/110", False),
        ("Wx1 wmb Wy1 | Ry.acquire Rx", "10/110", False),
        ("Wx1 mb Ry | Wy1.seq_cst Rx.seq_cst", "00/110", False),
        # A failed compare-exchange keeps the acquire half of its order.
        ("Wx1 Wy1.release | Cy23.acq_rel Rx", "10/110", False),
        ("Wx1 Wy1.release | Cy23.release Rx", "10/110", True),
        # Linux's WRC and Z6.0 with a release: a chain orders nothing for a thread outside it.
        ("Wx1 | Rx Wy1.release | Ry rmb Rx", "110/110", False),
        ("Wx1 Wy1.release | Ry.acquire Wz1.release | Wz2 mb Rx", "10/112", True),
        # Where RC11 repaired C11: Z6.U, IRIW with first loads that only acquire, and W+RWC.
        ("Wx1.seq_cst Wy1.release | Ay1.seq_cst Ry | Wy3.seq_cst Rx.seq_cst", "130/130", True),
        (
            "Wx1.seq_cst | Wy1.seq_cst | Rx.acquire Ry.seq_cst | Ry.acquire Rx.seq_cst",
            "1010/110",
            True,
        ),
        ("Wx1 Wz1.release | Rz.acquire mb Ry | Wy1 mb Rx", "100/111", False),
        # The seq_cst order passes through a release and an acquire on another place.
        (
            "Wx1.seq_cst Wz1.release | Rz.acquire Ry.seq_cst | Wy1.seq_cst Rx.seq_cst",
            "100/111",
            False,
        ),
    ],
)
def test_c11_verdict(text, outcome, possible):
    assert (outcome in outcomes(text)) == possible


@pytest.mark.parametrize(
    ("text", "outcome", "possible"),
    [
        # Verdicts from herdtools7's x86_64 catalogue.
        pytest.param("Wx1 Wy1 | Wy2 Ry Rx", "20/120", True, id="R+po+rfi-po"),
        pytest.param("Wx1 mb Ry | Wy1 Ry Rx", "010/110", True, id="SB+mfence+rfi-po"),
        pytest.param("Wx1 | Rx Ry | Wy1 Ry Rx", "1010/110", True, id="RWC+po+rfi-po"),
        pytest.param("Wx2 | Rx Ry | Wy1 Wx1", "20/210", False, id="WRR+2W"),
        pytest.param("Wx2 | Rx Wy1 | Wy2 Wx1", "2/220", False, id="WRW+2W"),
        pytest.param("Wx1 | Rx Wy1 | Wy2 Rx", "10/120", True, id="WRW+WR"),
        pytest.param("Wx1 | Rx Wy1 | Wy2 mb Rx", "10/120", False, id="WRW+WR+po+mfence"),
        pytest.param("Wx2 | Rx Wy1 | Ry Wx1", "21/210", False, id="WWC"),
        ("Wx1 Rx Ry | Wy1 Ry Rx", "1010/110", True),  # a thread reads its own store buffer
        ("Wx1 Rx Ry | Wy2 Wx2", "10/120", True),
        ("Ax1 Ry | Ay1 Rx", "0000/110", False),  # locked instructions drain it
        ("Wx1 Cz12 Ry | Wy1 Cz12 Rx", "0000/110", False),  # even when they fail
        ("Wx1 Ry.seq_cst | Wy1 Ry.seq_cst Rx.seq_cst", "010/110", True),  # a load is a plain mov
    ],
)
def test_x86_verdict(text, outcome, possible):
    assert (outcome in outcomes(text, "x86")) == possible
