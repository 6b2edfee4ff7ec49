#include "lock_private.h"

#include "kinds.h"

enum { BEGUN = 1 };

static PYFENCE_THREAD_LOCAL uint64_t this_thread;

uint64_t pyfence_thread_number(void)
{
    static PYFENCE_ALIGNED uint64_t threads;

    if (PYFENCE_RARELY(!this_thread))
        this_thread = pyfence_atomic_u64_fetch_add(&threads, 1, PYFENCE_RELAXED) + 1;
    return this_thread;
}

PYFENCE_HOT bool take_from(pyfence_sync *lock, uint64_t member, uint64_t state)
{
    pyfence_sync_object *shared = lock->shared;
    uint64_t thread = pyfence_lock_thread(member);

    /* Pairs with the exchange in set_free(). */
    if (!pyfence_atomic_u64_compare_exchange(&shared->state, &state, member | state,
                                             PYFENCE_ACQUIRE))
        return false;
    pyfence_word_set(&shared->as.lock.thread, thread);
    pyfence_word_set(&shared->as.lock.depth, 1);
    return true;
}

PYFENCE_HOT bool take_again(pyfence_sync *lock)
{
    uint64_t *depth = &lock->shared->as.lock.depth;

    if (lock->kind != PYFENCE_KIND_RLOCK || !pyfence_lock_is_mine(lock))
        return false;
    pyfence_word_set(depth, pyfence_word(depth) + 1);
    return true;
}

PYFENCE_HOT bool try_to_take(pyfence_sync *lock)
{
    uint64_t member = pyfence_sync_member(lock);

    return take_again(lock) || (member && pyfence_gate_open(lock) && take_from(lock, member, 0));
}

bool pyfence_lock_try(pyfence_sync *lock)
{
    return try_to_take(lock);
}

PYFENCE_HOT int set_free(pyfence_sync *lock, uint64_t mark)
{
    uint64_t old;

    pyfence_word_set(&lock->shared->as.lock.thread, 0);
    /* Publishes what the holder wrote, and comes before the look for sleepers. Pairs with the
     * acquire in take_from(), and with the fence in pyfence_crowd_sleep(). */
    old = pyfence_atomic_u64_exchange(&lock->shared->state, mark, PYFENCE_SEQ_CST);
    pyfence_gate_wake(lock);
    return old ? PYFENCE_OK : PYFENCE_STATE;
}

PYFENCE_HOT int leave(pyfence_sync *lock, uint64_t mark)
{
    uint64_t *depth = &lock->shared->as.lock.depth;

    if (!pyfence_lock_is_mine(lock))
        return PYFENCE_STATE;
    if (pyfence_word(depth) <= 1)
        return set_free(lock, mark);
    pyfence_word_set(depth, pyfence_word(depth) - 1);
    return PYFENCE_OK;
}

int pyfence_lock_leave(pyfence_sync *lock)
{
    return leave(lock, 0);
}

int pyfence_lock_release(pyfence_lock *lock)
{
    if (lock->sync.kind == PYFENCE_KIND_RLOCK)
        return leave(&lock->sync, 0);
    return pyfence_word(&lock->sync.shared->state) ? set_free(&lock->sync, 0) : PYFENCE_STATE;
}

int pyfence_lock_release_unrepaired(pyfence_lock *lock)
{
    return leave(&lock->sync, pyfence_word(&lock->sync.shared->state) & PYFENCE_LOCK_MARKED);
}

void pyfence_lock_check(pyfence_sync *lock)
{
    pyfence_sync_object *shared = lock->shared;
    uint64_t state = pyfence_load(&shared->state);

    /* It may have released the lock, and then exited. */
    if (!pyfence_sync_dead(lock, state) || pyfence_load(&shared->state) != state)
        return;
    if (lock->setting)
        pyfence_store(&shared->last_dead, pyfence_member_in(state));
    if (pyfence_swap(&shared->state, state, lock->setting ? PYFENCE_LOCK_MARKED : 0))
        pyfence_gate_wake_everybody(lock);
}

