#include "spin.h"

#include "../fences.h"
#include "../status.h"
#include "../os/clock.h"
#include "../os/compiler.h"
#include "../os/futex.h"

enum {
    POLLS_PER_CLOCK_READ = 48,
    SPIN_NS = 4000,
    YIELD_NS = 100000,       /* longer than a usual wake-up */
    LOST_SLICE_NS = 1000000, /* a yield this long gave a whole time slice to a stranger */
    IDLE_YIELDS = 32,        /* so many in one wait found nobody else to run */
    MOST_SPINS_SKIPPED = 255,
    MOST_YIELDS_SKIPPED = 63,
    YIELDS_SKIPPED_FOR_LOST_SLICE = 1023,
    LONGEST_EXCHANGE_NS = 4000000,
    EXCHANGES = 4,
    WAITS_FOR_EACH_LONG_SPIN = 64,
    ANSWER_NS = 20000
};

/* Spinning pays when the other side runs on another core, yielding when it waits for this core,
 * and neither when messages are rare or a stranger wants the core. So each thread tries both, and
 * skips whichever fails for exponentially many waits. */
typedef struct {
    unsigned skip, penalty;
    bool dear; /* the last success took long */
} tactic;

/* Two threads that answer each other can both fall asleep, and stay so: each wait then lasts for
 * the other's wake-up, so spinning fails on both sides. They get out of that together:
 *
 *   one                                    the other
 *   wakes the other, and spins for as      answers, and finds nobody to wake
 *     long as the last exchange took       so it spins too
 *   answers, and finds nobody to wake
 *
 * Threads that nap wake nobody and cannot tell what the other does, so each plays both parts.
 */
typedef struct {
    tactic spinning, yielding;
    bool woke, napped;  /* since it last spun, this thread has woken another, or napped */
    unsigned exchanges; /* waits in a row that followed either and had to sleep */
    unsigned rest;      /* waits before the next long spin */
    int64_t slept_at, exchange_ns;
} history;

static PYFENCE_THREAD_LOCAL history recent;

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

static int poll_for(int64_t ns, pyfence_poll poll, void *context, pyfence_timer *timer)
{
    do {
        for (int i = 0; i < POLLS_PER_CLOCK_READ; i++) {
            int status;

            PYFENCE_CPU_RELAX();
            if ((status = poll(context)) != PYFENCE_TIMEOUT)
                return status;
        }
    } while (pyfence_timer_running(timer) && timer->elapsed < ns);
    return PYFENCE_TIMEOUT;
}

static int spin(history *h, pyfence_poll poll, void *context, pyfence_timer *timer)
{
    int status;

    if (!worth_trying(&h->spinning))
        return PYFENCE_TIMEOUT;
    if ((status = poll_for(SPIN_NS, poll, context, timer)) == PYFENCE_TIMEOUT) {
        failed(&h->spinning, MOST_SPINS_SKIPPED);
    } else {
        h->spinning.penalty = 0;
        h->yielding.dear = false;
    }
    return status;
}

/* It does not yield, since a stranger could keep the core for much longer than an exchange. */
static int spin_to_stay_awake(history *h, pyfence_poll poll, void *context, pyfence_timer *timer)
{
    int status = PYFENCE_TIMEOUT;

    if ((h->woke || h->napped) && !h->rest) {
        h->rest = WAITS_FOR_EACH_LONG_SPIN;
        status = poll_for(h->exchange_ns, poll, context, timer);
    } else if (!h->woke) {
        status = poll_for(ANSWER_NS, poll, context, timer);
    }
    if (status != PYFENCE_TIMEOUT) {
        h->spinning.skip = 0;
        if (h->yielding.penalty <= MOST_YIELDS_SKIPPED) /* no time slice has been lost */
            h->yielding.skip = 0;
    }
    return status;
}

static void count_exchange(history *h, int64_t now)
{
    h->exchange_ns = now - h->slept_at;
    h->slept_at = now;
    h->exchanges =
        (h->woke || h->napped) && h->exchange_ns < LONGEST_EXCHANGE_NS ? h->exchanges + 1 : 0;
}

static int yield(tactic *t, pyfence_poll poll, void *context, pyfence_timer *timer)
{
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
    history *h = &recent;
    int status = poll(context);

    if (status != PYFENCE_TIMEOUT || timer->left <= 0)
        return status;
    h->rest -= h->rest > 0;
    if (h->exchanges >= EXCHANGES)
        status = spin_to_stay_awake(h, poll, context, timer);
    if (status == PYFENCE_TIMEOUT)
        status = spin(h, poll, context, timer);
    if (status == PYFENCE_TIMEOUT)
        status = yield(&h->yielding, poll, context, timer);
    if (status != PYFENCE_TIMEOUT)
        h->exchanges = 0;
    else if (timer->left > 0)
        count_exchange(h, timer->start + timer->elapsed);
    h->woke = h->napped = false;
    return status;
}

void pyfence_wake_sleepers(const void *word, unsigned size, bool all)
{
    recent.woke |= pyfence_os_wake(word, size, all);
}

void pyfence_nap(const pyfence_timer *timer)
{
    recent.napped = true;
    pyfence_os_nap(pyfence_timer_backoff(timer));
}

void pyfence_spin_for(int64_t ns)
{
    pyfence_timer timer = pyfence_timer_of(ns);

    if (recent.spinning.skip == 0)
        while (pyfence_timer_running(&timer))
            PYFENCE_CPU_RELAX();
}
