/* Becoming a member, and clearing up after those that are gone. */
#ifndef PYFENCE_SHM_RECOVERY_H
#define PYFENCE_SHM_RECOVERY_H

#include "heap.h"

/* Makes this process a member, unless it is one. Hold the process's mutex. */
int pyfence_region_register(pyfence_region *region);

/* Before a fork: a member whose lock is on the description `locks`, or 0. A child may become it. */
uint64_t pyfence_region_register_child(pyfence_region *region, int locks);
void pyfence_region_become(pyfence_region *region, uint64_t id);

/* When it holds nothing any more. */
void pyfence_region_unregister(pyfence_region *region);

/* Takes the grants of dead members away, and says whether there were any. It makes a system call
 * for each other member that has one. */
bool pyfence_region_reap_grants(pyfence_region *region);

/* Takes the holds and hazard pointers of dead members away, frees what is out of use, and gives
 * back the memory of blocks that have been free for a second. One member at a time does this for
 * all, a few times a second. */
void pyfence_heap_sweep_if_due(pyfence_heap *heap);

/* Sweeps now, and gives back the memory of every free block. */
void pyfence_heap_shrink(pyfence_heap *heap);

/* Like pyfence_heap_take(), but short of memory it first shrinks. */
int pyfence_heap_allocate(pyfence_heap *heap, uint64_t size, pyfence_mapping **mapping);

/* Is any block but a guarded one in use? */
bool pyfence_heap_in_use(pyfence_heap *heap);

#endif
