/* The real wake-ups and turns of a queue's senders, with a counter in place of its room. With the
 * whole queue, three threads have too many executions. */
#include "channel/waiting.h"

enum { SINCE = 1 };

typedef struct {
    pyfence_direction direction;
    uint64_t room;
} queue;

static int poll_room(void *context)
{
    queue *it = context;

    return !pyfence_time(&it->direction.turn) && pyfence_load(&it->room) ? PYFENCE_OK
                                                                         : PYFENCE_TIMEOUT;
}

void pyfence_room_give(queue *it, uint64_t count)
{
    pyfence_swap(&it->room, 0, count);
    pyfence_wake_senders(&it->direction, false);
}

/* As a wait of waiting.c does. */
void pyfence_room_await(queue *it)
{
    pyfence_sleeper sleeper = {poll_room, it, INT64_MAX, 0};

    while (pyfence_crowd_sleep(&it->direction.writable, &sleeper) != PYFENCE_OK)
        ;
}

void pyfence_room_begin_turn(queue *it)
{
    it->direction.turn = SINCE;
}

void pyfence_room_end_turn(queue *it)
{
    pyfence_channel channel = {.kind = &(pyfence_channel_kind){.wakes_one = true}};

    channel.out = &it->direction;
    pyfence_turn_end(&channel, SINCE);
}
