/* A queue, whose other users must go on whatever becomes of the victim. */
#include "channel/channel_calls.h"
#include "traffic.h"

enum { MAXSIZE = 3, CAPACITY = 3 * LONG + 1000 };

static pyfence_channel *queue;
static uint64_t maxsize, capacity, size;

static void make(uint64_t most, uint64_t bytes)
{
    OK(pyfence_queue_create(&queue, NULL, maxsize = most, capacity = bytes));
}

static void pass_through(int count, uint64_t each)
{
    while (count--) {
        OK(put(queue, each, NOTICE));
        EXPECT(drain(queue, 0), PYFENCE_TIMEOUT);
    }
}

static void idle(void)
{
    EXPECT(drain(queue, LONG_IDLE), PYFENCE_TIMEOUT);
}

/* Leaves two chunks, reuses what is free, and leaves messages there. */
static void reuse_everything(void)
{
    EXPECT(drain(queue, 0), PYFENCE_TIMEOUT);
    pass_through(1, LONG);
    pass_through(7, BULKY);
    OK(put(queue, LONG, NOTICE));
    OK(put(queue, SHORT, NOTICE));
}

static void require_exact_bounds(void)
{
    uint64_t most = capacity ? capacity / LONG : maxsize;

    if (!most)
        return;
    for (uint64_t i = 0; i < most; i++)
        OK(put(queue, capacity ? LONG : SHORT, 0));
    EXPECT(put(queue, capacity ? LONG : SHORT, 0), PYFENCE_TIMEOUT);
    EXPECT(backlog_of(queue), most);
    EXPECT(drain(queue, 0), PYFENCE_TIMEOUT);
}

static void audit(int victim)
{
    resume_victim();
    REQUIRE(!maxsize || backlog_of(queue) <= maxsize);
    for (int i = 0; i < 10 && !has_ended(victim); i++)
        drain(queue, NOTICE);
    REQUIRE(has_ended(victim));
    EXPECT(drain(queue, NOTICE), PYFENCE_TIMEOUT);
    require_none_lost(queue);
    EXPECT(backlog_of(queue), 0);
    require_exact_bounds();
    pass_through(7, BULKY); /* a chunk that was never linked is freed once its place is passed */
    require_blocks_reclaimed(queue, 1);
}

/* The others do a little or a lot before a stopped victim goes on. */
static void survive(int victim)
{
    switch (choose(4)) {
    case 0:
        get(queue, 0);
        break;
    case 1:
        put(queue, size ? size : SHORT, 0);
        break;
    case 2:
        reuse_everything();
        break;
    case 3:
        EXPECT(drain(queue, 0), PYFENCE_TIMEOUT);
        pass_through(4, BULKY);
        idle();
    }
    audit(victim);
}

static void join_and_become_victim(void)
{
    OK(pyfence_channel_prepare(queue));
    become_victim();
}

static void sender(void)
{
    join_and_become_victim();
    OK(put(queue, size, PYFENCE_FOREVER));
}

static void reserver(void)
{
    join_and_become_victim();
    OK(put_in_place(queue, size, PYFENCE_FOREVER));
}

static void receiver(void)
{
    join_and_become_victim();
    REQUIRE(get(queue, 0) <= PYFENCE_TIMEOUT);
}

static void borrower(void)
{
    join_and_become_victim();
    REQUIRE(get_in_place(queue, 0) <= PYFENCE_TIMEOUT);
}

static void send_one(void (*how)(void), uint64_t bytes)
{
    size = bytes;
    survive(start(how));
}

static void receive_one(void (*how)(void), uint64_t bytes)
{
    OK(put(queue, bytes, 0));
    OK(put(queue, SHORT, 0));
    survive(start(how));
}

SCENARIO(queue_send_inline)
{
    make(MAXSIZE, 0);
    OK(put(queue, SHORT, 0));
    send_one(sender, SHORT);
}

SCENARIO(queue_send_for_the_last_place)
{
    make(MAXSIZE, 0);
    pass_through(1, LONG);
    for (int i = 1; i < MAXSIZE; i++)
        OK(put(queue, SHORT, 0));
    send_one(sender, LONG);
}

/* A claim that stalls is revoked, so its sender does not keep even the only place. */
SCENARIO(queue_send_for_the_only_place)
{
    int victim;

    make(1, 0);
    size = SHORT;
    victim = start(sender);
    if (choose(2) || pyfence_channel_poll(queue, 0) == PYFENCE_OK)
        EXPECT(drain(queue, 0), PYFENCE_TIMEOUT);
    OK(put(queue, SHORT, NOTICE));
    audit(victim);
}

SCENARIO(queue_send_in_a_new_block)
{
    make(0, 0);
    send_one(sender, LONG);
}

SCENARIO(queue_reserve_a_block_that_was_given_back)
{
    make(0, CAPACITY);
    pass_through(1, LONG);
    idle();
    send_one(reserver, LONG);
}

SCENARIO(queue_reserve_inline)
{
    make(MAXSIZE, 0);
    send_one(reserver, SHORT);
}

SCENARIO(queue_link_a_chunk)
{
    make(0, CAPACITY);
    pass_through(6, BULKY);
    send_one(sender, BULKY);
}

SCENARIO(queue_receive_inline)
{
    make(MAXSIZE, 0);
    receive_one(receiver, SHORT);
}

