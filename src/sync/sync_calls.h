/* What the bindings need of locks and their kin, beyond lock.h, whose handles all start with a
 * pyfence_sync. */
#ifndef PYFENCE_SYNC_CALLS_H
#define PYFENCE_SYNC_CALLS_H

#include "../lock.h"
#include "../shm/segment_calls.h"

#ifdef __cplusplus
extern "C" {
#endif

/* It owns nothing, and is valid for as long as the segment that it was opened on. */
typedef struct {
    struct pyfence_sync_object *shared;
    struct pyfence_region *region;
    uint64_t kind, cell, setting;
    uint64_t consumer; /* a semaphore: the member that last acquired through this handle */
} pyfence_sync;

/* `value` is a lock's poison, a semaphore's permits or a barrier's parties. */
typedef struct {
    uint64_t kind, value;
    int64_t timeout_ns; /* what Python's Barrier.wait() takes by default */
} pyfence_sync_settings;

/* A named object is in the first of these cells, and a named condition's lock in the second. */
enum { PYFENCE_NAMED_CELL = 1, PYFENCE_NAMED_LOCK_CELL = 2 };

/* A file with one object, or an empty arena. */
int pyfence_sync_make(pyfence_segment **segment, pyfence_name name,
                      const pyfence_sync_settings *settings);

/* Another object in an arena, or PYFENCE_TOO_SMALL if that is full. One of PYFENCE_KIND_ARENA is
 * only a zeroed word, which `word` finds in the segment's data. */
int pyfence_sync_place(pyfence_sync *sync, pyfence_segment *arena,
                       const pyfence_sync_settings *settings);
uint64_t pyfence_sync_word(const pyfence_sync *sync);

int pyfence_sync_open(pyfence_sync *sync, pyfence_segment *segment, uint64_t kind, uint64_t cell);

enum {
    PYFENCE_WAIT_LOCK,
    PYFENCE_WAIT_RECOVER,
    PYFENCE_WAIT_PERMIT,
    PYFENCE_WAIT_BORROW,
    PYFENCE_WAIT_EVENT,
    PYFENCE_WAIT_CONDITION,
    PYFENCE_WAIT_BARRIER,
    PYFENCE_WAIT_BARRIER_ACTION /* the last to arrive must then call pyfence_barrier_open() */
};

/* Zero it, set `status` to PYFENCE_AGAIN, and set the first two, or for a condition three. */
typedef struct {
    uint64_t operation;
    int64_t timeout_ns;
    pyfence_sync *condition;

    int status;      /* of the latest step */
    uint64_t result; /* recover: whether it is marked. A barrier: the index */
    uint64_t depth;  /* a condition: how often the lock was held, while it is not */

    uint64_t phase, seen, record, crowd;
    int64_t since, lease;
} pyfence_sync_wait;

/* Waits for a tenth of a second or so at most. PYFENCE_AGAIN if the wait goes on. For a condition,
 * `sync` is its lock. */
int pyfence_sync_step(pyfence_sync *sync, pyfence_sync_wait *wait);

/* Withdraws a wait, and gives back what its last step took. That of a condition may then be
 * continued, to get the lock back. */
void pyfence_sync_cancel(pyfence_sync *sync, pyfence_sync_wait *wait);

typedef struct {
    uint64_t value;   /* free permits, of which a lock has one; 1 if an event is set */
    uint64_t waiting; /* at a condition or a barrier */
    uint64_t depth;   /* how often this process holds a lock */
    bool mine;        /* this thread holds it */
    bool damaged;     /* a lock is marked, or a barrier broken */
    int64_t timeout_ns;
} pyfence_sync_state;

/* With `check`, it first clears up after the dead. */
void pyfence_sync_look(pyfence_sync *sync, bool check, pyfence_sync_state *state);

/* Releases a lock only if this thread holds it, or gives PYFENCE_STATE. */
int pyfence_lock_leave(pyfence_sync *lock);

int pyfence_condition_wake(pyfence_sync *condition, const pyfence_sync *lock, uint64_t count);

/* Lets the parties go after the action. PYFENCE_BROKEN if that has come too late. */
int pyfence_barrier_open(pyfence_sync *barrier, pyfence_sync_wait *wait);

#ifdef __cplusplus
}
#endif

#endif
