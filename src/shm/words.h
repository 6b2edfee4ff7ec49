/* Sequentially consistent access to a shared word.
 *
 * Ownership rests on arguments of one form: each side announces itself and then looks for the
 * other, so at least one of them sees the other. These give all such steps a single order. Hints
 * and counters that no such argument needs use pyfence_word() instead.
 */
#ifndef PYFENCE_SHM_WORDS_H
#define PYFENCE_SHM_WORDS_H

#include "../handoff/ring.h"

PYFENCE_HOT uint64_t pyfence_load(const uint64_t *word)
{
    return pyfence_atomic_u64_load(word, PYFENCE_SEQ_CST);
}

PYFENCE_HOT void pyfence_store(uint64_t *word, uint64_t value)
{
    pyfence_atomic_u64_store(word, value, PYFENCE_SEQ_CST);
}

PYFENCE_HOT bool pyfence_swap(uint64_t *word, uint64_t old, uint64_t value)
{
    return pyfence_atomic_u64_compare_exchange(word, &old, value, PYFENCE_SEQ_CST);
}

/* The caller is the only one to change this bit, so adding sets it and subtracting clears it. */
PYFENCE_HOT void pyfence_set_bit(uint64_t *words, uint64_t bit, bool value)
{
    uint64_t mask = (uint64_t)1 << bit % 64, *word = words + bit / 64;

    if (!(pyfence_word(word) & mask) == value)
        pyfence_atomic_u64_fetch_add(word, value ? mask : 0 - mask, PYFENCE_SEQ_CST);
}

PYFENCE_HOT int64_t pyfence_time(const int64_t *word)
{
    return pyfence_atomic_i64_load(word, PYFENCE_RELAXED);
}

PYFENCE_HOT void pyfence_time_set(int64_t *word, int64_t value)
{
    pyfence_atomic_i64_store(word, value, PYFENCE_RELAXED);
}

#endif
