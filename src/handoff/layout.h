/* The word that starts every shared layout: a magic number in its low half and a version in its
 * high half. It is published last, so nobody attaches to a half-made object. */
#ifndef PYFENCE_HANDOFF_LAYOUT_H
#define PYFENCE_HANDOFF_LAYOUT_H

#include <stddef.h>

#include "../atomics.h"
#include "../status.h"

/* On a little-endian machine the magic number reads as these four letters. */
#define PYFENCE_TAG(a, b, c, d, version) \
    ((uint64_t)(version) << 32 | (uint64_t)(d) << 24 | (c) << 16 | (b) << 8 | (a))

static inline int pyfence_layout_fits(const void *memory, uint64_t size, uint64_t needed)
{
    if (!memory)
        return PYFENCE_INVALID;
    if ((uintptr_t)memory % 8)
        return PYFENCE_MISALIGNED;
    return size < needed ? PYFENCE_TOO_SMALL : PYFENCE_OK;
}

/* Withdraws whatever the memory held, and zeroes its first `nbytes`. */
static inline void pyfence_layout_clear(void *memory, size_t nbytes)
{
    for (size_t i = 0; i < nbytes / 8; i++)
        pyfence_atomic_u64_store((uint64_t *)memory + i, 0, PYFENCE_RELAXED);
}

static inline void pyfence_layout_publish(uint64_t *word, uint64_t tag)
{
    /* Publishes the rest of the layout. Pairs with the acquire in pyfence_layout_find(). */
    pyfence_atomic_u64_store(word, tag, PYFENCE_RELEASE);
}

static inline int pyfence_layout_find(const void *memory, uint64_t size, uint64_t needed,
                                      uint64_t tag)
{
    int status = pyfence_layout_fits(memory, size, needed);
    uint64_t found;

    if (status != PYFENCE_OK)
        return status;
    found = pyfence_atomic_u64_load((const uint64_t *)memory, PYFENCE_ACQUIRE);
    if (found == tag)
        return PYFENCE_OK;
    return (uint32_t)found == (uint32_t)tag ? PYFENCE_WRONG_VERSION : PYFENCE_FOREIGN;
}

/* For an object already attached: has nothing overwritten its start? */
static inline bool pyfence_layout_intact(const uint64_t *word, uint64_t tag)
{
    return pyfence_atomic_u64_load(word, PYFENCE_RELAXED) == tag;
}

#endif
