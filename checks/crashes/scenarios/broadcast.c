/* A broadcast to two readers. Each process opens its own end by name. */
#include "channel/channel_calls.h"
#include "traffic.h"

#define NAME "broadcast"

enum { RING = 4096, QUARTER = RING / 4, READERS = 2 };

static pyfence_channel *writer, *readers[READERS];
static struct {
    bool attached, closing, closed;
} *victim_has;

static void close_as_victim(pyfence_channel *end)
{
    victim_has->closing = true;
    pyfence_channel_close(end);
    victim_has->closed = true;
}

static void writing_victim(void)
{
    OK(pyfence_broadcast_create(&writer, NAME, READERS, RING));
    for (int i = 0; i < 3; i++)
        OK(put(writer, QUARTER, 0));
    pass(MS);
    become_victim();
    OK(put(writer, QUARTER, PYFENCE_FOREVER)); /* it wraps */
    OK(put(writer, LONG, PYFENCE_FOREVER));
    close_as_victim(writer);
}

/* Both readers get the same messages, and then the truth about the writer's end. */
SCENARIO(broadcast_send_and_close)
{
    int victim, counts[READERS] = {0}, status;

    victim_has = notebook(sizeof *victim_has);
    victim = start(writing_victim);
    for (int i = 0; i < READERS; i++) {
        OK(pyfence_broadcast_attach(&readers[i], NAME, 0));
        EXPECT(drain(readers[i], 0), PYFENCE_TIMEOUT);
    }
    while (get(readers[0], LONG_IDLE) == PYFENCE_OK)
        counts[0]++;
    resume_victim();
    require_end(victim, NOTICE);
    for (int i = 0; i < READERS; i++) {
        while ((status = get(readers[i], NOTICE)) == PYFENCE_OK)
            counts[i]++;
        if (victim_has->closed)
            EXPECT(status, PYFENCE_SHUTDOWN);
        else if (status != PYFENCE_SHUTDOWN || !victim_has->closing)
            EXPECT(status, PYFENCE_PEER_DIED);
        require_none_lost(readers[i]);
    }
    EXPECT(counts[0], counts[1]);
    if (victim_was_killed() && status == PYFENCE_PEER_DIED)
        OK(pyfence_broadcast_create(&writer, NAME, READERS, RING));
}

static void reading_victim(void)
{
    pass(MS);
    become_victim();
    OK(pyfence_broadcast_attach(&readers[1], NAME, 0));
    victim_has->attached = true;
    OK(get(readers[1], 0));
    OK(get_in_place(readers[1], 0));
    close_as_victim(readers[1]);
}

static void pass_through(uint64_t size)
{
    OK(put(writer, size, NOTICE));
    OK(get(readers[0], 0));
}

/* A stopped reader keeps its messages, and one that is gone holds nobody back. */
SCENARIO(broadcast_attach_receive_and_close)
{
    int victim;

    victim_has = notebook(sizeof *victim_has);
    victim = start(reading_victim);
    OK(pyfence_broadcast_create(&writer, NAME, READERS, RING));
    OK(pyfence_broadcast_attach(&readers[0], NAME, 0));
    pass_through(SHORT);
    pass_through(LONG);
    pass(2 * MS);
    if (choose(2))
        EXPECT(get(readers[0], LONG_IDLE), PYFENCE_TIMEOUT);
    pass_through(LONG);
    resume_victim();
    require_end(victim, NOTICE);
    if (pyfence_broadcast_attach(&readers[1], NAME, 0) == PYFENCE_OK) {
        REQUIRE(!victim_has->attached);
        EXPECT(drain(readers[1], 0), PYFENCE_TIMEOUT);
        require_none_lost(readers[1]);
        pyfence_channel_close(readers[1]);
    }
    for (int i = 0; i < 8; i++)
        pass_through(i % 4 ? QUARTER : LONG);
    require_none_lost(readers[0]);
    require_blocks_reclaimed(writer, 0);
}
