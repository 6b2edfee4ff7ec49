/* What every channel has in shared memory, as docs/channel-layouts.md gives it. */
#ifndef PYFENCE_CHANNEL_LAYOUT_H
#define PYFENCE_CHANNEL_LAYOUT_H

#include "../handoff/layout.h"
#include "../shm/ownership.h"
#include "../wait/crowd.h"
#include "channel_calls.h"

#define PYFENCE_CHANNEL_TAG PYFENCE_TAG('P', 'F', 'C', 'H', 2)
#define PYFENCE_CHANNEL_LARGEST ((uint64_t)1 << PYFENCE_CHANNEL_SIZE_BITS)

/* Those who wait for the messages that go one way. */
typedef struct {
    pyfence_crowd readable;
    uint64_t polled_until; /* while a receiver polls, in place of waking another; or 0 */
    uint64_t gap1[12];

    pyfence_crowd writable;
    pyfence_crowd first; /* the sender whose turn it is sleeps here instead */
    int64_t turn;        /* when that sender began to wait, or 0 */
    int64_t turn_until;
    uint64_t gap2[8];
} pyfence_direction;

/* What else the kind needs follows, from the next page on. */
struct pyfence_channel_shared {
    uint64_t tag;
    pyfence_channel_settings settings;
    uint64_t features;   /* a bit for each later addition that a user must know; none so far */
    uint64_t departures; /* counts closed ends, so that their peers look at once */
    uint64_t roles[2];
    uint64_t gap1[6];

    pyfence_direction directions[2];
    uint64_t gap2[48];

    uint64_t kind[128];
    pyfence_ownership ownership;
};

enum {
    PYFENCE_CHANNEL_HEADER_SIZE = (sizeof(struct pyfence_channel_shared) + PYFENCE_PAGE - 1) /
    PYFENCE_PAGE * PYFENCE_PAGE
};

#endif
