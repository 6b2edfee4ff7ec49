#include "gate.h"

#include <errno.h>

#include "steps.h"

enum {
    TURN_AFTER_NS = 1000000,
    STARVING_NS = 50000000,
    GRACE_NS = 20000000,
    NAP_NS = 50000,
    WAKE_UPS_BEFORE_NAPS = 2,
    BACK_OFF_NS = 1500,
    LONGEST_SPIN_NS = 100000
};

/* The crowd in which a wait last slept. */
enum { NOWHERE, WITH_THE_OTHERS, FIRST };

typedef struct {
    pyfence_sync *sync;
    const pyfence_gate *gate;
    pyfence_sync_wait *wait;
    bool deferred; /* the last attempt found it free, and left it to another */
} waiter;

void pyfence_gate_wake_everybody(pyfence_sync *sync)
{
    pyfence_crowd_wake_everybody(&sync->shared->first);
    pyfence_crowd_wake_everybody(&sync->shared->waiters);
}

static int look(void *context)
{
    const waiter *it = context;

    return it->gate->look(it->sync, it->wait);
}

static bool worth_waking(void *context)
{
    return look(context) != PYFENCE_TIMEOUT;
}

/* During a turn, turn_at is when it lapses, or 0 until somebody has found the gate free. Between
 * turns it is when the next may begin. Races on it only move those times. */
static void end_turn(waiter *it, uint64_t turn)
{
    pyfence_sync_object *shared = it->sync->shared;

    if (!turn || pyfence_word(&shared->turn) != turn || !pyfence_swap(&shared->turn, turn, 0))
        return;
    pyfence_time_set(&shared->turn_at, pyfence_os_now() + TURN_AFTER_NS);
    pyfence_crowd_wake(&shared->first, true); /* one whose turn an older waiter took */
    if (worth_waking(it))
        pyfence_crowd_wake(&shared->waiters, false);
}

static bool turn_allows(waiter *it)
{
    pyfence_sync_object *shared = it->sync->shared;
    uint64_t turn = pyfence_word(&shared->turn);
    int64_t now, lapse;

    if (!turn || turn == (uint64_t)it->wait->since)
        return true;
    lapse = pyfence_time(&shared->turn_at), now = pyfence_os_now();
    if (!lapse || lapse > now + GRACE_NS)
        pyfence_time_set(&shared->turn_at, lapse = now + GRACE_NS);
    if (lapse <= now)
        end_turn(it, turn);
    return lapse <= now;
}

static bool claim_turn(const waiter *it, int64_t now)
{
    pyfence_sync_object *shared = it->sync->shared;
    uint64_t turn = pyfence_word(&shared->turn), since = (uint64_t)it->wait->since;
    int64_t waited = now - it->wait->since;

    if (waited < TURN_AFTER_NS || (turn && turn < since))
        return false;
    if (!turn && waited < STARVING_NS &&
        (uint64_t)pyfence_time(&shared->turn_at) - (uint64_t)now <= TURN_AFTER_NS)
        return false;
    pyfence_time_set(&shared->turn_at, 0);
    return pyfence_swap(&shared->turn, turn, since);
}

static int attempt(void *context)
{
    waiter *it = context;
    int status = look(it);

    it->deferred = status == PYFENCE_OK && !turn_allows(it);
    if (it->deferred)
        return PYFENCE_TIMEOUT;
    return status == PYFENCE_OK ? it->gate->take(it->sync, it->wait) : status;
}

static pyfence_crowd *crowd_of(const waiter *it, uint64_t which)
{
    return which == FIRST ? &it->sync->shared->first : &it->sync->shared->waiters;
}

static void stop_sleeping(waiter *it)
{
    pyfence_sync_wait *wait = it->wait;

    if (wait->crowd != NOWHERE)
        pyfence_crowd_leave(crowd_of(it, wait->crowd), wait->lease,
                            wait->crowd == FIRST ? NULL : worth_waking, it);
    wait->crowd = NOWHERE;
    wait->lease = 0;
}

