"""A SharedArray in a check: what travels by reference, and what by value."""

import multiprocessing
import pickle
import queue
import sys

import numpy as np
import pytest
from scenarios import violation

import pyfence as pf
from pyfence import model

pytestmark = pytest.mark.one_backend
needs_segments = pytest.mark.skipif(sys.platform == "win32", reason="Windows has no segments")


def flag_and_data(fenced):
    def write():
        array = pf.SharedArray.create("cells", 2, "i8")
        array[1] = 42
        fenced and pf.wmb()
        array[0] = 1

    def read():
        array = pf.SharedArray.attach("cells", timeout=None)
        if array[0]:
            pf.rmb()
            assert array[1] == 42

    return lambda: (write, read)


def test_a_missing_fence_is_found_on_an_array_that_threads_create_and_attach():
    model.check(flag_and_data(True))
    assert "wmb" in str(violation(flag_and_data(False)))


def pipe(make):
    receiver, sender = make(False)
    return sender.send, receiver.recv


def line(make):
    channel = make()
    return channel.put, channel.get


@pytest.mark.parametrize(
    "ends",
    [
        lambda: pipe(pf.Pipe),
        lambda: pipe(multiprocessing.Pipe),
        lambda: line(lambda: pf.Queue()),
        lambda: line(lambda: multiprocessing.Queue()),
        lambda: line(lambda: queue.Queue()),
    ],
)
def test_a_write_after_sending_races_with_the_receiver(ends):
    def scenario():
        send, receive = ends()

        def write():
            array = pf.SharedArray((2, 2), "i4")
            array[0, 1] = 1
            send({"column": array[::-1, 1]})
            array[0, 1] = 2

        return write, lambda: int(receive()["column"][1])

    assert {outcome[1] for outcome in model.outcomes(scenario)} == {1, 2}


@needs_segments
@pytest.mark.parametrize(
    "view",
    [
        lambda a: a,
        lambda a: a.T[0],
        lambda a: np.flip(a).reshape(1, 4),
        lambda a: np.asarray(a)[1],
        lambda a: np.broadcast_to(a, (1, 2, 2)),
        lambda a: a + 1,
        lambda a: a[[0]],
        lambda a: pickle.loads(pickle.dumps(a)),
    ],
)
def test_the_same_views_are_shared_as_in_a_real_program(view):
    def observe():
        array, channel = pf.SharedArray((2, 2), "i4"), pf.Queue()
        channel.put(view(array))
        array[...] = 5
        got = channel.get()
        return str(got.tolist()), isinstance(got, pf.SharedArray), hasattr(got, "name")

    assert model.outcomes(lambda: [observe]) == {(observe(),)}


def test_a_view_whose_class_is_unknown_is_not_sent():
    def send():
        pf.Queue().put(np.rot90(pf.SharedArray((2, 2))))

    with pytest.raises(model.Unsupported, match="not known if this view"):
        model.check(lambda: [send])


@needs_segments
def test_an_array_from_outside_the_scenario_is_refused():
    array = pf.SharedArray(2, "i8")
    written, read = array[:], pf.SharedArray.attach(array.name)

    def write():
        written[0] += 1

    with pytest.raises(model.Unsupported):
        model.check(lambda: (write, lambda: int(read[0])))
