/* A FIFO of variable-length messages from one producer to one consumer, in memory that the caller
 * provides. The ordering is inside the calls: a consumer that gets a message sees all that the
 * producer wrote before it put it.
 *
 *   producer     put, put_many, reserve, commit, cancel
 *   consumer     get, drain, peek, consume
 *   anybody      shutdown, capacity, max_message
 *
 * One producer call and one consumer call may run at the same time, through one handle or two.
 * Two calls of one row may not, but for the last row. A role may move to another handle or process
 * between messages.
 *
 * Any call may return PYFENCE_CORRUPT; none touches anything outside the FIFO's memory.
 *
 * For records of one size, fixed_fifo.h is inline and faster.
 */
#ifndef PYFENCE_FIFO_H
#define PYFENCE_FIFO_H

#include <stdint.h>

#include "status.h"

#ifdef __cplusplus
extern "C" {
#endif

/* A capacity is a multiple of 8, from this up to 2^48. */
enum { PYFENCE_FIFO_MIN_CAPACITY = 256 };

/* A handle, local to its process. It owns nothing, so it needs no closing. Its fields are private,
 * and spaced so that the two roles share no cache line. */
typedef struct pyfence_fifo {
    struct pyfence_fifo_shared *shared;
    unsigned char *data;
    uint32_t *readable, *writable;
    uint64_t capacity, lap;
    uint64_t gap1[16];
    uint64_t released, reserved, reserved_at, write_hold;
    uint64_t gap2[16];
    uint64_t peeked_to, streak, read_hold;
    uint64_t gap3[16];
} pyfence_fifo;

typedef struct pyfence_span {
    const void *data;
    uint64_t size;
} pyfence_span;

/* The memory that a FIFO of this capacity needs, or 0 if the capacity is not allowed. */
uint64_t pyfence_fifo_nbytes(uint64_t capacity);

/* Makes an empty FIFO that fills `size` bytes of 8-byte aligned memory. `flags` is 0 or
 * PYFENCE_POLL. */
int pyfence_fifo_create(pyfence_fifo *fifo, void *memory, uint64_t size, unsigned flags);

/* Opens the FIFO at `memory`, of which `size` bytes may be touched. PYFENCE_FOREIGN until its
 * creator has finished. */
int pyfence_fifo_attach(pyfence_fifo *fifo, void *memory, uint64_t size);

uint64_t pyfence_fifo_capacity(const pyfence_fifo *fifo);

/* A quarter of the capacity. A longer message is PYFENCE_TOO_LARGE. */
uint64_t pyfence_fifo_max_message(const pyfence_fifo *fifo);

int pyfence_fifo_put(pyfence_fifo *fifo, const void *data, uint64_t size, int64_t timeout_ns);

/* Puts the messages in order with one wake-up for all. *sent counts them, on failure too. */
int pyfence_fifo_put_many(pyfence_fifo *fifo, const pyfence_span *messages, uint64_t count,
                          uint64_t *sent, int64_t timeout_ns);

/* Points *data at `size` bytes, 8-byte aligned, to write in place. Until commit publishes the
 * first `size` of them or cancel gives them up, other producer calls are PYFENCE_STATE. */
int pyfence_fifo_reserve(pyfence_fifo *fifo, uint64_t size, void **data, int64_t timeout_ns);
int pyfence_fifo_commit(pyfence_fifo *fifo, uint64_t size);
int pyfence_fifo_cancel(pyfence_fifo *fifo);

/* Copies the next message out and sets *size. A message longer than `room` stays, with
 * PYFENCE_TOO_SMALL and *size set. */
int pyfence_fifo_get(pyfence_fifo *fifo, void *buffer, uint64_t room, uint64_t *size,
                     int64_t timeout_ns);

/* Sees a message in place. To leave it in the FIFO and stop, return a status other than
 * PYFENCE_OK and PYFENCE_TIMEOUT. */
typedef int (*pyfence_fifo_visitor)(void *context, const void *data, uint64_t size);

/* Waits for one message, then consumes up to `limit` through `visit`, with one wake-up for all.
 * PYFENCE_OK if it consumed any; else the reason, which may be the visitor's. */
int pyfence_fifo_drain(pyfence_fifo *fifo, pyfence_fifo_visitor visit, void *context,
                       uint64_t limit, int64_t timeout_ns);

/* Points at the next message, which stays in place until consume. */
int pyfence_fifo_peek(pyfence_fifo *fifo, const void **data, uint64_t *size, int64_t timeout_ns);
int pyfence_fifo_consume(pyfence_fifo *fifo);

/* From now on the producer gets PYFENCE_SHUTDOWN, and so does the consumer once it has drained
 * what was put before. A put that overlaps this call may succeed and yet not be read. */
int pyfence_fifo_shutdown(pyfence_fifo *fifo);

#ifdef __cplusplus
}
#endif

#endif