/* By last_dead, a waiter learns of a death though another has been quick to repair it. */
bool pyfence_lock_has_failed(const pyfence_sync *lock, uint64_t last_dead)
{
    return pyfence_load(&lock->shared->state) == PYFENCE_LOCK_MARKED ||
           pyfence_load(&lock->shared->last_dead) != last_dead;
}

static int look(pyfence_sync *lock, const pyfence_sync_wait *wait)
{
    if (wait->operation != PYFENCE_WAIT_RECOVER && pyfence_lock_has_failed(lock, wait->seen))
        return PYFENCE_OWNER_DIED;
    return pyfence_member_in(pyfence_load(&lock->shared->state)) ? PYFENCE_TIMEOUT : PYFENCE_OK;
}

static int take(pyfence_sync *lock, pyfence_sync_wait *wait)
{
    uint64_t state = pyfence_word(&lock->shared->state);

    if (pyfence_member_in(state))
        return PYFENCE_TIMEOUT;
    if (state > PYFENCE_LOCK_MARKED)
        return PYFENCE_CORRUPT;
    if (state && wait->operation != PYFENCE_WAIT_RECOVER)
        return PYFENCE_OWNER_DIED;
    return take_from(lock, pyfence_sync_member(lock), state) ? PYFENCE_OK : PYFENCE_TIMEOUT;
}

static const pyfence_gate gate = {look, take, pyfence_lock_check};

static int step(pyfence_sync *lock, pyfence_sync_wait *wait)
{
    int status;

    if (!wait->phase) {
        wait->phase = BEGUN;
        wait->seen = pyfence_load(&lock->shared->last_dead);
    }
    status = take_again(lock) ? PYFENCE_OK : pyfence_gate_step(lock, &gate, wait);
    if (wait->operation == PYFENCE_WAIT_RECOVER)
        wait->result = pyfence_word(&lock->shared->state) & PYFENCE_LOCK_MARKED;
    return status;
}

static void cancel(pyfence_sync *lock, pyfence_sync_wait *wait)
{
    if (wait->status == PYFENCE_OK)
        pyfence_lock_release_unrepaired((pyfence_lock *)lock);
    else
        pyfence_gate_leave(lock, &gate, wait);
}

static void describe(pyfence_sync *lock, bool check, pyfence_sync_state *found)
{
    uint64_t state;

    if (check)
        pyfence_lock_check(lock);
    state = pyfence_load(&lock->shared->state);
    found->value = !pyfence_member_in(state);
    found->damaged = state & PYFENCE_LOCK_MARKED;
    found->mine = pyfence_lock_is_mine(lock);
    if (!found->value && pyfence_member_in(state) == pyfence_sync_member(lock))
        found->depth = pyfence_word(&lock->shared->as.lock.depth);
}

const pyfence_sync_kind pyfence_lock_kind = {step, cancel, describe};

PYFENCE_COLD int wait_to_acquire(pyfence_sync *lock, int64_t timeout_ns)
{
    pyfence_sync_wait wait = pyfence_sync_wait_of(PYFENCE_WAIT_LOCK, timeout_ns);

    return pyfence_sync_finish(&pyfence_lock_kind, lock, &wait);
}

int pyfence_lock_acquire(pyfence_lock *lock, int64_t timeout_ns)
{
    return try_to_take(&lock->sync) ? PYFENCE_OK : wait_to_acquire(&lock->sync, timeout_ns);
}

int pyfence_lock_recover(pyfence_lock *lock, bool *died, int64_t timeout_ns)
{
    pyfence_sync_wait wait = pyfence_sync_wait_of(PYFENCE_WAIT_RECOVER, timeout_ns);

    if (!died)
        return PYFENCE_INVALID;
    *died =
        pyfence_sync_finish(&pyfence_lock_kind, &lock->sync, &wait) == PYFENCE_OK && wait.result;
    return wait.status;
}
