/* The FIFO of fixed-size records: all but the inline put and get. */
#include "../fixed_fifo.h"

#include "../wait/sleep.h"
#include "layout.h"
#include "ring.h"

#define TAG PYFENCE_TAG('P', 'F', 'F', 'X', 1)
#define MOST_BYTES ((uint64_t)1 << 48)

enum { PREFETCH_DISTANCE = 2048, CLOSE_BEHIND = 4 * PREFETCH_DISTANCE }; /* in bytes */

typedef pyfence_fixed_header_ header;

uint64_t pyfence_fixed_fifo_nbytes(uint64_t record_size, uint64_t capacity)
{
    if (record_size == 0 || capacity == 0 || capacity > MOST_BYTES / record_size)
        return 0;
    return sizeof(header) + record_size * capacity;
}

static void open_handle(pyfence_fixed_fifo *fifo, header *shared, uint64_t record_size,
                        uint64_t capacity, unsigned flags)
{
    memset(fifo, 0, sizeof *fifo);
    fifo->shared = shared;
    fifo->record_size = record_size;
    fifo->capacity = capacity;
    fifo->polled_size = flags & PYFENCE_POLL ? record_size : 0;
}

int pyfence_fixed_fifo_create(pyfence_fixed_fifo *fifo, void *memory, uint64_t size,
                              uint64_t record_size, unsigned flags)
{
    header *shared = memory;
    uint64_t least = pyfence_fixed_fifo_nbytes(record_size, 1), capacity;
    int status = least ? pyfence_layout_fits(memory, size, least) : PYFENCE_INVALID;

    if (status != PYFENCE_OK)
        return status;
    capacity = (size - sizeof *shared) / record_size;
    if (flags > PYFENCE_POLL || !pyfence_fixed_fifo_nbytes(record_size, capacity))
        return PYFENCE_INVALID;
    pyfence_layout_clear(memory, sizeof *shared);
    shared->capacity = capacity;
    shared->flags = flags;
    shared->record_size = record_size;
    open_handle(fifo, shared, record_size, capacity, flags);
    pyfence_layout_publish(&shared->tag, TAG);
    return PYFENCE_OK;
}

int pyfence_fixed_fifo_attach(pyfence_fixed_fifo *fifo, void *memory, uint64_t size)
{
    header *shared = memory;
    int status = pyfence_layout_find(memory, size, sizeof *shared, TAG);
    uint64_t record_size, capacity, needed;
    unsigned flags;

    if (status != PYFENCE_OK)
        return status;
    /* Read once, so that what is checked is what is used. */
    record_size = pyfence_word(&shared->record_size);
    capacity = pyfence_word(&shared->capacity);
    flags = pyfence_atomic_u32_load(&shared->flags, PYFENCE_RELAXED);
    needed = pyfence_fixed_fifo_nbytes(record_size, capacity);
    if (needed == 0 || needed > size || flags > PYFENCE_POLL)
        return PYFENCE_CORRUPT;
    open_handle(fifo, shared, record_size, capacity, flags);
    return PYFENCE_OK;
}

uint64_t pyfence_fixed_fifo_record_size(const pyfence_fixed_fifo *fifo)
{
    return fifo->record_size;
}

uint64_t pyfence_fixed_fifo_capacity(const pyfence_fixed_fifo *fifo)
{
    return fifo->capacity;
}

int pyfence_fixed_fifo_shutdown(pyfence_fixed_fifo *fifo)
{
    header *shared = fifo->shared;

    if (!pyfence_layout_intact(&shared->tag, TAG))
        return PYFENCE_CORRUPT;
    /* Publishes the records put before. Pairs with the first acquire in look(). */
    pyfence_atomic_u32_store(&shared->shutdown, 1, PYFENCE_RELEASE);
    if (!fifo->polled_size) {
        pyfence_wake(&shared->readable);
        pyfence_wake(&shared->writable);
    }
    return PYFENCE_OK;
}

