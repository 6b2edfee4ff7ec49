/* Making and opening a queue. It has no roles: any handle may send and receive. */
#include "queue.h"

#include "../shm/attach.h"
#include "kinds.h"
#include "notifier.h"
#include "opening.h"

enum {
    SPARE_BYTES = 64 << 20,
    LONG_BACKLOG = 512, /* behind so many messages, a sender's slack delays nothing */
    SEND_SLACK_NS = 8000,
    RECEIVE_SLACK_NS = 4096
};

static uint64_t measure(const pyfence_channel_settings *settings)
{
    return settings->maxsize > PYFENCE_CHANNEL_LARGEST ||
                   settings->capacity > PYFENCE_CHANNEL_LARGEST
               ? UINT64_MAX
               : 0;
}

static bool passed(const pyfence_heap *heap, uint64_t until)
{
    return !pyfence_cursor_before(pyfence_load(&((const pyfence_queue *)heap)->shared->head),
                                  until);
}

static bool bind_queue(pyfence_channel *channel, uint64_t role)
{
    uint64_t maxsize = channel->settings.maxsize, capacity = channel->settings.capacity;
    bool roomy = (!maxsize || maxsize >= LONG_BACKLOG) &&
                 (!capacity || capacity >= 2 * LONG_BACKLOG * PYFENCE_QUEUE_OVERHEAD);

    ((pyfence_queue *)channel)->shared = (pyfence_queue_shared *)channel->shared->kind;
    channel->in = channel->out = &channel->shared->directions[0];
    channel->inline_limit = PYFENCE_QUEUE_INLINE;
    channel->send_slack_ns = roomy ? SEND_SLACK_NS : 0;
    channel->receive_slack_ns = RECEIVE_SLACK_NS;
    channel->heap.passed = passed;
    channel->heap.spare = capacity ? 2 * (capacity + PYFENCE_CHUNK) : SPARE_BYTES;
    return role == 0;
}

static int format(pyfence_channel *channel)
{
    pyfence_queue *queue = (pyfence_queue *)channel;
    const pyfence_totals none = {0, 0};
    int status = pyfence_channel_prepare(channel);
    pyfence_mapping *chunk;

    if (status != PYFENCE_OK || (status = pyfence_chunk_make(queue, 0, none, &chunk)) != PYFENCE_OK)
        return status;
    queue->shared->head = queue->shared->tail = pyfence_cursor_after(0, chunk->number);
    pyfence_heap_release(&channel->heap, chunk);
    return PYFENCE_OK;
}

static bool never_abandoned(pyfence_channel *channel)
{
    (void)channel;
    return false;
}

static void close_queue(pyfence_channel *channel)
{
    pyfence_queue *queue = (pyfence_queue *)channel;

    pyfence_walker_end(queue, &queue->tail);
    pyfence_walker_end(queue, &queue->head_for_sender);
    pyfence_walker_end(queue, &queue->head);
}

/* Gives back the room of a dead sender's grant, and of a claim that has stalled at the head. */
static int check_peers(pyfence_channel *channel)
{
    int status;

    if (!channel->settings.maxsize && !channel->settings.capacity)
        return PYFENCE_OK;
    if (pyfence_region_reap_grants(channel->heap.region))
        pyfence_wake_senders(channel->out, false);
    status = pyfence_queue_take(channel, NULL);
    return status == PYFENCE_TIMEOUT ? PYFENCE_OK : status;
}

const pyfence_channel_kind pyfence_queue_kind = {
    .number = PYFENCE_KIND_QUEUE,
    .handle_size = sizeof(pyfence_queue),
    .wakes_one = true,
    .measure = measure,
    .bind = bind_queue,
    .format = format,
    .abandoned = never_abandoned,
    .close = close_queue,
    .admit = pyfence_queue_admit,
    .append = pyfence_queue_append,
    .take = pyfence_queue_take,
    .check_peers = check_peers,
    .watch = pyfence_notifier_watch_messages,
    .backlog = pyfence_queue_backlog,
};

int pyfence_queue_make(pyfence_channel **channel, pyfence_name name,
                       pyfence_channel_settings settings)
{
    settings.readers = settings.ring = 0;
    return pyfence_channel_make(channel, &pyfence_queue_kind, name, &settings);
}

int pyfence_queue_create(pyfence_channel **queue, const char *name, uint64_t maxsize,
                         uint64_t capacity)
{
    pyfence_channel_settings settings = {PYFENCE_KIND_QUEUE, 0, 0, 0, 0};

    settings.maxsize = maxsize, settings.capacity = capacity;
    return pyfence_queue_make(queue, pyfence_name_of(name), settings);
}

int pyfence_queue_attach(pyfence_channel **queue, const char *name, int64_t timeout_ns)
{
    return pyfence_channel_attach(queue, &pyfence_queue_kind, name, timeout_ns);
}
