/* The first microseconds of a wait for an answer, spent trying again with the GIL held.
 *
 * Letting go of the GIL and taking it back would be a large part of a round trip between two
 * processes. Where the answer needs the GIL or this core, or is simply slow, the spin fails, and
 * the thread then skips it for exponentially many waits.
 */
#ifndef PYFENCE_BRIEF_SPIN_H
#define PYFENCE_BRIEF_SPIN_H

#include "direct.h"

#include "wait/spin.h"

enum { BRIEF_SPIN_NS = 1500, TRIES_PER_CLOCK_READ = 64, MOST_BRIEF_SPINS_SKIPPED = 1023 };

/* Whether this process has sent anything since it last spun. One that only receives is in a stream,
 * and would keep taking away the cache line that the sender is writing. */
extern uint32_t answer_is_due;

PYFENCE_HOT void note_sent(void)
{
    if (!pyfence_atomic_u32_load(&answer_is_due, PYFENCE_RELAXED))
        pyfence_atomic_u32_store(&answer_is_due, 1, PYFENCE_RELAXED);
}

typedef struct {
    unsigned skip, penalty;
} SpinHistory;

typedef struct {
    SpinHistory *history;
    unsigned penalty, tries;
    pyfence_timer timer;
} BriefSpin;

/* False if this wait should not spin. */
PYFENCE_HOT bool begin_spin(BriefSpin *spin)
{
    static PYFENCE_THREAD_LOCAL SpinHistory history;

    if (!pyfence_atomic_u32_load(&answer_is_due, PYFENCE_RELAXED))
        return false;
    pyfence_atomic_u32_store(&answer_is_due, 0, PYFENCE_RELAXED);
    if (history.skip) {
        history.skip--;
        return false;
    }
    *spin = (BriefSpin){&history, history.penalty, 0, pyfence_timer_of(BRIEF_SPIN_NS)};
    history.penalty = 0; /* so that a success has nothing left to do */
    return true;
}

/* Call before each try. False once the spin has failed. A try is long enough to need no pause. */
PYFENCE_HOT bool keep_spinning(BriefSpin *spin)
{
    if (++spin->tries % TRIES_PER_CLOCK_READ || pyfence_timer_running(&spin->timer))
        return true;
    spin->history->skip = spin->penalty;
    spin->history->penalty = (2 * spin->penalty + 1) & MOST_BRIEF_SPINS_SKIPPED;
    return false;
}

#endif
