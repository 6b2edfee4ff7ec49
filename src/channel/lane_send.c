/* A lane's sender.
 *
 * A killed sender's stores are all seen, in the end. So compiler barriers are enough to leave a
 * state that recover() understands.
 */
#include "doorbell.h"
#include "lane.h"

enum {
    OVERSIZE_BYTES = 32 << 20, /* more unread bytes in oversize messages are taken only as one */
    PREFETCH_DISTANCE = 1024
};

typedef struct {
    uint64_t position, start, room; /* of its record */
    uint64_t oversize;              /* its entry, or PYFENCE_MOST_OVERSIZE */
} place;

static int commit(const pyfence_stream *stream, const pyfence_lane *lane, uint64_t size)
{
    const pyfence_region *region = stream->channel.heap.region;
    uint64_t committed = pyfence_word(&lane->shared->committed);
    int status;

    if (size <= committed || committed >= lane->ring.capacity)
        return PYFENCE_OK;
    size = size < lane->ring.capacity ? pyfence_ring_lap(size) : lane->ring.capacity;
    status =
        pyfence_region_commit(region, pyfence_region_offset(region, lane->ring.data) + committed,
                              size - committed, committed == 0);
    if (status == PYFENCE_OK)
        pyfence_word_set(&lane->shared->committed, size);
    return status;
}

/* A file system can fill up, so there the ring gets all its memory at once. Elsewhere it gets it as
 * it is first used, which makes a short-lived pipe cheap. */
int pyfence_lane_format(pyfence_stream *stream, pyfence_lane *lane)
{
    return commit(stream, lane,
                  stream->channel.heap.region->path ? lane->ring.capacity : PYFENCE_PAGE);
}

PYFENCE_HOT void ring_doorbell(const pyfence_stream *stream, uint64_t written)
{
    if (stream->channel.doorbell[1] >= 0)
        pyfence_doorbell_ring(&stream->out->shared->bell, stream->channel.doorbell[1], written);
}

/* The last holder of the lock was killed. It published one record or none. */
static void recover(pyfence_stream *stream)
{
    pyfence_lane_shared *shared = stream->out->shared;
    uint64_t write = pyfence_word(&shared->write);
    pyfence_lane_record last;

    if (pyfence_lane_read(stream->out->ring, write, &last) == PYFENCE_OK)
        pyfence_word_set(&shared->write, write = last.record.next);
    for (int i = 0; i < PYFENCE_MOST_OVERSIZE; i++)
        if (pyfence_word(&shared->oversize[i].until) > write)
            pyfence_word_set(&shared->oversize[i].until, 0);
    pyfence_crowd_wake_everybody(&stream->channel.out->readable);
    pyfence_swap(&shared->bell, PYFENCE_BELL_RINGING, 0);
    ring_doorbell(stream, write);
}

void pyfence_lane_mend(pyfence_stream *stream)
{
    if (pyfence_short_steal(stream->channel.heap.region, &stream->out->shared->lock)) {
        recover(stream);
        pyfence_short_unlock(&stream->out->shared->lock);
    }
}

PYFENCE_COLD int lock_slowly(pyfence_stream *stream)
{
    pyfence_lane_shared *shared = stream->out->shared;
    bool stolen;
    int status = pyfence_short_lock(stream->channel.heap.region, &shared->lock,
                                    pyfence_word(&shared->write), &stream->sending, &stolen);

    if (stolen)
        recover(stream);
    return status;
}

PYFENCE_HOT int lock(pyfence_stream *stream)
{
    return pyfence_short_try_lock(stream->channel.heap.region, &stream->out->shared->lock, 0)
               ? PYFENCE_OK
               : lock_slowly(stream);
}

uint64_t pyfence_lane_slowest(const pyfence_lane *lane)
{
    uint64_t slowest = 0, least = PYFENCE_CURSOR_DROPPED;

    for (uint64_t i = 0; i < lane->count; i++) {
        uint64_t cursor = pyfence_load(&lane->readers[i].cursor);

        if (cursor < least)
            least = cursor, slowest = i;
    }
    pyfence_word_set(&lane->shared->slowest, slowest);
    /* A receiver that sees what we now overwrite also sees that its cursor has moved. Pairs with
     * the fence in head(). */
    PYFENCE_RELEASE_FENCE();
    return least;
}

static bool find_oversize_entry(const pyfence_lane_shared *shared, uint64_t read, uint64_t size,
                                place *it)
{
    uint64_t unread = 0;

    for (uint64_t i = 0; i < PYFENCE_MOST_OVERSIZE; i++) {
        if (pyfence_word(&shared->oversize[i].until) > read)
            unread += pyfence_word(&shared->oversize[i].size);
        else
            it->oversize = i;
    }
    return it->oversize < PYFENCE_MOST_OVERSIZE && (!unread || unread + size <= OVERSIZE_BYTES);
}

