"""The workloads in examples/, which check their own results, and what is too large for them."""

import mmap
import os
import re
import runpy
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import pytest
from support import PATIENCE

import pyfence as pf

EXAMPLES = Path(__file__).parent.parent / "examples"

needs_sparse_files = pytest.mark.skipif(
    sys.maxsize < 2**32 or sys.platform == "win32", reason="needs 64 bits and sparse files"
)


def example(name):
    return runpy.run_path(str(EXAMPLES / f"{name}.py"))


@pytest.mark.parametrize(
    ("shape", "dtype"), [((200, 330), "f4"), ((33, 31), "u1"), ((1, 1), "i2"), ((64, 65), "c16")]
)
def test_threads_transpose_a_matrix_tile_by_tile(shape, dtype):
    matrix = np.random.default_rng(0).integers(1, 250, shape).astype(dtype)
    assert np.array_equal(example("tile_transpose")["transpose"](matrix), matrix.T)


def run(name, *arguments, **environment):
    command = [sys.executable, EXAMPLES / f"{name}.py", *map(str, arguments)]
    done = subprocess.run(
        command, env=os.environ | environment, capture_output=True, text=True, timeout=2 * PATIENCE
    )
    assert (done.returncode, done.stderr) == (0, ""), done.stderr
    return done.stdout


@pytest.mark.parametrize("size", [4, pytest.param(8, marks=pytest.mark.slow)])
def test_all_to_all_is_right_for_300_rounds_and_loses_no_wake_up(size):
    assert f"{size} processes, 300 rounds" in run("all_to_all", size, PYFENCE_RECHECK_MS="0")


@pytest.mark.parametrize("count", [1, 2, 25])
def test_the_pipeline_works_on_each_block_whole_and_in_order(count):
    blocks = np.random.default_rng(0).random((count, 1 << 15))
    results = example("pipeline")["overlapped"](blocks, np.zeros((2, 1 << 15)))
    assert results == [np.square(block).sum() for block in blocks]


@pytest.mark.slow
@pytest.mark.one_backend
@pytest.mark.skipif(sys.platform == "win32", reason="Windows has no channels")
def test_a_camera_outruns_its_detector_and_outlives_its_viewers():
    output = run("camera")
    frames = dict(re.findall(r"(camera|detector|recorder): (\d+) frames", output))
    assert output.count("viewer: started") == 3 and int(frames["recorder"]) > 0
    assert 0 < int(frames["detector"]) < int(frames["camera"])


@needs_sparse_files
def test_copies_atomics_and_a_fifo_work_beyond_4_gib(capsys):
    example("beyond_4gib")["main"]()
    assert "all work" in capsys.readouterr().out


@pytest.mark.slow
@pytest.mark.one_backend
@pytest.mark.parametrize(("name", "words"), [("tile_transpose", "500x610"), ("pipeline", " ms")])
def test_an_example_runs_as_a_script(name, words):
    assert words in run(name)


@needs_sparse_files
def test_a_barrier_and_a_blocking_put_work_beyond_4_gib():
    far = 2**32
    with tempfile.TemporaryFile() as file:
        file.truncate(far + 4096)
        memory = mmap.mmap(file.fileno(), 0)
    signal, barrier = pf.Signal.create(memory, far), pf.MBarrier.create(memory, far + 128, count=1)
    view = memoryview(memory)
    view[:4] = b"near"
    pf.put_signal(view[far + 256 : far + 260], view[:4], signal, 1)
    pf.put_signal(view[256:260], view[far + 256 : far + 260], signal, 2)  # 2**32 apart: no overlap
    barrier.arrive_and_wait(0)
    assert (memory[far + 256 : far + 260], signal.load()) == (b"near", 2)
    assert memory[:260] == b"near" + bytes(252) + b"near"
