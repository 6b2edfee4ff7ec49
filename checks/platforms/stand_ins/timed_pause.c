/* A core whose pause takes argv[1] ns. Prints for how many ns a wait spins before it yields. */
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

#include "atomics.h"
#include "status.h"
#include "wait.h"

static long pause_ns, now;

void timed_pause(void)
{
    now += pause_ns;
}

int clock_gettime(clockid_t clock, struct timespec *time)
{
    *time = (struct timespec){0, now};
    return 0;
}

int sched_yield(void)
{
    printf("%ld\n", now);
    exit(0);
}

int main(int count, char **arguments)
{
    uint32_t word = 0, seen;

    pause_ns = atol(arguments[1]);
    pyfence_atomic_u32_wait(&word, 0, &seen, PYFENCE_FOREVER, PYFENCE_ACQUIRE);
    return 1;
}
