/* The sleep protocol: how a hand-off waits without using the CPU, yet makes no system call while
 * nobody sleeps.
 *
 * An event is a shared 32-bit word. Bit 0 says that somebody sleeps, and the rest counts wake-ups.
 *
 *   waiter                          waker
 *   set bit 0                       publish
 *   seq_cst fence                   seq_cst fence
 *   poll once more                  if bit 0 is set:
 *   sleep unless the word moved         add 1, which clears it, and wake everybody
 *
 * The fences make sure that the waiter sees what was published, or the waker sees the bit, or
 * both. Since it is the waker who clears the bit, a killed sleeper costs one system call. A
 * waker may be killed before it has made that call, so no sleep lasts longer than a second.
 */
#ifndef PYFENCE_WAIT_SLEEP_H
#define PYFENCE_WAIT_SLEEP_H

#include "../atomics.h"
#include "../status.h"
#include "../os/futex.h"
#include "spin.h"

#ifdef __cplusplus
extern "C" {
#endif

/* For the whole process: how often the watcher of a crowd wakes (50 ms), and how often any other
 * sleeper does (1 s). */
void pyfence_sleep_set_recheck(int64_t recheck_ns, int64_t backstop_ns);

#ifdef __cplusplus
}
#endif

int64_t pyfence_sleep_recheck_ns(void);
int64_t pyfence_sleep_backstop_ns(void);

/* One sleep of a wait, while the word holds `old`. */
void pyfence_sleep_on(const void *word, unsigned size, uint64_t old, const pyfence_timer *timer);

/* Spins and then sleeps until `poll` ends the wait or the timer runs out. Without an event it
 * polls with back-off. */
int pyfence_sleep_until(uint32_t *event, pyfence_poll poll, void *context, pyfence_timer *timer);

/* Call after each change that a waiter on `event` may be polling for. `event` may be NULL. */
static inline void pyfence_wake(uint32_t *event)
{
    uint32_t seen;

    if (!event)
        return;
    /* Orders what was published before the look at the event. Pairs with the fence in
     * pyfence_sleep_until(). */
    PYFENCE_SEQ_CST_FENCE();
    seen = pyfence_atomic_u32_load(event, PYFENCE_RELAXED);
    /* Whoever loses this race leaves the system call to the winner. */
    if (seen & 1 && pyfence_atomic_u32_compare_exchange(event, &seen, seen + 1, PYFENCE_RELAXED))
        pyfence_wake_sleepers(event, sizeof *event, true);
}

#endif
