import multiprocessing
import os
import shutil
import sys
import zipfile

import pytest
from peers import own_folder

from checks.common import ROOT, run
from checks.released.peer import AUTHKEY, Peer
from pyfence import lib
from pyfence._shm import names

RELEASE = "40f062a"


@pytest.fixture(scope="session")
def site(pytestconfig, tmp_path_factory):
    """The released commit's wheel, unpacked. It is kept in pytest's cache."""
    site = pytestconfig.cache.mkdir(f"released-{RELEASE}-{sys.implementation.cache_tag}") / "site"
    if not site.exists():
        folder = tmp_path_factory.mktemp("released")
        run("git", "archive", "-o", folder / "source.tar", RELEASE, cwd=ROOT)
        shutil.unpack_archive(folder / "source.tar", folder / "source")
        build = [sys.executable, "-m", "pip", "wheel", "--no-deps", "--no-build-isolation"]
        run(*build, "-w", folder, folder / "source", CFLAGS="-g0")
        zipfile.ZipFile(next(folder.glob("*.whl"))).extractall(site.with_name("partial"))
        site.with_name("partial").rename(site)
    return site


@pytest.fixture(autouse=True)
def folder(monkeypatch):
    monkeypatch.setattr(multiprocessing.current_process(), "authkey", AUTHKEY)
    yield from own_folder(monkeypatch)


@pytest.fixture
def start_old(site, folder):
    """Starts processes of the released build."""
    peers = []

    def start(**env):
        peers.append(Peer(site, env))
        return peers[-1]

    yield start
    for peer in peers:
        peer.stop()
    for path in names.paths():
        lib._pyfence_names_reclaim(os.fsencode(path))


@pytest.fixture
def old(start_old):
    return start_old()
