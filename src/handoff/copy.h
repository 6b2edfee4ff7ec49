/* Moving payloads: copies that a release store can publish, and cache hints. */
#ifndef PYFENCE_HANDOFF_COPY_H
#define PYFENCE_HANDOFF_COPY_H

#include <stdint.h>
#include <string.h>

#include "../atomics.h"
#include "../os/compiler.h"

/* Call between writing `size` bytes and the release that publishes them. A C library may write a
 * large block with non-temporal stores, and on x86 a release store does not order those. */
PYFENCE_HOT void pyfence_copy_settle(uint64_t size)
{
#if defined(__x86_64__) || defined(__i386__) || defined(_M_X64) || defined(_M_IX86)
    if (size >= 2048)
        PYFENCE_IO_WMB();
#else
    (void)size;
#endif
}

enum { PYFENCE_SHORT_COPY = 64 };

/* Up to PYFENCE_SHORT_COPY bytes, as overlapping moves and without a call. */
PYFENCE_HOT void pyfence_copy_short(void *destination, const void *source, uint64_t size)
{
    char *to = (char *)destination;
    const char *from = (const char *)source;

    if (size >= 32) {
        memmove(to, from, 16);
        memmove(to + 16, from + 16, 16);
        memmove(to + size - 32, from + size - 32, 16);
        memmove(to + size - 16, from + size - 16, 16);
    } else if (size >= 16) {
        memmove(to, from, 16);
        memmove(to + size - 16, from + size - 16, 16);
    } else if (size >= 8) {
        memmove(to, from, 8);
        memmove(to + size - 8, from + size - 8, 8);
    } else if (size >= 4) {
        memmove(to, from, 4);
        memmove(to + size - 4, from + size - 4, 4);
    } else if (size > 0) {
        to[0] = from[0];
        to[size / 2] = from[size / 2];
        to[size - 1] = from[size - 1];
    }
}

PYFENCE_HOT void pyfence_copy(void *destination, const void *source, uint64_t size)
{
    if (size <= PYFENCE_SHORT_COPY) {
        pyfence_copy_short(destination, source, size);
    } else {
        memmove(destination, source, (size_t)size);
        pyfence_copy_settle(size);
    }
}

/* The cache hints are in a public header only because fixed_fifo.h inlines them. */
#define pyfence_prefetch_read pyfence_prefetch_read_
#define pyfence_prefetch_write pyfence_prefetch_write_

#endif
