/* A condition's state counts tickets. A waiter draws one while it holds the lock, puts it into a
 * record, and sleeps on that record. A notification is one compare-and-swap there, so the notifier
 * never waits for a waiter.
 *
 *   0  -->  WAITING + its ticket  --notify-->      CHOSEN + the next ticket  --has the lock-->  0
 *                                 --notify_all-->  RELEASED                  --has the lock-->  0
 *                                 --the time is over, or it is found dead-->  0
 *
 * If a waiter that was CHOSEN dies or is cancelled, the notification goes to the oldest of those
 * that were waiting when it was given. It is passed on before the record is cleared, so another
 * death can repeat it but not lose it.
 */
#include "kinds.h"
#include "lock_private.h"
#include "records.h"
#include "steps.h"

enum { WAITING = 1, CHOSEN = 2, RELEASED = 3, TICKET = 4 };

/* The phases of a wait. */
enum { NEW, SLEEPING, RELOCKING, OVER };

static uint64_t *state_at(const pyfence_sync *condition, uint64_t cell)
{
    return &pyfence_record_at(condition, cell)->state;
}

static bool wake(pyfence_sync *condition, uint64_t cell, uint64_t from, uint64_t to)
{
    if (!pyfence_swap(state_at(condition, cell), from, to))
        return false;
    pyfence_wake(&pyfence_record_at(condition, cell)->event);
    return true;
}

/* Chooses the oldest living waiter whose ticket is below `limit`, if there is one. */
static bool choose(pyfence_sync *condition, uint64_t limit)
{
    for (;;) {
        uint64_t oldest = limit, found = 0;

        PYFENCE_EACH_RECORD(cell, condition)
        {
            uint64_t state = pyfence_load(state_at(condition, cell));

            if (state % TICKET == WAITING && state < oldest)
                oldest = state, found = cell;
        }
        if (!found)
            return false;
        if (pyfence_sync_dead(condition, pyfence_load(&pyfence_record_at(condition, found)->owner)))
            pyfence_swap(state_at(condition, found), oldest, 0);
        else if (wake(condition, found, oldest, limit + CHOSEN))
            return true;
    }
}

static void free_record(pyfence_sync *condition, uint64_t cell, bool passes_on)
{
    uint64_t *word = state_at(condition, cell), state;

    if (pyfence_load(&pyfence_record_at(condition, cell)->owner) != pyfence_sync_member(condition))
        return; /* a child that was forked in the middle of the wait */
    do {
        if ((state = pyfence_load(word)) % TICKET == CHOSEN && passes_on)
            choose(condition, state - CHOSEN);
    } while (!pyfence_swap(word, state, 0));
    pyfence_record_leave(condition, cell, 0);
}

/* Asking the kernel is dear, so those that merely wait are left to choose() unless `all`. */
static void check(pyfence_sync *condition, bool all)
{
    PYFENCE_EACH_RECORD(cell, condition)
    {
        if ((all || pyfence_load(state_at(condition, cell)) % TICKET != WAITING) &&
            pyfence_record_inherit(condition, cell))
            free_record(condition, cell, true);
    }
}

int pyfence_condition_wake(pyfence_sync *condition, const pyfence_sync *lock, uint64_t count)
{
    uint64_t limit = pyfence_word(&condition->shared->state) * TICKET;

    if (!pyfence_lock_is_mine(lock))
        return PYFENCE_STATE;
    if (count < PYFENCE_CELLS) {
        while (count > 0 && choose(condition, limit))
            count--;
        return PYFENCE_OK;
    }
    PYFENCE_EACH_RECORD(cell, condition)
    {
        uint64_t state = pyfence_load(state_at(condition, cell));

        if (state % TICKET == WAITING)
            wake(condition, cell, state, RELEASED);
    }
    return PYFENCE_OK;
}

static int begin(pyfence_sync *lock, pyfence_sync_wait *wait)
{
    pyfence_sync *condition = wait->condition;
    uint64_t *depth = &lock->shared->as.lock.depth, ticket;
    int status = pyfence_lock_is_mine(lock) ? pyfence_sync_join(condition) : PYFENCE_STATE;

    if (status != PYFENCE_OK ||
        (status = pyfence_record_claim(condition, &wait->record)) != PYFENCE_OK)
        return status;
    ticket = pyfence_atomic_u64_fetch_add(&condition->shared->state, 1, PYFENCE_RELAXED);
    pyfence_store(state_at(condition, wait->record), ticket * TICKET + WAITING);
    wait->seen = pyfence_load(&lock->shared->last_dead);
    wait->depth = pyfence_word(depth);
    wait->phase = SLEEPING;
    pyfence_word_set(depth, 1);
    pyfence_lock_release_unrepaired((pyfence_lock *)lock);
    return PYFENCE_OK;
}

