import os
import sys
import zipfile

import pytest
from filelock import FileLock

from checks import wheels


@pytest.fixture(scope="session")
def site(tmp_path_factory):
    """The wheel, unpacked, for PYTHONPATH. It is built once for all workers."""
    base = tmp_path_factory.getbasetemp()
    folder = (base.parent if "PYTEST_XDIST_WORKER" in os.environ else base) / "wheel"
    site = folder / "a path with spaces"
    with FileLock(f"{folder}.lock"):
        if not site.exists():
            _, wheel = wheels.build(folder, sys.executable, "--no-isolation", CFLAGS="-g0")
            zipfile.ZipFile(wheel).extractall(site)
    return site
