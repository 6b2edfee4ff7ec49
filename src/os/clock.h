/* Time, and giving up the processor. */
#ifndef PYFENCE_OS_CLOCK_H
#define PYFENCE_OS_CLOCK_H

#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

/* Nanoseconds on a clock that never goes back. */
int64_t pyfence_os_now(void);

void pyfence_os_nap(int64_t ns);

#ifdef __cplusplus
}
#endif

/* Another such clock, several times cheaper and only good to some milliseconds. */
int64_t pyfence_os_roughly_now(void);

void pyfence_os_yield(void);

#define PYFENCE_SECOND INT64_C(1000000000)

static inline int64_t pyfence_shorter(int64_t a, int64_t b)
{
    return a < b ? a : b;
}

/* Keeps a sleep within every system's units. The caller comes back for the rest. */
static inline int64_t pyfence_bounded_sleep(int64_t ns)
{
    return pyfence_shorter(ns, 1000 * PYFENCE_SECOND);
}

static inline uint32_t pyfence_milliseconds(int64_t ns)
{
    return (uint32_t)((pyfence_bounded_sleep(ns) + 999999) / 1000000);
}

#endif
