"""The real Latest, with few slots. Process 0 writes. channel.c has the calls."""

from functools import partial

from checks.model_c.library import scenario
from checks.model_c.scenarios.channel import ANNOUNCE, LOAD, LONG, STORE, WAKE, channel, expect
from pyfence import model

LATEST = 4
WORDS = 16  # a short value of more than one word
PACKED = 64


def send(c, *values):
    def writer():
        for value, size in values:
            c.ok.tiny_try_send(0, value, size)

    return writer


@scenario("channel/latest_send.c:*:release_fence", "channel/latest_receive.c:*:acquire_fence")
def a_slot_that_is_overwritten_is_not_taken_for_whole(c):
    with channel(c, LATEST, maxsize=1):
        c.ok.tiny_use_slots(2)
        c.ok.tiny_send(0, 1, WORDS)
    return send(c, (2, WORDS), (3, WORDS)), expect(c.tiny_try_recv, 1, 1, 2, 3)


@scenario(ANNOUNCE, WAKE, STORE)
def the_writer_wakes_a_reader(c):
    with channel(c, LATEST, maxsize=1):
        return send(c, (1, 8)), expect(c.tiny_recv, 1, 1)


@scenario(LOAD, STORE)
def a_block_is_not_reused_under_a_reader(c):
    with channel(c, LATEST, maxsize=1, blocks=1):
        send(c, *[(2, 8)] * 16, (1, LONG))()

    def writer():
        c.ok.tiny_skip(3)  # the block's grace
        c.ok.tiny_try_send(0, 2, 8)
        c.ok.tiny_reuse()

    return writer, expect(c.tiny_try_recv, 1, 1, 2)


@scenario()
def a_block_that_gets_another_value_at_the_last_moment_is_not_freed(c):
    with channel(c, LATEST, maxsize=1, blocks=1):
        send(c, (1, PACKED), *[(1, 8)] * 12)()

    @model.at_end
    def the_value_is_whole(_):
        c.ok.tiny_reuse()
        assert c.tiny_try_recv(1) == 2

    return send(c, (2, PACKED)), partial(c.ok.tiny_collect, 2)
