/* The part of a wait that stays on the CPU, and the timer that bounds the whole of it. */
#ifndef PYFENCE_WAIT_SPIN_H
#define PYFENCE_WAIT_SPIN_H

#include <stdbool.h>
#include <stdint.h>

/* Looks once at what is waited for. PYFENCE_TIMEOUT means not yet; anything else ends the wait. */
typedef int (*pyfence_poll)(void *context);

/* It starts when first asked, so that a short wait never reads the clock. */
typedef struct {
    int64_t timeout, start, elapsed, left;
} pyfence_timer;

static inline pyfence_timer pyfence_timer_of(int64_t timeout_ns)
{
    int64_t timeout = timeout_ns < 0 ? INT64_MAX : timeout_ns;
    pyfence_timer timer = {timeout, -1, 0, timeout};

    return timer;
}

/* Brings `elapsed` and `left` up to date, and says whether any time is left. */
bool pyfence_timer_running(pyfence_timer *timer);

/* How long to sleep between polls: a quarter of the wait so far, from 20 us to 5 ms. */
int64_t pyfence_timer_backoff(const pyfence_timer *timer);

/* Polls at least once, and for as long as that has lately paid off in this thread. */
int pyfence_spin_until(pyfence_poll poll, void *context, pyfence_timer *timer);

/* Wakes one or all of those who sleep on the word, and notes for this thread's next wait that an
 * answer would take a wake-up. */
void pyfence_wake_sleepers(const void *word, unsigned size, bool all);

/* Sleeps between two polls of a wait that nobody will wake, and notes that for the next wait. */
void pyfence_nap(const pyfence_timer *timer);

/* Spins without touching shared memory, unless spinning has lately failed in this thread. */
void pyfence_spin_for(int64_t ns);

#endif
