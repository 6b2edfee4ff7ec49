/* A queue's senders, and its bounds. */
#include "queue.h"

/* A grant is a count of messages, above their bytes. */
enum { GRANT_COUNT_SHIFT = 50, MOST_RACES = 1000, AGAIN = -1 };

static uint64_t grant_for(uint64_t size)
{
    return ((uint64_t)1 << GRANT_COUNT_SHIFT) + size + PYFENCE_QUEUE_OVERHEAD;
}

PYFENCE_HOT uint64_t *hazard_of(const pyfence_queue *queue)
{
    return queue->channel.heap.region->slot->sending;
}

PYFENCE_HOT uint64_t *hint_of(const pyfence_queue *queue)
{
    return (uint64_t *)(void *)queue->tail.chunk->data;
}

PYFENCE_HOT pyfence_totals totals_of(const pyfence_queue_record *record)
{
    pyfence_totals totals;

    totals.count = pyfence_word(&record->before.count);
    totals.bytes = pyfence_word(&record->before.bytes);
    return totals;
}

/* Moves `tail` to the first record that nobody has claimed, and finds the totals before it. */
PYFENCE_HOT int find_end(pyfence_queue *queue, pyfence_totals *before)
{
    pyfence_walker *tail = &queue->tail;

    for (;;) {
        int status = pyfence_walker_follow(queue, tail, hazard_of(queue), &queue->shared->tail);
        uint64_t start = tail->cursor, cursor, header;

        if (status != PYFENCE_OK)
            return status;
        /* Shows the record there. Pairs with the release in claim(). */
        cursor = pyfence_cursor_at(start, pyfence_atomic_u64_load(hint_of(queue), PYFENCE_ACQUIRE));
        if (!pyfence_record_fits(cursor, 0))
            return PYFENCE_CORRUPT;
        *before = totals_of(pyfence_record_at(tail, cursor));
        while ((header = pyfence_load(&pyfence_record_at(tail, cursor)->header)) &
               PYFENCE_CLAIMED) {
            if (!pyfence_record_fits(cursor, pyfence_record_span(header)))
                return PYFENCE_CORRUPT;
            before->count += 1;
            before->bytes += (header >> 8) + PYFENCE_QUEUE_OVERHEAD;
            cursor += pyfence_record_span(header) / 8;
        }
        tail->cursor = cursor;
        if (header == 0)
            return PYFENCE_OK;
        if ((header & 0xFF) != PYFENCE_LINK || header >> 8 == pyfence_cursor_block(start))
            return PYFENCE_CORRUPT;
        pyfence_swap(&queue->shared->tail, start, pyfence_cursor_after(start, header >> 8));
    }
}

/* Finds out how much has been received. That takes the receivers' cache lines. */
PYFENCE_COLD int count_taken(pyfence_queue *queue, pyfence_totals before)
{
    pyfence_walker *head = &queue->head_for_sender;
    int status = pyfence_walker_follow(queue, head, hazard_of(queue) + 1, &queue->shared->head);

    if (status == PYFENCE_OK)
        queue->taken = pyfence_cursor_before(head->cursor, queue->tail.cursor)
                           ? totals_of(pyfence_record_at(head, head->cursor))
                           : before;
    pyfence_walker_leave(hazard_of(queue) + 1);
    return status;
}

/* An empty queue takes a message of any size. */
PYFENCE_HOT bool is_full(const pyfence_queue *queue, pyfence_totals before, uint64_t grants,
                         uint64_t size)
{
    const pyfence_channel_settings *bounds = &queue->channel.settings;
    uint64_t count = before.count - queue->taken.count + (grants >> GRANT_COUNT_SHIFT);
    uint64_t bytes =
        before.bytes - queue->taken.bytes + grants % ((uint64_t)1 << GRANT_COUNT_SHIFT);

    return (bounds->maxsize && count >= bounds->maxsize) ||
           (bounds->capacity && count && bytes + size + PYFENCE_QUEUE_OVERHEAD > bounds->capacity);
}

PYFENCE_HOT bool is_bounded(const pyfence_queue *queue)
{
    return queue->channel.settings.maxsize | queue->channel.settings.capacity;
}

PYFENCE_HOT int check_room(pyfence_queue *queue, pyfence_totals before, uint64_t grants,
                           uint64_t size)
{
    int status;

    if (!is_full(queue, before, grants, size))
        return PYFENCE_OK;
    if ((status = count_taken(queue, before)) != PYFENCE_OK)
        return status;
    return is_full(queue, before, grants, size) ? PYFENCE_TIMEOUT : PYFENCE_OK;
}

/* Is there room beside all grants but the caller's own? */
static int look_for_room(pyfence_queue *queue, uint64_t size, uint64_t own)
{
    int status = pyfence_walker_enter(hazard_of(queue), &queue->shared->tail);
    pyfence_totals before;

    if (status != PYFENCE_OK)
        return status;
    /* In this order, a message that turns from a grant into a record is not counted twice. */
    if ((status = find_end(queue, &before)) == PYFENCE_OK)
        status = check_room(queue, before,
                            pyfence_members_granted(queue->channel.heap.region) - own, size);
    pyfence_walker_leave(hazard_of(queue));
    return status;
}

