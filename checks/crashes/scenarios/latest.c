/* A Latest. Each process opens its own end by name. */
#include <string.h>

#include "../model_c/route.h"
#include "channel/handle.h"
#include "traffic.h"

#define NAME "latest"

enum { KEEP = 2, SLOTS = 32, WORDS = 16 };

static pyfence_channel *writer, *reader;
static struct {
    int sent;
    bool closing, closed;
} *victim_has;

/* The number of the newest message, which must be whole. */
static int peek(pyfence_channel *end)
{
    static unsigned char data[HUGE];
    uint64_t size;

    OK(pyfence_channel_peek(end, data, sizeof data, &size, 0));
    REQUIRE(memcmp(data, data + 1, size - 1) == 0);
    return data[0];
}

static void send_counted(uint64_t size)
{
    OK((size == HUGE ? put_in_place : put)(writer, size, 0));
    victim_has->sent++;
}

static void writing_victim(void)
{
    OK(pyfence_latest_create(&writer, NAME, KEEP));
    for (int i = 0; i < SLOTS; i++)
        send_counted(i < SLOTS - 2 ? WORDS : HUGE);
    pass(MS);
    become_victim();
    send_counted(WORDS); /* it reuses a slot, and frees a block */
    send_counted(HUGE);  /* it reuses that */
    victim_has->closing = true;
    pyfence_channel_close(writer);
    victim_has->closed = true;
}

/* Wherever the writer stands, the newest values are whole and stay, and its end is told truly. */
SCENARIO(latest_send_and_close)
{
    int victim, status, had = 0, newest;

    victim_has = notebook(sizeof *victim_has);
    victim = start(writing_victim);
    OK(pyfence_latest_attach(&reader, NAME, 0));
    pass(2 * MS);
    if (choose(2))
        while (get(reader, LONG_IDLE) == PYFENCE_OK)
            had++;
    REQUIRE(peek(reader) >= victim_has->sent);
    resume_victim();
    require_end(victim, NOTICE);
    while ((status = get(reader, NOTICE)) == PYFENCE_OK)
        had++;
    if (victim_has->closed)
        EXPECT(status, PYFENCE_SHUTDOWN);
    else if (status != PYFENCE_SHUTDOWN || !victim_has->closing)
        EXPECT(status, PYFENCE_PEER_DIED);
    newest = peek(reader);
    REQUIRE(newest == victim_has->sent || newest == victim_has->sent + 1);
    EXPECT(had + (int)pyfence_latest_missed(reader), newest - (SLOTS - KEEP));
    OK(pyfence_latest_create(&writer, NAME, KEEP));
    EXPECT(peek(reader), newest);
}

static void reading_victim(void)
{
    pass(MS);
    become_victim();
    OK(pyfence_latest_attach(&reader, NAME, 0));
    OK(get(reader, 0));
    OK(get_in_place(reader, 0));
    pyfence_channel_close(reader);
}

/* Wherever a reader stands, the writer goes round its slots and blocks without waiting. */
SCENARIO(latest_attach_receive_and_close)
{
    int victim = start(reading_victim);

    OK(pyfence_latest_create(&writer, NAME, KEEP));
    OK(put(writer, WORDS, 0));
    OK(put(writer, LONG, 0));
    pass(2 * MS);
    for (int i = 0; i < SLOTS + 8; i++) {
        OK(put(writer, i % 8 == 3 ? LONG : WORDS, 0));
        if (i == 2)
            pass(NOTICE); /* so that it looks for the dead */
    }
    resume_victim();
    require_end(victim, NOTICE);
    OK(put(writer, WORDS, 0));
    require_blocks_reclaimed(writer, 0);
}

enum { MANY = 128, PACKED = 2000, IN_A_BLOCK = 32 };

static void packing_victim(void)
{
    OK(pyfence_latest_create(&writer, NAME, MANY));
    for (int i = 0; i < IN_A_BLOCK - 1; i++)
        send_counted(PACKED);
    pass(MS);
    become_victim();
    send_counted(PACKED); /* it fills the block */
    send_counted(PACKED);
}

SCENARIO(latest_send_packed)
{
    int victim, had = 0;

    victim_has = notebook(sizeof *victim_has);
    victim = start(packing_victim);
    OK(pyfence_latest_attach(&reader, NAME, 0));
    pass(LONG_IDLE);
    EXPECT(pyfence_channel_check(reader) == PYFENCE_PEER_DIED, victim_was_killed()); /* a sweep */
    REQUIRE(peek(reader) >= victim_has->sent);
    resume_victim();
    require_end(victim, NOTICE);
    while (get(reader, 0) == PYFENCE_OK)
        had++;
    REQUIRE(had == victim_has->sent || had == victim_has->sent + 1);
}
