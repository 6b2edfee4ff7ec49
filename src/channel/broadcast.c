/* A broadcast: one lane, with a cursor for each reader. The writer has role 0, and reader i role i
 * + 1. A reader that has yet to attach stands at the first message. */
#include <errno.h>

#include "../shm/attach.h"
#include "../shm/error.h"
#include "../shm/roles.h"
#include "kinds.h"
#include "lane.h"
#include "notifier.h"
#include "opening.h"

static uint64_t readers_size(const pyfence_channel_settings *settings)
{
    return pyfence_round_up(settings->readers * sizeof(pyfence_reader), PYFENCE_PAGE);
}

static uint64_t measure(const pyfence_channel_settings *settings)
{
    if (!pyfence_ring_is_valid(settings->ring) ||
        settings->readers - 1 >= PYFENCE_CHANNEL_MOST_READERS)
        return UINT64_MAX;
    return readers_size(settings) + settings->ring;
}

static pyfence_lane *lane_of(pyfence_channel *channel)
{
    return &((pyfence_stream *)channel)->lanes[0];
}

static uint64_t *role_word(pyfence_channel *channel, uint64_t role)
{
    return role ? &lane_of(channel)->readers[role - 1].role : &channel->shared->roles[0];
}

static uint64_t status_of(pyfence_channel *channel, uint64_t role)
{
    return pyfence_role_status(channel->heap.region, role_word(channel, role), role, true);
}

static bool bind_role(pyfence_channel *channel, uint64_t role)
{
    pyfence_lane *lane = lane_of(channel);

    if (role > channel->settings.readers)
        return false;
    lane->shared = (pyfence_lane_shared *)channel->shared->kind;
    lane->readers = (pyfence_reader *)(void *)pyfence_channel_body(channel);
    lane->count = channel->settings.readers;
    lane->ring.data = pyfence_channel_body(channel) + readers_size(&channel->settings);
    pyfence_stream_bind((pyfence_stream *)channel, role != 0, role ? role - 1 : 0);
    channel->role_word = role_word(channel, role);
    channel->exclusive = true;
    channel->uses = role ? PYFENCE_RECEIVES : PYFENCE_SENDS;
    return true;
}

static int format(pyfence_channel *channel)
{
    const pyfence_region *region = channel->heap.region;
    int status =
        pyfence_region_commit(region, pyfence_region_offset(region, pyfence_channel_body(channel)),
                              readers_size(&channel->settings), true);

    if (status == PYFENCE_OK)
        status = pyfence_lane_format((pyfence_stream *)channel, lane_of(channel));
    return status == PYFENCE_OK ? pyfence_channel_claim(channel, 0, PYFENCE_SENDS) : status;
}

static bool abandoned(pyfence_channel *channel)
{
    return status_of(channel, 0) == PYFENCE_ROLE_DIED;
}

static int join(pyfence_channel *channel)
{
    bool dead = abandoned(channel);
    int status = PYFENCE_REFUSED;

    if (dead && !pyfence_word(&lane_of(channel)->shared->write))
        return PYFENCE_NOT_FOUND;
    for (uint64_t role = 1; role <= channel->settings.readers && status == PYFENCE_REFUSED; role++)
        if (pyfence_word(role_word(channel, role)) == PYFENCE_ROLE_VACANT)
            status = pyfence_channel_claim(channel, role, PYFENCE_RECEIVES);
    if (status != PYFENCE_REFUSED)
        return status;
    if (dead)
        return PYFENCE_NOT_FOUND;
    return pyfence_fail(ECONNREFUSED,
                        "all %d readers have attached; create the broadcast with more",
                        (int)channel->settings.readers);
}

/* A reader that has ended no longer holds the writer back. */
static uint64_t drop_if_ended(pyfence_channel *channel, uint64_t reader)
{
    uint64_t status = status_of(channel, reader + 1),
             *cursor = &lane_of(channel)->readers[reader].cursor;

    if (pyfence_role_ended(status) && pyfence_word(cursor) != PYFENCE_CURSOR_DROPPED)
        pyfence_store(cursor, PYFENCE_CURSOR_DROPPED);
    return status;
}

