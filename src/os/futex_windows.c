#include "system.h"

#include "futex.h"

#ifdef _WIN32

#include <windows.h>
#ifdef _MSC_VER
#pragma comment(lib, "synchronization")
#endif

/* WakeByAddress does not reach other processes, so a sleep on a mapping is also a poll. */
void pyfence_os_wait(const void *word, unsigned size, uint64_t old, int64_t ns, int64_t backoff_ns)
{
    MEMORY_BASIC_INFORMATION memory;

    if (!VirtualQuery(word, &memory, sizeof memory) || memory.Type != MEM_PRIVATE)
        ns = pyfence_shorter(ns, backoff_ns);
    WaitOnAddress((void *)word, &old, size, pyfence_milliseconds(ns));
}

bool pyfence_os_wake(const void *word, unsigned size, bool all)
{
    (void)size;
    if (all)
        WakeByAddressAll((void *)word);
    else
        WakeByAddressSingle((void *)word);
    return true;
}

#endif
