#include "opening.h"

#include <errno.h>
#include <stdlib.h>

#include "../shm/attach.h"
#include "../shm/create.h"
#include "../shm/error.h"
#include "../shm/roles.h"
#include "notifier.h"

typedef struct {
    const pyfence_channel_kind *kind;
    const pyfence_channel_settings *settings;
    pyfence_channel *channel;
    int (*begin)(pyfence_channel *);
} order;

static int new_handle(pyfence_channel **made, const pyfence_channel_kind *kind,
                      pyfence_segment *segment, const pyfence_channel_settings *settings)
{
    pyfence_channel *channel = calloc(1, (size_t)kind->handle_size);

    if (!channel)
        return pyfence_fail_to_allocate();
    channel->kind = kind;
    channel->segment = segment;
    channel->shared = pyfence_segment_data(segment);
    channel->settings = *settings;
    channel->heap.region = segment->region;
    channel->uses = PYFENCE_SENDS | PYFENCE_RECEIVES;
    channel->level = &channel->own_level;
    channel->doorbell[0] = channel->doorbell[1] = -1;
    channel->references = 1;
    kind->bind(channel, 0);
    pyfence_mutex_lock(&pyfence_process.mutex);
    if (!segment->region->ownership)
        segment->region->ownership = &channel->shared->ownership;
    pyfence_mutex_unlock(&pyfence_process.mutex);
    *made = channel;
    return PYFENCE_OK;
}

int pyfence_channel_open(pyfence_channel **channel, const pyfence_channel_kind *kind,
                         pyfence_segment *segment)
{
    const struct pyfence_channel_shared *shared = pyfence_segment_data(segment);
    uint64_t size = pyfence_segment_size(segment);
    int status = pyfence_layout_find(shared, size, sizeof shared->tag, PYFENCE_CHANNEL_TAG);
    pyfence_channel_settings settings;

    if (status == PYFENCE_WRONG_VERSION)
        return status;
    if (status != PYFENCE_OK || size < PYFENCE_CHANNEL_HEADER_SIZE)
        return PYFENCE_CORRUPT;
    if (shared->features)
        return PYFENCE_WRONG_VERSION;
    settings = shared->settings;
    PYFENCE_COMPILER_BARRIER(); /* what is checked is what is used */
    if (settings.kind != kind->number ||
        kind->measure(&settings) > size - PYFENCE_CHANNEL_HEADER_SIZE)
        return PYFENCE_CORRUPT;
    return new_handle(channel, kind, segment, &settings);
}

static int fill(void *context, pyfence_segment *segment)
{
    order *it = context;
    int status = new_handle(&it->channel, it->kind, segment, it->settings);

    if (status != PYFENCE_OK)
        return status;
    it->channel->shared->settings = *it->settings;
    pyfence_heap_format(segment->region);
    pyfence_layout_publish(&it->channel->shared->tag, PYFENCE_CHANNEL_TAG);
    return it->kind->format(it->channel);
}

static bool abandoned(void *context, pyfence_segment *namesake)
{
    const order *it = context;
    pyfence_channel *old;
    bool is;

    if (pyfence_channel_open(&old, it->kind, namesake) != PYFENCE_OK)
        return false;
    is = it->kind->abandoned(old);
    free(old);
    return is;
}

int pyfence_channel_make(pyfence_channel **channel, const pyfence_channel_kind *kind,
                         pyfence_name name, const pyfence_channel_settings *settings)
{
    pyfence_blueprint blueprint = {0, 0, PYFENCE_PAGE, fill, abandoned, NULL};
    uint64_t body = kind->measure(settings);
    order it = {NULL, NULL, NULL, NULL};
    pyfence_segment *segment;
    int status;

    if (!channel || body == UINT64_MAX)
        return PYFENCE_INVALID;
    it.kind = kind, it.settings = settings;
    blueprint.kind = kind->number;
    blueprint.size = PYFENCE_CHANNEL_HEADER_SIZE + body;
    blueprint.context = &it;
    if ((status = pyfence_create(&segment, name, &blueprint)) == PYFENCE_OK)
        *channel = it.channel;
    else
        free(it.channel);
    return status;
}

int pyfence_channel_open_and(pyfence_channel **channel, const pyfence_channel_kind *kind,
                             pyfence_segment *segment, int (*begin)(pyfence_channel *))
{
    pyfence_channel *opened;
    int status = pyfence_channel_open(&opened, kind, segment);

    if (status != PYFENCE_OK) {
        if (status != PYFENCE_WRONG_VERSION)
            pyfence_segment_close(segment);
    } else if (begin && (status = begin(opened)) != PYFENCE_OK) {
        pyfence_channel_close(opened);
    } else {
        *channel = opened;
    }
    return status;
}

static int join(void *context, pyfence_segment *segment)
{
    order *it = context;
    int status = pyfence_channel_open_and(&it->channel, it->kind, segment, it->begin);

    if (status == PYFENCE_WRONG_VERSION)
        pyfence_segment_close(segment);
    return status;
}

int pyfence_channel_attach(pyfence_channel **channel, const pyfence_channel_kind *kind,
                           const char *name, int64_t timeout_ns)
{
    return pyfence_channel_attach_and(channel, kind, name, timeout_ns, kind->join);
}

int pyfence_channel_attach_and(pyfence_channel **channel, const pyfence_channel_kind *kind,
                               const char *name, int64_t timeout_ns,
                               int (*begin)(pyfence_channel *))
{
    order it = {NULL, NULL, NULL, NULL};
    int status;

    it.kind = kind, it.begin = begin;
    if (!channel)
        return PYFENCE_INVALID;
    if ((status = pyfence_attach(name, kind->number, timeout_ns, join, &it)) == PYFENCE_OK)
        *channel = it.channel;
    return status;
}

static int take_role(pyfence_channel *channel, uint64_t number, uint64_t uses,
                     int (*take)(pyfence_segment *))
{
    pyfence_role *role = &channel->segment->role;
    int status = PYFENCE_OK;

    if (!channel->kind->bind(channel, number))
        return PYFENCE_INVALID;
    channel->role = number;
    channel->uses &= uses;
    pyfence_mutex_lock(&pyfence_process.mutex);
    role->word = channel->role_word, role->number = number, role->exclusive = channel->exclusive;
    if (role->word)
        status = take(channel->segment);
    pyfence_mutex_unlock(&pyfence_process.mutex);
    return status;
}

int pyfence_channel_claim(pyfence_channel *channel, uint64_t role, uint64_t uses)
{
    return take_role(channel, role, uses, pyfence_role_claim);
}

int pyfence_channel_adopt(pyfence_channel *channel, uint64_t role, uint64_t uses)
{
    return take_role(channel, role, uses, pyfence_role_adopt);
}

static void end(pyfence_channel *channel, bool for_good)
{
    int cause = errno;
    bool had_role;

    if (!channel)
        return;
    pyfence_channel_interrupt(channel);
    pyfence_notifiers_end(channel);
    pyfence_mutex_lock(&pyfence_process.mutex);
    if ((had_role = channel->segment->role.word != NULL))
        pyfence_role_leave(channel->segment, for_good);
    pyfence_mutex_unlock(&pyfence_process.mutex);
    channel->kind->close(channel);
    if (had_role)
        pyfence_channel_announce_departure(channel);
    pyfence_segment_release_name(channel->segment);
    pyfence_channel_unreference(channel);
    errno = cause;
}

void pyfence_channel_close(pyfence_channel *channel)
{
    end(channel, true);
}

void pyfence_channel_drop(pyfence_channel *channel)
{
    end(channel, false);
}
