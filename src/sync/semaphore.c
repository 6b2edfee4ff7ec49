/* Borrowing a permit must lower the count and record the borrower in one step, and they are two
 * words. So the semaphore's state also names the latest transfer:
 *
 *   bits 0-30 the free permits | 31-46 the cell of a record | 47-63 that record's new count
 *
 * A record counts its transfers, and has a permit while the count is odd.
 *
 *   1. claim a record
 *   2. settle the transfer that the state names: bring that record's count up to it
 *   3. compare-and-swap the state, which is the transfer
 *   4. settle this one, and leave the record
 *
 * So at any time a record's count is right, or the state says what it should be. Whoever inherits a
 * dead member's record settles, and gives the permit back by the same steps if the count is odd.
 */
#include "semaphore_private.h"

#include "gate.h"
#include "kinds.h"
#include "records.h"

enum { CELL_SHIFT = 31, COUNT_SHIFT = CELL_SHIFT + PYFENCE_CELL_BITS };

static uint64_t permits_in(uint64_t state)
{
    return state & PYFENCE_MOST_PERMITS;
}

/* Returns a state whose transfer is settled. */
static uint64_t settle(pyfence_sync *semaphore)
{
    for (;;) {
        uint64_t state = pyfence_load(&semaphore->shared->state);
        uint64_t cell = (state >> CELL_SHIFT) % PYFENCE_CELLS, count;
        uint64_t *word = &pyfence_record_at(semaphore, cell)->state;

        if (!cell || ((count = pyfence_load(word)) + 1) << COUNT_SHIFT !=
                         state >> COUNT_SHIFT << COUNT_SHIFT)
            return state;
        /* The count may be from much later than the state. */
        if (pyfence_load(&semaphore->shared->state) == state)
            pyfence_swap(word, count, count + 1);
    }
}

/* Moves a permit to a claimed record, or from it if it has one. PYFENCE_TIMEOUT if there is none to
 * take. PYFENCE_STATE if one that is given back would exceed the bound, and is dropped. */
static int transfer(pyfence_sync *semaphore, uint64_t cell)
{
    uint64_t *word = &pyfence_record_at(semaphore, cell)->state, count = pyfence_load(word);
    uint64_t state, before, after;

    do {
        before = permits_in(state = settle(semaphore));
        if (count % 2 == 0 && !before)
            return PYFENCE_TIMEOUT;
        after = count % 2 ? before + (before < semaphore->setting) : before - 1;
    } while (!pyfence_swap(&semaphore->shared->state, state,
                           (count + 1) << COUNT_SHIFT | cell << CELL_SHIFT | after));
    pyfence_word_set(word, count + 1); /* leaving the record publishes it */
    return after != before ? PYFENCE_OK : PYFENCE_STATE;
}

static int empty_and_free(pyfence_sync *semaphore, uint64_t cell)
{
    bool has_permit = pyfence_load(&pyfence_record_at(semaphore, cell)->state) % 2;
    int status = has_permit ? transfer(semaphore, cell) : PYFENCE_OK;

    pyfence_record_leave(semaphore, cell, 0);
    pyfence_gate_wake(semaphore);
    return status;
}

static void check(pyfence_sync *semaphore)
{
    PYFENCE_EACH_RECORD(cell, semaphore)
    {
        if (pyfence_record_inherit(semaphore, cell)) {
            settle(semaphore);
            empty_and_free(semaphore, cell);
        }
    }
}

static int borrow(pyfence_sync *semaphore)
{
    uint64_t cell, borrower = pyfence_sync_member(semaphore) | PYFENCE_RECORD_BORROWER;
    int status = pyfence_record_claim(semaphore, &cell);

    if (status != PYFENCE_OK)
        return status;
    status = transfer(semaphore, cell);
    pyfence_record_leave(semaphore, cell, status == PYFENCE_OK ? borrower : 0);
    return status;
}

static int consume(pyfence_sync *semaphore)
{
    uint64_t state;

    do {
        if (!permits_in(state = pyfence_word(&semaphore->shared->state)))
            return PYFENCE_TIMEOUT;
    } while (!pyfence_swap(&semaphore->shared->state, state, state - 1));
    pyfence_word_set(&semaphore->consumer, pyfence_sync_member(semaphore));
    return PYFENCE_OK;
}

