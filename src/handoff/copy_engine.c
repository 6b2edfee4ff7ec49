/* A ring of jobs between two signals, which carry all ordering to and from the engine's thread:
 *
 *   submitter                          engine's thread
 *   wait until `finished` leaves room  wait until `queued` passes what it has done
 *   write the job                      read the job, and copy
 *   raise `queued`                     raise `finished`
 *
 * Submitters take turns by a lock, which the engine's thread never takes and nobody waits under.
 */
#include "../copy_engine.h"

#include <stddef.h>
#include <stdlib.h>
#include <string.h>

#include "copy_engine_private.h"
#include "../wait/sleep.h"
#include "strided.h"
#include "../os/thread.h"
#include "view.h"

enum { DEPTH = PYFENCE_COPY_ENGINE_DEPTH };

/* The value of `queued`. */
enum { SHUT_DOWN = 1, ONE_JOB = 2 };

typedef struct {
    uint64_t group; /* how many commits came before it */
    pyfence_mbarrier barrier;
    pyfence_signal signal;
    uint64_t value;
    int op;
    pyfence_strided copy;
} job;

struct pyfence_copy_engine {
    /* First, because 32-bit x86 gives later members only 4-byte alignment. */
    uint64_t queued_memory[PYFENCE_SIGNAL_NBYTES / 8], finished_memory[PYFENCE_SIGNAL_NBYTES / 8];
    pyfence_signal queued, finished;
    pyfence_thread *thread;
    uint32_t failure;
    uint64_t gap[16];
    uint32_t locked; /* guards the next three, and `group` in the jobs */
    bool shut_down;
    uint64_t submitted, groups;
    uint64_t gap2[16];
    job jobs[DEPTH];
};

static int try_lock(void *context)
{
    pyfence_copy_engine *engine = context;

    /* Shows what the last holder wrote. Pairs with the release in unlock(). */
    return pyfence_atomic_u32_exchange(&engine->locked, 1, PYFENCE_ACQUIRE) ? PYFENCE_TIMEOUT
                                                                            : PYFENCE_OK;
}

static void lock(pyfence_copy_engine *engine)
{
    pyfence_timer timer = pyfence_timer_of(PYFENCE_FOREVER);

    pyfence_sleep_until(NULL, try_lock, engine, &timer);
}

static void unlock(pyfence_copy_engine *engine)
{
    pyfence_atomic_u32_store(&engine->locked, 0, PYFENCE_RELEASE);
}

static job *job_of(pyfence_copy_engine *engine, uint64_t ticket)
{
    return &engine->jobs[ticket % DEPTH];
}

static void keep_first_failure(pyfence_copy_engine *engine, int status)
{
    uint32_t none = PYFENCE_OK;

    if (status != PYFENCE_OK && status != PYFENCE_SHUTDOWN)
        pyfence_atomic_u32_compare_exchange(&engine->failure, &none, (uint32_t)status,
                                            PYFENCE_RELAXED);
}

/* An empty copy must hold its phase open too, since it vouches for the copies before it. */
static uint64_t transactions(const job *j)
{
    return j->copy.nbytes ? j->copy.nbytes : 1;
}

static void perform(pyfence_copy_engine *engine, job *j)
{
    pyfence_strided_copy(&j->copy);
    if (j->barrier.shared)
        keep_first_failure(engine, pyfence_mbarrier_complete_tx(&j->barrier, transactions(j)));
    if (j->signal.shared)
        keep_first_failure(engine, pyfence_signal_update(&j->signal, j->value, j->op));
}

static void serve(void *context)
{
    pyfence_copy_engine *engine = context;
    uint64_t done = 0, queued = 0;

    while (!(queued & SHUT_DOWN)) {
        pyfence_signal_wait_until(&engine->queued, PYFENCE_CMP_NE, queued, &queued,
                                  PYFENCE_FOREVER);
        while (done < queued / ONE_JOB) {
            perform(engine, job_of(engine, ++done));
            pyfence_signal_update(&engine->finished, done, PYFENCE_SIGNAL_SET);
        }
    }
}

int pyfence_copy_engine_create(pyfence_copy_engine **created)
{
    pyfence_copy_engine *engine = malloc(sizeof *engine);

    if (!engine)
        return PYFENCE_SYSTEM;
    memset(engine, 0, offsetof(pyfence_copy_engine, jobs));
    if (!pyfence_signal_create(&engine->queued, engine->queued_memory, PYFENCE_SIGNAL_NBYTES, 0) &&
        !pyfence_signal_create(&engine->finished, engine->finished_memory, PYFENCE_SIGNAL_NBYTES,
                               0))
        engine->thread = pyfence_thread_start(serve, engine);
    if (!engine->thread) {
        free(engine);
        return PYFENCE_SYSTEM;
    }
    *created = engine;
    return PYFENCE_OK;
}

void pyfence_copy_engine_shutdown(pyfence_copy_engine *engine)
{
    lock(engine);
    engine->shut_down = true;
    pyfence_signal_update(&engine->queued, engine->submitted * ONE_JOB + SHUT_DOWN,
                          PYFENCE_SIGNAL_SET);
    unlock(engine);
}

void pyfence_copy_engine_destroy(pyfence_copy_engine *engine)
{
    pyfence_copy_engine_shutdown(engine);
    pyfence_thread_join(engine->thread);
    free(engine);
}

static bool writes_to(const pyfence_copy_request *request, const void *memory, uint64_t size)
{
    pyfence_view object = {memory, size, 0, NULL, NULL};

    return pyfence_views_overlap(&request->dest, &object);
}

