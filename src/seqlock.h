/* A sequence lock on the caller's memory, all inline: one writer that never waits, and any number
 * of readers, which write nothing and try again if a write came in between.
 *
 *   struct { uint64_t sequence; pose value; } *shared;       zeroed, in any threads or processes
 *
 *   pyfence_seqlock_write(&shared->sequence, &shared->value, &mine, sizeof mine);
 *   pyfence_seqlock_read(&shared->sequence, &shared->value, &copy, sizeof copy);
 *
 * The sequence is aligned to 8 bytes. It is twice the number of writes, plus 1 during one.
 *
 *   writer                       reader
 *   store sequence: odd          load-acquire sequence
 *   release fence                load the value
 *   store the value              acquire fence
 *   store-release sequence       load sequence: the same, and even?
 *
 * A reader's loads race with the writer's stores, so both are relaxed atomics and C11 finds no data
 * race. Between begin and end, use pyfence_seqlock_store() and _load() or those of atomics.h, and
 * act on nothing that was loaded until read_end has returned true.
 *
 * Writers must take turns by other means. One that is killed in a write leaves the sequence odd
 * until a successor has written, and one that never pauses can starve the readers of a long value.
 * A Latest (channel.h) has neither fault.
 */
#ifndef PYFENCE_SEQLOCK_H
#define PYFENCE_SEQLOCK_H

#include <stddef.h>

#include "atomics.h"

/* For a word of the private copy, which may be misaligned. */
#if defined(__GNUC__) || defined(__clang__)
#define PYFENCE_MOVE_WORD_(to, from) __builtin_memcpy(to, from, 8)
#else
#define PYFENCE_MOVE_WORD_(to, from)     \
    for (int byte = 0; byte < 8; byte++) \
    ((uint8_t *)(to))[byte] = ((const uint8_t *)(from))[byte]
#endif

/* Like memcpy, to and from memory that another thread may be using. Both take any alignment and
 * size. The aligned words within are copied whole. */
static inline void pyfence_seqlock_store(void *shared, const void *value, size_t size)
{
    uint8_t *to = (uint8_t *)shared;
    const uint8_t *from = (const uint8_t *)value;
    uint64_t word;

    for (; size > 0 && (uintptr_t)to % 8; size--)
        pyfence_atomic_u8_store(to++, *from++, PYFENCE_RELAXED);
    for (; size >= 8; size -= 8, to += 8, from += 8) {
        PYFENCE_MOVE_WORD_(&word, from);
        pyfence_atomic_u64_store((uint64_t *)(void *)to, word, PYFENCE_RELAXED);
    }
    for (; size > 0; size--)
        pyfence_atomic_u8_store(to++, *from++, PYFENCE_RELAXED);
}

static inline void pyfence_seqlock_load(const void *shared, void *copy, size_t size)
{
    const uint8_t *from = (const uint8_t *)shared;
    uint8_t *to = (uint8_t *)copy;
    uint64_t word;

    for (; size > 0 && (uintptr_t)from % 8; size--)
        *to++ = pyfence_atomic_u8_load(from++, PYFENCE_RELAXED);
    for (; size >= 8; size -= 8, to += 8, from += 8) {
        word = pyfence_atomic_u64_load((const uint64_t *)(const void *)from, PYFENCE_RELAXED);
        PYFENCE_MOVE_WORD_(to, &word);
    }
    for (; size > 0; size--)
        *to++ = pyfence_atomic_u8_load(from++, PYFENCE_RELAXED);
}

static inline void pyfence_seqlock_write_begin(uint64_t *sequence)
{
    uint64_t odd = pyfence_atomic_u64_load(sequence, PYFENCE_RELAXED) | 1;

    pyfence_atomic_u64_store(sequence, odd, PYFENCE_RELAXED);
    /* Whoever sees a later store sees that the sequence has moved. Pairs with the fence in
     * pyfence_seqlock_read_end(). */
    PYFENCE_RELEASE_FENCE();
}

static inline void pyfence_seqlock_write_end(uint64_t *sequence)
{
    uint64_t even = pyfence_atomic_u64_load(sequence, PYFENCE_RELAXED) + 1;

    /* Publishes the value. Pairs with the acquire in pyfence_seqlock_read_begin(). */
    pyfence_atomic_u64_store(sequence, even, PYFENCE_RELEASE);
}

/* It does not wait. Pass its result to read_end. */
static inline uint64_t pyfence_seqlock_read_begin(const uint64_t *sequence)
{
    return pyfence_atomic_u64_load(sequence, PYFENCE_ACQUIRE);
}

/* Is all that was loaded since read_begin of one value? */
static inline bool pyfence_seqlock_read_end(const uint64_t *sequence, uint64_t begun)
{
    PYFENCE_ACQUIRE_FENCE();
    return begun % 2 == 0 && pyfence_atomic_u64_load(sequence, PYFENCE_RELAXED) == begun;
}

static inline void pyfence_seqlock_write(uint64_t *sequence, void *shared, const void *value,
                                         size_t size)
{
    pyfence_seqlock_write_begin(sequence);
    pyfence_seqlock_store(shared, value, size);
    pyfence_seqlock_write_end(sequence);
}

/* One try. If it returns false, `copy` holds nothing of use. */
static inline bool pyfence_seqlock_try_read(const uint64_t *sequence, const void *shared,
                                            void *copy, size_t size)
{
    uint64_t begun = pyfence_seqlock_read_begin(sequence);

    pyfence_seqlock_load(shared, copy, size);
    return pyfence_seqlock_read_end(sequence, begun);
}

/* Spins until it has a whole value. Returns how many writes had been made by then. */
static inline uint64_t pyfence_seqlock_read(const uint64_t *sequence, const void *shared,
                                            void *copy, size_t size)
{
    for (;;) {
        uint64_t begun = pyfence_seqlock_read_begin(sequence);

        if (begun % 2 == 0) { /* or loading would only take cache lines from the writer */
            pyfence_seqlock_load(shared, copy, size);
            if (pyfence_seqlock_read_end(sequence, begun))
                return begun / 2;
        }
        PYFENCE_CPU_RELAX();
    }
}

#endif
