/* A Latest: the newest values of one writer, which knows nothing of its readers.
 *
 * Value n is described in slot n modulo their number. `published` counts the values, and serves as
 * the sequence of a sequence lock over all the slots. There are more slots than kept values, so the
 * writer is never in one that a reader looks for, and a killed writer leaves all of those whole.
 *
 *   writer                          reader
 *   release fence                   load published, and choose a value
 *   store to the next slot          load its slot
 *   store published                 acquire fence
 *                                   load published: has the writer come round to that slot?
 *
 * A short value is in its slot. A long one is in a block, which is queued until the value has been
 * dropped. The reader holds the block and then looks once more; from there on it can take as long
 * as it likes. So a reader races with the writer for a few cache misses, however long the value.
 *
 * Where many values are kept the slots are small. A value that is too long for one, but would waste
 * most of a block, is packed into a block behind others. That is queued until the last is dropped.
 *
 * The writer has role 0. Readers have the number 1 but no role word, and their cursors are private.
 */
#ifndef PYFENCE_CHANNEL_LATEST_H
#define PYFENCE_CHANNEL_LATEST_H

#include "handle.h"

enum {
    PYFENCE_LATEST_MOST_ROOM = 2048, /* a longer value has a block of its own */

    /* Short values come quickly, so their blocks stay for so many more. */
    PYFENCE_LATEST_GRACE = 3,
    PYFENCE_LATEST_PACKED_GRACE = 12
};

typedef struct {
    uint64_t published;
    uint64_t gap[15];
    uint64_t lock;   /* for the threads and processes that share the writer */
    uint64_t packed; /* the newest value that was packed */
} pyfence_latest_shared;

typedef struct {
    pyfence_channel channel;
    pyfence_latest_shared *shared;
    unsigned char *first_slot;
    PYFENCE_ALIGNED uint64_t slots, slot_size, room;
    pyfence_stall stall;
    uint64_t cursor; /* the first value that this reader has neither had nor missed */
    uint64_t missed;
} pyfence_latest;

/* A slot has the value's size, and then its bytes, or its block's number and its offset there. */
PYFENCE_HOT uint64_t *pyfence_latest_slot(const pyfence_latest *it, uint64_t value)
{
    return (uint64_t *)(void *)(it->first_slot + (value & (it->slots - 1)) * it->slot_size);
}

/* The first of the newest `count` values that is not before `cursor`. */
PYFENCE_HOT uint64_t pyfence_latest_first(uint64_t published, uint64_t count, uint64_t cursor)
{
    return published - cursor > count ? published - count : cursor;
}

PYFENCE_HOT bool pyfence_latest_is_packed(const pyfence_latest *it, uint64_t size)
{
    return size > it->room && size <= PYFENCE_LATEST_MOST_ROOM;
}

PYFENCE_HOT uint64_t pyfence_latest_grace(uint64_t size)
{
    return size <= PYFENCE_LATEST_MOST_ROOM ? PYFENCE_LATEST_PACKED_GRACE
           : size <= PYFENCE_GRAIN          ? PYFENCE_LATEST_GRACE
                                            : 0;
}

/* The count of values at which this one's block may be freed. */
PYFENCE_HOT uint64_t pyfence_latest_until(const pyfence_latest *it, uint64_t value, uint64_t size)
{
    return value + it->channel.settings.maxsize + 1 + pyfence_latest_grace(size);
}

int pyfence_latest_append(pyfence_channel *channel, const pyfence_outgoing *message);
int pyfence_latest_take(pyfence_channel *channel, pyfence_incoming *message);
int pyfence_latest_peek(pyfence_channel *channel, pyfence_incoming *message);

#endif
