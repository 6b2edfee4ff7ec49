#include "system.h"

#include "clock.h"

#ifndef _WIN32

#include <sched.h>
#include <time.h>

#if defined(__linux__)
#define EXACT CLOCK_MONOTONIC
#define ROUGH CLOCK_MONOTONIC_COARSE
#elif defined(__APPLE__) /* whose CLOCK_MONOTONIC counts whole microseconds, too few for a spin */
#define EXACT CLOCK_UPTIME_RAW
#define ROUGH CLOCK_UPTIME_RAW_APPROX
#else
#define EXACT CLOCK_MONOTONIC
#define ROUGH CLOCK_MONOTONIC
#endif

static int64_t read_clock(clockid_t which)
{
    struct timespec now;

    clock_gettime(which, &now);
    return now.tv_sec * PYFENCE_SECOND + now.tv_nsec;
}

int64_t pyfence_os_now(void)
{
    return read_clock(EXACT);
}

void pyfence_os_yield(void)
{
    sched_yield();
}

void pyfence_os_nap(int64_t ns)
{
    struct timespec span = {0};

    span.tv_sec = (time_t)(pyfence_bounded_sleep(ns) / PYFENCE_SECOND);
    span.tv_nsec = (long)(ns % PYFENCE_SECOND);
    nanosleep(&span, NULL);
}

int64_t pyfence_os_roughly_now(void)
{
    return read_clock(ROUGH);
}

#endif
