#include "heap.h"

#include <errno.h>

#include "../os/clock.h"
#include "error.h"
#include "members.h"

enum { NONE = -1 };

void pyfence_heap_format(pyfence_region *region)
{
    region->ownership->file_end =
        pyfence_round_up(PYFENCE_HEADER_SIZE + region->header.size, PYFENCE_GRAIN);
}

static uint64_t changed(uint64_t state, uint64_t to)
{
    return (state | (PYFENCE_BLOCK_STATES - 1)) + 1 + to;
}

/* For the holder that took the block, since nobody else changes it then. */
static void change(pyfence_block *block, uint64_t to)
{
    pyfence_store(&block->state, changed(pyfence_word(&block->state), to));
}

static pyfence_free_blocks *free_blocks(const pyfence_heap *heap, uint64_t kind,
                                        uint64_t size_class)
{
    pyfence_ownership *shared = heap->region->ownership;

    return (kind == PYFENCE_BLOCK_WARM ? shared->warm : shared->cold) +
           size_class % PYFENCE_SIZE_CLASSES;
}

static void count_free(const pyfence_heap *heap, uint64_t kind, uint64_t number,
                       const pyfence_block *block)
{
    pyfence_free_blocks *hints = free_blocks(heap, kind, pyfence_word(&block->size_class));

    pyfence_atomic_u64_fetch_min(&hints->first, number, PYFENCE_RELAXED);
    pyfence_atomic_i64_fetch_add(&hints->count, 1, PYFENCE_RELAXED);
}

void pyfence_block_enqueue(pyfence_mapping *mapping, uint64_t until)
{
    pyfence_word_set(&mapping->block->until, until);
    change(mapping->block, PYFENCE_BLOCK_QUEUED);
}

void pyfence_block_dequeue(pyfence_mapping *mapping)
{
    change(mapping->block, PYFENCE_BLOCK_HELD);
}

void pyfence_heap_collect(pyfence_heap *heap, uint64_t number, pyfence_block *block)
{
    uint64_t state = pyfence_load(&block->state), kind = state % PYFENCE_BLOCK_STATES;

    if (kind == PYFENCE_BLOCK_QUEUED ? !heap->passed(heap, pyfence_word(&block->until))
                                     : kind != PYFENCE_BLOCK_HELD)
        return;
    for (uint64_t i = pyfence_member_words(heap->region); i-- > 0;)
        if (pyfence_load(&block->holders[i]))
            return;
    pyfence_time_set(&block->freed_at, pyfence_os_roughly_now());
    if (pyfence_swap(&block->state, state, changed(state, PYFENCE_BLOCK_WARM)))
        count_free(heap, PYFENCE_BLOCK_WARM, number, block);
}

void pyfence_heap_release(pyfence_heap *heap, pyfence_mapping *mapping)
{
    pyfence_block *block = mapping->block;
    uint64_t number = mapping->number;

    pyfence_mapping_put(heap->region, mapping, true);
    pyfence_heap_collect(heap, number, block);
}

/* Takes a block that was free in this state. NONE if it is guarded, or another was first. */
static int claim(pyfence_heap *heap, uint64_t number, uint64_t state, pyfence_mapping **mapping)
{
    pyfence_block *block;
    int status = pyfence_mapping_get(heap->region, number, PYFENCE_HOLD, mapping);

    if (status != PYFENCE_OK)
        return status;
    block = (*mapping)->block;
    if ((pyfence_word(&block->guarded) && pyfence_members_guard(heap->region, number)) ||
        !pyfence_swap(&block->state, state, changed(state, PYFENCE_BLOCK_HELD))) {
        pyfence_heap_release(heap, *mapping);
        return NONE;
    }
    pyfence_word_set(&block->guarded, 0);
    pyfence_atomic_i64_fetch_sub(
        &free_blocks(heap, state % PYFENCE_BLOCK_STATES, pyfence_word(&block->size_class))->count,
        1, PYFENCE_RELAXED);
    return PYFENCE_OK;
}

