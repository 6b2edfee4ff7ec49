/* An event's state counts its changes, and is odd while it is set. A waiter waits for the count to
 * move, so it cannot miss a set that a clear follows. Nothing is recorded of it. */
#include "kinds.h"
#include "steps.h"

enum { BEGUN = 1 };

typedef struct {
    const uint64_t *state;
    uint64_t seen;
} watch;

static void change(pyfence_event *event, bool set)
{
    uint64_t *word = &event->sync.shared->state, state;

    /* It writes even if the state stays, so that each set publishes. */
    do
        state = pyfence_word(word);
    while (!pyfence_swap(word, state, state + (state % 2 != set)));
}

void pyfence_event_set(pyfence_event *event)
{
    change(event, true);
    pyfence_crowd_wake(&event->sync.shared->waiters, true);
}

void pyfence_event_clear(pyfence_event *event)
{
    change(event, false);
}

bool pyfence_event_is_set(const pyfence_event *event)
{
    return pyfence_load(&event->sync.shared->state) % 2;
}

static int has_moved(void *context)
{
    const watch *it = context;

    return pyfence_load(it->state) != it->seen ? PYFENCE_OK : PYFENCE_TIMEOUT;
}

static int step(pyfence_sync *event, pyfence_sync_wait *wait)
{
    watch it;

    if (!wait->phase) {
        wait->phase = BEGUN;
        wait->seen = pyfence_load(&event->shared->state);
    }
    if (wait->seen % 2)
        return PYFENCE_OK;
    it.state = &event->shared->state, it.seen = wait->seen;
    return pyfence_step_sleep(wait, &event->shared->waiters.word, has_moved, &it);
}

static void cancel(pyfence_sync *event, pyfence_sync_wait *wait)
{
    (void)event, (void)wait;
}

static void describe(pyfence_sync *event, bool check, pyfence_sync_state *found)
{
    (void)check;
    found->value = pyfence_event_is_set((pyfence_event *)event);
}

const pyfence_sync_kind pyfence_event_kind = {step, cancel, describe};

int pyfence_event_wait(pyfence_event *event, int64_t timeout_ns)
{
    pyfence_sync_wait wait = pyfence_sync_wait_of(PYFENCE_WAIT_EVENT, timeout_ns);

    return pyfence_sync_finish(&pyfence_event_kind, &event->sync, &wait);
}
