/* A queue's receivers. */
#include "queue.h"

enum {
    COPY_NS = 10000,     /* a sender that is running finishes a record in this time */
    STALL_NS = 10000000, /* and one that has not after this may never */
    AGAIN = -1
};

PYFENCE_HOT uint64_t *hazard_of(const pyfence_queue *queue)
{
    return &queue->channel.heap.region->slot->receiving;
}

static bool is_unfinished(uint64_t header)
{
    return (header & (PYFENCE_CLAIMED | PYFENCE_READY | PYFENCE_REVOKED)) == PYFENCE_CLAIMED;
}

/* Does anything wait behind the head? Revoking only then means that some message always gets
 * through.
 */
static bool holds_others_up(const pyfence_walker *head)
{
    for (uint64_t cursor = head->cursor;;) {
        uint64_t header = pyfence_load(&pyfence_record_at(head, cursor)->header);

        if (!(header & PYFENCE_CLAIMED) || header & PYFENCE_READY ||
            !pyfence_record_fits(cursor, pyfence_record_span(header)))
            return header != 0;
        cursor += pyfence_record_span(header) / 8;
    }
}

/* Even with nothing behind it, a claim counts against the bounds. */
static bool has_stalled(pyfence_queue *queue)
{
    int64_t now = pyfence_os_roughly_now();

    if (queue->stalled != queue->head.cursor)
        queue->stalled = queue->head.cursor, queue->stalled_since = now;
    return now - queue->stalled_since >= STALL_NS;
}

PYFENCE_COLD int meet_claim(pyfence_queue *queue, uint64_t *header, uint64_t claim)
{
    pyfence_timer timer = pyfence_timer_of(COPY_NS);

    if (!holds_others_up(&queue->head) && !has_stalled(queue))
        return PYFENCE_TIMEOUT;
    while (pyfence_word(header) == claim && pyfence_timer_running(&timer))
        PYFENCE_CPU_RELAX();
    pyfence_swap(header, claim, claim | PYFENCE_REVOKED);
    return AGAIN;
}

PYFENCE_COLD int leave_chunk(pyfence_queue *queue, uint64_t link)
{
    const pyfence_mapping *chunk = queue->head.chunk;
    uint64_t cursor = queue->head.cursor, next = pyfence_cursor_after(cursor, link >> 8);

    if ((link & 0xFF) != PYFENCE_LINK || pyfence_cursor_block(next) == chunk->number)
        return PYFENCE_CORRUPT;
    pyfence_swap(&queue->shared->tail, pyfence_cursor_at(cursor, PYFENCE_FIRST_RECORD), next);
    if (pyfence_swap(&queue->shared->head, cursor, next)) {
        pyfence_heap_collect(&queue->channel.heap, chunk->number, chunk->block);
        pyfence_heap_sweep_if_due(&queue->channel.heap); /* a receiver with a backlog never waits */
    }
    return AGAIN;
}

PYFENCE_HOT bool advance(pyfence_queue *queue, uint64_t header)
{
    return pyfence_swap(&queue->shared->head, queue->head.cursor,
                        queue->head.cursor + pyfence_record_span(header) / 8);
}

PYFENCE_COLD int take_block(pyfence_queue *queue, const pyfence_queue_record *record,
                            uint64_t header, pyfence_incoming *message)
{
    int status = pyfence_channel_hold(&queue->channel, pyfence_word((const uint64_t *)(record + 1)),
                                      message);

    if (status != PYFENCE_OK || advance(queue, header))
        return status;
    pyfence_heap_release(&queue->channel.heap, message->block);
    message->block = NULL;
    return AGAIN;
}

PYFENCE_HOT int take_head(pyfence_queue *queue, pyfence_incoming *message)
{
    int status = pyfence_walker_follow(queue, &queue->head, hazard_of(queue), &queue->shared->head);
    pyfence_queue_record *record;
    uint64_t header;

    if (status != PYFENCE_OK)
        return status;
    record = pyfence_record_at(&queue->head, queue->head.cursor);
    if ((header = pyfence_load(&record->header)) == 0)
        return PYFENCE_TIMEOUT;
    if (!(header & PYFENCE_CLAIMED))
        return leave_chunk(queue, header);
    if (!pyfence_record_fits(queue->head.cursor, pyfence_record_span(header)) ||
        header >> 8 > PYFENCE_CHANNEL_LARGEST)
        return PYFENCE_CORRUPT;
    if (is_unfinished(header))
        return meet_claim(queue, &record->header, header);
    if (header & PYFENCE_REVOKED) {
        if (advance(queue, header))
            pyfence_wake_senders(queue->channel.in, false);
        return AGAIN;
    }
    if (!message)
        return PYFENCE_OK;
    message->size = header >> 8;
    if (message->size > message->room && !(header & PYFENCE_IN_BLOCK && message->any_block))
        return PYFENCE_TOO_SMALL;
    if (header & PYFENCE_IN_BLOCK)
        return take_block(queue, record, header, message);
    pyfence_prefetch_messages(&queue->channel, record);
    if (!advance(queue, header))
        return AGAIN;
    pyfence_copy(message->buffer, record + 1, message->size);
    return PYFENCE_OK;
}

int pyfence_queue_take(pyfence_channel *channel, pyfence_incoming *message)
{
    pyfence_queue *queue = (pyfence_queue *)channel;
    int status = pyfence_walker_enter(hazard_of(queue), &queue->shared->head);

    if (status != PYFENCE_OK)
        return status;
    while ((status = take_head(queue, message)) == AGAIN)
        ;
    pyfence_walker_leave(hazard_of(queue));
    if (status == PYFENCE_OK && message)
        pyfence_wake_senders(channel->in, false);
    return status;
}
