/* What a binding needs of the split barrier, to wait in parts. */
#ifndef PYFENCE_HANDOFF_MBARRIER_PRIVATE_H
#define PYFENCE_HANDOFF_MBARRIER_PRIVATE_H

#include "../mbarrier.h"

#ifdef __cplusplus
extern "C" {
#endif

/* Goes on with a wait that began before any inval. Unlike a new wait, it succeeds if its phase
 * completed first, so the last to arrive may end the barrier while the others are still waking. */
int pyfence_mbarrier_keep_waiting(pyfence_mbarrier *barrier, unsigned token, int64_t timeout_ns);

/* What the current phase still waits for, to explain a timeout. It orders nothing. */
void pyfence_mbarrier_outstanding(const pyfence_mbarrier *barrier, uint32_t *arrivals,
                                  int64_t *nbytes);

#ifdef __cplusplus
}
#endif

#endif