static int is_notified(void *context)
{
    return pyfence_load(context) % TICKET != WAITING ? PYFENCE_OK : PYFENCE_TIMEOUT;
}

/* The thread that would have notified may have died in the lock. */
static int await_notification(pyfence_sync *lock, pyfence_sync_wait *wait)
{
    pyfence_sync_record *record = pyfence_record_at(wait->condition, wait->record);
    int status = pyfence_step_sleep(wait, &record->event, is_notified, &record->state);
    uint64_t state;

    if (status == PYFENCE_OK)
        return status;
    if (status == PYFENCE_TIMEOUT || pyfence_step_check_due(wait->condition, pyfence_os_now())) {
        pyfence_lock_check(lock);
        check(wait->condition, false);
    }
    if (pyfence_lock_has_failed(lock, wait->seen))
        return PYFENCE_OWNER_DIED;
    if ((state = pyfence_load(&record->state)) % TICKET != WAITING)
        return PYFENCE_OK;
    return status == PYFENCE_AGAIN || pyfence_swap(&record->state, state, 0) ? status : PYFENCE_OK;
}

static void begin_relocking(pyfence_sync_wait *wait, int outcome)
{
    wait->phase = RELOCKING;
    wait->result = (uint64_t)outcome;
    wait->timeout_ns = PYFENCE_FOREVER;
    wait->since = 0;
}

static void leave_record(pyfence_sync_wait *wait, bool passes_on)
{
    if (wait->record)
        free_record(wait->condition, wait->record, passes_on);
    wait->record = 0;
}

static int step(pyfence_sync *lock, pyfence_sync_wait *wait)
{
    int status = wait->phase == NEW ? begin(lock, wait) : PYFENCE_OK;

    if (wait->phase == SLEEPING) {
        status = await_notification(lock, wait);
        if (status == PYFENCE_OK || status == PYFENCE_TIMEOUT)
            begin_relocking(wait, status);
    }
    if (wait->phase == RELOCKING && (status = pyfence_lock_kind.step(lock, wait)) == PYFENCE_OK) {
        pyfence_word_set(&lock->shared->as.lock.depth, wait->depth);
        wait->depth = 0;
        status = (int)wait->result;
    }
    if (status != PYFENCE_AGAIN) {
        leave_record(wait, status != PYFENCE_OK);
        wait->phase = OVER;
    }
    return status;
}

static void cancel(pyfence_sync *lock, pyfence_sync_wait *wait)
{
    if (wait->phase == RELOCKING)
        pyfence_lock_kind.cancel(lock, wait);
    leave_record(wait, true);
    if (wait->phase == SLEEPING)
        begin_relocking(wait, PYFENCE_TIMEOUT);
}

static void describe(pyfence_sync *condition, bool checks, pyfence_sync_state *found)
{
    if (checks)
        check(condition, true);
    PYFENCE_EACH_RECORD(cell, condition)
    {
        found->waiting += pyfence_load(state_at(condition, cell)) % TICKET == WAITING;
    }
}

const pyfence_sync_kind pyfence_condition_kind = {step, cancel, describe};

pyfence_lock *pyfence_condition_lock(pyfence_condition *condition)
{
    return &condition->lock;
}

int pyfence_condition_wait(pyfence_condition *condition, int64_t timeout_ns)
{
    pyfence_sync_wait wait = pyfence_sync_wait_of(PYFENCE_WAIT_CONDITION, timeout_ns);

    wait.condition = &condition->sync;
    return pyfence_sync_finish(&pyfence_condition_kind, &condition->lock.sync, &wait);
}

int pyfence_condition_notify(pyfence_condition *condition, uint64_t count)
{
    return pyfence_condition_wake(&condition->sync, &condition->lock.sync, count);
}

int pyfence_condition_notify_all(pyfence_condition *condition)
{
    return pyfence_condition_notify(condition, UINT64_MAX);
}
