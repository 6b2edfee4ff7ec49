"""The real pipe and queue. channel.c has the calls, whose first argument numbers a process."""

import contextlib
from functools import partial

from checks.model_c.library import scenario
from pyfence import model

PIPE, QUEUE = 1, 2
OK, TIMEOUT = 0, 1
SENDS, RECEIVES = 1, 2
QUARTER_RING, QUARTER_CHUNK, LONG = 1024, 16384, 20000

APPEND = "channel/lane_send.c:pyfence_lane_append:seq_cst_fence"
ANNOUNCE = "wait/crowd.c:announce:seq_cst_fence"
WAKE = "wait/crowd.h:pyfence_crowd_wake:seq_cst"
LOAD, STORE, SWAP = (f"shm/words.h:pyfence_{verb}:seq_cst" for verb in ("load", "store", "swap"))


@contextlib.contextmanager
def channel(c, kind, maxsize=0, blocks=0):
    """The calls within come before the threads, which touch so many blocks and 1 KiB more."""
    with c.setting_up((25 + 64 * blocks) << 10):
        c.ok.tiny_create(kind, maxsize)
        yield


def expect(call, process, *allowed):
    def thread():
        assert call(process) in allowed

    return thread


def doorbell(c, waiting):
    """With `waiting` messages there already, one is sent while one is taken."""
    with channel(c, PIPE):
        c.ok.tiny_use_doorbell()
        for _ in range(waiting):
            c.ok.tiny_send(0, 1, 1)

    @model.at_end
    def readable_exactly_if_a_message_waits(_):
        assert bool(c.tiny_readable()) == (c.tiny_look(2) == OK)

    return partial(c.ok.tiny_send, 0, 1, 1), expect(c.tiny_try_recv, 1, 1, -TIMEOUT)


@scenario("channel/doorbell.h:pyfence_doorbell_settle:seq_cst_fence", APPEND)
def the_doorbell_misses_no_message(c):
    return doorbell(c, waiting=1)


@scenario()
def the_doorbell_never_rings_for_a_message_that_has_gone(c):
    return doorbell(c, waiting=0)


def fill_ring(c):
    while c.tiny_try_send(0, 1, QUARTER_RING) == OK:
        pass


@scenario(
    "channel/lane_receive.c:head:acquire_fence",
    "channel/lane_send.c:pyfence_lane_slowest:release_fence",
)
def a_receiver_that_lost_the_race_trusts_nothing_it_read(c):
    with channel(c, PIPE, blocks=1):
        c.ok.tiny_send(0, 1, 8), c.ok.tiny_send(0, 1, LONG)
        fill_ring(c)
        c.tiny_recv(1)

    return (
        lambda: (c.tiny_try_recv(1), c.tiny_try_recv(1)),
        partial(c.tiny_try_send, 0, 0xFF, QUARTER_RING),
        expect(c.tiny_look, 2, OK, TIMEOUT),
    )


@scenario(APPEND, ANNOUNCE)
def a_pipe_wakes_its_receiver(c):
    with channel(c, PIPE):
        return partial(c.ok.tiny_send, 0, 1, 8), expect(c.tiny_recv, 1, 1)


@scenario(ANNOUNCE, WAKE, SWAP)
def a_pipe_wakes_its_sender(c):
    with channel(c, PIPE):
        fill_ring(c)
        c.tiny_recv(1)
    return partial(c.ok.tiny_send, 0, 1, QUARTER_RING), expect(c.tiny_recv, 1, 1)


@scenario()
def a_pipe_hands_a_block_over_and_reuses_it(c):
    with channel(c, PIPE, blocks=2):
        c.ok.tiny_send(0, 1, LONG)
    return partial(c.ok.tiny_send, 0, 2, LONG), expect(c.tiny_recv, 1, 1)


@scenario(ANNOUNCE, WAKE, SWAP)
def a_queue_wakes_its_receiver(c):
    with channel(c, QUEUE):
        return partial(c.ok.tiny_send, 0, 1, 8), partial(c.ok.tiny_sleep, 1, RECEIVES)


@scenario(ANNOUNCE, WAKE, SWAP)
def a_queue_wakes_its_sender(c):
    with channel(c, QUEUE, maxsize=1):
        c.ok.tiny_send(0, 1, 8)
    return partial(c.ok.tiny_sleep, 0, SENDS), expect(c.tiny_try_recv, 1, 1)


@scenario("channel/queue_send.c:find_end:acquire", "channel/queue_send.c:claim:release")
def the_totals_of_the_last_record_are_seen(c):
    with channel(c, QUEUE):
        c.ok.tiny_send(0, 1, 8)
    return partial(c.ok.tiny_try_send, 0, 2, 8), expect(c.tiny_count, 1, 1, 2)


@scenario()
def a_claim_that_is_revoked_loses_no_message(c):
    with channel(c, QUEUE):
        c.ok.tiny_lose_patience(1)

    @model.at_end
    def it_arrives_once(results):
        assert sorted([results[1], c.tiny_try_recv(2)]) == [-TIMEOUT, 1]
        assert c.tiny_count(2) == 0

    return partial(c.ok.tiny_send, 0, 1, 8), partial(c.tiny_try_recv, 1)


@scenario()
def of_two_receivers_one_gets_the_block(c):
    with channel(c, QUEUE, blocks=2):
        c.ok.tiny_send(0, 1, LONG)

    @model.at_end
    def it_arrives_once(values):
        assert sorted(values) == [-TIMEOUT, 1]

    return partial(c.tiny_try_recv, 1), partial(c.tiny_try_recv, 2)


def reuse_a_chunk(c, reader):
    """The head stands at a link. One thread leaves the chunk and reuses it while another reads."""
    with channel(c, QUEUE, blocks=3):
        for _ in range(3):
            c.ok.tiny_send(0, 1, QUARTER_CHUNK), c.tiny_recv(0)
        c.ok.tiny_send(0, 2, QUARTER_CHUNK)
    return lambda: (c.tiny_look(1), c.ok.tiny_scribble(1)), reader


@scenario(LOAD, STORE)
def a_chunk_is_not_reused_under_a_sender(c):
    return reuse_a_chunk(c, expect(c.tiny_count, 2, 1))


@scenario()
def a_chunk_is_not_reused_under_a_receiver(c):
    return reuse_a_chunk(c, expect(c.tiny_try_recv, 2, 2))
