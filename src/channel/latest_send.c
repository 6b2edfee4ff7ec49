/* A Latest's writer. */
#include "../seqlock.h"
#include "latest.h"

/* A killed holder has published its value or not, and leaves nothing to mend. */
PYFENCE_COLD int lock_slowly(pyfence_latest *it)
{
    bool stolen;

    return pyfence_short_lock(it->channel.heap.region, &it->shared->lock,
                              pyfence_word(&it->shared->published), &it->stall, &stolen);
}

PYFENCE_COLD void store_pieces(uint64_t *slot, const pyfence_outgoing *message)
{
    unsigned char whole[PYFENCE_LATEST_MOST_ROOM];

    pyfence_gather(whole, message);
    pyfence_seqlock_store(slot + 1, whole, (size_t)message->size);
}

/* Frees the block of the value that came so many before this one, unless it is in use. */
static void collect(pyfence_latest *it, uint64_t value, uint64_t back)
{
    const uint64_t *slot = pyfence_latest_slot(it, value - back);
    uint64_t number = pyfence_word(slot + 1);
    pyfence_block *block;

    if (pyfence_word(slot) > it->channel.inline_limit &&
        pyfence_block_find(it->channel.heap.region, number, &block) == PYFENCE_OK)
        pyfence_heap_collect(&it->channel.heap, number, block);
}

int pyfence_latest_append(pyfence_channel *channel, const pyfence_outgoing *message)
{
    pyfence_latest *it = (pyfence_latest *)channel;
    uint64_t value, *slot;
    int status;

    if (PYFENCE_RARELY(!pyfence_short_try_lock(channel->heap.region, &it->shared->lock, 0)) &&
        (status = lock_slowly(it)) != PYFENCE_OK)
        return status;
    value = pyfence_word(&it->shared->published);
    slot = pyfence_latest_slot(it, value);
    /* A reader that sees what we now store also sees how far we have come. Pairs with the fence in
     * copy_slot(). */
    PYFENCE_RELEASE_FENCE();
    pyfence_word_set(slot, message->size);
    if (message->block) {
        pyfence_word_set(slot + 1, message->block->number);
        pyfence_block_enqueue(message->block, pyfence_latest_until(it, value, message->size));
    } else if (message->count == 1) {
        pyfence_seqlock_store(slot + 1, message->pieces->data, (size_t)message->size);
    } else {
        store_pieces(slot, message);
    }
    /* Publishes the value, and comes before the looks at the sleepers and at the holders. */
    pyfence_store(&it->shared->published, value + 1);
    pyfence_short_unlock(&it->shared->lock);
    pyfence_wake_receivers(channel->out, true);
    if (pyfence_word(&channel->shared->ownership.blocks)) {
        collect(it, value, channel->settings.maxsize);
        collect(it, value, channel->settings.maxsize + PYFENCE_LATEST_GRACE);
    }
    return PYFENCE_OK;
}
