/* Two cores whose wake-ups take argv[1] ns, in simulated time. Their threads play ping-pong: first
 * argv[2] moves of 1 ms each, then 400 of 300 ns. Before that, one has waited alone argv[3] times.
 * With a fourth argument they nap instead of waking each other, and each nap is that much too long.
 * Prints how many waits of the second part slept, and the thousandths of the first part that were
 * spent polling.
 *
 * A wait depends only on earlier ones, so the threads run in turn, each with a clock of its own.
 */
#include <linux/futex.h>
#include <pthread.h>
#include <sched.h>
#include <semaphore.h>
#include <stdarg.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

#include "atomics.h"
#include "status.h"
#include "wait.h"
#include "wait/sleep.h"

enum { BUSY_MOVES = 400, SLOW_NS = 1000000, FAST_NS = 300, PAUSE_NS = 15, YIELD_NS = 300 };

static long wake_up_ns, slow_moves, moves, arrival, sleeps, polling_ns;
static _Thread_local long now;
static uint32_t arrived;
static bool slept; /* the last wait, which is the other thread's when a thread notifies */
static bool naps;
static sem_t turns[2];

static void poll_for(long ns)
{
    polling_ns += moves < slow_moves ? ns : 0;
    arrived = (now += ns) >= arrival;
}

void timed_pause(void)
{
    poll_for(PAUSE_NS);
}

int sched_yield(void)
{
    poll_for(YIELD_NS);
    return 0;
}

int clock_gettime(clockid_t clock, struct timespec *time)
{
    *time = (struct timespec){now / 1000000000, now % 1000000000};
    return 0;
}

long syscall(long number, ...)
{
    va_list arguments;
    int operation;

    va_start(arguments, number);
    va_arg(arguments, void *);
    operation = va_arg(arguments, int);
    va_end(arguments);
    if (operation == FUTEX_WAKE)
        return slept;
    now = arrival + wake_up_ns;
    arrived = slept = true;
    return 0;
}

int nanosleep(const struct timespec *span, struct timespec *left)
{
    now += span->tv_nsec + wake_up_ns;
    arrived = now >= arrival;
    slept = true;
    return 0;
}

static int has_arrived(void *unused)
{
    return arrived ? PYFENCE_OK : PYFENCE_TIMEOUT;
}

static void await_arrival(void)
{
    pyfence_timer timer = pyfence_timer_of(PYFENCE_FOREVER);
    uint32_t seen;

    arrived = slept = false;
    if (naps)
        pyfence_sleep_until(NULL, has_arrived, NULL, &timer);
    else
        pyfence_atomic_u32_wait(&arrived, 0, &seen, PYFENCE_FOREVER, PYFENCE_ACQUIRE);
    sleeps += slept && moves >= slow_moves;
}

static void *play(void *turn)
{
    sem_t *other = turn == turns ? turns + 1 : turns;

    while (sem_wait(turn) == 0 && moves < slow_moves + BUSY_MOVES) {
        if (!naps)
            pyfence_atomic_u32_notify_one(&arrived);
        await_arrival();
        arrival = now += moves++ < slow_moves ? SLOW_NS : FAST_NS;
        sem_post(other);
    }
    sem_post(other);
    return NULL;
}

int main(int count, char **arguments)
{
    pthread_t second;

    wake_up_ns = atol(arguments[1]), slow_moves = atol(arguments[2]), naps = count > 4;
    for (long alone = atol(arguments[3]); alone > 0; alone--) {
        arrival = now + SLOW_NS;
        await_arrival();
    }
    arrival = now = polling_ns = 0;
    sem_init(turns, 0, 1), sem_init(turns + 1, 0, 0);
    pthread_create(&second, NULL, play, turns + 1);
    play(turns);
    pthread_join(second, NULL);
    printf("%ld %ld\n", sleeps, polling_ns * 1000 / (2 * slow_moves * (SLOW_NS + wake_up_ns)));
    return 0;
}
