/* A barrier's state is
 *
 *   bits 0-15 how many have arrived | 16 BROKEN | 17 RESETTING | 18-63 the round
 *
 * A party claims a record and writes the round into it, and then arrives by a compare-and-swap. The
 * last one starts the next round, at once or after its action. The record stays with the process
 * until that exits, so a party that is killed between two rounds also breaks the barrier.
 *
 * A reset also starts a new round, which a slow party must not take for having passed. So the reset
 * sets RESETTING, marks the records of that round, and only then moves on. Whoever sees the bit
 * does the rest, so nobody waits for a resetter.
 */
#include "kinds.h"
#include "records.h"
#include "steps.h"

enum { BROKEN = 1 << 16, RESETTING = 1 << 17, ROUND = 1 << 18 };

/* No process is killed and waited for within a round as short as this. */
enum { SHORT_ROUND_NS = 100000 };

/* The phases of a wait. */
enum { NEW, ARRIVING, WAITING, ACTING, OVER };

typedef struct {
    pyfence_sync *barrier;
    pyfence_sync_wait *wait;
} party;

static uint64_t arrived_in(uint64_t state)
{
    return state % BROKEN;
}

static uint64_t round_of(uint64_t state)
{
    return state - state % ROUND;
}

static bool change(pyfence_sync *barrier, uint64_t from, uint64_t to)
{
    if (!pyfence_swap(&barrier->shared->state, from, to))
        return false;
    pyfence_crowd_wake(&barrier->shared->waiters, true);
    return true;
}

/* The state, with any reset completed. */
static uint64_t current(pyfence_sync *barrier)
{
    uint64_t state;

    while ((state = pyfence_load(&barrier->shared->state)) & RESETTING) {
        PYFENCE_EACH_RECORD(cell, barrier)
        {
            pyfence_swap(&pyfence_record_at(barrier, cell)->state, round_of(state),
                         round_of(state) | BROKEN);
        }
        change(barrier, state, round_of(state) + ROUND);
    }
    return state;
}

static void break_round(pyfence_sync *barrier, uint64_t round)
{
    uint64_t state;

    while (round_of(state = current(barrier)) == round && !(state & BROKEN))
        change(barrier, state, state | BROKEN);
}

/* A dead party's record stays until a reset, which frees it before it starts a round. */
static void check(pyfence_sync *barrier)
{
    uint64_t state = current(barrier);

    PYFENCE_EACH_RECORD(cell, barrier)
    {
        const uint64_t *word = &pyfence_record_at(barrier, cell)->owner;
        uint64_t owner = pyfence_load(word);

        /* It may have given the record up, and then exited. */
        if (pyfence_sync_dead(barrier, owner) && pyfence_load(word) == owner) {
            break_round(barrier, round_of(state));
            return;
        }
    }
}

static void forget_the_dead(pyfence_sync *barrier)
{
    PYFENCE_EACH_RECORD(cell, barrier)
    {
        uint64_t *word = &pyfence_record_at(barrier, cell)->owner, owner = pyfence_load(word);

        if (pyfence_sync_dead(barrier, owner))
            pyfence_swap(word, owner, 0);
    }
}

/* If all former parties were killed between rounds, as a pool's workers are, new ones start afresh.
 */
static void forget_a_dead_team(pyfence_sync *barrier)
{
    PYFENCE_EACH_RECORD(cell, barrier)
    {
        uint64_t owner = pyfence_load(&pyfence_record_at(barrier, cell)->owner);

        if (owner && !(owner & PYFENCE_RECORD_PARTY && pyfence_sync_dead(barrier, owner)))
            return;
    }
    PYFENCE_EACH_RECORD(cell, barrier)
    {
        uint64_t *word = &pyfence_record_at(barrier, cell)->owner, owner = pyfence_load(word);

        if (owner & PYFENCE_RECORD_PARTY && pyfence_sync_dead(barrier, owner))
            pyfence_swap(word, owner, 0);
    }
}

/* For all the barriers of a file. No object's tag looks like an owner. */
static void stop_being_a_party(pyfence_region *region)
{
    const pyfence_sync_header *header = pyfence_cell(region, 0);
    uint64_t owner = pyfence_word(&region->member) | PYFENCE_RECORD_PARTY;
    uint64_t cells = pyfence_word(&header->cells);

    for (uint64_t cell = 1; cell < cells && cell < PYFENCE_CELLS; cell++) {
        pyfence_sync_record *record = pyfence_cell(region, cell);

        if (pyfence_word(&record->owner) == owner)
            pyfence_swap(&record->owner, owner, 0);
    }
}

static int begin(pyfence_sync *barrier, pyfence_sync_wait *wait)
{
    int status = pyfence_sync_join(barrier);

    if (status != PYFENCE_OK)
        return status;
    wait->record =
        pyfence_record_find(barrier, pyfence_sync_member(barrier) | PYFENCE_RECORD_PARTY);
    if (!wait->record) {
        pyfence_mutex_lock(&pyfence_process.mutex);
        barrier->region->on_leaving = stop_being_a_party;
        pyfence_mutex_unlock(&pyfence_process.mutex);
        forget_a_dead_team(barrier);
        status = pyfence_record_claim(barrier, &wait->record);
    }
    if (status == PYFENCE_OK)
        wait->phase = ARRIVING;
    return status;
}

static int end(pyfence_sync *barrier, pyfence_sync_wait *wait, int status)
{
    if (wait->record)
        pyfence_record_leave(barrier, wait->record,
                             pyfence_sync_member(barrier) | PYFENCE_RECORD_PARTY);
    wait->record = 0;
    wait->phase = OVER;
    return status;
}

