#include "steps.h"

enum { CHECK_NS = 20000000 };

int64_t pyfence_step_time_left(pyfence_sync_wait *wait, int64_t now)
{
    if (!wait->since)
        wait->since = now;
    return wait->timeout_ns < 0 ? INT64_MAX : wait->timeout_ns - (now - wait->since);
}

int64_t pyfence_step_length(void)
{
    return pyfence_shorter(pyfence_sleep_recheck_ns(), INT64_MAX / 8) / 2 * 5;
}

bool pyfence_step_check_due(pyfence_sync *sync, int64_t now)
{
    /* A time far ahead is another clock's. */
    if ((uint64_t)pyfence_time(&sync->shared->check_at) - (uint64_t)now <= CHECK_NS)
        return false;
    pyfence_time_set(&sync->shared->check_at, now + CHECK_NS);
    return true;
}

int pyfence_step_sleep(pyfence_sync_wait *wait, uint32_t *event, pyfence_poll poll, void *context)
{
    int64_t now = pyfence_os_now(), left = pyfence_step_time_left(wait, now);
    int64_t most =
        now - wait->since < PYFENCE_SECOND ? pyfence_sleep_recheck_ns() : pyfence_step_length();
    pyfence_timer timer = pyfence_timer_of(left > 0 ? pyfence_shorter(left, most) : 0);
    int status = pyfence_sleep_until(event, poll, context, &timer);

    return status == PYFENCE_TIMEOUT && left > most ? PYFENCE_AGAIN : status;
}
