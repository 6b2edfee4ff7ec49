#include "short_lock.h"

#include "../shm/members.h"
#include "../wait/sleep.h"

enum { PATIENCE_NS = 20000000 };

bool pyfence_short_steal(const pyfence_region *region, uint64_t *lock)
{
    uint64_t holder = pyfence_word(lock);

    return holder && !pyfence_member_alive(region, holder) &&
           pyfence_short_try_lock(region, lock, holder);
}

typedef struct {
    const pyfence_region *region;
    uint64_t *lock;
} contest;

static int poll_lock(void *context)
{
    const contest *it = context;

    return !pyfence_word(it->lock) && pyfence_short_try_lock(it->region, it->lock, 0)
               ? PYFENCE_OK
               : PYFENCE_TIMEOUT;
}

/* Nobody wakes those who wait for it. A holder that has lost its processor is no reason to time
 * out, so even a call that must not wait allows for that. One that is stopped costs this patience
 * only once. */
int pyfence_short_lock(const pyfence_region *region, uint64_t *lock, uint64_t position,
                       pyfence_stall *stall, bool *stolen)
{
    uint64_t holder = pyfence_word(lock);
    bool known = holder && holder == pyfence_word(&stall->holder) &&
                 position == pyfence_word(&stall->position);
    pyfence_timer timer = pyfence_timer_of(known ? 0 : PATIENCE_NS);
    contest it;

    it.region = region, it.lock = lock;
    *stolen = false;
    if (pyfence_spin_until(poll_lock, &it, &timer) == PYFENCE_OK ||
        (*stolen = pyfence_short_steal(region, lock)) ||
        pyfence_sleep_until(NULL, poll_lock, &it, &timer) == PYFENCE_OK)
        return PYFENCE_OK;
    if (holder != region->member) { /* a thread of our own cannot be stopped */
        pyfence_word_set(&stall->holder, holder);
        pyfence_word_set(&stall->position, position);
    }
    return PYFENCE_BUSY;
}
