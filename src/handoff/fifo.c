/* Making, opening and ending a FIFO. The two roles are in fifo_producer.c and fifo_consumer.c. */
#include "fifo_private.h"
#include "../wait/sleep.h"

#define HEADER sizeof(struct pyfence_fifo_shared)
#define MAX_CAPACITY ((uint64_t)1 << 48)

uint64_t pyfence_fifo_nbytes(uint64_t capacity)
{
    if (capacity < PYFENCE_FIFO_MIN_CAPACITY || capacity > MAX_CAPACITY || capacity % 8)
        return 0;
    return HEADER + capacity;
}

static void open_handle(pyfence_fifo *fifo, struct pyfence_fifo_shared *shared, uint64_t capacity,
                        unsigned flags)
{
    memset(fifo, 0, sizeof *fifo);
    fifo->shared = shared;
    fifo->data = (unsigned char *)(shared + 1);
    fifo->capacity = capacity;
    fifo->lap = pyfence_ring_lap(capacity);
    if (!(flags & PYFENCE_POLL)) {
        fifo->readable = &shared->readable;
        fifo->writable = &shared->writable;
    }
    /* So far back that the first put finds no room, and looks at the consumer's cursor. */
    fifo->released = pyfence_word(&shared->write) - fifo->lap;
    fifo->reserved = fifo->peeked_to = PYFENCE_FIFO_NONE;
    fifo->write_hold = fifo->read_hold = PYFENCE_FIFO_NONE;
}

int pyfence_fifo_create(pyfence_fifo *fifo, void *memory, uint64_t size, unsigned flags)
{
    struct pyfence_fifo_shared *shared = memory;
    uint64_t capacity = (size - HEADER) & ~(uint64_t)7;
    int status = pyfence_layout_fits(memory, size, HEADER + PYFENCE_FIFO_MIN_CAPACITY);

    if (status != PYFENCE_OK)
        return status;
    if (flags > PYFENCE_POLL || capacity > MAX_CAPACITY)
        return PYFENCE_INVALID;
    pyfence_layout_clear(memory, HEADER + 8); /* with the first record's header */
    shared->capacity = capacity;
    shared->flags = flags;
    open_handle(fifo, shared, capacity, flags);
    pyfence_layout_publish(&shared->tag, PYFENCE_FIFO_TAG);
    return PYFENCE_OK;
}

int pyfence_fifo_attach(pyfence_fifo *fifo, void *memory, uint64_t size)
{
    struct pyfence_fifo_shared *shared = memory;
    int status = pyfence_layout_find(memory, size, HEADER, PYFENCE_FIFO_TAG);
    uint64_t capacity;
    unsigned flags;

    if (status != PYFENCE_OK)
        return status;
    /* Read once, so that what is checked is what is used. */
    capacity = pyfence_word(&shared->capacity);
    flags = pyfence_atomic_u32_load(&shared->flags, PYFENCE_RELAXED);
    if (!pyfence_fifo_nbytes(capacity) || HEADER + capacity > size || flags > PYFENCE_POLL)
        return PYFENCE_CORRUPT;
    open_handle(fifo, shared, capacity, flags);
    return PYFENCE_OK;
}

uint64_t pyfence_fifo_capacity(const pyfence_fifo *fifo)
{
    return fifo->capacity;
}

/* Three such records fit: one still held by a view, the gap at the end of a lap, and a new one. */
uint64_t pyfence_fifo_max_message(const pyfence_fifo *fifo)
{
    return fifo->capacity / 4;
}

int pyfence_fifo_wake(uint32_t *event)
{
    pyfence_wake(event);
    return PYFENCE_OK;
}

int pyfence_fifo_shutdown(pyfence_fifo *fifo)
{
    if (!pyfence_layout_intact(&fifo->shared->tag, PYFENCE_FIFO_TAG))
        return PYFENCE_CORRUPT;
    /* Publishes the messages put before. Pairs with the acquire in the consumer's look(). */
    pyfence_atomic_u32_store(&fifo->shared->shutdown, 1, PYFENCE_RELEASE);
    pyfence_wake(fifo->readable);
    pyfence_wake(fifo->writable);
    return PYFENCE_OK;
}
