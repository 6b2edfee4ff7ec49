#include "../wait.h"

#include "../os/futex.h"
#include "sleep.h"

typedef struct {
    const void *word;
    unsigned size;
    int order;
    uint64_t old, seen;
} watch;

static int changed(void *context)
{
    watch *w = context;

    w->seen = w->size == 4 ? pyfence_atomic_u32_load(w->word, w->order)
                           : pyfence_atomic_u64_load(w->word, w->order);
    return w->seen != w->old ? PYFENCE_OK : PYFENCE_TIMEOUT;
}

static int wait_for_change(watch *w, int64_t timeout_ns)
{
    pyfence_timer timer = pyfence_timer_of(timeout_ns);
    int status = pyfence_spin_until(changed, w, &timer);

    while (status == PYFENCE_TIMEOUT && pyfence_timer_running(&timer)) {
        pyfence_sleep_on(w->word, w->size, w->old, &timer);
        status = changed(w);
    }
    return status;
}

#define WIDTH(bits)                                                                        \
    int pyfence_atomic_u##bits##_wait(const uint##bits##_t *word, uint##bits##_t old,      \
                                      uint##bits##_t *seen, int64_t timeout_ns, int order) \
    {                                                                                      \
        watch w = {word, sizeof *word, order, old, old};                                   \
        int status = wait_for_change(&w, timeout_ns);                                      \
        *seen = (uint##bits##_t)w.seen;                                                    \
        return status;                                                                     \
    }                                                                                      \
    void pyfence_atomic_u##bits##_notify_one(const uint##bits##_t *word)                   \
    {                                                                                      \
        pyfence_wake_sleepers(word, sizeof *word, false);                                  \
    }                                                                                      \
    void pyfence_atomic_u##bits##_notify_all(const uint##bits##_t *word)                   \
    {                                                                                      \
        pyfence_wake_sleepers(word, sizeof *word, true);                                   \
    }

WIDTH(32)
WIDTH(64)