int pyfence_semaphore_release(pyfence_semaphore *semaphore)
{
    pyfence_sync *sync = &semaphore->sync;
    uint64_t state;

    do {
        if (permits_in(state = pyfence_load(&sync->shared->state)) >= sync->setting)
            return PYFENCE_STATE;
    } while (!pyfence_swap(&sync->shared->state, state, state + 1));
    pyfence_gate_wake(sync);
    return PYFENCE_OK;
}

/* The threads of a process share its borrowed permits. They search one at a time, or one could take
 * the record that another is coming to, and leave one that the other has passed. */
int pyfence_semaphore_give_back(pyfence_semaphore *semaphore)
{
    pyfence_sync *sync = &semaphore->sync;
    uint64_t member = pyfence_sync_member(sync), cell;

    pyfence_mutex_lock(&sync->region->mappings.mutex);
    cell = pyfence_record_find(sync, member | PYFENCE_RECORD_BORROWER);
    pyfence_mutex_unlock(&sync->region->mappings.mutex);
    if (cell)
        return empty_and_free(sync, cell);
    /* A forked child may leave a `with` block that only its parent has entered. */
    return member && pyfence_word(&sync->consumer) == member ? pyfence_semaphore_release(semaphore)
                                                             : PYFENCE_NOT_FOUND;
}

static int look(pyfence_sync *semaphore, const pyfence_sync_wait *wait)
{
    (void)wait;
    return permits_in(pyfence_load(&semaphore->shared->state)) ? PYFENCE_OK : PYFENCE_TIMEOUT;
}

static int take(pyfence_sync *semaphore, pyfence_sync_wait *wait)
{
    return wait->operation == PYFENCE_WAIT_BORROW ? borrow(semaphore) : consume(semaphore);
}

bool pyfence_semaphore_try(pyfence_sync *semaphore, bool borrows)
{
    if (!pyfence_sync_member(semaphore) || !pyfence_gate_open(semaphore))
        return false;
    if (!borrows)
        return consume(semaphore) == PYFENCE_OK;
    return look(semaphore, NULL) == PYFENCE_OK && borrow(semaphore) == PYFENCE_OK;
}

static const pyfence_gate gate = {look, take, check};

static int step(pyfence_sync *semaphore, pyfence_sync_wait *wait)
{
    return pyfence_gate_step(semaphore, &gate, wait);
}

static void cancel(pyfence_sync *semaphore, pyfence_sync_wait *wait)
{
    if (wait->status != PYFENCE_OK)
        pyfence_gate_leave(semaphore, &gate, wait);
    else if (wait->operation == PYFENCE_WAIT_BORROW)
        pyfence_semaphore_give_back((pyfence_semaphore *)semaphore);
    else
        pyfence_semaphore_release((pyfence_semaphore *)semaphore);
}

static void describe(pyfence_sync *semaphore, bool checks, pyfence_sync_state *found)
{
    if (checks)
        check(semaphore);
    found->value = permits_in(pyfence_load(&semaphore->shared->state));
}

const pyfence_sync_kind pyfence_semaphore_kind = {step, cancel, describe};

static int acquire(pyfence_sync *semaphore, uint64_t operation, int64_t timeout_ns)
{
    pyfence_sync_wait wait;

    if (pyfence_semaphore_try(semaphore, operation == PYFENCE_WAIT_BORROW))
        return PYFENCE_OK;
    wait = pyfence_sync_wait_of(operation, timeout_ns);
    return pyfence_sync_finish(&pyfence_semaphore_kind, semaphore, &wait);
}

int pyfence_semaphore_acquire(pyfence_semaphore *semaphore, int64_t timeout_ns)
{
    return acquire(&semaphore->sync, PYFENCE_WAIT_PERMIT, timeout_ns);
}

int pyfence_semaphore_borrow(pyfence_semaphore *semaphore, int64_t timeout_ns)
{
    return acquire(&semaphore->sync, PYFENCE_WAIT_BORROW, timeout_ns);
}

uint32_t pyfence_semaphore_value(pyfence_semaphore *semaphore)
{
    pyfence_sync_state found;

    describe(&semaphore->sync, true, &found);
    return (uint32_t)found.value;
}
