/* This process's side of the blocks: their mappings, and its bit among their holders.
 *
 * A block is mapped when first needed. Mappings that are out of use are kept for a while, up to a
 * bound, since the same blocks come round again. Any threads may make these calls at once.
 */
#ifndef PYFENCE_SHM_MAPPINGS_H
#define PYFENCE_SHM_MAPPINGS_H

#include "region.h"

enum { PYFENCE_MAP = 1, PYFENCE_HOLD = 2 };

/* Which table has a block's entry, and where in it. */
static inline uint64_t pyfence_table_of(uint64_t number, uint64_t *place)
{
    uint64_t table = 0;

    for (*place = number; *place >= (uint64_t)PYFENCE_FIRST_TABLE << table; table++)
        *place -= (uint64_t)PYFENCE_FIRST_TABLE << table;
    return table;
}

static inline uint64_t pyfence_blocks_made(const pyfence_region *region)
{
    const uint64_t most = (((uint64_t)1 << PYFENCE_TABLES) - 1) * PYFENCE_FIRST_TABLE;
    uint64_t blocks = pyfence_load(&region->ownership->blocks);

    return blocks < most ? blocks : most;
}

/* A block's entry. PYFENCE_CORRUPT if there is no such block. */
int pyfence_block_find(pyfence_region *region, uint64_t number, pyfence_block **block);

/* Takes a reference, which keeps `data` mapped with PYFENCE_MAP, and makes this process a holder
 * with PYFENCE_HOLD. put gives it back, and says whether it was a hold. */
int pyfence_mapping_get(pyfence_region *region, uint64_t number, int how,
                        pyfence_mapping **mapping);
int pyfence_mapping_map(pyfence_region *region, pyfence_mapping *mapping);
void pyfence_mapping_put(pyfence_region *region, pyfence_mapping *mapping, bool held);

/* Says that a hold belongs to a view, or no longer does. */
void pyfence_mapping_count_view(pyfence_region *region, pyfence_mapping *mapping, bool begins);

/* A forked child holds the blocks of the views that it inherits, and no others. The parent sets its
 * bits, since it may drop its own views before the child has run. These need the mutex. */
bool pyfence_mappings_viewed(const pyfence_region *region);
void pyfence_mappings_hold_for_child(pyfence_region *region, uint64_t member);
void pyfence_mappings_in_child(pyfence_region *region);

void pyfence_mappings_free(pyfence_region *region);

#endif
