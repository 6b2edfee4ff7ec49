/* Making, joining and ending a Latest. latest.h has the protocol. */
#include "latest.h"

#include "../shm/attach.h"
#include "../shm/roles.h"
#include "kinds.h"
#include "notifier.h"
#include "opening.h"

enum { WRITER, READER };

enum {
    SPARE_SLOTS = 15, /* at least */
    LEAST_ROOM = 64,
    ALL_ROOM = 256 << 10,
    SLOT_OVERHEAD = 64, /* more than the size needs, so that slots fall into all cache sets */
    SPARE_BYTES = 16 << 20
};

static uint64_t slots_for(uint64_t keep)
{
    return pyfence_ring_lap(keep + SPARE_SLOTS);
}

static uint64_t room_for(uint64_t keep)
{
    uint64_t room = ALL_ROOM / slots_for(keep);

    return room < LEAST_ROOM                 ? LEAST_ROOM
           : room > PYFENCE_LATEST_MOST_ROOM ? PYFENCE_LATEST_MOST_ROOM
                                             : room;
}

static uint64_t measure(const pyfence_channel_settings *settings)
{
    if (settings->maxsize - 1 >= PYFENCE_LATEST_MOST_KEPT)
        return UINT64_MAX;
    return slots_for(settings->maxsize) * (room_for(settings->maxsize) + SLOT_OVERHEAD);
}

static bool passed(const pyfence_heap *heap, uint64_t until)
{
    return pyfence_load(&((const pyfence_latest *)heap)->shared->published) >= until;
}

/* For the writer, all that is kept. It may change meanwhile, so this is an estimate. */
static int backlog(pyfence_channel *channel, uint64_t *count, uint64_t *nbytes, bool *full)
{
    const pyfence_latest *it = (pyfence_latest *)channel;
    uint64_t cursor = pyfence_load(&it->cursor), published = pyfence_load(&it->shared->published);

    *count = published - pyfence_latest_first(published, channel->settings.maxsize, cursor);
    *nbytes = 0;
    *full = false;
    for (uint64_t back = 1; back <= *count; back++)
        *nbytes += pyfence_word(pyfence_latest_slot(it, published - back));
    return PYFENCE_OK;
}

static int admit(pyfence_channel *channel, uint64_t size, uint64_t *grant)
{
    (void)channel, (void)size, (void)grant;
    return PYFENCE_OK;
}

static bool bind_role(pyfence_channel *channel, uint64_t role)
{
    pyfence_latest *it = (pyfence_latest *)channel;

    if (role > READER)
        return false;
    it->shared = (pyfence_latest_shared *)channel->shared->kind;
    it->first_slot = pyfence_channel_body(channel);
    it->slots = slots_for(channel->settings.maxsize);
    it->room = room_for(channel->settings.maxsize);
    it->slot_size = it->room + SLOT_OVERHEAD;
    channel->inline_limit = PYFENCE_LATEST_MOST_ROOM;
    channel->out = &channel->shared->directions[role];
    channel->in = &channel->shared->directions[1 - role];
    channel->heap.passed = passed;
    channel->heap.spare = SPARE_BYTES;
    channel->exclusive = role == WRITER;
    channel->role_word = role == WRITER ? &channel->shared->roles[WRITER] : NULL;
    channel->uses = role == WRITER ? PYFENCE_SENDS : PYFENCE_RECEIVES;
    return true;
}

static int format(pyfence_channel *channel)
{
    const pyfence_region *region = channel->heap.region;
    int status =
        pyfence_region_commit(region, pyfence_region_offset(region, pyfence_channel_body(channel)),
                              measure(&channel->settings), true);

    return status == PYFENCE_OK ? pyfence_channel_claim(channel, WRITER, PYFENCE_SENDS) : status;
}

static uint64_t writer_status(pyfence_channel *channel)
{
    return pyfence_role_status(channel->heap.region, &channel->shared->roles[WRITER], WRITER, true);
}

/* Readers may stay for the last value as long as they like, so they must not block a restart. */
static bool abandoned(pyfence_channel *channel)
{
    return pyfence_role_ended(writer_status(channel));
}

static int join(pyfence_channel *channel)
{
    pyfence_latest *it = (pyfence_latest *)channel;
    bool ended = abandoned(channel);
    uint64_t published = pyfence_load(&it->shared->published);
    int status;

    if (ended && !published)
        return PYFENCE_NOT_FOUND;
    it->cursor = pyfence_latest_first(published, channel->settings.maxsize, 0);
    status = pyfence_channel_claim(channel, READER, PYFENCE_RECEIVES);
    return status == PYFENCE_OK ? pyfence_channel_prepare(channel) : status;
}

static int join_live(pyfence_channel *channel)
{
    return abandoned(channel) ? PYFENCE_NOT_FOUND : join(channel);
}

static void close_end(pyfence_channel *channel)
{
    (void)channel;
}

static int check_peers(pyfence_channel *channel)
{
    uint64_t writer = writer_status(channel);

    if (!pyfence_role_ended(writer))
        return PYFENCE_OK;
    if (channel->role == WRITER)
        return PYFENCE_DROPPED;
    return writer == PYFENCE_ROLE_CLOSED ? PYFENCE_SHUTDOWN : PYFENCE_PEER_DIED;
}

const pyfence_channel_kind pyfence_latest_kind = {
    .number = PYFENCE_KIND_LATEST,
    .handle_size = sizeof(pyfence_latest),
    .measure = measure,
    .bind = bind_role,
    .format = format,
    .join = join,
    .abandoned = abandoned,
    .close = close_end,
    .admit = admit,
    .append = pyfence_latest_append,
    .take = pyfence_latest_take,
    .peek = pyfence_latest_peek,
    .check_peers = check_peers,
    .watch = pyfence_notifier_watch_messages,
    .backlog = backlog,
};

int pyfence_latest_make(pyfence_channel **channel, pyfence_name name,
                        pyfence_channel_settings settings)
{
    settings.readers = settings.ring = settings.capacity = 0;
    return pyfence_channel_make(channel, &pyfence_latest_kind, name, &settings);
}

int pyfence_latest_create(pyfence_channel **writer, const char *name, uint64_t keep)
{
    pyfence_channel_settings settings = {PYFENCE_KIND_LATEST, 0, 0, 0, 0};

    settings.maxsize = keep;
    return pyfence_latest_make(writer, pyfence_name_of(name), settings);
}

int pyfence_latest_attach(pyfence_channel **reader, const char *name, int64_t timeout_ns)
{
    return pyfence_channel_attach_and(reader, &pyfence_latest_kind, name, timeout_ns,
                                      timeout_ns ? join_live : join);
}

int pyfence_latest_join_live(pyfence_channel **reader, pyfence_segment *segment)
{
    return pyfence_channel_open_and(reader, &pyfence_latest_kind, segment, join_live);
}

static pyfence_latest *as_latest(pyfence_channel *channel)
{
    return channel && channel->kind == &pyfence_latest_kind ? (pyfence_latest *)channel : NULL;
}

uint64_t pyfence_latest_missed(pyfence_channel *reader)
{
    return as_latest(reader) ? pyfence_word(&as_latest(reader)->missed) : 0;
}

uint64_t pyfence_latest_tell(pyfence_channel *reader)
{
    return as_latest(reader) ? pyfence_word(&as_latest(reader)->cursor) : 0;
}

void pyfence_latest_seek(pyfence_channel *reader, uint64_t cursor, uint64_t missed)
{
    pyfence_latest *it = as_latest(reader);

    if (it)
        it->cursor = cursor, it->missed = missed;
}
