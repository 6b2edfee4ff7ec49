/* A lock in shared memory that is seldom shared, and is held for one short copy. Its word is the id
 * of the member that holds it, or 0, so a survivor can take it from the dead. */
#ifndef PYFENCE_CHANNEL_SHORT_LOCK_H
#define PYFENCE_CHANNEL_SHORT_LOCK_H

#include "../shm/region.h"

/* Like PYFENCE_TIMEOUT, but nobody will wake the caller. */
enum { PYFENCE_BUSY = 34 };

/* A holder that has been waited for in vain, and how far it had come then. */
typedef struct {
    PYFENCE_ALIGNED uint64_t holder, position;
} pyfence_stall;

/* Takes it if the word is `holder`, which is 0 for a free lock. */
PYFENCE_HOT bool pyfence_short_try_lock(const pyfence_region *region, uint64_t *lock,
                                        uint64_t holder)
{
    /* Pairs with the release in pyfence_short_unlock(). */
    return pyfence_atomic_u64_compare_exchange(lock, &holder, region->member, PYFENCE_ACQUIRE);
}

PYFENCE_HOT void pyfence_short_unlock(uint64_t *lock)
{
    pyfence_atomic_u64_store(lock, 0, PYFENCE_RELEASE);
}

/* Takes it if its holder is dead. */
bool pyfence_short_steal(const pyfence_region *region, uint64_t *lock);

/* Takes it from a dead holder if need be, and then sets `stolen`. PYFENCE_BUSY if a live one keeps
 * it for long, and from then on at once until the holder or the position changes. */
int pyfence_short_lock(const pyfence_region *region, uint64_t *lock, uint64_t position,
                       pyfence_stall *stall, bool *stolen);

#endif
