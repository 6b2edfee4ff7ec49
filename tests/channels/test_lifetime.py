"""What a fork, a spawn, an exit and a restart do to a channel."""

import errno
import os
import resource
import threading
import time

import pytest
from peers import METHODS, Labelled, child, die, eventually, idle, kill, send_each, victim
from support import PATIENCE, in_thread, python

import pyfence as pf

NAMED = {
    "Connection": (lambda: pf.Connection.create("name"), pf.Connection.attach),
    "Broadcast": (lambda: pf.Broadcast.create("name", readers=1), pf.Broadcast.attach),
}
CREATE = {
    "Connection": "pf.Connection.create('n')",
    "Broadcast": "pf.Broadcast.create('n', readers=1)",
}
named = pytest.mark.parametrize(("create", "attach"), NAMED.values(), ids=NAMED)


@named
def test_a_killed_creator_restarts_while_its_old_peer_drains(create, attach):
    def serve():
        sender = create()
        sender.send_many([1, 2])
        idle()

    with victim(serve) as server:
        old = attach("name", PATIENCE)
        assert old.recv() == 1 and old.poll(PATIENCE)
        kill(server)
    with old, create() as successor:
        assert old.recv() == 2
        with pytest.raises(pf.PeerDied):
            old.recv()
        old.close()
        with attach("name") as new:
            successor.send(3)
            assert new.recv() == 3


@named
def test_a_dead_creators_name_is_not_attached_to_while_an_old_peer_holds_it(create, attach):
    with victim(lambda: idle(create())) as server:
        old = attach("name", PATIENCE)
        kill(server)
    with old, pytest.raises(FileNotFoundError):
        attach("name")


def test_a_restarted_client_waits_for_its_server_to_create_the_name_again():
    with pf.Connection.create("name") as server:
        with victim(lambda: die(pf.Connection.attach("name"))):
            pass
        with pytest.raises(ConnectionRefusedError):
            pf.Connection.attach("name")
        client = in_thread(pf.Connection.attach, "name", PATIENCE)
        time.sleep(0.02)
        assert not client.done()
    with pf.Connection.create("name") as server, client.result(PATIENCE) as theirs:
        server.send(1)
        assert theirs.recv() == 1


@pytest.mark.parametrize("method", METHODS)
def test_a_subclass_can_add_state_of_its_own(method):
    with Labelled() as tasks:
        tasks.label = "blue"
        with child(Labelled.put_label, tasks, method=method):
            assert tasks.get(timeout=PATIENCE) == "blue"


@pytest.mark.parametrize("method", METHODS)
def test_both_ends_of_one_pipe_pass_to_one_child(method):
    first, second = pf.Pipe()
    with first, second, child(send_each, first, second, method=method):
        assert first.recv(PATIENCE) == second.recv(PATIENCE) == "child"


@pytest.mark.one_backend
def test_an_end_may_be_first_used_while_it_is_on_its_way_to_a_child():
    class UsedMeanwhile:
        def __reduce__(self):
            sender.send("parent")
            return list, ()

    receiver, sender = pf.Pipe(False)
    with receiver, sender, child(send_each, sender, UsedMeanwhile(), method="spawn"):
        assert [receiver.recv(PATIENCE) for _ in range(2)] == ["parent", "child"]


def sent_by(code, kind):
    """Runs a program that creates "n", and waits for the queue "attached" before it ends."""
    with pf.Queue.create("attached") as attached:
        program = in_thread(python, code)
        with getattr(pf, kind).attach("n", PATIENCE) as receiver:
            attached.put(None)
            received = list(receiver)
            assert program.result().stderr == ""
    return received


@pytest.mark.one_backend
@pytest.mark.parametrize("kind", CREATE)
def test_a_channel_works_in_a_child_whose_parent_has_left(kind):
    code = f"""
        import os, sys, pyfence as pf

        sender = {CREATE[kind]}
        sender.send("parent")
        pf.Queue.attach("attached").get()
        gone, here = os.pipe()
        if os.fork():
            sys.exit()
        os.close(here)
        os.read(gone, 1)
        sender.send("daemon")
    """
    assert sent_by(code, kind) == ["parent", "daemon"]


@pytest.mark.parametrize("kind", CREATE)
def test_code_that_runs_at_exit_can_still_send(kind):
    code = f"""
        import atexit
        atexit.register(lambda: sender.send("hook"))  # it runs after pyfence's own
        import pyfence as pf

        class Last:
            def __del__(self):
                self.sender.send("finaliser")

        last = Last()
        last.sender = sender = {CREATE[kind]}
        pf.Queue.attach("attached").get()
    """
    assert sent_by(code, kind) == ["hook", "finaliser"]


def test_a_thread_of_an_exiting_child_can_still_send(stream):
    def start_thread():
        threading.Timer(0.05, stream[0].send, ["late"]).start()

    with child(start_thread):
        stream[0].close()
        assert list(stream[1]) == ["late"]


@pytest.mark.skipif(os.geteuid() != 0, reason="needs the privilege to change its user")
def test_a_child_may_change_its_user_before_its_first_call(channel):
    with child(lambda: (os.setuid(65534), channel.send(bytes(100_000)))):
        assert channel.recv(timeout=PATIENCE) == bytes(100_000)


def test_a_killed_receiver_that_shared_a_queue_costs_only_what_it_had_taken():
    with pf.Queue() as tasks:
        tasks.put_many([bytes(100_000), "next"])
        with victim(lambda: die(tasks.get())):
            pass
        assert tasks.get_nowait() == "next"


@pytest.mark.parametrize("make", [pf.Pipe, pf.Queue, lambda: pf.Broadcast.create(readers=1)])
def test_running_out_of_descriptors_names_the_limit_and_leaks_none(make, folder):
    def count():
        made = []
        with pytest.raises(OSError, match=r"descriptor|open files") as caught:
            while True:
                made.append(make())
        assert caught.value.errno == errno.EMFILE
        length = len(made)
        made.clear()
        return length

    def exhaust():
        resource.setrlimit(resource.RLIMIT_NOFILE, (100, 100))
        assert count() <= count()

    with child(exhaust):
        pass
    # Removing a file takes a descriptor too, so one may be left for a later create to reclaim.
    eventually(lambda: pf.Segment.create("name", size=1).close() or not any(folder.iterdir()))
