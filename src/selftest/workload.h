/* What a native workload is written with.
 *
 * A workload is a function, declared here and listed in workloads.c. It gets a thread of its own,
 * may start more, and has joined them when it returns. It should wait without a timeout, so that a
 * lost wake-up is a hang, which the runner reports. Any thread may call the functions below.
 */
#ifndef PYFENCE_SELFTEST_WORKLOAD_H
#define PYFENCE_SELFTEST_WORKLOAD_H

#include <stdbool.h>

#include "stress.h"
#include "text.h"

typedef void (*pyfence_workload)(pyfence_stress *stress, const pyfence_stress_options *options);

/* Starts its thread. NULL if the system refuses. */
pyfence_stress *pyfence_stress_launch(pyfence_workload workload,
                                      const pyfence_stress_options *options);

void pyfence_stress_small_rings(pyfence_stress *stress, const pyfence_stress_options *options);
void pyfence_stress_large_rings(pyfence_stress *stress, const pyfence_stress_options *options);
void pyfence_stress_wake_ups(pyfence_stress *stress, const pyfence_stress_options *options);
void pyfence_stress_fixed_fifo(pyfence_stress *stress, const pyfence_stress_options *options);
void pyfence_stress_mbarrier(pyfence_stress *stress, const pyfence_stress_options *options);
void pyfence_stress_signal(pyfence_stress *stress, const pyfence_stress_options *options);
void pyfence_stress_copy_engine(pyfence_stress *stress, const pyfence_stress_options *options);

/* False once the time is up, or something has failed. It orders nothing. */
bool pyfence_stress_going(const pyfence_stress *stress);

/* Adds to what has been checked. This is also the sign of life, so call it many times a second. */
void pyfence_stress_count(pyfence_stress *stress, uint64_t count, uint64_t nbytes);

/* Fails the run. Only the first failure is kept. */
PYFENCE_PRINTF(2) void pyfence_stress_fail(pyfence_stress *stress, const char *format, ...);

/* Runs at the first failure or hang, on the thread that found it. It appends the state of things
 * to `text` with pyfence_text_add(), and frees the threads that wait, if it can. */
typedef void (*pyfence_stress_rescue)(void *context, char *text);

/* Sets the rescue. Set NULL before its context goes away. */
void pyfence_stress_on_failure(pyfence_stress *stress, pyfence_stress_rescue rescue, void *context);

#endif
