#include "system.h"

#include "clock.h"

#ifdef _WIN32

#include <windows.h>

int64_t pyfence_os_now(void)
{
    LARGE_INTEGER count, rate;

    QueryPerformanceCounter(&count);
    QueryPerformanceFrequency(&rate);
    return count.QuadPart / rate.QuadPart * PYFENCE_SECOND +
           count.QuadPart % rate.QuadPart * PYFENCE_SECOND / rate.QuadPart;
}

void pyfence_os_yield(void)
{
    SwitchToThread();
}

void pyfence_os_nap(int64_t ns)
{
    Sleep(pyfence_milliseconds(ns));
}

int64_t pyfence_os_roughly_now(void)
{
    return pyfence_os_now();
}

#endif
