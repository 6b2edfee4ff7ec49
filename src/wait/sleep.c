#include "sleep.h"

static int64_t recheck = PYFENCE_SECOND / 20, backstop = PYFENCE_SECOND;

void pyfence_sleep_set_recheck(int64_t recheck_ns, int64_t backstop_ns)
{
    pyfence_atomic_i64_store(&recheck, recheck_ns, PYFENCE_RELAXED);
    pyfence_atomic_i64_store(&backstop, backstop_ns, PYFENCE_RELAXED);
}

int64_t pyfence_sleep_recheck_ns(void)
{
    return pyfence_atomic_i64_load(&recheck, PYFENCE_RELAXED);
}

int64_t pyfence_sleep_backstop_ns(void)
{
    return pyfence_atomic_i64_load(&backstop, PYFENCE_RELAXED);
}

void pyfence_sleep_on(const void *word, unsigned size, uint64_t old, const pyfence_timer *timer)
{
    pyfence_os_wait(word, size, old, pyfence_shorter(timer->left, pyfence_sleep_backstop_ns()),
                    pyfence_timer_backoff(timer));
}

int pyfence_sleep_until(uint32_t *event, pyfence_poll poll, void *context, pyfence_timer *timer)
{
    int status = pyfence_spin_until(poll, context, timer);

    while (status == PYFENCE_TIMEOUT && pyfence_timer_running(timer)) {
        if (event) {
            uint32_t announced = pyfence_atomic_u32_fetch_or(event, 1, PYFENCE_RELAXED) | 1;

            /* Orders the announcement before the last look. Pairs with the fence in
             * pyfence_wake(). */
            PYFENCE_SEQ_CST_FENCE();
            status = poll(context);
            if (status != PYFENCE_TIMEOUT)
                break;
            pyfence_sleep_on(event, sizeof *event, announced, timer);
        } else {
            pyfence_nap(timer);
        }
        status = poll(context);
    }
    return status;
}
