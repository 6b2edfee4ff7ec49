/* Making a queue's chunks, and getting into them. */
#include "queue.h"

/* The other thread is within one call. Naps are counted, not timed, since the whole process may be
 * stopped in between. */
enum { YIELDS = 64, NAP_NS = 1000000, MOST_NAPS = 5000 };

int pyfence_walker_wait(uint64_t *hazard, uint64_t cursor)
{
    for (int tries = 0; tries < YIELDS + MOST_NAPS; tries++) {
        if (!pyfence_word(hazard) && pyfence_swap(hazard, 0, pyfence_cursor_block(cursor) + 1))
            return PYFENCE_OK;
        if (tries < YIELDS)
            pyfence_os_yield();
        else
            pyfence_os_nap(NAP_NS);
    }
    return PYFENCE_CORRUPT;
}

int pyfence_walker_map(pyfence_queue *queue, pyfence_walker *walker)
{
    pyfence_walker old = *walker;
    int status =
        pyfence_mapping_get(queue->channel.heap.region, pyfence_cursor_block(walker->cursor),
                            PYFENCE_MAP, &walker->chunk);

    if (status == PYFENCE_OK)
        pyfence_walker_end(queue, &old);
    return status;
}

void pyfence_walker_end(pyfence_queue *queue, pyfence_walker *walker)
{
    if (walker->chunk)
        pyfence_mapping_put(queue->channel.heap.region, walker->chunk, false);
    walker->chunk = NULL;
}

int pyfence_chunk_make(pyfence_queue *queue, uint64_t cursor, pyfence_totals before,
                       pyfence_mapping **chunk)
{
    int status = pyfence_heap_allocate(&queue->channel.heap, PYFENCE_CHUNK, chunk);
    unsigned char *data;

    if (status != PYFENCE_OK)
        return status;
    data = (*chunk)->data;
    memset(data, 0, PYFENCE_CHUNK);
    *(uint64_t *)(void *)data = PYFENCE_FIRST_RECORD;
    ((pyfence_queue_record *)(void *)(data + PYFENCE_FIRST_RECORD))->before = before;
    pyfence_copy_settle(PYFENCE_CHUNK);
    pyfence_word_set(&(*chunk)->block->guarded, 1);
    pyfence_block_enqueue(*chunk, pyfence_cursor_after(pyfence_cursor_after(cursor, 0), 0));
    return PYFENCE_OK;
}
