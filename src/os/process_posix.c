#include "system.h"

#include "process.h"

#if PYFENCE_HAS_SEGMENTS

#include <pthread.h>
#include <stdlib.h>
#include <time.h>
#include <unistd.h>

#include "../atomics.h"

uint64_t pyfence_os_process(void)
{
    return (uint64_t)getpid();
}

uint64_t pyfence_os_user(void)
{
    return (uint64_t)geteuid();
}

/* Names are no secret, so the time, the process and a counter will do. The mixing is SplitMix64's.
 */
uint64_t pyfence_os_unique(void)
{
    static uint64_t calls;
    struct timespec now;
    uint64_t parts[3], mixed = 0;

    clock_gettime(CLOCK_REALTIME, &now);
    parts[0] = (uint64_t)now.tv_sec * 1000000000 + (uint64_t)now.tv_nsec;
    parts[1] = (uint64_t)getpid() << 40 ^ (uintptr_t)&calls;
    parts[2] = pyfence_atomic_u64_fetch_add(&calls, 1, PYFENCE_RELAXED);
    for (int i = 0; i < 3; i++) {
        mixed += parts[i];
        mixed = (mixed ^ mixed >> 30) * UINT64_C(0xBF58476D1CE4E5B9);
        mixed = (mixed ^ mixed >> 27) * UINT64_C(0x94D049BB133111EB);
        mixed ^= mixed >> 31;
    }
    return mixed;
}

static __thread const pyfence_os_hooks *wanted;

static void install(void)
{
    pthread_atfork(wanted->before_fork, wanted->in_parent, wanted->in_child);
    atexit(wanted->at_exit);
}

int pyfence_os_install(const pyfence_os_hooks *hooks)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;

    wanted = hooks;
    pthread_once(&once, install);
    return 0;
}

#endif
