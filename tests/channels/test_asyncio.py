"""The calls for event loops, on each kind of channel, on asyncio's own loop and on uvloop."""

import asyncio
import os
import time

import pytest
from peers import Channel, child, idle, kill, victim
from support import PATIENCE, in_thread, python

import pyfence as pf


@pytest.fixture(params=["asyncio", "uvloop"])
def run(request):
    def run(coroutine):
        with asyncio.Runner(loop_factory=loops.new_event_loop) as runner:
            return runner.run(asyncio.wait_for(coroutine, PATIENCE))

    loops = pytest.importorskip(request.param)
    return run


def calls(channel):
    if channel.kind == "queue":
        return channel.sender.aput, channel.receiver.aget
    return channel.sender.asend, channel.receiver.arecv


def test_tasks_stream_through_a_small_channel(channel, run):
    asend, arecv = calls(channel)
    messages = [(n, bytes(n * 37 % 3000)) for n in range(300)]

    async def send():
        for message in messages:
            await asend(message)

    async def main():
        sending = asyncio.create_task(send())
        assert [await arecv() for _ in messages] == messages
        await sending

    run(main())


def test_bytes_pass_too(stream, run):
    async def main():
        for data in (b"", b"abcdef", os.urandom(100_000)):
            await stream[0].asend_bytes(b"xx" + data, 2)
            assert await stream[1].arecv_bytes() == data

    run(main())


def test_async_for_stops_when_the_other_end_closes(stream, run):
    async def main():
        return [obj async for obj in stream[1]]

    in_thread(lambda: (stream[0].send_many(range(1000)), stream[0].close()))
    assert run(main()) == list(range(1000))


def test_async_for_raises_when_the_other_end_is_killed(stream, run):
    async def main():
        asyncio.get_running_loop().call_later(0.02, kill, peer)
        with pytest.raises(pf.PeerDied):
            [obj async for obj in stream[1]]

    with victim(idle, stream[0]) as peer:
        stream[0].close()
        run(main())


@pytest.mark.parametrize("turns", range(4))
def test_a_cancelled_receive_loses_nothing(channel, run, turns):
    async def race():
        task = asyncio.create_task(calls(channel)[1]())
        await asyncio.sleep(0)
        channel.send("message")
        for _ in range(turns):
            await asyncio.sleep(0)
        task.cancel()
        await asyncio.wait([task])
        return channel.recv(timeout=0) if task.cancelled() else task.result()

    assert run(race()) == "message"


def test_a_cancelled_send_sends_nothing_and_keeps_no_place_in_the_line(channel, run):
    sent = channel.fill()
    with pytest.raises(TimeoutError):
        run(asyncio.wait_for(calls(channel)[0](bytes(900)), 0.01))
    assert channel.recv_many(5000) == sent
    channel.send(1, timeout=0)


def test_several_tasks_may_wait_on_one_handle_and_closing_wakes_them(channel, run):
    async def wait_together():
        tasks = [asyncio.create_task(calls(channel)[1]()) for _ in range(5)]
        await asyncio.sleep(0)
        tasks.pop(0).cancel()
        channel.send_many([1, 2])
        assert await asyncio.gather(*tasks[:2]) == [1, 2]
        channel.receiver.close()
        return await asyncio.gather(*tasks[2:], return_exceptions=True)

    assert ["is closed" in str(error) for error in run(wait_together())] == [True, True]


def test_tasks_that_wait_for_room_send_in_the_order_of_their_calls(channel, run):
    asend, arecv = calls(channel)

    async def main():
        tasks, received = [], []
        for number in range(20):
            tasks.append(asyncio.create_task(asend((number, bytes(900)))))
            await asyncio.sleep(0)
            if number >= 10:
                received.append((await arecv())[0])
        received += [(await arecv())[0] for _ in range(10)]
        await asyncio.gather(*tasks)
        return received

    for _ in range(2):  # each has a loop of its own
        assert run(main()) == list(range(20))


@pytest.mark.parametrize("sending", [False, True])
@pytest.mark.parametrize("kind", ["pipe", "broadcast", "queue"])
def test_a_channel_that_is_always_ready_lets_other_tasks_run(kind, sending, run):
    async def main():
        asend, arecv = calls(channel)
        other = asyncio.create_task(asyncio.sleep(0))
        for _ in range(100):
            await (asend(0) if sending else arecv())
            time.sleep(0.001)
            if other.done():
                return True

    with Channel(kind, 1 << 16) as channel:
        channel.send_many(range(100))
        assert run(main())


@pytest.mark.parametrize("sending", [False, True])
def test_a_waiting_task_is_woken_and_does_not_poll(channel, sending):
    class Counting(asyncio.SelectorEventLoop):
        rounds = 0

        def _run_once(self):
            self.rounds += 1
            super()._run_once()

    def serve():
        time.sleep(0.2)
        channel.recv_many(5000) if sending else channel.send(1)

    asend, arecv = calls(channel)
    if sending:
        channel.fill()
    served, start = in_thread(serve), time.monotonic()
    with asyncio.Runner(loop_factory=Counting) as runner:
        runner.run(asend(bytes(900)) if sending else arecv())
        assert runner.get_loop().rounds < 10
    assert time.monotonic() - start < 0.9  # after a second it would have looked by itself
    served.result()


def test_another_threads_reservation_does_not_hold_asend_up(stream, run):
    with stream[0].reserve(1):
        in_thread(run, stream[0].asend("first")).result(PATIENCE)
        assert stream[1].recv(0) == "first"


def test_a_sender_is_woken_though_one_in_another_thread_has_given_up(channel, run, monkeypatch):
    monkeypatch.setattr("pyfence._channels.event_loop._RECHECK_S", 2 * PATIENCE)
    asend, _ = calls(channel)
    filled = channel.fill()

    async def give_up():
        with pytest.raises(TimeoutError):
            await asyncio.wait_for(asend(3000), 0.2)

    patient = in_thread(run, asend(4000))
    run(give_up())
    time.sleep(0.05)
    assert [channel.recv(timeout=PATIENCE / 4) for _ in [*filled, 4000]] == [*filled, 4000]
    patient.result(PATIENCE)


def test_requests_and_answers_cross_processes(run):
    async def ask():
        for number in range(300):
            await ours.asend(number)
            assert await ours.arecv() == -number
        await ours.asend(None)

    ours, theirs = pf.Pipe()
    with ours, theirs, child(lambda: [theirs.send(-n) for n in iter(theirs.recv, None)]):
        run(ask())


def test_under_gevent_a_wait_lets_other_greenlets_run():
    pytest.importorskip("gevent")
    code = """
        from gevent import monkey
        monkey.patch_all()
        import queue, gevent, pyfence as pf

        (a, b), tasks, writer = pf.Pipe(), pf.Queue(1), pf.Broadcast.create(readers=1)
        reader = pf.Broadcast.attach(writer.name)
        for send, receive in (a.send, b.recv), (writer.send, reader.recv), (tasks.put, tasks.get):
            gevent.spawn_later(0.01, send, "late")
            assert receive(timeout=30) == "late"
        tasks.put(1)
        gevent.spawn_later(0.01, tasks.get)
        tasks.put(2, timeout=30)
        try:
            tasks.put(3, timeout=0.01)
        except queue.Full:
            print(tasks.get())
    """
    done = python(code)
    assert (done.stdout, done.stderr) == ("2\n", "")