/* Nobody passes on the arrival of a party that is known to be dead. */
static void check_before_opening(pyfence_sync *barrier)
{
    int64_t *opened_at = &barrier->shared->as.barrier.opened_at, now = pyfence_os_now();

    if ((uint64_t)now - (uint64_t)pyfence_time(opened_at) > SHORT_ROUND_NS) {
        check(barrier);
        pyfence_time_set(opened_at, pyfence_os_now());
    }
}

/* PYFENCE_TIMEOUT while this one waits, for the others or for the round before to end. */
static int arrive(pyfence_sync *barrier, pyfence_sync_wait *wait)
{
    bool acts = wait->operation == PYFENCE_WAIT_BARRIER_ACTION;

    for (;;) {
        uint64_t state = current(barrier);
        bool last = arrived_in(state) + 1 == barrier->setting;

        wait->seen = round_of(state);
        wait->result = arrived_in(state);
        if (state & BROKEN)
            return PYFENCE_BROKEN;
        if (arrived_in(state) >= barrier->setting)
            return PYFENCE_TIMEOUT;
        if (last)
            check_before_opening(barrier);
        pyfence_store(&pyfence_record_at(barrier, wait->record)->state, wait->seen);
        if (last && !acts ? change(barrier, state, wait->seen + ROUND)
                          : pyfence_swap(&barrier->shared->state, state, state + 1)) {
            wait->phase = last && acts ? ACTING : WAITING;
            return last ? PYFENCE_OK : PYFENCE_TIMEOUT;
        }
    }
}

static int outcome(pyfence_sync *barrier, const pyfence_sync_wait *wait, uint64_t state)
{
    if (round_of(state) == wait->seen)
        return state & BROKEN ? PYFENCE_BROKEN : PYFENCE_TIMEOUT;
    return pyfence_load(&pyfence_record_at(barrier, wait->record)->state) & BROKEN ? PYFENCE_BROKEN
                                                                                   : PYFENCE_OK;
}

static int advance(void *context)
{
    const party *it = context;

    return it->wait->phase == ARRIVING ? arrive(it->barrier, it->wait)
                                       : outcome(it->barrier, it->wait, current(it->barrier));
}

/* Once all have arrived, the action takes as long as it takes. */
static int give_up(party *it)
{
    int status;

    for (;;) {
        uint64_t state = current(it->barrier);

        if ((status = advance(it)) != PYFENCE_TIMEOUT)
            return status;
        if (it->wait->phase == WAITING && arrived_in(state) >= it->barrier->setting) {
            it->wait->timeout_ns = PYFENCE_FOREVER;
            return PYFENCE_AGAIN;
        }
        if (round_of(state) == it->wait->seen && change(it->barrier, state, state | BROKEN))
            return PYFENCE_TIMEOUT;
    }
}

static int step(pyfence_sync *barrier, pyfence_sync_wait *wait)
{
    int status = wait->phase == NEW ? begin(barrier, wait) : PYFENCE_OK;
    party it;

    it.barrier = barrier, it.wait = wait;
    if (status == PYFENCE_OK)
        status = pyfence_step_sleep(wait, &barrier->shared->waiters.word, advance, &it);
    if (status == PYFENCE_AGAIN && pyfence_step_check_due(barrier, pyfence_os_now()))
        check(barrier);
    if (status == PYFENCE_TIMEOUT)
        status = give_up(&it);
    return status == PYFENCE_AGAIN || wait->phase == ACTING ? status : end(barrier, wait, status);
}

int pyfence_barrier_open(pyfence_sync *barrier, pyfence_sync_wait *wait)
{
    if (wait->phase != ACTING)
        return PYFENCE_STATE;
    return end(barrier, wait,
               change(barrier, wait->seen + barrier->setting, wait->seen + ROUND) ? PYFENCE_OK
                                                                                  : PYFENCE_BROKEN);
}

/* A party that leaves takes its arrival back. An action that fails breaks the barrier. */
static void cancel(pyfence_sync *barrier, pyfence_sync_wait *wait)
{
    uint64_t state;

    if (wait->phase == ACTING)
        break_round(barrier, wait->seen);
    while (wait->phase == WAITING && (state = current(barrier)) > wait->seen &&
           state < wait->seen + barrier->setting &&
           !pyfence_swap(&barrier->shared->state, state, state - 1))
        ;
    end(barrier, wait, PYFENCE_OK);
}

static void describe(pyfence_sync *barrier, bool checks, pyfence_sync_state *found)
{
    uint64_t state;

    /* With nobody waiting, the dead may be a former team. */
    if (checks && arrived_in(current(barrier)))
        check(barrier);
    state = current(barrier);
    found->damaged = state & BROKEN;
    found->waiting = found->damaged ? 0 : arrived_in(state);
    found->timeout_ns = pyfence_time(&barrier->shared->as.barrier.timeout_ns);
}

const pyfence_sync_kind pyfence_barrier_kind = {step, cancel, describe};

int pyfence_barrier_wait(pyfence_barrier *barrier, uint32_t *index, int64_t timeout_ns)
{
    pyfence_sync_wait wait = pyfence_sync_wait_of(PYFENCE_WAIT_BARRIER, timeout_ns);

    if (pyfence_sync_finish(&pyfence_barrier_kind, &barrier->sync, &wait) == PYFENCE_OK && index)
        *index = (uint32_t)wait.result;
    return wait.status;
}

static void set_flag(pyfence_sync *barrier, uint64_t flag)
{
    uint64_t state;

    do
        state = current(barrier);
    while (!change(barrier, state, state | flag));
}

void pyfence_barrier_abort(pyfence_barrier *barrier)
{
    set_flag(&barrier->sync, BROKEN);
}

void pyfence_barrier_reset(pyfence_barrier *barrier)
{
    forget_the_dead(&barrier->sync);
    set_flag(&barrier->sync, RESETTING);
    current(&barrier->sync);
}
