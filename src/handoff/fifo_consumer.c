/* The consumer's side of the FIFO. */
#include "fifo_private.h"
#include "../wait/sleep.h"

enum { PREFETCH_DISTANCE = 512 };

/* The record at `position`, or why there is none. */
PYFENCE_HOT int look(const pyfence_fifo *fifo, uint64_t position, pyfence_record *record)
{
    uint32_t shutdown = 0;
    int status;

    if (position == PYFENCE_FIFO_NONE)
        return PYFENCE_CORRUPT;
    while ((status = pyfence_ring_read(pyfence_fifo_ring(fifo), position, record)) ==
           PYFENCE_TIMEOUT) {
        if (shutdown)
            return shutdown == 1 ? PYFENCE_SHUTDOWN : PYFENCE_CORRUPT;
        /* Makes the second look see all that was put before the shutdown. Pairs with the release
         * in pyfence_fifo_shutdown(). */
        shutdown = pyfence_atomic_u32_load(&fifo->shared->shutdown, PYFENCE_ACQUIRE);
        if (!shutdown)
            break;
    }
    return status;
}

/* Lets the producer have all before `position` that no hold keeps. */
PYFENCE_HOT int hand_back(pyfence_fifo *fifo, uint64_t position)
{
    struct pyfence_fifo_shared *shared = fifo->shared;
    uint64_t released = fifo->read_hold == PYFENCE_FIFO_NONE ? position : fifo->read_hold;

    /* Keeps our reads before the producer's overwriting, which a write barrier would not. Pairs
     * with the acquire in load_released().
     *
     *   consumer                  producer
     *   read payload              load-acquire released
     *   store-release released    overwrite payload
     */
    pyfence_atomic_u64_store(&shared->released, released, PYFENCE_RELEASE);
    return fifo->writable ? pyfence_fifo_wake(fifo->writable) : PYFENCE_OK;
}

PYFENCE_HOT int consumed(pyfence_fifo *fifo, uint64_t position, uint64_t count)
{
    uint64_t streak = pyfence_word(&fifo->streak);

    /* In a stream, the producer is well past these lines. In a conversation it needs them next. */
    if (streak > 3) {
        uintptr_t ahead =
            (uintptr_t)pyfence_ring_word(pyfence_fifo_ring(fifo), position) + PREFETCH_DISTANCE;

        pyfence_prefetch_read(ahead);
        pyfence_prefetch_read(ahead - 64);
    }
    fifo->peeked_to = PYFENCE_FIFO_NONE;
    pyfence_word_set(&fifo->streak, streak + count);
    pyfence_word_set(&fifo->shared->read, position);
    return hand_back(fifo, position);
}

static int has_record(void *context)
{
    const pyfence_fifo *fifo = context;
    pyfence_record record;

    return look(fifo, pyfence_fifo_cursor(fifo), &record);
}

static int await_record(pyfence_fifo *fifo, pyfence_timer *timer)
{
    /* One message since the last wait is a conversation, where every nanosecond counts. More are
     * a stream. */
    if (pyfence_word(&fifo->streak) > 1)
        pyfence_spin_for(pyfence_slack_ns(fifo->capacity, false, timer->left));
    pyfence_word_set(&fifo->streak, 0);
    return pyfence_sleep_until(fifo->readable, has_record, fifo, timer);
}

/* Waits, and steps over abandoned reservations. */
PYFENCE_COLD int next_message_slowly(pyfence_fifo *fifo, pyfence_record *record, int64_t timeout_ns)
{
    pyfence_timer timer = pyfence_timer_of(timeout_ns);

    for (;;) {
        int status = timeout_ns != 0 ? await_record(fifo, &timer) : PYFENCE_OK;
        uint64_t position = pyfence_fifo_cursor(fifo);

        if (status == PYFENCE_OK)
            status = look(fifo, position, record);
        if (status != PYFENCE_OK || record->data)
            return status;
        /* Garbage could make us skip for ever, but not without passing the producer. */
        if (!pyfence_ring_within(pyfence_fifo_ring(fifo), position,
                                 pyfence_word(&fifo->shared->write)))
            return PYFENCE_CORRUPT;
        consumed(fifo, record->next, 0);
    }
}

PYFENCE_HOT int next_message(pyfence_fifo *fifo, pyfence_record *record, int64_t timeout_ns)
{
    uint64_t position = pyfence_fifo_cursor(fifo);
    int status = look(fifo, position, record);

    /* An earlier consumer may have ended with a hold, and left the producer no room. */
    if (status == PYFENCE_TIMEOUT && fifo->read_hold == PYFENCE_FIFO_NONE &&
        pyfence_word(&fifo->shared->released) != position)
        hand_back(fifo, position);
    if (status == PYFENCE_OK ? !record->data : status == PYFENCE_TIMEOUT && timeout_ns != 0) {
        pyfence_record later; /* so that `record` can stay in registers */

        status = next_message_slowly(fifo, &later, timeout_ns);
        if (status == PYFENCE_OK)
            *record = later;
    }
    return status;
}

