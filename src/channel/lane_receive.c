/* A lane's readers. */
#include "lane.h"

enum { SMALLEST_RING = 4096, DEFAULT_RING = 1 << 18, SPARE_BYTES = 64 << 20 };

#define LARGEST_RING ((uint64_t)1 << 31)

uint64_t pyfence_ring_for(uint64_t capacity)
{
    if (capacity > LARGEST_RING)
        return 0;
    return !capacity                  ? DEFAULT_RING
           : capacity < SMALLEST_RING ? SMALLEST_RING
                                      : pyfence_ring_lap(capacity);
}

bool pyfence_ring_is_valid(uint64_t ring)
{
    return ring && pyfence_ring_for(ring) == ring;
}

/* Each reader looks from its own place on, so it soon finds one that is behind, if any is. */
static bool passed(const pyfence_heap *heap, uint64_t until)
{
    const pyfence_stream *stream = (const pyfence_stream *)heap;
    const pyfence_lane *lane = &stream->lanes[until % 2];
    uint64_t first =
        lane == stream->in && lane->count ? (uint64_t)(stream->reader - lane->readers) : 0;

    for (uint64_t i = 1; i <= lane->count; i++)
        if (pyfence_load(&lane->readers[(first + i) % lane->count].cursor) < until - until % 2)
            return false;
    return true;
}

void pyfence_stream_bind(pyfence_stream *stream, uint64_t out, uint64_t reader)
{
    pyfence_channel *channel = &stream->channel;
    uint64_t ring = channel->settings.ring;

    for (uint64_t i = 0; i < 2; i++) {
        stream->lanes[i].number = i;
        stream->lanes[i].ring.capacity = stream->lanes[i].ring.lap = ring;
    }
    stream->out = &stream->lanes[out];
    stream->in = &stream->lanes[1 - out];
    stream->reader = stream->in->count ? &stream->in->readers[reader] : NULL;
    channel->out = &channel->shared->directions[out];
    channel->in = &channel->shared->directions[1 - out];
    channel->inline_limit =
        ring / 4 < PYFENCE_CHANNEL_MOST_INLINE ? ring / 4 : PYFENCE_CHANNEL_MOST_INLINE;
    channel->send_slack_ns = channel->receive_slack_ns =
        (int64_t)(ring < DEFAULT_RING ? ring : DEFAULT_RING) / 16;
    channel->heap.passed = passed;
    channel->heap.spare = SPARE_BYTES;
}

/* The next record. On PYFENCE_TIMEOUT, `cursor` is where it will be. */
PYFENCE_HOT int head(const pyfence_stream *stream, uint64_t *cursor, pyfence_lane_record *it)
{
    const uint64_t *word = &stream->reader->cursor;
    pyfence_ring ring = stream->in->ring;

    for (;;) {
        int status;

        /* Another receiver may have moved it, and only that one has seen the header there zeroed.
         * Pairs with the exchange in pyfence_lane_take(). */
        *cursor = pyfence_atomic_u64_load(word, PYFENCE_ACQUIRE);
        if (PYFENCE_RARELY(*cursor % 8))
            return *cursor == PYFENCE_CURSOR_DROPPED ? PYFENCE_DROPPED : PYFENCE_CORRUPT;
        status = pyfence_lane_read(ring, *cursor, it);
        /* If the cursor has moved, what was read may have been overwritten. Pairs with the fence in
         * pyfence_lane_slowest(). */
        PYFENCE_ACQUIRE_FENCE();
        if (pyfence_word(word) == *cursor)
            return status;
    }
}

bool pyfence_lane_is_empty(void *stream, uint64_t *cursor)
{
    pyfence_lane_record it;

    return head(stream, cursor, &it) == PYFENCE_TIMEOUT;
}

int pyfence_lane_take(pyfence_channel *channel, pyfence_incoming *message)
{
    pyfence_stream *stream = (pyfence_stream *)channel;

    for (;;) {
        pyfence_lane_record it = {{NULL, 0, 0}, 0};
        uint64_t cursor;
        int status = head(stream, &cursor, &it);

        /* While waiting, so that a short message's two cache lines come together. */
        if (status == PYFENCE_TIMEOUT && !pyfence_word(&channel->streak))
            pyfence_prefetch_read((uintptr_t)pyfence_ring_word(stream->in->ring, cursor) + 64);
        if (status != PYFENCE_OK || !message)
            return status;
        message->size = it.record.size;
        if (message->size > message->room && !(it.block && message->any_block))
            return PYFENCE_TOO_SMALL;
        if (!it.block)
            pyfence_copy(message->buffer, it.record.data, message->size);
        else if ((status = pyfence_channel_hold(channel, it.block - 1, message)) != PYFENCE_OK)
            return status;
        pyfence_prefetch_messages(channel, it.record.data);
        /* Keeps our reads before the sender's overwriting, and our hold before the block's freeing.
         * Pairs with the loads in pyfence_lane_slowest() and passed().
         *
         *   receiver                  sender
         *   copy the message          load cursor
         *   CAS cursor                overwrite the message
         */
        if (pyfence_swap(&stream->reader->cursor, cursor, it.record.next))
            break;
        if (message->block)
            pyfence_heap_release(&channel->heap, message->block);
        message->block = NULL;
    }
    pyfence_wake_senders(channel->in, true);
    return PYFENCE_OK;
}

/* Receivers may pass it meanwhile, so this is an estimate. */
int pyfence_lane_backlog(pyfence_channel *channel, uint64_t *count, uint64_t *nbytes, bool *full)
{
    const pyfence_stream *stream = (pyfence_stream *)channel;

    *count = *nbytes = 0;
    *full = false;
    for (const pyfence_lane *lane = stream->lanes; lane < stream->lanes + 2 && lane->count;
         lane++) {
        uint64_t cursor = pyfence_word(&lane->shared->write), write = cursor;
        pyfence_lane_record it;

        for (uint64_t i = 0; i < lane->count; i++)
            if (pyfence_word(&lane->readers[i].cursor) < cursor)
                cursor = pyfence_word(&lane->readers[i].cursor);
        if (write - cursor > lane->ring.lap)
            continue;
        for (; cursor < write && pyfence_lane_read(lane->ring, cursor, &it) == PYFENCE_OK &&
               it.record.next > cursor;
             cursor = it.record.next)
            *count += 1, *nbytes += it.record.size;
    }
    return PYFENCE_OK;
}
