"""Fixtures for the distributions, which the checks of packaging and of hosts share."""

import os
import sys
import zipfile

import pytest
from filelock import FileLock

from checks import wheels


@pytest.fixture(scope="session")
def dist(tmp_path_factory):
    """Holds the sdist and, in repaired/, the abi3 wheel. They are built once for all workers."""
    base = tmp_path_factory.getbasetemp()
    folder = (base.parent if "PYTEST_XDIST_WORKER" in os.environ else base) / "abi3"
    with FileLock(f"{folder}.lock"):
        if not folder.exists():
            wheels.repair(wheels.build(folder, sys.executable, "--no-isolation")[1])
    return folder / "dist"


@pytest.fixture(scope="session")
def wheel(dist):
    [wheel] = dist.glob("repaired/*.whl")
    return wheel


@pytest.fixture(scope="session")
def sdist(dist):
    [sdist] = dist.glob("*.tar.gz")
    return sdist


@pytest.fixture(scope="session")
def site(wheel, tmp_path_factory):
    """The wheel, unpacked, for PYTHONPATH."""
    site = tmp_path_factory.mktemp("a path with spaces")
    zipfile.ZipFile(wheel).extractall(site)
    return site
