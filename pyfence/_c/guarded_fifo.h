/* A FIFO handle that Python threads may share and whose slots Python objects may pin.
 *
 * Each end has a lock, held within one call and never across a wait. So a Python exception can
 * neither leave it locked nor split an operation in two. Unless it takes a timeout, a call does not
 * wait for the other side: the caller waits with the wait functions and tries again.
 */
#ifndef PYFENCE_GUARDED_FIFO_H
#define PYFENCE_GUARDED_FIFO_H

#include "handoff/fifo_private.h"

#ifdef __cplusplus
extern "C" {
#endif

/* A slot that must not be reused. The caller zeroes it, and keeps it until unpin. */
typedef struct pyfence_pin {
    const void *data;
    uint64_t size, thread;
    struct pyfence_guarded *guarded;
    uint64_t position, forks;
    struct pyfence_end *end;
    struct pyfence_pin *older, *newer;
} pyfence_pin;

typedef struct pyfence_end {
    uint32_t locked;
    uint32_t pins; /* with those that were inherited through fork(), which are not in the list */
    pyfence_pin *oldest, *newest;
    pyfence_pin *open; /* the reservation being written */
    uint64_t gap[16];
} pyfence_end;

typedef struct pyfence_guarded {
    pyfence_fifo fifo;
    bool several; /* Python objects have used it */
    pyfence_end producer, consumer;
    uint64_t forks;
} pyfence_guarded;

/* Copies of messages that are still in the FIFO. */
typedef struct pyfence_batch {
    char *bytes;       /* `room` of them */
    uint64_t *offsets; /* `most` + 1 of them; message i runs from offsets[i] to offsets[i + 1] */
    uint64_t room, most;
    uint64_t size, count; /* of what was found; if that is too much, it was not all copied */
    uint64_t from, to;    /* positions */
} pyfence_batch;

/* A batch of one short message, which takes a binding one allocation. */
typedef struct pyfence_short_batch {
    pyfence_batch batch;
    char bytes[448];
} pyfence_short_batch;

/* Says whether `guarded` can stand in for `fresh`, a newer handle on the same address. */
bool pyfence_guarded_reuse(pyfence_guarded *guarded, const pyfence_guarded *fresh);

/* In a forked child, whose copies of the locks, pins and reservation are the parent's. */
void pyfence_guarded_forget(pyfence_guarded *guarded);

/* Goes on from message number *sent. */
int pyfence_guarded_put(pyfence_guarded *guarded, const pyfence_span *messages, uint64_t count,
                        uint64_t *sent);
int pyfence_guarded_put_one(pyfence_guarded *guarded, const char *data, uint64_t size);
int pyfence_guarded_get(pyfence_guarded *guarded, void *buffer, uint64_t room, uint64_t *size);
int pyfence_guarded_shutdown(pyfence_guarded *guarded);

/* Taking messages in two steps, so that an exception between them loses none. `consume` is
 * PYFENCE_STATE if another thread was first. */
int pyfence_guarded_copy(pyfence_guarded *guarded, pyfence_batch *batch, uint64_t limit);
int pyfence_guarded_consume(pyfence_guarded *guarded, const pyfence_batch *batch);

/* The same for one short message. The first gives its size, or -1 whatever is in the way. It
 * may wait once, before it takes the lock. */
int pyfence_guarded_copy_short(pyfence_guarded *guarded, pyfence_short_batch *one,
                               int64_t timeout_ns);
int pyfence_guarded_consume_short(pyfence_guarded *guarded, const pyfence_short_batch *one);

/* Consumes a message and pins it. */
int pyfence_guarded_borrow(pyfence_guarded *guarded, pyfence_pin *pin, uint64_t thread);

/* Opens a reservation and pins it. `finish` publishes `size` bytes or gives the reservation up;
 * `viewed` says that a view can still write to it. */
int pyfence_guarded_reserve(pyfence_guarded *guarded, pyfence_pin *pin, uint64_t thread,
                            uint64_t size);
int pyfence_guarded_finish(pyfence_pin *pin, bool publish, uint64_t size, bool viewed);

/* Safe on any pin, used or not. It has the type through which an owner of views calls it. */
void pyfence_guarded_unpin(void *pin);

/* Whether any view in this process still shows the ring. */
bool pyfence_guarded_viewed(pyfence_guarded *guarded);

/* Why the caller could not put or get: PYFENCE_STATE if it has a reservation open, PYFENCE_INVALID
 * if its own pins are in the way, else PYFENCE_OK, and waiting may help. */
int pyfence_guarded_why_full(pyfence_guarded *guarded, uint64_t thread, uint64_t size,
                             bool reserving);
int pyfence_guarded_why_empty(pyfence_guarded *guarded, uint64_t thread);

int pyfence_guarded_wait_room(pyfence_guarded *guarded, uint64_t size, bool reserving,
                              int64_t timeout_ns);
int pyfence_guarded_wait_message(pyfence_guarded *guarded, int64_t timeout_ns);

#ifdef __cplusplus
}
#endif

/* The holder is copying one batch at most, so this ends soon. */
void pyfence_end_lock(pyfence_end *end);

PYFENCE_HOT bool pyfence_end_try_lock(pyfence_end *end)
{
    return pyfence_atomic_u32_exchange(&end->locked, 1, PYFENCE_ACQUIRE) == 0;
}

PYFENCE_HOT void pyfence_end_unlock(pyfence_end *end)
{
    pyfence_atomic_u32_store(&end->locked, 0, PYFENCE_RELEASE);
}

#endif