/* Finds out how far the readers have come. */
PYFENCE_COLD int make_room(pyfence_stream *stream, uint64_t size, place *it)
{
    const pyfence_lane *lane = stream->out;
    uint64_t end = pyfence_ring_end(it->start, it->room), lap = lane->ring.lap, committed;
    uint64_t read =
        pyfence_word(&lane->readers[pyfence_word(&lane->shared->slowest) % lane->count].cursor);
    int status;

    if (read < it->position && end - read > lap)
        return PYFENCE_TIMEOUT; /* so the others need no look */
    if ((read = pyfence_lane_slowest(lane)) == PYFENCE_CURSOR_DROPPED)
        read = it->position;
    if (read > it->position)
        return PYFENCE_CORRUPT;
    if (end - read > lap || (size > lap / 4 && !find_oversize_entry(lane->shared, read, size, it)))
        return PYFENCE_TIMEOUT;
    if ((status = commit(stream, lane, end)) != PYFENCE_OK)
        return status;
    committed = pyfence_word(&lane->shared->committed);
    pyfence_word_set(&lane->shared->limit, committed < lap ? committed : read + lap);
    return PYFENCE_OK;
}

PYFENCE_HOT int find_place(pyfence_stream *stream, const pyfence_lane *lane, uint64_t size,
                           place *it)
{
    bool oversize = size > lane->ring.capacity / 4;
    place found;
    int status;

    it->position = pyfence_word(&lane->shared->write) & ~(uint64_t)7;
    it->room = oversize ? 16 : size;
    it->start = pyfence_ring_place(lane->ring, it->position, it->room);
    it->oversize = PYFENCE_MOST_OVERSIZE;
    if (!oversize && pyfence_ring_end(it->start, it->room) <= pyfence_word(&lane->shared->limit))
        return PYFENCE_OK;
    found = *it; /* so that `it` stays in registers */
    status = make_room(stream, size, &found);
    it->oversize = found.oversize;
    return status;
}

int pyfence_lane_admit(pyfence_channel *channel, uint64_t size, uint64_t *grant)
{
    pyfence_stream *stream = (pyfence_stream *)channel;
    int status = lock(stream);
    place it;

    (void)grant;
    if (status != PYFENCE_OK)
        return status;
    status = find_place(stream, stream->out, size, &it);
    pyfence_short_unlock(&stream->out->shared->lock);
    return status;
}

PYFENCE_COLD void name_block(const pyfence_lane *lane, place it, const pyfence_outgoing *message)
{
    uint64_t until = it.start + pyfence_ring_span(it.room);

    pyfence_word_set(pyfence_ring_word(lane->ring, it.start + 8), message->block->number);
    pyfence_word_set(pyfence_ring_word(lane->ring, it.start + 16), message->size);
    if (it.oversize < PYFENCE_MOST_OVERSIZE) {
        pyfence_word_set(&lane->shared->oversize[it.oversize].size, message->size);
        pyfence_word_set(&lane->shared->oversize[it.oversize].until, until);
    }
    pyfence_block_enqueue(message->block, until + lane->number);
}

int pyfence_lane_append(pyfence_channel *channel, const pyfence_outgoing *message)
{
    pyfence_stream *stream = (pyfence_stream *)channel;
    /* Read before the lock is taken, as no load can start until that is done. */
    const pyfence_lane own = *stream->out, *lane = &own;
    uint64_t size = message->size, next;
    const void *whole = !message->block && message->count == 1 ? message->pieces->data : NULL;
    pyfence_direction *direction = channel->out;
    int status = lock(stream);
    place it;

    if (status != PYFENCE_OK)
        return status;
    if ((status = find_place(stream, lane, size, &it)) != PYFENCE_OK) {
        pyfence_short_unlock(&lane->shared->lock);
        return status;
    }
    if (whole)
        pyfence_copy(pyfence_ring_payload(lane->ring, it.start), whole, size);
    else if (message->block)
        name_block(stream->out, it, message);
    else
        pyfence_gather(pyfence_ring_payload(lane->ring, it.start), message);
    next = pyfence_ring_publish(
        lane->ring, it.position, it.start,
        !whole && message->block ? PYFENCE_RECORD_BLOCK : PYFENCE_RECORD_MESSAGE, it.room);
    PYFENCE_COMPILER_BARRIER(); /* for recover() */
    pyfence_word_set(&lane->shared->write, next);
    if (next + PREFETCH_DISTANCE + 128 <= pyfence_word(&lane->shared->limit)) {
        uintptr_t ahead = (uintptr_t)pyfence_ring_word(lane->ring, next + PREFETCH_DISTANCE);

        pyfence_prefetch_write(ahead);
        pyfence_prefetch_write(ahead - 64);
    }
    /* Orders the record before the looks at the bell and the sleepers. Pairs with the fences in
     * pyfence_doorbell_settle() and pyfence_crowd_sleep(). */
    PYFENCE_SEQ_CST_FENCE();
    ring_doorbell(stream, next);
    pyfence_short_unlock(&lane->shared->lock);
    pyfence_wake_receivers(direction, true);
    return PYFENCE_OK;
}
