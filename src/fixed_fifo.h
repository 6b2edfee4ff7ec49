/* A FIFO of records of one size, from one producer to one consumer, in memory that the caller
 * provides. It does less than fifo.h and is faster: a record has no header, and put and get are
 * inline. A consumer that gets a record sees all that the producer wrote before it put it.
 *
 *   producer     put
 *   consumer     get
 *   anybody      shutdown, capacity, record_size
 *
 * One put and one get may run at the same time, through one handle or two. Two of a kind may not.
 * A handle remembers where its roles stand. So between records a role may move to any handle, in
 * any process, that has not had that role since create or attach.
 *
 * Any call may return PYFENCE_CORRUPT; none touches anything outside the FIFO's memory.
 */
#ifndef PYFENCE_FIXED_FIFO_H
#define PYFENCE_FIXED_FIFO_H

#include <stddef.h>
#if !defined(__GNUC__) && !defined(__clang__)
#include <string.h>
#endif

#include "atomics.h"
#include "status.h"

#ifdef __cplusplus
extern "C" {
#endif

/* Consecutive slots that one role has found to be its own: empty for the producer, full for the
 * consumer. Until it has used them up, it need not look at the other's cursor. */
typedef struct pyfence_window_ {
    uint64_t position, end; /* numbers of records */
    uintptr_t origin;       /* record n is at origin + n * record_size */
    size_t ahead;           /* the role also owns so many bytes after each slot */
    uint64_t *cursor;       /* shared: the position, for the other role to see */
    uint32_t *event;        /* shared: what the other role sleeps on, or NULL if it polls */
    bool streaming;         /* the role last found more than one slot */
} pyfence_window_;

/* A handle, local to its process. It owns nothing, so it needs no closing. Its fields are private,
 * and spaced so that the two roles share no cache line that either writes. */
typedef struct pyfence_fixed_fifo {
    void *memory;
    uint32_t *shutdown;
    uint64_t record_size, capacity;
    uint64_t gap1[16];
    pyfence_window_ writing;
    uint64_t gap2[16];
    pyfence_window_ reading;
    uint64_t gap3[16];
} pyfence_fixed_fifo;

/* The memory for `capacity` records, or 0 unless they take from 1 to 2^48 bytes together. */
uint64_t pyfence_fixed_fifo_nbytes(uint64_t record_size, uint64_t capacity);

/* Makes an empty FIFO of as many records as fit in `size` bytes of 8-byte aligned memory. It is
 * fastest if that is aligned to 128. `flags` is 0 or PYFENCE_POLL. */
int pyfence_fixed_fifo_create(pyfence_fixed_fifo *fifo, void *memory, uint64_t size,
                              uint64_t record_size, unsigned flags);

/* Opens the FIFO at `memory`, of which `size` bytes may be touched. PYFENCE_FOREIGN until its
 * creator has finished. */
int pyfence_fixed_fifo_attach(pyfence_fixed_fifo *fifo, void *memory, uint64_t size);

uint64_t pyfence_fixed_fifo_record_size(const pyfence_fixed_fifo *fifo);
uint64_t pyfence_fixed_fifo_capacity(const pyfence_fixed_fifo *fifo);

/* From now on the producer gets PYFENCE_SHUTDOWN, and so does the consumer once it has got what
 * was put before. A put that overlaps this call may succeed and yet not be read. */
int pyfence_fixed_fifo_shutdown(pyfence_fixed_fifo *fifo);

/* The slow paths of put and get. */
int pyfence_fixed_fifo_open_window_(pyfence_fixed_fifo *fifo, pyfence_window_ *window,
                                    uint64_t size, int64_t timeout_ns);
void pyfence_fixed_fifo_wake_(uint32_t *event);

#ifdef __cplusplus
}
#endif

#if defined(__GNUC__) || defined(__clang__)
#define PYFENCE_UNLIKELY_(condition) __builtin_expect(!!(condition), 0)
#define PYFENCE_MEMCPY_ __builtin_memcpy
#define PYFENCE_HIDE_(pointer) __asm__("" : "+r"(pointer))
#else
#define PYFENCE_UNLIKELY_(condition) (condition)
#define PYFENCE_MEMCPY_ memcpy
#define PYFENCE_HIDE_(pointer) (void)0
#endif

