/* Latest, whose readers race with the writer by design. */
#include "channel/handle.h"
#include "scenario.h"

enum { ROUNDS = 1000, LONG = 5000, READERS = 2 };

static pyfence_channel *writer, *readers[READERS];
static uint32_t sent;

static void send_all(void)
{
    static unsigned char data[LONG];

    for (unsigned round = 1; round <= ROUNDS; round++) {
        uint64_t size = round % 4 ? 1 + 2 * round : LONG;

        OK(pyfence_channel_send(writer, memset(data, (int)round, size), size, 0));
    }
    scenario_reach(&sent, 1);
}

static void read_all(pyfence_channel *reader, bool peeks)
{
    unsigned char data[LONG];
    uint64_t size;

    do {
        int status = peeks ? pyfence_channel_peek(reader, data, LONG, &size, PATIENCE)
                           : pyfence_channel_recv(reader, data, LONG, &size, 0);

        REQUIRE(status == PYFENCE_TIMEOUT ||
                (status == PYFENCE_OK && memcmp(data, data + 1, size - 1) == 0));
    } while (!pyfence_atomic_u32_load(&sent, PYFENCE_RELAXED));
}

static void receive_all(void)
{
    read_all(readers[0], false);
}

static void peek_at_all(void)
{
    read_all(readers[1], true);
}

static void race(uint64_t keep)
{
    sent = 0;
    OK(pyfence_latest_create(&writer, NULL, keep));
    for (unsigned i = 0; i < READERS; i++) {
        pyfence_process.regions = NULL; /* as in channel.c */
        OK(pyfence_latest_attach(&readers[i], pyfence_channel_name(writer), 0));
    }
    TOGETHER(send_all, receive_all, receive_all, peek_at_all);
}

void scenarios(void)
{
    race(1);
    race(200); /* which packs values */
}
