import gc
import os
import sys
import tempfile
from pathlib import Path

import pytest

collect_ignore_glob = [] if sys.platform in ("linux", "darwin") else ["test_*.py"]

pytest.register_assert_rewrite("peers")


@pytest.fixture(autouse=True)
def folder(monkeypatch):
    """Each test has names of its own, and must leave none behind."""
    with tempfile.TemporaryDirectory(dir="/tmp") as base:  # tmp_path is too long for a socket
        monkeypatch.setenv("PYFENCE_DIR", base)
        folder = Path(base, f"pyfence-{os.geteuid()}")
        yield folder
        if folder.exists() and any(folder.iterdir()):
            gc.collect()
            assert list(folder.iterdir()) == []


@pytest.fixture(params=["pipe", "broadcast"])
def stream(request):
    """The sending and the receiving end of each kind of stream, with the smallest ring."""
    from peers import make

    sender, receiver = make(request.param)
    with sender, receiver:
        yield sender, receiver


@pytest.fixture(params=["pipe", "broadcast", "queue"])
def channel(request):
    """Each kind of channel, behind the same calls."""
    from peers import Channel

    with Channel(request.param) as made:
        yield made
