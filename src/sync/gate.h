/* Waiting for a lock or a permit.
 *
 * Whoever finds it free takes it, though others wait: handing it over in order would cost a context
 * switch each time. A release wakes one sleeper. If that one comes too late twice, the holder is a
 * busy one. It then polls at intervals and is not woken again, so the holder makes few system
 * calls.
 *
 * A waiter that has waited for a millisecond claims the turn, the oldest first, and then nobody
 * else may take until it has. Turns are a millisecond apart, unless somebody has waited for long. A
 * claimant that leaves a free lock alone for 20 ms is stopped or dead, and loses its turn. Nothing
 * else is recorded of a waiter, so a killed one leaves nothing to clear up.
 */
#ifndef PYFENCE_SYNC_GATE_H
#define PYFENCE_SYNC_GATE_H

#include "cells.h"

/* look and take give PYFENCE_TIMEOUT for "not now". Any other failure ends the wait. */
typedef struct {
    int (*look)(pyfence_sync *sync, const pyfence_sync_wait *wait);
    int (*take)(pyfence_sync *sync, pyfence_sync_wait *wait);
    void (*check)(pyfence_sync *sync); /* frees what the dead hold */
} pyfence_gate;

/* May one who has not waited take it? */
PYFENCE_HOT bool pyfence_gate_open(const pyfence_sync *sync)
{
    return !pyfence_word(&sync->shared->turn);
}

/* Call after the seq_cst read-modify-write that frees it. */
PYFENCE_HOT void pyfence_gate_wake(pyfence_sync *sync)
{
    pyfence_sync_object *shared = sync->shared;

    /* Either this sees that the turn has ended, or whoever ends it sees what was freed. */
    if (PYFENCE_RARELY(pyfence_load(&shared->turn)))
        pyfence_crowd_wake(&shared->first, true);
    else
        pyfence_crowd_wake(&shared->waiters, false);
}

void pyfence_gate_wake_everybody(pyfence_sync *sync);

int pyfence_gate_step(pyfence_sync *sync, const pyfence_gate *gate, pyfence_sync_wait *wait);

/* Ends a wait whose last step gave PYFENCE_AGAIN. */
void pyfence_gate_leave(pyfence_sync *sync, const pyfence_gate *gate, pyfence_sync_wait *wait);

#endif
