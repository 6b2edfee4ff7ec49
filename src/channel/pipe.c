/* A pipe: two ends, and a lane each way. End e sends on lane e.
 *
 * Each end also has a descriptor that the other rings, and that hangs up when the last holder of
 * the other is gone. The end's role says only whether that was a death.
 */
#include <errno.h>

#include "../shm/attach.h"
#include "../shm/error.h"
#include "../shm/roles.h"
#include "doorbell.h"
#include "kinds.h"
#include "lane.h"
#include "opening.h"

enum { BOTH = PYFENCE_SENDS | PYFENCE_RECEIVES };

typedef struct {
    pyfence_lane_shared lanes[2];
    pyfence_reader readers[2];
} pipe_shared;

static uint64_t measure(const pyfence_channel_settings *settings)
{
    return pyfence_ring_is_valid(settings->ring) ? 2 * settings->ring : UINT64_MAX;
}

static bool bind_end(pyfence_channel *channel, uint64_t role)
{
    pyfence_stream *stream = (pyfence_stream *)channel;
    pipe_shared *shared = (pipe_shared *)channel->shared->kind;

    if (role > 1)
        return false;
    for (uint64_t i = 0; i < 2; i++) {
        stream->lanes[i].shared = &shared->lanes[i];
        stream->lanes[i].readers = &shared->readers[i];
        stream->lanes[i].count = 1;
        stream->lanes[i].ring.data = pyfence_channel_body(channel) + i * channel->settings.ring;
    }
    pyfence_stream_bind(stream, role, 0);
    channel->role_word = &channel->shared->roles[role];
    channel->level = &stream->reader->level;
    return true;
}

static int format(pyfence_channel *channel)
{
    pyfence_stream *stream = (pyfence_stream *)channel;
    int status = pyfence_lane_format(stream, &stream->lanes[0]);

    return status == PYFENCE_OK ? pyfence_lane_format(stream, &stream->lanes[1]) : status;
}

static uint64_t status_of(const pyfence_channel *channel, uint64_t role)
{
    return pyfence_role_status(channel->heap.region, &channel->shared->roles[role], role, false);
}

/* With both ends gone, whoever holds the name is only looking at it, in attach. */
static bool abandoned(pyfence_channel *channel)
{
    uint64_t creator = status_of(channel, 0);

    return creator == PYFENCE_ROLE_DIED ||
           (creator == PYFENCE_ROLE_CLOSED && pyfence_role_ended(status_of(channel, 1)));
}

/* Ends that meet by name ring each other through FIFOs. Each is opened before its end's role is
 * claimed, so an end that has a role has its FIFOs. */
static int open_fifos(pyfence_channel *channel, uint64_t role)
{
    const pyfence_region *region = channel->heap.region;
    pyfence_path ours, theirs;

    pyfence_names_fifo_path(region->path, region->identity.inode, 1 - role, ours);
    pyfence_names_fifo_path(region->path, region->identity.inode, role, theirs);
    if ((channel->doorbell[0] = pyfence_socket_open_fifo(ours, false)) < 0 ||
        (channel->doorbell[1] = pyfence_socket_open_fifo(theirs, true)) < 0)
        return pyfence_fail_to("open the pipe's descriptors");
    /* A FIFO hangs up only for a reader that has seen a writer go, and the creator may be gone. */
    if (role == 1)
        pyfence_file_close(pyfence_socket_open_fifo(ours, true));
    return PYFENCE_OK;
}

static int join(pyfence_channel *channel)
{
    const pipe_shared *shared = (pipe_shared *)channel->shared->kind;
    bool taken = pyfence_load(&channel->shared->roles[1]) != PYFENCE_ROLE_VACANT;
    uint64_t creator = status_of(channel, 0);
    int status = PYFENCE_REFUSED;

    if (creator == PYFENCE_ROLE_VACANT ||
        (creator == PYFENCE_ROLE_DIED && (taken || !pyfence_word(&shared->lanes[0].write))))
        return PYFENCE_NOT_FOUND;
    if (!taken && channel->heap.region->path && (status = open_fifos(channel, 1)) == PYFENCE_OK)
        status = pyfence_channel_claim(channel, 1, BOTH);
    if (status != PYFENCE_REFUSED)
        return status;
    /* A creator whose peer has died is likely to create the name again. */
    status = status_of(channel, 1) == PYFENCE_ROLE_DIED ? PYFENCE_AGAIN : PYFENCE_REFUSED;
    pyfence_fail(
        ECONNREFUSED,
        "the connection has both its ends already; create one for each peer, or use a queue");
    return status;
}

static void close_end(pyfence_channel *channel)
{
    pyfence_file_close(channel->doorbell[0]);
    if (channel->doorbell[1] != channel->doorbell[0])
        pyfence_file_close(channel->doorbell[1]);
    channel->doorbell[0] = channel->doorbell[1] = -1;
}

