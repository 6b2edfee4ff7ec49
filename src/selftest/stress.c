#include "workload.h"

#include <stdlib.h>

#include "../atomics.h"
#include "../os/clock.h"
#include "../os/thread.h"

enum { POLL_NS = 10000000, LONGEST_LOOK_NS = 100000000, POLLS_TO_STOP = 100 };

struct pyfence_stress {
    uint64_t count, nbytes;
    uint64_t gap[16]; /* keeps the counters off the line that every worker reads */
    uint32_t stop, done, failed, lock;
    pyfence_workload workload;
    pyfence_stress_options options;
    pyfence_thread *thread;
    pyfence_watchdog watchdog;
    int64_t started_at;
    pyfence_stress_rescue rescue; /* the lock guards this and the two below */
    void *context;
    char failure[PYFENCE_STRESS_TEXT];
};

static void lock(pyfence_stress *stress)
{
    while (pyfence_atomic_u32_exchange(&stress->lock, 1, PYFENCE_ACQUIRE))
        pyfence_os_yield();
}

static void unlock(pyfence_stress *stress)
{
    pyfence_atomic_u32_store(&stress->lock, 0, PYFENCE_RELEASE);
}

static void stop(pyfence_stress *stress)
{
    pyfence_atomic_u32_store(&stress->stop, 1, PYFENCE_RELAXED);
}

static bool is_done(const pyfence_stress *stress)
{
    /* Shows the final counts. Pairs with the release in enter(). */
    return pyfence_atomic_u32_load(&stress->done, PYFENCE_ACQUIRE);
}

static void enter(void *context)
{
    pyfence_stress *stress = context;

    stress->workload(stress, &stress->options);
    pyfence_atomic_u32_store(&stress->done, 1, PYFENCE_RELEASE);
}

bool pyfence_stress_going(const pyfence_stress *stress)
{
    return !pyfence_atomic_u32_load(&stress->stop, PYFENCE_RELAXED);
}

void pyfence_stress_count(pyfence_stress *stress, uint64_t count, uint64_t nbytes)
{
    pyfence_atomic_u64_fetch_add(&stress->count, count, PYFENCE_RELAXED);
    pyfence_atomic_u64_fetch_add(&stress->nbytes, nbytes, PYFENCE_RELAXED);
}

void pyfence_stress_fail(pyfence_stress *stress, const char *format, ...)
{
    lock(stress);
    if (!pyfence_atomic_u32_load(&stress->failed, PYFENCE_RELAXED)) {
        va_list arguments;

        va_start(arguments, format);
        vsnprintf(stress->failure, sizeof stress->failure, format, arguments);
        va_end(arguments);
        if (stress->rescue)
            stress->rescue(stress->context, stress->failure);
        /* Publishes the text. Pairs with the acquire in pyfence_stress_poll(). */
        pyfence_atomic_u32_store(&stress->failed, 1, PYFENCE_RELEASE);
        stop(stress);
    }
    unlock(stress);
}

void pyfence_stress_on_failure(pyfence_stress *stress, pyfence_stress_rescue rescue, void *context)
{
    lock(stress);
    stress->rescue = rescue;
    stress->context = context;
    unlock(stress);
}

pyfence_stress *pyfence_stress_launch(pyfence_workload workload,
                                      const pyfence_stress_options *options)
{
    pyfence_stress *stress = calloc(1, sizeof *stress);

    if (!stress)
        return NULL;
    stress->workload = workload;
    stress->options = *options;
    stress->started_at = pyfence_os_now();
    stress->thread = pyfence_thread_start(enter, stress);
    if (stress->thread)
        return stress;
    free(stress);
    return NULL;
}

int pyfence_stress_poll(pyfence_stress *stress, pyfence_stress_report *report)
{
    int64_t patience = stress->options.patience_ns;
    bool done;

    pyfence_os_nap(POLL_NS);
    done = is_done(stress);
    report->count = pyfence_atomic_u64_load(&stress->count, PYFENCE_RELAXED);
    report->nbytes = pyfence_atomic_u64_load(&stress->nbytes, PYFENCE_RELAXED);
    if (done && report->count == 0)
        pyfence_stress_fail(stress, "the workload ended without checking anything");
    if (!done && pyfence_watchdog_look(&stress->watchdog, report->count) > patience)
        pyfence_stress_fail(stress, "hang: no progress for %g s", (double)patience / 1e9);
    /* However slow the machine, a run that passes has checked something. */
    if (report->count > 0 && pyfence_os_now() - stress->started_at >= stress->options.duration_ns)
        stop(stress);
    report->failure =
        pyfence_atomic_u32_load(&stress->failed, PYFENCE_ACQUIRE) ? stress->failure : NULL;
    return !done && !report->failure;
}

void pyfence_stress_close(pyfence_stress *stress)
{
    stop(stress);
    for (int i = 0; i < POLLS_TO_STOP && !is_done(stress); i++)
        pyfence_os_nap(POLL_NS);
    if (is_done(stress)) {
        pyfence_thread_join(stress->thread);
        free(stress);
    }
}

int64_t pyfence_watchdog_look(pyfence_watchdog *watchdog, uint64_t progress)
{
    int64_t now = pyfence_os_now(), passed = now - watchdog->looked_at;

    if (progress != watchdog->progress || watchdog->looked_at == 0)
        watchdog->stalled_ns = 0;
    else
        watchdog->stalled_ns += passed < LONGEST_LOOK_NS ? passed : LONGEST_LOOK_NS;
    watchdog->progress = progress;
    watchdog->looked_at = now;
    return watchdog->stalled_ns;
}
