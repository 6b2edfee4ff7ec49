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

/* Holds a block with room for a packed value: behind the last one, if that one's block is still
 * queued. It stays so meanwhile, since only the holder of the lock publishes. */
static int find_room(pyfence_latest *it, uint64_t value, uint64_t size, pyfence_mapping **block,
                     uint64_t *offset)
{
    uint64_t last = pyfence_word(&it->shared->packed);
    const uint64_t *slot = pyfence_latest_slot(it, last);
    uint64_t taken = pyfence_word(slot);

    *offset = pyfence_round_up(pyfence_word(slot + 2) + taken, 8);
    /* A writer that was killed may have left `packed` at a value that it did not publish. */
    if (last < value && pyfence_latest_is_packed(it, taken) &&
        value < pyfence_latest_until(it, last, taken) && *offset <= PYFENCE_GRAIN - size)
        return pyfence_mapping_get(it->channel.heap.region, pyfence_word(slot + 1),
                                   PYFENCE_MAP | PYFENCE_HOLD, block);
    *offset = 0;
    return pyfence_heap_allocate(&it->channel.heap, PYFENCE_GRAIN, block);
}

PYFENCE_COLD int pack(pyfence_latest *it, uint64_t value, const pyfence_outgoing *message)
{
    uint64_t *slot = pyfence_latest_slot(it, value), offset;
    pyfence_mapping *block;
    int status = find_room(it, value, message->size, &block, &offset);

    if (status != PYFENCE_OK)
        return status;
    pyfence_gather(block->data + offset, message);
    pyfence_word_set(slot + 1, block->number);
    pyfence_word_set(slot + 2, offset);
    pyfence_word_set(&it->shared->packed, value);
    pyfence_block_enqueue(block, pyfence_latest_until(it, value, message->size));
    pyfence_heap_release(&it->channel.heap, block);
    return PYFENCE_OK;
}

/* Frees the block whose grace has ended with this value, unless it is in use. */
static void collect(pyfence_latest *it, uint64_t value, uint64_t grace)
{
    const uint64_t *slot = pyfence_latest_slot(it, value - it->channel.settings.maxsize - grace);
    uint64_t size = pyfence_word(slot), number = pyfence_word(slot + 1);
    pyfence_block *block;

    if (size > it->room && pyfence_latest_grace(size) == grace &&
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
    } else if (message->size > it->room) {
        if ((status = pack(it, value, message)) != PYFENCE_OK) {
            pyfence_short_unlock(&it->shared->lock);
            return status;
        }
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
        collect(it, value, 0);
        collect(it, value, PYFENCE_LATEST_GRACE);
        collect(it, value, PYFENCE_LATEST_PACKED_GRACE);
    }
    return PYFENCE_OK;
}
