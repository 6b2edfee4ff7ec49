/* The producer's side of the FIFO. */
#include "fifo_private.h"
#include "../wait/sleep.h"

enum { PREFETCH_DISTANCE = 1024 };

/* Where a record goes: its header is published at `position`, and it lies at `start`. */
typedef struct {
    uint64_t position, start;
} spot;

typedef struct {
    pyfence_fifo *fifo;
    uint64_t room;
} request;

PYFENCE_HOT int locate(const pyfence_fifo *fifo, uint64_t room, spot *at)
{
    const struct pyfence_fifo_shared *shared = fifo->shared;
    pyfence_ring ring = pyfence_fifo_ring(fifo);
    uint32_t shutdown = pyfence_atomic_u32_load(&shared->shutdown, PYFENCE_RELAXED);

    at->position = pyfence_word(&shared->write);
    at->start = pyfence_ring_place(ring, at->position, room);
    if (!pyfence_layout_intact(&shared->tag, PYFENCE_FIFO_TAG) ||
        !pyfence_ring_holds(ring, at->position))
        return PYFENCE_CORRUPT;
    return shutdown == 0 ? PYFENCE_OK : shutdown == 1 ? PYFENCE_SHUTDOWN : PYFENCE_CORRUPT;
}

PYFENCE_HOT bool fits(const pyfence_fifo *fifo, uint64_t released, spot at, uint64_t room)
{
    return pyfence_ring_within(pyfence_fifo_ring(fifo), released, pyfence_ring_end(at.start, room));
}

/* The position before which the producer may overwrite. */
static uint64_t load_released(const pyfence_fifo *fifo)
{
    /* Keeps the consumer's reads before our overwriting. Pairs with the release in hand_back(). */
    uint64_t released = pyfence_atomic_u64_load(&fifo->shared->released, PYFENCE_ACQUIRE);
    uint64_t hold = pyfence_word(&fifo->write_hold);

    return hold != PYFENCE_FIFO_NONE && (int64_t)(released - hold) > 0 ? hold : released;
}

/* The cached copy of the consumer's cursor leaves no room: look at the real one. */
PYFENCE_COLD int refresh(pyfence_fifo *fifo, spot at, uint64_t room)
{
    struct pyfence_fifo_shared *shared = fifo->shared;
    uint64_t released = load_released(fifo);

    /* A hold may be older than a lap, if another handle has produced since. */
    if (!pyfence_ring_within(pyfence_fifo_ring(fifo), released, at.position) &&
        released != fifo->write_hold)
        return PYFENCE_CORRUPT;
    fifo->released = released;
    if (fits(fifo, released, at, room))
        return PYFENCE_OK;
    pyfence_word_set(&shared->wanted, pyfence_ring_end(at.start, room) - fifo->lap);
    pyfence_word_set(&shared->stalled_at, at.position);
    return PYFENCE_TIMEOUT;
}

/* Finds `room` bytes for a message of `size`, without waiting. */
PYFENCE_HOT int claim(pyfence_fifo *fifo, uint64_t size, uint64_t room, spot *at)
{
    int status;

    if (size > fifo->capacity / 4)
        return PYFENCE_TOO_LARGE;
    if (fifo->reserved != PYFENCE_FIFO_NONE)
        return PYFENCE_STATE;
    status = locate(fifo, room, at);
    if (status != PYFENCE_OK || fits(fifo, fifo->released, *at, room))
        return status;
    return refresh(fifo, *at, room);
}

static int has_room(void *context)
{
    const request *r = context;
    spot at;
    int status = locate(r->fifo, r->room, &at);

    if (status != PYFENCE_OK || fits(r->fifo, load_released(r->fifo), at, r->room))
        return status;
    return PYFENCE_TIMEOUT;
}

static int await_room(pyfence_fifo *fifo, uint64_t room, pyfence_timer *timer)
{
    request r = {fifo, room};

    pyfence_spin_for(pyfence_slack_ns(fifo->capacity, true, timer->left));
    return pyfence_sleep_until(fifo->writable, has_room, &r, timer);
}

PYFENCE_COLD int claim_within(pyfence_fifo *fifo, uint64_t size, uint64_t room, spot *at,
                              pyfence_timer *timer)
{
    int status = await_room(fifo, room, timer);

    return status == PYFENCE_OK ? claim(fifo, size, room, at) : status;
}

PYFENCE_HOT void publish(pyfence_fifo *fifo, pyfence_ring ring, spot at, unsigned kind,
                         uint64_t size)
{
    uint64_t next = pyfence_ring_publish(ring, at.position, at.start, kind, size);

    pyfence_word_set(&fifo->shared->write, next);
    /* The consumer read these lines a lap ago. Taking them back now keeps the cache miss out of a
     * later put, where the wake-up fence would have to wait for it. */
    if (pyfence_ring_within(ring, fifo->released, next + PREFETCH_DISTANCE + 128)) {
        uintptr_t ahead = (uintptr_t)pyfence_ring_word(ring, next) + PREFETCH_DISTANCE;

        pyfence_prefetch_write(ahead);
        pyfence_prefetch_write(ahead - 64);
    }
}

PYFENCE_HOT void write_message(pyfence_fifo *fifo, spot at, const void *data, uint64_t size)
{
    pyfence_ring ring = pyfence_fifo_ring(fifo);

    pyfence_copy(pyfence_ring_payload(ring, at.start), data, size);
    publish(fifo, ring, at, PYFENCE_RECORD_MESSAGE, size);
}

PYFENCE_COLD int put_any(pyfence_fifo *fifo, const void *data, uint64_t size, int64_t timeout_ns)
{
    pyfence_span message = {data, size};
    uint64_t sent;

    return pyfence_fifo_put_many(fifo, &message, 1, &sent, timeout_ns);
}

