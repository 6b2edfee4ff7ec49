/* The framing of variable-length records in a ring: where they go, how one is published and how
 * one is read back. Who may write or read where is the business of the layer above.
 *
 * A record is an 8-byte header and a payload padded to 8 bytes. The header stands with its payload
 * so that a small message costs one cache-line transfer. A zero header means "not yet": the writer
 * zeroes the next header before it publishes a record, so old payload never passes for a header.
 *
 *   ... | header | payload | header | payload | 0 | stale bytes ...
 *                ^ a reader                   ^ the writer
 *
 * A position counts laps in its high bits and holds an offset in its low ones. A lap is the
 * capacity rounded up to a power of two. So positions only grow (modulo 2^64), adding a lap gives
 * the same offset, and any capacity works without a division.
 */
#ifndef PYFENCE_HANDOFF_RING_H
#define PYFENCE_HANDOFF_RING_H

#include "../atomics.h"
#include "../status.h"
#include "copy.h"

/* A header is size << 8 | kind. */
enum {
    PYFENCE_RECORD_MESSAGE = 0x4D, /* `size` bytes follow */
    PYFENCE_RECORD_TRIMMED = 0x54, /* likewise, but their last word says how many count */
    PYFENCE_RECORD_SKIP = 0x53,    /* `size` bytes that mean nothing follow */
    PYFENCE_RECORD_WRAP = 0x57     /* the record is at the start of the next lap */
};

/* The caller's own, checked copy: never read from shared memory again. */
typedef struct {
    unsigned char *data;
    uint64_t capacity; /* a multiple of 8 */
    uint64_t lap;
} pyfence_ring;

typedef struct {
    unsigned char *data; /* NULL for a SKIP */
    uint64_t size;
    uint64_t next; /* the position after it */
} pyfence_record;

/* For words that need no ordering, such as a role's own cursors, and hints. */
PYFENCE_HOT uint64_t pyfence_word(const uint64_t *word)
{
    return pyfence_atomic_u64_load(word, PYFENCE_RELAXED);
}

PYFENCE_HOT void pyfence_word_set(uint64_t *word, uint64_t value)
{
    pyfence_atomic_u64_store(word, value, PYFENCE_RELAXED);
}

static inline uint64_t pyfence_ring_lap(uint64_t capacity)
{
    uint64_t lap = 8;

    while (lap < capacity)
        lap *= 2;
    return lap;
}

/* The bytes that a record with this payload takes. */
PYFENCE_HOT uint64_t pyfence_ring_span(uint64_t size)
{
    return (size + 15) & ~(uint64_t)7;
}

PYFENCE_HOT uint64_t pyfence_ring_offset(pyfence_ring ring, uint64_t position)
{
    return position & (ring.lap - 1);
}

PYFENCE_HOT uint64_t pyfence_ring_next_lap(pyfence_ring ring, uint64_t position)
{
    return (position | (ring.lap - 1)) + 1;
}

/* Check each position taken from shared memory with this before any other use. */
PYFENCE_HOT bool pyfence_ring_holds(pyfence_ring ring, uint64_t position)
{
    return position % 8 == 0 && pyfence_ring_offset(ring, position) < ring.capacity;
}

/* Is `position` at `base`, or at most a lap after it? */
PYFENCE_HOT bool pyfence_ring_within(pyfence_ring ring, uint64_t base, uint64_t position)
{
    return position - base <= ring.lap;
}

PYFENCE_HOT uint64_t *pyfence_ring_word(pyfence_ring ring, uint64_t position)
{
    return (uint64_t *)(void *)(ring.data + pyfence_ring_offset(ring, position));
}

PYFENCE_HOT unsigned char *pyfence_ring_payload(pyfence_ring ring, uint64_t start)
{
    return ring.data + pyfence_ring_offset(ring, start) + 8;
}

/* The position up to which a record at `start` writes: that includes the next header. */
PYFENCE_HOT uint64_t pyfence_ring_end(uint64_t start, uint64_t size)
{
    return start + pyfence_ring_span(size) + 8;
}

/* Would a record at `start` end before the ring does? */
PYFENCE_HOT bool pyfence_ring_has_room_at(pyfence_ring ring, uint64_t start, uint64_t size)
{
    return pyfence_ring_end(pyfence_ring_offset(ring, start), size) <= ring.capacity;
}

