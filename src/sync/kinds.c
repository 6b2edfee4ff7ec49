#include "kinds.h"

#include <string.h>

static const pyfence_sync_kind *kind_of(const pyfence_sync *sync)
{
    switch (sync->kind) {
    case PYFENCE_KIND_LOCK:
    case PYFENCE_KIND_RLOCK:
        return &pyfence_lock_kind;
    case PYFENCE_KIND_SEMAPHORE:
    case PYFENCE_KIND_BOUNDED_SEMAPHORE:
        return &pyfence_semaphore_kind;
    case PYFENCE_KIND_CONDITION:
        return &pyfence_condition_kind;
    case PYFENCE_KIND_BARRIER:
        return &pyfence_barrier_kind;
    default:
        return &pyfence_event_kind;
    }
}

int pyfence_sync_step(pyfence_sync *sync, pyfence_sync_wait *wait)
{
    return wait->status = kind_of(wait->condition ? wait->condition : sync)->step(sync, wait);
}

void pyfence_sync_cancel(pyfence_sync *sync, pyfence_sync_wait *wait)
{
    kind_of(wait->condition ? wait->condition : sync)->cancel(sync, wait);
    if (wait->status == PYFENCE_OK)
        wait->status = PYFENCE_TIMEOUT; /* so that nothing is given back twice */
}

void pyfence_sync_look(pyfence_sync *sync, bool check, pyfence_sync_state *state)
{
    memset(state, 0, sizeof *state);
    kind_of(sync)->look(sync, check, state);
}