static int check_peers(pyfence_channel *channel)
{
    uint64_t other = 1 - channel->role, state;
    bool by_fifo = channel->doorbell[0] != channel->doorbell[1];

    pyfence_lane_mend((pyfence_stream *)channel);
    /* Not every system's poll() shows that a FIFO has hung up. */
    if (pyfence_load(&channel->shared->roles[other]) == PYFENCE_ROLE_VACANT ||
        !(pyfence_socket_hung_up(channel->doorbell[0]) ||
          (by_fifo && pyfence_role_ended(status_of(channel, other)))))
        return PYFENCE_OK;
    state = pyfence_load(&channel->shared->roles[other]) % PYFENCE_ROLE_STATES;
    return state == PYFENCE_ROLE_LEFT || state == PYFENCE_ROLE_CLOSED ? PYFENCE_SHUTDOWN
                                                                      : PYFENCE_PEER_DIED;
}

static int watch(pyfence_channel *channel, int *descriptor)
{
    pyfence_stream *stream = (pyfence_stream *)channel;
    uint64_t cursor;
    bool stolen;

    *descriptor = channel->doorbell[0];
    if (pyfence_lane_is_empty(stream, &cursor) &&
        pyfence_short_lock(stream->channel.heap.region, &stream->reader->settling,
                           pyfence_word(&stream->in->shared->bell), &stream->settling,
                           &stolen) == PYFENCE_OK) {
        pyfence_doorbell_settle(&stream->in->shared->bell, *descriptor, pyfence_lane_is_empty,
                                stream);
        pyfence_short_unlock(&stream->reader->settling);
    }
    return PYFENCE_OK;
}

const pyfence_channel_kind pyfence_pipe_kind = {
    .number = PYFENCE_KIND_PIPE,
    .handle_size = sizeof(pyfence_stream),
    .waits_for_memory = true,
    .measure = measure,
    .bind = bind_end,
    .format = format,
    .join = join,
    .abandoned = abandoned,
    .close = close_end,
    .admit = pyfence_lane_admit,
    .append = pyfence_lane_append,
    .take = pyfence_lane_take,
    .check_peers = check_peers,
    .watch = watch,
    .backlog = pyfence_lane_backlog,
};

static int make(pyfence_channel **channel, pyfence_name name, uint64_t capacity)
{
    pyfence_channel_settings settings = {PYFENCE_KIND_PIPE, 1, 0, 0, 0};

    settings.ring = pyfence_ring_for(capacity);
    return pyfence_channel_make(channel, &pyfence_pipe_kind, name, &settings);
}

int pyfence_pipe_make(pyfence_channel **channel, pyfence_name name,
                      pyfence_channel_settings settings)
{
    pyfence_channel *made;
    int status = channel && name.text ? make(&made, name, settings.ring) : PYFENCE_INVALID;

    if (status != PYFENCE_OK)
        return status;
    if ((status = open_fifos(made, 0)) == PYFENCE_OK &&
        (status = pyfence_channel_claim(made, 0, BOTH)) == PYFENCE_OK)
        *channel = made;
    else
        pyfence_channel_close(made);
    return status;
}

int pyfence_connection_create(pyfence_channel **end, const char *name, uint64_t capacity)
{
    pyfence_channel_settings settings = {PYFENCE_KIND_PIPE, 1, 0, 0, 0};

    settings.ring = capacity;
    return pyfence_pipe_make(end, pyfence_name_of(name), settings);
}

int pyfence_connection_attach(pyfence_channel **end, const char *name, int64_t timeout_ns)
{
    return pyfence_channel_attach(end, &pyfence_pipe_kind, name, timeout_ns);
}

static int pair_up(pyfence_channel *ends[2], bool duplex)
{
    pyfence_segment *copy;
    int sockets[2], status;

    if ((status = pyfence_segment_copy(&copy, ends[0]->segment)) != PYFENCE_OK ||
        (status = pyfence_channel_open_and(&ends[1], &pyfence_pipe_kind, copy, NULL)) != PYFENCE_OK)
        return status;
    if (pyfence_socket_pair(sockets) != 0)
        return pyfence_fail_to("make the pipe's descriptors");
    for (int i = 0; i < 2; i++)
        ends[i]->doorbell[0] = ends[i]->doorbell[1] = sockets[i];
    status = pyfence_channel_claim(ends[0], 0, duplex ? BOTH : PYFENCE_RECEIVES);
    return status == PYFENCE_OK ? pyfence_channel_claim(ends[1], 1, duplex ? BOTH : PYFENCE_SENDS)
                                : status;
}

int pyfence_pipe_create(pyfence_channel **first, pyfence_channel **second, bool duplex,
                        uint64_t capacity)
{
    pyfence_channel *ends[2] = {NULL, NULL};
    int status =
        first && second ? make(&ends[0], pyfence_name_of(NULL), capacity) : PYFENCE_INVALID;

    if (status == PYFENCE_OK && (status = pair_up(ends, duplex)) == PYFENCE_OK) {
        *first = ends[0], *second = ends[1];
    } else {
        pyfence_channel_close(ends[0]);
        pyfence_channel_close(ends[1]);
    }
    return status;
}
