/* Sending. A long message is admitted first, then gets a block, and is appended last. */
#include <errno.h>
#include <stdlib.h>

#include "../handoff/strided.h"
#include "../handoff/view.h"
#include "../shm/error.h"
#include "views.h"
#include "waiting.h"

/* A receiver that keeps a view for longer than this may keep it for ever. */
#define LONGEST_VIEW_NS (5 * PYFENCE_SECOND)

/* Memory that earlier messages are about to give back is worth waiting for. */
static bool memory_may_come(pyfence_channel *channel, int64_t since)
{
    uint64_t count = 0, nbytes = 0;
    bool full;

    if (!channel->kind->waits_for_memory || !pyfence_heap_in_use(&channel->heap))
        return false;
    channel->kind->backlog(channel, &count, &nbytes, &full);
    return count || !since || pyfence_os_now() - since < LONGEST_VIEW_NS;
}

static int allocate(pyfence_channel *channel, uint64_t size, int64_t since, pyfence_mapping **block)
{
    int status = pyfence_heap_allocate(&channel->heap, size, block);

    if (status != PYFENCE_SYSTEM || errno != ENOSPC)
        return status;
    if (memory_may_come(channel, since))
        return PYFENCE_BUSY;
    /* It may have come since the first try. */
    return pyfence_heap_allocate(&channel->heap, size, block);
}

/* Room for a message, and a block if it needs one. */
static int admit(pyfence_channel *channel, uint64_t size, int64_t since, uint64_t *grant,
                 pyfence_mapping **block)
{
    int status, cause;

    *grant = 0;
    *block = NULL;
    if (size > PYFENCE_CHANNEL_LARGEST)
        return PYFENCE_TOO_LARGE;
    if ((status = pyfence_channel_may_send(channel, since)) != PYFENCE_OK ||
        (status = channel->kind->admit(channel, size, grant)) != PYFENCE_OK ||
        size <= channel->inline_limit ||
        (status = allocate(channel, size, since, block)) == PYFENCE_OK)
        return status;
    cause = errno;
    pyfence_channel_retract(channel, *grant);
    errno = cause;
    return status;
}

PYFENCE_HOT int append(pyfence_channel *channel, const pyfence_outgoing *message)
{
    int status = channel->kind->append(channel, message), descriptor;

    if (PYFENCE_RARELY(pyfence_word(&channel->own_level)) && channel->in == channel->out &&
        status == PYFENCE_OK)
        channel->kind->watch(channel, &descriptor);
    return status;
}

/* The grant ends first, or the message would count twice for a moment, and refuse another that
 * fits.
 */
static int append_admitted(pyfence_channel *channel, pyfence_outgoing *message, uint64_t grant)
{
    int status;

    if (grant)
        pyfence_member_grant(channel->heap.region, 0 - grant);
    message->admitted = true;
    if ((status = append(channel, message)) != PYFENCE_OK && grant)
        pyfence_wake_senders(channel->out, !channel->kind->wakes_one);
    return status;
}

static void pack(unsigned char *into, const pyfence_view *pieces, uint64_t count)
{
    for (uint64_t i = 0; i < count; i++)
        into += pyfence_strided_pack(into, &pieces[i]);
}

/* The pieces are `strided`, unless that is NULL. */
PYFENCE_COLD int send_in_block(pyfence_channel *channel, pyfence_outgoing message,
                               const pyfence_view *strided, int64_t since)
{
    uint64_t grant;
    int status = admit(channel, message.size, since, &grant, &message.block), cause;

    if (status != PYFENCE_OK)
        return status;
    if (strided)
        pack(message.block->data, strided, message.count);
    else
        pyfence_gather(message.block->data, &message);
    status = append_admitted(channel, &message, grant);
    cause = errno;
    pyfence_heap_release(&channel->heap, message.block);
    errno = cause;
    return status;
}

PYFENCE_HOT int attempt(pyfence_channel *channel, const pyfence_outgoing *message, int64_t since)
{
    int status;

    if (message->size > channel->inline_limit)
        return send_in_block(channel, *message, NULL, since);
    status = pyfence_channel_may_send(channel, since);
    return status == PYFENCE_OK ? append(channel, message) : status;
}

int pyfence_channel_try_send(pyfence_channel *channel, const void *data, uint64_t size)
{
    pyfence_outgoing message = {NULL, 1, 0, NULL, false};
    pyfence_span whole;
    int status;

    whole.data = data, whole.size = message.size = size;
    message.pieces = &whole;
    status = attempt(channel, &message, 0);
    return status == PYFENCE_BUSY ? PYFENCE_TIMEOUT : status;
}

