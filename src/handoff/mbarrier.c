#include "../mbarrier.h"

#include "copy.h"
#include "layout.h"
#include "mbarrier_private.h"
#include "../wait/sleep.h"

#define TAG PYFENCE_TAG('P', 'F', 'M', 'B', 1)

/* One compare-and-swap moves all of the state:
 *
 *   63      62      61 .. 42    41 .. 0
 *   valid   phase   pending     transactions, signed
 */
#define VALID ((uint64_t)1 << 63)
#define PHASE ((uint64_t)1 << 62)
#define PENDING_SHIFT 42
#define TX_SIGN ((int64_t)1 << PYFENCE_MBARRIER_TX_BITS)
#define TX_MASK ((uint64_t)(2 * TX_SIGN - 1))

struct pyfence_mbarrier_shared {
    uint64_t tag;
    uint64_t state;
    uint32_t expected; /* the arrivals of each later phase */
    uint32_t event;
};

typedef struct {
    const struct pyfence_mbarrier_shared *shared;
    unsigned parity;
} phase;

static uint32_t pending_of(uint64_t state)
{
    return (uint32_t)(state >> PENDING_SHIFT) & PYFENCE_MBARRIER_MAX_COUNT;
}

static int64_t transactions_of(uint64_t state)
{
    return ((int64_t)(state & TX_MASK) ^ TX_SIGN) - TX_SIGN;
}

static unsigned parity_of(uint64_t state)
{
    return (state & PHASE) != 0;
}

static bool allowed(uint32_t count)
{
    return count >= 1 && count <= PYFENCE_MBARRIER_MAX_COUNT;
}

/* Says whether the barrier, found in `state`, can take this many arrivals. */
static int check(const struct pyfence_mbarrier_shared *shared, uint64_t state, uint32_t arrivals)
{
    if (!pyfence_layout_intact(&shared->tag, TAG) ||
        pyfence_atomic_u32_load(&shared->expected, PYFENCE_RELAXED) > PYFENCE_MBARRIER_MAX_COUNT)
        return PYFENCE_CORRUPT;
    if (!(state & VALID))
        return PYFENCE_SHUTDOWN;
    return arrivals > pending_of(state) ? PYFENCE_STATE : PYFENCE_OK;
}

static uint64_t current(const struct pyfence_mbarrier_shared *shared)
{
    return pyfence_atomic_u64_load(&shared->state, PYFENCE_RELAXED);
}

static int update(struct pyfence_mbarrier_shared *shared, uint32_t arrivals, int64_t bytes,
                  unsigned *token)
{
    uint64_t state, next;

    pyfence_prefetch_write((uintptr_t)&shared->state); /* one cache miss, not one for each access */
    state = current(shared);
    do {
        int64_t transactions = transactions_of(state) + bytes;
        uint64_t pending = pending_of(state) - arrivals;
        int status = check(shared, state, arrivals);

        if (status != PYFENCE_OK)
            return status;
        if (transactions >= TX_SIGN || transactions <= -TX_SIGN)
            return PYFENCE_INVALID;
        next = state & (VALID | PHASE);
        if (pending == 0 && transactions == 0) {
            /* Makes each arrive_drop of this phase show in `expected`. Pairs with the release of
             * its arrival, below. */
            PYFENCE_ACQUIRE_FENCE();
            pending = pyfence_atomic_u32_load(&shared->expected, PYFENCE_RELAXED);
            next ^= PHASE;
        }
        next |= (pending & PYFENCE_MBARRIER_MAX_COUNT) << PENDING_SHIFT;
        next |= (uint64_t)transactions & TX_MASK;
        /* Publishes the caller's writes. Later updates continue the release sequence, so every one
         * of a phase pairs with the acquire in completed(). */
    } while (!pyfence_atomic_u64_compare_exchange(&shared->state, &state, next, PYFENCE_RELEASE));
    if (token)
        *token = parity_of(state);
    if ((state ^ next) & PHASE)
        pyfence_wake(&shared->event);
    return PYFENCE_OK;
}

static int completed(void *context)
{
    const phase *p = context;
    uint64_t state = pyfence_atomic_u64_load(&p->shared->state, PYFENCE_ACQUIRE);
    int status = check(p->shared, state, 0);

    /* A phase that completed before inval stays completed for those who were waiting. */
    if (parity_of(state) != p->parity && status != PYFENCE_CORRUPT)
        return PYFENCE_OK;
    return status == PYFENCE_OK ? PYFENCE_TIMEOUT : status;
}

int pyfence_mbarrier_keep_waiting(pyfence_mbarrier *barrier, unsigned token, int64_t timeout_ns)
{
    pyfence_timer timer = pyfence_timer_of(timeout_ns);
    phase p = {barrier->shared, token};

    return pyfence_sleep_until(&barrier->shared->event, completed, &p, &timer);
}

