/* A queue is one log that all senders append to and all receivers take from: a list of chunks,
 * which are blocks of 64 KiB that start zeroed. It takes no lock between processes, so one that is
 * stopped or killed holds nobody up, and no step depends on how many there are.
 *
 *   sender                                receiver
 *   CAS the first zero header: claimed    load the header at the head: ready
 *   write the message                     CAS the head past it
 *   CAS the header: ready                 read the message
 *
 * A receiver that finds a claim in its way revokes it. That sender's second CAS fails, and it
 * starts again further on. Each record has the totals of all before it, so the backlog is the
 * difference between two records, and no kill can skew it.
 *
 * A process names the chunk that it is in with a hazard pointer, for the length of one call.
 * Setting that from zero is also the lock between its threads.
 */
#ifndef PYFENCE_CHANNEL_QUEUE_H
#define PYFENCE_CHANNEL_QUEUE_H

#include "handle.h"

enum {
    PYFENCE_CHUNK = PYFENCE_GRAIN,
    PYFENCE_FIRST_RECORD = 64, /* before it stands the offset of a record near the last */
    PYFENCE_QUEUE_INLINE = PYFENCE_CHUNK / 4,
    PYFENCE_QUEUE_OVERHEAD = 32 /* what a message counts against `capacity`, beyond its size */
};

/* A header is size << 8, and these. */
enum {
    PYFENCE_CLAIMED = 1,
    PYFENCE_IN_BLOCK = 2, /* the payload is the block's number */
    PYFENCE_READY = 4,
    PYFENCE_REVOKED = 8,
    PYFENCE_LINK = 16 /* alone; the size is the number of the next chunk's block */
};

/* A cursor is a chunk's place in the list, its block's number and an offset in it. Cursors compare
 * by their difference. */
enum { PYFENCE_OFFSET_BITS = 13, PYFENCE_PLACE_SHIFT = PYFENCE_OFFSET_BITS + PYFENCE_BLOCK_BITS };

typedef struct {
    uint64_t count, bytes;
} pyfence_totals;

/* The payload follows. */
typedef struct {
    pyfence_totals before;
    uint64_t header;
} pyfence_queue_record;

typedef struct {
    uint64_t head; /* the next record to take */
    uint64_t gap1[15];
    uint64_t tail; /* the start of the last chunk, or of the one before; the head never passes it */
    uint64_t gap2[15];
} pyfence_queue_shared;

/* Where a call is, under a hazard pointer. The mapping is kept from call to call. */
typedef struct {
    pyfence_mapping *chunk;
    uint64_t cursor;
} pyfence_walker;

typedef struct {
    pyfence_channel channel;
    pyfence_queue_shared *shared;
    uint64_t gap1[16];
    pyfence_walker tail, head_for_sender;
    pyfence_totals taken; /* at least so much has been received */
    uint64_t gap2[16];
    pyfence_walker head;
    uint64_t stalled; /* the cursor of a claim that has been seen before, and when it first was */
    int64_t stalled_since;
} pyfence_queue;

PYFENCE_HOT uint64_t pyfence_cursor_block(uint64_t cursor)
{
    return (cursor >> PYFENCE_OFFSET_BITS) % (1 << PYFENCE_BLOCK_BITS);
}

PYFENCE_HOT uint64_t pyfence_cursor_offset(uint64_t cursor)
{
    return cursor % (1 << PYFENCE_OFFSET_BITS) * 8;
}

PYFENCE_HOT uint64_t pyfence_cursor_at(uint64_t cursor, uint64_t offset)
{
    return cursor >> PYFENCE_OFFSET_BITS << PYFENCE_OFFSET_BITS | offset % PYFENCE_CHUNK / 8;
}

/* The first record of the chunk that follows, in this block. */
PYFENCE_HOT uint64_t pyfence_cursor_after(uint64_t cursor, uint64_t block)
{
    return ((cursor >> PYFENCE_PLACE_SHIFT) + 1) << PYFENCE_PLACE_SHIFT |
           block % (1 << PYFENCE_BLOCK_BITS) << PYFENCE_OFFSET_BITS | PYFENCE_FIRST_RECORD / 8;
}

PYFENCE_HOT bool pyfence_cursor_before(uint64_t cursor, uint64_t other)
{
    return (cursor - other) >> 63;
}

PYFENCE_HOT uint64_t pyfence_record_span(uint64_t header)
{
    return sizeof(pyfence_queue_record) +
           (header & PYFENCE_IN_BLOCK ? 8 : pyfence_round_up(header >> 8, 8));
}

/* Would a record of this span leave room for a link? */
PYFENCE_HOT bool pyfence_record_fits(uint64_t cursor, uint64_t span)
{
    return pyfence_cursor_offset(cursor) + span + sizeof(pyfence_queue_record) <= PYFENCE_CHUNK;
}

PYFENCE_HOT pyfence_queue_record *pyfence_record_at(const pyfence_walker *walker, uint64_t cursor)
{
    return (pyfence_queue_record *)(void *)(walker->chunk->data + pyfence_cursor_offset(cursor));
}

/* In queue_chunks.c. */
int pyfence_walker_wait(uint64_t *hazard, uint64_t cursor);
int pyfence_walker_map(pyfence_queue *queue, pyfence_walker *walker);
void pyfence_walker_end(pyfence_queue *queue, pyfence_walker *walker);

/* A chunk that would follow the one at `cursor`, held and queued. */
int pyfence_chunk_make(pyfence_queue *queue, uint64_t cursor, pyfence_totals before,
                       pyfence_mapping **chunk);

/* Goes to the cursor in `source`. A chunk that is still there once the hazard pointer names it
 * cannot have been freed, and will not be reused while it does. */
PYFENCE_HOT int pyfence_walker_follow(pyfence_queue *queue, pyfence_walker *walker,
                                      uint64_t *hazard, const uint64_t *source)
{
    while (pyfence_cursor_block(walker->cursor = pyfence_load(source)) + 1 != pyfence_word(hazard))
        pyfence_store(hazard, pyfence_cursor_block(walker->cursor) + 1);
    if (PYFENCE_RARELY(!pyfence_record_fits(walker->cursor, 0)))
        return PYFENCE_CORRUPT;
    if (PYFENCE_RARELY(!walker->chunk ||
                       walker->chunk->number != pyfence_cursor_block(walker->cursor)))
        return pyfence_walker_map(queue, walker);
    return PYFENCE_OK;
}

/* If it succeeds, follow comes next, and leave at the end. */
PYFENCE_HOT int pyfence_walker_enter(uint64_t *hazard, const uint64_t *source)
{
    uint64_t cursor = pyfence_word(source);

    return pyfence_swap(hazard, 0, pyfence_cursor_block(cursor) + 1)
               ? PYFENCE_OK
               : pyfence_walker_wait(hazard, cursor);
}

PYFENCE_HOT void pyfence_walker_leave(uint64_t *hazard)
{
    /* Keeps our use of the chunk before its reuse. Pairs with the loads in pyfence_members_guard(),
     * and with the exchange in pyfence_walker_enter(). */
    pyfence_atomic_u64_store(hazard, 0, PYFENCE_RELEASE);
}

/* What the kind needs. */
int pyfence_queue_admit(pyfence_channel *channel, uint64_t size, uint64_t *grant);
int pyfence_queue_append(pyfence_channel *channel, const pyfence_outgoing *message);
int pyfence_queue_backlog(pyfence_channel *channel, uint64_t *count, uint64_t *nbytes, bool *full);
int pyfence_queue_take(pyfence_channel *channel, pyfence_incoming *message);

#endif