/* Takes the free block of a class that has the lowest number, so that the others fall idle. */
static int claim_any(pyfence_heap *heap, uint64_t kind, uint64_t size_class,
                     pyfence_mapping **mapping)
{
    pyfence_free_blocks *hints = free_blocks(heap, kind, size_class);
    int64_t count = pyfence_atomic_i64_load(&hints->count, PYFENCE_RELAXED);
    uint64_t first, blocks;
    bool skipped = false;

    if (count <= 0)
        return NONE;
    first = pyfence_word(&hints->first);
    blocks = pyfence_blocks_made(heap->region);
    for (uint64_t i = 0; i < blocks; i++) {
        uint64_t number = (first + i) % blocks, state;
        pyfence_block *block;
        int status = pyfence_block_find(heap->region, number, &block);

        if (status != PYFENCE_OK)
            return status;
        state = pyfence_load(&block->state);
        if (state % PYFENCE_BLOCK_STATES != kind || pyfence_word(&block->size_class) != size_class)
            continue;
        if ((status = claim(heap, number, state, mapping)) != NONE) {
            if (!skipped)
                pyfence_atomic_u64_compare_exchange(&hints->first, &first, number + 1,
                                                    PYFENCE_RELAXED);
            return status;
        }
        skipped = true;
    }
    if (!skipped)
        pyfence_atomic_i64_compare_exchange(&hints->count, &count, 0, PYFENCE_RELAXED);
    return NONE;
}

static void give_back(const pyfence_heap *heap, pyfence_block *block, uint64_t from)
{
    uint64_t size = (uint64_t)PYFENCE_GRAIN
                    << pyfence_word(&block->size_class) % PYFENCE_SIZE_CLASSES;
    uint64_t offset = pyfence_word(&block->offset), committed = pyfence_word(&block->committed);
    int cause = errno;

    pyfence_store(&block->committed, from);
    /* Memory that the system does not take back must not be asked for a second time. */
    if (offset && pyfence_file_discard(heap->region->file, offset + from, size - from) != 0)
        pyfence_word_set(&block->committed, committed);
    errno = cause;
}

static void cool(pyfence_heap *heap, pyfence_mapping *mapping)
{
    give_back(heap, mapping->block, 0);
    change(mapping->block, PYFENCE_BLOCK_COLD);
    count_free(heap, PYFENCE_BLOCK_COLD, mapping->number, mapping->block);
    pyfence_heap_release(heap, mapping);
}

bool pyfence_heap_discard(pyfence_heap *heap, uint64_t number, uint64_t state)
{
    pyfence_mapping *mapping;

    if (claim(heap, number, state, &mapping) != PYFENCE_OK)
        return false;
    cool(heap, mapping);
    return true;
}

/* Gives back the free blocks that exceed what may be spare, keeping the small ones. */
static void trim(pyfence_heap *heap)
{
    uint64_t left = heap->spare;

    for (uint64_t size_class = 0; size_class < PYFENCE_SIZE_CLASSES; size_class++) {
        int64_t count = pyfence_atomic_i64_load(
            &free_blocks(heap, PYFENCE_BLOCK_WARM, size_class)->count, PYFENCE_RELAXED);
        uint64_t size = (uint64_t)PYFENCE_GRAIN << size_class;
        pyfence_mapping *mapping;

        for (; count > 0 && (uint64_t)count > left / size; count--) {
            if (claim_any(heap, PYFENCE_BLOCK_WARM, size_class, &mapping) != PYFENCE_OK)
                count = 0;
            else
                cool(heap, mapping);
        }
        left -= count > 0 ? (uint64_t)count * size : 0;
    }
}

/* A new range at the end of the file, which has no memory yet. */
static int extend(const pyfence_region *region, uint64_t size, uint64_t *offset)
{
    uint64_t *end = &region->ownership->file_end;

    do {
        *offset = pyfence_load(end);
        if (*offset < region->header.size || *offset % PYFENCE_GRAIN || *offset >> 62)
            return PYFENCE_CORRUPT;
        if (pyfence_file_check_size(*offset + size) != 0)
            return pyfence_fail_to("extend the shared memory");
    } while (!pyfence_swap(end, *offset, *offset + size));
    /* The last byte is written, which takes a page for a moment. */
    if (pyfence_file_extend(region->file, *offset + size) != 0)
        return errno == ENOSPC ? pyfence_region_no_room(region, size)
                               : pyfence_fail_to("extend the shared memory");
    pyfence_file_discard(region->file, *offset + size - PYFENCE_GRAIN, PYFENCE_GRAIN);
    return PYFENCE_OK;
}

