#include "spin.h"

#include "../fences.h"
#include "../status.h"
#include "../os/clock.h"
#include "../os/compiler.h"

enum {
    POLLS_PER_CLOCK_READ = 48,
    SPIN_NS = 4000,
    YIELD_NS = 100000,       /* longer than a wake-up, or two sleepers never get back to spinning */
    LOST_SLICE_NS = 1000000, /* a yield this long gave a whole time slice to a stranger */
    IDLE_YIELDS = 32,        /* so many in one wait found nobody else to run */
    MOST_SPINS_SKIPPED = 255,
    MOST_YIELDS_SKIPPED = 63,
    YIELDS_SKIPPED_FOR_LOST_SLICE = 1023
};

/* Spinning pays when the other side runs on another core, yielding when it waits for this core,
 * and neither when messages are rare or a stranger wants the core. So each thread tries both, and
 * skips whichever fails for exponentially many waits. */
typedef struct {
    unsigned skip, penalty;
    bool dear; /* the last success took long */
} tactic;

static PYFENCE_THREAD_LOCAL tactic spinning, yielding;

static bool worth_trying(tactic *t)
{
    if (t->skip == 0)
        return true;
    t->skip--;
    return false;
}

static void failed(tactic *t, unsigned most)
{
    t->skip = t->penalty;
    t->penalty = t->penalty < most / 2 ? 2 * t->penalty + 1 : most;
}

bool pyfence_timer_running(pyfence_timer *timer)
{
    int64_t now;

    if (timer->left <= 0)
        return false;
    now = pyfence_os_now();
    if (timer->start < 0)
        timer->start = now;
    timer->elapsed = now - timer->start;
    timer->left = timer->timeout - timer->elapsed;
    return timer->left > 0;
}

int64_t pyfence_timer_backoff(const pyfence_timer *timer)
{
    int64_t ns = timer->elapsed / 4;

    ns = ns < 20000 ? 20000 : ns > 5000000 ? 5000000 : ns;
    return ns < timer->left ? ns : timer->left;
}

static int spin(pyfence_poll poll, void *context, pyfence_timer *timer)
{
    tactic *t = &spinning;

    if (!worth_trying(t))
        return PYFENCE_TIMEOUT;
    do {
        for (int i = 0; i < POLLS_PER_CLOCK_READ; i++) {
            int status;

            PYFENCE_CPU_RELAX();
            status = poll(context);
            if (status != PYFENCE_TIMEOUT) {
                t->penalty = 0;
                yielding.dear = false;
                return status;
            }
        }
    } while (pyfence_timer_running(timer) && timer->elapsed < SPIN_NS);
    failed(t, MOST_SPINS_SKIPPED);
    return PYFENCE_TIMEOUT;
}

static int yield(pyfence_poll poll, void *context, pyfence_timer *timer)
{
    tactic *t = &yielding;
    unsigned yields = 0;
    bool dear;
    int status;

    if (!pyfence_timer_running(timer) || !worth_trying(t))
        return PYFENCE_TIMEOUT;
    do {
        pyfence_os_yield();
        yields++;
        status = poll(context);
    } while (pyfence_timer_running(timer) && status == PYFENCE_TIMEOUT &&
             timer->elapsed < YIELD_NS);
    /* One dear success is the price of waking the other side. Two in a row are paced messages. */
    dear = yields > IDLE_YIELDS;
    if (timer->elapsed > LOST_SLICE_NS) {
        t->penalty = 8 * t->penalty + 7;
        failed(t, YIELDS_SKIPPED_FOR_LOST_SLICE);
    } else if (status == PYFENCE_TIMEOUT || (dear && t->dear)) {
        failed(t, MOST_YIELDS_SKIPPED);
        dear = false;
    } else if (!dear) {
        t->penalty /= 2;
    }
    t->dear = dear;
    return status;
}

int pyfence_spin_until(pyfence_poll poll, void *context, pyfence_timer *timer)
{
    int status = poll(context);

    if (status == PYFENCE_TIMEOUT && timer->left > 0)
        status = spin(poll, context, timer);
    if (status == PYFENCE_TIMEOUT)
        status = yield(poll, context, timer);
    return status;
}

void pyfence_spin_for(int64_t ns)
{
    pyfence_timer timer = pyfence_timer_of(ns);

    if (spinning.skip == 0)
        while (pyfence_timer_running(&timer))
            PYFENCE_CPU_RELAX();
}
