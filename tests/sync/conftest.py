import sys

import pytest

collect_ignore_glob = [] if sys.platform in ("linux", "darwin") else ["test_*.py"]

pytest.register_assert_rewrite("peers")


@pytest.fixture(autouse=True)
def folder(monkeypatch):
    from peers import own_folder

    yield from own_folder(monkeypatch)
