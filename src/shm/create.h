/* Making an object. Its file is filled in first, and gets its name last. */
#ifndef PYFENCE_SHM_CREATE_H
#define PYFENCE_SHM_CREATE_H

#include "segment_calls.h"

typedef struct {
    uint64_t kind, size;
    uint64_t least; /* the bytes at its start that get memory at once */

    /* Either may be NULL. The second says whether a namesake of this kind has lost its creator, so
     * that its name may be taken over. */
    int (*fill)(void *context, pyfence_segment *segment);
    bool (*abandoned)(void *context, pyfence_segment *namesake);
    void *context;
} pyfence_blueprint;

int pyfence_create(pyfence_segment **segment, pyfence_name name,
                   const pyfence_blueprint *blueprint);

#endif