/* Returns whether something was freed meanwhile. If not, the time is over or a signal has come. */
static bool sleep_in(waiter *it, uint64_t which, int64_t left)
{
    pyfence_sleeper sleeper = {look, NULL, 0, 0};
    pyfence_crowd *crowd = crowd_of(it, which);
    uint32_t before;
    int status;

    if (it->wait->crowd != which)
        stop_sleeping(it);
    sleeper.context = it;
    sleeper.left = pyfence_shorter(left, pyfence_step_length());
    sleeper.lease = it->wait->lease;
    before = pyfence_atomic_u32_load(&crowd->word, PYFENCE_RELAXED) | 1;
    status = pyfence_crowd_sleep(crowd, &sleeper);
    it->wait->crowd = which;
    it->wait->lease = sleeper.lease;
    return status != PYFENCE_TIMEOUT ||
           pyfence_atomic_u32_load(&crowd->word, PYFENCE_RELAXED) != before;
}

/* Nobody gives up on what the dead hold, or on what only a lapsing turn keeps from it. */
static int last_attempt(waiter *it)
{
    pyfence_timer timer = pyfence_timer_of(2 * GRACE_NS);
    int status;

    it->gate->check(it->sync);
    while ((status = attempt(it)) == PYFENCE_TIMEOUT && it->deferred &&
           pyfence_timer_running(&timer))
        pyfence_os_nap(pyfence_timer_backoff(&timer));
    return status;
}

static int spin(waiter *it, int64_t left)
{
    pyfence_timer timer;

    if (it->wait->operation != PYFENCE_WAIT_PERMIT) {
        /* Each look takes the cache line from a holder that may want it again at once. */
        pyfence_spin_for(BACK_OFF_NS);
        /* A holder gives no answer, so a long spin would not get two sleepers back to spinning. */
        left = pyfence_shorter(left, LONGEST_SPIN_NS);
    }
    timer = pyfence_timer_of(left);
    return pyfence_spin_until(attempt, it, &timer);
}

static int wait_for_a_while(waiter *it)
{
    pyfence_sync_wait *wait = it->wait;
    int64_t start = pyfence_os_now(), now = start, left = pyfence_step_time_left(wait, now);
    bool idle = false;
    int wake_ups = 0, status = PYFENCE_TIMEOUT;

    if (wait->since == now && left > 0)
        status = spin(it, left);
    while (status == PYFENCE_TIMEOUT) {
        if ((left = pyfence_step_time_left(wait, now = pyfence_os_now())) <= 0)
            return last_attempt(it);
        if (pyfence_step_check_due(it->sync, now))
            it->gate->check(it->sync);
        else if (idle || now - start >= pyfence_sleep_recheck_ns())
            return PYFENCE_AGAIN;
        else if (!it->deferred && claim_turn(it, now))
            idle = !sleep_in(it, FIRST, left);
        else if (it->deferred || (wake_ups >= WAKE_UPS_BEFORE_NAPS && pyfence_gate_open(it->sync)))
            pyfence_os_nap(pyfence_shorter(left, NAP_NS));
        else if ((idle = !sleep_in(it, WITH_THE_OTHERS, left)))
            wake_ups = 0;
        else
            wake_ups++;
        status = attempt(it);
    }
    return status;
}

static void leave(waiter *it)
{
    int cause = errno;

    end_turn(it, (uint64_t)it->wait->since);
    stop_sleeping(it);
    errno = cause;
}

int pyfence_gate_step(pyfence_sync *sync, const pyfence_gate *gate, pyfence_sync_wait *wait)
{
    waiter it = {NULL, NULL, NULL, false};
    int status = pyfence_sync_join(sync);

    it.sync = sync, it.gate = gate, it.wait = wait;
    if (status == PYFENCE_OK && (status = attempt(&it)) == PYFENCE_TIMEOUT)
        status = wait_for_a_while(&it);
    if (status != PYFENCE_AGAIN)
        leave(&it);
    return status;
}

void pyfence_gate_leave(pyfence_sync *sync, const pyfence_gate *gate, pyfence_sync_wait *wait)
{
    waiter it = {NULL, NULL, NULL, false};

    it.sync = sync, it.gate = gate, it.wait = wait;
    leave(&it);
}
