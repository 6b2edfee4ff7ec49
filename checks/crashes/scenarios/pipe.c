/* A pipe whose ends several processes hold. Killing one must not stop the others. One that is
 * stopped may keep the senders' lock, and then others time out. */
#include <poll.h>

#include "../../model_c/route.h"
#include "channel/lane.h"
#include "traffic.h"

enum { RING = 4096, QUARTER = RING / 4 };

static pyfence_channel *in, *out;
static uint64_t size;
static int doorbell = -1;

static void make(void)
{
    allow_lateness(45 * MS); /* the patience for a lock's holder, and for the doorbell's byte */
    OK(pyfence_pipe_create(&in, &out, false, RING));
    OK(pyfence_channel_prepare(in));
    OK(pyfence_channel_prepare(out));
}

static void send_unless_held_up(uint64_t bytes)
{
    int status = put(out, bytes, 30 * MS);

    if (status != PYFENCE_TIMEOUT || !victim_is_stopped())
        OK(status);
}

static void pass_through(int count, uint64_t each)
{
    while (count--) {
        EXPECT(drain(in, 0), PYFENCE_TIMEOUT);
        send_unless_held_up(each);
    }
    EXPECT(drain(in, 0), PYFENCE_TIMEOUT);
}

static void require_doorbell_in_step(void)
{
    struct pollfd wanted = {doorbell, POLLIN, 0};

    if (doorbell >= 0)
        EXPECT(poll(&wanted, 1, 0), backlog_of(in) > 0);
}

static void audit(int victim)
{
    resume_victim();
    for (int i = 0; i < 10 && !has_ended(victim); i++)
        drain(in, NOTICE);
    REQUIRE(has_ended(victim));
    /* A byte that comes later than the receiver waits for it stays until the next call. */
    if (!victim_was_killed() && (!was_stopped(victim) || backlog_of(in)))
        require_doorbell_in_step();
    EXPECT(drain(in, 0), PYFENCE_TIMEOUT);
    if (!victim_was_killed())
        require_doorbell_in_step();
    OK(put(out, SHORT, NOTICE));
    require_doorbell_in_step();
    EXPECT(drain(in, 0), PYFENCE_TIMEOUT);
    require_doorbell_in_step();

    /* All of the room is there again. */
    for (int i = 0; i < 4; i++)
        OK(put(out, LONG, 0));
    OK(put(out, QUARTER, 0));
    OK(put(out, QUARTER, 0));
    EXPECT(backlog_of(in), 6);
    EXPECT(drain(in, 0), PYFENCE_TIMEOUT);
    require_none_lost(in);
    require_blocks_reclaimed(in, 0);
}

static void survive(int victim)
{
    switch (choose(4)) {
    case 0:
        get(in, 0);
        break;
    case 1:
        send_unless_held_up(SHORT);
        break;
    case 2:
        pass_through(5, QUARTER);
        send_unless_held_up(LONG);
        break;
    case 3:
        EXPECT(drain(in, LONG_IDLE), PYFENCE_TIMEOUT);
    }
    audit(victim);
}

static void sender(void)
{
    OK(pyfence_channel_prepare(out));
    become_victim();
    OK(put(out, size, PYFENCE_FOREVER));
}

static void reserver(void)
{
    OK(pyfence_channel_prepare(out));
    become_victim();
    OK(put_in_place(out, size, PYFENCE_FOREVER));
}

static void receiver(void)
{
    OK(pyfence_channel_prepare(in));
    become_victim();
    REQUIRE(get(in, 0) <= PYFENCE_TIMEOUT);
}

static void borrower(void)
{
    OK(pyfence_channel_prepare(in));
    become_victim();
    REQUIRE(get_in_place(in, 0) <= PYFENCE_TIMEOUT);
}

static void send_one(void (*how)(void), uint64_t bytes)
{
    size = bytes;
    survive(start(how));
}

static void receive_one(void (*how)(void), uint64_t bytes)
{
    OK(put(out, bytes, 0));
    survive(start(how));
}

SCENARIO(pipe_send_inline)
{
    make();
    send_one(sender, SHORT);
}

SCENARIO(pipe_send_and_wrap)
{
    make();
    pass_through(7, QUARTER);
    pass_through(2, QUARTER);
    send_one(sender, QUARTER);
}

SCENARIO(pipe_send_in_a_new_block)
{
    make();
    send_one(sender, LONG);
}

SCENARIO(pipe_reserve_a_free_block)
{
    make();
    pass_through(1, LONG);
    send_one(reserver, LONG);
}

SCENARIO(pipe_receive_and_wrap)
{
    make();
    pass_through(3, QUARTER);
    receive_one(receiver, QUARTER);
}

SCENARIO(pipe_receive_a_block)
{
    make();
    receive_one(receiver, LONG);
}

SCENARIO(pipe_borrow_and_release)
{
    make();
    receive_one(borrower, LONG);
}

SCENARIO(pipe_ring_the_doorbell)
{
    make();
    OK(pyfence_channel_fileno(in, &doorbell));
    send_one(sender, SHORT);
}

SCENARIO(pipe_settle_the_doorbell)
{
    make();
    OK(pyfence_channel_fileno(in, &doorbell));
    receive_one(receiver, SHORT);
}

/* It leaves what a sender does that is killed just after it has published. */
static void sender_that_dies_with_the_lock(void)
{
    pyfence_stream *stream = (pyfence_stream *)out;
    uint64_t write = stream->out->shared->write;
    bool stolen;

    OK(put(out, SHORT, 0));
    OK(pyfence_short_lock(stream->channel.heap.region, &stream->out->shared->lock, write,
                          &stream->sending, &stolen));
    stream->out->shared->write = write;
    die();
}

SCENARIO(pipe_recover_after_a_dead_sender)
{
    make();
    OK(pyfence_channel_fileno(in, &doorbell));
    start(sender_that_dies_with_the_lock);
    send_one(sender, SHORT);
}

/* The memory of one block is all that there is, and a sender must wait for it. */
SCENARIO(pipe_release_the_only_memory)
{
    int victim;

    make();
    OK(put(out, LONG, 0));
    limit_memory(LONG / 2);
    victim = start(borrower);
    EXPECT(drain(in, 0), PYFENCE_TIMEOUT);
    send_unless_held_up(LONG);
    limit_memory(1 << 20);
    audit(victim);
}

static void sleeping_receiver(void)
{
    OK(get(in, PYFENCE_FOREVER));
}

static void sleeping_sender(void)
{
    OK(put(out, QUARTER, PYFENCE_FOREVER));
}

SCENARIO(pipe_wake_a_receiver)
{
    int sleeper, victim;

    make();
    sleeper = start(sleeping_receiver);
    size = SHORT;
    victim = start(sender);
    pass(NOTICE);
    if (!has_ended(sleeper)) {
        EXPECT(pyfence_channel_poll(in, 0), PYFENCE_TIMEOUT);
        resume_victim();
        OK(put(out, SHORT, NOTICE));
        require_end(sleeper, NOTICE);
    }
    audit(victim);
}

SCENARIO(pipe_wake_a_sender)
{
    int sleeper, victim;

    make();
    pass_through(1, SHORT);
    while (put(out, QUARTER, 0) == PYFENCE_OK)
        ;
    sleeper = start(sleeping_sender);
    victim = start(receiver);
    if (backlog_of(in) == 3)
        OK(get(in, 0));
    require_end(sleeper, NOTICE);
    audit(victim);
}
