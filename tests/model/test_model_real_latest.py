"""Latest in a scenario. The real one gives the answers."""

import os

import pytest
from scenarios import as_real, violation

import pyfence as pf
from pyfence import model

pytestmark = [pytest.mark.one_backend, pytest.mark.skipif(os.name != "posix", reason="channels")]


@pytest.mark.parametrize(
    "script",
    [
        "(a := pf.Latest.attach(x.name)).keep, a.poll(), a.peek(0), a.recv(0), x.send(1), "
        "a.peek(), x.send_many([2, 3, 4]), a.missed, a.recv(), a.missed, a.peek(), a.poll(), "
        "(b := pf.Latest.attach(x.name, 1)).missed, b.recv_many(9), b.missed, a.send(1), x.recv(), "
        "x.peek(), x.send_bytes(b'raw'), x.close(), b.peek_bytes(), a.recv(), a.recv_bytes(), "
        "a.poll(), a.recv(), pf.Latest.attach(x.name).recv(), pf.Latest.attach(x.name, 0.001), "
        "a.close(), a.peek(), a.missed",
        "(a := pf.Latest.attach(x.name)).readable, x.close(), a.peek(), list(a), "
        "pf.Latest.attach(x.name), pf.Latest.create(keep=0)",
    ],
)
def test_one_thread_gets_the_results_and_errors_of_the_real_thing(script):
    as_real(lambda: pf.Latest.create(keep=2), "x", script, pf=pf)


def with_ends(write, *reads, keep=1):
    """Each function is called with its end and the same Memory. The readers have one handle."""

    def scenario():
        writer, buf = pf.Latest.create(keep=keep), model.Memory(16)
        reader = pf.Latest.attach(writer.name)
        return lambda: write(writer, buf), *(lambda f=f: f(reader, buf) for f in reads)

    return scenario


def send_three(writer, buf):
    writer.send_many([1, 2, 3])
    writer.close()


@pytest.mark.parametrize(
    ("keep", "expected"),
    [(1, {(3,), (1, 3), (2, 3), (1, 2, 3)}), (2, {(2, 3), (1, 2, 3)}), (3, {(1, 2, 3)})],
)
def test_a_reader_may_miss_any_value_that_is_dropped(keep, expected):
    def read(reader, buf):
        had = tuple(reader)
        assert len(had) + reader.missed == 3
        return had

    assert {had for _, had in model.outcomes(with_ends(send_three, read, keep=keep))} == expected


def test_a_loop_that_receives_is_followed_to_its_end_in_each_copy_of_a_reader():
    def read(reader, buf):
        while reader.recv() != 3:
            pass
        return reader.missed

    outcomes = model.outcomes(with_ends(send_three, read, read))
    assert outcomes == {(None, a, b) for a in range(3) for b in range(3)}


@pytest.mark.parametrize("call", ["recv", "peek"])
def test_a_value_publishes_what_came_before_it_and_nothing_else(call):
    def write(writer, buf):
        buf[0] = 1
        writer.send("first")
        buf[8] = 1
        writer.send("second")

    def read(reader, buf):
        return getattr(reader, call)(), buf[0], buf[8]

    found = {outcome for _, outcome in model.outcomes(with_ends(write, read))}
    assert found == {("first", 1, 0), ("first", 1, 1), ("second", 1, 1)}


@pytest.mark.parametrize("fenced", [False, True])
def test_a_peek_behind_a_flag_is_stale_without_fences(fenced):
    def write(writer, buf):
        writer.send_many(["old", "new"])
        fenced and pf.wmb()
        buf[0] = 1

    def read(reader, buf):
        while not buf[0]:
            pass
        fenced and pf.rmb()
        return reader.peek()

    found = {value for _, value in model.outcomes(with_ends(write, read))}
    assert found == ({"new"} if fenced else {"old", "new"})


def test_counting_on_every_value_is_a_hang():
    scenario = with_ends(lambda w, _: w.send_many([1, 2]), lambda r, _: (r.recv(), r.recv()))
    assert violation(scenario, fixes=False).kind == "hang"


def test_a_restart_under_readers_is_refused():
    def scenario():
        writer = pf.Latest.create("name")
        pf.Latest.attach("name")
        with pytest.raises(FileExistsError):
            pf.Latest.create("name")
        writer.close()
        return [lambda: pf.Latest.create("name")]

    with pytest.raises(model.Unsupported, match="taking over a name"):
        model.check(scenario)
