#include "cells.h"

#include "../shm/create.h"

enum { FILE_SIZE = PYFENCE_CELLS * PYFENCE_CELL };

int pyfence_cell_take(pyfence_region *region, uint64_t limit, uint64_t *number)
{
    pyfence_sync_header *header = pyfence_cell(region, 0);
    uint64_t start, end;
    int status;

    do {
        if ((*number = pyfence_word(&header->cells)) >= limit)
            return PYFENCE_TOO_SMALL;
        if (!*number)
            return PYFENCE_CORRUPT;
        start = *number * PYFENCE_CELL / PYFENCE_PAGE * PYFENCE_PAGE, end = start + PYFENCE_PAGE;
        if (pyfence_word(&header->committed) < end) {
            status =
                pyfence_region_commit(region, PYFENCE_HEADER_SIZE + start, PYFENCE_PAGE, false);
            if (status != PYFENCE_OK)
                return status;
            pyfence_atomic_u64_fetch_max(&header->committed, end, PYFENCE_RELAXED);
        }
    } while (!pyfence_swap(&header->cells, *number, *number + 1));
    return PYFENCE_OK;
}

int pyfence_sync_join(pyfence_sync *sync)
{
    pyfence_sync_header *header = pyfence_cell(sync->region, 0);
    int status = PYFENCE_OK;
    uint64_t serial;

    if (pyfence_sync_member(sync))
        return PYFENCE_OK;
    pyfence_mutex_lock(&pyfence_process.mutex);
    if (!pyfence_sync_member(sync) &&
        (status = pyfence_member_draw(sync->region, &header->serials, &serial)) == PYFENCE_OK)
        pyfence_word_set(&sync->region->member, serial << PYFENCE_SLOT_BITS);
    pyfence_mutex_unlock(&pyfence_process.mutex);
    return status;
}

int pyfence_sync_open(pyfence_sync *sync, pyfence_segment *segment, uint64_t kind, uint64_t cell)
{
    const pyfence_sync_header *header = pyfence_segment_data(segment);
    int status =
        pyfence_layout_find(header, pyfence_segment_size(segment), FILE_SIZE, PYFENCE_SYNC_TAG);

    if (status == PYFENCE_WRONG_VERSION || (status == PYFENCE_OK && header->features))
        return PYFENCE_WRONG_VERSION;
    if (status != PYFENCE_OK || cell >= PYFENCE_OBJECT_CELLS)
        return PYFENCE_CORRUPT;
    sync->region = segment->region;
    sync->shared = pyfence_cell(sync->region, cell);
    sync->kind = kind, sync->cell = cell, sync->consumer = 0;
    if (!pyfence_layout_intact(&sync->shared->tag, PYFENCE_OBJECT_TAG(kind)))
        return PYFENCE_CORRUPT;
    sync->setting = pyfence_word(&sync->shared->setting);
    return sync->setting <= PYFENCE_MOST_PERMITS ? PYFENCE_OK : PYFENCE_CORRUPT;
}

static bool is_valid(const pyfence_sync_settings *settings)
{
    if (settings->kind == PYFENCE_KIND_BARRIER)
        return settings->value - 1 < PYFENCE_MOST_PARTIES;
    return settings->kind >= PYFENCE_KIND_LOCK && settings->kind <= PYFENCE_KIND_ARENA &&
           settings->value <= PYFENCE_MOST_PERMITS;
}

/* Nobody else knows the cell until the caller tells them. */
int pyfence_sync_place(pyfence_sync *sync, pyfence_segment *arena,
                       const pyfence_sync_settings *settings)
{
    uint64_t kind = settings->kind, cell;
    pyfence_sync_object *object;
    int status;

    if (!is_valid(settings))
        return PYFENCE_INVALID;
    if ((status = pyfence_cell_take(arena->region, PYFENCE_OBJECT_CELLS, &cell)) != PYFENCE_OK)
        return status;
    object = pyfence_cell(arena->region, cell);
    object->setting = kind == PYFENCE_KIND_SEMAPHORE ? PYFENCE_MOST_PERMITS : settings->value;
    if (kind == PYFENCE_KIND_SEMAPHORE || kind == PYFENCE_KIND_BOUNDED_SEMAPHORE)
        object->state = settings->value;
    if (kind == PYFENCE_KIND_BARRIER)
        object->as.barrier.timeout_ns = settings->timeout_ns;
    pyfence_word_set(&object->tag, PYFENCE_OBJECT_TAG(kind));
    return pyfence_sync_open(sync, arena, kind, cell);
}

uint64_t pyfence_sync_word(const pyfence_sync *sync)
{
    return sync->cell * PYFENCE_CELL + offsetof(pyfence_sync_object, state);
}

static int fill(void *context, pyfence_segment *segment)
{
    const pyfence_sync_settings *settings = context, lock = {PYFENCE_KIND_RLOCK, true, 0};
    pyfence_sync_header *header = pyfence_segment_data(segment);
    int status = PYFENCE_OK;
    pyfence_sync sync;

    header->cells = 1;
    header->committed = PYFENCE_PAGE;
    pyfence_layout_publish(&header->tag, PYFENCE_SYNC_TAG);
    if (settings->kind != PYFENCE_KIND_ARENA)
        status = pyfence_sync_place(&sync, segment, settings);
    if (settings->kind == PYFENCE_KIND_CONDITION && status == PYFENCE_OK)
        status = pyfence_sync_place(&sync, segment, &lock);
    return status;
}

int pyfence_sync_make(pyfence_segment **segment, pyfence_name name,
                      const pyfence_sync_settings *settings)
{
    pyfence_blueprint blueprint = {0, FILE_SIZE, PYFENCE_PAGE, fill, NULL, NULL};
    pyfence_sync_settings copy = *settings;

    blueprint.kind = settings->kind;
    blueprint.context = &copy;
    return is_valid(settings) ? pyfence_create(segment, name, &blueprint) : PYFENCE_INVALID;
}