/* Where a writer at `position` starts a record. `size` is at most capacity - 16. */
PYFENCE_HOT uint64_t pyfence_ring_place(pyfence_ring ring, uint64_t position, uint64_t size)
{
    return pyfence_ring_has_room_at(ring, position, size) ? position
                                                          : pyfence_ring_next_lap(ring, position);
}

/* Publishes the record placed at `start`, in one store. Returns the writer's new position. */
PYFENCE_HOT uint64_t pyfence_ring_publish(pyfence_ring ring, uint64_t position, uint64_t start,
                                          unsigned kind, uint64_t size)
{
    uint64_t next = start + pyfence_ring_span(size), header = size << 8 | kind;

    pyfence_atomic_u64_store(pyfence_ring_word(ring, next), 0, PYFENCE_RELAXED);
    if (start != position) {
        pyfence_atomic_u64_store(pyfence_ring_word(ring, start), header, PYFENCE_RELAXED);
        header = PYFENCE_RECORD_WRAP;
    }
    /* Publishes the payload and the zero after it. Pairs with the acquire in pyfence_ring_header().
     *
     *   writer                    reader
     *   write payload             load-acquire header
     *   zero the next header      read payload
     *   store-release header      look at the next header
     */
    pyfence_atomic_u64_store(pyfence_ring_word(ring, position), header, PYFENCE_RELEASE);
    return next;
}

PYFENCE_HOT uint64_t pyfence_ring_header(pyfence_ring ring, uint64_t position)
{
    return pyfence_atomic_u64_load(pyfence_ring_word(ring, position), PYFENCE_ACQUIRE);
}

/* Fills in a record from its header's size, unless that would leave the ring. */
PYFENCE_HOT bool pyfence_ring_describe(pyfence_ring ring, uint64_t start, uint64_t size,
                                       pyfence_record *record)
{
    if (PYFENCE_RARELY(!pyfence_ring_has_room_at(ring, start, size)))
        return false;
    record->data = pyfence_ring_payload(ring, start);
    record->size = size;
    record->next = start + pyfence_ring_span(size);
    return true;
}

/* The record at `position`: PYFENCE_OK, PYFENCE_TIMEOUT if there is none yet, or PYFENCE_CORRUPT.
 * Whatever the memory holds, a record that is returned lies inside the ring. */
PYFENCE_HOT int pyfence_ring_read(pyfence_ring ring, uint64_t position, pyfence_record *record)
{
    uint64_t header = pyfence_ring_header(ring, position), size;

    if (header == 0)
        return PYFENCE_TIMEOUT;
    if (header == PYFENCE_RECORD_WRAP) {
        position = pyfence_ring_next_lap(ring, position);
        header = pyfence_atomic_u64_load(pyfence_ring_word(ring, position), PYFENCE_RELAXED);
    }
    size = header >> 8;
    if (!pyfence_ring_describe(ring, position, size, record))
        return PYFENCE_CORRUPT;
    if ((header & 0xFF) == PYFENCE_RECORD_MESSAGE)
        return PYFENCE_OK;
    if ((header & 0xFF) == PYFENCE_RECORD_SKIP) {
        record->data = NULL;
        return PYFENCE_OK;
    }
    if ((header & 0xFF) != PYFENCE_RECORD_TRIMMED || size < 8)
        return PYFENCE_CORRUPT;
    record->size =
        pyfence_atomic_u64_load(pyfence_ring_word(ring, record->next - 8), PYFENCE_RELAXED);
    return record->size <= size - 8 ? PYFENCE_OK : PYFENCE_CORRUPT;
}

/* A side that keeps catching up with the other takes away the cache lines that the other is about
 * to write, and both slow to one transfer a message. So it first lets the other get ahead, for this
 * long: less than the other needs to cross a ring of `nbytes`. A full ring keeps the consumer busy
 * for long, so the producer's longer pause delays no message. */
PYFENCE_HOT int64_t pyfence_slack_ns(uint64_t nbytes, bool producer, int64_t timeout_ns)
{
    int64_t most = producer ? 16000 : 2000;
    int64_t ns = (int64_t)nbytes / 16 < most ? (int64_t)nbytes / 16 : most;

    return timeout_ns >= 0 && timeout_ns < ns ? 0 : ns;
}

#endif