static const char *plan(pyfence_strided *copy, const pyfence_copy_request *request)
{
    const char *problem =
        pyfence_strided_plan(copy, &request->dest, &request->src, request->zero_fill);

    if (problem)
        return problem;
    if (pyfence_views_overlap(&request->dest, &request->src))
        return "dest and src overlap; copy src first, or use separate memory";
    if (request->barrier && writes_to(request, request->barrier->shared, PYFENCE_MBARRIER_NBYTES))
        return "the barrier lies inside dest; place it outside";
    if (request->signal && writes_to(request, request->signal->shared, PYFENCE_SIGNAL_NBYTES))
        return "the signal lies inside dest; place it outside";
    if (request->op != PYFENCE_SIGNAL_SET && request->op != PYFENCE_SIGNAL_ADD)
        return "op is unknown; use PYFENCE_SIGNAL_SET or PYFENCE_SIGNAL_ADD";
    return NULL;
}

const char *pyfence_copy_request_problem(const pyfence_copy_request *request)
{
    pyfence_strided copy;

    return plan(&copy, request);
}

/* Under the lock. PYFENCE_TIMEOUT if there is no room. */
static int enqueue(pyfence_copy_engine *engine, job *fresh)
{
    int status = PYFENCE_OK;

    if (engine->shut_down)
        return PYFENCE_SHUTDOWN;
    if (engine->submitted - pyfence_copy_engine_finished(engine) == DEPTH)
        return PYFENCE_TIMEOUT;
    if (fresh->barrier.shared)
        status = pyfence_mbarrier_expect_tx(&fresh->barrier, transactions(fresh));
    if (status != PYFENCE_OK)
        return status;
    fresh->group = engine->groups;
    memcpy(job_of(engine, ++engine->submitted), fresh,
           offsetof(job, copy.axes) + fresh->copy.ndim * sizeof *fresh->copy.axes);
    return pyfence_signal_update(&engine->queued, engine->submitted * ONE_JOB, PYFENCE_SIGNAL_SET);
}

int pyfence_copy_engine_submit(pyfence_copy_engine *engine, const pyfence_copy_request *request,
                               uint64_t *ticket, int64_t timeout_ns)
{
    pyfence_timer timer = pyfence_timer_of(timeout_ns);
    uint64_t last, seen;
    job fresh;
    int status;

    memset(&fresh, 0, offsetof(job, copy));
    if (plan(&fresh.copy, request))
        return PYFENCE_INVALID;
    if (request->barrier)
        fresh.barrier = *request->barrier;
    if (request->signal) {
        if ((status = pyfence_signal_load(request->signal, &seen)) != PYFENCE_OK)
            return status;
        fresh.signal = *request->signal;
        fresh.value = request->value;
        fresh.op = request->op;
    }
    for (;;) {
        lock(engine);
        status = enqueue(engine, &fresh);
        last = engine->submitted;
        unlock(engine);
        if (status != PYFENCE_TIMEOUT || !pyfence_timer_running(&timer))
            break;
        pyfence_copy_engine_reached(engine, last - DEPTH + 1, timer.left);
    }
    if (status == PYFENCE_OK && ticket)
        *ticket = last;
    return status;
}

uint64_t pyfence_copy_engine_submitted(pyfence_copy_engine *engine)
{
    uint64_t submitted;

    lock(engine);
    submitted = engine->submitted;
    unlock(engine);
    return submitted;
}

uint64_t pyfence_copy_engine_finished(const pyfence_copy_engine *engine)
{
    uint64_t finished;

    pyfence_signal_load(&engine->finished, &finished);
    return finished;
}

void pyfence_copy_engine_commit_group(pyfence_copy_engine *engine)
{
    lock(engine);
    engine->groups++;
    unlock(engine);
}

/* Only the jobs remember their groups, so that any number of groups takes no memory. */
uint64_t pyfence_copy_engine_group_end(pyfence_copy_engine *engine, uint64_t pending)
{
    uint64_t ticket, finished;

    lock(engine);
    ticket = engine->submitted;
    finished = pyfence_copy_engine_finished(engine);
    while (ticket > finished && engine->groups - job_of(engine, ticket)->group <= pending)
        ticket--;
    unlock(engine);
    return ticket;
}

bool pyfence_copy_engine_reached(pyfence_copy_engine *engine, uint64_t ticket, int64_t timeout_ns)
{
    return pyfence_signal_wait_until(&engine->finished, PYFENCE_CMP_GE, ticket, NULL, timeout_ns) ==
           PYFENCE_OK;
}

int pyfence_copy_engine_wait(pyfence_copy_engine *engine, uint64_t ticket, int64_t timeout_ns)
{
    if (!pyfence_copy_engine_reached(engine, ticket, timeout_ns))
        return PYFENCE_TIMEOUT;
    if (!pyfence_atomic_u32_load(&engine->failure, PYFENCE_RELAXED))
        return PYFENCE_OK;
    return (int)pyfence_atomic_u32_exchange(&engine->failure, PYFENCE_OK, PYFENCE_RELAXED);
}

int pyfence_copy_engine_wait_group(pyfence_copy_engine *engine, uint64_t pending,
                                   int64_t timeout_ns)
{
    return pyfence_copy_engine_wait(engine, pyfence_copy_engine_group_end(engine, pending),
                                    timeout_ns);
}

int pyfence_copy_engine_wait_all(pyfence_copy_engine *engine, int64_t timeout_ns)
{
    return pyfence_copy_engine_wait(engine, pyfence_copy_engine_submitted(engine), timeout_ns);
}
