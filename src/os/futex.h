/* Sleeping on a word. */
#ifndef PYFENCE_OS_FUTEX_H
#define PYFENCE_OS_FUTEX_H

#include <stdbool.h>

#include "clock.h"

#ifdef __cplusplus
extern "C" {
#endif

/* Sleeps for up to `ns` while the word, of 4 or 8 bytes, holds `old`. It may return early. Where
 * a wake-up could be missed it sleeps no longer than `backoff_ns`. */
void pyfence_os_wait(const void *word, unsigned size, uint64_t old, int64_t ns, int64_t backoff_ns);

/* Wakes one or all of those in pyfence_os_wait() on this word, in any process. Returns false if
 * it knows that there were none. */
bool pyfence_os_wake(const void *word, unsigned size, bool all);

#ifdef __cplusplus
}
#endif

#endif
