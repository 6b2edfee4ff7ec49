"""Makes each Python that starts with this folder on its path look like CPython 3.11 on macOS."""

import _multiprocessing
import mmap
import os
import select
import sys
import sysconfig

sysconfig.get_config_vars()  # which finds its data by the platform's name
sys.platform = "darwin"  # so multiprocessing spawns, and waits until a descriptor has arrived

MISSING = {
    os: "waitid sched_getaffinity sched_setaffinity memfd_create eventfd pidfd_open pipe2 "
    "posix_fallocate fdatasync getresuid setresuid splice O_PATH O_TMPFILE",
    mmap: "MADV_REMOVE MADV_HUGEPAGE MAP_POPULATE",
    select: "epoll",
}
for module, names in MISSING.items():
    for name in set(names.split()) & set(dir(module)):
        delattr(module, name)
        if name in getattr(module, "__all__", ()):
            module.__all__.remove(name)


class SemLock(_multiprocessing.SemLock):
    SEM_VALUE_MAX = 32767

    def _get_value(self):
        raise NotImplementedError


_multiprocessing.SemLock = SemLock
