/* A lane's areas: making, mapping and giving back. */
#include <errno.h>

#include "lane.h"

int pyfence_area_map(pyfence_channel *channel, uint64_t lane, uint64_t area)
{
    uint64_t offset = pyfence_word(&pyfence_lane_at(channel, lane)->areas[area].offset);
    uint64_t size = pyfence_area_size(channel, area);
    void *memory;

    if (offset == 0)
        return PYFENCE_TIMEOUT;
    if (offset % PYFENCE_GRAIN)
        return PYFENCE_CORRUPT;
    memory = pyfence_file_map(channel->file, offset, size);
    if (!memory)
        return errno == ERANGE ? PYFENCE_CORRUPT : PYFENCE_SYSTEM;
    pyfence_atomic_u64_fetch_max(&channel->lanes_mapped, lane + 1, PYFENCE_RELAXED);
    if (!pyfence_word_swap(&channel->mappings[lane * PYFENCE_AREAS + area], 0, (uintptr_t)memory))
        pyfence_file_unmap(memory, size); /* another thread was first */
    return PYFENCE_OK;
}

static uint64_t in_grains(uint64_t size)
{
    return (size + PYFENCE_GRAIN - 1) & ~(uint64_t)(PYFENCE_GRAIN - 1);
}

/* Gives the first `size` bytes memory, so that writing them cannot raise SIGBUS. */
int pyfence_area_commit(pyfence_channel *channel, uint64_t lane, uint64_t area, uint64_t size)
{
    pyfence_area *it = &pyfence_lane_at(channel, lane)->areas[area];
    uint64_t whole = pyfence_area_size(channel, area), allowed = pyfence_word(&channel->allowed);
    uint64_t offset = pyfence_word(&it->offset), committed = pyfence_word(&it->committed);

    if (offset && size <= committed)
        return PYFENCE_OK;
    size = in_grains(size) < whole ? in_grains(size) : whole;
    if (committed > size || offset % PYFENCE_GRAIN)
        return PYFENCE_CORRUPT;
    pyfence_word_set(&channel->wanted, size - committed);
    if (size - committed > allowed)
        return PYFENCE_HUNGRY;
    pyfence_word_set(&channel->allowed, allowed - (size - committed));
    if (!offset) {
        offset = pyfence_atomic_u64_fetch_add(&channel->shared->file_end, in_grains(whole),
                                              PYFENCE_RELAXED);
        if (offset == 0 || offset % PYFENCE_GRAIN)
            return PYFENCE_CORRUPT;
        if (pyfence_file_extend(channel->file, offset + whole) != 0)
            return PYFENCE_SYSTEM;
    }
    if (pyfence_file_commit(channel->file, offset + committed, size - committed) != 0) {
        int cause = errno;

        pyfence_file_discard(channel->file, offset + committed, whole - committed);
        errno = cause;
        return PYFENCE_SYSTEM;
    }
    pyfence_word_set(&it->offset, offset);
    PYFENCE_COMPILER_BARRIER();
    pyfence_word_set(&it->committed, size);
    return PYFENCE_OK;
}

void pyfence_area_discard(pyfence_channel *channel, uint64_t lane, uint64_t area)
{
    pyfence_area *it = &pyfence_lane_at(channel, lane)->areas[area];
    uint64_t offset = pyfence_word(&it->offset), committed = pyfence_word(&it->committed);

    pyfence_word_set(&it->committed, 0);
    /* Memory that the system does not take back must not be asked for a second time. */
    if (offset && pyfence_file_discard(channel->file, offset, pyfence_area_size(channel, area)))
        pyfence_word_set(&it->committed, committed);
}

uint64_t pyfence_channel_wanted(const pyfence_channel *channel)
{
    return pyfence_word(&channel->wanted);
}

void pyfence_channel_allow(pyfence_channel *channel, uint64_t nbytes)
{
    pyfence_word_set(&channel->allowed, nbytes);
}

int pyfence_area_privatise(pyfence_channel *channel, uint64_t lane, void *data, uint64_t size)
{
    for (uint64_t area = 0; area < PYFENCE_AREAS; area++) {
        uint64_t start = pyfence_word(&channel->mappings[lane * PYFENCE_AREAS + area]);
        uint64_t offset = pyfence_word(&pyfence_lane_at(channel, lane)->areas[area].offset);
        uint64_t within = (uintptr_t)data - start;

        if (start && within < pyfence_area_size(channel, area) && offset % PYFENCE_GRAIN == 0)
            return pyfence_file_privatise(channel->file, offset + within, data, size);
    }
    return -1;
}

void pyfence_areas_unmap(pyfence_channel *channel)
{
    for (uint64_t i = 0; i < channel->lanes_mapped * PYFENCE_AREAS; i++)
        if (channel->mappings[i])
            pyfence_file_unmap((void *)(uintptr_t)channel->mappings[i],
                               pyfence_area_size(channel, i % PYFENCE_AREAS));
}
