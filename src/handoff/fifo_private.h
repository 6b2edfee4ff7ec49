/* The FIFO's shared layout, and what a language binding needs beyond fifo.h. */
#ifndef PYFENCE_HANDOFF_FIFO_PRIVATE_H
#define PYFENCE_HANDOFF_FIFO_PRIVATE_H

#include "../fifo.h"
#include "layout.h"
#include "ring.h"

#define PYFENCE_FIFO_TAG PYFENCE_TAG('P', 'F', 'F', 'I', 1)

/* The ring follows. Each block of 128 bytes has one busy writer at most. */
struct pyfence_fifo_shared {
    uint64_t tag;
    uint64_t capacity;
    uint32_t flags;
    uint32_t shutdown;
    uint32_t readable, writable; /* the events that the consumer and the producer sleep on */
    uint64_t gap1[12];

    uint64_t write;      /* where the next record goes */
    uint64_t stalled_at; /* `write` when the producer last found no room, */
    uint64_t wanted;     /* and how far `released` had to come for it */
    uint64_t gap2[13];

    uint64_t read;     /* the next record to read */
    uint64_t released; /* the producer may overwrite all before this: `read`, but for a hold */
    uint64_t gap3[14];
};

/* A handle's positions are multiples of 8, and its sizes far below this. */
#define PYFENCE_FIFO_NONE UINT64_MAX

/* A put needs room for its size. A reservation needs a word more, in case it ends as TRIMMED. */
PYFENCE_HOT uint64_t pyfence_fifo_reserved_room(uint64_t size)
{
    return pyfence_ring_span(size);
}

/* Wait as put or get would, but take nothing. Any thread may call these at any time. */
int pyfence_fifo_wait_room(pyfence_fifo *fifo, uint64_t room, int64_t timeout_ns);
int pyfence_fifo_wait_message(pyfence_fifo *fifo, int64_t timeout_ns);

/* pyfence_wake() out of line, for a tail call. Returns PYFENCE_OK. */
int pyfence_fifo_wake(uint32_t *event);

/* A drain that neither waits nor consumes. *end is the position after what it visited. */
int pyfence_fifo_peek_many(pyfence_fifo *fifo, pyfence_fifo_visitor visit, void *context,
                           uint64_t limit, uint64_t *end);

int pyfence_fifo_consume_to(pyfence_fifo *fifo, uint64_t end);

/* Holds keep slots from reuse while a garbage-collected view of them lives. All from `position`
 * on is held, or nothing for PYFENCE_FIFO_NONE. A hold starts at the open reservation
 * (fifo->reserved_at) or the unconsumed message (shared->read), and only moves forward. */
void pyfence_fifo_hold_written(pyfence_fifo *fifo, uint64_t position);
void pyfence_fifo_hold_read(pyfence_fifo *fifo, uint64_t position);

/* Ends a reservation without giving any of its room to later messages, because a view may still
 * write there. Publishes `size` bytes, or nothing for PYFENCE_FIFO_NONE. */
int pyfence_fifo_commit_held(pyfence_fifo *fifo, uint64_t size);

/* Would a hold from `position` leave too little room, even if all else were consumed? */
bool pyfence_fifo_hold_blocks(const pyfence_fifo *fifo, uint64_t position, uint64_t room);

/* Is the FIFO empty, with a producer that found no room because of a hold from `position`? */
bool pyfence_fifo_hold_starves(const pyfence_fifo *fifo, uint64_t position);

PYFENCE_HOT pyfence_ring pyfence_fifo_ring(const pyfence_fifo *fifo)
{
    pyfence_ring ring = {fifo->data, fifo->capacity, fifo->lap};

    return ring;
}

/* Where the consumer stands, or PYFENCE_FIFO_NONE if that cannot be trusted. */
PYFENCE_HOT uint64_t pyfence_fifo_cursor(const pyfence_fifo *fifo)
{
    const struct pyfence_fifo_shared *shared = fifo->shared;
    uint64_t position = pyfence_word(&shared->read);

    if (PYFENCE_RARELY(!pyfence_layout_intact(&shared->tag, PYFENCE_FIFO_TAG) ||
                       !pyfence_ring_holds(pyfence_fifo_ring(fifo), position)))
        return PYFENCE_FIFO_NONE;
    return position;
}

/* The usual case of a peek: a whole message stands right at the cursor. */
PYFENCE_HOT bool pyfence_fifo_plain_message(const pyfence_fifo *fifo, pyfence_record *record)
{
    pyfence_ring ring = pyfence_fifo_ring(fifo);
    uint64_t position = pyfence_fifo_cursor(fifo), header;

    if (position == PYFENCE_FIFO_NONE)
        return false;
    header = pyfence_ring_header(ring, position);
    return (header & 0xFF) == PYFENCE_RECORD_MESSAGE &&
           pyfence_ring_describe(ring, position, header >> 8, record);
}

#endif
