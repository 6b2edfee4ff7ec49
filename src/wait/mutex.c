#include "mutex.h"

#include <errno.h>

#include "../atomics.h"
#include "../os/futex.h"

enum { FREE, LOCKED, CONTENDED };
enum { LONGEST_SLEEP_NS = 1000000000, POLL_NS = 100000 };

static bool take(pyfence_mutex *mutex, uint32_t as)
{
    /* Pairs with the release in pyfence_mutex_unlock(). */
    return pyfence_atomic_u32_exchange(&mutex->state, as, PYFENCE_ACQUIRE) == FREE;
}

void pyfence_mutex_lock(pyfence_mutex *mutex)
{
    int cause;

    /* This may hide a sleeper for a moment, but the next exchange shows it again. */
    if (take(mutex, LOCKED))
        return;
    for (cause = errno; !take(mutex, CONTENDED); errno = cause)
        pyfence_os_wait(&mutex->state, sizeof mutex->state, CONTENDED, LONGEST_SLEEP_NS, POLL_NS);
}

void pyfence_mutex_unlock(pyfence_mutex *mutex)
{
    if (pyfence_atomic_u32_exchange(&mutex->state, FREE, PYFENCE_RELEASE) == CONTENDED) {
        int cause = errno;

        pyfence_os_wake(&mutex->state, sizeof mutex->state, false);
        errno = cause;
    }
}
