import sys

import pytest

import pyfence.multiprocessing as mp

if sys.platform not in ("linux", "darwin"):  # there all is the standard library's
    collect_ignore = ["test_mp_pool.py", "test_mp_queues.py", "test_mp_like_the_standard.py"]


@pytest.fixture(
    params=[
        pytest.param(method, marks=[] if method == "fork" else [pytest.mark.slow])
        for method in mp.get_all_start_methods()
    ]
)
def context(request):
    return mp.get_context(request.param)
