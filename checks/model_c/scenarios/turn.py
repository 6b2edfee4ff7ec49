"""The end of a sender's turn. turn.c has the calls."""

from checks.model_c.library import scenario


def thread(call, *arguments):
    def run():
        call(*arguments)

    return run


@scenario("channel/handle.h:pyfence_wake_senders:seq_cst", "channel/waiting.c:*turn_end:seq_cst")
def room_that_comes_as_a_turn_ends_wakes_a_sender(c):
    queue = c.address(0)
    c.room_begin_turn(queue)
    return (
        thread(c.room_give, queue, 1),
        thread(c.room_end_turn, queue),
        thread(c.room_await, queue),
    )
