/* Copying from one strided view to another: checked and planned first, and carried out later. */
#ifndef PYFENCE_HANDOFF_STRIDED_H
#define PYFENCE_HANDOFF_STRIDED_H

#include "../copy_engine.h"

typedef struct {
    uint64_t length; /* in dest */
    uint64_t given;  /* in src */
    int64_t to, from;
} pyfence_axis;

/* Only the first `ndim` axes need to be kept. */
typedef struct {
    char *to;
    const char *from;
    uint64_t itemsize;
    uint64_t nbytes, given; /* in dest and in src */
    enum {
        PYFENCE_PAD_AXES, /* zeros go past `given` along each axis */
        PYFENCE_PAD_TAIL, /* dest is contiguous: they go after its first `given` bytes */
        PYFENCE_PAD_REST  /* src is contiguous, and may end anywhere in dest's C order */
    } padding;
    unsigned ndim;
    pyfence_axis axes[PYFENCE_VIEW_MAX_AXES];
} pyfence_strided;

/* Returns why the views do not go together, or NULL. copy_engine.h has the rules. */
const char *pyfence_strided_plan(pyfence_strided *copy, const pyfence_view *dest,
                                 const pyfence_view *src, bool zero_fill);

/* The views must not overlap. A release store can then publish what it wrote. */
void pyfence_strided_copy(const pyfence_strided *copy);

#ifdef __cplusplus
extern "C" {
#endif

/* Copies the items of a view in C order, and returns their bytes: 0 if the view is not sound. */
uint64_t pyfence_strided_pack(void *to, const pyfence_view *from);

#ifdef __cplusplus
}
#endif

#endif
