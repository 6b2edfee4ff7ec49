/* The inline calls of seqlock.h, on a sequence and a value of two words that follows it. */
#include "seqlock.h"

void pyfence_pair_write(uint64_t *shared, uint64_t value)
{
    uint64_t pair[2] = {value, value};

    pyfence_seqlock_write(shared, shared + 1, pair, sizeof pair);
}

/* 10 times the first word plus the second, or -1 if the try failed. */
int pyfence_pair_try_read(const uint64_t *shared)
{
    uint64_t pair[2];

    return pyfence_seqlock_try_read(shared, shared + 1, pair, sizeof pair)
               ? (int)(10 * pair[0] + pair[1])
               : -1;
}