/* A short message that fits where the producer stands takes no call, and so saves no register. */
int pyfence_fifo_put(pyfence_fifo *fifo, const void *data, uint64_t size, int64_t timeout_ns)
{
    const struct pyfence_fifo_shared *shared = fifo->shared;
    pyfence_ring ring = pyfence_fifo_ring(fifo);
    spot at;

    at.start = at.position = pyfence_word(&shared->write);
    if (PYFENCE_RARELY(size > PYFENCE_SHORT_COPY || fifo->reserved != PYFENCE_FIFO_NONE ||
                       !pyfence_layout_intact(&shared->tag, PYFENCE_FIFO_TAG) ||
                       pyfence_atomic_u32_load(&shared->shutdown, PYFENCE_RELAXED) ||
                       at.start % 8 || !pyfence_ring_has_room_at(ring, at.start, size) ||
                       !fits(fifo, fifo->released, at, size)))
        return put_any(fifo, data, size, timeout_ns);
    pyfence_copy_short(pyfence_ring_payload(ring, at.start), data, size);
    publish(fifo, ring, at, PYFENCE_RECORD_MESSAGE, size);
    return fifo->readable ? pyfence_fifo_wake(fifo->readable) : PYFENCE_OK;
}

int pyfence_fifo_put_many(pyfence_fifo *fifo, const pyfence_span *messages, uint64_t count,
                          uint64_t *sent, int64_t timeout_ns)
{
    pyfence_timer timer = pyfence_timer_of(timeout_ns);
    int status = PYFENCE_OK;
    uint64_t done;

    for (done = 0; done < count; done++) {
        uint64_t size = messages[done].size;
        spot at;

        status = claim(fifo, size, size, &at);
        if (status == PYFENCE_TIMEOUT && timeout_ns != 0) {
            if (done > 0)
                pyfence_wake(fifo->readable);
            status = claim_within(fifo, size, size, &at, &timer);
        }
        if (status != PYFENCE_OK)
            break;
        write_message(fifo, at, messages[done].data, size);
    }
    if (done > 0)
        pyfence_wake(fifo->readable);
    *sent = done;
    return status;
}

int pyfence_fifo_reserve(pyfence_fifo *fifo, uint64_t size, void **data, int64_t timeout_ns)
{
    pyfence_timer timer = pyfence_timer_of(timeout_ns);
    spot at;
    int status = claim(fifo, size, pyfence_fifo_reserved_room(size), &at);

    if (status == PYFENCE_TIMEOUT && timeout_ns != 0)
        status = claim_within(fifo, size, pyfence_fifo_reserved_room(size), &at, &timer);
    if (status != PYFENCE_OK)
        return status;
    fifo->reserved = size;
    fifo->reserved_at = at.position;
    *data = pyfence_ring_payload(pyfence_fifo_ring(fifo), at.start);
    return PYFENCE_OK;
}

/* Ends the reservation with a record of this kind. */
static int finish(pyfence_fifo *fifo, unsigned kind, uint64_t size)
{
    uint64_t room = pyfence_fifo_reserved_room(fifo->reserved);
    spot at;
    int status;

    if (fifo->reserved == PYFENCE_FIFO_NONE)
        return PYFENCE_STATE;
    if (size > fifo->reserved)
        return PYFENCE_INVALID;
    fifo->reserved = PYFENCE_FIFO_NONE;
    status = locate(fifo, room, &at);
    if (status != PYFENCE_OK)
        return status;
    if (at.position != fifo->reserved_at)
        return PYFENCE_CORRUPT; /* a second producer */
    pyfence_copy_settle(size);
    if (kind == PYFENCE_RECORD_TRIMMED)
        pyfence_word_set(pyfence_ring_word(pyfence_fifo_ring(fifo), at.start + room), size);
    publish(fifo, pyfence_fifo_ring(fifo), at, kind, kind == PYFENCE_RECORD_MESSAGE ? size : room);
    pyfence_wake(fifo->readable);
    return PYFENCE_OK;
}

int pyfence_fifo_commit(pyfence_fifo *fifo, uint64_t size)
{
    return finish(fifo, PYFENCE_RECORD_MESSAGE, size);
}

int pyfence_fifo_commit_held(pyfence_fifo *fifo, uint64_t size)
{
    if (size == PYFENCE_FIFO_NONE)
        return finish(fifo, PYFENCE_RECORD_SKIP, 0);
    return finish(fifo, size == fifo->reserved ? PYFENCE_RECORD_MESSAGE : PYFENCE_RECORD_TRIMMED,
                  size);
}

int pyfence_fifo_cancel(pyfence_fifo *fifo)
{
    if (fifo->reserved == PYFENCE_FIFO_NONE)
        return PYFENCE_STATE;
    fifo->reserved = PYFENCE_FIFO_NONE;
    return PYFENCE_OK;
}

int pyfence_fifo_wait_room(pyfence_fifo *fifo, uint64_t room, int64_t timeout_ns)
{
    pyfence_timer timer = pyfence_timer_of(timeout_ns);

    return await_room(fifo, room, &timer);
}

void pyfence_fifo_hold_written(pyfence_fifo *fifo, uint64_t position)
{
    bool freed = fifo->write_hold != PYFENCE_FIFO_NONE;

    pyfence_word_set(&fifo->write_hold, position);
    if (freed)
        pyfence_wake(fifo->writable);
}

bool pyfence_fifo_hold_blocks(const pyfence_fifo *fifo, uint64_t position, uint64_t room)
{
    spot at;

    return locate(fifo, room, &at) == PYFENCE_OK && !fits(fifo, position, at, room);
}
