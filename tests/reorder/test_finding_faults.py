"""A missing fence shows, whatever the memory, the access and the way of starting a process."""

import pytest

pytestmark = pytest.mark.one_backend


def unharmed(passing, cases):
    return passing("unfenced.py", *cases)["output"].split("\n")[0].split()


def test_either_missing_fence_shows_and_with_both_nothing_does(passing):
    right = [f"anonymous/items/fork/{fences}" for fences in ("both", "c11", "lib")]
    wrong = [f"anonymous/items/fork/{fences}" for fences in ("none", "no_wmb", "no_rmb", "swapped")]
    assert unharmed(passing, wrong + right) == right


@pytest.mark.slow
@pytest.mark.parametrize("backend", ["direct", "cffi"])
def test_every_way_to_access_memory(passing, monkeypatch, backend):
    monkeypatch.setenv("PYFENCE_BACKEND", backend)
    ways = "same_word slice long_slice ctypes struct numpy atomic".split()
    right = [f"anonymous/{way}/fork/both" for way in ways]
    wrong = [f"anonymous/{way}/fork/{fences}" for way in ways for fences in ("no_wmb", "no_rmb")]
    assert unharmed(passing, wrong + right) == right


@pytest.mark.slow
def test_every_kind_of_memory_and_of_child(passing):
    cases = """file/items/subprocess SharedMemory/items/spawn RawArray/items/forkserver
        SharedArray/items/spawn Segment/items/thread""".split()
    assert unharmed(passing, [f"{case}/no_wmb" for case in cases]) == []
