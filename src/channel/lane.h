/* A lane carries messages in order from whoever holds its lock to one or more readers, through a
 * ring of fixed size. A pipe has one each way, and a broadcast one for all its readers.
 *
 * A long message's record names its block. One of up to a quarter of the ring still takes its size
 * in the ring, so that the capacity counts it. Of those that are longer, a few may be unread at
 * once.
 *
 * Several receivers may share a reader. Each copies a short message first, and takes it by
 * compare-and-swap on the cursor. Cursors only grow, so a stale one always fails.
 */
#ifndef PYFENCE_CHANNEL_LANE_H
#define PYFENCE_CHANNEL_LANE_H

#include "handle.h"

#define PYFENCE_CURSOR_DROPPED UINT64_MAX

enum {
    PYFENCE_RECORD_BLOCK = 0x42, /* its payload starts with the block's number and the size */
    PYFENCE_MOST_OVERSIZE = 4
};

/* Whoever holds `lock` may write all but `bell`. */
typedef struct {
    uint64_t lock; /* a member, or 0 */
    uint64_t write;
    uint64_t limit;     /* the position up to which the ring is known to be free and committed */
    uint64_t committed; /* the bytes at the ring's start that have memory */
    uint64_t slowest;   /* the reader that was furthest behind at the last look */
    uint64_t gap1[3];
    struct {
        uint64_t until, size;
    } oversize[PYFENCE_MOST_OVERSIZE];

    uint64_t bell;
    uint64_t gap2[15];
} pyfence_lane_shared;

typedef struct {
    uint64_t cursor;
    uint64_t level;    /* 1 once the doorbell must be kept in step */
    uint64_t settling; /* a lock, for doing so */
    uint64_t gap1[5];
    uint64_t role;
    uint64_t gap2[7];
} pyfence_reader;

typedef struct {
    pyfence_lane_shared *shared;
    pyfence_reader *readers;
    uint64_t count; /* of readers */
    pyfence_ring ring;
    uint64_t number; /* 0 or 1; a block's `until` is a position plus this */
} pyfence_lane;

/* The handle of a pipe's end, or of a broadcast's writer or reader. */
typedef struct {
    pyfence_channel channel;
    pyfence_lane lanes[2];
    pyfence_lane *in, *out;
    pyfence_reader *reader;
    pyfence_stall sending, settling;
    uint64_t witness; /* a broadcast's reader that was there at the last look */
} pyfence_stream;

/* The ring for a capacity, or 0 for one that is too large. */
uint64_t pyfence_ring_for(uint64_t capacity);
bool pyfence_ring_is_valid(uint64_t ring);

/* Once its lanes are set: the stream sends on one of them, and receives on the other. */
void pyfence_stream_bind(pyfence_stream *stream, uint64_t out, uint64_t reader);

int pyfence_lane_format(pyfence_stream *stream, pyfence_lane *lane);

/* Finishes what a killed sender left undone. */
void pyfence_lane_mend(pyfence_stream *stream);

/* The slowest cursor, which is PYFENCE_CURSOR_DROPPED if no reader is left. */
uint64_t pyfence_lane_slowest(const pyfence_lane *lane);

/* What a kind needs. */
int pyfence_lane_admit(pyfence_channel *channel, uint64_t size, uint64_t *grant);
int pyfence_lane_append(pyfence_channel *channel, const pyfence_outgoing *message);
int pyfence_lane_take(pyfence_channel *channel, pyfence_incoming *message);
int pyfence_lane_backlog(pyfence_channel *channel, uint64_t *count, uint64_t *nbytes, bool *full);

/* Is there no message for this reader, and if so at which cursor? */
bool pyfence_lane_is_empty(void *stream, uint64_t *cursor);

typedef struct {
    pyfence_record record;
    uint64_t block; /* its number plus 1, or 0 */
} pyfence_lane_record;

/* As pyfence_ring_read(). */
PYFENCE_HOT int pyfence_lane_read(pyfence_ring ring, uint64_t position, pyfence_lane_record *it)
{
    uint64_t header = pyfence_ring_header(ring, position &= ~(uint64_t)7);

    if (header == 0)
        return PYFENCE_TIMEOUT;
    if (header == PYFENCE_RECORD_WRAP) {
        position = pyfence_ring_next_lap(ring, position);
        header = pyfence_word(pyfence_ring_word(ring, position));
    }
    if (!pyfence_ring_describe(ring, position, header >> 8, &it->record))
        return PYFENCE_CORRUPT;
    it->block = 0;
    if ((header & 0xFF) == PYFENCE_RECORD_MESSAGE)
        return PYFENCE_OK;
    if ((header & 0xFF) != PYFENCE_RECORD_BLOCK || it->record.size < 16)
        return PYFENCE_CORRUPT;
    it->block = pyfence_word(pyfence_ring_word(ring, position + 8)) % (1 << PYFENCE_BLOCK_BITS) + 1;
    it->record.size = pyfence_word(pyfence_ring_word(ring, position + 16));
    return it->record.size <= PYFENCE_CHANNEL_LARGEST ? PYFENCE_OK : PYFENCE_CORRUPT;
}

#endif