/* Copies a record a cache line at a time, and for each asks for one from `later` on. So the misses
 * overlap, and no C library gets to use non-temporal stores, which a release would not order. */
PYFENCE_INLINE_ void pyfence_fixed_fifo_copy_(void *to, const void *from, size_t size,
                                              uintptr_t later, bool to_write)
{
    if (size > 64) { /* or GCC warns of a short buffer whenever the size is a variable */
        PYFENCE_HIDE_(to);
        PYFENCE_HIDE_(from);
    }
    for (size_t done = 0;; done += 64) {
        if (to_write)
            pyfence_prefetch_write_(later + done);
        else
            pyfence_prefetch_read_(later + done);
        if (size - done <= 64) {
            PYFENCE_MEMCPY_((char *)to + done, (const char *)from + done, size - done);
            return;
        }
        PYFENCE_MEMCPY_((char *)to + done, (const char *)from + done, 64);
    }
}

/* Copies a record in. PYFENCE_INVALID unless `size` is the FIFO's record size. Where that is a
 * constant, such as a sizeof, a short record is copied without a call. */
PYFENCE_INLINE_ int pyfence_fixed_fifo_put(pyfence_fixed_fifo *fifo, const void *record,
                                           uint64_t size, int64_t timeout_ns)
{
    pyfence_window_ *window = &fifo->writing;
    uint64_t *cursor = window->cursor, position;
    uint32_t *event = window->event;
    uintptr_t slot;

    if (PYFENCE_UNLIKELY_(window->position == window->end || size != fifo->record_size ||
                          pyfence_atomic_u32_load(fifo->shutdown, PYFENCE_RELAXED))) {
        int status = pyfence_fixed_fifo_open_window_(fifo, window, size, timeout_ns);

        if (status != PYFENCE_OK)
            return status;
    }
    position = window->position++;
    slot = window->origin + (uintptr_t)(position * size);
    pyfence_fixed_fifo_copy_((void *)slot, record, (size_t)size, slot + window->ahead, true);
    /* Publishes the record. Pairs with the acquire of the cursor in the consumer's look().
     *
     *   producer                  consumer
     *   write the slot            load-acquire `write`
     *   store-release `write`     read the slot
     */
    pyfence_atomic_u64_store(cursor, position + 1, PYFENCE_RELEASE);
    if (PYFENCE_UNLIKELY_(event)) /* the fence costs far more than the jump */
        pyfence_fixed_fifo_wake_(event);
    return PYFENCE_OK;
}

/* Copies the next record out. `size` is as for put. */
PYFENCE_INLINE_ int pyfence_fixed_fifo_get(pyfence_fixed_fifo *fifo, void *record, uint64_t size,
                                           int64_t timeout_ns)
{
    pyfence_window_ *window = &fifo->reading;
    uint64_t *cursor = window->cursor, position;
    uint32_t *event = window->event;
    uintptr_t slot;

    if (PYFENCE_UNLIKELY_(window->position == window->end || size != fifo->record_size)) {
        int status = pyfence_fixed_fifo_open_window_(fifo, window, size, timeout_ns);

        if (status != PYFENCE_OK)
            return status;
    }
    position = window->position++;
    slot = window->origin + (uintptr_t)(position * size);
    pyfence_fixed_fifo_copy_(record, (const void *)slot, (size_t)size, slot + window->ahead, false);
    /* Keeps our reading before the producer's overwriting. Pairs with the acquire of the cursor in
     * the producer's look().
     *
     *   consumer                  producer
     *   read the slot             load-acquire `read`
     *   store-release `read`      overwrite the slot
     */
    pyfence_atomic_u64_store(cursor, position + 1, PYFENCE_RELEASE);
    if (PYFENCE_UNLIKELY_(event)) /* the fence costs far more than the jump */
        pyfence_fixed_fifo_wake_(event);
    return PYFENCE_OK;
}

#endif
