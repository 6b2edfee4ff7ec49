/* A wait is made in steps, so that a binding can serve signals between them.
 *
 * A death wakes nobody, and a waker may be killed before its system call. So no step sleeps for
 * long, and one waiter at a time looks for the dead on behalf of all.
 */
#ifndef PYFENCE_SYNC_STEPS_H
#define PYFENCE_SYNC_STEPS_H

#include "cells.h"

/* What is left of the whole wait, which begins with the first call of this. */
int64_t pyfence_step_time_left(pyfence_sync_wait *wait, int64_t now);

/* The longest sleep. */
int64_t pyfence_step_length(void);

/* Whether it is for the caller to look for the dead now. */
bool pyfence_step_check_due(pyfence_sync *sync, int64_t now);

/* One step on an event of sleep.h, whose waker wakes all. It returns what `poll` does, or
 * PYFENCE_AGAIN for PYFENCE_TIMEOUT while time is left. */
int pyfence_step_sleep(pyfence_sync_wait *wait, uint32_t *event, pyfence_poll poll, void *context);

#endif