SCENARIO(queue_receive_a_block)
{
    make(0, CAPACITY);
    receive_one(receiver, LONG);
}

SCENARIO(queue_borrow_and_release)
{
    make(0, 0);
    receive_one(borrower, LONG);
}

SCENARIO(queue_leave_a_chunk)
{
    make(0, 0);
    pass_through(3, BULKY);
    receive_one(receiver, BULKY);
}

/* The victim must first give back a free block of another size. */
SCENARIO(queue_send_when_memory_is_short)
{
    int victim;

    make(0, 0);
    pass_through(1, HUGE);
    limit_memory(LONG / 2);
    size = LONG;
    victim = start(sender);
    limit_memory(1 << 20);
    survive(victim);
}

static void counter(void)
{
    join_and_become_victim();
    REQUIRE(backlog_of(queue) <= MAXSIZE);
}

SCENARIO(queue_count)
{
    make(MAXSIZE, 0);
    pass_through(3, BULKY);
    receive_one(counter, BULKY);
}

/* Clearing up. */

static void die_with_a_grant_and_two_blocks(void)
{
    pyfence_channel_view views[2];

    OK(get_view(queue, &views[0], 0));
    OK(pyfence_channel_reserve(queue, &views[1], LONG, 0));
    die();
}

static void make_with_a_dead_member(void)
{
    make(MAXSIZE, 0);
    OK(put(queue, LONG, 0));
    start(die_with_a_grant_and_two_blocks);
}

static void newcomer(void)
{
    become_victim();
    OK(pyfence_channel_prepare(queue));
    pyfence_channel_close(queue);
}

SCENARIO(queue_register_and_close)
{
    make(MAXSIZE, 0);
    survive(start(newcomer));
}

/* One that is stopped while it clears up keeps the dead member's room. */
static void survive_on_the_room_that_is_left(int victim)
{
    if (choose(2))
        idle();
    pass_through(1, LONG);
    OK(put(queue, LONG, NOTICE));
    audit(victim);
}

SCENARIO(queue_register_in_a_dead_members_place)
{
    make_with_a_dead_member();
    survive_on_the_room_that_is_left(start(newcomer));
}

static void sweeper(void)
{
    OK(pyfence_channel_prepare(queue));
    pass(LONG_IDLE);
    become_victim();
    REQUIRE(pyfence_channel_poll(queue, 0) <= PYFENCE_TIMEOUT);
}

SCENARIO(queue_reap_a_dead_member)
{
    int victim;

    make(MAXSIZE, 0);
    OK(put(queue, LONG, 0));
    victim = start(sweeper);
    start(die_with_a_grant_and_two_blocks);
    pass(LONG_IDLE);
    survive_on_the_room_that_is_left(victim);
}

SCENARIO(queue_sweep_and_discard)
{
    int victim;

    make(0, 0);
    pass_through(4, BULKY);
    victim = start(sweeper);
    pass(LONG_IDLE);
    survive(victim);
}

/* Sleepers. */

static void sleeping_receiver(void)
{
    OK(get(queue, PYFENCE_FOREVER));
}

static void sleeping_sender(void)
{
    OK(put(queue, SHORT, PYFENCE_FOREVER));
}

SCENARIO(queue_wake_a_receiver)
{
    int sleeper, victim;

    make(0, 0);
    sleeper = start(sleeping_receiver);
    size = SHORT;
    victim = start(sender);
    pass(NOTICE);
    if (!has_ended(sleeper)) {
        EXPECT(pyfence_channel_poll(queue, 0), PYFENCE_TIMEOUT);
        OK(put(queue, SHORT, 0));
        require_end(sleeper, NOTICE);
    }
    audit(victim);
}

static void waiting_receiver(void)
{
    join_and_become_victim();
    REQUIRE(get(queue, 20 * MS) <= PYFENCE_TIMEOUT);
}

/* The victim is the watcher, or else the one that a message wakes. */
SCENARIO(queue_be_woken_for_a_message)
{
    int sleeper, victim;

    make(0, 0);
    if (choose(2))
        sleeper = start(sleeping_receiver), victim = start(waiting_receiver);
    else
        victim = start(waiting_receiver), sleeper = start(sleeping_receiver);
    OK(put(queue, SHORT, 0));
    OK(put(queue, SHORT, 0));
    require_end(sleeper, BACKSTOP);
    audit(victim);
}

static void fill(void)
{
    make(MAXSIZE, 0);
    for (int i = 0; i < MAXSIZE; i++)
        OK(put(queue, SHORT, 0));
}

SCENARIO(queue_wake_a_sender)
{
    int sleeper, victim;

    fill();
    sleeper = start(sleeping_sender);
    victim = start(receiver);
    if (backlog_of(queue) == MAXSIZE)
        OK(get(queue, 0));
    require_end(sleeper, NOTICE);
    audit(victim);
}

static void waiting_sender(void)
{
    join_and_become_victim();
    REQUIRE(put(queue, SHORT, 80 * MS) <= PYFENCE_TIMEOUT);
}

/* The victim has waited longest, so it has the turn when room comes. */
SCENARIO(queue_wait_for_a_turn)
{
    int sleeper, victim;

    fill();
    victim = start(waiting_sender);
    sleeper = start(sleeping_sender);
    pass(60 * MS);
    OK(get(queue, 0));
    OK(get(queue, 0));
    require_end(sleeper, BACKSTOP);
    audit(victim);
}
