#include "system.h"

#include "futex.h"

#if !defined(__linux__) && !defined(__APPLE__) && !defined(_WIN32)

/* Any other POSIX system polls. */
void pyfence_os_wait(const void *word, unsigned size, uint64_t old, int64_t ns, int64_t backoff_ns)
{
    (void)word, (void)size, (void)old;
    pyfence_os_nap(pyfence_shorter(ns, backoff_ns));
}

bool pyfence_os_wake(const void *word, unsigned size, bool all)
{
    (void)word, (void)size, (void)all;
    return false;
}

#endif
