/* A Latest's readers. */
#include "../seqlock.h"
#include "latest.h"

typedef struct {
    uint64_t size, payload[PYFENCE_LATEST_MOST_ROOM / 8];
} slot_copy;

/* False if the writer has come round to the slot meanwhile. */
PYFENCE_HOT bool copy_slot(const pyfence_latest *it, uint64_t value, slot_copy *copy)
{
    const uint64_t *slot = pyfence_latest_slot(it, value);
    uint64_t size = copy->size = pyfence_word(slot);

    pyfence_seqlock_load(slot + 1, copy->payload, size <= it->room ? (size_t)size : 16);
    PYFENCE_ACQUIRE_FENCE();
    return pyfence_word(&it->shared->published) - value < it->slots;
}

/* PYFENCE_AGAIN if the block may have been freed first. Mapping it is slow, so that comes last.
 *
 *   reader                 whoever frees
 *   set its bit            load published: has it come to `until`?
 *   load published         load the bits
 */
PYFENCE_COLD int hold(pyfence_latest *it, uint64_t value, uint64_t number,
                      pyfence_incoming *message)
{
    pyfence_heap *heap = &it->channel.heap;
    pyfence_mapping *block;
    int status = pyfence_mapping_get(heap->region, number, PYFENCE_HOLD, &block);

    if (status != PYFENCE_OK)
        return status;
    if (pyfence_load(&it->shared->published) - value >= pyfence_latest_until(it, 0, message->size))
        status = PYFENCE_AGAIN;
    else if ((status = pyfence_mapping_map(heap->region, block)) == PYFENCE_OK &&
             message->size > block->size)
        status = PYFENCE_CORRUPT;
    if (status == PYFENCE_OK)
        message->block = block;
    else
        pyfence_heap_release(heap, block);
    return status;
}

PYFENCE_COLD int unpack(pyfence_latest *it, uint64_t value, slot_copy *copy,
                        pyfence_incoming *message)
{
    uint64_t offset = copy->payload[1];
    int status = offset > PYFENCE_GRAIN - copy->size ? PYFENCE_CORRUPT
                                                     : hold(it, value, copy->payload[0], message);

    if (status != PYFENCE_OK)
        return status;
    pyfence_copy(copy->payload, message->block->data + offset, copy->size);
    pyfence_heap_release(&it->channel.heap, message->block);
    message->block = NULL;
    return PYFENCE_OK;
}

/* Copies a short value, or holds a long one's block. PYFENCE_AGAIN if it is too late. */
PYFENCE_HOT int fetch(pyfence_latest *it, uint64_t value, slot_copy *copy,
                      pyfence_incoming *message)
{
    bool in_block;

    if (PYFENCE_RARELY(!copy_slot(it, value, copy)))
        return PYFENCE_AGAIN;
    if (copy->size > PYFENCE_CHANNEL_LARGEST)
        return PYFENCE_CORRUPT;
    in_block = copy->size > PYFENCE_LATEST_MOST_ROOM;
    if ((message->size = copy->size) > message->room && !(in_block && message->any_block))
        return PYFENCE_TOO_SMALL;
    if (copy->size <= it->room)
        return PYFENCE_OK;
    return in_block ? hold(it, value, copy->payload[0], message) : unpack(it, value, copy, message);
}

/* Only now is the caller's buffer written, so a try that failed leaves nothing in it. */
PYFENCE_HOT int deliver(const slot_copy *copy, const pyfence_incoming *message)
{
    if (!message->block)
        pyfence_copy(message->buffer, copy->payload, message->size);
    return PYFENCE_OK;
}

int pyfence_latest_take(pyfence_channel *channel, pyfence_incoming *message)
{
    pyfence_latest *it = (pyfence_latest *)channel;
    slot_copy copy;

    for (;;) {
        uint64_t cursor = pyfence_load(&it->cursor), value;
        uint64_t published = pyfence_load(&it->shared->published);
        int status;

        if (published <= cursor)
            return PYFENCE_TIMEOUT;
        if (!message)
            return PYFENCE_OK;
        value = pyfence_latest_first(published, channel->settings.maxsize, cursor);
        if ((status = fetch(it, value, &copy, message)) == PYFENCE_AGAIN)
            continue;
        if (status != PYFENCE_OK)
            return status;
        if (pyfence_swap(&it->cursor, cursor, value + 1)) { /* or another thread was first */
            if (value != cursor)
                pyfence_atomic_u64_fetch_add(&it->missed, value - cursor, PYFENCE_RELAXED);
            return deliver(&copy, message);
        }
        if (message->block)
            pyfence_heap_release(&channel->heap, message->block);
        message->block = NULL;
    }
}

int pyfence_latest_peek(pyfence_channel *channel, pyfence_incoming *message)
{
    pyfence_latest *it = (pyfence_latest *)channel;
    slot_copy copy;
    int status;

    do {
        uint64_t published = pyfence_load(&it->shared->published);

        status = published ? fetch(it, published - 1, &copy, message) : PYFENCE_TIMEOUT;
    } while (status == PYFENCE_AGAIN);
    return status == PYFENCE_OK ? deliver(&copy, message) : status;
}
