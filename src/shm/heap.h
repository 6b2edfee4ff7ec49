/* Blocks: the memory of a segment that comes and goes, in ranges of its file beyond the mapped
 * part.
 *
 * A block is in use while any member holds it, and while it is queued at a place that some receiver
 * has yet to pass. Whoever ends the last of these frees it. Each change is one atomic step and no
 * lock is taken, so a member that is stopped keeps only its own blocks, and what a killed one held
 * can be told from its bits.
 *
 *   sender                  receiver                    whoever frees
 *   set its bit             set its bit                 read the state
 *   free -> held            move its cursor past        see that all cursors have passed
 *   fill; held -> queued    read the block              see that no bit is set
 *   publish; clear its bit  clear its bit               state -> free, unless it has changed
 *
 * A block that many use for a moment each, as a queue's are, is guarded by hazard pointers instead
 * of bits. It can be free while one names it, but is neither reused nor given back until none does.
 * So no page is given back while anyone may still read it.
 */
#ifndef PYFENCE_SHM_HEAP_H
#define PYFENCE_SHM_HEAP_H

#include "mappings.h"

/* A handle's view of the blocks. The process must be a member. */
typedef struct pyfence_heap {
    pyfence_region *region;
    bool (*passed)(const struct pyfence_heap *heap, uint64_t until);
    uint64_t spare; /* no memory is taken while free blocks have more than this */
} pyfence_heap;

void pyfence_heap_format(pyfence_region *region);

/* A block that is held and mapped, with memory for `size` bytes. It takes a free one if it can. */
int pyfence_heap_take(pyfence_heap *heap, uint64_t size, pyfence_mapping **mapping);

/* For the holder that took it: the block is in use until that place, or no longer. */
void pyfence_block_enqueue(pyfence_mapping *mapping, uint64_t until);
void pyfence_block_dequeue(pyfence_mapping *mapping);

/* Ends a hold. */
void pyfence_heap_release(pyfence_heap *heap, pyfence_mapping *mapping);

/* Frees a block if it is out of use. */
void pyfence_heap_collect(pyfence_heap *heap, uint64_t number, pyfence_block *block);

/* Gives the memory of a warm block back, if it can still be had in this state. */
bool pyfence_heap_discard(pyfence_heap *heap, uint64_t number, uint64_t state);

#endif
