#include "system.h"

#include "clock.h"

#ifndef _WIN32

#include <sched.h>
#include <time.h>

int64_t pyfence_os_now(void)
{
    struct timespec now;

    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec * PYFENCE_SECOND + now.tv_nsec;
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
    struct timespec now;

#if defined(__linux__)
    clock_gettime(CLOCK_MONOTONIC_COARSE, &now);
#elif defined(__APPLE__)
    clock_gettime(CLOCK_MONOTONIC_RAW_APPROX, &now);
#else
    clock_gettime(CLOCK_MONOTONIC, &now);
#endif
    return now.tv_sec * PYFENCE_SECOND + now.tv_nsec;
}

#endif
