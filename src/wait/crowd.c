#include "crowd.h"

/* A sleeper that rechecks less often than this is no use as a watcher. */
enum { LONGEST_LEASE_NS = 100000000, POLL_NS = 5000000 };

static uint32_t announce(pyfence_crowd *crowd)
{
    uint32_t announced = pyfence_atomic_u32_fetch_or(&crowd->word, 1, PYFENCE_RELAXED) | 1;

    /* Orders the announcement before the last look. Pairs with the load in pyfence_crowd_wake(). */
    PYFENCE_SEQ_CST_FENCE();
    return announced;
}

void pyfence_crowd_wake_everybody(pyfence_crowd *crowd)
{
    pyfence_wake(&crowd->word);
    if (pyfence_atomic_i64_load(&crowd->followed_until, PYFENCE_RELAXED) > pyfence_os_now()) {
        pyfence_atomic_u32_fetch_add(&crowd->word, 2, PYFENCE_RELAXED);
        pyfence_wake_sleepers(&crowd->word, sizeof crowd->word, true);
    }
}

static bool is_current(int64_t lease, int64_t now)
{
    return lease > now && lease - now <= LONGEST_LEASE_NS;
}

bool pyfence_crowd_watched(const pyfence_crowd *crowd, int64_t lease)
{
    int64_t until = pyfence_atomic_i64_load(&crowd->watched_until, PYFENCE_RELAXED);

    return until && until != lease && is_current(until, pyfence_os_now());
}

/* Becomes the watcher or a follower, and returns how long to sleep. */
static int64_t enlist(pyfence_crowd *crowd, pyfence_sleeper *sleeper)
{
    int64_t until = pyfence_atomic_i64_load(&crowd->watched_until, PYFENCE_RELAXED);
    int64_t now = pyfence_os_now(), ns = pyfence_shorter(sleeper->left, pyfence_sleep_recheck_ns());

    if (pyfence_sleep_recheck_ns() <= LONGEST_LEASE_NS &&
        (until == sleeper->lease || !is_current(until, now)) &&
        pyfence_atomic_i64_compare_exchange(&crowd->watched_until, &until, now + ns,
                                            PYFENCE_RELAXED)) {
        sleeper->lease = now + ns;
        return ns;
    }
    sleeper->lease = 0;
    ns = pyfence_shorter(pyfence_shorter(sleeper->left, pyfence_sleep_backstop_ns()),
                         INT64_MAX - now);
    pyfence_atomic_i64_fetch_max(&crowd->followed_until, now + ns, PYFENCE_RELAXED);
    return ns;
}

int pyfence_crowd_sleep(pyfence_crowd *crowd, pyfence_sleeper *sleeper)
{
    int64_t ns = enlist(crowd, sleeper);
    uint32_t announced = announce(crowd);
    int status = sleeper->poll(sleeper->context);

    if (status != PYFENCE_TIMEOUT)
        return status;
    pyfence_os_wait(&crowd->word, sizeof crowd->word, announced, ns, POLL_NS);
    return sleeper->poll(sleeper->context);
}

void pyfence_crowd_leave(pyfence_crowd *crowd, int64_t lease, bool (*more)(void *), void *context)
{
    if (lease)
        pyfence_atomic_i64_compare_exchange(&crowd->watched_until, &lease, 0, PYFENCE_RELAXED);
    if (pyfence_atomic_i64_load(&crowd->followed_until, PYFENCE_RELAXED) <= pyfence_os_now())
        return;
    if (more)
        announce(crowd); /* for those who still sleep */
    if (!pyfence_crowd_watched(crowd, 0) || (more && more(context)))
        pyfence_crowd_wake(crowd, !more);
}
