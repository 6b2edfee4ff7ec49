/* For the binding through cffi: the usual case of each call that locks and semaphores share. None
 * of them waits. */
#ifndef PYFENCE_GATE_CALLS_H
#define PYFENCE_GATE_CALLS_H

#include "sync/sync_calls.h"

#ifdef __cplusplus
extern "C" {
#endif

/* These take only what is free now. The second begins a `with` block. */
bool pyfence_gate_try_acquire(pyfence_sync *gate);
bool pyfence_gate_try_enter(pyfence_sync *gate);

/* These release a lock only if this thread holds it. The second ends a `with` block. */
int pyfence_gate_try_release(pyfence_sync *gate);
int pyfence_gate_try_exit(pyfence_sync *gate);

/* How many could acquire it now. It does not look for the dead. */
uint64_t pyfence_gate_free_count(pyfence_sync *gate);

#ifdef __cplusplus
}
#endif

#endif
