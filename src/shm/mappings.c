#include "mappings.h"

#include <errno.h>
#include <stdlib.h>

#include "error.h"
#include "members.h"

/* A few idle mappings are kept whatever their size, or a stream of huge messages would fault each
 * one in anew. */
enum { FEW_IDLE = 4, MOST_IDLE = 1024, MOST_IDLE_BYTES = 256 << 20 };

static uint64_t table_size(uint64_t table)
{
    return sizeof(pyfence_block) * PYFENCE_FIRST_TABLE << table;
}

static int map(const pyfence_region *region, uint64_t offset, uint64_t size, unsigned char **data)
{
    if (offset == 0 || offset % PYFENCE_GRAIN)
        return PYFENCE_CORRUPT;
    if ((*data = pyfence_file_map(region->file, offset, size)))
        return PYFENCE_OK;
    return errno == ERANGE ? PYFENCE_CORRUPT : pyfence_fail_to("map shared memory");
}

int pyfence_block_find(pyfence_region *region, uint64_t number, pyfence_block **block)
{
    uint64_t table, place, *address;

    if (number >= pyfence_blocks_made(region))
        return PYFENCE_CORRUPT;
    table = pyfence_table_of(number, &place);
    address = &region->mappings.tables[table];
    if (!pyfence_word(address)) {
        unsigned char *data;
        int status =
            map(region, pyfence_load(&region->ownership->tables[table]), table_size(table), &data);

        if (status != PYFENCE_OK)
            return status;
        if (!pyfence_swap(address, 0, (uintptr_t)data))
            pyfence_file_unmap(data, table_size(table)); /* another thread was first */
    }
    *block = (pyfence_block *)(uintptr_t)pyfence_word(address) + place;
    return PYFENCE_OK;
}

static void end_idling(pyfence_mappings *all, pyfence_mapping *it)
{
    *(it->older ? &it->older->newer : &all->oldest) = it->newer;
    *(it->newer ? &it->newer->older : &all->newest) = it->older;
    all->idle--;
    all->idle_bytes -= it->size;
}

static void destroy(pyfence_mappings *all, pyfence_mapping *it)
{
    if (it->data)
        pyfence_file_unmap(it->data, it->size);
    all->by_number[it->number] = NULL;
    free(it);
}

static void evict_oldest(pyfence_mappings *all)
{
    pyfence_mapping *it = all->oldest;

    end_idling(all, it);
    destroy(all, it);
}

static void begin_idling(pyfence_mappings *all, pyfence_mapping *it)
{
    it->newer = NULL;
    it->older = all->newest;
    *(it->older ? &it->older->newer : &all->oldest) = it;
    all->newest = it;
    all->idle++;
    all->idle_bytes += it->size;
    while (all->idle > MOST_IDLE || (all->idle > FEW_IDLE && all->idle_bytes > MOST_IDLE_BYTES))
        evict_oldest(all);
}

static int add(pyfence_region *region, uint64_t number)
{
    pyfence_mappings *all = &region->mappings;
    pyfence_block *block;
    pyfence_mapping *it;
    int status = pyfence_block_find(region, number, &block);

    if (status != PYFENCE_OK)
        return status;
    if (number >= all->length) {
        size_t length = 2 * (size_t)number + 8;
        pyfence_mapping **longer = realloc(all->by_number, length * sizeof *longer);

        if (!longer)
            return pyfence_fail_to_allocate();
        for (all->by_number = longer; all->length < length; all->length++)
            longer[all->length] = NULL;
    }
    if (!(it = all->by_number[number] = calloc(1, sizeof *it)))
        return pyfence_fail_to_allocate();
    it->block = block;
    it->number = number;
    return PYFENCE_OK;
}

static int map_block(pyfence_region *region, pyfence_mapping *it)
{
    uint64_t size_class, offset;
    int status;

    if (it->data)
        return PYFENCE_OK;
    offset = pyfence_word(&it->block->offset);
    if ((size_class = pyfence_word(&it->block->size_class)) >= PYFENCE_SIZE_CLASSES)
        return PYFENCE_CORRUPT;
    it->size = (uint64_t)PYFENCE_GRAIN << size_class;
    while ((status = map(region, offset, it->size, &it->data)) == PYFENCE_SYSTEM &&
           region->mappings.oldest)
        evict_oldest(&region->mappings);
    return status;
}