/* Adds an entry to the tables. */
static int draw_number(pyfence_region *region, uint64_t *number)
{
    pyfence_ownership *shared = region->ownership;

    do {
        uint64_t place, offset,
            table = pyfence_table_of(*number = pyfence_blocks_made(region), &place);
        int status;

        if (table >= PYFENCE_TABLES || pyfence_load(&shared->blocks) < *number)
            return PYFENCE_CORRUPT;
        if (!pyfence_load(&shared->tables[table])) {
            status = extend(region, sizeof(pyfence_block) * PYFENCE_FIRST_TABLE << table, &offset);
            if (status != PYFENCE_OK)
                return status;
            pyfence_swap(&shared->tables[table], 0, offset);
        }
        offset = pyfence_load(&shared->tables[table]);
        if (offset % PYFENCE_GRAIN || offset >= pyfence_load(&shared->file_end))
            return PYFENCE_CORRUPT;
        status = pyfence_region_commit(region, offset + place * sizeof(pyfence_block),
                                       sizeof(pyfence_block), false);
        if (status != PYFENCE_OK)
            return status;
    } while (!pyfence_swap(&shared->blocks, *number, *number + 1));
    return PYFENCE_OK;
}

static int make(pyfence_heap *heap, uint64_t size_class, pyfence_mapping **mapping)
{
    uint64_t offset, number;
    int status;

    if ((status = extend(heap->region, (uint64_t)PYFENCE_GRAIN << size_class, &offset)) !=
            PYFENCE_OK ||
        (status = draw_number(heap->region, &number)) != PYFENCE_OK ||
        (status = pyfence_mapping_get(heap->region, number, PYFENCE_HOLD, mapping)) != PYFENCE_OK)
        return status;
    pyfence_word_set(&(*mapping)->block->offset, offset);
    pyfence_word_set(&(*mapping)->block->size_class, size_class);
    change((*mapping)->block, PYFENCE_BLOCK_HELD);
    return PYFENCE_OK;
}

static int commit(pyfence_heap *heap, pyfence_block *block, uint64_t size)
{
    uint64_t committed = pyfence_word(&block->committed);
    int status;

    if (size <= committed)
        return PYFENCE_OK;
    trim(heap);
    size = pyfence_round_up(size, PYFENCE_PAGE);
    status = pyfence_region_commit(heap->region, pyfence_word(&block->offset) + committed,
                                   size - committed, true);
    if (status == PYFENCE_OK)
        pyfence_word_set(&block->committed, size);
    else
        give_back(heap, block, committed);
    return status;
}

int pyfence_heap_take(pyfence_heap *heap, uint64_t size, pyfence_mapping **mapping)
{
    uint64_t size_class = 0;
    int status, cause;

    while ((uint64_t)PYFENCE_GRAIN << size_class < size)
        size_class++;
    if ((status = claim_any(heap, PYFENCE_BLOCK_WARM, size_class, mapping)) == NONE &&
        (status = claim_any(heap, PYFENCE_BLOCK_COLD, size_class, mapping)) == NONE &&
        (status = pyfence_region_require(heap->region, size)) == PYFENCE_OK)
        status = make(heap, size_class, mapping);
    if (status != PYFENCE_OK)
        return status;
    if ((status = pyfence_mapping_map(heap->region, *mapping)) == PYFENCE_OK)
        status = size <= (*mapping)->size ? commit(heap, (*mapping)->block, size) : PYFENCE_CORRUPT;
    if (status != PYFENCE_OK) {
        cause = errno;
        pyfence_heap_release(heap, *mapping);
        errno = cause;
    }
    return status;
}
