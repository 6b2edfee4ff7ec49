"""A sequence lock: the reader takes no lock, and tries again if the writer got in its way.

pyfence check examples/model/seqlock.py:without_fences
pyfence check examples/model/seqlock.py:scenario
"""

import pyfence as pf
from pyfence import model

SEQUENCE, DATA = 0, slice(8, 24)
VERSIONS = b"an original text", b"its 2nd revision", b"the last of them"


def scenario(fenced=True):
    buf = model.Memory(24)
    buf[DATA] = VERSIONS[0]

    def writer():
        for version in VERSIONS[1:]:
            buf[SEQUENCE] += 1  # odd: a write is under way
            if fenced:
                pf.wmb()
            buf[DATA] = version
            if fenced:
                pf.wmb()
            buf[SEQUENCE] += 1

    def reader():
        while True:
            before = buf[SEQUENCE]
            if fenced:
                pf.rmb()
            copy = bytes(buf[DATA])
            if fenced:
                pf.rmb()
            if before % 2 == 0 and buf[SEQUENCE] == before:
                break
        assert copy in VERSIONS, copy

    return writer, reader


def without_fences():
    return scenario(fenced=False)