static void put(pyfence_region *region, pyfence_mapping *it, bool held)
{
    if (held && --it->holds == 0)
        pyfence_set_bit(it->block->holders, pyfence_member_slot(region->member), false);
    if (--it->references > 0)
        return;
    if (it->data)
        begin_idling(&region->mappings, it);
    else
        destroy(&region->mappings, it);
}

static int get(pyfence_region *region, uint64_t number, int how, pyfence_mapping **mapping)
{
    pyfence_mappings *all = &region->mappings;
    pyfence_mapping *it = number < all->length ? all->by_number[number] : NULL;
    int status;

    if (it && !it->references)
        end_idling(all, it);
    if (!it && (status = add(region, number)) != PYFENCE_OK)
        return status;
    it = all->by_number[number];
    it->references++;
    if (how & PYFENCE_MAP && (status = map_block(region, it)) != PYFENCE_OK) {
        put(region, it, false);
        return status;
    }
    if (how & PYFENCE_HOLD && it->holds++ == 0)
        pyfence_set_bit(it->block->holders, pyfence_member_slot(region->member), true);
    *mapping = it;
    return PYFENCE_OK;
}

int pyfence_mapping_get(pyfence_region *region, uint64_t number, int how, pyfence_mapping **mapping)
{
    int status;

    pyfence_mutex_lock(&region->mappings.mutex);
    status = get(region, number, how, mapping);
    pyfence_mutex_unlock(&region->mappings.mutex);
    return status;
}

int pyfence_mapping_map(pyfence_region *region, pyfence_mapping *mapping)
{
    int status;

    pyfence_mutex_lock(&region->mappings.mutex);
    status = map_block(region, mapping);
    pyfence_mutex_unlock(&region->mappings.mutex);
    return status;
}

void pyfence_mapping_put(pyfence_region *region, pyfence_mapping *mapping, bool held)
{
    pyfence_mutex_lock(&region->mappings.mutex);
    put(region, mapping, held);
    pyfence_mutex_unlock(&region->mappings.mutex);
}

#define EACH_MAPPING(it, region)                                          \
    for (uint64_t number = 0; number < region->mappings.length; number++) \
        if ((it = region->mappings.by_number[number]))

bool pyfence_mappings_viewed(const pyfence_region *region)
{
    pyfence_mapping *it;

    EACH_MAPPING(it, region)
    if (it->views)
        return true;
    return false;
}

void pyfence_mappings_hold_for_child(pyfence_region *region, uint64_t member)
{
    pyfence_mapping *it;

    EACH_MAPPING(it, region)
    if (it->views)
        pyfence_set_bit(it->block->holders, pyfence_member_slot(member), true);
}

void pyfence_mappings_in_child(pyfence_region *region)
{
    pyfence_mapping *it;

    if (!region->member && pyfence_mappings_viewed(region))
        region->held_since = pyfence_process.forks;
    EACH_MAPPING(it, region)
    it->holds = it->views = region->member ? it->views : 0;
}

void pyfence_mapping_count_view(pyfence_region *region, pyfence_mapping *mapping, bool begins)
{
    pyfence_mutex_lock(&region->mappings.mutex);
    mapping->views += begins ? 1 : UINT64_MAX;
    pyfence_mutex_unlock(&region->mappings.mutex);
}

void pyfence_mappings_free(pyfence_region *region)
{
    pyfence_mappings *all = &region->mappings;

    for (uint64_t number = 0; number < all->length; number++)
        if (all->by_number[number])
            destroy(all, all->by_number[number]);
    free(all->by_number);
    for (uint64_t table = 0; table < PYFENCE_TABLES; table++)
        if (all->tables[table])
            pyfence_file_unmap((void *)(uintptr_t)all->tables[table], table_size(table));
}
