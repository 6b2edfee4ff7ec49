"""What a system without segments, such as Windows, says when asked for one."""

import sys

import pytest

import pyfence as pf

CALLS = {
    "Segment.create": lambda: pf.Segment.create(size=1),
    "Segment.attach": lambda: pf.Segment.attach("name"),
    "Pipe": lambda: pf.Pipe(),
    "Connection.create": lambda: pf.Connection.create("name"),
    "Connection.attach": lambda: pf.Connection.attach("name"),
    "Queue": lambda: pf.Queue(),
    "Queue.attach": lambda: pf.Queue.attach("name"),
    "Broadcast.create": lambda: pf.Broadcast.create(readers=1),
    "Broadcast.attach": lambda: pf.Broadcast.attach("name"),
    "Latest.create": lambda: pf.Latest.create(),
    "Latest.attach": lambda: pf.Latest.attach("name"),
    "Lock": lambda: pf.Lock(),
    "Condition": lambda: pf.Condition(),
    "Event.create": lambda: pf.Event.create("name"),
    "Semaphore.attach": lambda: pf.Semaphore.attach("name"),
    "AtomicU64.shared": lambda: pf.AtomicU64.shared(),
}


@pytest.mark.skipif(sys.platform in ("linux", "darwin"), reason="this system has segments")
@pytest.mark.parametrize("call", CALLS.values(), ids=CALLS)
def test_it_names_the_systems_that_have_them(call):
    with pytest.raises(NotImplementedError, match="need Linux or macOS"):
        call()
