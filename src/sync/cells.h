/* Handing out a file's cells, and being its member. */
#ifndef PYFENCE_SYNC_CELLS_H
#define PYFENCE_SYNC_CELLS_H

#include "../shm/members.h"
#include "sync_calls.h"
#include "sync_layout.h"

/* The handles of lock.h. */
/* clang-format off */
struct pyfence_lock      { pyfence_sync sync; };
struct pyfence_semaphore { pyfence_sync sync; };
struct pyfence_event     { pyfence_sync sync; };
struct pyfence_condition { pyfence_sync sync; pyfence_lock lock; };
struct pyfence_barrier   { pyfence_sync sync; };
/* clang-format on */

PYFENCE_HOT void *pyfence_cell(const pyfence_region *region, uint64_t number)
{
    return region->base + PYFENCE_HEADER_SIZE + number * PYFENCE_CELL;
}

/* A zeroed cell below `limit`, or PYFENCE_TOO_SMALL. */
int pyfence_cell_take(pyfence_region *region, uint64_t limit, uint64_t *number);

/* This process's id in the file, or 0 until it has joined. No id is given out twice, a forked child
 * gets another, and the bits below PYFENCE_SLOT_BITS are free for flags. */
PYFENCE_HOT uint64_t pyfence_sync_member(const pyfence_sync *sync)
{
    return pyfence_word(&sync->region->member);
}

PYFENCE_HOT uint64_t pyfence_member_in(uint64_t word)
{
    return word >> PYFENCE_SLOT_BITS << PYFENCE_SLOT_BITS;
}

int pyfence_sync_join(pyfence_sync *sync);

/* Does this word name a member that is gone? */
static inline bool pyfence_sync_dead(const pyfence_sync *sync, uint64_t word)
{
    return pyfence_member_in(word) && !pyfence_member_alive(sync->region, word);
}

#endif