void pyfence_mbarrier_outstanding(const pyfence_mbarrier *barrier, uint32_t *arrivals,
                                  int64_t *nbytes)
{
    uint64_t state = current(barrier->shared);

    *arrivals = pending_of(state);
    *nbytes = transactions_of(state);
}

int pyfence_mbarrier_create(pyfence_mbarrier *barrier, void *memory, uint64_t size, uint32_t count)
{
    struct pyfence_mbarrier_shared *shared = memory;
    int status = pyfence_layout_fits(memory, size, PYFENCE_MBARRIER_NBYTES);

    if (status != PYFENCE_OK)
        return status;
    if (!allowed(count))
        return PYFENCE_INVALID;
    pyfence_layout_clear(memory, PYFENCE_MBARRIER_NBYTES);
    shared->state = VALID | (uint64_t)count << PENDING_SHIFT;
    shared->expected = count;
    pyfence_layout_publish(&shared->tag, TAG);
    barrier->shared = shared;
    return PYFENCE_OK;
}

int pyfence_mbarrier_attach(pyfence_mbarrier *barrier, void *memory, uint64_t size)
{
    int status = pyfence_layout_find(memory, size, PYFENCE_MBARRIER_NBYTES, TAG);

    if (status == PYFENCE_OK)
        status = check(memory, current(memory), 0);
    if (status == PYFENCE_OK)
        barrier->shared = memory;
    return status;
}

int pyfence_mbarrier_arrive(pyfence_mbarrier *barrier, uint32_t count, unsigned *token)
{
    return allowed(count) ? update(barrier->shared, count, 0, token) : PYFENCE_INVALID;
}

int pyfence_mbarrier_arrive_drop(pyfence_mbarrier *barrier, uint32_t count, unsigned *token)
{
    struct pyfence_mbarrier_shared *shared = barrier->shared;
    int status = allowed(count) ? check(shared, current(shared), count) : PYFENCE_INVALID;
    uint32_t expected = pyfence_atomic_u32_load(&shared->expected, PYFENCE_RELAXED);

    if (status != PYFENCE_OK)
        return status;
    /* First, because the arrival may be the one that reloads the pending count. */
    do {
        if (count > expected)
            return PYFENCE_STATE;
    } while (!pyfence_atomic_u32_compare_exchange(&shared->expected, &expected, expected - count,
                                                  PYFENCE_RELAXED));
    status = update(shared, count, 0, token);
    if (status != PYFENCE_OK)
        pyfence_atomic_u32_fetch_add(&shared->expected, count, PYFENCE_RELAXED);
    return status;
}

int pyfence_mbarrier_arrive_expect_tx(pyfence_mbarrier *barrier, uint64_t nbytes, unsigned *token)
{
    return nbytes < TX_SIGN ? update(barrier->shared, 1, (int64_t)nbytes, token) : PYFENCE_INVALID;
}

int pyfence_mbarrier_expect_tx(pyfence_mbarrier *barrier, uint64_t nbytes)
{
    return nbytes < TX_SIGN ? update(barrier->shared, 0, (int64_t)nbytes, NULL) : PYFENCE_INVALID;
}

int pyfence_mbarrier_complete_tx(pyfence_mbarrier *barrier, uint64_t nbytes)
{
    pyfence_copy_settle(nbytes);
    return nbytes < TX_SIGN ? update(barrier->shared, 0, -(int64_t)nbytes, NULL) : PYFENCE_INVALID;
}

int pyfence_mbarrier_wait(pyfence_mbarrier *barrier, unsigned token, int64_t timeout_ns)
{
    struct pyfence_mbarrier_shared *shared = barrier->shared;
    int status = token <= 1 ? check(shared, current(shared), 0) : PYFENCE_INVALID;

    return status == PYFENCE_OK ? pyfence_mbarrier_keep_waiting(barrier, token, timeout_ns)
                                : status;
}

int pyfence_mbarrier_arrive_and_wait(pyfence_mbarrier *barrier, unsigned *token, int64_t timeout_ns)
{
    unsigned parity;
    int status = update(barrier->shared, 1, 0, &parity);

    if (status != PYFENCE_OK)
        return status;
    if (token)
        *token = parity;
    return pyfence_mbarrier_keep_waiting(barrier, parity, timeout_ns);
}

int pyfence_mbarrier_inval(pyfence_mbarrier *barrier)
{
    struct pyfence_mbarrier_shared *shared = barrier->shared;
    int status = check(shared, current(shared), 0);

    if (status != PYFENCE_OK)
        return status;
    pyfence_atomic_u64_fetch_and(&shared->state, ~VALID, PYFENCE_RELAXED);
    pyfence_wake(&shared->event);
    return PYFENCE_OK;
}