/* Grants bound the memory that senders take, and the log alone bounds the messages. A sender
 * announces its grant and then looks at the others', so of two that race for the last room at least
 * one backs off. */
int pyfence_queue_admit(pyfence_channel *channel, uint64_t size, uint64_t *grant)
{
    pyfence_queue *queue = (pyfence_queue *)channel;
    int status, races = 0;

    if (!is_bounded(queue))
        return PYFENCE_OK;
    while ((status = look_for_room(queue, size, 0)) == PYFENCE_OK && grant) {
        pyfence_member_grant(channel->heap.region, *grant = grant_for(size));
        if ((status = look_for_room(queue, size, *grant)) == PYFENCE_OK)
            break;
        pyfence_channel_retract(channel, *grant);
        *grant = 0;
        if (status != PYFENCE_TIMEOUT || ++races == MOST_RACES) /* or the grants are corrupt */
            break;
    }
    return status;
}

/* All who race for a record write the same totals there. */
PYFENCE_HOT bool claim(pyfence_queue *queue, pyfence_totals before, uint64_t header)
{
    pyfence_queue_record *record = pyfence_record_at(&queue->tail, queue->tail.cursor);

    pyfence_word_set(&record->before.count, before.count);
    pyfence_word_set(&record->before.bytes, before.bytes);
    if (!pyfence_swap(&record->header, 0, header))
        return false;
    /* Pairs with the acquire in find_end(). */
    pyfence_atomic_u64_store(hint_of(queue), pyfence_cursor_offset(queue->tail.cursor),
                             PYFENCE_RELEASE);
    return true;
}

PYFENCE_COLD int add_chunk(pyfence_queue *queue, pyfence_totals before)
{
    pyfence_mapping *chunk;
    int status = pyfence_chunk_make(queue, queue->tail.cursor, before, &chunk);

    if (status != PYFENCE_OK)
        return status;
    if (!claim(queue, before, chunk->number << 8 | PYFENCE_LINK))
        pyfence_block_dequeue(chunk);
    pyfence_heap_release(&queue->channel.heap, chunk);
    return AGAIN;
}

PYFENCE_HOT int try_to_append(pyfence_queue *queue, const pyfence_outgoing *message)
{
    uint64_t header =
        message->size << 8 | (message->block ? PYFENCE_IN_BLOCK : 0) | PYFENCE_CLAIMED;
    pyfence_queue_record *record;
    pyfence_totals before;
    int status = find_end(queue, &before);

    if (status == PYFENCE_OK && is_bounded(queue))
        status =
            check_room(queue, before,
                       message->admitted ? 0 : pyfence_members_granted(queue->channel.heap.region),
                       message->size);
    if (status != PYFENCE_OK)
        return status;
    if (!pyfence_record_fits(queue->tail.cursor, pyfence_record_span(header)))
        return add_chunk(queue, before);
    if (!claim(queue, before, header))
        return AGAIN;
    record = pyfence_record_at(&queue->tail, queue->tail.cursor);
    if (message->block) {
        pyfence_word_set((uint64_t *)(record + 1), message->block->number);
        pyfence_block_enqueue(message->block, queue->tail.cursor + pyfence_record_span(header) / 8);
    } else {
        pyfence_gather((unsigned char *)(record + 1), message);
    }
    /* Publishes the message. Pairs with the load in take_head(). */
    if (pyfence_swap(&record->header, header, header | PYFENCE_READY))
        return PYFENCE_OK;
    if (message->block)
        pyfence_block_dequeue(message->block);
    return AGAIN;
}

int pyfence_queue_append(pyfence_channel *channel, const pyfence_outgoing *message)
{
    pyfence_queue *queue = (pyfence_queue *)channel;
    int status = pyfence_walker_enter(hazard_of(queue), &queue->shared->tail);

    if (status != PYFENCE_OK)
        return status;
    while ((status = try_to_append(queue, message)) == AGAIN)
        ;
    pyfence_walker_leave(hazard_of(queue));
    if (status == PYFENCE_OK)
        pyfence_wake_receivers(channel->out, false);
    return status;
}

int pyfence_queue_backlog(pyfence_channel *channel, uint64_t *count, uint64_t *nbytes, bool *full)
{
    pyfence_queue *queue = (pyfence_queue *)channel;
    int status = pyfence_walker_enter(hazard_of(queue), &queue->shared->tail);
    pyfence_totals before;

    if (status != PYFENCE_OK)
        return status;
    if ((status = find_end(queue, &before)) == PYFENCE_OK &&
        (status = count_taken(queue, before)) == PYFENCE_OK) {
        *count = before.count - queue->taken.count;
        *nbytes = before.bytes - queue->taken.bytes - *count * PYFENCE_QUEUE_OVERHEAD;
        *full = is_full(queue, before, pyfence_members_granted(channel->heap.region), 0);
        status = (*count | *nbytes) >> 62 ? PYFENCE_CORRUPT : PYFENCE_OK;
    }
    pyfence_walker_leave(hazard_of(queue));
    return status;
}
