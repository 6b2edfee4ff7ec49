#include "handle.h"

#include <stdlib.h>

#include "../shm/roles.h"

enum { CHECK_NS = 10000000 };

static int prepare(pyfence_channel *channel, uint64_t use)
{
    pyfence_segment *segment = channel->segment;
    int status;

    if (!channel->uses || (use != PYFENCE_PREPARED && !(channel->uses & use)))
        return PYFENCE_STATE;
    if (!pyfence_layout_intact(&channel->shared->tag, PYFENCE_CHANNEL_TAG))
        return PYFENCE_CORRUPT;
    if (channel->forks != pyfence_process.forks) {
        channel->forks = pyfence_process.forks;
        pyfence_word_set(&channel->own_level, 0);
        pyfence_time_set(&channel->check_at, 0);
    }
    if ((status = pyfence_region_register(segment->region)) != PYFENCE_OK)
        return status;
    return pyfence_role_use(segment) == PYFENCE_OK ? PYFENCE_OK : PYFENCE_DROPPED;
}

int pyfence_channel_prepare_for(pyfence_channel *channel, uint64_t use)
{
    uint64_t *ready = &channel->segment->ready;
    int status;

    pyfence_mutex_lock(&pyfence_process.mutex);
    if ((status = prepare(channel, use)) == PYFENCE_OK)
        pyfence_atomic_u64_store(ready, pyfence_word(ready) | use | PYFENCE_PREPARED,
                                 PYFENCE_RELEASE);
    pyfence_mutex_unlock(&pyfence_process.mutex);
    return status;
}

int pyfence_channel_prepare(pyfence_channel *channel)
{
    return pyfence_channel_ready(channel, PYFENCE_PREPARED);
}

void pyfence_channel_forbid(pyfence_channel *channel, uint64_t uses)
{
    pyfence_mutex_lock(&pyfence_process.mutex);
    channel->uses &= ~uses;
    pyfence_store(&channel->segment->ready, 0);
    pyfence_mutex_unlock(&pyfence_process.mutex);
}

void pyfence_channel_interrupt(pyfence_channel *channel)
{
    if (!channel)
        return;
    pyfence_channel_forbid(channel, PYFENCE_SENDS | PYFENCE_RECEIVES);
    if (pyfence_load(&channel->sleepers)) {
        pyfence_crowd_wake_everybody(&channel->in->readable);
        pyfence_crowd_wake_everybody(&channel->out->writable);
        pyfence_crowd_wake_everybody(&channel->out->first);
    }
}

void pyfence_channel_plan_fork(pyfence_channel *channel, int plan)
{
    pyfence_mutex_lock(&pyfence_process.mutex);
    channel->segment->role.plan = plan;
    pyfence_mutex_unlock(&pyfence_process.mutex);
}

void pyfence_channel_announce_departure(pyfence_channel *channel)
{
    pyfence_atomic_u64_fetch_add(&channel->shared->departures, 1, PYFENCE_RELAXED);
    pyfence_crowd_wake_everybody(&channel->out->readable);
    pyfence_crowd_wake_everybody(&channel->in->writable);
    pyfence_crowd_wake_everybody(&channel->in->first);
}

/* The watcher tells its followers. No free block will be used again, and a successor may need the
 * memory while a view keeps this file. */
static void announce_end(pyfence_channel *channel)
{
    if (pyfence_atomic_u64_exchange(&channel->end_announced, 1, PYFENCE_RELAXED))
        return;
    pyfence_atomic_u64_fetch_add(&channel->shared->departures, 1, PYFENCE_RELAXED);
    pyfence_crowd_wake_everybody(&channel->in->readable);
    pyfence_crowd_wake_everybody(&channel->out->writable);
    pyfence_crowd_wake_everybody(&channel->out->first);
    pyfence_heap_shrink(&channel->heap);
}

int pyfence_channel_check(pyfence_channel *channel)
{
    uint64_t departures = pyfence_word(&channel->shared->departures);
    int64_t now = pyfence_os_roughly_now();
    int status;

    pyfence_heap_sweep_if_due(&channel->heap);
    /* A role that another process has used and given back is ours again. */
    if (channel->role_word && pyfence_word(channel->role_word) - 1 < PYFENCE_ROLE_LEFT &&
        (status = pyfence_channel_prepare_for(channel, PYFENCE_PREPARED)) != PYFENCE_OK)
        return status;
    status = channel->kind->check_peers(channel);
    pyfence_word_set(&channel->departures, departures);
    pyfence_time_set(&channel->check_at, status == PYFENCE_OK ? now + CHECK_NS : 0);
    if (status == PYFENCE_SHUTDOWN || status == PYFENCE_PEER_DIED)
        announce_end(channel);
    return status;
}

void pyfence_channel_retract(pyfence_channel *channel, uint64_t grant)
{
    if (grant) {
        pyfence_member_grant(channel->heap.region, 0 - grant);
        pyfence_wake_senders(channel->out, !channel->kind->wakes_one);
    }
}

int pyfence_channel_hold(pyfence_channel *channel, uint64_t number, pyfence_incoming *message)
{
    int status = pyfence_mapping_get(channel->heap.region, number, PYFENCE_MAP | PYFENCE_HOLD,
                                     &message->block);

    if (status != PYFENCE_OK || message->size <= message->block->size)
        return status;
    pyfence_heap_release(&channel->heap, message->block);
    message->block = NULL;
    return PYFENCE_CORRUPT;
}

void pyfence_channel_unreference(pyfence_channel *channel)
{
    /* Keeps each thread's use before the freeing. It pairs with itself. */
    if (pyfence_atomic_u64_fetch_sub(&channel->references, 1, PYFENCE_ACQ_REL) == 1) {
        /* Its views may have outlived the other side. A forked child may be no member. */
        if (channel->end_announced && pyfence_word(&channel->heap.region->member))
            pyfence_heap_shrink(&channel->heap);
        pyfence_segment_close(channel->segment);
        free(channel);
    }
}

const char *pyfence_channel_name(const pyfence_channel *channel)
{
    return channel ? pyfence_segment_name(channel->segment) : NULL;
}

void pyfence_channel_describe(const pyfence_channel *channel, pyfence_channel_info *info)
{
    info->settings = channel->settings;
    info->segment = channel->segment;
    info->role = channel->role;
    info->doorbell[0] = channel->doorbell[0];
    info->doorbell[1] = channel->doorbell[1];
    pyfence_mutex_lock(&pyfence_process.mutex);
    info->uses = channel->uses;
    pyfence_mutex_unlock(&pyfence_process.mutex);
}

int pyfence_channel_backlog(pyfence_channel *channel, uint64_t *count, uint64_t *nbytes, bool *full)
{
    int status = pyfence_channel_prepare(channel);

    *count = *nbytes = 0;
    *full = false;
    return status == PYFENCE_OK ? channel->kind->backlog(channel, count, nbytes, full) : status;
}
