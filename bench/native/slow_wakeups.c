/* Preloaded, it delays each return from a futex wait by WAKE_UP_NS, as a deep idle state or a busy
 * hypervisor does. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <linux/futex.h>
#include <stdarg.h>
#include <stdlib.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

static long (*real)(long, ...);
static long delay;

__attribute__((constructor)) static void start(void)
{
    real = (long (*)(long, ...))dlsym(RTLD_NEXT, "syscall");
    delay = atol(getenv("WAKE_UP_NS"));
}

static long now(void)
{
    struct timespec time;

    clock_gettime(CLOCK_MONOTONIC, &time);
    return time.tv_sec * 1000000000L + time.tv_nsec;
}

long syscall(long number, ...)
{
    long words[6], result;
    va_list arguments;

    va_start(arguments, number);
    for (int i = 0; i < 6; i++)
        words[i] = va_arg(arguments, long);
    va_end(arguments);
    result = real(number, words[0], words[1], words[2], words[3], words[4], words[5]);
    if (number == SYS_futex && (int)words[1] == FUTEX_WAIT && result == 0)
        for (long end = now() + delay; now() < end;)
            ;
    return result;
}