/* One role's search for slots from `position` on. */
typedef struct {
    const header *shared;
    uintptr_t slot;
    uint64_t capacity, position, found;
    bool producer;
} search;

PYFENCE_HOT int look(search *s)
{
    const header *shared = s->shared;
    /* Makes the cursor below show all that was put before a shutdown. Pairs with the release in
     * pyfence_fixed_fifo_shutdown(). */
    uint32_t shutdown = pyfence_atomic_u32_load(&shared->shutdown, PYFENCE_ACQUIRE);
    /* Takes the slots over. Pairs with the release in pyfence_fixed_fifo_step_(). */
    uint64_t other =
        pyfence_atomic_u64_load(s->producer ? &shared->read : &shared->write, PYFENCE_ACQUIRE);

    s->found = other + (s->producer ? s->capacity : 0) - s->position;
    if (s->found > s->capacity || shutdown > 1 || !pyfence_layout_intact(&shared->tag, TAG))
        return PYFENCE_CORRUPT;
    if (shutdown && (s->producer || !s->found))
        return PYFENCE_SHUTDOWN;
    return s->found ? PYFENCE_OK : PYFENCE_TIMEOUT;
}

static int has_slots(void *context)
{
    search *s = context;

    /* An awaited record then travels together with the cursor, and not after it. */
    if (!s->producer)
        pyfence_prefetch_read(s->slot);
    return look(s);
}

int pyfence_fixed_fifo_open_window_(pyfence_fixed_fifo *fifo, pyfence_window_ *window,
                                    uint64_t size, int64_t timeout_ns)
{
    header *shared = fifo->shared;
    bool producer = window == &fifo->writing;
    uint64_t position = pyfence_word(producer ? &shared->write : &shared->read);
    uint64_t index = position % fifo->capacity, count;
    uintptr_t slot = (uintptr_t)(shared + 1) + (uintptr_t)(index * fifo->record_size);
    search s = {shared, slot, fifo->capacity, position, 0, producer};
    uint32_t *event = fifo->polled_size ? NULL : producer ? &shared->writable : &shared->readable;
    pyfence_timer timer = pyfence_timer_of(timeout_ns);
    int status = size == fifo->record_size ? look(&s) : PYFENCE_INVALID;

    if (status != PYFENCE_OK && status != PYFENCE_TIMEOUT)
        return status;
    /* A window of one record is a conversation, where every nanosecond counts. More are a stream,
     * in which a role that is close behind the other would soon be back for its cursor. */
    if (window->streaming && s.found * size < CLOSE_BEHIND && s.found < s.capacity / 8) {
        window->streaming = false;
        pyfence_spin_for(pyfence_slack_ns(s.capacity * size, producer, timeout_ns));
        status = timeout_ns != 0 ? PYFENCE_TIMEOUT : status;
    }
    if (status == PYFENCE_TIMEOUT && timeout_ns != 0)
        status = pyfence_sleep_until(event, has_slots, &s, &timer);
    if (status != PYFENCE_OK)
        return status;

    count = s.found < s.capacity - index ? s.found : s.capacity - index;
    window->streaming = s.found > 1;
    window->ahead = 0;
    /* A long window leaves its last slots to the next, so as to prefetch only the role's own. */
    if (count > 1 && count * size > 2 * PREFETCH_DISTANCE) {
        count -= (PREFETCH_DISTANCE + size - 1) / size;
        window->ahead = PREFETCH_DISTANCE;
    }
    window->position = position;
    window->end = position + count;
    window->origin = slot - (uintptr_t)(position * size);
    return PYFENCE_OK;
}

void pyfence_fixed_fifo_copy_long_(void *slot, const void *record, uint64_t size)
{
    pyfence_copy(slot, record, size);
}

void pyfence_fixed_fifo_wake_(uint32_t *event)
{
    pyfence_wake(event);
}