PYFENCE_COLD int get_any(pyfence_fifo *fifo, void *buffer, uint64_t room, uint64_t *size,
                         int64_t timeout_ns)
{
    pyfence_record record;
    int status = next_message(fifo, &record, timeout_ns);

    if (status != PYFENCE_OK)
        return status;
    *size = record.size;
    if (record.size > room)
        return PYFENCE_TOO_SMALL;
    pyfence_copy(buffer, record.data, record.size);
    return consumed(fifo, record.next, 1);
}

/* A short message that is waiting takes no call, and so saves no register. */
int pyfence_fifo_get(pyfence_fifo *fifo, void *buffer, uint64_t room, uint64_t *size,
                     int64_t timeout_ns)
{
    pyfence_record record;

    if (PYFENCE_RARELY(!pyfence_fifo_plain_message(fifo, &record) ||
                       record.size > PYFENCE_SHORT_COPY || record.size > room))
        return get_any(fifo, buffer, room, size, timeout_ns);
    *size = record.size;
    pyfence_copy_short(buffer, record.data, record.size);
    return consumed(fifo, record.next, 1);
}

/* Visits messages from the cursor on, and says how many, and where they end. */
PYFENCE_HOT int walk(pyfence_fifo *fifo, pyfence_fifo_visitor visit, void *context, uint64_t limit,
                     int64_t timeout_ns, uint64_t *count, uint64_t *end)
{
    pyfence_ring ring = pyfence_fifo_ring(fifo);
    pyfence_record record = {NULL, 0, 0};
    int status = limit ? next_message(fifo, &record, timeout_ns) : PYFENCE_INVALID;
    uint64_t first = record.next;

    *count = *end = 0;
    /* Only garbage goes on for more than a lap, since nothing is handed back meanwhile. */
    while (status == PYFENCE_OK && pyfence_ring_within(ring, first, record.next)) {
        if (record.data) {
            status = visit(context, record.data, record.size);
            if (status != PYFENCE_OK)
                break;
            ++*count;
        }
        *end = record.next;
        if (*count == limit)
            break;
        status = pyfence_ring_read(ring, *end, &record);
    }
    return *count ? PYFENCE_OK : status;
}

int pyfence_fifo_drain(pyfence_fifo *fifo, pyfence_fifo_visitor visit, void *context,
                       uint64_t limit, int64_t timeout_ns)
{
    uint64_t count, end;
    int status = walk(fifo, visit, context, limit, timeout_ns, &count, &end);

    if (count)
        consumed(fifo, end, count);
    return status;
}

int pyfence_fifo_peek_many(pyfence_fifo *fifo, pyfence_fifo_visitor visit, void *context,
                           uint64_t limit, uint64_t *end)
{
    uint64_t count;

    return walk(fifo, visit, context, limit, 0, &count, end);
}

int pyfence_fifo_peek(pyfence_fifo *fifo, const void **data, uint64_t *size, int64_t timeout_ns)
{
    pyfence_record record;
    int status = next_message(fifo, &record, timeout_ns);

    if (status == PYFENCE_OK) {
        *data = record.data;
        *size = record.size;
        fifo->peeked_to = record.next;
    }
    return status;
}

int pyfence_fifo_consume_to(pyfence_fifo *fifo, uint64_t end)
{
    return consumed(fifo, end, 1);
}

int pyfence_fifo_consume(pyfence_fifo *fifo)
{
    if (fifo->peeked_to == PYFENCE_FIFO_NONE)
        return PYFENCE_STATE;
    return pyfence_fifo_consume_to(fifo, fifo->peeked_to);
}

int pyfence_fifo_wait_message(pyfence_fifo *fifo, int64_t timeout_ns)
{
    pyfence_timer timer = pyfence_timer_of(timeout_ns);

    return await_record(fifo, &timer);
}

void pyfence_fifo_hold_read(pyfence_fifo *fifo, uint64_t position)
{
    /* Where `released` is not our hold, another handle has become the consumer. */
    bool freed = fifo->read_hold == pyfence_word(&fifo->shared->released);

    fifo->read_hold = position;
    if (freed)
        hand_back(fifo, pyfence_word(&fifo->shared->read));
}

bool pyfence_fifo_hold_starves(const pyfence_fifo *fifo, uint64_t position)
{
    const struct pyfence_fifo_shared *shared = fifo->shared;
    uint64_t read = pyfence_word(&shared->read);

    return pyfence_word(&shared->stalled_at) == read && pyfence_word(&shared->write) == read &&
           (int64_t)(pyfence_word(&shared->wanted) - position) > 0;
}
