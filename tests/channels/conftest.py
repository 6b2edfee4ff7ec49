import sys

import pytest

collect_ignore_glob = [] if sys.platform in ("linux", "darwin") else ["test_*.py"]

pytest.register_assert_rewrite("peers")


@pytest.fixture(autouse=True)
def folder(monkeypatch):
    from peers import own_folder

    yield from own_folder(monkeypatch)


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
