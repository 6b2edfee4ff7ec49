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
 * any process, that has not had that role since create or attach. To take a role back, attach
 * again: the old handle would repeat or overwrite records, and report nothing.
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

/* The start of the shared memory. The slots follow, and record n is in slot n % capacity. Each
 * block of 128 bytes has one busy writer at most. */
typedef struct pyfence_fixed_header_ {
    uint64_t tag;
    uint64_t capacity;
    uint32_t flags;
    uint32_t shutdown;
    uint32_t readable, writable; /* the events that the consumer and the producer sleep on */
    uint64_t record_size;
    uint64_t gap1[11];
    uint64_t write; /* how many records have been put, */
    uint64_t gap2[15];
    uint64_t read; /* and how many got */
    uint64_t gap3[15];
} pyfence_fixed_header_;

/* Consecutive slots that one role has found to be its own: empty for the producer, full for the
 * consumer. Until it has used them up, it need not look at the other's cursor. It keeps its own
 * here too, since the other's looking may take that cache line away. */
typedef struct pyfence_window_ {
    uint64_t position, end; /* numbers of records */
    uintptr_t origin;       /* record n is at origin + n * record_size */
    size_t ahead;           /* how far ahead of a slot the role may prefetch */
    bool streaming;         /* the role last found more than one slot */
} pyfence_window_;

/* A handle, local to its process. It owns nothing, so it needs no closing. Its fields are private,
 * and spaced so that the two roles share no cache line that either writes. Programs inline their
 * use, so those that put and get touch, and the slow paths, are part of the library's ABI. */
typedef struct pyfence_fixed_fifo {
    pyfence_fixed_header_ *shared;
    uint64_t record_size, capacity;
    uint64_t polled_size; /* record_size with PYFENCE_POLL, else 0: one test covers both */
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
void pyfence_fixed_fifo_copy_long_(void *slot, const void *record, uint64_t size);
void pyfence_fixed_fifo_wake_(uint32_t *event);

#ifdef __cplusplus
}
#endif

#if defined(__GNUC__) || defined(__clang__)
#define PYFENCE_UNLIKELY_(condition) __builtin_expect(!!(condition), 0)
#define PYFENCE_MEMCPY_ __builtin_memcpy
/* Where the size is a variable, GCC would warn of each move that the buffer is too short for. */
#define PYFENCE_HIDE_(pointer, size) \
    if (!__builtin_constant_p(size)) \
    __asm__("" : "+r"(pointer))
#else
#define PYFENCE_UNLIKELY_(condition) (condition)
#define PYFENCE_MEMCPY_ memcpy
#define PYFENCE_HIDE_(pointer, size) (void)0
#endif

PYFENCE_INLINE_ void pyfence_prefetch_(uintptr_t address, bool to_write)
{
    if (to_write)
        pyfence_prefetch_write_(address);
    else
        pyfence_prefetch_read_(address);
}

/* Up to 64 bytes. After moves of 16 GCC keeps a record in registers; after one longer memcpy it
 * goes through the stack. */
PYFENCE_INLINE_ void pyfence_copy_line_(char *to, const char *from, size_t size)
{
    size_t whole = size / 16 * 16;

    if (size >= 16)
        PYFENCE_MEMCPY_(to, from, 16);
    if (size >= 32)
        PYFENCE_MEMCPY_(to + 16, from + 16, 16);
    if (size >= 48)
        PYFENCE_MEMCPY_(to + 32, from + 32, 16);
    if (size >= 64)
        PYFENCE_MEMCPY_(to + 48, from + 48, 16);
    if (size > whole)
        PYFENCE_MEMCPY_(to + whole, from + whole, size - whole);
}

/* Copies a record to or from the next slot of a window, and hands the slot to the other role. For
 * each cache line that it copies, it asks for a later one, so that the misses overlap. */
PYFENCE_INLINE_ void pyfence_fixed_fifo_step_(pyfence_window_ *window, uint64_t *cursor,
                                              char *record, uint64_t size, bool put)
{
    uint64_t position = window->position++;
    uintptr_t slot = window->origin + (uintptr_t)(position * size);
    char *to = put ? (char *)slot : record, *from = put ? record : (char *)slot;
    size_t done = 0;

    PYFENCE_HIDE_(to, size);
    PYFENCE_HIDE_(from, size);
    if (size > 8 || PYFENCE_UNLIKELY_(position % 8 == 0))
        pyfence_prefetch_(slot + window->ahead, put);
    if (put && size >= 2048) { /* a C library can write whole lines without fetching them first */
        pyfence_fixed_fifo_copy_long_(to, from, size);
    } else {
        for (uintptr_t later = slot + window->ahead + 64; size - done > 64; done += 64) {
            pyfence_prefetch_(later + done, put);
            pyfence_copy_line_(to + done, from + done, 64);
        }
        pyfence_copy_line_(to + done, from + done, (size_t)size - done);
    }
    /* Publishes the record, or keeps our reading of it before the producer's overwriting. Pairs
     * with the acquire of this cursor in the other role's look().
     *
     *   producer                  consumer
     *   write the slot
     *   store-release `write`     load-acquire `write`
     *                             read the slot
     *   load-acquire `read`       store-release `read`
     *   overwrite the slot
     */
    pyfence_atomic_u64_store(cursor, position + 1, PYFENCE_RELEASE);
}

PYFENCE_INLINE_ int pyfence_fixed_fifo_move_(pyfence_fixed_fifo *fifo, char *record, uint64_t size,
                                             int64_t timeout_ns, bool put)
{
    pyfence_fixed_header_ *shared = fifo->shared;
    pyfence_window_ *window = put ? &fifo->writing : &fifo->reading;
    uint64_t *cursor = put ? &shared->write : &shared->read;
    bool stopped = (put && pyfence_atomic_u32_load(&shared->shutdown, PYFENCE_RELAXED)) ||
                   window->position == window->end;

    /* The step stands twice, so that with PYFENCE_POLL no test follows it. */
    if (!PYFENCE_UNLIKELY_(stopped || size != fifo->polled_size || size == 0)) {
        pyfence_fixed_fifo_step_(window, cursor, record, size, put);
        return PYFENCE_OK;
    }
    if (stopped || size != fifo->record_size) {
        int status = pyfence_fixed_fifo_open_window_(fifo, window, size, timeout_ns);

        if (status != PYFENCE_OK)
            return status;
    }
    pyfence_fixed_fifo_step_(window, cursor, record, size, put);
    if (!fifo->polled_size)
        pyfence_fixed_fifo_wake_(put ? &shared->readable : &shared->writable);
    return PYFENCE_OK;
}

/* Copies a record in. PYFENCE_INVALID unless `size` is the FIFO's record size. Where that is a
 * constant, such as a sizeof, a short record is copied without a call. */
PYFENCE_INLINE_ int pyfence_fixed_fifo_put(pyfence_fixed_fifo *fifo, const void *record,
                                           uint64_t size, int64_t timeout_ns)
{
    return pyfence_fixed_fifo_move_(fifo, (char *)(uintptr_t)record, size, timeout_ns, true);
}

/* Copies the next record out. `size` is as for put. */
PYFENCE_INLINE_ int pyfence_fixed_fifo_get(pyfence_fixed_fifo *fifo, void *record, uint64_t size,
                                           int64_t timeout_ns)
{
    return pyfence_fixed_fifo_move_(fifo, (char *)record, size, timeout_ns, false);
}

#endif
