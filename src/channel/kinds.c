/* The calls of channel_calls.h that choose a kind by its number. */
#include "kinds.h"

#include "opening.h"

static const struct {
    const pyfence_channel_kind *kind;
    int (*make)(pyfence_channel **, pyfence_name, pyfence_channel_settings);
} kinds[PYFENCE_KINDS] = {
    [PYFENCE_KIND_PIPE] = {&pyfence_pipe_kind, pyfence_pipe_make},
    [PYFENCE_KIND_QUEUE] = {&pyfence_queue_kind, pyfence_queue_make},
    [PYFENCE_KIND_BROADCAST] = {&pyfence_broadcast_kind, pyfence_broadcast_make},
    [PYFENCE_KIND_LATEST] = {&pyfence_latest_kind, pyfence_latest_make},
};

int pyfence_channel_create(pyfence_channel **channel, pyfence_name name,
                           const pyfence_channel_settings *settings)
{
    if (settings->kind >= PYFENCE_KINDS || !kinds[settings->kind].make)
        return PYFENCE_INVALID;
    return kinds[settings->kind].make(channel, name, *settings);
}

static int open_any(pyfence_channel **channel, pyfence_segment *segment, bool join)
{
    const pyfence_channel_kind *kind = kinds[segment->region->header.kind].kind;

    if (kind)
        return pyfence_channel_open_and(channel, kind, segment, join ? kind->join : NULL);
    pyfence_segment_close(segment);
    return PYFENCE_FOREIGN;
}

int pyfence_channel_join(pyfence_channel **channel, pyfence_segment *segment)
{
    return open_any(channel, segment, true);
}

int pyfence_channel_inspect(pyfence_channel **channel, pyfence_segment *segment)
{
    return open_any(channel, segment, false);
}

int pyfence_channel_import(pyfence_channel **channel, pyfence_segment *segment, uint64_t role,
                           uint64_t uses, int waits_on, int rings)
{
    pyfence_channel *opened;
    int status = open_any(&opened, segment, false);

    if (status == PYFENCE_OK) {
        opened->doorbell[0] = pyfence_file_adopt(waits_on);
        opened->doorbell[1] = rings == waits_on ? opened->doorbell[0] : pyfence_file_adopt(rings);
        if ((status = pyfence_channel_adopt(opened, role, uses)) == PYFENCE_OK)
            *channel = opened;
        else
            pyfence_channel_drop(opened);
    } else if (status != PYFENCE_WRONG_VERSION) {
        pyfence_file_close(waits_on);
        pyfence_file_close(rings == waits_on ? -1 : rings);
    }
    return status;
}