static void close_end(pyfence_channel *channel)
{
    if (channel->role)
        drop_if_ended(channel, channel->role - 1);
}

static int verdict(uint64_t status)
{
    return status == PYFENCE_ROLE_CLOSED ? PYFENCE_SHUTDOWN : PYFENCE_PEER_DIED;
}

/* Only two readers matter, however many there are: the slowest, and any one that is still there. */
static int check_readers(pyfence_channel *channel)
{
    pyfence_stream *stream = (pyfence_stream *)channel;
    const pyfence_lane *lane = lane_of(channel);
    uint64_t witness = pyfence_word(&stream->witness);
    int status = PYFENCE_SHUTDOWN;

    pyfence_lane_mend(stream);
    for (uint64_t i = 0; i < lane->count; i++)
        if (pyfence_lane_slowest(lane) == PYFENCE_CURSOR_DROPPED ||
            !pyfence_role_ended(
                drop_if_ended(channel, pyfence_word(&lane->shared->slowest) % lane->count)))
            break;
    for (uint64_t i = 0; i < lane->count; i++) {
        uint64_t reader = (witness + i) % lane->count, found = drop_if_ended(channel, reader);

        if (!pyfence_role_ended(found)) {
            pyfence_word_set(&stream->witness, reader);
            return PYFENCE_OK;
        }
        if (status == PYFENCE_SHUTDOWN)
            status = verdict(found);
    }
    return status;
}

static int check_peers(pyfence_channel *channel)
{
    uint64_t writer;

    if (pyfence_role_ended(status_of(channel, channel->role)))
        return PYFENCE_DROPPED;
    if (channel->role == 0)
        return check_readers(channel);
    writer = status_of(channel, 0);
    return pyfence_role_ended(writer) ? verdict(writer) : PYFENCE_OK;
}

bool pyfence_broadcast_reader_died(pyfence_channel *channel, uint64_t index)
{
    return index < channel->settings.readers && status_of(channel, index + 1) == PYFENCE_ROLE_DIED;
}

uint64_t pyfence_broadcast_readers_left(pyfence_channel *channel)
{
    uint64_t left = 0;

    for (uint64_t role = 1; role <= channel->settings.readers; role++)
        left += !pyfence_role_ended(status_of(channel, role));
    return left;
}

const pyfence_channel_kind pyfence_broadcast_kind = {
    .number = PYFENCE_KIND_BROADCAST,
    .handle_size = sizeof(pyfence_stream),
    .waits_for_memory = true,
    .measure = measure,
    .bind = bind_role,
    .format = format,
    .join = join,
    .abandoned = abandoned,
    .close = close_end,
    .admit = pyfence_lane_admit,
    .append = pyfence_lane_append,
    .take = pyfence_lane_take,
    .check_peers = check_peers,
    .watch = pyfence_notifier_watch_messages,
    .backlog = pyfence_lane_backlog,
};

int pyfence_broadcast_make(pyfence_channel **channel, pyfence_name name,
                           pyfence_channel_settings settings)
{
    settings.ring = pyfence_ring_for(settings.ring);
    settings.maxsize = settings.capacity = 0;
    return pyfence_channel_make(channel, &pyfence_broadcast_kind, name, &settings);
}

int pyfence_broadcast_create(pyfence_channel **writer, const char *name, uint64_t readers,
                             uint64_t capacity)
{
    pyfence_channel_settings settings = {PYFENCE_KIND_BROADCAST, 0, 0, 0, 0};

    settings.readers = readers, settings.ring = capacity;
    return pyfence_broadcast_make(writer, pyfence_name_of(name), settings);
}

int pyfence_broadcast_attach(pyfence_channel **reader, const char *name, int64_t timeout_ns)
{
    return pyfence_channel_attach(reader, &pyfence_broadcast_kind, name, timeout_ns);
}
