"""gymnasium's AsyncVectorEnv, which takes a context only by name, on pyfence's."""

import multiprocessing
import os
import signal
from functools import partial

import gymnasium
import numpy as np
import pytest
from gymnasium.vector import AsyncVectorEnv, SyncVectorEnv

import pyfence as pf
import pyfence.multiprocessing as mp

mp.register()
MAKERS = [partial(gymnasium.make, "CartPole-v1")] * 2


def episodes(envs):
    seen = [envs.reset(seed=7)[0]]
    for actions in np.random.default_rng(7).integers(0, 2, (200, envs.num_envs)):
        seen.append(np.column_stack(envs.step(actions)[:4]))
    envs.close()
    return seen


@pytest.mark.parametrize(
    ("method", "shared_memory"),
    [("fork", False), *((method, True) for method in multiprocessing.get_all_start_methods()[:3])],
)
def test_it_gives_what_one_process_does(method, shared_memory):
    envs = AsyncVectorEnv(MAKERS, shared_memory=shared_memory, context=f"pyfence-{method}")
    assert isinstance(envs.parent_pipes[0], pf.Connection)
    assert isinstance(envs.error_queue, pf.Queue)
    np.testing.assert_equal(episodes(envs), episodes(SyncVectorEnv(MAKERS)))


@pytest.mark.filterwarnings("ignore")
def test_an_environments_error_reaches_the_caller():
    envs = AsyncVectorEnv(MAKERS, context="pyfence-fork")
    envs.reset()
    with pytest.raises(AssertionError, match="invalid"):
        envs.step(np.array([0, 5]))
    envs.close(terminate=True)


@pytest.mark.filterwarnings("ignore")
def test_a_killed_environment_is_an_error_and_no_hang():
    envs = AsyncVectorEnv(MAKERS, context="pyfence-fork")
    envs.reset()
    os.kill(envs.processes[1].pid, signal.SIGKILL)
    envs.processes[1].join()
    with pytest.raises(pf.PeerDied):
        envs.step(np.array([0, 1]))
    envs.close(terminate=True)
