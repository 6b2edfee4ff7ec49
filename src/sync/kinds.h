/* What each kind of object gives to the calls that serve all. */
#ifndef PYFENCE_SYNC_KINDS_H
#define PYFENCE_SYNC_KINDS_H

#include "cells.h"

/* They are as the calls of the same names in sync_calls.h. */
typedef struct {
    int (*step)(pyfence_sync *sync, pyfence_sync_wait *wait);
    void (*cancel)(pyfence_sync *sync, pyfence_sync_wait *wait);
    void (*look)(pyfence_sync *sync, bool check, pyfence_sync_state *state);
} pyfence_sync_kind;

extern const pyfence_sync_kind pyfence_lock_kind, pyfence_semaphore_kind, pyfence_event_kind,
    pyfence_condition_kind, pyfence_barrier_kind;

/* Makes all the steps of a wait. */
static inline int pyfence_sync_finish(const pyfence_sync_kind *kind, pyfence_sync *sync,
                                      pyfence_sync_wait *wait)
{
    do
        wait->status = kind->step(sync, wait);
    while (wait->status == PYFENCE_AGAIN);
    return wait->status;
}

static inline pyfence_sync_wait pyfence_sync_wait_of(uint64_t operation, int64_t timeout_ns)
{
    pyfence_sync_wait wait = {0, 0, NULL, PYFENCE_AGAIN, 0, 0, 0, 0, 0, 0, 0, 0};

    wait.operation = operation, wait.timeout_ns = timeout_ns;
    return wait;
}

#endif
