/* Which bytes a strided view covers. */
#ifndef PYFENCE_HANDOFF_VIEW_H
#define PYFENCE_HANDOFF_VIEW_H

#include "../copy_engine.h"

typedef struct {
    uint64_t nbytes; /* of all items */
    uint64_t span;   /* from the lowest byte to just past the highest */
    uintptr_t lowest;
    bool contiguous; /* in C order */
} pyfence_footprint;

static inline uint64_t pyfence_magnitude(int64_t stride)
{
    return stride < 0 ? 0 - (uint64_t)stride : (uint64_t)stride;
}

/* Returns what is wrong with the view, or NULL. */
const char *pyfence_view_measure(const pyfence_view *view, pyfence_footprint *footprint);

/* Whether two sound views share a byte. Views that interleave, such as two tiles of one matrix, do
 * not. Where a few milliseconds cannot decide, the answer is true. */
bool pyfence_views_overlap(const pyfence_view *a, const pyfence_view *b);

#endif
