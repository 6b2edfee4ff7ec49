/* An event for many sleepers, in any processes, of which one may be enough to wake.
 *
 * The word is sleep.h's. Waking one clears its bit though others still sleep, so that a burst makes
 * one system call. The sleeper that was woken sets it again as it leaves, and wakes the next if
 * there is more to do.
 *
 * That one may be killed or stopped first, and a peer may die without a word. So one sleeper, the
 * watcher, wakes often to look. The others, its followers, wake seldom. Both say until when they
 * sleep, so a sleeper that is killed leaves nothing to clear up.
 */
#ifndef PYFENCE_WAIT_CROWD_H
#define PYFENCE_WAIT_CROWD_H

#include "../os/compiler.h"
#include "sleep.h"

typedef struct {
    uint32_t word, spare;
    int64_t watched_until, followed_until;
} pyfence_crowd;

typedef struct {
    pyfence_poll poll;
    void *context;
    int64_t left;  /* of the whole wait */
    int64_t lease; /* until when this sleeper is the watcher; at first 0 */
} pyfence_sleeper;

/* Call after a seq_cst read-modify-write, or a seq_cst fence, that follows the change. */
PYFENCE_HOT void pyfence_crowd_wake(pyfence_crowd *crowd, bool all)
{
    /* Pairs with the fence in announce(). */
    uint32_t seen = pyfence_atomic_u32_load(&crowd->word, PYFENCE_SEQ_CST);

    if (PYFENCE_RARELY(seen & 1) &&
        pyfence_atomic_u32_compare_exchange(&crowd->word, &seen, seen + 1, PYFENCE_RELAXED))
        pyfence_wake_sleepers(&crowd->word, sizeof crowd->word, all);
}

/* Wakes everybody, whatever the bit says. It needs no fence before it. */
void pyfence_crowd_wake_everybody(pyfence_crowd *crowd);

/* Is somebody other than the holder of `lease` asleep as the watcher? */
bool pyfence_crowd_watched(const pyfence_crowd *crowd, int64_t lease);

/* Polls, and sleeps once unless that ends the wait. Returns what the poll did. */
int pyfence_crowd_sleep(pyfence_crowd *crowd, pyfence_sleeper *sleeper);

/* Ends a wait that has slept. On an event that wakes one at a time, `more` says whether the next
 * should be woken. It is NULL on one that wakes all. */
void pyfence_crowd_leave(pyfence_crowd *crowd, int64_t lease, bool (*more)(void *), void *context);

#endif