int pyfence_channel_send_step(pyfence_channel *channel, const pyfence_span *pieces, uint64_t count,
                              pyfence_channel_wait *wait)
{
    pyfence_outgoing message = {NULL, 0, 0, NULL, false};
    int status;

    message.pieces = pieces, message.count = count;
    for (uint64_t i = 0; i < count; i++)
        if (pieces[i].size > PYFENCE_CHANNEL_LARGEST ||
            (message.size += pieces[i].size) > PYFENCE_CHANNEL_LARGEST)
            return PYFENCE_TOO_LARGE;
    if ((status = attempt(channel, &message, wait->since)) == PYFENCE_TIMEOUT &&
        (status = pyfence_channel_await(channel, PYFENCE_SENDS, message.size, wait)) == PYFENCE_OK)
        status = attempt(channel, &message, wait->since);
    return pyfence_channel_conclude(channel, PYFENCE_SENDS, status, wait);
}

int pyfence_channel_room_step(pyfence_channel *channel, uint64_t size, pyfence_channel_wait *wait)
{
    int status = size > PYFENCE_CHANNEL_LARGEST
                     ? PYFENCE_TOO_LARGE
                     : pyfence_channel_has_room(channel, size, wait->since);

    if (status == PYFENCE_TIMEOUT)
        status = pyfence_channel_await(channel, PYFENCE_SENDS, size, wait);
    return status == PYFENCE_OK ? status
                                : pyfence_channel_conclude(channel, PYFENCE_SENDS, status, wait);
}

int pyfence_channel_pack_step(pyfence_channel *channel, const pyfence_view *pieces, uint64_t count,
                              pyfence_channel_wait *wait)
{
    pyfence_outgoing message = {NULL, 0, 0, NULL, false};
    pyfence_footprint piece;
    int status;

    for (; message.count < count; message.count++)
        if (pyfence_view_measure(&pieces[message.count], &piece) ||
            (message.size += piece.nbytes) > PYFENCE_CHANNEL_LARGEST)
            return PYFENCE_TOO_LARGE;
    if (message.size <= channel->inline_limit)
        return PYFENCE_INVALID;
    if ((status = send_in_block(channel, message, pieces, wait->since)) == PYFENCE_TIMEOUT &&
        (status = pyfence_channel_await(channel, PYFENCE_SENDS, message.size, wait)) == PYFENCE_OK)
        status = send_in_block(channel, message, pieces, wait->since);
    return pyfence_channel_conclude(channel, PYFENCE_SENDS, status, wait);
}

static int reserve(pyfence_channel *channel, pyfence_channel_view *view, uint64_t size,
                   int64_t since)
{
    pyfence_mapping *block;
    void *copy = NULL;
    uint64_t grant;
    int status = admit(channel, size, since, &grant, &block);

    if (status != PYFENCE_OK)
        return status;
    if (!block && !(copy = calloc(1, (size_t)size + 1))) {
        pyfence_channel_retract(channel, grant);
        return pyfence_fail_to_allocate();
    }
    pyfence_view_begin(view, channel, block, copy, size);
    view->granted_ = grant | PYFENCE_VIEW_OPEN;
    return PYFENCE_OK;
}

int pyfence_channel_reserve_step(pyfence_channel *channel, pyfence_channel_view *view,
                                 uint64_t size, pyfence_channel_wait *wait)
{
    int status;

    if ((status = reserve(channel, view, size, wait->since)) == PYFENCE_TIMEOUT &&
        (status = pyfence_channel_await(channel, PYFENCE_SENDS, size, wait)) == PYFENCE_OK)
        status = reserve(channel, view, size, wait->since);
    return pyfence_channel_conclude(channel, PYFENCE_SENDS, status, wait);
}

static int publish(pyfence_channel_view *view, uint64_t size)
{
    pyfence_channel *channel = view->channel_;
    pyfence_outgoing message = {NULL, 1, 0, NULL, false};
    pyfence_span whole;
    int status = pyfence_channel_may_send(channel, 0);

    if (status != PYFENCE_OK && status != PYFENCE_TIMEOUT) /* it has had its turn */
        return status;
    whole.data = view->data, whole.size = message.size = size;
    message.pieces = &whole;
    message.block = size > channel->inline_limit ? view->block_ : NULL;
    pyfence_copy_settle(size);
    status = append_admitted(channel, &message, view->granted_ & ~PYFENCE_VIEW_OPEN);
    view->granted_ = status == PYFENCE_OK ? 0 : PYFENCE_VIEW_OPEN;
    return status;
}

int pyfence_channel_publish_step(pyfence_channel_view *view, uint64_t size,
                                 pyfence_channel_wait *wait)
{
    int status;

    if (!(view->granted_ & PYFENCE_VIEW_OPEN) || view->forks_ != pyfence_process.forks ||
        size > view->size)
        return PYFENCE_INVALID;
    if ((status = publish(view, size)) == PYFENCE_TIMEOUT &&
        (status = pyfence_channel_await(view->channel_, PYFENCE_SENDS, size, wait)) == PYFENCE_OK)
        status = publish(view, size);
    return pyfence_channel_conclude(view->channel_, PYFENCE_SENDS, status, wait);
}
